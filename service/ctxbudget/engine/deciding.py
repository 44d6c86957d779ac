"""Estimate and Decide: measure a request against what the store holds, and commit a verdict."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from ctxbudget.core import timeline
from ctxbudget.core.decision import Decision
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting.edits import LastFit, Remedy
from ctxbudget.core.fitting.kept import Remembered
from ctxbudget.core.spend.denials import Denial
from ctxbudget.core.verdicts.answers import Action, Verdict, VerdictInput
from ctxbudget.core.verdicts.rules import judge
from ctxbudget.core.verdicts.sending import judge_sending, needs_fit
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys, check_id, check_labels, session_keys
from ctxbudget.engine.measuring import Measurer, Subject, measure
from ctxbudget.engine.queries import Query
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.results import Decided, Estimated, StoredSnapshot
from ctxbudget.engine.spend import claims
from ctxbudget.engine.spend.reserving import Forecast
from ctxbudget.engine.workers import Work
from ctxbudget.pricing import Priced
from ctxbudget.recall.due import is_recall_due
from ctxbudget.tenants import Tenant


class Decider(Struct):
    repository: Repository
    measurer: Measurer
    events: Events

    async def estimate(self, tenant: Tenant, query: Query) -> Estimated:
        """Count a request and draw its lines. It changes nothing, and needs no session.

        Raises InvalidInputError for a field that cannot be used, StaleTicketError where
        `after_ticket` cannot be extended, and OverloadedError where too much waits to be priced.
        An outage of the store raises nothing: the answer is marked as degraded.
        """
        if query.session_id:
            check_id("session_id", query.session_id)
        keys, subject, priced = await self._price(tenant, query)
        snapshot = await self.snapshot(subject, keys, admit=False)
        if not query.session_id:
            snapshot = replace(snapshot, shared=replace(snapshot.shared, samples=(), preambles=()))
        elif snapshot.last:  # a call that is reported with its ticket is the session's spend
            subject = replace(subject, query=replace(query, labels=snapshot.last.labels))
        return await self._measure(subject, priced, keys, snapshot)

    async def decide(self, tenant: Tenant, query: Query) -> Decided:
        """As `estimate`, with a verdict, which becomes the session's last decision.

        A request that may be sent is reserved for in the tenant's budgets.
        """
        check_id("session_id", query.session_id)
        check_labels(query.labels)
        if query.will_fit and tenant.spend.budgets:
            query = replace(query, call_mark=secrets.randbits(32))
        keys, subject, priced = await self._price(tenant, query)
        forecast = None
        if tenant.spend.budgets:
            forecast = self.repository.budgets.forecast(
                claims.forecast_claim(subject, priced, keys)
            )
        try:
            snapshot = await self.snapshot(subject, keys, admit=True)
            estimated = await self._measure(subject, priced, keys, snapshot)
            facts, count = estimated.assessment.facts, subject.prompt.message_count
            run = self.measurer.workers.run_if_slow
            verdict = await run(tenant.name, Work.MESSAGES, count, lambda: _judge(facts, priced))
            if tenant.spend.budgets:
                verdict = await self._within_budgets(subject, estimated, verdict, keys, forecast)
        except Exception:  # a cancelled call may be a hedge, whose twin needs the reservation
            self.repository.budgets.withdraw(forecast)
            raise
        return await self.commit(subject, estimated, verdict)

    async def denial_of_unread(self, tenant: Tenant, query: Query) -> Denial | None:
        """Why a request that could not be read must not be sent unchecked either."""
        if not tenant.spend.budgets:
            return None
        keys, subject = session_keys(tenant.name, query.session_id), None
        with suppress(InvalidInputError):
            subject = await self.measurer.open(tenant, keys, query)
        claim, budgets = claims.unread_claim(tenant, query, keys, subject), self.repository.budgets
        return (await budgets.check(claim, budgets.forecast(claim))).denial

    async def snapshot(self, subject: Subject, keys: SessionKeys, *, admit: bool) -> StoredSnapshot:
        """What the store holds of the session and its model. With `admit` it counts as live."""
        return await self.repository.snapshot(
            subject.tenant, keys, subject.model.name, admit=admit, lesson=subject.query.lesson
        )

    async def commit(
        self,
        subject: Subject,
        estimated: Estimated,
        verdict: Verdict,
        *,
        remedies: Sequence[Remedy] = (),
        remembered: Remembered | None = None,
    ) -> Decided:
        """Makes a verdict the session's last decision. `remedies` are those that Fit has added."""
        tenant, query, assessment = subject.tenant, subject.query, estimated.assessment
        now_ns, last = time.time_ns(), estimated.snapshot.last
        last_fit = LastFit(tuple(remedies), now_ns) if remedies else last and last.last_fit
        if query.after_ticket and last:
            remembered = last.remembered  # it extends the request that Fit wrote
        decision = Decision(
            session_id=query.session_id,
            key=assessment.key,
            policy=subject.policy.name,
            action=verdict.action,
            cause=verdict.cause,
            measurement=assessment.measurement,
            breakdown=assessment.breakdown,
            budget=assessment.budget,
            over_budget=assessment.over_budget,
            explanation=verdict.explanation,
            labels=query.labels,
            decided_ns=now_ns,
            last_fit=last_fit or None,
            compaction=assessment.facts.compaction,
            planned=verdict.planned,
            remembered=remembered,
            cut_at=assessment.cut_at,
        )
        keys = session_keys(tenant.name, query.session_id)
        self.repository.keep_decision(tenant, keys, decision, estimated.snapshot)
        events = timeline.of_decision(decision, last, remedies)
        self.repository.timelines.add_after(tenant, keys, events, estimated.snapshot)
        by_hand = verdict.action is Action.COMPACT and not query.will_fit
        if (by_hand or estimated.request.compacted) and not assessment.degraded:
            # Whichever replica gets the next call must know of this compaction, to judge it.
            await self.repository.last_decisions.flush()
        decided = Decided(**asdict(estimated), verdict=verdict)
        self.events.decided(tenant.name, decided)
        return decided

    async def _price(self, tenant: Tenant, query: Query) -> tuple[SessionKeys, Subject, Priced]:
        """Pricing comes before the store, so that a refused request changes nothing."""
        keys = session_keys(tenant.name, query.session_id)
        subject = await self.measurer.open(tenant, keys, query)
        return keys, subject, await self.measurer.price(subject)

    async def _measure(
        self, subject: Subject, priced: Priced, keys: SessionKeys, snapshot: StoredSnapshot
    ) -> Estimated:
        if subject.prompt.chained:
            priced = await self.measurer.after_chain(subject, priced, snapshot)
        return measure(subject, priced, keys, snapshot)

    async def _within_budgets(
        self,
        subject: Subject,
        estimated: Estimated,
        verdict: Verdict,
        keys: SessionKeys,
        forecast: Forecast | None,
    ) -> Verdict:
        budgets, may_be_sent = self.repository.budgets, verdict.action <= Action.REDUCE_OUTPUT
        # A signed request cannot go to Fit, even if it needs to. Only Fit sets `opening`.
        has_fit = subject.query.will_fit and bool(estimated.request.opening)
        claim = claims.claim_of(subject, estimated, verdict, keys)._replace(can_wait=has_fit)
        if subject.observing or (may_be_sent and not verdict.fit_needed):
            return claims.ruled(verdict, await budgets.reserve(claim, forecast))
        # Nothing is reserved, as that would stand in the way of the summary that it may need.
        if has_fit or not may_be_sent:
            claim = claims.least_claim(subject, estimated, keys)
        return claims.ruled(verdict, await budgets.check(claim, forecast))


def _judge(facts: VerdictInput, priced: Priced) -> Verdict:
    if facts.sending is None:
        return judge(facts)
    verdict = judge_sending(facts, facts.sending)
    if needs_fit(facts, facts.sending, verdict, partial(is_recall_due, priced)):
        return replace(verdict, plan=None, shrink=(), fit_needed=True)
    return verdict
