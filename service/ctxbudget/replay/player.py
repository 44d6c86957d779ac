"""Playing one recording: each step with no session, and again after recording the ones before."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as changed

from ctxbudget.core.assessment import Assessment
from ctxbudget.core.counting.measure import Measurement
from ctxbudget.core.errors import BudgetError
from ctxbudget.core.stored.state import Rejection
from ctxbudget.core.usage import TokenUsage
from ctxbudget.engine import Engine, ProviderRequest, Query
from ctxbudget.replay.recording import LogError, Recording
from ctxbudget.tenants import Tenant

SESSION = "replay"
# The warnings which say that the provider counts something that the body does not show.
_FLAG_BY_WARNING = {
    "BUILTIN_TOOLS": "builtin_tool_schema",
    "CONTEXT_MANAGEMENT": "context_management",
    "DEFERRED_TOOLS": "deferred_tools",
    "REMOTE_MEDIA": "remote_media",
    "SERVER_STATE": "server_state",
    "SERVER_TOOLS": "server_tools",
}


class Played(NamedTuple):
    family: str
    true_tokens: int
    cold: Measurement
    warm: Measurement
    true_growth: int | None  # None at the first step
    rejection: Rejection
    flags: frozenset[str]


async def play(
    engine: Engine, tenant: Tenant, policy: str, recording: Recording
) -> AsyncIterator[Played]:
    previous: int | None = None
    tenant, models = replace(tenant, max_sessions=None), set()
    for step in recording.steps():
        if not step.input_tokens:
            continue
        query = Query(
            prompt=ProviderRequest(step.format, step.body),
            model=step.model,
            host=step.host,
            policy=policy,
        )
        try:
            cold = await engine.estimate(tenant, query)
        except BudgetError as error:
            raise LogError(f"{step.place}: {error}") from None
        warm = await engine.estimate(tenant, changed(query, session_id=SESSION))
        ticket, usage = warm.assessment.ticket, TokenUsage(step.input_tokens)
        recorded = await engine.record(tenant, SESSION, ticket, usage)
        models.add(cold.model.name)
        yield Played(
            cold.model.profile.family,
            step.input_tokens,
            cold.assessment.measurement,
            warm.assessment.measurement,
            None if previous is None else step.input_tokens - previous,
            recorded.outcome.rejection,
            _flags_of(cold.assessment) if recording.flags is None else recording.flags,
        )
        previous = step.input_tokens
    # So that no recording's figures depend on those played before it.
    await engine.sessions.delete(tenant, SESSION)
    for model in models:
        await engine.sessions.reset_learned(tenant, model)


def _flags_of(assessment: Assessment) -> frozenset[str]:
    codes = {notice.code for notice in assessment.notices}
    flags = {flag for code, flag in _FLAG_BY_WARNING.items() if code in codes}
    return frozenset(flags | {"inline_media"} if assessment.breakdown.media else flags)
