"""Where sealed views, finished parts of summaries and leases wait for whoever holds their history.

The shelf sees only opaque addresses and values. All of it can be made again at the price of a
summary, so a call never fails for its sake: with the store away, full or switched off, it finds
nothing, keeps nothing, and grants every lease.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from ctxbudget.engine.keys import SessionKeys, lease_key, shelf_key
from ctxbudget.store.base import Store
from ctxbudget.store.shards import Shards
from ctxbudget.store.shelves import NO_OWNER, ShelfTerms
from ctxbudget.tenants import Tenant

# One entry must not push out many others, nor hold up the Decides that share its connection.
LARGEST_SHARE = 1 / 16
LARGEST_BYTES = 4 * 2**20

T = TypeVar("T")


class Shelf:
    def __init__(self, store: Store, shards: Shards) -> None:
        self._shelves, self._shards = store.shelves, shards

    async def find(self, tenant: Tenant, addresses: Sequence[bytes], *, most: int) -> list[bytes]:
        """The values at the first `most` addresses that hold one. A hit renews its expiry."""
        if not addresses or most < 1:
            return []
        shelf = _terms(tenant)
        find = partial(self._shelves.find, shelf, addresses, most)
        return await self._attempt(tenant, shelf.key, find) or []

    async def keep(
        self,
        tenant: Tenant,
        owner: SessionKeys | None,
        entries: Mapping[bytes, bytes],
        *,
        forget: Sequence[bytes] = (),
        expendable: bool = False,
    ) -> None:
        """Empty the addresses in `forget`, and store the entries until `owner` is deleted.

        Expendable entries are the first to go when the tenant's quota is reached.
        """
        if not entries and not forget:
            return
        shelf = _terms(tenant)
        largest = min(shelf.quota * LARGEST_SHARE, LARGEST_BYTES)
        kept = {address: value for address, value in entries.items() if len(value) <= largest}
        keep = partial(
            self._shelves.keep,
            shelf,
            owner.digest if owner else NO_OWNER,
            kept,
            # An entry that is too large to keep still outdates what its address held.
            forget=[*forget, *(entries.keys() - kept.keys())],
            expendable=expendable,
        )
        await self._attempt(tenant, shelf.key, keep)

    async def lease(self, tenant: Tenant, address: bytes, holder: bytes, *, seconds: float) -> bool:
        """Take or renew the lease on an address. False only if another holder has it."""
        key = lease_key(tenant.name, address)
        lease = partial(self._shelves.lease, key, holder, ttl=seconds)
        return await self._attempt(tenant, key, lease) is not False

    async def release(self, tenant: Tenant, address: bytes, holder: bytes) -> None:
        key = lease_key(tenant.name, address)
        await self._attempt(tenant, key, partial(self._shelves.release, key, holder))

    async def clear(self, tenant: Tenant, owner: SessionKeys) -> bool:
        """Remove a session's entries, and say whether it had any.

        This alone raises StoreUnavailableError, since a deletion must not be claimed falsely. It
        also runs with the switch off, for what was stored while that was on.
        """
        shelf = _terms(tenant)
        clear = self._shelves.clear(shelf, owner.digest)
        return await self._shards.require("write", shelf.key, clear)

    async def _attempt(
        self, tenant: Tenant, key: str, start: Callable[[], Awaitable[T]]
    ) -> T | None:
        if not tenant.store_views:
            return None
        # Even a write counts as a read here: it fails only when the shard does not answer, and
        # says nothing of whether the shard would take an anchor.
        return await self._shards.attempt("read", key, start)


def _terms(tenant: Tenant) -> ShelfTerms:
    return ShelfTerms(shelf_key(tenant.name), tenant.view_quota_bytes, tenant.view_ttl_seconds)
