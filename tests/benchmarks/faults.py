"""How the service fares under hostile input and failing servers: the table in docs/results.md.

    python -m tests.benchmarks.faults [runs] [outages] [sizes] [flood] [crowd]

It exits with 1 if an acknowledged anchor was lost while Redis replicas were waited for.
"""

import asyncio
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median, quantiles

import psutil
from grpc import StatusCode

from ctxbudget.core.conversation import Format
from ctxbudget.server.settings import MAX_REQUEST_BYTES
from ctxbudget.v1 import budget_pb2 as pb
from tests.benchmarks.cost import loads, neighbours
from tests.benchmarks.cost.rig import reset_peak, status_megabytes
from tests.server.calls import chat, decide_request, saying, status_of, tenants
from tests.server.crowd import Crowd
from tests.store.outages import OUTAGES
from tests.support.agent import Agent, refusal
from tests.support.bodies import prose
from tests.support.redis_servers import RedisServer, SentinelGroup, wait_until
from tests.support.replicas import Replica

TWO_TENANTS = tenants(loud={}, quiet={})
FLOODS = {
    "burst on one": "10,000 calls of 20 KB at once, on 1 connection",
    "burst on eight": "10,000 calls of 20 KB at once, on 8 connections",
    "large burst": "2,000 calls of 500 KB at once, on 8 connections",
}
OVERFLOW = pb.ProviderError(status=400, body=b"prompt is too long: 11000 tokens > 10500 maximum")
RUNS = {"spaces": " ", "letters": "a", "carets": "^", "ideographs": "語"}


def row(case, result):
    print(f"| {case} | {result} |", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms"


def timed(call, *arguments, **keywords):
    started = time.perf_counter()
    result = call(*arguments, **keywords)
    return time.perf_counter() - started, result


def beside_a_quiet_tenant(replica, work):
    """The work's result, and the time of each small call made meanwhile by another tenant."""
    quiet, seconds = Agent(replica, key="quiet", model="gpt-4o"), []
    quiet.decide(saying("Hello."))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not seconds or not running.done():
            seconds.append(timed(quiet.decide, saying("Hello."))[0])
            time.sleep(0.002)
        return running.result(), seconds


def runs():
    for tokenizer in ("toktok", "tiktoken"):
        with Replica(config=TWO_TENANTS, env={"CTXBUDGET_TOKENIZER": tokenizer}) as replica:
            loud, counted, others = Agent(replica, key="loud", model="gpt-4o"), [], []
            for character in RUNS.values():
                prompt = chat(character * 1_000_000)
                (seconds, _), meanwhile = beside_a_quiet_tenant(
                    replica, partial(timed, loud.decide, prompt)
                )
                counted.append(seconds)
                others += meanwhile
            used = replica.events()[0]["tokenizer"]
        row(
            f"A million {', '.join(RUNS)} in a row ({used})",
            f"counted in {', '.join(map(ms, counted))}; "
            f"another tenant's slowest of {len(others)} calls {ms(max(others))}",
        )


def outages():
    with RedisServer() as redis, Replica(redis_url=redis.url) as replica:
        for name, outage in OUTAGES.items():
            row(f"Redis {name}", _through(outage(redis), Agent(replica)))
        agent = Agent(replica)
        agent.anchor(10_000, at=8_000)
        redis.client().script_flush()
        seconds, decided = timed(agent.decide, 8_800)
        row(
            "Redis scripts flushed",
            f"Decide {ms(seconds)}, {'' if decided.measurement.degraded else 'not '}degraded; "
            f"RecordUsage {status_of(agent.record, decided, 11_000).name}",
        )


def _through(outage, agent):
    agent.anchor(10_000, at=8_000)
    with outage:
        answers, until = [], time.monotonic() + 3
        while time.monotonic() < until:
            answers.append(timed(agent.decide, 8_800))
            time.sleep(0.02)
        decided = answers[-1][1]
        failed_after, _ = timed(refusal, StatusCode.UNAVAILABLE, agent.record, decided, 11_000)
        cured_after, cure = timed(agent.record, decided, provider_error=OVERFLOW)
        assert cure.decide_again, cure

    def recovered():
        stored = status_of(agent.record, decided, 11_000) == StatusCode.OK
        return stored and not agent.decide(8_800).measurement.degraded

    recovery, _ = timed(wait_until, recovered, "the replica recovers")
    degraded = sum(answer.measurement.degraded for _, answer in answers)
    return (
        f"slowest Decide {ms(max(seconds for seconds, _ in answers))}, {degraded} of "
        f"{len(answers)} degraded; a report of usage fails in {ms(failed_after)}; "
        f"one of an overflow is answered in {ms(cured_after)}; "
        f"recovered {ms(recovery)} after Redis"
    )


def sizes():
    requests = {
        "A request of 6 MB": chat(prose(random.Random(0), 6_000_000)),
        "A request just past 32 MiB": chat("x" * MAX_REQUEST_BYTES),
        "30 MB of JSON with 15 million messages": (
            Format.OPENAI_CHAT,
            b'{"messages":[%b0]}' % (b"0," * 15_000_000),
        ),
    }
    with Replica() as replica:
        for case, prompt in requests.items():
            request = decide_request(prompt)
            seconds, status = timed(status_of, replica.stub.Decide, request)
            row(case, f"{status.name} in {ms(seconds)}")


def flood():
    """The flood has a process of its own, so the quiet tenant waits only for the replica."""
    for name, case in FLOODS.items():
        with Replica(config=loads.CONFIG) as replica:
            process = psutil.Process(replica.process.pid)
            reset_peak(process)
            before = status_megabytes(process, "VmRSS")
            others, ended = neighbours.during(replica, [name])
            grown = status_megabytes(process, "VmHWM") - before
        row(
            case,
            f"{_tally(ended)}; another tenant's {len(others)} calls meanwhile, with any retries: "
            f"median {median(others):,.0f} ms, the slowest {max(others):,.0f} ms; "
            f"memory grew by {grown:,.0f} MiB",
        )


def _tally(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"


def crowd():
    """The last run asks for more than two cores serve, with the load and Redis on them too."""
    lost = asyncio.run(_crowd("The fault run, at 100 steps a second", 100, wait_replicas=1))
    alone = "Its forced failover alone, with no wait for a replica"
    asyncio.run(_crowd(alone, 100, wait_replicas=0))
    lost += asyncio.run(_crowd("The fault run, at 250 steps a second", 250, wait_replicas=1))
    if lost:
        sys.exit(1)


async def _crowd(case, steps_a_second, *, wait_replicas):
    config = tenants(**{f"team-{n}": {} for n in range(10)})
    flags = ("--redis-wait-replicas", wait_replicas)
    with (
        SentinelGroup(down_after=2) as group,
        Replica(*flags, redis_url=group.url, config=config) as first,
        Replica(*flags, redis_url=group.url, config=config) as second,
    ):
        faults = [group.failover]
        if wait_replicas:
            kills = [first.kill, first.start, second.kill, second.start]
            restarts = [first.terminate, first.start, second.terminate, second.start]
            # The failover goes early, so that the deposed primary has rejoined before the last.
            faults += [*kills, *restarts, group.kill_primary]
        keys = list(config["tenants"])
        sizes = {"sessions": 1000, "large": 50, "pause": 1000 / steps_a_second, "fit_share": 0.02}
        async with Crowd([first, second], keys, **sizes) as load:
            await load.progress(2 * steps_a_second)
            psutil.cpu_percent()  # it gives the share since it was last called
            for fault in faults:
                await load.progress(2 * steps_a_second)
                await asyncio.to_thread(fault)
            await load.progress(8 * steps_a_second)
            busy = psutil.cpu_percent()
            retried, lost = load.retried.copy(), await load.count_lost()
    cuts = quantiles(load.seconds, n=100)
    row(
        case,
        f"{load.acknowledged:,} anchors acknowledged, **{lost:,} lost**; {load.fits:,} requests "
        "fitted, all valid; attempts retried: "
        f"{_tally(retried)}; {load.degraded:,} Decides degraded; Decide with its retries: median "
        f"{ms(cuts[49])}, 99th percentile {ms(cuts[98])}; the machine was {busy:.0f}% busy",
    )
    return lost


if __name__ == "__main__":
    parts = {part.__name__: part for part in (runs, outages, sizes, flood, crowd)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    print("| Case | Result |\n|---|---|")
    for name in sys.argv[1:] or parts:
        parts[name]()
