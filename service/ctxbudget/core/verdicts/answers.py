"""What a verdict is made from, and what it says."""

from collections.abc import Callable, Sequence
from enum import IntEnum

from msgspec import Struct

from ctxbudget.core.counting.measure import Measurement
from ctxbudget.core.policy import Budget, Window
from ctxbudget.core.priced import Notice, PricedMessage, Totals
from ctxbudget.core.spend.denials import Denial
from ctxbudget.core.stored.state import PartRefusal
from ctxbudget.core.stored.ticket import Outlook
from ctxbudget.core.verdicts.compactions import Compaction
from ctxbudget.core.verdicts.plan import Plan
from ctxbudget.core.verdicts.shrinking import Shrink


class Action(IntEnum):
    CONTINUE = 1
    REDUCE_OUTPUT = 2
    COMPACT = 3
    CANNOT_FIT = 4
    OVER_BUDGET = 5


class Cause(IntEnum):
    WITHIN_BUDGET = 1
    COMPACTION_WOULD_NOT_HELP = 2
    RECENTLY_COMPACTED = 3
    OUTPUT_EXCEEDS_ROOM = 4
    OUTPUT_EXCEEDS_CAP = 5
    THRESHOLD_REACHED = 6
    HARD_LIMIT_EXCEEDED = 7
    PROVIDER_REFUSED = 8
    SYSTEM_AND_TOOLS_TOO_LARGE = 9
    TAIL_TOO_LARGE = 10
    BODY_TOO_LARGE = 11
    TOO_MANY_IMAGES = 12
    PART_TOO_LARGE = 13
    THINKING_REFUSED = 14
    BUDGET_SPENT = 15


class Sending(Struct, frozen=True, kw_only=True):
    """The limits for a caller that leaves its cuts to Fit. One that is only a guess is left out."""

    total_limit: int  # on input and output together
    hard_limit: int
    line: int | None  # the compaction line, where somebody has asked for it to count
    outlook: Outlook


class VerdictInput(Struct, frozen=True, kw_only=True):
    measurement: Measurement
    budget: Budget
    totals: Totals
    # None where part of the history is not in this prompt. Called only near the line.
    entries: Callable[[], Sequence[PricedMessage]] | None
    # The limits without guesses and truncations: only these may call a request impossible.
    firm: Window
    firm_hard_limit: int
    max_output: int | None = None
    output_cap: int | None = None
    cautious_output: int | None = None  # see `Refusal`
    thinking_budget: int | None = None
    checks_thinking_prefix: bool = False
    summary_tokens: int = 2_000
    refused: bool = False  # the provider refused this input, and it has not shrunk
    refused_part: PartRefusal | None = None
    compaction: Compaction = Compaction()
    # The store is away, so a compaction may have just happened that we know nothing of.
    may_have_compacted: bool = False
    sending: Sending | None = None  # set with `will_fit`


class Verdict(Struct, frozen=True, kw_only=True):
    action: Action
    cause: Cause
    explanation: str
    max_output: int
    plan: Plan | None = None
    notices: tuple[Notice, ...] = ()
    shrink: tuple[Shrink, ...] = ()
    planned: int | None = None  # the local estimate of the messages that the plan keeps
    fit_needed: bool = False  # with `will_fit`
    denial: Denial | None = None  # with OVER_BUDGET
