"""Writes that no caller waits for, gathered for a moment so that they share round trips."""

import asyncio
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

LINGER_SECONDS = 0.025
MAX_PENDING = 10_000

K = TypeVar("K")
V = TypeVar("V")


class WriteBehind(ABC, Generic[K, V]):
    def __init__(self) -> None:
        self._pending: dict[K, V] = {}
        self._writing: dict[K, V] = {}
        self._one_writer = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None

    async def flush(self) -> None:
        """Write what is queued now, so that a read which follows sees it."""
        # The batch holds every tenant's writes, so it must outlive a caller that hangs up.
        await asyncio.shield(self._write_pending())

    async def close(self) -> None:
        if self._task:
            await self._task

    def _queue(self, key: K, value: V) -> None:
        """In place of what is queued under this key. A full queue drops it."""
        if len(self._pending) < MAX_PENDING or key in self._pending:
            self._pending[key] = value
        if self._task is None:
            self._task = asyncio.create_task(self._keep_flushing())

    @abstractmethod
    async def _write_batch(self, batch: dict[K, V]) -> None: ...

    async def _keep_flushing(self) -> None:
        try:
            while self._pending:
                await asyncio.sleep(LINGER_SECONDS)
                await self._write_pending()
        finally:
            self._task = None

    async def _write_pending(self) -> None:
        async with self._one_writer:
            self._writing, self._pending = self._pending, {}
            try:
                await self._write_batch(self._writing)
            finally:
                self._writing = {}
