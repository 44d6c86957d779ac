"""Estimate and Decide: measure a request against what the store holds, and commit a verdict."""

import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from ctxbudget.core.decision import Decision
from ctxbudget.core.fitting.edits import LastFit, Remedy
from ctxbudget.core.verdicts.answers import Action, Verdict, VerdictInput
from ctxbudget.core.verdicts.rules import judge
from ctxbudget.core.verdicts.sending import judge_sending, needs_fit
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys, check_id, check_labels, session_keys
from ctxbudget.engine.measuring import Measurer, Subject, measure
from ctxbudget.engine.queries import Query
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.results import Decided, Estimated, StoredSnapshot
from ctxbudget.engine.workers import Work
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
        _, estimated = await self._measure(tenant, query, admit=False)
        return estimated

    async def decide(self, tenant: Tenant, query: Query) -> Decided:
        """As `estimate`, with a verdict, which becomes the session's last decision."""
        check_id("session_id", query.session_id)
        check_labels(query.labels)
        subject, estimated = await self._measure(tenant, query, admit=True)
        facts, count = estimated.assessment.facts, subject.prompt.message_count
        run = self.measurer.workers.run_if_slow
        verdict = await run(tenant.name, Work.MESSAGES, count, lambda: _judge(facts))
        return await self.commit(subject, estimated, verdict)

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
    ) -> Decided:
        """Makes a verdict the session's last decision. `remedies` are those that Fit has added."""
        tenant, query, assessment = subject.tenant, subject.query, estimated.assessment
        now_ns, last = time.time_ns(), estimated.snapshot.last
        last_fit = LastFit(tuple(remedies), now_ns) if remedies else last and last.last_fit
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
        )
        keys = session_keys(tenant.name, query.session_id)
        self.repository.keep_decision(tenant, keys, decision, estimated.snapshot)
        by_hand = verdict.action is Action.COMPACT and not query.will_fit
        if (by_hand or estimated.request.compacted) and not assessment.degraded:
            # Whichever replica gets the next call must know of this compaction, to judge it.
            await self.repository.last_decisions.flush()
        decided = Decided(**asdict(estimated), verdict=verdict)
        self.events.decided(tenant.name, decided)
        return decided

    async def _measure(
        self, tenant: Tenant, query: Query, *, admit: bool
    ) -> tuple[Subject, Estimated]:
        keys = session_keys(tenant.name, query.session_id)
        subject = await self.measurer.open(tenant, keys, query)
        # Pricing comes before the store, so that a refused request changes nothing.
        priced = await self.measurer.price(subject)
        snapshot = await self.snapshot(subject, keys, admit=admit)
        if not query.session_id:
            snapshot = replace(snapshot, shared=replace(snapshot.shared, samples=(), preambles=()))
        if subject.prompt.chained:
            priced = await self.measurer.after_chain(subject, priced, snapshot)
        return subject, measure(subject, priced, keys, snapshot)


def _judge(facts: VerdictInput) -> Verdict:
    if facts.sending is None:
        return judge(facts)
    verdict = judge_sending(facts, facts.sending)
    if needs_fit(facts, facts.sending, verdict):
        return replace(verdict, plan=None, shrink=(), fit_needed=True)
    return verdict
