"""What is cached of a message: an outline of each of its texts, and the terms of their passages.

Each depends on its own message alone, and holds none of its words. Every cut needs the outlines.
The terms cost ten times as much, so they wait for a search, or for a cut that lists the tool.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from ctxbudget.core.fitting.refs import Source, digest_of
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.recall.frames import (
    Element,
    Tagged,
    frame_of,
    joined_to_the_end,
    outer_tag_of,
    tagged,
)
from ctxbudget.recall.parts import Part, readable
from ctxbudget.recall.terms import Terms
from ctxbudget.recall.tools import Purpose, purpose_of

# Long enough for a turn of a chat or a few lines of code, and short enough that several fit.
PASSAGE_LENGTH = 480
# Where a passage may end, best first.
_ENDS = ("\n", "\\n", ". ", "。", "? ", "! ", " ", ",", "，", '"')  # noqa: RUF001
# CPython's memory for the objects of an entry, beside the characters of its terms.
_ENTRY_BYTES, _OUTLINE_BYTES, _END_BYTES, _PASSAGE_BYTES = 400, 260, 40, 130


class Outline(Struct, frozen=True, gc=False):
    source: Source
    digest: bytes
    ends: tuple[int, ...]  # of its passages
    frame: int = 0  # of a user's text that is wholly inside tags: a hash of the first one's name
    purpose: Purpose = Purpose.OTHER  # of a call
    call_id: str = ""
    outer_tag: int = 0  # of a user's text that begins and ends with tags
    tagged: tuple[Tagged, ...] = ()  # all of a text with a frame, or what ends a result

    @property
    def length(self) -> int:
        return self.ends[-1] if self.ends else 0


class Skim(Struct, frozen=True, gc=False):
    outlines: tuple[Outline, ...]

    def size(self) -> int:
        return _ENTRY_BYTES + sum(
            _OUTLINE_BYTES * (1 + len(each.tagged))
            + len(each.call_id)
            + _END_BYTES * len(each.ends)
            for each in self.outlines
        )


class PassageTerms(Struct, frozen=True, gc=False):
    of_parts: tuple[tuple[str, ...], ...]  # for each passage of each part

    def size(self) -> int:
        passages = (each for part in self.of_parts for each in part)
        return _ENTRY_BYTES + sum(_PASSAGE_BYTES + 2 * len(each) for each in passages)


def skim(parts: Sequence[Part]) -> Skim:
    return Skim(tuple(map(_outline, parts)))


def _outline(part: Part) -> Outline:
    checkpoint()
    text, frame, outer_tag, in_tags = part.text, 0, 0, list[Tagged]()
    if part.source is Source.USER:
        frame, outer_tag = frame_of(text), outer_tag_of(text)
        in_tags = [tagged(text, Element(frame, 0, len(text)))] if frame else []
    elif part.source is Source.RESULT:
        in_tags = joined_to_the_end(text)
    return Outline(
        source=part.source,
        digest=digest_of(text),
        ends=tuple(_passage_ends(text)),
        frame=frame,
        purpose=purpose_of(part) if part.source is Source.CALL else Purpose.OTHER,
        call_id=part.call_id,
        outer_tag=outer_tag,
        tagged=tuple(in_tags),
    )


def passage_terms(parts: Sequence[Part], skimmed: Skim, terms: Terms) -> PassageTerms:
    def of_passages(part: Part, outline: Outline) -> Iterator[str]:
        for start, end in pairwise((0, *outline.ends)):
            checkpoint()
            yield terms.of(readable(part.text, start, end))

    return PassageTerms(tuple(map(tuple, map(of_passages, parts, skimmed.outlines))))


def _passage_ends(text: str) -> Iterator[int]:
    start = 0
    while len(text) - start > PASSAGE_LENGTH:
        start = break_before(text, start + PASSAGE_LENGTH // 2, start + PASSAGE_LENGTH)
        yield start
    if text and not text.isspace():
        yield len(text)


def break_before(text: str, earliest: int, latest: int) -> int:
    """The best place between two offsets at which to end a stretch of `text`."""
    for ending in _ENDS:
        if (at := text.rfind(ending, earliest, latest)) >= 0:
            return at + len(ending)
    return latest
