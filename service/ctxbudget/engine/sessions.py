"""Inspect, ListSessions, DeleteSession and ResetLearned."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from ctxbudget.core.counting.calibration import LinearFit, consensus, fit_of
from ctxbudget.core.decision import Decision
from ctxbudget.core.errors import InvalidInputError, UnknownSessionError
from ctxbudget.core.limits import ranges, sharing
from ctxbudget.core.spend.figures import Figures, weight
from ctxbudget.core.stored.state import Anchor, HostKey, Limit, Session, Sizes, TenantModelState
from ctxbudget.core.timeline import Event, with_growth
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import check_id, check_labels, session_index_key, session_keys
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.spend.places import ranking_key
from ctxbudget.tenants import Tenant

DEFAULT_LISTED = 20
MAX_LISTED = 500
MAX_SEARCHED = 10_000


class ScopedLimit(NamedTuple):
    key: HostKey
    limit: Limit
    accepted: Sizes  # by this session
    shared: bool


class ScopedFit(NamedTuple):
    model: str
    estimator: str
    line: LinearFit
    shared: bool


class Inspection(NamedTuple):
    anchors: tuple[Anchor, ...]
    last: Decision | None
    limits: list[ScopedLimit]
    lines: list[ScopedFit]
    timeline: list[Event]
    spent: Figures


class Spender(NamedTuple):
    tenant: str
    last: Decision
    spent: Figures


class Sessions:
    """Each method raises StoreUnavailableError while the store is away."""

    def __init__(self, repository: Repository, events: Events | None = None) -> None:
        self._repository, self._events = repository, events or Events()

    async def inspect(self, tenant: Tenant, session_id: str) -> Inspection:
        """All that is stored about a session. Raises UnknownSessionError if that is nothing."""
        check_id("session_id", session_id)
        keys = session_keys(tenant.name, session_id)
        stored, last = await self._repository.session_and_decision(keys)
        if stored is None and last is None:
            raise UnknownSessionError("session_id: no such session; it may have expired")
        session, now_ns = stored or Session(), time.time_ns()
        anchor_keys = [each.key for each in (last, session.refusal, *session.anchors) if each]
        used = list(dict.fromkeys((key.model, key.estimator) for key in anchor_keys))
        hosts = [evidence.key for evidence in session.hosts]
        models = list(
            dict.fromkeys([key.model for key in anchor_keys] + [key.model for key in hosts])
        )
        records = await self._repository.shared(tenant, models) if models else []
        shared = dict(zip(models, records, strict=True))

        learned = [
            ScopedLimit(each.key, each.limit, Sizes(), shared=True)
            for record in records
            for each in sharing.agreed_limits(record, now_ns)
        ]
        for key in hosts:
            evidence = ranges.evidence_of(session, key, shared[key.model].reset_ns, now_ns)
            learned += [
                ScopedLimit(key, each, evidence.accepted, shared=False)
                for each in ranges.in_force(evidence)
            ]
        lines = [
            ScopedFit(each.model, each.estimator, fit_of(each), False)
            for each in session.calibrations
        ]
        for model, estimator in used:
            if line := consensus(shared[model].samples, estimator):
                lines.append(ScopedFit(model, estimator, line, True))
        events, [spent] = await asyncio.gather(
            self._repository.timelines.read(keys),
            self._repository.statements.of_sessions(tenant, [keys.member]),
        )
        latest = (last.measurement.tokens, last.decided_ns) if last else (0, 0)
        timeline = with_growth(events, *latest)
        return Inspection(session.anchors, last, learned, lines, timeline, spent)

    async def most_pressed(
        self, tenant: Tenant, limit: int, labels: dict[str, str]
    ) -> list[Decision]:
        """The last decisions of the sessions with these labels, highest pressure first."""
        found = await self._first_of(tenant, session_index_key(tenant.name), limit, labels)
        found.sort(key=lambda each: each.pressure, reverse=True)
        return found[: limit or DEFAULT_LISTED]

    async def costliest(
        self, tenants: Sequence[Tenant], limit: int, labels: dict[str, str]
    ) -> list[Spender]:
        """The live sessions with these labels that have spent most, of all these tenants."""
        spenders = []
        for tenant in tenants:
            found = await self._first_of(tenant, ranking_key(tenant.name), limit, labels)
            members = [session_keys(tenant.name, each.session_id).member for each in found]
            spent = await self._repository.statements.of_sessions(tenant, members)
            spenders += [Spender(tenant.name, *each) for each in zip(found, spent, strict=True)]
        spenders.sort(key=lambda each: (weight(each.spent), each.spent.tokens), reverse=True)
        return spenders[: limit or DEFAULT_LISTED]

    async def _first_of(
        self, tenant: Tenant, index: str, limit: int, labels: dict[str, str]
    ) -> list[Decision]:
        """At least the first `limit` of a session index that have these labels."""
        if limit > MAX_LISTED:
            raise InvalidInputError("limit", f"above the limit of {MAX_LISTED}")
        check_labels(labels)
        limit = limit or DEFAULT_LISTED
        await self._repository.last_decisions.flush()
        # By id, as a session whose rank moves between two pages is seen twice.
        found: dict[str, Decision] = {}
        page_size = MAX_LISTED if labels else limit + DEFAULT_LISTED
        for offset in range(0, MAX_SEARCHED, page_size):
            page = await self._repository.ranked(tenant, index, offset, page_size)
            for decision in page:
                if decision and labels.items() <= decision.labels.items():
                    found[decision.session_id] = decision
            if len(found) >= limit or len(page) < page_size:
                break
        return list(found.values())

    async def delete(self, tenant: Tenant, session_id: str) -> None:
        """Forget a session. Deleting an unknown one succeeds."""
        check_id("session_id", session_id)
        keys = session_keys(tenant.name, session_id)
        had_records = await self._repository.delete(tenant, keys)
        had_views = await self._repository.shelf.clear(tenant, keys)
        if had_records or had_views:
            self._events.session_deleted(tenant.name, keys.digest)

    async def reset_learned(self, tenant: Tenant, model: str) -> None:
        """Forget the limits and the calibration that the tenant's sessions share for a model."""
        check_id("model", model)
        blank = TenantModelState(reset_ns=time.time_ns())
        found = tenant.model(model.strip())
        await self._repository.update_shared(
            tenant, found.name, None, lambda _: blank, essential=True
        )
        self._events.learned_reset(tenant.name, found)
