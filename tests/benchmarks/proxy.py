"""The proxy beside LiteLLM's and Headroom's: added time, start and memory. See docs/results.md."""

import argparse
import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.cost import prompts
from tests.benchmarks.cost.table import HEADER, Most, Row, ratio_row
from tests.integrations import replies
from tests.integrations.offline import OFFLINE
from tests.proxy.histories import CHAT, after_days
from tests.proxy.process import COMMAND, environment
from tests.proxy.upstream import Upstream
from tests.support.redis_servers import free_port, wait_until
from tests.support.replicas import Replica

PEERS = Path(__file__).parents[2] / ".tools" / "peers"
NO_DOWNLOADS = OFFLINE | {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_TELEMETRY": "off",
    "HF_HUB_OFFLINE": "1",
}
MODEL = "gpt-4.1"
STEPS = 10  # in a round, each of which adds 2 KB to the history
CHUNKS = 100  # of a streamed answer
OURS, WITH_A_SERVICE, DIRECT = "ours", "ours, with a service", "direct"


def provider(exchange):
    """Answers at once, and without parsing the request."""
    tokens = len(exchange.body) // 4
    usage = {"prompt_tokens": tokens, "completion_tokens": CHUNKS, "total_tokens": tokens + CHUNKS}
    reply = replies.Reply("1", MODEL, usage, "word " * CHUNKS)
    asked = {"stream_options": {"include_usage": b'"include_usage"' in exchange.body}}
    if not any(mark in exchange.body for mark in (b'"stream": true', b'"stream":true')):
        return exchange.answer(replies.chat(reply, asked)[0])
    word, *ending = replies.chat(reply._replace(text="word "), asked)[1]
    exchange.begin_stream()
    for event in [replies.server_sent([word])] * CHUNKS + [replies.server_sent(ending)]:
        exchange.write(event.encode())
    return exchange.write(b"")


class Contender:
    def __init__(self, port, process=None):
        self._port, self._process = port, process
        self._connection = None

    def connect(self):
        """Anew for each round, as some close a connection that has been idle for seconds."""
        self._connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)
        try:
            self._connection.connect()
        except ConnectionError:
            assert self._process.poll() is None, f"{self._process.args[0]} has exited"
            return False
        return True

    def call(self, request):
        """Milliseconds until the answer's last byte."""
        body = json.dumps(request | {"model": MODEL}).encode()
        headers = {"content-type": "application/json", "authorization": "Bearer sk-none"}
        began = time.perf_counter()
        self._connection.request("POST", CHAT, body, headers)
        answer = self._connection.getresponse().read()
        took = time.perf_counter() - began
        assert answer.count(b"word ") == CHUNKS, answer[:500]
        return took * 1000

    def cpu_ms(self):
        return sum(sum(each.cpu_times()[:2]) for each in self._processes()) * 1000

    def megabytes(self):
        return sum(each.memory_info().rss for each in self._processes()) / 2**20

    def _processes(self):
        if self._process is None:
            return []
        parent = psutil.Process(self._process.pid)
        return [parent, *parent.children(recursive=True)]


def command_of(name, port, url, home, service):
    listen = ["--host=127.0.0.1", f"--port={port}"]
    if name == "Headroom":
        upstreams = [f"--{api}-api-url={url}" for api in ("openai", "anthropic", "gemini")]
        quiet = ["--no-rate-limit", "--no-subscription-tracking"]
        return [PEERS / "headroom/bin/headroom", "proxy", *listen, *upstreams, *quiet]
    if name == "LiteLLM":
        settings = {"model": f"openai/{MODEL}", "api_base": f"{url}/v1", "api_key": "none"}
        config = {"model_list": [{"model_name": MODEL, "litellm_params": settings}]}
        config["general_settings"] = {"master_key": "sk-none"}
        Path(home, "litellm.yaml").write_text(json.dumps(config))
        return [PEERS / "litellm/bin/litellm", *listen, "--config=litellm.yaml"]
    address = [f"--address={service.address}"] if name == WITH_A_SERVICE else []
    return [*COMMAND, "serve", f"--listen=127.0.0.1:{port}", f"--upstream={url}", *address]


@contextmanager
def started(name, url, service=None):
    """Its `start_ms` is the time until it has answered one short call."""
    with tempfile.TemporaryDirectory() as home:
        port, began = free_port(), time.perf_counter()
        process = subprocess.Popen(
            command_of(name, port, url, home, service),
            env=environment(**NO_DOWNLOADS, HOME=home),
            cwd=home,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            contender = Contender(port, process)
            wait_until(contender.connect, f"{name} listens", timeout=300)
            contender.call(after_days(0))
            contender.start_ms = (time.perf_counter() - began) * 1000
            yield contender
        finally:
            process.terminate()
            process.wait()


def one_agent(contender, *, stream):
    """Milliseconds of waiting for each step after the first, and of the proxy's CPU for a step."""
    request = json.loads(prompts.never_seen(prompts.whole())) | {"stream": stream}
    contender.connect()
    contender.call(request)
    waits, cpu = [], contender.cpu_ms()
    for _ in range(STEPS):
        request["messages"].append({"role": "assistant", "content": "word " * CHUNKS})
        request["messages"] += json.loads(prompts.one_message())["messages"]
        time.sleep(0.02)  # an agent runs a tool, and the proxy ends what the last step left
        waits.append(contender.call(request))
    return waits, (contender.cpu_ms() - cpu) / STEPS


def compared(work, figures, most, unit="ms"):
    """Ours against the better peer, and then the others as they are."""
    peers = {name: figure for name, figure in figures.items() if not name.startswith(OURS)}
    best = min(peers, key=peers.get, default=None)
    if best:
        yield ratio_row(work, figures[OURS], best, peers[best], Most(most), unit)
    for name, figure in figures.items():
        if not best or name not in (OURS, best):
            yield Row(f"{work}: {name}", f"{figure:,.1f} {unit}")


def start_times(names, url, service, rounds):
    """Medians. Each one's first start only writes its bytecode and gets its files cached."""
    times = defaultdict(list)
    for _ in range(1 + rounds):
        for name in names:
            with started(name, url, service) as contender:
                times[name].append(contender.start_ms)
    return {name: median(own[1:]) for name, own in times.items()}


def side_by_side(upstream, peers, rounds):
    with ExitStack() as stack:
        service, names = stack.enter_context(Replica()), (OURS, WITH_A_SERVICE, *peers)
        starts = start_times(names, upstream.url, service, rounds)
        contenders = {
            name: stack.enter_context(started(name, upstream.url, service)) for name in names
        }
        direct = {DIRECT: Contender(upstream.server_port)}
        for stream, work in ((False, "Added to a step"), (True, "Added to a streamed step")):
            waits, cpu = defaultdict(list), defaultdict(list)
            for _ in range(rounds):
                for name, contender in (direct | contenders).items():
                    more, used = one_agent(contender, stream=stream)
                    waits[name] += more
                    cpu[name].append(used)
            added = {name: median(waits[name]) - median(waits[DIRECT]) for name in contenders}
            yield from compared(work, added, 0.2)
            used = ", ".join(f"{median(cpu[name]):.0f} ms ({name})" for name in contenders)
            yield Row("Its process's CPU for that step", used)
        yield from compared("From start to a first answer", starts, 0.33)
        held = {name: each.megabytes() for name, each in contenders.items()}
        yield from compared("Resident memory", held, 0.5, "MB")


def soak(upstream, requests):
    """Agents of five steps each, one after another. Every tenth streams."""
    with started(OURS, upstream.url) as proxy:
        for number in range(requests):
            if number == requests // 2:
                halfway = proxy.megabytes()  # by now its bounded memory of conversations is full
            agent, step = divmod(number, 5)
            proxy.call(after_days(step, task=f"Read logbook {agent}.", stream=agent % 10 == 0))
        work = f"Memory after {requests:,} requests"
        return ratio_row(work, proxy.megabytes(), "halfway", halfway, Most(1.05), "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["LiteLLM", "Headroom"]
    parser.add_argument("--peers", nargs="*", choices=names, default=names)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=int, default=10_000, metavar="REQUESTS")
    arguments = parser.parse_args()
    print(HEADER)
    with Upstream(provider) as upstream:
        upstream.keeps_requests = False
        rows = list(side_by_side(upstream, arguments.peers, arguments.rounds))
        if arguments.soak:
            rows.append(soak(upstream, arguments.soak))
    print(*rows, sep="\n")
    sys.exit(any(row.fails for row in rows))


if __name__ == "__main__":
    main()
