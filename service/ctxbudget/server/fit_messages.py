"""Fit's own parts of the protobuf request and response."""

from dataclasses import asdict
from enum import IntEnum
from typing import TypeVar

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting.forms import Streaming
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.engine import ProviderError, ProviderResponse
from ctxbudget.engine.fitting.messages import (
    Abilities,
    FitOptions,
    FitStatus,
    Fitted,
    HeldView,
    Naming,
    SummaryAnswer,
)
from ctxbudget.server import responses
from ctxbudget.v1 import budget_pb2 as pb

E = TypeVar("E", bound=IntEnum)


def options(request: pb.FitRequest) -> FitOptions:
    abilities = request.abilities
    return FitOptions(
        continuation=request.continuation,
        answers=_answers(request),
        summaries=not request.no_summaries,
        views=[HeldView(each.name, each.sealed) for each in request.views],
        naming=_member(Naming, request.naming, "naming"),
        abilities=Abilities(
            caller_id=abilities.caller_id,
            parallel=abilities.parallel,
            background=abilities.background,
            summary_under_way=abilities.summary_under_way,
            streaming=_member(Streaming, abilities.streaming, "abilities.streaming"),
        ),
        summary_model=request.summary_model,
        shorten_user_messages=request.shorten_user_messages,
        withheld_bytes=min(request.withheld_bytes, MAX_TOKENS),
    )


def response(fitted: Fitted, sent: bytes, *, has_abilities: bool = False) -> pb.FitResponse:
    """A caller with no abilities gets its own bytes back, and one summary request at a time."""
    reply = pb.FitResponse(
        status=pb.FitStatus.ValueType(fitted.status),
        body=fitted.body or b"",
        origins=fitted.origins,
        remedies=map(responses.remedy, fitted.remedies),
        observed=map(responses.remedy, fitted.observed),
        session_id=fitted.session_id,
        generation=fitted.generation,
        decision=responses.decide(fitted.estimated, fitted.verdict),
        continuation=fitted.continuation,
        views=[pb.View(name=each.name, sealed=each.sealed) for each in fitted.views],
        wait_ms=fitted.wait_ms,
    )
    for cost in fitted.summary_costs:
        reply.summary_costs.add(
            model=cost.model,
            usage=pb.TokenUsage(**asdict(cost.usage)),
            prepared=cost.prepared,
            failure=cost.failure or "",
            explanation=cost.explanation,
        )
    if has_abilities:
        for call in fitted.summary_calls:
            reply.summary_calls.add(**call._asdict())
    elif fitted.summary_calls:
        reply.summary_request = fitted.summary_calls[0].body
    elif fitted.body is None and fitted.status in (FitStatus.FITS, FitStatus.CANNOT_FIT):
        reply.body = sent
        reply.origins.extend(range(fitted.estimated.priced.prompt.message_count))
    return reply


def _answers(request: pb.FitRequest) -> list[SummaryAnswer]:
    outcomes = [(each, each.WhichOneof("outcome")) for each in request.summary_answers]
    given = [getattr(each, kind) if kind else None for each, kind in outcomes]
    if kind := request.WhichOneof("summary"):
        given.append(getattr(request, kind))
    return [_answer(each, request.prompt.provider_request.format) for each in given]


def _answer(given: pb.ProviderResponse | pb.ProviderError | None, format: int) -> SummaryAnswer:
    if isinstance(given, pb.ProviderResponse):
        # The summary request was in the prompt's format, so the caller need not name it again.
        return ProviderResponse(given.format or format, given.body)
    return None if given is None else ProviderError(given.status, given.body)


def _member(kind: type[E], number: int, field: str) -> E:
    try:
        return kind(number)
    except ValueError:
        raise InvalidInputError(field, f"{number} is not a value that this release knows") from None
