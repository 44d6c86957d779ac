"""Answers that come a piece at a time, and callers and upstreams that go away."""

import json
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.proxy.histories import CHAT
from tests.proxy.process import ProxyProcess
from tests.support.redis_servers import wait_until

BOTH_WAYS = pytest.mark.parametrize("path", [CHAT, "/v1/other"])


def asking(text="hello"):
    messages = [{"role": "user", "content": text}]
    usage = {"include_usage": True}
    return {"model": "gpt-4o", "stream": True, "stream_options": usage, "messages": messages}


def event(text):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": text}}]}).encode()


def as_told(chunks):
    """An upstream that sends each chunk when the test puts it in the queue."""

    def respond(exchange):
        exchange.begin_stream()
        while chunk := chunks.get(timeout=60):
            exchange.write(chunk)
        exchange.write(b"")

    return respond


@BOTH_WAYS
def test_each_event_arrives_before_the_next_is_sent(proxy, upstream, path):
    chunks = queue.Queue()
    upstream.respond = as_told(chunks)
    chunks.put(event("0"))
    with proxy.http.stream("POST", path, json=asking()) as response:
        arriving = response.iter_raw()
        for number in range(5):
            assert next(arriving) == event(str(number))
            chunks.put(event(str(number + 1)) if number < 4 else b"")
        assert list(arriving) == []


@BOTH_WAYS
def test_a_caller_that_does_not_read_holds_the_upstream_back(proxy, upstream, path):
    piece, pieces, written = event("x" * 2**16), 2000, [0]

    def respond(exchange):
        exchange.begin_stream()
        for _ in range(pieces):
            exchange.write(piece)
            written[0] += 1
        exchange.write(b"")

    def stands_still():
        before = written[0]
        time.sleep(0.5)
        return written[0] == before

    upstream.respond = respond
    with proxy.http.stream("POST", path, json=asking()) as response:
        wait_until(stands_still, "the upstream cannot write")
        assert written[0] < pieces / 2
        assert sum(map(len, response.iter_raw())) == pieces * len(piece)


@BOTH_WAYS
@pytest.mark.parametrize("has_begun", [False, True])
def test_a_caller_that_hangs_up_cancels_the_upstream_call(proxy, upstream, path, has_begun):
    dropped = queue.Queue()

    def respond(exchange):
        if has_begun:
            exchange.begin_stream()
            exchange.write(event("a"))
        dropped.put(exchange.is_dropped(within=30))

    upstream.respond = respond
    with proxy.posting(path, asking()) as connection:
        wait_until(lambda: upstream.requests, "the upstream has the request")
        if has_begun:
            assert connection.recv(12) == b"HTTP/1.1 200"
    assert dropped.get(timeout=60)
    wait_until(lambda: proxy.metric("requests_under_way") == 0, "the request has ended")


@BOTH_WAYS
def test_a_stream_that_breaks_is_seen_to_break(proxy, upstream, path):
    seen = threading.Event()

    def respond(exchange):
        exchange.begin_stream()
        exchange.write(event("a"))
        seen.wait(60)
        exchange.drop()

    upstream.respond = respond
    with proxy.http.stream("POST", path, json=asking()) as response:
        arriving = response.iter_raw()
        assert next(arriving) == event("a")
        seen.set()
        with pytest.raises(httpx2.RemoteProtocolError):
            next(arriving)


def test_200_streams_at_once_lose_and_mix_no_bytes(proxy, upstream):
    all_open = threading.Barrier(200)

    def stream_of(name):
        return b"".join(event(f"{name} {number} é") for number in range(30)) + b"data: [DONE]\n\n"

    def respond(exchange):
        stream = stream_of(json.loads(exchange.body)["messages"][0]["content"])
        exchange.begin_stream()
        exchange.write(stream[:100])
        all_open.wait(100)
        for at in range(100, len(stream), 37):
            exchange.write(stream[at : at + 37])
        exchange.write(b"")

    def ask(name):
        return proxy.http.post(CHAT, json=asking(name), timeout=120).content

    upstream.respond = respond
    names = [f"caller {number}" for number in range(200)]
    with ThreadPoolExecutor(200) as pool:
        assert list(pool.map(ask, names)) == list(map(stream_of, names))


def test_on_sigterm_it_turns_unready_and_lets_a_stream_end(upstream):
    chunks = queue.Queue()
    upstream.respond = as_told(chunks)
    chunks.put(event("a"))
    with ProxyProcess(f"--upstream={upstream.url}") as proxy:

        def status(path):
            return proxy.http.get(proxy.monitor_url + path).status_code

        def refuses_connections():
            try:
                proxy.connect().close()
            except ConnectionError:
                return True

        assert (status("/readyz"), status("/healthz")) == (200, 200)
        with proxy.http.stream("POST", CHAT, json=asking()) as response:
            proxy.process.terminate()
            wait_until(refuses_connections, "it takes no more")
            assert (status("/readyz"), status("/healthz")) == (503, 200)
            chunks.put(event("b"))
            chunks.put(b"")
            assert response.read() == event("a") + event("b")
        assert proxy.process.wait(60) == 0


def test_a_stream_that_outlasts_the_drain_is_cut(upstream):
    chunks = queue.Queue()
    upstream.respond = as_told(chunks)
    chunks.put(event("a"))
    with ProxyProcess(f"--upstream={upstream.url}", "--drain-seconds=1") as proxy:
        with proxy.http.stream("POST", CHAT, json=asking()) as response:
            proxy.process.terminate()
            with pytest.raises(httpx2.RemoteProtocolError):
                response.read()
        assert proxy.process.wait(60) == 0
    chunks.put(b"")
