"""What a view keeps of cut history beside its summary. The `recall` package chooses it."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from ctxbudget.core.fitting.refs import Quote
from ctxbudget.core.usage import Count

MOST_QUOTES = 64
# Recalls in one step beyond these keep the harness's own result.
MOST_RECALLS = 16


class Record(NamedTuple):
    """The latest state of a plan, the text of a skill, or a notice."""

    label: str  # a later plan or skill with the same label takes its place
    text: str


class Kept(Struct, frozen=True, array_like=True):
    """The sections of a note that come from tools and from the assistant.

    They are held as text, since harnesses clear old results, and the note must not change with
    them. All of it comes from the messages that the cut covers.
    """

    records: tuple[Record, ...] = ()
    names: tuple[str, ...] = ()


class Outcome(IntEnum):
    FOUND = 1
    NOTHING = 2
    WRONG_REF = 3
    BAD_ARGUMENTS = 4
    NO_MORE = 5
    NO_ROOM = 6


class Answering(Struct, frozen=True, array_like=True):
    """Which result of a message a recall takes the place of."""

    result: bytes  # the digest of its own text
    twins_before: Count  # the message's earlier results that have the same text
    arguments: bytes  # the digest of its call's


class Recalled(Struct, frozen=True, array_like=True):
    """Passages in place of a result or, where it answers none, after the user's words."""

    outcome: Outcome
    quotes: Annotated[tuple[Quote, ...], Meta(max_length=MOST_QUOTES)] = ()
    answering: Answering | None = None


class Remembered(Struct, frozen=True, array_like=True):
    """Stored with the last decision. The proto's message of this name explains each field."""

    user_words_tokens: Count = 0
    plans_tokens: Count = 0
    names_tokens: Count = 0
    recalled_tokens: Count = 0
    recalls: Count = 0
    recalls_found: Count = 0
