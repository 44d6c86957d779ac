"""Ranks the passages of a history by BM25, which SQLite's full-text search works out.

The index is made for one query and thrown away. For a long history it holds only a shortlist: the
passages with the query's rarest terms, and an even sample of all, from which BM25 learns what is
common. A passage also gains from its neighbours, as an answer seldom repeats its question's words.
"""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from ctxbudget.core.fitting.refs import Quote
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.skims import Outline
from ctxbudget.recall.terms import Terms

LONGEST_QUERY = 2_000
_MOST_TERMS = 64
# A history with more characters of terms than this is shortlisted.
_WHOLE_INDEX = 150_000
_SHORTLIST, _SAMPLE, _MOST_SCANS = 120, 150, 6
_BEST = 60
_NEIGHBOUR_SHARE = 0.4
# The share of the passages that may hold a rare term.
_RARE = 0.1
# BM25 takes a rare word for a telling one, but these are rare only because questions are.
_ASKING = re.compile(
    r"""(?<![\w./-])(?:what|when|where|which|who|whom|whose|why|how|do|does|did|is|are|was|were|be
    |been|has|have|had|can|could|would|should|will|i|me|my|you|your|we|our|he|his|she|her|they|their
    |it|its|this|that|a|an|the|of|to|in|on|at|for|with|about|and|or|s|t)(?![\w/-]|\.\w)""",
    re.IGNORECASE | re.VERBOSE,
)


class Hit(NamedTuple):
    number: int  # among the passages that were searched
    place: Place
    quote: Quote
    terms: str
    score: float


def query_terms(query: str) -> list[str]:
    query, terms = query[:LONGEST_QUERY], Terms()
    words = _ASKING.sub(" ", query).split()
    found = [term for word in words for term in terms.of(word).split()]
    return list(dict.fromkeys(found))[:_MOST_TERMS]


class Passages:
    """Those passages of a history whose texts are `wanted`."""

    def __init__(self, history: TextHistory, wanted: Callable[[int, int, Outline], bool]) -> None:
        self._history = history
        self._terms: list[str] = []
        # For each text, its place and the number of its first passage.
        self._places = [
            (message, part)
            for message, skim in enumerate(history.skims)
            for part, outline in enumerate(skim.outlines)
            if outline.ends and wanted(message, part, outline)
        ]
        self._firsts: list[int] = []
        messages = list(dict.fromkeys(message for message, _ in self._places))
        terms = dict(zip(messages, history.terms(messages), strict=True))
        for message, part in self._places:
            self._firsts.append(len(self._terms))
            self._terms += terms[message].of_parts[part]

    def search(self, terms: Sequence[str]) -> list[Hit]:
        """The best first and, among equals, the newest."""
        if not terms or not self._terms:
            return []
        own = _bm25({number: self._terms[number] for number in self._shortlist(terms)}, terms)
        scores = dict(own)
        for number, score in own.items():
            for neighbour in (number - 1, number + 1):
                if 0 <= neighbour < len(self._terms):
                    scores[neighbour] = scores.get(neighbour, 0) + score * _NEIGHBOUR_SHARE
        best = sorted(scores, key=lambda number: (-scores[number], -number))[:_BEST]
        return [self._hit(number, scores[number]) for number in best]

    def is_rare(self, term: str) -> bool:
        return len(self.holders(term)) <= max(2, len(self._terms) * _RARE)

    def holders(self, term: str) -> list[int]:
        checkpoint()
        # Looking for one character is several times faster than looking for two.
        first = term[0]
        return [n for n, each in enumerate(self._terms) if first in each and term in each]

    def _shortlist(self, terms: Sequence[str]) -> Sequence[int]:
        passages = self._terms
        if sum(map(len, passages)) <= _WHOLE_INDEX:
            return range(len(passages))
        sample = range(0, len(passages), len(passages) // _SAMPLE + 1)
        sampled = "".join(passages[number] for number in sample)
        merits: dict[int, float] = {}
        scans = 0
        for term in sorted(terms, key=sampled.count):
            holders = self.holders(term)
            for number in holders:
                merits[number] = merits.get(number, 0) + 1 / len(holders)
            scans += bool(holders)
            if scans == _MOST_SCANS:
                break
        best = sorted(merits, key=lambda number: (-merits[number], -number))[:_SHORTLIST]
        return sorted({*sample, *best})

    def _hit(self, number: int, score: float) -> Hit:
        text = bisect_right(self._firsts, number) - 1
        place, nth = Place(*self._places[text]), number - self._firsts[text]
        outline = self._history.outline(place)
        start = outline.ends[nth - 1] if nth else 0
        quote = Quote(outline.digest, start, outline.ends[nth], outline.source, place.message)
        return Hit(number, place, quote, self._terms[number], score)


def _bm25(passages: dict[int, str], terms: Sequence[str]) -> dict[int, float]:
    checkpoint()
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE passages USING fts5(terms, content='', tokenize=ascii)")
        index.executemany("INSERT INTO passages(rowid, terms) VALUES (?, ?)", passages.items())
        found = index.execute(
            "SELECT rowid, -bm25(passages) FROM passages(?) ORDER BY rank, rowid DESC LIMIT ?",
            (" OR ".join(terms), _BEST),
        )
        return dict(found)
