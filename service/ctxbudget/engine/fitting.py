"""Fit: measure, apply one remedy, and measure again. `core.fit` has the theory of operation."""

from collections.abc import Callable
from functools import cache, partial
from hashlib import blake2b
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.errors import InvalidInputError, StoreUnavailableError
from ctxbudget.core.fitting import continuation as progressing
from ctxbudget.core.fitting.choices import (
    FitInput,
    Measured,
    next_step,
    summary_size,
    worth_sending,
)
from ctxbudget.core.fitting.continuation import Pending, Progress, Setback
from ctxbudget.core.fitting.edits import Edits, Remedy, RemedyKind, Step, with_remedy
from ctxbudget.core.priced import Notice
from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.usage import FailureKind
from ctxbudget.core.verdicts.plan import history_start
from ctxbudget.core.verdicts.rules import Action, Cause, Verdict, judge
from ctxbudget.engine.deciding import Decider
from ctxbudget.engine.events import Events
from ctxbudget.engine.fit_results import FitStatus, Fitted
from ctxbudget.engine.fit_summaries import SummaryCalls
from ctxbudget.engine.keys import check_id, check_labels
from ctxbudget.engine.queries import ProviderError, ProviderRequest, ProviderResponse, Query
from ctxbudget.engine.reporting import Reporter
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.results import Decided, Estimated
from ctxbudget.engine.workers import Work, Workers
from ctxbudget.failures import read_failure
from ctxbudget.formats.edited_request import EditedRequest, Rendered
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.tenants import Tenant

# Far more than any request needs; it bounds the work of one call.
MAX_STEPS = 24
SUMMARY_FAILED = Notice(
    "SUMMARY_FAILED", "The summary call failed for a reason that may pass, so no history was cut."
)
SUMMARIES_GAVE_OUT = Notice(
    "SUMMARY_FAILED", "The summary calls kept failing, so old history was blanked or dropped."
)
_LOSSY = (RemedyKind.RESULTS_BLANKED, RemedyKind.TURNS_DROPPED)

T = TypeVar("T")
SummaryAnswer = ProviderResponse | ProviderError


class Fitter(Struct):
    decider: Decider
    reporter: Reporter
    repository: Repository
    workers: Workers
    events: Events

    async def fit(
        self,
        tenant: Tenant,
        query: Query,
        *,
        continuation: bytes = b"",
        answer: SummaryAnswer | None = None,
        summaries: bool = True,
    ) -> Fitted:
        """Rewrite a whole provider request so that it fits, or ask for the summary that this takes.

        After SUMMARY_NEEDED, call again with the same `query`, the continuation, and the
        provider's `answer` to the summary request. Only the last round changes the session's
        decision. Raises as `decide` does, and InvalidInputError for a continuation that is
        garbled or belongs to another request.
        """
        check_id("session_id", query.session_id)
        check_labels(query.labels)
        sent = query.prompt
        if not isinstance(sent, ProviderRequest) or query.after_ticket:
            raise InvalidInputError(
                "prompt", "Fit needs a whole provider_request, with no after_ticket"
            )
        if bool(continuation) != (answer is not None):
            cause = "goes together with summary_response or summary_error"
            raise InvalidInputError("continuation", cause)
        estimated = await self.decider.estimate(tenant, query)
        fitting = await self.workers.run_if_slow(
            tenant.name,
            Work.TOKENIZE,
            sent.size,
            lambda: _Fitting(self, tenant, query, sent, estimated),
        )
        fitting.summaries = summaries and estimated.request.policy.summaries
        return await (fitting.resume(continuation, answer) if answer else fitting.run())


class _Fitting:
    """One round of one fitting."""

    def __init__(
        self,
        fitter: Fitter,
        tenant: Tenant,
        query: Query,
        sent: ProviderRequest,
        estimated: Estimated,
    ) -> None:
        self.fitter, self.tenant, self.query, self.estimated = fitter, tenant, query, estimated
        prompt, profile, entries = (
            estimated.priced.prompt,
            estimated.model.profile,
            estimated.priced.entries(),
        )
        assert isinstance(prompt, RequestPrompt)
        self.prompt, self.summaries = prompt, True
        self.request = EditedRequest(
            prompt,
            sent.body,
            entries,
            family=profile.family,
            checks_prefix=profile.checks_thinking_prefix,
        )
        self.contents = cache(self.request.contents)
        self.as_sent = _measured(estimated, self.request.as_sent)
        self.summary_tokens = summary_size(
            estimated.request.policy.summary_tokens, self.as_sent.facts
        )
        scope = f"{len(tenant.name)}:{tenant.name}{query.generation}:{query.session_id}\0".encode()
        digest = blake2b(scope, digest_size=16)
        digest.update(sent.body)
        self.progress = Progress(digest.digest())

    @property
    def calls(self) -> SummaryCalls:
        """It is not kept: it refers back to this object, and a cycle would hold the body."""
        entries, tokens = self.as_sent.entries, self.summary_tokens
        return SummaryCalls(
            self.request, self.estimated, entries, tokens, self._estimate, self._aside
        )

    async def resume(self, continuation: bytes, answer: SummaryAnswer) -> Fitted:
        messages, digest = len(self.prompt.messages), self.progress.request_digest
        opening = partial(progressing.open_continuation, continuation, digest, messages)
        run = self.fitter.workers.run_if_slow
        self.progress = progress = await run(
            self.tenant.name, Work.CONVERT, len(continuation), opening
        )
        assert progress.pending
        pending, (summary, setback) = progress.pending, await self._read(progress.pending, answer)
        if setback is None:
            self.progress = progressing.after_summary(progress, pending, summary)
            return await self.run()

        # A provider that has just refused the request itself is not down. And an outage may be a
        # server that fails on the first form of summary request, so the plain form is tried too.
        down = setback is Setback.OUTAGE and progress.quoting and not self.as_sent.facts.refused
        if down or setback is Setback.LOCKED_OUT:
            now = await self._measure(progress.edits)
            if down or worth_sending(now):
                return await self._finish(now, SUMMARY_FAILED)
            return self._unchanged(FitStatus.SUMMARY_UNAVAILABLE, self.as_sent.verdict)
        self.progress = progressing.after_setback(progress, pending, setback)
        return await self.run()

    async def run(self) -> Fitted:
        now = await self._measure(self.progress.edits)
        start = history_start(self.as_sent.entries)
        for _ in range(MAX_STEPS):
            if pending := self.progress.pending:
                if asked := await self._ask(pending):
                    return asked
                self.progress, step = progressing.conclude(self.progress, pending, start)
                cause = pending.cause
            else:
                step, cause = await self._choose(now), now.verdict.cause
                if step is None:
                    break
                if step.kind is RemedyKind.SUMMARIZED:
                    self.progress = progressing.begin_summary(
                        self.progress, step.edits, cause, start
                    )
                    continue
            if step:
                now = await self._take(step, cause, now)
        gave_up = self.progress.calls and not self.progress.may_summarize
        lost = any(each.kind in _LOSSY for each in self.progress.remedies)
        return await self._finish(now, *[SUMMARIES_GAVE_OUT] * bool(gave_up and lost))

    async def _choose(self, now: Measured) -> Step | None:
        edits, uncut = self.progress.edits, now
        if now.sources != self.request.as_sent.sources:
            uncut = await self._measure(Edits(edits.messages), aligned=True)
        given = FitInput(
            edits=edits,
            now=now,
            uncut=uncut,
            contents=self.contents,
            own_text=self.request.own_text,
            summary_tokens=self.summary_tokens,
            may_summarize=self.summaries and self.progress.may_summarize,
            chained=self.prompt.chained,
            provider_can_truncate=self.request.editor.truncation is not None,
        )
        return await self._aside(lambda: next_step(given))

    async def _take(self, step: Step, cause: int, before: Measured) -> Measured:
        after = await self._measure(step.edits)
        freed = max(0, before.facts.measurement.tokens - after.facts.measurement.tokens)
        remedies = with_remedy(
            self.progress.remedies, Remedy(step.kind, cause, freed, step.messages)
        )
        self.progress = replace(self.progress, edits=step.edits, remedies=remedies)
        return after

    async def _ask(self, pending: Pending) -> Fitted | None:
        """None once the summary is complete, or can be taken no further."""
        progress = self.progress
        if (
            pending.summarized_to.message >= pending.replacement.keep_from
            or not progress.may_summarize
        ):
            return None
        call = await self.calls.next_call(progress, pending)
        if call is None:
            self.progress = replace(progress, failures=progressing.MAX_FAILURES)
            return None
        body, pending = call
        quoting = progress.quoting or pending.asked_to.message < pending.replacement.keep_from
        progress = replace(progress, pending=pending, calls=progress.calls + 1, quoting=quoting)
        needed = self._unchanged(FitStatus.SUMMARY_NEEDED, self.as_sent.verdict)
        return replace(needed, summary_request=body, continuation=wrap(progress))

    async def _read(self, pending: Pending, answer: SummaryAnswer) -> tuple[str, Setback | None]:
        """The call is also reported, for the metrics and for what it shows of the limits."""
        record, session_id = self.fitter.reporter.record, self.query.session_id
        try:
            recorded = await record(
                self.tenant, session_id, pending.ticket, answer, assistant=False
            )
            failure = recorded.report.failure
        except (StoreUnavailableError, InvalidInputError):
            # A summary is as good without its usage, and must not wait for the store.
            failure = read_failure(*answer) if isinstance(answer, ProviderError) else None
        if isinstance(answer, ProviderResponse):
            run, size = self.fitter.workers.run_if_slow, len(answer.body)
            summary = await run(
                self.tenant.name, Work.TOKENIZE, size, partial(self.calls.read, answer.body)
            )
            if summary and not failure:
                return summary, None
        status = answer.status if isinstance(answer, ProviderError) else 200
        return "", progressing.setback_of(failure.kind if failure else FailureKind.OTHER, status)

    async def _finish(self, now: Measured, *notices: Notice) -> Fitted:
        edits, remedies, verdict = self.progress.edits, self.progress.remedies, now.verdict
        if not (worth_sending(now) or edits.provider_truncates):
            hopeless = (
                self.as_sent.verdict
                if self.as_sent.verdict.action is Action.CANNOT_FIT
                else replace(verdict, shrink=())
            )
            hopeless = replace(
                hopeless, action=Action.CANNOT_FIT, plan=None, notices=(*verdict.notices, *notices)
            )
            unchanged, as_sent = (
                self._unchanged(FitStatus.CANNOT_FIT, hopeless),
                self.request.as_sent,
            )
            return replace(unchanged, body=as_sent.body, origins=as_sent.origins)

        asked = now.facts.max_output
        if asked and 0 < verdict.max_output < asked and not edits.provider_truncates:
            edits = replace(edits, output_limit=verdict.max_output)
            lowered = Remedy(
                RemedyKind.OUTPUT_LOWERED, verdict.cause, asked - verdict.max_output, 0
            )
            remedies = (*remedies, lowered)
        rendered = await self._aside(lambda: self.request.render(edits))
        if rendered.stripped:
            cause = remedies[0].cause if remedies else Cause.THINKING_REFUSED
            remedies = with_remedy(
                remedies, Remedy(RemedyKind.THINKING_STRIPPED, cause, 0, rendered.stripped)
            )
        query = replace(self._query_for(rendered.body, edits), remedies=remedies)
        decided: Decided = await self.fitter.decider.decide(self.tenant, query)
        if remedies:
            # Any replica that gets the next call must know that this compaction happened.
            await self.fitter.repository.last_decisions.flush()
            self.fitter.events.fitted(self.tenant.name, decided.model, remedies)
        return Fitted(
            status=FitStatus.FITS,
            generation=query.generation,
            estimated=decided,
            verdict=replace(decided.verdict, notices=decided.verdict.notices + notices),
            body=rendered.body,
            origins=rendered.origins,
            remedies=remedies,
        )

    def _unchanged(self, status: FitStatus, verdict: Verdict) -> Fitted:
        return Fitted(
            status=status,
            generation=self.query.generation,
            estimated=self.estimated,
            verdict=verdict,
        )

    async def _measure(self, edits: Edits, *, aligned: bool = False) -> Measured:
        if edits == Edits() and not self.progress.calls:
            return self.as_sent
        rendered = await self._aside(lambda: self.request.render(edits, keep_thinking=aligned))
        estimated = await self.fitter.decider.estimate(
            self.tenant, self._query_for(rendered.body, edits)
        )
        return await self._aside(lambda: _measured(estimated, rendered))

    def _query_for(self, body: bytes, edits: Edits) -> Query:
        query, compacted = self.query, edits.replacement is not None
        return replace(
            query,
            prompt=ProviderRequest(self.prompt.format, body),
            generation=(query.generation + compacted) % 2**64,
            compacted=compacted,
            max_output=edits.output_limit or query.max_output,
        )

    async def _estimate(self, summary_request: bytes) -> Estimated:
        query = replace(self._query_for(summary_request, Edits()), max_output=None)
        return await self.fitter.decider.estimate(self.tenant, query)

    async def _aside(self, work: Callable[[], T]) -> T:
        """Work that grows with the request leaves the event loop where the request is large."""
        size = len(self.request.as_sent.body)
        return await self.fitter.workers.run_if_slow(self.tenant.name, Work.TOKENIZE, size, work)


def _measured(estimated: Estimated, rendered: Rendered) -> Measured:
    return Measured(
        facts=estimated.assessment.facts,
        verdict=judge(estimated.assessment.facts),
        entries=estimated.priced.entries(),
        sources=rendered.sources,
        body_bytes=len(rendered.body),
    )
