"""Shelves in Redis. `store.shelves` has the rules, and `lua/shelf.lua` the layout.

A shelf's keys share a Cluster slot, so that one script can search it and hold it to its quota.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from redis.exceptions import ResponseError

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.store.redis.connection import Command
from ctxbudget.store.redis.scripts import milliseconds, script
from ctxbudget.store.redis.server import Topology, Traffic
from ctxbudget.store.shelves import ENTRY_OVERHEAD, LASTING_SHARE, ShelfTerms

_CLEARED_PER_CALL = 1000

_FIND = script("shelf", "shelf_find")
_KEEP = script("shelf", "shelf_keep")
_CLEAR = script("shelf", "shelf_clear")
_LEASE = script("lease")


class RedisShelves:
    def __init__(
        self, topology: Topology, refused: Callable[[Exception], StoreUnavailableError]
    ) -> None:
        """`refused` logs a refusal, and gives the error that stands for it."""
        self._topology, self._refused = topology, refused

    async def find(self, shelf: ShelfTerms, addresses: Sequence[bytes], most: int) -> list[bytes]:
        command = _on_shelf(_FIND, shelf, most, *map(_field, addresses))
        return await self._unless_refused(Traffic.URGENT, command) or []

    async def keep(
        self,
        shelf: ShelfTerms,
        owner: bytes,
        entries: Mapping[bytes, bytes],
        *,
        forget: Sequence[bytes],
        expendable: bool,
    ) -> None:
        arguments = [*map(_field, forget)]
        for address, value in entries.items():
            arguments += [_field(address), value]
        tier = "E" if expendable else "L"
        command = _on_shelf(
            _KEEP, shelf, shelf.quota, LASTING_SHARE, tier, owner, len(forget), *arguments
        )
        await self._unless_refused(Traffic.ORDINARY, command)

    async def clear(self, shelf: ShelfTerms, owner: bytes) -> bool:
        command, total = _on_shelf(_CLEAR, shelf, owner, _CLEARED_PER_CALL), 0
        while True:
            [removed] = await self._topology.run(Traffic.ORDINARY, [command])
            if isinstance(removed, ResponseError):
                raise self._refused(removed)
            total += removed
            if removed < _CLEARED_PER_CALL:
                return bool(total)

    async def lease(self, key: str, holder: bytes, *, ttl: float) -> bool:
        command = ("EVAL", _LEASE, 1, key, holder, milliseconds(ttl))
        return bool(await self._unless_refused(Traffic.URGENT, command) != 0)

    async def release(self, key: str, holder: bytes) -> None:
        await self._unless_refused(Traffic.URGENT, ("EVAL", _LEASE, 1, key, holder, 0))

    async def _unless_refused(self, traffic: Traffic, command: Command) -> Any:
        [reply] = await self._topology.run(traffic, [command])
        if isinstance(reply, ResponseError):
            self._refused(reply)
            return None
        return reply


def _on_shelf(text: bytes, shelf: ShelfTerms, *arguments: str | bytes | float) -> Command:
    keys = (shelf.key, f"{shelf.key}:lasting", f"{shelf.key}:expendable", f"{shelf.key}:owned")
    return ("EVAL", text, len(keys), *keys, milliseconds(shelf.ttl), ENTRY_OVERHEAD, *arguments)


def _field(address: bytes) -> bytes:
    return b"@" + address
