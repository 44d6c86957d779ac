"""Stores each session's last decision after the reply has gone, in batches.

Decide thus waits for no write, and a decision that is lost costs little more than its line in
Inspect. But the session may be deleted on another replica before its decision is written, and the
write must not bring it back. So a deletion leaves a random mark in the store, Decide reads that
mark with the session, and the decision is written only if no new mark has appeared since. No clocks
are compared for that, so skew between replicas does not matter.

The mark also holds the time of the deletion, which tells a late report from one of a new session.
"""

import asyncio
import os
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import chain, compress
from typing import NamedTuple

from ctxbudget.core.decision import Decision
from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.core.stored.envelope import wrap
from ctxbudget.engine.keys import SessionKeys, session_index_key
from ctxbudget.engine.write_behind import WriteBehind
from ctxbudget.engine.write_health import WriteHealth
from ctxbudget.store.base import GuardedWrite, Store
from ctxbudget.store.shards import Shards
from ctxbudget.tenants import Tenant

# Far longer than a decision can wait to be written, which the store's timeouts bound.
LEAST_MARK_SECONDS = 60
_RANDOM_MARK_BYTES = 8


def deleted_ns(mark: bytes | None) -> int:
    """When the deletion that left this mark was made, or 0 if there is none."""
    return int.from_bytes((mark or b"")[_RANDOM_MARK_BYTES:], "big")


class PendingDecision(NamedTuple):
    tenant: Tenant
    keys: SessionKeys
    decision: Decision
    deletion_mark: bytes | None  # as Decide read it
    past_cap: bool = False  # its session has no place in the session index


class LastDecisionWriter(WriteBehind[bytes, PendingDecision]):
    def __init__(self, store: Store, shards: Shards, health: WriteHealth) -> None:
        super().__init__()
        self._store, self._shards, self._health = store, shards, health

    def add(self, pending: PendingDecision) -> None:
        """Queue a decision in place of its session's earlier one. A full queue drops it."""
        self._queue(pending.keys.digest, pending)

    def unwritten(self, keys: SessionKeys) -> PendingDecision | None:
        return self._pending.get(keys.digest) or self._writing.get(keys.digest)

    async def call_off(self, tenant: Tenant, keys: SessionKeys) -> None:
        """Keep every replica from writing the decisions made so far for this session."""
        self._pending.pop(keys.digest, None)
        mark = os.urandom(_RANDOM_MARK_BYTES) + time.time_ns().to_bytes(8, "big")
        # A report may come as late as the session would have lasted.
        ttl = max(LEAST_MARK_SECONDS, tenant.session_ttl_seconds)
        put = self._store.put({keys.deletion_key: mark}, ttl=ttl)
        # A full Redis refuses the mark, and those decisions too, but must still allow a deletion.
        with suppress(StoreUnavailableError):
            await self._shards.require("write", keys.deletion_key, put)

    async def _write_batch(self, batch: dict[bytes, PendingDecision]) -> None:
        by_tenant: dict[tuple[str, bool], list[PendingDecision]] = defaultdict(list)
        for pending in batch.values():
            by_tenant[pending.tenant.name, pending.past_cap].append(pending)
        await asyncio.gather(*map(self._write, by_tenant.values()))

    async def _write(self, batch: list[PendingDecision]) -> None:
        """Store one tenant's decisions, and rank their sessions in its session index."""
        tenant = batch[0].tenant
        by_shard = self._shards.group(batch, lambda each: each.keys.decision_key)
        stored = [each for each in await asyncio.gather(*map(self._put, by_shard)) if each]
        if not stored or batch[0].past_cap:
            return
        index = session_index_key(tenant.name)
        scores = {each.keys.member: each.decision.pressure for each in chain(*stored)}
        rank = partial(self._store.rank, index, scores, ttl=tenant.live_seconds)
        await self._shards.attempt("write", index, rank)
        # The index may be on another shard, so ranking has no guard and is undone where needed.
        await asyncio.gather(*(self._withdraw_deleted(index, group) for group in stored))

    async def _put(self, group: list[PendingDecision]) -> list[PendingDecision]:
        """Write decisions that share a shard, and return those that were written."""
        writes = [
            GuardedWrite(keys.decision_key, wrap(decision), keys.deletion_key, mark)
            for _, keys, decision, mark, _ in group
        ]
        put = self._store.put_guarded(writes, ttl=group[0].tenant.session_ttl_seconds)
        try:
            written = await self._shards.require("write", writes[0].key, put)
        except StoreUnavailableError:
            return []
        if any(written):
            self._health.note(writes[0].key, succeeded=True)
        return list(compress(group, written))

    async def _withdraw_deleted(self, index: str, group: list[PendingDecision]) -> None:
        keys = [each.keys.deletion_key for each in group]
        marks = await self._shards.attempt("read", keys[0], partial(self._store.read, keys))
        for pending, mark in zip(group, marks or (), strict=False):
            if mark and mark != pending.deletion_mark:
                withdraw = partial(self._store.withdraw, index, pending.keys.member)
                await self._shards.attempt("write", index, withdraw)
