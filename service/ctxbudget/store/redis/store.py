"""The store's operations as Redis commands, the same on every topology."""

import asyncio
import logging
import math
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import chain, pairwise
from typing import Any

from redis.exceptions import ResponseError

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.store.base import GuardedWrite, Swap
from ctxbudget.store.redis.connection import Command, Replies
from ctxbudget.store.redis.errors import describe
from ctxbudget.store.redis.ledger import RedisLedger
from ctxbudget.store.redis.scripts import milliseconds, script
from ctxbudget.store.redis.server import Topology, Traffic
from ctxbudget.store.redis.shelves import RedisShelves

# Under the number that a script call sweeps, so that sweeping outpaces ranking.
_MEMBERS_PER_CALL = 128
_MEMBERS_PER_SCAN = 1000
_REFUSAL_LOG_SECONDS = 10

_log = logging.getLogger(__name__)


_SWAP = script("swap")
_PUT_GUARDED = script("put_guarded")
_ADMIT = script("index", "admit")
_RANK = script("index", "rank")
_WITHDRAW = script("withdraw")
_TOP = script("index", "top")
_COUNT = script("index", "count")
_SCAN = script("index", "scan")


class RedisStore:
    def __init__(self, topology: Topology, write_timeout: float) -> None:
        self.shelves = RedisShelves(topology, self._refused)
        self.ledger = RedisLedger(self._run)
        self._topology = topology
        self._write_timeout = write_timeout
        self._refusal_logged_at = -math.inf

    def shard_of(self, key: str) -> Hashable:
        return self._topology.shard_of(key)

    async def read(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        replies = await self._topology.run(Traffic.URGENT, [("GET", key) for key in keys])
        for index, reply in enumerate(replies):
            if isinstance(reply, Exception):
                if not str(reply).startswith("WRONGTYPE"):
                    raise self._refused(reply)
                replies[index] = b""  # a damaged record, which the next write replaces
        return replies

    async def swap(
        self, key: str, expected: bytes | None, value: bytes, *, ttl: float, durable: bool = True
    ) -> Swap:
        command: Command = ("EVAL", _SWAP, 1, key, value, milliseconds(ttl))
        if expected is not None:
            command += (expected,)
        [reply] = await self._run(Traffic.DURABLE if durable else Traffic.ORDINARY, [command])
        return Swap(True, value) if reply == 1 else Swap(False, reply)

    async def put(self, values: Mapping[str, bytes], *, ttl: float) -> None:
        lifetime = milliseconds(ttl)
        commands = [("SET", key, value, "PX", lifetime) for key, value in values.items()]
        await self._run(Traffic.URGENT, commands)

    async def put_guarded(self, writes: Sequence[GuardedWrite], *, ttl: float) -> list[bool]:
        lifetime = milliseconds(ttl)
        commands = [
            ("EVAL", _PUT_GUARDED, 2, key, guard_key, value, lifetime, guard_seen or b"")
            for key, value, guard_key, guard_seen in writes
        ]
        return [bool(reply) for reply in await self._run(Traffic.URGENT, commands)]

    async def delete(self, keys: Sequence[str]) -> None:
        await self._run(Traffic.ORDINARY, [("DEL", key) for key in keys])

    async def admit(self, session_index: str, member: str, *, cap: int, ttl: float) -> bool:
        command = _on_index(_ADMIT, session_index, milliseconds(ttl), member, cap)
        [admitted] = await self._run(Traffic.URGENT, [command])
        return bool(admitted)

    async def rank(self, session_index: str, scores: Mapping[str, float], *, ttl: float) -> None:
        flat: Command = tuple(chain.from_iterable(scores.items()))
        step = 2 * _MEMBERS_PER_CALL
        commands = [
            _on_index(_RANK, session_index, milliseconds(ttl), *flat[start : start + step])
            for start in range(0, len(flat), step)
        ]
        await self._run(Traffic.ORDINARY, commands)

    async def withdraw(self, session_index: str, member: str) -> None:
        await self._run(Traffic.ORDINARY, [_on_index(_WITHDRAW, session_index, member)])

    async def top(self, session_index: str, *, offset: int, count: int) -> list[str]:
        if count <= 0:
            return []
        async with self._in_time():
            members = await self._once_swept(
                _on_index(_TOP, session_index, offset, offset + count - 1)
            )
            if members is None:
                members = list(await self._scan(session_index, offset + count))[
                    offset : offset + count
                ]
        return [member.decode() for member in members]

    async def count_by_pressure(self, session_index: str, bounds: Sequence[float]) -> list[int]:
        async with self._in_time():
            running_totals = await self._once_swept(_on_index(_COUNT, session_index, *bounds))
            if running_totals is None:
                counts = [0] * (len(bounds) + 1)
                for score in (await self._scan(session_index, math.inf)).values():
                    counts[bisect_right(bounds, score)] += 1
                return counts
        return [upper - lower for lower, upper in pairwise([0, *running_totals])]

    async def close(self) -> None:
        await self._topology.close()

    async def _run(self, traffic: Traffic, commands: Sequence[Command]) -> Replies:
        if not commands:
            return []
        replies = await self._topology.run(traffic, commands)
        for reply in replies:
            if isinstance(reply, ResponseError):
                raise self._refused(reply)
        return replies

    def _refused(self, refusal: Exception) -> StoreUnavailableError:
        """Log the cause now and then, since a degraded answer does not carry it."""
        message, now = f"Redis {describe(refusal)}", time.monotonic()
        if now > self._refusal_logged_at + _REFUSAL_LOG_SECONDS:
            self._refusal_logged_at = now
            _log.warning("%s", message)
        return StoreUnavailableError(message, refused=True)

    async def _once_swept(self, query: Command) -> Any:
        """Repeat a query until it has swept out every expired member, a few at a time.

        None where Redis refuses, as one that takes no writes refuses to sweep.
        """
        while True:
            [reply] = await self._topology.run(Traffic.ORDINARY, [query])
            if reply is not None:
                return None if isinstance(reply, ResponseError) else reply

    async def _scan(self, session_index: str, enough: float) -> dict[bytes, float]:
        """Live members by falling score, stepping over the expired ones."""
        live: dict[bytes, float] = {}
        start, filled = 0, _MEMBERS_PER_SCAN
        while filled == _MEMBERS_PER_SCAN and len(live) < enough:
            page = _on_index(_SCAN, session_index, start, start + _MEMBERS_PER_SCAN - 1)
            [[filled, *found]] = await self._run(Traffic.ORDINARY, [page])
            live.update(zip(found[::2], map(float, found[1::2]), strict=True))
            start += filled
        return live

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._write_timeout):
                yield
        except TimeoutError:
            raise StoreUnavailableError("Redis: no complete answer in time") from None


def _on_index(text: bytes, session_index: str, *arguments: str | bytes | float) -> Command:
    return ("EVAL", text, 2, session_index, f"{session_index}:expiry", *arguments)
