"""The values that a harness receives and passes."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, cast

from ctxbudget_client.v1 import budget_pb2 as pb


class Format(IntEnum):
    """The provider API that requests and responses belong to."""

    OPENAI_CHAT = pb.FORMAT_OPENAI_CHAT
    OPENAI_RESPONSES = pb.FORMAT_OPENAI_RESPONSES
    ANTHROPIC_MESSAGES = pb.FORMAT_ANTHROPIC_MESSAGES
    GEMINI = pb.FORMAT_GEMINI
    BEDROCK_CONVERSE = pb.FORMAT_BEDROCK_CONVERSE


class Action(IntEnum):
    """What to do with a request. docs/clients.md has a loop that handles them all."""

    CONTINUE = pb.ACTION_CONTINUE
    REDUCE_OUTPUT = pb.ACTION_REDUCE_OUTPUT
    COMPACT = pb.ACTION_COMPACT
    CANNOT_FIT = pb.ACTION_CANNOT_FIT
    OVER_BUDGET = pb.ACTION_OVER_BUDGET


class Cause(IntEnum):
    """Why the service chose an action. budget.proto explains each, under the same number.

    A number from a later service becomes a member named like UNKNOWN_42, and raises nothing.
    """

    UNSPECIFIED = pb.CAUSE_UNSPECIFIED
    WITHIN_BUDGET = pb.CAUSE_WITHIN_BUDGET
    COMPACTION_WOULD_NOT_HELP = pb.CAUSE_COMPACTION_WOULD_NOT_HELP
    RECENTLY_COMPACTED = pb.CAUSE_RECENTLY_COMPACTED
    OUTPUT_EXCEEDS_ROOM = pb.CAUSE_OUTPUT_EXCEEDS_ROOM
    OUTPUT_EXCEEDS_CAP = pb.CAUSE_OUTPUT_EXCEEDS_CAP
    THRESHOLD_REACHED = pb.CAUSE_THRESHOLD_REACHED
    HARD_LIMIT_EXCEEDED = pb.CAUSE_HARD_LIMIT_EXCEEDED
    PROVIDER_REFUSED = pb.CAUSE_PROVIDER_REFUSED
    SYSTEM_AND_TOOLS_TOO_LARGE = pb.CAUSE_SYSTEM_AND_TOOLS_TOO_LARGE
    TAIL_TOO_LARGE = pb.CAUSE_TAIL_TOO_LARGE
    BODY_TOO_LARGE = pb.CAUSE_BODY_TOO_LARGE
    TOO_MANY_IMAGES = pb.CAUSE_TOO_MANY_IMAGES
    PART_TOO_LARGE = pb.CAUSE_PART_TOO_LARGE
    THINKING_REFUSED = pb.CAUSE_THINKING_REFUSED
    BUDGET_SPENT = pb.CAUSE_BUDGET_SPENT

    @classmethod
    def _missing_(cls, value: object) -> "Cause | None":
        if not isinstance(value, int):
            return None
        member: Any = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_{value}", value
        return cast(Cause, cls._value2member_map_.setdefault(value, member))


class Purpose(IntEnum):
    """What a model call was for. Only the assistant's own calls teach the service."""

    ASSISTANT = pb.PURPOSE_ASSISTANT
    COMPACTION = pb.PURPOSE_COMPACTION
    OTHER = pb.PURPOSE_OTHER


@dataclass(frozen=True, kw_only=True)
class Decision:
    """The fields of DecideResponse, which budget.proto explains, and `unchecked`."""

    action: Action
    cause: Cause
    measurement: pb.Measurement
    budget: pb.Budget
    plan: pb.CompactionPlan | None
    max_output_tokens: int
    explanation: str
    ticket: bytes = field(repr=False)
    unchecked: bool
    """The service was not reached and the request was let pass. All numbers are 0."""
    shrink: tuple[pb.Shrink, ...] = ()
    """The messages to shrink, where that is the cure, and sizes at which the request fits."""
    refusal: pb.BudgetRefusal | None = None
    """With OVER_BUDGET: the budget that has no room, and when it resets."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """What `on_event` is told: either a decision or a new remedy."""

    session_id: str
    decision: Decision | None = None
    remedy: pb.Remedy | None = None
    summary: pb.SummaryCost | None = None
    """What one summary call cost. `decision` is then the one that called for it."""
    observed: bool = False
    """The session only observes, so the remedy was not applied.

    With a decision, which has no numbers: a refusal by the provider was left uncured.
    """

    def __str__(self) -> str:
        """One line for a log or a status bar. It never quotes the prompt."""
        if self.remedy is not None:
            note = " (observed)" if self.observed else ""
            return f"{remedy_name(self.remedy)}{note}: {self.remedy.explanation}"
        if self.summary is not None:
            return f"SUMMARY_CALL: {self.summary.explanation}"
        return f"{self.decision.action.name}: {self.decision.explanation}" if self.decision else ""


def remedy_name(remedy: pb.Remedy) -> str:
    kind = pb.RemedyKind.DESCRIPTOR.values_by_number.get(remedy.kind)
    return kind.name.removeprefix("REMEDY_KIND_") if kind else "REMEDY"


def decision_of(reply: pb.DecideResponse, *, unchecked: bool = False) -> Decision:
    return Decision(
        action=Action(reply.action),
        cause=Cause(reply.cause),
        measurement=reply.measurement,
        budget=reply.budget,
        plan=reply.plan if reply.HasField("plan") else None,
        max_output_tokens=reply.max_output_tokens,
        explanation=reply.explanation,
        ticket=reply.ticket,
        unchecked=unchecked,
        shrink=tuple(reply.shrink),
        refusal=reply.refusal if reply.HasField("refusal") else None,
    )


def unchecked_decision(error: Exception) -> Decision:
    passed = pb.DecideResponse(action=pb.ACTION_CONTINUE, explanation=f"Unchecked: {error}")
    return decision_of(passed, unchecked=True)
