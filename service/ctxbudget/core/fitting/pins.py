"""The messages that outlive a cut word for word: the task, the latest request, and system messages.

Together they get an allowance of tokens. The user's come first, and are shortened if they pass it.
System messages take what is left, the newest first.
"""

from collections.abc import Callable, Sequence

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting import texts
from ctxbudget.core.fitting.sizing import fair_cap
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.plan import history_start


class Pins:
    def __init__(
        self,
        entries: Sequence[PricedMessage],
        *,
        own_text: Callable[[int], str],
        scaled: Callable[[int], int],
        allowance: int,
    ) -> None:
        self._entries, self._own_text, self._scaled = entries, own_text, scaled
        self.allowance = allowance
        indexes = range(len(entries))
        alone = [index for index in indexes if not entries[index].results]
        # Words of the user's that share a message with tool results count as the latest too.
        searches = (alone, reversed(alone), reversed(indexes))
        found = {next(filter(self._is_users, search), None) for search in searches}
        self._from_user = sorted(index for index in found if index is not None)

    def before(self, keep_from: int) -> tuple[int, ...]:
        pinned = [index for index in self._from_user if index < keep_from]
        left = self.allowance - sum(map(self._tokens, pinned))
        for index in reversed(range(history_start(self._entries), keep_from)):
            entry = self._entries[index]
            # One that declares a tool stays whatever it costs, if it can stand alone.
            declares = entry.pinned and not (entry.calls or entry.results) and index not in pinned
            if declares or (entry.role is Role.SYSTEM and self._tokens(index) <= left):
                pinned.append(index)
                left -= self._tokens(index)
        return tuple(sorted(pinned))

    def tokens_before(self, keep_from: int) -> int:
        """What the user's pinned messages will take, once they are shortened."""
        whole = sum(self._tokens(index) for index in self._from_user if index < keep_from)
        return min(whole, self.allowance)

    def sizes(self, keep_from: int, allowance: int) -> list[tuple[int, int, int]]:
        """For each pinned message of the user's: its index, its tokens, and how many may stay."""
        sizes = {index: self._tokens(index) for index in self._from_user if index < keep_from}
        cap = fair_cap(list(sizes.values()), allowance)
        return [(index, size, cap) for index, size in sizes.items()]

    def earlier_summary(self, keep_from: int) -> str:
        """A summary that an earlier fitting wrote outlives the turns that are dropped."""
        from_user = (i for i in range(keep_from) if self._entries[i].role is Role.USER)
        own = (self._own_text(i) for i in from_user if not self._entries[i].results)
        return texts.summary_in(next((text for text in own if text.startswith(texts.MARK)), ""))

    def _is_users(self, index: int) -> bool:
        entry = self._entries[index]
        if entry.role is not Role.USER or entry.superseded:
            return False
        text = self._own_text(index)
        return not text.startswith(texts.MARK) and bool(text.strip() or not entry.results)

    def _tokens(self, index: int) -> int:
        entry = self._entries[index]
        return self._scaled(max(0, entry.tokens - sum(tokens for _, tokens in entry.results)))
