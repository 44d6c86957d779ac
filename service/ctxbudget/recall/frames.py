"""The tags that a harness puts around text."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

_OPENING = re.compile(r"\s*<([A-Za-z][\w:.-]{0,63})(?:\s[^<>]{0,500})?>")
# Text of more elements than this in a row is a document, and its first ones say enough.
_MOST_ELEMENTS = 64


class Element(NamedTuple):
    tag: int  # a hash of its name, and never 0
    start: int
    end: int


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
    ending = re.search(r"</([A-Za-z][\w:.-]{0,63})>$", text.rstrip()[-70:])
    start = text.rfind(f"\n<{ending[1]}") if ending else -1
    return Element(tag_number(ending[1]), start, len(text)) if ending and start >= 0 else None


def frame_of(text: str) -> int:
    """The first tag of a text that has no word outside tags. Otherwise 0."""
    elements = list(leading_elements(text))
    whole = elements and (len(elements) == _MOST_ELEMENTS or not text[elements[-1].end :].strip())
    return elements[0].tag if whole else 0
