"""The tags that a harness puts around text."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

_OPENING = re.compile(r"\s*<([A-Za-z][\w:.-]{0,63})(?:\s[^<>]{0,500})?>")
# Text of more elements than this in a row is a document, and its first ones say enough.
_MOST_ELEMENTS = 64
MOST_JOINED = 8  # of those that a harness joins to the end of another text
_OPENING_BYTES = 32
_CLOSING_AT_THE_END = re.compile(r"</([A-Za-z][\w:.-]{0,63})>$")


class Element(NamedTuple):
    tag: int  # a hash of its name, and never 0
    start: int
    end: int


class Tagged(NamedTuple):
    """An element, or several in a row, by its first tag."""

    start: int
    end: int
    tag: int
    wording: int  # a hash of its text without the digits
    kind: int  # the same of its tag and first words alone


def tag_number(name: str) -> int:
    return crc32(name.encode()) | 1


def leading_elements(text: str) -> Iterator[Element]:
    """The whole elements with which a text begins, such as `<reminder>...</reminder>`."""
    at = 0
    for _ in range(_MOST_ELEMENTS):
        opening = _OPENING.match(text, at)
        if not opening or (at := text.find(closing := f"</{opening[1]}>", opening.end())) < 0:
            return
        at += len(closing)
        yield Element(tag_number(opening[1]), opening.start(), at)


def last_element(text: str) -> Element | None:
    """The element with which a text ends, if it begins a line."""
    name = _closing_tag_of(text)
    start = text.rfind(f"\n<{name}") if name else -1
    return Element(tag_number(name), start, len(text)) if start >= 0 else None


def _closing_tag_of(text: str) -> str:
    """The name of the tag with which a text ends, if any."""
    ending = _CLOSING_AT_THE_END.search(text.rstrip()[-70:])
    return ending[1] if ending else ""


def frame_of(text: str) -> int:
    """The first tag of a text that has no word outside tags. Otherwise 0."""
    elements = list(leading_elements(text))
    whole = elements and (len(elements) == _MOST_ELEMENTS or not text[elements[-1].end :].strip())
    return elements[0].tag if whole else 0


def outer_tag_of(text: str) -> int:
    """The tag that opens a text which also ends in one, whatever lies between. Otherwise 0."""
    opening = _OPENING.match(text)
    return tag_number(opening[1]) if opening and _closing_tag_of(text) else 0


def tagged(text: str, element: Element) -> Tagged:
    words = text[element.start : element.end].strip().encode(errors="replace")
    words = words.translate(None, b"0123456789")
    opening = words[: words.find(b">") + _OPENING_BYTES]
    return Tagged(element.start, element.end, element.tag, crc32(words), crc32(opening))


def joined_to_the_end(text: str) -> list[Tagged]:
    found: list[Tagged] = []
    while len(found) < MOST_JOINED and (last := last_element(text)):
        found.insert(0, tagged(text, last))
        text = text[: last.start]
    return found
