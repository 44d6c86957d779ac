"""Keeps a failing Redis from slowing calls, and one Cluster shard's failure from reaching others.

A session's own records share a shard, but its model's record and its tenant's session index may
each be on another. The session can do without those two. So a call is either required, and its
failure is the caller's, or only attempted.

A frozen shard would make every call wait out its timeout. So once a shard has left a read
unanswered, calls to it fail at once, and a probe in the background finds out when it answers again.
A write that timed out only starts the probe, since it may have waited for a replica. A refusal, as
from a full Redis, is an answer and changes nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from typing import Literal, TypeVar

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.store.base import Store

PROBE_SECONDS = 0.05

T = TypeVar("T")
Operation = Literal["read", "write"]


class Shards:
    """Runs calls on the store, each named by its operation and by a key that it touches."""

    def __init__(self, store: Store, on_failure: Callable[[Operation, str], None]) -> None:
        self._store, self._shard_of = store, store.shard_of
        self._on_failure = on_failure
        self._silent: set[Hashable] = set()
        self._probes: dict[Hashable, asyncio.Task[None]] = {}

    def are_same(self, key: str, other: str) -> bool:
        return self._shard_of(key) == self._shard_of(other)

    def group(self, items: Iterable[T], key_of: Callable[[T], str]) -> list[list[T]]:
        """The items by the shard of their keys, so that each group can fail alone."""
        groups: dict[Hashable, list[T]] = defaultdict(list)
        for item in items:
            groups[self._shard_of(key_of(item))].append(item)
        return list(groups.values())

    async def require(self, operation: Operation, key: str, call: Awaitable[T]) -> T:
        """Await the call and note how its shard did. Raises StoreUnavailableError."""
        if self._silent and self._shard_of(key) in self._silent:
            if isinstance(call, Coroutine):
                call.close()
            self._on_failure(operation, key)
            raise StoreUnavailableError("Redis has not answered since its last failure")
        try:
            return await call
        except StoreUnavailableError as error:
            if not error.refused:
                self._note_silence(operation, key)
            self._on_failure(operation, key)
            raise

    async def attempt(
        self,
        operation: Operation,
        key: str,
        start: Callable[[], Awaitable[T]],
        *,
        beside: str | None = None,
    ) -> T | None:
        """The call's result, or None if it failed or its shard is silent.

        `beside` is a key that the caller cannot do without. On that key's shard the call is
        required, so a store that is not sharded hides no failure.
        """
        if beside is not None and self.are_same(key, beside):
            return await self.require(operation, key, start())
        try:
            return await self.require(operation, key, start())
        except StoreUnavailableError:
            return None

    async def close(self) -> None:
        probes = list(self._probes.values())
        for probe in probes:
            probe.cancel()
        await asyncio.gather(*probes, return_exceptions=True)

    def _note_silence(self, operation: Operation, key: str) -> None:
        shard = self._shard_of(key)
        if operation == "read":
            self._silent.add(shard)
        if shard not in self._probes:
            self._probes[shard] = asyncio.create_task(self._probe(shard, key))

    async def _probe(self, shard: Hashable, key: str) -> None:
        try:
            while self._shard_of(key) == shard:
                try:
                    await self._store.read((key,))
                    return
                except StoreUnavailableError as error:
                    if error.refused:
                        return
                    self._silent.add(shard)
                await asyncio.sleep(PROBE_SECONDS)
        finally:
            self._silent.discard(shard)
            del self._probes[shard]
