"""Keeps each session's timeline. Events are written behind the reply, and may be lost."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.msgpack import Decoder

from ctxbudget.core.assessment import Snapshot
from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.core.stored.envelope import UnreadableError, unwrap, wrap
from ctxbudget.core.timeline import MAX_EVENTS, Event, Timeline, extended
from ctxbudget.engine.keys import SessionKeys
from ctxbudget.engine.last_decisions import deleted_ns
from ctxbudget.engine.write_behind import WriteBehind
from ctxbudget.store.base import Store
from ctxbudget.store.shards import Shards
from ctxbudget.tenants import Tenant

_TRIES = 4
_Queued = tuple[Tenant, list[Event]]
_DECODER = Decoder(Timeline)


class Timelines(WriteBehind[SessionKeys, _Queued]):
    def __init__(self, store: Store, shards: Shards) -> None:
        super().__init__()
        self._store, self._shards = store, shards

    def add(self, tenant: Tenant, keys: SessionKeys, events: Sequence[Event]) -> None:
        if events:
            _, queued = self._pending.get(keys, (tenant, []))
            self._queue(keys, (tenant, [*queued, *events][-MAX_EVENTS:]))

    def add_after(
        self, tenant: Tenant, keys: SessionKeys, events: Sequence[Event], snapshot: Snapshot
    ) -> None:
        """Add events that were seen beside this snapshot of the session."""
        if events and snapshot.fresh:
            self.add(tenant.past_cap() if snapshot.past_cap else tenant, keys, events)

    async def read(self, keys: SessionKeys) -> tuple[Event, ...]:
        """Raises StoreUnavailableError."""
        await self.flush()
        read = self._store.read((keys.timeline_key, keys.deletion_key))
        stored, mark = await self._shards.require("read", keys.timeline_key, read)
        return extended(_open(stored), (), deleted_ns=deleted_ns(mark)).events

    async def _write_batch(self, batch: dict[SessionKeys, _Queued]) -> None:
        await asyncio.gather(*(self._write(keys, *each) for keys, each in batch.items()))

    async def _write(self, keys: SessionKeys, tenant: Tenant, events: list[Event]) -> None:
        # It counts as a read, as losing an event says nothing of whether an anchor can be written.
        append = partial(self._append, tenant, keys, events)
        await self._shards.attempt("read", keys.timeline_key, append)

    async def _append(self, tenant: Tenant, keys: SessionKeys, events: list[Event]) -> None:
        key, ttl = keys.timeline_key, tenant.session_ttl_seconds
        stored, mark = await self._store.read((key, keys.deletion_key))
        with suppress(StoreUnavailableError):
            for _ in range(_TRIES):
                timeline = extended(_open(stored), events, deleted_ns=deleted_ns(mark))
                if not timeline.events:
                    return
                swap = self._store.swap(key, stored, wrap(timeline), ttl=ttl, durable=False)
                won, stored = await swap
                if won:
                    break
            # A deletion may have overtaken the write.
            if await self._store.read((keys.deletion_key,)) != [mark]:
                await self._store.delete([key])


def _open(stored: bytes | None) -> Timeline:
    try:
        return unwrap(stored, _DECODER) if stored else Timeline()
    except UnreadableError:
        return Timeline()
