"""Chooses passages for a message that the user has just typed, where the model has no recall tool.

They come only from what the user and the assistant said. Once added they stay until the next cut,
which they bring nearer, so a message gets some only where it seems to refer to what was cut: its
best passage holds a good part of its words, not all of which are common, and nothing that is still
shown matches far better.
"""

import re
from collections.abc import Collection, Sequence

from ctxbudget.core.fitting.kept import Outcome, Recalled
from ctxbudget.core.fitting.refs import Quote, Source
from ctxbudget.recall import quoting
from ctxbudget.recall.allowances import Counter
from ctxbudget.recall.hidden import Hidden
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.search import LONGEST_QUERY, Hit, Passages, query_terms
from ctxbudget.recall.skims import Outline
from ctxbudget.recall.typed import Typed

_HEADING_TOKENS = 25
# The share of a message's terms that one of its best passages must hold.
_COVERED = 0.3
# A passage that scores less than this share of the best, shown or not, is left out.
_WORTH_SHOWING = 0.35
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？\n])")  # noqa: RUF001
_QUESTION_MARKS = ("?", "？", "؟")  # noqa: RUF001


def just_typed(history: TextHistory, typed: Typed) -> list[Place]:
    """The user's texts that the assistant has yet to read."""
    end = len(history)
    while end and all(
        outline.source not in (Source.ASSISTANT, Source.CALL)
        for outline in history.skims[end - 1].outlines
    ):
        end -= 1
    return [place for place in typed.places if place.message >= end]


def remind(
    history: TextHistory,
    typed: Typed,
    hidden: Hidden,
    *,
    whole_in_note: Collection[int],
    recalled_before: Sequence[Quote],
    tokens: int,
    count: Counter,
) -> Recalled:
    new = just_typed(history, typed)
    message = "\n".join(typed.words_in(history.part(place).text) for place in new)
    # A long message is mostly something pasted, and what it asks stands at one of its ends.
    if len(message) > LONGEST_QUERY:
        message = f"{message[-LONGEST_QUERY // 2 :]}\n{message[: LONGEST_QUERY // 2]}"
    users = set(typed.places).difference(new)

    def is_speech(message: int, part: int, outline: Outline) -> bool:
        return outline.source is Source.ASSISTANT or (message, part) in users

    def is_missing(hit: Hit) -> bool:
        digest, start = hit.quote.digest, hit.quote.start
        again = any(q.digest == digest and q.start <= start < q.end for q in recalled_before)
        if again or hit.place.message in whole_in_note:
            return False
        return hidden.hides(history, hit.place, hit.quote)

    passages = Passages(history, is_speech)
    hits = _telling(passages, _questions(message)) or _telling(passages, message)

    chosen: dict[str, tuple[Place, Quote]] = {}
    tokens -= _HEADING_TOKENS
    for hit in filter(is_missing, hits):
        size = count(quoting.reminder_line(history, hit.place, hit.quote)) + 1
        if size <= tokens and hit.terms not in chosen and _all_typed(history, typed, hit):
            chosen[hit.terms], tokens = (hit.place, hit.quote), tokens - size
    return Recalled(Outcome.FOUND if chosen else Outcome.NOTHING, quoting.joined(chosen.values()))


def _questions(message: str) -> str:
    sentences = (sentence.strip() for sentence in _SENTENCE_END.split(message))
    return " ".join(sentence for sentence in sentences if sentence.endswith(_QUESTION_MARKS))


def _telling(passages: Passages, query: str) -> list[Hit]:
    terms = query_terms(query)
    hits = passages.search(terms)
    known = [term for term in terms if any(term in hit.terms for hit in hits)]
    covered = max((sum(term in hit.terms for term in known) for hit in hits[:5]), default=0)
    if not covered or covered < len(known) * _COVERED or not any(map(passages.is_rare, known)):
        return []
    return [hit for hit in hits if hit.score >= hits[0].score * _WORTH_SHOWING]


def _all_typed(history: TextHistory, typed: Typed, hit: Hit) -> bool:
    """A passage of a user's message may hold what the harness joined to it."""
    if hit.quote.source is not Source.USER:
        return True
    text = history.part(hit.place).text
    return text[hit.quote.start : hit.quote.end].strip() in typed.words_in(text)
