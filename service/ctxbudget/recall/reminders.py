"""Chooses passages for a message that the user has just typed, where the model has no recall tool.

They come only from what the user and the assistant said. Once added they stay until the next cut,
which they bring nearer, so small talk must get none. A message gets its best matches if it is
mostly a question. One sentence that names something gets the places where that was named. Any other
must point at one place: a passage that holds much of what it says, and matches far better than the
next best.
"""

import re
from collections.abc import Collection, Iterable, Sequence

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
# The share of a message that its questions must make up.
_MOSTLY = 0.6
# A word that no more passages than this hold names one thing.
_FEW = 2
# The share of another message's terms that the best passage must hold, and how many times better it
# must match than any other but its neighbours.
_COVERED, _STANDS_OUT = 0.4, 1.5
# A passage that scores less than this share of the best, shown or not, is left out.
_WORTH_SHOWING = 0.35
# So many of the best passages bring the reply to what they ask.
_WITH_REPLY = 3
# The share of its tokens that a message gets if the request still shows all that it speaks of.
_WHERE_SHOWN = 0.5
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

    def is_shown(message: int, part: int, outline: Outline) -> bool:
        return is_speech(message, part, outline) and not hidden.touches(message)

    def is_missing(hit: Hit) -> bool:
        digest, start = hit.quote.digest, hit.quote.start
        again = any(q.digest == digest and q.start <= start < q.end for q in recalled_before)
        if again or hit.place.message in whole_in_note:
            return False
        return hidden.hides(history, hit.place, hit.quote)

    passages = Passages(history, is_speech)
    hits = _with_replies(history, _matches(passages, message))
    hits = [hit for hit in hits if hit.score >= hits[0].score * _WORTH_SHOWING]

    if hits and _covers(Passages(history, is_shown), hits, query_terms(message)):
        tokens = int(tokens * _WHERE_SHOWN)

    chosen: dict[str, tuple[Place, Quote]] = {}
    tokens -= _HEADING_TOKENS
    for hit in filter(is_missing, hits):
        size = count(quoting.reminder_line(history, hit.place, hit.quote)) + 1
        if size <= tokens and hit.terms not in chosen and _all_typed(history, typed, hit):
            chosen[hit.terms], tokens = (hit.place, hit.quote), tokens - size
    return Recalled(Outcome.FOUND if chosen else Outcome.NOTHING, quoting.joined(chosen.values()))


def _matches(passages: Passages, message: str) -> list[Hit]:
    sentences = [each.strip() for each in _SENTENCE_END.split(message) if each.strip()]
    questions = " ".join(each for each in sentences if each.endswith(_QUESTION_MARKS))
    terms = query_terms(message)
    hits = passages.search(terms)
    known = (term for term in terms if any(term in hit.terms for hit in hits))
    if len(questions) >= len(message) * _MOSTLY:
        return hits if any(map(passages.is_rare, known)) else []
    # People leave the question mark out, and ask with "remind me".
    if len(sentences) == 1 and (named := _naming(passages, known)):
        places = {hits[0].number, *named}
        return [hit for hit in hits if places & {hit.number - 1, hit.number, hit.number + 1}]
    asked = query_terms(questions)
    return _pointed_at(passages.search(asked), asked) or _pointed_at(hits, terms)


def _covers(shown: Passages, hits: list[Hit], terms: list[str]) -> bool:
    """Whether every term by which these were found is in a passage that is still shown."""
    return all(shown.holders(term) for term in terms if any(term in hit.terms for hit in hits))


def _naming(passages: Passages, terms: Iterable[str]) -> list[int]:
    """The passages that hold a term which hardly any other does."""
    holders = map(passages.holders, terms)
    return [number for each in holders if len(each) <= _FEW for number in each]


def _with_replies(history: TextHistory, hits: list[Hit]) -> list[Hit]:
    """Where one of the best passages asks something, the reply comes next, whatever its words."""
    by_number = {hit.number: hit for hit in hits}
    first: dict[int, Hit] = {}
    for hit in hits[:_WITH_REPLY]:
        first.setdefault(hit.number, hit)
        text = history.part(hit.place).text[hit.quote.start : hit.quote.end]
        reply = by_number.get(hit.number + 1)
        if reply and any(mark in text for mark in _QUESTION_MARKS):
            first.setdefault(reply.number, reply._replace(score=hit.score))
    return [*first.values(), *(hit for hit in hits if hit.number not in first)]


def _pointed_at(hits: list[Hit], terms: list[str]) -> list[Hit]:
    """The best passage and its neighbours, if that one stands out."""
    if not hits:
        return []
    best = hits[0]
    near = [hit for hit in hits if abs(hit.number - best.number) <= 1]
    held = [term for term in terms if any(term in hit.terms for hit in near)]
    if len(held) < len(terms) * _COVERED:
        return []
    others = [hit for hit in hits if hit not in near]
    return [] if others and best.score < others[0].score * _STANDS_OUT else near


def _all_typed(history: TextHistory, typed: Typed, hit: Hit) -> bool:
    """A passage of a user's message may hold what the harness joined to it."""
    if hit.quote.source is not Source.USER:
        return True
    text = history.part(hit.place).text
    return text[hit.quote.start : hit.quote.end].strip() in typed.words_in(text)
