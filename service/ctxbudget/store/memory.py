"""The store of a single replica: bounded in bytes, and gone when the process ends.

Values and session index members are entries of one table, so they share one bound, one order of
eviction (least recently used first) and one queue of expiries. No call awaits, so each is atomic.
Shelves have half as much room again, apart from that table.
"""

import heapq
import sys
import time
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from ctxbudget.store.base import GuardedWrite, Swap
from ctxbudget.store.memory_ledger import MemoryLedger
from ctxbudget.store.memory_shelves import MemoryShelves

DEFAULT_MAX_BYTES = 128 * 2**20
# What an entry costs in CPython beyond its strings and its value: tuples, floats and table slots.
_ENTRY_OVERHEAD = 500

_Name = tuple[str] | tuple[str, str]  # (key,) or (session_index, member)


class _StoredValue(NamedTuple):
    value: bytes
    expires: float
    size: int


class MemoryStore:
    def __init__(
        self, *, max_bytes: int = DEFAULT_MAX_BYTES, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.shelves = MemoryShelves(max_bytes // 2, clock)
        self.ledger = MemoryLedger(clock, self._enrol)
        self._max_bytes = max_bytes
        self._clock = clock
        self._bytes = 0
        self._entries: OrderedDict[_Name, _StoredValue] = OrderedDict()
        self._scores: dict[str, dict[str, float]] = {}
        # A heap in which every entry appears no later than it expires. Renewals add nothing to it.
        self._expiries: list[tuple[float, _Name]] = []

    def shard_of(self, key: str) -> None:
        """There is only one."""

    async def read(self, keys: Sequence[str]) -> list[bytes | None]:
        self._expire()
        return [self._get(key) for key in keys]

    async def swap(
        self, key: str, expected: bytes | None, value: bytes, *, ttl: float, durable: bool = True
    ) -> Swap:
        self._expire()
        current = self._get(key)
        if current != expected:
            return Swap(False, current)
        self._set((key,), value, ttl)
        return Swap(True, value)

    async def put(self, values: Mapping[str, bytes], *, ttl: float) -> None:
        self._expire()
        for key, value in values.items():
            self._set((key,), value, ttl)

    async def put_guarded(self, writes: Sequence[GuardedWrite], *, ttl: float) -> list[bool]:
        self._expire()
        allowed = [self._get(write.guard_key) in (None, write.guard_seen) for write in writes]
        for write in compress(writes, allowed):
            self._set((write.key,), write.value, ttl)
        return allowed

    async def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._remove((key,))

    async def admit(self, session_index: str, member: str, *, cap: int, ttl: float) -> bool:
        scores = self._live_scores(session_index)
        if member not in scores and len(scores) >= cap:
            return False
        self._enrol(session_index, member, scores.get(member, 0.0), ttl)
        return True

    async def rank(self, session_index: str, scores: Mapping[str, float], *, ttl: float) -> None:
        self._expire()
        for member, score in scores.items():
            self._enrol(session_index, member, score, ttl)

    async def withdraw(self, session_index: str, member: str) -> None:
        self._remove((session_index, member))

    async def top(self, session_index: str, *, offset: int, count: int) -> list[str]:
        scores = self._live_scores(session_index)
        # Ties fall by name, as in Redis.
        best = heapq.nlargest(offset + count, zip(scores.values(), scores, strict=True))
        return [member for _, member in best[offset:]]

    async def count_by_pressure(self, session_index: str, bounds: Sequence[float]) -> list[int]:
        counts = [0] * (len(bounds) + 1)
        for score in self._live_scores(session_index).values():
            counts[bisect_right(bounds, score)] += 1
        return counts

    async def close(self) -> None:
        """There is no connection to release."""

    def _get(self, key: str) -> bytes | None:
        entry = self._entries.get((key,))
        if entry is None:
            return None
        self._entries.move_to_end((key,))
        return entry.value

    def _live_scores(self, session_index: str) -> Mapping[str, float]:
        self._expire()
        return self._scores.get(session_index, {})

    def _enrol(self, session_index: str, member: str, score: float, ttl: float) -> None:
        self._scores.setdefault(session_index, {})[member] = score
        self._set((session_index, member), b"", ttl)

    def _set(self, name: _Name, value: bytes, ttl: float) -> None:
        size = _ENTRY_OVERHEAD + len(value) + sum(map(sys.getsizeof, name))
        entry = _StoredValue(value, self._clock() + ttl, size)
        previous = self._entries.pop(name, None)
        self._entries[name] = entry
        self._bytes += size - (previous.size if previous else 0)
        if previous is None or entry.expires < previous.expires:
            heapq.heappush(self._expiries, (entry.expires, name))
        while self._bytes > self._max_bytes:
            self._remove(next(iter(self._entries)))
        # Evicted and deleted entries leave their place in the heap behind.
        if len(self._expiries) > 1.5 * len(self._entries) + 64:
            self._expiries = [(kept.expires, name) for name, kept in self._entries.items()]
            heapq.heapify(self._expiries)

    def _remove(self, name: _Name) -> None:
        entry = self._entries.pop(name, None)
        if entry is None:
            return
        self._bytes -= entry.size
        if len(name) == 2:
            session_index, member = name
            del self._scores[session_index][member]
            if not self._scores[session_index]:
                del self._scores[session_index]

    def _expire(self) -> None:
        now = self._clock()
        while self._expiries and self._expiries[0][0] <= now:
            _, name = heapq.heappop(self._expiries)
            entry = self._entries.get(name)
            if entry is not None and entry.expires > now:
                heapq.heappush(self._expiries, (entry.expires, name))
            else:
                self._remove(name)
