"""The engine's answers into protobuf. The core's enums are numbered as on the wire."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from ctxbudget.core.assessment import Assessment
from ctxbudget.core.decision import Decision
from ctxbudget.core.fitting.edits import Remedy
from ctxbudget.core.limits.ranges import LIFETIME_NS, calls_until_lifted, size_in
from ctxbudget.core.priced import Notice
from ctxbudget.core.spend.denials import Denial
from ctxbudget.core.stored.state import Basis, Rejection
from ctxbudget.core.usage import MAX_TOKENS, Failure, Report
from ctxbudget.core.verdicts.answers import Verdict
from ctxbudget.core.verdicts.plan import Plan
from ctxbudget.engine.results import Estimated, Recorded
from ctxbudget.engine.sessions import Inspection, ScopedLimit, Spender
from ctxbudget.server.spend_messages import NS_PER_MS, refusal, spend
from ctxbudget.v1 import budget_pb2 as pb


def _wire(member: int) -> Any:
    """Generated stubs give each enum a type of its own."""
    return member


def estimate(assessment: Assessment) -> pb.EstimateResponse:
    response = pb.EstimateResponse(ticket=assessment.ticket)
    _fill(response, assessment)
    warn(response.measurement, assessment.notices)
    response.measurement.degraded = assessment.degraded
    return response


def decide(estimated: Estimated, verdict: Verdict) -> pb.DecideResponse:
    assessment = estimated.assessment
    response = pb.DecideResponse(
        action=_wire(verdict.action),
        cause=_wire(verdict.cause),
        plan=_plan(verdict.plan) if verdict.plan else None,
        max_output_tokens=verdict.max_output,
        explanation=verdict.explanation,
        fit_needed=verdict.fit_needed,
        observing=estimated.request.observing,
        streams_usage=assessment.streams_usage,
        ticket=assessment.ticket,
    )
    if verdict.denial:
        response.refusal.CopyFrom(refusal(verdict.denial, estimated.request.format))
    for each in verdict.shrink:
        response.shrink.add(**each._asdict())
    _fill(response, assessment)
    warn(response.measurement, assessment.notices + verdict.notices)
    response.measurement.degraded = assessment.degraded
    return response


def refused_unread(denial: Denial, format: int) -> pb.DecideResponse:
    """Nothing was measured, so its figures are all zero."""
    return pb.DecideResponse(
        action=pb.ACTION_OVER_BUDGET,
        cause=pb.CAUSE_BUDGET_SPENT,
        explanation=denial.explanation,
        refusal=refusal(denial, format),
        measurement=pb.Measurement(),
        budget=pb.Budget(),
    )


def record_usage(recorded: Recorded) -> pb.RecordUsageResponse:
    response, rejection = usage_as_read(recorded.report), recorded.outcome.rejection
    response.anchored = rejection is Rejection.NONE
    response.anchor_rejection = _wire(rejection)
    response.next_ticket = recorded.next_ticket
    response.decide_again = recorded.outcome.decide_again
    response.lesson = recorded.lesson
    warn(response, recorded.outcome.notices)
    return response


def usage_as_read(report: Report) -> pb.RecordUsageResponse:
    response = pb.RecordUsageResponse(failure=_failure(report.failure) if report.failure else None)
    if usage := report.usage:
        response.prompt_tokens = usage.prompt_tokens
        read = response.usage
        read.uncached_input_tokens = usage.uncached_input_tokens
        read.cache_read_tokens = usage.cache_read_tokens
        read.cache_write_tokens = usage.cache_write_tokens
        read.output_tokens = usage.output_tokens
        read.reasoning_tokens = usage.reasoning_tokens
    return response


def remedy(applied: Remedy) -> pb.Remedy:
    return pb.Remedy(
        kind=_wire(applied.kind),
        cause=_wire(applied.cause),
        tokens_freed=applied.tokens_freed,
        messages=applied.messages,
        explanation=applied.explanation,
        reused=applied.reused,
    )


def inspect(inspection: Inspection) -> pb.InspectResponse:
    response = pb.InspectResponse()
    for anchor in inspection.anchors:
        response.anchors.add(
            **anchor.key._asdict(),
            prompt_tokens=anchor.point.reported,
            local_tokens=anchor.point.local,
            issued_at_unix_ms=anchor.order.issued_ns // NS_PER_MS,
        )
    if last := inspection.last:
        decision = pb.Decision(
            model=last.key.model,
            generation=last.key.generation,
            policy=last.policy,
            action=_wire(last.action),
            cause=_wire(last.cause),
            explanation=last.explanation,
            formula=last.measurement.formula(),
            labels=last.labels,
            decided_at_unix_ms=last.decided_ns // NS_PER_MS,
        )
        _fill(decision, last)
        response.last_decision.CopyFrom(decision)
        if last.last_fit:
            response.last_remedies.extend(map(remedy, last.last_fit.remedies))
            response.last_fitted_at_unix_ms = last.last_fit.fitted_ns // NS_PER_MS
        if last.remembered:
            response.remembered.CopyFrom(pb.Remembered(**asdict(last.remembered)))
    response.learned_limits.extend(map(_learned_limit, inspection.limits))
    for model, estimator, line, shared in inspection.lines:
        response.learned_ratios.add(
            model=model,
            estimator=estimator,
            ratio=line.ratio,
            hidden_tokens=line.hidden,
            scope=pb.SCOPE_TENANT if shared else pb.SCOPE_SESSION,
        )
    for event in inspection.timeline:
        response.timeline.add(
            at_unix_ms=event.at_ns // NS_PER_MS,
            kind=event.kind,
            tokens=event.after or event.before,
            explanation=event.explanation,
        )
    if inspection.spent.calls:
        response.spend.CopyFrom(spend(inspection.spent))
    return response


def list_spenders(spenders: Sequence[Spender]) -> pb.ListSessionsResponse:
    response = list_sessions(each.last for each in spenders)
    for summary, spender in zip(response.sessions, spenders, strict=True):
        summary.tenant = spender.tenant
        summary.spend.CopyFrom(spend(spender.spent))
    return response


def list_sessions(decisions: Iterable[Decision]) -> pb.ListSessionsResponse:
    return pb.ListSessionsResponse(
        sessions=[
            pb.SessionSummary(
                session_id=each.session_id,
                model=each.key.model,
                generation=each.key.generation,
                tokens=each.measurement.tokens,
                context_window=each.budget.context_window,
                occupancy=each.measurement.tokens / each.budget.context_window,
                pressure=each.pressure,
                action=_wire(each.action),
                source=_wire(each.measurement.source),
                labels=each.labels,
                decided_at_unix_ms=each.decided_ns // NS_PER_MS,
            )
            for each in decisions
        ]
    )


def _failure(failure: Failure) -> pb.Failure:
    names = pb.Failure.DESCRIPTOR.fields_by_name
    return pb.Failure(**{name: getattr(failure, name) for name in names})


def _learned_limit(scoped: ScopedLimit) -> pb.LearnedLimit:
    key, limit, accepted, shared = scoped
    return pb.LearnedLimit(
        model=key.model,
        host=key.host,
        declared_window=key.declared_window,
        kind=_wire(limit.kind),
        basis=_wire(limit.basis),
        limit=min(limit.value, MAX_TOKENS),
        scope=pb.SCOPE_TENANT if shared else pb.SCOPE_SESSION,
        largest_accepted=min(size_in(limit.kind, accepted), MAX_TOKENS) or None,
        smallest_refused=min(limit.refused, MAX_TOKENS) or None,
        refusals=limit.refusals,
        learned_at_unix_ms=limit.learned_ns // NS_PER_MS,
        expires_at_unix_ms=(limit.learned_ns + LIFETIME_NS) // NS_PER_MS,
        lifts_after_calls=calls_until_lifted(limit) if limit.basis is Basis.GUESSED else 0,
    )


def _fill(
    message: pb.EstimateResponse | pb.DecideResponse | pb.Decision, facts: Assessment | Decision
) -> None:
    """Set in place: building submessages apart would copy each of them."""
    measured, out = facts.measurement, message.measurement
    out.tokens = tokens = measured.tokens
    out.upper_bound = measured.upper_bound
    out.local_tokens = measured.local
    out.source = _wire(measured.source)
    out.anchor_rejection = _wire(measured.rejection)
    out.ratio = measured.ratio
    out.estimator = facts.key.estimator
    parts = out.breakdown
    parts.system, parts.tool_schemas, parts.conversation, parts.tool_traffic, parts.media = (
        facts.breakdown
    )
    drawn, budget = facts.budget, message.budget
    budget.context_window = drawn.context_window
    budget.window_source = _wire(drawn.window_source)
    budget.hard_limit = drawn.hard_limit
    budget.compact_at = drawn.compact_at
    budget.headroom = drawn.context_window - drawn.compact_at
    budget.response_reserve = drawn.response_reserve
    budget.tool_reserve = drawn.tool_reserve
    budget.retain_tokens = drawn.retain_tokens
    if drawn.max_body_bytes:
        budget.max_body_bytes = drawn.max_body_bytes
    if drawn.max_images:
        budget.max_images = drawn.max_images
    budget.occupancy = tokens / drawn.context_window
    budget.pressure = facts.pressure
    if facts.over_budget:
        budget.over_budget.extend(map(_wire, facts.over_budget))


def warn(message: pb.Measurement | pb.RecordUsageResponse, notices: Iterable[Notice]) -> None:
    for code, text in notices:
        message.warnings.add(code=code, message=text)


def _plan(plan: Plan) -> pb.CompactionPlan:
    fields = plan._asdict()
    fields["prunable"] = [pb.PrunableResult(**result._asdict()) for result in plan.prunable]
    fields["drop_media"] = [
        pb.MediaDrop(message_index=index, count=media) for index, media in plan.drop_media
    ]
    return pb.CompactionPlan(**fields)
