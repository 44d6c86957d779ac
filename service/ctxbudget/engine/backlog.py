"""Writes that a caller is no longer waiting for, tried again until the store takes them."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

from ctxbudget.core.errors import BudgetError, StoreUnavailableError

RETRY_SECONDS = 0.5
GIVE_UP_SECONDS = 600
MAX_WAITING = 1_000

Write = Callable[[], Awaitable[object]]


class Backlog:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Write, float]] = deque(maxlen=MAX_WAITING)
        self._task: asyncio.Task[None] | None = None

    def add(self, write: Write) -> None:
        """A full backlog drops its oldest write."""
        self._waiting.append((write, time.monotonic() + GIVE_UP_SECONDS))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_trying())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _keep_trying(self) -> None:
        while self._waiting:
            await asyncio.sleep(RETRY_SECONDS)
            # Each is tried, as one shard may be back while another is not.
            for _ in range(len(self._waiting)):
                write, give_up_at = self._waiting.popleft()
                try:
                    await write()
                except StoreUnavailableError:
                    if time.monotonic() < give_up_at:
                        self._waiting.append((write, give_up_at))
                except BudgetError:
                    continue  # it was refused for a reason that waiting does not cure
