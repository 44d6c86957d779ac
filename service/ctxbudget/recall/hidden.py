"""Which of the history a request no longer shows."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from ctxbudget.core.fitting.refs import Quote
from ctxbudget.recall.history import Place, TextHistory


class Hidden(NamedTuple):
    cut: range  # the messages that a note stands for
    edited: Collection[int]  # those that were shortened or blanked
    # The texts of an edited message as it is sent.
    sent_texts: Callable[[int], list[str]]

    def touches(self, message: int) -> bool:
        return message in self.cut or message in self.edited

    def hides(self, history: TextHistory, place: Place, quote: Quote) -> bool:
        if place.message in self.cut:
            return True
        if place.message not in self.edited:
            return False
        text = history.part(place).text[quote.start : quote.end].strip()
        return not any(text in sent for sent in self.sent_texts(place.message))
