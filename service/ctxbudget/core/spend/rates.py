"""A model's prices, and what a call costs at them."""

from typing import NamedTuple

from ctxbudget.core.usage import Extras, TokenUsage

MILLION = 1_000_000


class Rates(NamedTuple):
    """In dollars. A rate that is None is that of the part which it belongs to."""

    # For a million tokens:
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    input_audio: float | None = None
    cache_audio_read: float | None = None
    output_audio: float | None = None
    output_image: float | None = None
    output_reasoning: float | None = None
    # For one:
    request: float = 0.0
    web_search: float = 0.0


class Price(NamedTuple):
    """A prompt longer than a tier's start pays that tier's rates for all its tokens."""

    base: Rates
    tiers: tuple[tuple[int, Rates], ...] = ()  # by rising start

    def cost(self, usage: TokenUsage, extras: Extras | None = None) -> float:
        rates = self._rates_for(usage.prompt_tokens)
        cache_read = _or(rates.cache_read, rates.input)
        cache_write = _or(rates.cache_write, rates.input)
        millionths = (
            usage.uncached_input_tokens * rates.input
            + usage.cache_read_tokens * cache_read
            + usage.cache_write_tokens * cache_write
            + usage.output_tokens * rates.output
        )
        if rates.output_reasoning is not None:
            reasoning = min(usage.reasoning_tokens, usage.output_tokens)
            millionths += reasoning * (rates.output_reasoning - rates.output)
        if extras is None:
            return millionths / MILLION + rates.request
        for tokens, whole, own_rate, rate_paid in (
            (extras.cache_write_1h, usage.cache_write_tokens, rates.cache_write_1h, cache_write),
            (extras.input_audio, usage.uncached_input_tokens, rates.input_audio, rates.input),
            (extras.cache_audio_read, usage.cache_read_tokens, rates.cache_audio_read, cache_read),
            (extras.output_audio, usage.output_tokens, rates.output_audio, rates.output),
            (extras.output_image, usage.output_tokens, rates.output_image, rates.output),
        ):
            millionths += min(tokens, whole) * (_or(own_rate, rate_paid) - rate_paid)
        fees = rates.request + extras.web_searches * rates.web_search
        return max(0.0, millionths) / MILLION + fees

    def most_for(self, input_tokens: int, output_tokens: int) -> float:
        """What to set aside for a call, which may find no cache and write a new one."""
        rates = self._rates_for(input_tokens)
        input_rate = max(rates.input, rates.cache_write or 0.0)
        return (input_tokens * input_rate + output_tokens * rates.output) / MILLION + rates.request

    def _rates_for(self, prompt_tokens: int) -> Rates:
        for start, rates in reversed(self.tiers):
            if prompt_tokens > start:
                return rates
        return self.base


def _or(rate: float | None, otherwise: float) -> float:
    return otherwise if rate is None else rate
