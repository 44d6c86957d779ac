"""Sessions, decisions and tenants' model records, in and out of the store.

A session depends only on the shard that holds its own records. Its model's record and its tenant's
session index are used when they can be reached: see `store.shards`.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.msgpack import Decoder

from ctxbudget.core.decision import Decision
from ctxbudget.core.errors import StoreUnavailableError, UnknownVersionError
from ctxbudget.core.stored import version_1
from ctxbudget.core.stored.envelope import LaterFormatError, UnreadableError, unwrap, wrap
from ctxbudget.core.stored.state import Session, TenantModelState
from ctxbudget.engine.backlog import Backlog
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys, decision_key, session_index_key, tenant_model_key
from ctxbudget.engine.last_decisions import LastDecisionWriter, PendingDecision, deleted_ns
from ctxbudget.engine.outage_memory import OutageMemory
from ctxbudget.engine.results import StoredSnapshot
from ctxbudget.engine.shelf import Shelf
from ctxbudget.engine.spend.charging import Charges
from ctxbudget.engine.spend.reserving import Budgets
from ctxbudget.engine.spend.statements import Statements
from ctxbudget.engine.timelines import Timelines
from ctxbudget.engine.unstored import LastRead, UnstoredReports, open_lesson
from ctxbudget.engine.write_health import WriteHealth
from ctxbudget.store.base import Store, Swap
from ctxbudget.store.shards import Operation, Shards
from ctxbudget.tenants import Tenant

SHARED_TTL_SECONDS = 7 * 86_400

T = TypeVar("T")
_Values = dict[str, bytes | None]
_SESSION = partial(unwrap, decoder=Decoder(Session), from_version_1=version_1.session)
_SHARED = partial(unwrap, decoder=Decoder(TenantModelState), from_version_1=version_1.tenant_model)
_DECISION = partial(unwrap, decoder=Decoder(Decision), from_version_1=version_1.decision)
_NO_SESSION, _NOTHING_SHARED = Session(), TenantModelState()


class SessionForUpdate(Struct, frozen=True):
    """A session and its model's record, with the bytes that a compare-and-set must name."""

    session: Session
    session_bytes: bytes | None
    shared: TenantModelState
    shared_bytes: bytes | None
    deleted_ns: int = 0  # when the session was last deleted


class Repository:
    """Methods raise StoreUnavailableError when the store fails, unless they say otherwise.

    They raise UnknownVersionError for a record that a later release wrote, and leave it as it is.
    """

    def __init__(self, store: Store, events: Events) -> None:
        self._store, self._events = store, events
        self._memory, self._health = OutageMemory(), WriteHealth(store)
        self._shards = Shards(store, self._note_failure)
        self.shelf = Shelf(store, self._shards)
        self.budgets = Budgets(store.ledger, self._shards, events)
        self.charges = Charges(store.ledger, self._shards, events)
        self.statements = Statements(store.ledger, self._shards)
        self.timelines = Timelines(store, self._shards)
        self.unstored, self.backlog = UnstoredReports(), Backlog()
        self.last_decisions = LastDecisionWriter(store, self._shards, self._health)

    async def snapshot(
        self, tenant: Tenant, keys: SessionKeys, model: str, *, admit: bool, lesson: bytes = b""
    ) -> StoredSnapshot:
        """Takes one round trip. While the store is away, it answers from memory.

        With `admit` the session counts as live, if the tenant's cap has a place for it.
        """
        carried = open_lesson(lesson, keys.digest)
        model_key = tenant_model_key(tenant.name, model)
        # Asked first, as a write that ends during the read may have missed it.
        unwritten = self.last_decisions.unwritten(keys)
        own = (keys.state_key, keys.decision_key, keys.deletion_key)
        read, admitted = self._read_with_model(own, model_key), True
        try:
            if admit and (tenant.max_sessions or self._health.needs_probe(keys.state_key)):
                values, admitted = await asyncio.gather(read, self._admit_if_able(tenant, keys))
            else:
                values = await read
            fresh = True
        except StoreUnavailableError:
            values = {key: self._memory.get(key) for key in (*own, model_key)}
            fresh = False
        if not admitted:
            self._events.past_max_sessions(tenant.name)
        last, mark = self._open(values[keys.decision_key], _DECISION), values[keys.deletion_key]
        if unwritten and mark not in (None, unwritten.deletion_mark):
            unwritten = None  # the session has been deleted since
        if unwritten and not (last and last.decided_ns > unwritten.decision.decided_ns):
            last = unwritten.decision
        stored = self._opened(keys, model, model_key, values.get)
        return StoredSnapshot(
            session=self.unstored.session(stored, carried),
            shared=stored.shared,
            last=last,
            fresh=fresh,
            writable=not admit or self._health.is_writable(keys.state_key),
            deletion_mark=mark,
            past_cap=not admitted,
        )

    def last_read(self, tenant: Tenant, keys: SessionKeys, model: str) -> LastRead:
        """What this replica remembers of the session, without asking the store."""
        return self._opened(keys, model, tenant_model_key(tenant.name, model), self._memory.get)

    def keep_decision(
        self, tenant: Tenant, keys: SessionKeys, decision: Decision, snapshot: StoredSnapshot
    ) -> None:
        """Store the decision that was made from this snapshot, in the background."""
        if snapshot.fresh:  # else nobody has seen what it would overwrite
            mark, past_cap = snapshot.deletion_mark, snapshot.past_cap
            tenant = tenant.past_cap() if past_cap else tenant
            self.last_decisions.add(PendingDecision(tenant, keys, decision, mark, past_cap))

    async def for_update(self, tenant: Tenant, keys: SessionKeys, model: str) -> SessionForUpdate:
        model_key = tenant_model_key(tenant.name, model)
        values = await self._read_with_model((keys.state_key, keys.deletion_key), model_key)
        return SessionForUpdate(
            session=self._open(values[keys.state_key], _SESSION) or _NO_SESSION,
            session_bytes=values[keys.state_key],
            shared=self._open(values[model_key], _SHARED) or _NOTHING_SHARED,
            shared_bytes=values[model_key],
            deleted_ns=deleted_ns(values[keys.deletion_key]),
        )

    async def swap_session(
        self, tenant: Tenant, keys: SessionKeys, expected: bytes | None, session: Session
    ) -> bool:
        """Store the session if `expected` is still what is stored, and say whether it was."""
        key, ttl = keys.state_key, tenant.session_ttl_seconds
        swap = self._swap(key, expected, session, ttl=ttl, durable=True)
        return (await self._shards.require("write", key, swap)).won

    async def update_shared(
        self,
        tenant: Tenant,
        model: str,
        current: bytes | None,
        change: Callable[[TenantModelState], TenantModelState],
        *,
        essential: bool,
        reported_by: SessionKeys | None = None,
    ) -> None:
        """Apply a change to the model's record. `current` is a guess at what is stored.

        A change that is not essential gives way to other writers. One that a session's report
        brought is dropped if the record is on a failing shard and the session is not.
        """
        key = tenant_model_key(tenant.name, model)
        beside = reported_by.state_key if reported_by else key
        for _ in range(64 if essential else 3):
            before = self._open(current, _SHARED) or _NOTHING_SHARED
            after = change(before)
            if after == before:
                return
            swap = partial(
                self._swap, key, current, after, ttl=SHARED_TTL_SECONDS, durable=essential
            )
            outcome = await self._shards.attempt("write", key, swap, beside=beside)
            if outcome is None or outcome.won:
                return
            current = outcome.current
        if essential:
            raise StoreUnavailableError("the model's record is changing too fast; retry")

    async def admit(self, tenant: Tenant, keys: SessionKeys) -> bool:
        """Count the session as live. False if the tenant's cap has no place for it."""
        cap = tenant.max_sessions
        if cap is None:
            return True
        index, ttl = session_index_key(tenant.name), tenant.live_seconds
        admit = partial(self._store.admit, index, keys.member, cap=cap, ttl=ttl)
        return await self._shards.attempt("write", index, admit, beside=keys.state_key) is not False

    async def session_and_decision(
        self, keys: SessionKeys
    ) -> tuple[Session | None, Decision | None]:
        await self.last_decisions.flush()
        read = self._read((keys.state_key, keys.decision_key))
        values = await self._shards.require("read", keys.state_key, read)
        session, last = values.values()
        return self._open(session, _SESSION), self._open(last, _DECISION)

    async def shared(self, tenant: Tenant, models: Sequence[str]) -> list[TenantModelState]:
        """Each model's record. One that cannot be reached is given as empty."""
        values = await self._read_reachable([tenant_model_key(tenant.name, m) for m in models])
        return [self._open(value, _SHARED) or _NOTHING_SHARED for value in values]

    async def ranked(
        self, tenant: Tenant, index: str, offset: int, count: int
    ) -> list[Decision | None]:
        """A page of a session index, with None for a decision that is gone or out of reach."""
        top = self._store.top(index, offset=offset, count=count)
        members = await self._shards.require("read", index, top)
        keys = [decision_key(tenant.name, member) for member in members]
        return [self._open(value, _DECISION) for value in await self._read_reachable(keys, index)]

    async def count_by_pressure(self, tenant: Tenant, bounds: Sequence[float]) -> list[int]:
        index = session_index_key(tenant.name)
        count = self._store.count_by_pressure(index, bounds)
        return await self._shards.require("read", index, count)

    async def delete(self, tenant: Tenant, keys: SessionKeys) -> bool:
        """Says whether there may have been anything to delete."""
        unwritten = self.last_decisions.unwritten(keys)
        read = partial(self._store.read, (keys.state_key, keys.decision_key))
        found, _ = await asyncio.gather(
            self._shards.attempt("read", keys.state_key, read),
            self.last_decisions.call_off(tenant, keys),
        )
        await self._erase(tenant, keys)
        return unwritten is not None or found is None or any(found)

    async def erase_if_deleted(self, tenant: Tenant, keys: SessionKeys, since_ns: int) -> None:
        """Undo a session's first write if a deletion overtook it.

        A compare-and-set notices the deletion of a stored session, but not of one yet to be stored.
        """
        read = partial(self._store.read, (keys.deletion_key,))
        marks = await self._shards.attempt("read", keys.deletion_key, read)
        if marks and deleted_ns(marks[0]) > since_ns:
            await self._erase(tenant, keys)

    async def _erase(self, tenant: Tenant, keys: SessionKeys) -> None:
        self._memory.remember(keys.state_key, None)
        self.unstored.forget(keys.digest)
        delete = self._store.delete([keys.state_key, keys.decision_key, keys.timeline_key])
        await self._shards.require("write", keys.state_key, delete)
        index = session_index_key(tenant.name)
        withdraw = partial(self._store.withdraw, index, keys.member)
        await self._shards.attempt("write", index, withdraw, beside=keys.state_key)

    async def close(self) -> None:
        await self.backlog.close()
        behind = (self.last_decisions, self.timelines, self.budgets, self.charges)
        await asyncio.gather(*(each.close() for each in behind))
        await self._shards.close()
        await self._store.close()

    async def _read(self, keys: Sequence[str]) -> _Values:
        """The values of keys on one shard."""
        return dict(zip(keys, await self._store.read(keys), strict=True))

    async def _read_with_model(self, own: Sequence[str], model_key: str) -> _Values:
        """As `_read`, for a session's keys, from its state's to its deletion's, and its model's."""
        state_key, require = own[0], self._shards.require
        if self._shards.are_same(state_key, model_key):
            values = await require("read", state_key, self._read((*own, model_key)))
        else:
            values, found = await asyncio.gather(
                require("read", state_key, self._read(own)),
                self._shards.attempt("read", model_key, partial(self._read, (model_key,))),
            )
            values |= found or {model_key: self._memory.get(model_key)}
        self._memory.remember(state_key, values[state_key])
        self._memory.remember(own[-1], values[own[-1]])
        self._memory.remember(model_key, values[model_key])
        return values

    async def _read_reachable(
        self, keys: Sequence[str], beside: str | None = None
    ) -> list[bytes | None]:
        reads = [
            self._shards.attempt("read", group[0], partial(self._read, group), beside=beside)
            for group in self._shards.group(keys, lambda key: key)
        ]
        values: _Values = {}
        for found in filter(None, await asyncio.gather(*reads)):
            values |= found
        return [values.get(key) for key in keys]

    async def _swap(
        self, key: str, expected: bytes | None, record: Struct, *, ttl: float, durable: bool
    ) -> Swap:
        outcome = await self._store.swap(key, expected, wrap(record), ttl=ttl, durable=durable)
        self._memory.remember(key, outcome.current)
        return outcome

    async def _admit_if_able(self, tenant: Tenant, keys: SessionKeys) -> bool:
        """The cap is not enforced while the store takes no writes: an answer matters more."""
        probes = [self._probe(keys)] if self._health.needs_probe(keys.state_key) else []
        with suppress(StoreUnavailableError):
            admitted, *_ = await asyncio.gather(self.admit(tenant, keys), *probes)
            return bool(admitted)
        return True

    async def _probe(self, keys: SessionKeys) -> None:
        await self._shards.require("write", keys.state_key, self._health.probe(keys))
        self._health.note(keys.state_key, succeeded=True)

    def _note_failure(self, operation: Operation, key: str) -> None:
        self._events.store_failed(operation)
        if operation == "write":
            self._health.note(key, succeeded=False)

    def _opened(
        self, keys: SessionKeys, model: str, model_key: str, value: Callable[[str], bytes | None]
    ) -> LastRead:
        session = self._open(value(keys.state_key), _SESSION) or _NO_SESSION
        shared = self._open(value(model_key), _SHARED) or _NOTHING_SHARED
        return LastRead(keys.digest, session, deleted_ns(value(keys.deletion_key)), model, shared)

    def _open(self, value: bytes | None, read: Callable[[bytes], T]) -> T | None:
        if value is None:
            return None
        try:
            return read(value)
        except LaterFormatError:
            self._events.record_unreadable()
            raise UnknownVersionError(
                f"a stored record for this call is of version {value[0]}, which only a later "
                "release of the service can read; run that release, or give this one an empty store"
            ) from None
        except UnreadableError:
            self._events.record_unreadable()
            return None
