"""uvicorn around the proxy, and the second port with its health and metrics."""

import asyncio
import logging
import signal
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import prometheus_client
import uvicorn

from ctxbudget_client.proxy.app import Proxy
from ctxbudget_client.proxy.caller import Caller, Message, Receive, Send
from ctxbudget_client.proxy.logs import log

# Longer than HTTP clients keep an idle connection, so that none sends into one as it closes.
_IDLE_SECONDS = 620


def listener(address: str) -> socket.socket:
    """A socket on "host:port". With no host it is on loopback. Raises ValueError."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not (port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"{address!r} is not an address such as 127.0.0.1:8787")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family, backlog=2048)
    except OSError as error:
        raise ValueError(f"cannot listen on {address}: {error.strerror}") from None


def address_of(bound: socket.socket) -> str:
    host, port, *_ = bound.getsockname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def tls_context(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """Raises ValueError."""
    if not (cert or key):
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert or "", key)
    except OSError:
        raise ValueError("--tls-cert and --tls-key must name a PEM chain and its key") from None
    return context


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The commands handle signals themselves."""
        yield


@asynccontextmanager
async def serving(
    app: Any,
    bound: socket.socket,
    *,
    tls: ssl.SSLContext | None = None,
    delay_seconds: int = 0,
    drain_seconds: int = 0,
) -> AsyncIterator[None]:
    """On leaving, it takes requests for `delay_seconds` more, and then lets those under way end."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        # httptools drops the body of a request that offers an upgrade, as Java's client does.
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_lame_duck=delay_seconds,
        timeout_graceful_shutdown=drain_seconds,
    )
    config.load()
    config.ssl = tls
    server = _Server(config)
    running = asyncio.create_task(server.serve([bound]))
    try:
        yield
    finally:
        server.should_exit = True
        await running
        if cancelled := list(server.server_state.tasks):
            await asyncio.wait(cancelled)


class _Monitor:
    """/healthz passes while the process runs, and /readyz until it is told to stop.

    Neither depends on the service or an upstream: without those the proxy still does its best.
    """

    def __init__(self, proxy: Proxy, stopping: asyncio.Event) -> None:
        self._registry, self._stopping = proxy.tally.registry, stopping

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        caller = Caller(scope, receive, send)
        if caller.path == "/metrics":
            content_type = prometheus_client.CONTENT_TYPE_LATEST.encode()
            await caller.begin(200, [(b"content-type", content_type)])
            await caller.end(prometheus_client.generate_latest(self._registry))
        elif caller.path == "/readyz" and self._stopping.is_set():
            await caller.answer(503, {"status": "draining"})
        elif caller.path in ("/healthz", "/readyz"):
            await caller.answer(200, {"status": "ok"})
        else:
            await caller.answer(404, {"paths": ["/healthz", "/readyz", "/metrics"]})


async def serve_until_stopped(
    proxy: Proxy,
    bound: socket.socket,
    monitored: socket.socket | None,
    *,
    tls: ssl.SSLContext | None,
    delay_seconds: int,
    drain_seconds: int,
) -> None:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        if monitored:
            await stack.enter_async_context(serving(_Monitor(proxy, stopping), monitored))
        stack.push_async_callback(proxy.close)
        await stack.enter_async_context(
            serving(proxy, bound, tls=tls, delay_seconds=delay_seconds, drain_seconds=drain_seconds)
        )
        metrics_listen = address_of(monitored) if monitored else ""
        log(logging.INFO, "serving", listen=address_of(bound), metrics_listen=metrics_listen)
        await stopping.wait()
        log(logging.INFO, "draining")
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait
    log(logging.INFO, "stopped", did=proxy.tally.in_a_line())
