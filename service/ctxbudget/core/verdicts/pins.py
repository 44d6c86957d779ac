"""The messages that outlive a cut word for word: the user's, and system messages.

Together they get an allowance of tokens. The request under way comes first, and the allowance grows
for it, as long as room is left to work in. One as short as "continue" says nothing by itself, so
the last longer message counts as a part of it. The user's first message comes next. Both are
shortened if they have no room. The user's other messages have a share of their own, in which long
ones give way before short ones. System messages take what is left, the newest first.

In a long chat that share leaves many of them out. What stays is then only a sample, which is paid
for at every step, so it takes half of the share.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ctxbudget.core.conversation import Role
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.plan import history_start

# However long the first message and the latest are, the others keep this much of the allowance.
BETWEEN_SHARE = 1 / 3
# A message that has no room whole keeps its head and tail, if it can have this many tokens.
SMALLEST_EXCERPT = 150
# A message of no more tokens than this, its role included, is a word or two. One that is
# a little longer is as likely to be a new request.
BRIEF = 8
# Where this many of the user's messages, and this share, have no room, the rest are a sample.
MANY_LEFT_OUT, LEFT_OUT_SHARE = 20, 1 / 3


class Speech(NamedTuple):
    """What the user has said."""

    tokens: Mapping[int, int]  # of their own words, in each message that has some
    request_from: int | None = None  # the message that began the request under way
    between: int = 0  # the most that the messages may take which are neither that nor the first


class Pins:
    def __init__(
        self,
        entries: Sequence[PricedMessage],
        speech: Speech,
        scaled: Callable[[int], int],
        allowance: int,
        longest_request: int = 0,
    ) -> None:
        """A request under way of up to `longest_request` tokens stays whole."""
        self._entries, self._spoken, self._scaled = entries, speech.tokens, scaled
        self.allowance, self._between_most = allowance, speech.between
        indexes = sorted(speech.tokens)
        self._request = _request_in(speech)
        self._principal = {*indexes[:1], *indexes[-1:], *self._request}
        size = sum(speech.tokens[index] for index in self._request)
        if size <= longest_request:
            self.allowance = max(allowance, size + int(allowance * BETWEEN_SHARE))
        else:
            self._request = set()  # it is shortened, and shares the room with the first message
        self._between = [index for index in indexes if index not in self._principal]
        self._between_sums = [0, *accumulate(speech.tokens[index] for index in self._between)]
        left_out = len(self._between) - len(self._shortest(self._between, speech.between)[0])
        if left_out >= max(MANY_LEFT_OUT, len(self._between) * LEFT_OUT_SHARE):
            self._between_most //= 2

    def tokens_before(self, keep_from: int) -> int:
        """The most that the user's pinned messages take. Its cost is not linear in them."""
        principal = sum(self._spoken[index] for index in self._principal if index < keep_from)
        return min(principal + self._between_before(keep_from), self.allowance)

    def tokens_between(self) -> int:
        """The most that those take which are neither the first nor the request under way."""
        return self._between_before(len(self._entries))

    def before(self, keep_from: int, allowance: int) -> dict[int, int | None]:
        """Each pinned message, and the tokens that it must shrink to. None where it stays whole."""
        pinned: dict[int, int | None] = {}
        request = [index for index in self._request if index < keep_from]
        if (left := allowance - sum(self._spoken[index] for index in request)) >= SMALLEST_EXCERPT:
            pinned, allowance = dict.fromkeys(request), left
        principal = sorted(
            (i for i in self._principal if i < keep_from and i not in pinned),
            key=self._spoken.__getitem__,
        )
        between = self._between[: bisect_left(self._between, keep_from)][::-1]
        most = min(int(allowance * BETWEEN_SHARE), self._between_most)
        whole, held_back = self._shortest(between, most)
        principals_fit = sum(self._spoken[index] for index in principal) + held_back <= allowance
        if (
            len(whole) < len(between)
            and not principals_fit
            and held_back + SMALLEST_EXCERPT <= most
        ):
            held_back += SMALLEST_EXCERPT
        left = allowance - held_back
        for place, index in enumerate(principal):
            size = self._spoken[index]
            pinned[index] = None if size <= left else left // (len(principal) - place)
            left -= size if size <= left else left // (len(principal) - place)

        left += held_back
        whole, taken = self._shortest(between, left)
        pinned |= dict.fromkeys(whole)
        spare, left = min(left, self._between_most) - taken, left - taken
        excerpts = [index for index in between if index not in pinned][: spare // SMALLEST_EXCERPT]
        for index in excerpts:
            pinned[index] = spare // len(excerpts)
            left -= spare // len(excerpts)

        for index in reversed(range(history_start(self._entries), keep_from)):
            entry = self._entries[index]
            # One that declares a tool stays whatever it costs, if it can stand alone.
            declares = entry.pinned and not (entry.calls or entry.results)
            fits = entry.role is Role.SYSTEM and self._scaled(entry.tokens) <= left
            if declares or (fits and not entry.superseded):
                pinned[index] = None
                left -= self._scaled(entry.tokens)
        return dict(sorted(pinned.items()))

    def _between_before(self, keep_from: int) -> int:
        return min(self._between_sums[bisect_left(self._between, keep_from)], self._between_most)

    def _shortest(self, indexes: Sequence[int], most: int) -> tuple[list[int], int]:
        """As many of these messages as fit whole, and what they take."""
        ordered = sorted(indexes, key=self._spoken.__getitem__)
        sums = [0, *accumulate(self._spoken[index] for index in ordered)]
        count = bisect_right(sums, min(most, self._between_most)) - 1
        return ordered[:count], sums[count]


def _request_in(speech: Speech) -> set[int]:
    """The messages that say what the request under way is."""
    begun = speech.request_from
    if begun is None or begun not in speech.tokens:
        return set()
    longer = (index for index, size in speech.tokens.items() if index <= begun and size > BRIEF)
    return {begun, max(longer, default=begun)}
