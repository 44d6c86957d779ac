"""How many tokens each kind of memory may take, and how a text is held to that."""

from bisect import bisect_left
from collections.abc import Callable

from ctxbudget.core.fitting.shortening import SHORTEST_TEXT, shortened

# The tokens of a text, as the provider would count them.
Counter = Callable[[str], int]

# No text has more characters than this to a token, so a longer one need not be counted.
_MOST_CHARACTERS_PER_TOKEN = 12


def size_within(text: str, tokens: int, count: Counter) -> int | None:
    """The tokens of a text, or None if they are more than `tokens`."""
    if len(text) > tokens * _MOST_CHARACTERS_PER_TOKEN:
        return None
    size = count(text)
    return size if size <= tokens else None


def most_that_fit(most: int, write: Callable[[int], str], tokens: int, count: Counter) -> int:
    """The largest number up to `most` for which `write` gives a text within `tokens`."""
    most = min(most, max(0, tokens) * _MOST_CHARACTERS_PER_TOKEN)
    if most and size_within(write(most), tokens, count) is not None:
        return most
    return bisect_left(range(1, most + 1), True, key=lambda n: count(write(n)) > tokens)


def shortened_to(text: str, tokens: int, count: Counter) -> str:
    """The text, or its head and tail. Empty where even those would take more than `tokens`."""
    if size_within(text, tokens, count) is not None:
        return text
    longest = min(len(text), tokens * 4)
    while longest >= SHORTEST_TEXT:
        short = shortened(text, longest)
        if (size := count(short)) <= tokens:
            return short
        longest = longest * tokens // size * 19 // 20
    return ""
