"""Applying one report to a session.

Theory of operation. A report is a ticket (what we predicted) with the provider's answer (what
happened). It passes through these steps, each of which has a module of its own:

1. A repeat of a recent report gets the same answer and changes nothing (`receipts`).
2. Its usage is read in the way that the prediction supports (`readings`).
3. Its count becomes the session's anchor, unless it is doubted (`anchoring`).
4. An error is evidence of a limit (`refusals`). A response is evidence against limits below its
   size (`ranges`), or of one, if it stopped early (`stops`).
5. What may hold for the whole tenant is noted in the tenant's record (`sharing`).

Reports may arrive late, twice and in any order. So each ticket carries the session's version at the
time it was issued, which sorts tickets without trusting the replicas' clocks.

Invariants: a rejected report leaves every anchor as it was; under one key the
latest ticket's report wins in whatever order they arrive; and a repeat changes nothing.
"""

import dataclasses

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core import receipts
from ctxbudget.core.counting import anchoring, calibration, plausibility, preambles, readings
from ctxbudget.core.limits import ranges, refusals, sharing, stops
from ctxbudget.core.limits.lessons import Lesson, Refused
from ctxbudget.core.priced import Notice
from ctxbudget.core.stored.state import (
    Basis,
    Chain,
    LastRequest,
    Limit,
    LimitKind,
    Observation,
    Reading,
    Rejection,
    Sample,
    Session,
    Sizes,
    TenantModelState,
    TicketOrder,
    chain_name,
)
from ctxbudget.core.stored.ticket import Stamp, Ticket
from ctxbudget.core.usage import Count, Failure, FailureKind, Report, Stop, TokenUsage

# One stream that broke is no reason to speak up; this many in a row are a missing setting.
REPORTS_WITHOUT_USAGE = 3
USAGE_MISSING = Notice(
    "USAGE_MISSING",
    "The last reports held no usage, so counts are only estimates. Report the whole response or "
    'stream; an OpenAI-compatible stream needs "stream_options": {"include_usage": true}.',
)
_OVERFLOW = Failure(FailureKind.CONTEXT_OVERFLOW)


class Submission(Struct, frozen=True, kw_only=True):
    ticket: Ticket
    report: Report
    now_ns: Stamp
    format: Count = 0  # of the response that the report was read from; 0 for bare counts
    assistant: bool = True
    summary: bool = False  # for a side call: whether it asked for a summary
    # The pricing state of the request plus its output, where the provider can hold that.
    continuation: bytes | None = None


class Outcome(Struct, frozen=True, kw_only=True):
    session: Session
    report: Report  # as it was understood
    rejection: Rejection
    repeated: bool = False
    decide_again: bool = False
    notices: tuple[Notice, ...] = ()
    learned: tuple[Limit, ...] = ()  # the session's limits that this report set
    # For the tenant's record:
    sample: Sample | None = None
    known_limit: Limit | None = None
    accepted: Sizes | None = None
    reading: Reading | None = None
    first_count: bool = False  # of this model in this session


def apply(session: Session, shared: TenantModelState, submission: Submission) -> Outcome:
    """The session after this report, and what the caller is told."""
    outcome = _Recording(session, shared, submission).run()
    mark = receipts.fingerprint(
        submission.ticket, submission.report, assistant=submission.assistant
    )
    answer = receipts.answer_given(session.receipts, mark)
    if answer is None:
        kept = receipts.with_receipt(session.receipts, mark, outcome.rejection)
        updated = replace(outcome.session, version=session.version + 1, receipts=kept)
        return replace(outcome, session=updated)
    return Outcome(
        session=session,
        report=outcome.report,
        rejection=answer,
        repeated=True,
        decide_again=outcome.decide_again,
        notices=_notices(session, answer),
    )


def shared_after(
    shared: TenantModelState, submission: Submission, outcome: Outcome
) -> TenantModelState:
    """What the report changes for the tenant's other sessions."""
    ticket = submission.ticket
    if outcome.accepted and shared.limits:
        shared = sharing.after_acceptance(shared, ticket.host_key, outcome.accepted)
    if outcome.known_limit:
        shared = sharing.with_witness(shared, ticket, outcome.known_limit)
    if outcome.reading:
        shared = sharing.with_reading(shared, ticket, submission.format, outcome.reading)
    if outcome.first_count and outcome.report.usage:
        shared = preambles.with_vote(shared, ticket, outcome.report.usage.prompt_tokens)
    return calibration.with_sample(shared, outcome.sample) if outcome.sample else shared


def usage_notices(session: Session) -> tuple[Notice, ...]:
    return (USAGE_MISSING,) if session.reports_without_usage >= REPORTS_WITHOUT_USAGE else ()


def _notices(session: Session, rejection: Rejection) -> tuple[Notice, ...]:
    if rejection is Rejection.IMPLAUSIBLE and session.suspect:
        return (plausibility.notice_for(session.suspect),)
    return usage_notices(session) if rejection is Rejection.USAGE_MISSING else ()


def _order(session: Session, ticket: Ticket) -> TicketOrder:
    if ticket.version is not None and ticket.version <= session.version:
        return TicketOrder(ticket.version, ticket.issued_ns)
    # The store was away, or has lost the session since: only the clock can place this ticket.
    rival = session.anchor(ticket.model, ticket.generation)
    return TicketOrder(rival.order.version if rival else session.version, ticket.issued_ns)


class _Recording:
    """One report on its way through the steps. `session` and `evidence` change as it goes."""

    def __init__(self, session: Session, shared: TenantModelState, submission: Submission) -> None:
        self.session, self.shared, self.submission = session, shared, submission
        self.ticket, self.report = submission.ticket, submission.report
        self.now_ns, self.order = submission.now_ns, _order(session, self.ticket)
        self.before = ranges.evidence_of(
            session, self.ticket.host_key, shared.reset_ns, self.now_ns
        )
        self.evidence = self.before
        self.sample: Sample | None = None
        self.accepted: Sizes | None = None
        self.new_reading: Reading | None = None

    def run(self) -> Outcome:
        uncalibrated = self.session.calibration(self.ticket.key) is None
        if self.submission.assistant:
            rejection = self._count()
            lesson = self._learn(believed=rejection in (Rejection.NONE, Rejection.SUPERSEDED))
        else:
            rejection, lesson = Rejection.NOT_ASSISTANT, Lesson(self.session, self.evidence)
            if self.submission.summary and self.report.failure:
                lesson = refusals.learn_from_summary(self._refused(), self.report.failure)
        session, evidence = lesson.session, lesson.evidence
        if evidence is not self.before:
            session = ranges.with_evidence(session, evidence, self.now_ns)
        return Outcome(
            session=session,
            report=self.report,
            rejection=rejection,
            decide_again=lesson.curable,
            notices=_notices(session, rejection),
            learned=tuple(each for each in evidence.limits if each.learned_ns == self.now_ns),
            sample=self.sample,
            known_limit=lesson.known,
            accepted=self.accepted,
            first_count=uncalibrated and rejection is Rejection.NONE,
            reading=self.new_reading,
        )

    def _count(self) -> Rejection:
        """Anchors on the report's count if it can. A stream that broke later still has one."""
        ticket, usage = self.ticket, self.report.usage
        if not usage or not usage.prompt_tokens:
            if not self.report.failure:
                missing = min(self.session.reports_without_usage + 1, REPORTS_WITHOUT_USAGE)
                self.session = replace(self.session, reports_without_usage=missing)
            return Rejection.USAGE_MISSING
        if self.session.reports_without_usage:
            self.session = replace(self.session, reports_without_usage=0)
        if not ticket.local:
            return Rejection.EMPTY_ESTIMATE
        if self.report.cumulative:
            return Rejection.CUMULATIVE_USAGE

        format = self.submission.format
        own = self.evidence.reading if self.evidence.reading_format == format else None
        usual = own or sharing.agreed_reading(self.shared, ticket.host, format)
        reading, usage = self._read(usage, usual)
        point, last = Observation(ticket.local, usage.prompt_tokens), self.evidence.last
        rival = self.session.anchor(ticket.model, ticket.generation)
        if rival and rival.order > self.order:
            return Rejection.SUPERSEDED
        weighed = anchoring.weigh(
            self.session,
            self.shared,
            anchoring.Claim(
                ticket=ticket,
                order=self.order,
                point=point,
                managed=ticket.managed or self.report.context_edited,
                reading=reading,
                reread=reading is not usual and usual is not Reading.LEFT_OUT,
                follows_growth=readings.follows_growth(ticket, point.reported, last),
                follows_total=readings.follows_total(ticket, point.reported, last),
                growth=readings.growth_since(last, ticket),
                low_count=self.evidence.low_count,
            ),
        )
        self.session, self.sample = weighed.session, weighed.sample
        if weighed.reading is not usual:
            self.new_reading = weighed.reading
            self.evidence = replace(self.evidence, reading=weighed.reading, reading_format=format)
        self.evidence = replace(
            self.evidence,
            last=LastRequest(ticket.generation, *point, usage.output_tokens),
            low_count=weighed.low_count or self.evidence.low_count,
        )
        if weighed.truncation:
            self._note_truncation(*weighed.truncation)
        return Rejection.NONE if weighed.anchored else Rejection.IMPLAUSIBLE

    def _read(self, usage: TokenUsage, usual: Reading) -> tuple[Reading, TokenUsage]:
        if not self.ticket.plausibility or not readings.cached_tokens(usage):
            return usual, usage
        reading, reread = readings.choose(usage, self.report.stated_total, self.ticket, usual)
        if reread is not usage:
            self.report = dataclasses.replace(self.report, usage=reread)
        return reading, reread

    def _note_truncation(self, level: int, smallest_cut: int) -> None:
        """The limit is at least the largest prompt that was counted whole."""
        whole = self.evidence.accepted.input
        value = max(level, whole) if whole < smallest_cut else level
        if value >= plausibility.MIN_PLATEAU:
            refused = max(smallest_cut, int(value * plausibility.TRUNCATION_WOBBLE))
            self.evidence = ranges.with_known(
                self.evidence, LimitKind.TRUNCATION, Basis.OBSERVED, value, refused, self.now_ns
            )

    def _learn(self, *, believed: bool) -> Lesson:
        report, usage = self.report, self.report.usage
        counted = usage if believed else None
        if not report.failure and report.stop is Stop.CONTEXT_WINDOW and not counted:
            self.report = report = dataclasses.replace(report, failure=_OVERFLOW)
        if report.failure:
            return refusals.learn(self._refused(), report.failure)

        self._went_through()
        sizes = self._sizes(counted)
        self.accepted, evidence = sizes, ranges.after_acceptance(self.evidence, sizes)
        if self.shared.limits:
            evidence = sharing.with_outgrown(evidence, self.shared, sizes)
        if not counted:
            return Lesson(self.session, evidence)
        lesson = stops.learn(self._refused()._replace(evidence=evidence), report.stop, sizes)
        if lesson.curable:
            self.report = dataclasses.replace(report, failure=_OVERFLOW)
        return lesson

    def _went_through(self) -> None:
        """Whatever its usage is worth, the request ends the refusals before it."""
        session, ticket, order = self.session, self.ticket, self.order
        refusal, part = session.refusal, session.part_refusal
        if refusal and refusal.key.model == ticket.model and refusal.order <= order:
            session = replace(session, refusal=None)
        if part and part.key.model == ticket.model and part.issued_ns <= ticket.issued_ns:
            session = replace(session, part_refusal=None)
        held = self.submission.continuation
        names = (ticket.chain_name, chain_name(self.report.response_id))
        if held and not (session.chain and session.chain.order > order):
            session = replace(session, chain=Chain(ticket.key, order, held, names))
        self.session = session

    def _sizes(self, counted: TokenUsage | None) -> Sizes:
        ticket = self.ticket
        prompt, output = (counted.prompt_tokens, counted.output_tokens) if counted else (0, 0)
        return Sizes(
            input=prompt,
            total=prompt + output,
            output=output,
            body_bytes=ticket.body_bytes,
            images=ticket.images,
            requested=(prompt or ticket.tokens) + (ticket.granted_output or 0),
        )

    def _refused(self) -> Refused:
        return Refused(self.session, self.evidence, self.ticket, self.order, self.now_ns)
