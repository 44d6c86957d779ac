"""The numbers that the ledger adds up."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from ctxbudget.core.usage import TokenUsage


class Purpose(StrEnum):
    AGENT = "agent"
    SUMMARY = "summary"
    OTHER = "other"


class Amount(NamedTuple):
    """What a budget counts. Tokens are input, cached or not, plus output."""

    tokens: int = 0
    usd: float = 0.0

    def is_within(self, other: "Amount") -> bool:
        return self.tokens <= other.tokens and self.usd <= other.usd


class Figures(NamedTuple):
    """One call, or the sum of many. It is stored as an array, so new fields go at the end."""

    tokens: int = 0
    usd: float = 0.0
    calls: int = 0
    # These four add up to `tokens`.
    uncached_input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    # The part of the above that went on summaries.
    summary_calls: int = 0
    summary_tokens: int = 0
    summary_usd: float = 0.0
    estimated_tokens: int = 0  # our own count, as the provider gave none
    unpriced_tokens: int = 0  # of models with no price, so `usd` leaves them out


def figures_of_call(
    usage: TokenUsage, usd: float | None, purpose: Purpose, *, estimated_tokens: int = 0
) -> Figures:
    """`usd` is None for a model with no price."""
    tokens = usage.prompt_tokens + usage.output_tokens
    is_summary = purpose is Purpose.SUMMARY
    return Figures(
        tokens=tokens,
        usd=usd or 0.0,
        calls=1,
        uncached_input_tokens=usage.uncached_input_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        summary_calls=1 if is_summary else 0,
        summary_tokens=tokens if is_summary else 0,
        summary_usd=usd if usd and is_summary else 0.0,
        estimated_tokens=estimated_tokens,
        unpriced_tokens=tokens if usd is None else 0,
    )


def total(parts: Iterable[Figures]) -> Figures:
    return Figures(*map(sum, zip(*parts, strict=True)))


# Only for putting heavy users first: a model with no price must not rank as free.
STAND_IN_USD_PER_TOKEN = 5e-6


def weight(figures: Figures) -> float:
    return figures.usd + figures.unpriced_tokens * STAND_IN_USD_PER_TOKEN
