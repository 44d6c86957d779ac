"""Answers the calls of the recall tool with which a history ends."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ctxbudget.core.fitting.kept import MOST_QUOTES, MOST_RECALLS, Outcome, Recalled
from ctxbudget.core.fitting.refs import START, Quote, Source, read_ref
from ctxbudget.recall import quoting
from ctxbudget.recall.allowances import Counter, most_that_fit
from ctxbudget.recall.hidden import Hidden
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.parts import Part, arguments_of, readable
from ctxbudget.recall.search import LONGEST_QUERY, Hit, Passages, query_terms
from ctxbudget.recall.skims import Outline, break_before
from ctxbudget.recall.terms import Terms
from ctxbudget.recall.tools import Purpose, is_recall

_HEADING_TOKENS = 35
# However little room there is, a passage that was found shows this many characters.
_SHORTEST_QUOTE = 160
# A passage that scores less than this share of the best is not worth its tokens.
_WORTH_SHOWING = 0.3
# Models that must fill every argument write these for one that they do not use.
_NO_VALUE = ("", "null", "none")


class Asked(NamedTuple):
    result: Place
    call: Part


def open_calls(history: TextHistory) -> list[Asked]:
    """The calls of the recall tool whose results the model has yet to read."""
    results: list[Place] = []
    first = len(history)
    while first and not _speaks(history.parts(first - 1)):
        first -= 1
        parts = enumerate(history.parts(first))
        results[:0] = [Place(first, n) for n, part in parts if part.source is Source.RESULT]
    calls = (part for part in _last_turn(history, first) if part.source is Source.CALL)
    if not any(is_recall(call.tool) for call in calls):
        return []
    asked: dict[Place, Asked] = {}
    for result in results:
        call = history.call_of(result)
        if call and is_recall(history.part(call).tool):
            asked.setdefault(call, Asked(result, history.part(call)))
    return list(asked.values())[:MOST_RECALLS]


def _speaks(parts: tuple[Part, ...]) -> bool:
    return any(part.source in (Source.ASSISTANT, Source.CALL) for part in parts)


def _last_turn(history: TextHistory, end: int) -> Iterator[Part]:
    for message in reversed(range(end)):
        parts = history.parts(message)
        if parts and not _speaks(parts):
            return
        yield from parts


class Answerer:
    def __init__(
        self, history: TextHistory, hidden: Hidden, count: Counter, note_id: str = ""
    ) -> None:
        self._history, self._hidden, self._count = history, hidden, count
        self._note_id = note_id

    def answer(self, asked: Asked, tokens: int) -> Recalled:
        outcome, quotes = self._look(asked.call, tokens - _HEADING_TOKENS)
        return Recalled(outcome, quotes, quoting.answering(self._history, asked.result))

    def _look(self, call: Part, tokens: int) -> tuple[Outcome, tuple[Quote, ...]]:
        query, ref = _argument(call, "query"), _argument(call, "ref")
        if not (query or ref):
            return Outcome.BAD_ARGUMENTS, ()
        if query and ref.lower() == START:
            ref = ""  # a model that fills every argument has no other ref to give
        # A ref that was given as the query is still a ref.
        if not ref and (("-" in query and " " not in query) or self._names_the_note(query)):
            ref = query
        if start := self._resolve(ref):
            quotes = self._read_on(*start, tokens)
            return Outcome.FOUND if quotes else Outcome.NO_MORE, quotes
        if not query:
            return Outcome.WRONG_REF, ()
        quotes = self._search(query, tokens)
        return Outcome.FOUND if quotes else Outcome.NOTHING, quotes

    def _resolve(self, ref: str) -> tuple[Place, int] | None:
        history = self._history
        if ref.strip('"').lower() == START or self._names_the_note(ref):
            hidden = (
                place for place, _ in history.outlines() if self._hidden.touches(place.message)
            )
            place = next(hidden, None)
            return (place, 0) if place else None
        named = read_ref(ref)
        place = history.find(named.digest_start) if named else None
        if named and place and named.offset <= len(history.part(place).text):
            return place, named.offset
        return None

    def _names_the_note(self, text: str) -> bool:
        """With or without the word before the id, and the marks around it."""
        words = re.findall(r"\w+", text.lower())
        return words in ([self._note_id], ["note", self._note_id])

    def _search(self, query: str, tokens: int) -> tuple[Quote, ...]:
        history, hidden = self._history, self._hidden
        recalls: set[str] = set()

        def wanted(message: int, _: int, outline: Outline) -> bool:
            if outline.purpose is Purpose.RECALL:
                recalls.add(outline.call_id)
            elif outline.source is Source.CALL:
                recalls.discard(outline.call_id)  # some servers use an id again
            return outline.call_id not in recalls and hidden.touches(message)

        terms = query_terms(query) or Terms().of(query).split()[:8]
        hits = Passages(history, wanted).search(terms)
        hits = [hit for hit in hits if hidden.hides(history, hit.place, hit.quote)]
        exact = [hit for hit in hits if self._holds(hit, query, terms)]
        hits = exact + [hit for hit in hits if hit.score >= hits[0].score * _WORTH_SHOWING]

        chosen: dict[str, tuple[Place, Quote]] = {}
        for hit in hits:
            # A file that was read three times is shown once.
            if hit.terms in chosen:
                continue
            size = self._size(hit.place, hit.quote)
            if size > tokens:
                if not chosen:
                    return (self._narrowed(hit, query, tokens),)
                break
            chosen[hit.terms], tokens = (hit.place, hit.quote), tokens - size
        return quoting.joined(chosen.values())

    def _holds(self, hit: Hit, query: str, terms: list[str]) -> bool:
        """Whether the passage has the query as it was written."""
        if sum(term in hit.terms for term in terms) * 2 < len(terms):
            return False
        text = readable(self._history.part(hit.place).text, hit.quote.start, hit.quote.end)
        return query.strip("\"'`") in text

    def _narrowed(self, hit: Hit, query: str, tokens: int) -> Quote:
        """As much as fits of a passage, from a little before the query's longest word in it."""
        quote = hit.quote
        text = self._history.part(hit.place).text[quote.start : quote.end].lower()
        words = sorted(query.lower().split(), key=len, reverse=True)
        at = next((text.find(word) for word in words if word in text), 0)
        quote = replace(quote, start=quote.start + max(0, at - _SHORTEST_QUOTE // 4))
        return self._as_much_as_fits(hit.place, quote, tokens)

    def _read_on(self, start: Place, first_offset: int, tokens: int) -> tuple[Quote, ...]:
        quotes: list[Quote] = []
        for place in self._texts_from(start):
            outline, text = self._history.outline(place), self._history.part(place).text
            offset = first_offset if place == start else 0
            if not text[offset:].strip():
                continue
            rest = Quote(outline.digest, offset, len(text), outline.source, place.message)
            quote = self._as_much_as_fits(place, rest, tokens)
            tokens -= self._size(place, quote)
            if tokens >= 0 or not quotes:
                quotes.append(quote)
            if tokens <= 0 or quote != rest or len(quotes) == MOST_QUOTES:
                break
        return tuple(quotes)

    def _texts_from(self, start: Place) -> Iterator[Place]:
        """This text and, in cut history, those after it.

        A ref names the first of equal texts, so reading on from a later one would go in a circle.
        """
        yield start
        if start.message not in self._hidden.cut:
            return
        seen: set[bytes] = set()
        for place, outline in self._history.outlines():
            if place > start and place.message not in self._hidden.cut:
                return
            if place > start and outline.digest not in seen:
                yield place
            seen.add(outline.digest)

    def _as_much_as_fits(self, place: Place, quote: Quote, tokens: int) -> Quote:
        def first(characters: int) -> str:
            part = replace(quote, end=quote.start + characters)
            return quoting.passage(self._history, place, part)

        whole = quote.end - quote.start
        length = max(
            most_that_fit(min(whole, quoting.LONGEST_QUOTE), first, tokens, self._count),
            _SHORTEST_QUOTE,
        )
        if length >= whole:
            return quote
        end = quote.start + length
        return replace(
            quote, end=break_before(self._history.part(place).text, end - length // 4, end)
        )

    def _size(self, place: Place, quote: Quote) -> int:
        return self._count(quoting.passage(self._history, place, quote)) + 1


def _argument(call: Part, name: str) -> str:
    arguments = arguments_of(call)
    value = arguments.get(name) if isinstance(arguments, dict) else None
    if not isinstance(value, str) or value.strip().lower() in _NO_VALUE:
        return ""
    return value.strip()[:LONGEST_QUERY]
