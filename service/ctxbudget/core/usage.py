"""What a provider says about a request: its usage, or why it refused."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Annotated, NamedTuple

from msgspec import Meta

MAX_TOKENS = 2**32 - 1
Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Positive = Annotated[int, Meta(gt=0, le=MAX_TOKENS)]


@dataclass(frozen=True, slots=True)
class TokenUsage:
    """The three input counts are disjoint. Reasoning is part of the output."""

    uncached_input_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_tokens: Count = 0

    @property
    def prompt_tokens(self) -> int:
        total = self.uncached_input_tokens + self.cache_read_tokens + self.cache_write_tokens
        return min(total, MAX_TOKENS)


class Extras(NamedTuple):
    """What a call's price depends on beyond its usage."""

    # All that is billed, where that is more than the usage, which is the size of the context.
    billed: TokenUsage | None = None
    # Tokens of the usage that may have rates of their own.
    cache_write_1h: int = 0
    input_audio: int = 0  # not cached
    cache_audio_read: int = 0
    output_audio: int = 0
    output_image: int = 0
    web_searches: int = 0
    # Empty for the standard ones.
    service_tier: str = ""
    speed: str = ""


class FailureKind(IntEnum):
    CONTEXT_OVERFLOW = 1
    RATE_LIMIT = 2
    OUTPUT_LIMIT = 3
    REQUEST_BYTES = 4
    OTHER = 5
    TOO_MANY_IMAGES = 6
    PART_TOO_LARGE = 7
    THINKING_REFUSED = 8


class Clue(Enum):
    """What an error's words say beyond its kind."""

    NONE = auto()
    INPUT_ONLY = auto()  # its limit is on the input, whatever the output
    INPUT_AT_LEAST = auto()  # the server stopped counting once the request was too long
    SIZE_UNSTATED = auto()  # it gives a rate limit, but not whether this request alone passes it
    UNEXPLAINED = auto()  # a 400, 413 or 422 with no cause that we know
    LONG_CONTEXT = auto()  # the account may not send long prompts
    NO_USER_TURN = auto()  # the chat template found no user message; truncation may have cut it
    ONE_MEDIA = auto()  # one image or document is too large
    ONE_TEXT = auto()  # one message's text is too long


@dataclass(frozen=True, slots=True)
class Failure:
    """A number is set only where the provider clearly states it."""

    kind: FailureKind
    limit: Count | None = None
    requested: Count | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    output_limit: Count | None = None
    max_body_bytes: Count | None = None
    max_images: Count | None = None
    message_index: Count | None = None
    # The most bytes or characters of the one part that was too large.
    part_limit: Count | None = None
    # A rate limit in tokens that this one request passes, so that no wait cures it.
    allowance: Count | None = None
    clue: Clue = Clue.NONE


class Stop(Enum):
    """Why a response ended, as far as that says anything about a limit."""

    ORDINARY = auto()
    LENGTH = auto()  # "length", "max_tokens": the output limit, or a window that goes unnamed
    CONTEXT_WINDOW = auto()  # "model_context_window_exceeded"


@dataclass(frozen=True, slots=True)
class Report:
    """How one provider call ended."""

    usage: TokenUsage | None = None
    cumulative: bool = False  # the usage sums several model calls
    context_edited: bool = False  # the provider says that it dropped or summarised history
    failure: Failure | None = None
    stop: Stop = Stop.ORDINARY
    # The response holds the provider's own summary, which takes the history's place.
    history_replaced: bool = field(default=False, compare=False)
    response_id: str = field(default="", compare=False)  # by which the next request may chain to it
    extras: Extras | None = field(default=None, compare=False)
    stated_total: Count = field(default=0, compare=False)  # input and output; 0 if it gives none
    uncounted_bytes: int = field(default=0, compare=False)  # of output that `usage` leaves out
    unfinished: bool = field(default=False, compare=False)  # the provider goes on writing it
