"""A request with some edits made, and whether it can go to the provider like that."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from ctxbudget.core.fitting.edits import Edits
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict, VerdictInput
from ctxbudget.core.verdicts.output import trusted_tokens


class Measured(Struct, frozen=True, kw_only=True):
    """The request with some edits made, as Decide sees it."""

    edits: Edits
    facts: VerdictInput
    verdict: Verdict
    sources: Sequence[int]  # for each of its messages, the index in the whole history, or -1
    entries: Callable[[], Sequence[PricedMessage]]


def may_be_sent(verdict: Verdict) -> bool:
    return verdict.action <= Action.REDUCE_OUTPUT or verdict.cause is Cause.THRESHOLD_REACHED


def worth_sending(measured: Measured) -> bool:
    """Once no remedy is left: it passes only a limit that is too doubtful to stop an agent."""
    facts, verdict = measured.facts, measured.verdict
    if verdict.cause is not Cause.HARD_LIMIT_EXCEEDED:
        return may_be_sent(verdict)
    return trusted_tokens(facts, facts.measurement.tokens) < facts.firm_hard_limit


def needs_room(measured: Measured) -> bool:
    """Whether a lower output limit is not cure enough."""
    verdict = measured.verdict
    if verdict.cause is Cause.OUTPUT_EXCEEDS_ROOM and not measured.facts.cautious_output:
        return verdict.max_output < measured.facts.budget.response_reserve
    return verdict.action > Action.REDUCE_OUTPUT
