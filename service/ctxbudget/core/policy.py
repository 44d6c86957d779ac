"""Policies, and the lines that one draws in a window."""

from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxbudget.core.priced import Breakdown, Notice
from ctxbudget.core.usage import MAX_TOKENS, Count, Positive

DEFAULT_WINDOW = 256_000
# The largest request that this service takes. A harness must be able to send its body whole.
MAX_REQUEST_BYTES = 32 * 2**20

EstimatorKind = Literal["family", "rind", "dsh", "heuristic"]
Fraction = Annotated[float, Meta(gt=0, le=1)]
Share = Annotated[float, Meta(ge=0, le=0.5)]
RatioRule = Literal["learned", "anchor", "fixed"]


def share(tokens: int, fraction: float) -> int:
    """The product rounded down as on paper, where 0.7 x 128,000 is not 89,599."""
    return int(tokens * fraction + 1e-6)


class Policy(Struct, frozen=True, kw_only=True):
    """Every field but the name is also a key of a policy in the config file."""

    name: str = "default"
    estimator: EstimatorKind = "family"
    ratio: RatioRule = "learned"
    plausibility: bool = True
    calibration: bool = True
    threshold_ratio: Fraction = 0.9
    # A lower line in tokens, to stay under a price tier or where answers are still good.
    compact_at_tokens: Positive | None = None
    # Whether Fit cuts at the compaction line. Otherwise it waits until a request would be refused.
    compact_early: bool = False
    # Whether `compact_at` also leaves room for the response and the next tool result.
    headroom: bool = True
    hard_limit_ratio: Fraction = 1.0
    # With neither, 16% of the window and at most half of `compact_at`.
    retain_ratio: Fraction | None = None
    retain_tokens: Count | None = None
    response_reserve_tokens: Count = 8_192
    tool_reserve_tokens: Count = 16_392
    summary_tokens: Count = 2_000
    # Whether Fit may ask for summaries, and with what words. None stands for the built-in ones.
    summaries: bool = True
    summary_instruction: Annotated[str, Meta(min_length=1, max_length=8000)] | None = None
    summary_model: Annotated[str, Meta(min_length=1, max_length=256)] | None = None
    # For an agent whose tool output comes as user messages: Fit may shorten the latest.
    shorten_user_messages: bool = False
    # The shares of the window for what is remembered of cut history. 0 turns one off. The user's
    # first message and the request under way stay in any case, and are no part of the first.
    user_words_ratio: Share = 0.15
    plans_ratio: Share = 0.1
    names_ratio: Share = 0.06
    recall_ratio: Share = 0.08
    # Fit changes nothing, and only records what it would have done.
    observe: bool = False
    system_ratio: Fraction = 0.15
    conversation_ratio: Fraction = 0.6
    tools_ratio: Fraction = 0.5


BUILT_IN = {
    "default": Policy(),
    "rind": Policy(
        name="rind",
        estimator="rind",
        compact_early=True,
        ratio="anchor",
        plausibility=False,
        calibration=False,
        headroom=False,
    ),
    "dsh": Policy(
        name="dsh",
        estimator="dsh",
        compact_early=True,
        ratio="fixed",
        plausibility=False,
        calibration=False,
        headroom=False,
        threshold_ratio=0.8,
        retain_ratio=0.16,
    ),
}


class WindowSource(IntEnum):
    REQUEST = 1
    LEARNED = 2
    CONFIG = 3
    CATALOGUE = 4
    DEFAULT = 5


class Partition(IntEnum):
    SYSTEM = 1
    CONVERSATION = 2
    TOOLS = 3


class Window(Struct, frozen=True):
    """What the provider takes."""

    size: int
    source: WindowSource
    input_cap: int | None = None
    output_cap: int | None = None
    # Learned from the provider. Unlike a listed input cap, they scale the reserves down too.
    learned_input_cap: int | None = None
    truncates_at: int | None = None
    summary_limit: int | None = None
    max_body_bytes: int | None = None
    max_images: int | None = None
    # The listed model whose limits stand in for those of an unlisted one.
    borrowed_from: str = ""
    input_cap_is_guess: bool = False
    output_cap_is_guess: bool = False
    # The most input and output that the rate tier of this session's key lets one request have.
    allowance: int | None = None

    @property
    def is_guess(self) -> bool:
        """Whether the size is the default or a relative's, with nothing learned in its place."""
        if self.learned_input_cap or self.truncates_at or self.allowance:
            return False
        borrowed = self.source is WindowSource.CATALOGUE and bool(self.borrowed_from)
        return borrowed or self.source is WindowSource.DEFAULT

    @property
    def total_limit(self) -> int:
        """The most input and output that one request may have."""
        return min(self.size, self.allowance or self.size)

    def without_guesses(self) -> "Window":
        """Only the limits that somebody has listed, chosen or met. A guessed size is no limit."""
        if not (self.is_guess or self.input_cap_is_guess or self.output_cap_is_guess):
            return self
        return replace(
            self,
            size=MAX_TOKENS if self.is_guess else self.size,
            input_cap=None if self.input_cap_is_guess else self.input_cap,
            output_cap=None if self.output_cap_is_guess else self.output_cap,
        )


class Budget(Struct, frozen=True, array_like=True):
    """Stored inside the last decision: add fields only at the end, with defaults."""

    context_window: int
    window_source: WindowSource
    hard_limit: int
    compact_at: int
    response_reserve: int
    tool_reserve: int
    retain_tokens: int
    max_body_bytes: int | None = None
    max_images: int | None = None
    # The largest input of a summary call, where one was refused below `hard_limit`.
    summary_limit: int | None = None
    # What shares of the window are taken of: the window, or a lower learned limit or chosen line.
    usable: int = 0
    allowance: int | None = None  # as in `Window`

    @property
    def total_limit(self) -> int:
        """The most input and output that one request may have. Measure room against this."""
        return min(self.context_window, self.allowance or self.context_window)


RETENTION_REDUCED = Notice(
    "RETENTION_REDUCED",
    "The policy's retention reaches compact_at in this window, so half of compact_at is kept.",
)
RESERVE_TOO_LARGE = Notice(
    "RESERVE_TOO_LARGE",
    "The reserves leave almost none of the window, so compact_at is a tenth of the hard limit.",
)


def hard_limit_of(policy: Policy, window: Window) -> int:
    """The largest input that the provider takes."""
    size = window.total_limit
    caps = (window.input_cap or size, window.learned_input_cap or size, window.truncates_at or size)
    return max(1, share(min(size, *caps), policy.hard_limit_ratio))


def draw_budget(
    policy: Policy, window: Window, max_output: int | None = None, tool_reserve: int | None = None
) -> tuple[Budget, tuple[Notice, ...]]:
    """The lines of this policy in this window, and warnings where the two do not suit."""
    size, hard_limit = window.total_limit, hard_limit_of(policy, window)
    usable = min(size, window.learned_input_cap or size, window.truncates_at or size)
    notices: tuple[Notice, ...] = ()
    response_reserve = min(max_output or policy.response_reserve_tokens, size // 4)
    if tool_reserve is None:
        tool_reserve = min(policy.tool_reserve_tokens, share(usable, 0.15))

    if policy.headroom:
        left = min(hard_limit, size - response_reserve) - tool_reserve
        if left < hard_limit // 10:
            left = hard_limit // 10
            notices += (RESERVE_TOO_LARGE,)
        compact_at = min(share(hard_limit, policy.threshold_ratio), left)
    else:
        compact_at = share(usable, min(policy.threshold_ratio, policy.hard_limit_ratio))
    if policy.compact_at_tokens and policy.compact_at_tokens < compact_at:
        compact_at = policy.compact_at_tokens
        usable = min(usable, round(compact_at / policy.threshold_ratio))
    compact_at = max(1, compact_at)

    if policy.retain_tokens is not None:
        retain = policy.retain_tokens
    elif policy.retain_ratio is not None:
        retain = share(usable, policy.retain_ratio)
    else:
        retain = min(share(usable, 0.16), compact_at // 2)
    if retain >= compact_at:
        retain = compact_at // 2
        notices += (RETENTION_REDUCED,)

    budget = Budget(
        context_window=window.size,
        window_source=window.source,
        hard_limit=hard_limit,
        compact_at=compact_at,
        response_reserve=response_reserve,
        tool_reserve=tool_reserve,
        retain_tokens=retain,
        max_body_bytes=window.max_body_bytes,
        max_images=window.max_images,
        summary_limit=window.summary_limit,
        usable=usable,
        allowance=window.allowance,
    )
    return budget, notices


def over_budget(policy: Policy, window: int, parts: Breakdown) -> tuple[Partition, ...]:
    over: tuple[Partition, ...] = ()
    if parts.system > window * policy.system_ratio:
        over += (Partition.SYSTEM,)
    if parts.conversation + parts.media > window * policy.conversation_ratio:
        over += (Partition.CONVERSATION,)
    if parts.tool_schemas + parts.tool_traffic > window * policy.tools_ratio:
        over += (Partition.TOOLS,)
    return over
