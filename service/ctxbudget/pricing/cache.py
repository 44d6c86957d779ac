"""What was worked out for a piece of a prompt, by that piece's hash. It holds no prompt text."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from ctxbudget.pricing.estimator import FieldPrice, MessagePrice

Price = MessagePrice | FieldPrice
V = TypeVar("V")

# CPython's memory for a key, a price and their places in the cache's tables.
_ENTRY_BYTES = 480
_ID_BYTES = 150
_SLOT_BYTES = 250
# Turnover makes a table rebuild itself. One large table would stall calls and fragment the heap.
_SHARDS = 64
# The event loop shares the lock, so a thread with a long prompt lets go of it in between.
_KEYS_PER_LOCK = 1_000


def price_bytes(price: Price) -> int:
    if isinstance(price, FieldPrice):
        return _ENTRY_BYTES + _SLOT_BYTES * (len(price.slots) + bool(price.deferred))
    size = _ENTRY_BYTES + len(price.id)
    if price.links:
        size += _ID_BYTES + sum(_ID_BYTES + len(name) for name in price.links.names())
    for call_id in price.calls:
        size += _ID_BYTES + len(call_id)
    for call_id, _ in price.results:
        size += _ID_BYTES + len(call_id)
    return size


class TenantCache(Generic[V]):
    """LRUs for each tenant, so that none can time another's prompts. They share one budget, and
    the largest tenant gives way, so that a busy one cannot flush a quiet one. Thread-safe."""

    def __init__(self, max_bytes: int, size_of: Callable[[V], int]) -> None:
        self._max_bytes, self._size_of = max_bytes, size_of
        # In each shard the least recently used comes first.
        self._tenants: dict[str, list[OrderedDict[bytes, V]]] = {}
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.bytes = 0

    def look_up(self, tenant: str, keys: list[bytes]) -> list[V | None]:
        if len(keys) <= _KEYS_PER_LOCK:
            return self._look_up(tenant, keys)
        slices = (keys[at : at + _KEYS_PER_LOCK] for at in range(0, len(keys), _KEYS_PER_LOCK))
        return [value for some in slices for value in self._look_up(tenant, some)]

    def _look_up(self, tenant: str, keys: list[bytes]) -> list[V | None]:
        with self._lock:
            shards = self._tenants.get(tenant)
            if shards is None:
                return [None] * len(keys)
            found = []
            for key in keys:
                shard = shards[key[0] % _SHARDS]
                value = shard.get(key)
                if value is not None:
                    shard.move_to_end(key)
                found.append(value)
            return found

    def store(self, tenant: str, found: Iterable[tuple[bytes, V]]) -> None:
        for key, value in found:
            size, index = self._size_of(value), key[0] % _SHARDS
            if size > self._max_bytes:
                continue
            with self._lock:
                while self.bytes + size > self._max_bytes:
                    self._evict(index)
                shards = self._tenants.get(tenant)
                if shards is None:
                    shards = self._tenants[tenant] = [OrderedDict() for _ in range(_SHARDS)]
                if key not in shards[index]:
                    shards[index][key] = value
                    self._held[tenant] += size
                    self.bytes += size

    def _evict(self, index: int) -> None:
        """From the larger of two shards, which keeps them all about the same size."""
        tenant = max(self._held, key=self._held.__getitem__)
        shards = self._tenants[tenant]
        shard = max(shards[index], shards[index - 1], key=len) or max(shards, key=len)
        size = self._size_of(shard.popitem(last=False)[1])
        self._held[tenant] -= size
        self.bytes -= size
        if not self._held[tenant]:
            del self._tenants[tenant], self._held[tenant]
