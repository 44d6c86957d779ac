"""The service inside a caller's process, for the Python client's `Client.embedded()`.

It is the server's own handlers on an event loop of their own, with state in memory and no socket.
Any thread or event loop may call it, and the caller's own loop never runs the service's work.
"""

import asyncio
import os
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from grpc import StatusCode

from ctxbudget.config import ConfigError, load
from ctxbudget.engine import Engine
from ctxbudget.server.handlers import Handlers
from ctxbudget.server.statuses import status_of
from ctxbudget.tenants import Tenant
from ctxbudget.v1 import budget_pb2 as pb


class CallError(Exception):
    """A call failed, with the status and the details that a server would have sent."""

    def __init__(self, code: StatusCode, details: str) -> None:
        super().__init__(code, details)
        self.code, self.details = code, details


def tenant_from(files: Sequence[str | os.PathLike[str]], name: str | None) -> Tenant:
    """The named tenant of a config, or its only one. Raises ConfigError, a ValueError."""
    config = load([Path(file) for file in files])
    if tenant := config.tenant_for_one_user(name):
        return tenant
    raise ConfigError(f"tenant: choose one of {', '.join(config.tenants)}")


class EmbeddedService:
    """Runs until it is closed or dropped."""

    def __init__(self, tenant: Tenant) -> None:
        self._loop, self._handlers = asyncio.new_event_loop(), Handlers(Engine(), tenant)
        stopping = asyncio.Event()
        self._thread = threading.Thread(
            target=_serve,
            args=(self._loop, self._handlers.engine, stopping),
            name="ctxbudget",
            daemon=True,
        )
        self._thread.start()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, stopping.set)
        self._stop.atexit = False  # reports may still be on their way then

    def submit(self, method: str, request: bytes) -> Future[bytes]:
        """Starts an RPC, such as "Decide", on serialised messages. It may fail with CallError."""
        return asyncio.run_coroutine_threadsafe(self._answer(method, request), self._loop)

    def close(self) -> None:
        self._stop()
        self._thread.join()

    async def _answer(self, method: str, data: bytes) -> bytes:
        try:
            request = getattr(pb, f"{method}Request").FromString(data)
            reply: bytes = (await getattr(self._handlers, method)(request)).SerializeToString()
        except Exception as error:
            raise CallError(*status_of(error)) from error
        return reply


def _serve(loop: asyncio.AbstractEventLoop, engine: Engine, stopping: asyncio.Event) -> None:
    async def until_stopped() -> None:
        async with engine:
            await stopping.wait()

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(until_stopped())
