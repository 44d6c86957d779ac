"""Shelves in a single replica's memory, in a room of their own. `store.shelves` has the rules."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ctxbudget.store.shelves import ENTRY_OVERHEAD, LASTING_SHARE, ShelfTerms

MAX_LEASES = 10_000


class _Entry(NamedTuple):
    value: bytes
    owner: bytes
    used_at: float


class _Lease(NamedTuple):
    holder: bytes
    ends_at: float


class _Tier:
    """A shelf's lasting entries, or its expendable ones, with the least recently used first."""

    def __init__(self) -> None:
        self.entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self.size = 0

    def put(self, address: bytes, entry: _Entry) -> None:
        self.remove(address)
        self.entries[address] = entry
        self.size += ENTRY_OVERHEAD + len(entry.value)

    def remove(self, address: bytes) -> None:
        if entry := self.entries.pop(address, None):
            self.size -= ENTRY_OVERHEAD + len(entry.value)

    def shrink_to(self, size: float) -> None:
        while self.entries and self.size > size:
            self.remove(next(iter(self.entries)))

    def remove_unused_since(self, moment: float) -> None:
        while self.entries:
            address, oldest = next(iter(self.entries.items()))
            if oldest.used_at > moment:
                return
            self.remove(address)


class _Shelf:
    def __init__(self) -> None:
        self.lasting, self.expendable = self.tiers = _Tier(), _Tier()
        self.ttl = 0.0

    @property
    def size(self) -> int:
        return self.lasting.size + self.expendable.size

    def expire(self, now: float) -> None:
        for tier in self.tiers:
            tier.remove_unused_since(now - self.ttl)


class MemoryShelves:
    def __init__(self, room: int, clock: Callable[[], float]) -> None:
        self._room, self._clock = room, clock
        self._shelves: dict[str, _Shelf] = {}
        self._leases: OrderedDict[str, _Lease] = OrderedDict()

    async def find(self, shelf: ShelfTerms, addresses: Sequence[bytes], most: int) -> list[bytes]:
        tiers, found = self._open(shelf).tiers, list[bytes]()
        for address in addresses:
            if len(found) >= most:
                break
            for tier in tiers:
                if entry := tier.entries.get(address):
                    tier.put(address, entry._replace(used_at=self._clock()))
                    found.append(entry.value)
        return found

    async def keep(
        self,
        shelf: ShelfTerms,
        owner: bytes,
        entries: Mapping[bytes, bytes],
        *,
        forget: Sequence[bytes],
        expendable: bool,
    ) -> None:
        own, now = self._open(shelf), self._clock()
        for address in (*forget, *entries):
            for tier in own.tiers:
                tier.remove(address)
        left_by_others = self._room
        for other in self._shelves.values():
            if other is not own:
                other.expire(now)
                left_by_others -= other.size
        limit = min(shelf.quota, left_by_others / 2)
        tier = own.expendable if expendable else own.lasting
        for address, value in entries.items():
            if ENTRY_OVERHEAD + len(value) <= limit * LASTING_SHARE:
                tier.put(address, _Entry(value, owner, now))
        own.lasting.shrink_to(limit * LASTING_SHARE)
        own.expendable.shrink_to(limit - own.lasting.size)

    async def clear(self, shelf: ShelfTerms, owner: bytes) -> bool:
        own = self._open(shelf)
        before = own.size
        for tier in own.tiers:
            for address in [each for each, entry in tier.entries.items() if entry.owner == owner]:
                tier.remove(address)
        return own.size < before

    async def lease(self, key: str, holder: bytes, *, ttl: float) -> bool:
        if self._is_anothers(key, holder):
            return False
        self._leases[key] = _Lease(holder, self._clock() + ttl)
        self._leases.move_to_end(key)
        if len(self._leases) > MAX_LEASES:
            self._leases.popitem(last=False)
        return True

    async def release(self, key: str, holder: bytes) -> None:
        if not self._is_anothers(key, holder):
            self._leases.pop(key, None)

    def _is_anothers(self, key: str, holder: bytes) -> bool:
        lease = self._leases.get(key)
        return lease is not None and lease.holder != holder and lease.ends_at > self._clock()

    def _open(self, terms: ShelfTerms) -> _Shelf:
        shelf = self._shelves.setdefault(terms.key, _Shelf())
        shelf.ttl = terms.ttl
        shelf.expire(self._clock())
        return shelf
