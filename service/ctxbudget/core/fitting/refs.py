"""How a place in the history is named.

A text is named by a digest of its own characters, and a place in it by an offset. So a ref needs no
storage, means the same in every process, and outlives the loss of the messages before it. It
opens nothing by itself: it is only ever looked up in the history that came with it.
"""

import re
from enum import IntEnum
from hashlib import blake2b
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from ctxbudget.core.usage import Count

# The ref of the first text that was cut, whichever that is by now.
START = "start"

_DIGEST_BYTES = 12
# A model must copy a ref, so it shows only the start of the digest.
_SHOWN_BYTES = 5
_REF = re.compile(r"\b([0-9a-f]{10})(?:-([0-9]{1,10}))?(?![\w-])")


class Source(IntEnum):
    """Whose a text is."""

    USER = 1
    ASSISTANT = 2
    CALL = 3  # the arguments of a tool call
    RESULT = 4
    SYSTEM = 5


class Quote(Struct, frozen=True, array_like=True):
    """A stretch of a text of the history. A view keeps these, and never the words."""

    digest: Annotated[bytes, Meta(max_length=_DIGEST_BYTES)]
    start: Count
    end: Count
    source: Source
    message: Count  # the index that its message had when it was quoted


class Ref(NamedTuple):
    digest_start: bytes
    offset: int


def digest_of(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES).digest()


def write_ref(digest: bytes, offset: int = 0) -> str:
    return f"{digest[:_SHOWN_BYTES].hex()}-{offset}"


def read_ref(text: str) -> Ref | None:
    """Models copy a ref with the words and quotes around it, so it may stand anywhere in `text`."""
    found = _REF.search(text.lower())
    return Ref(bytes.fromhex(found[1]), int(found[2] or 0)) if found else None
