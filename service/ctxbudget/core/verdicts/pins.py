"""The messages that outlive a cut word for word: the user's, and system messages.

Together they get an allowance of tokens. The user's first and latest come before all others, and
are shortened if they pass it. The user's other messages follow, the short ones first, and system
messages take what is left, the newest first.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from ctxbudget.core.conversation import Role
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.plan import history_start

# Of the allowance, what the messages between the user's first and latest may take.
BETWEEN_SHARE = 0.4


class Pins:
    """`spoken` gives the tokens of the user's own words in each message that has some."""

    def __init__(
        self,
        entries: Sequence[PricedMessage],
        spoken: Mapping[int, int],
        scaled: Callable[[int], int],
        allowance: int,
    ) -> None:
        self._entries, self._spoken, self._scaled = entries, spoken, scaled
        self.allowance = allowance
        indexes = sorted(spoken)
        # Words that share a message with tool results do not take the place of the latest request.
        alone = [index for index in indexes if not entries[index].results]
        self._principal = {*alone[:1], *alone[-1:], *indexes[-1:]}
        self._between = [index for index in indexes if index not in self._principal]
        self._between_sums = [0, *accumulate(spoken[index] for index in self._between)]

    def tokens_before(self, keep_from: int) -> int:
        """The most that the user's pinned messages take. Its cost is not linear in them."""
        principal = sum(self._spoken[index] for index in self._principal if index < keep_from)
        between = self._between_sums[bisect_left(self._between, keep_from)]
        return min(principal + min(between, int(self.allowance * BETWEEN_SHARE)), self.allowance)

    def before(self, keep_from: int, allowance: int) -> dict[int, int | None]:
        """Each pinned message, and the tokens that it must shrink to. None where it stays whole."""
        pinned: dict[int, int | None] = {}
        principal = sorted(
            (i for i in self._principal if i < keep_from), key=self._spoken.__getitem__
        )
        left = allowance
        for place, index in enumerate(principal):
            size = self._spoken[index]
            pinned[index] = None if size <= left else left // (len(principal) - place)
            left -= size if size <= left else left // (len(principal) - place)

        share = min(left, int(allowance * BETWEEN_SHARE))
        between = reversed(self._between[: bisect_left(self._between, keep_from)])
        for index in sorted(between, key=self._spoken.__getitem__):
            if self._spoken[index] > share:
                break
            pinned[index] = None
            share, left = share - self._spoken[index], left - self._spoken[index]

        for index in reversed(range(history_start(self._entries), keep_from)):
            entry = self._entries[index]
            # One that declares a tool stays whatever it costs, if it can stand alone.
            declares = entry.pinned and not (entry.calls or entry.results)
            fits = entry.role is Role.SYSTEM and self._scaled(entry.tokens) <= left
            if declares or (fits and not entry.superseded):
                pinned[index] = None
                left -= self._scaled(entry.tokens)
        return dict(sorted(pinned.items()))
