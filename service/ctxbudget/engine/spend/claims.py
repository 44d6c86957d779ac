"""What a request claims of the budgets, and what their ruling makes of its verdict."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxbudget.core.spend.rates import Price, Rates
from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict
from ctxbudget.engine.keys import SessionKeys
from ctxbudget.engine.measuring import Subject
from ctxbudget.engine.queries import Query
from ctxbudget.engine.results import Estimated
from ctxbudget.engine.spend.places import reservation_key
from ctxbudget.engine.spend.reserving import Claim, Ruling
from ctxbudget.pricing import Priced
from ctxbudget.tenants import Tenant

# A forecast's margins: on what a provider has not counted yet, on what it has, and for what it adds
# unseen.
_UNCOUNTED, _COUNTED, _UNSEEN_TOKENS = 1.5, 1.1, 1_000


def forecast_claim(subject: Subject, priced: Priced, keys: SessionKeys) -> Claim:
    """From the request alone, before its session is read."""
    base, local, prompt = subject.base, priced.totals.local, subject.prompt
    tokens = local * _UNCOUNTED
    if base:
        tokens = base.upper_bound * _COUNTED + max(0, local - base.local) * _UNCOUNTED
    asked = subject.query.max_output or prompt.max_output_tokens or (base and base.max_output)
    output = asked or _without_a_limit(subject, subject.policy.response_reserve_tokens)
    output *= subject.answers
    return _claim(subject, keys, priced.state, int(tokens) + _UNSEEN_TOKENS, output)


def claim_of(subject: Subject, estimated: Estimated, verdict: Verdict, keys: SessionKeys) -> Claim:
    facts = estimated.assessment.facts
    output = facts.max_output or _without_a_limit(subject, facts.budget.response_reserve)
    if verdict.max_output and not subject.observing:
        output = min(output, verdict.max_output)
    output *= subject.answers
    return _claim(subject, keys, estimated.priced.state, facts.measurement.upper_bound, output)


def least_claim(subject: Subject, estimated: Estimated, keys: SessionKeys) -> Claim:
    """For a request that must be cut first. A harness that cuts by hand will buy a summary."""
    tokens = 1
    if not subject.query.will_fit:
        assessment = estimated.assessment
        tokens = min(assessment.measurement.tokens, assessment.budget.hard_limit)
    return _claim(subject, keys, estimated.priced.state, tokens, 0)


def unread_claim(tenant: Tenant, query: Query, keys: SessionKeys, subject: Subject | None) -> Claim:
    """For a request of unknown size. With no `subject` its model is unknown too."""
    policy = tenant.policies.get(query.policy or tenant.default_policy)
    return Claim(
        tenant=tenant,
        keys=keys,
        labels=query.labels,
        spelling=subject.spelling if subject else "",
        host=subject.model.profile.host if subject else "",
        reservation_key=reservation_key(tenant.name, keys.member, ("", b"", 0)),
        input_tokens=1,
        output_tokens=0,
        observing=query.observe or bool(policy and policy.observe),
        side_call=True,
        price=None if subject else Price(Rates(input=0, output=0)),
    )


def summary_claims(subject: Subject, tickets: Sequence[bytes], keys: SessionKeys) -> list[Claim]:
    """`subject` is for the model that writes the summary."""
    claims = []
    for ticket in (open_ticket(each, "ticket") for each in tickets):
        room = min(subject.policy.response_reserve_tokens, ticket.window // 4)
        output = ticket.granted_output or room
        claim = _claim(subject, keys, ticket.pricing_state, ticket.upper_bound, output)
        claims.append(claim._replace(side_call=True))
    return claims


def ruled(verdict: Verdict, ruling: Ruling) -> Verdict:
    denial = ruling.denial
    if denial is None:
        notices = (*verdict.notices, *ruling.notices)
        return replace(verdict, notices=notices) if ruling.notices else verdict
    if ruling.wait:
        why = f"Calls under way have reserved the rest of the budget of {denial.budget.name}."
        return replace(verdict, explanation=why, fit_needed=True)
    return Verdict(
        action=Action.OVER_BUDGET,
        cause=Cause.BUDGET_SPENT,
        explanation=denial.explanation,
        max_output=0,
        denial=denial,
    )


def _without_a_limit(subject: Subject, response_reserve: int) -> int:
    """The model's own cap would be far too much, and would refuse calls early."""
    return response_reserve + (subject.prompt.thinking_budget or 0)


def _claim(
    subject: Subject, keys: SessionKeys, pricing_state: bytes, input_tokens: int, output_tokens: int
) -> Claim:
    tenant, model = subject.tenant, subject.model
    request = (model.name, pricing_state, subject.query.call_mark)
    return Claim(
        tenant=tenant,
        keys=keys,
        labels=subject.query.labels,
        spelling=subject.spelling,
        host=model.profile.host,
        reservation_key=reservation_key(tenant.name, keys.member, request),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        observing=subject.observing,
    )
