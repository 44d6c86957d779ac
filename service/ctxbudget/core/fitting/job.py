"""A summary that is being written.

The history to cover is a row of parts. Each is either text still to be read, or a summary. A call
takes a run of parts and gives one summary in their place, and the job is finished when one summary
is left. So an earlier summary, the gaps that a provisional cut left, the parts of a long history
and their merging are all one mechanism, and a job can be stored and taken up after any call.
"""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxbudget.core.fitting.edits import Edits, EnumNumber, Span, are_in_order, joined
from ctxbudget.core.fitting.forms import Form
from ctxbudget.core.usage import Count, Positive

# After this many calls, the history that is still unread is left out: the oldest, as it goes last.
MAX_READING_CALLS = 64
MAX_CALLS = 96
MOST_AT_ONCE = 8


class Position(Struct, frozen=True, array_like=True, order=True):
    """A place in the history: a message, and a character of its transcript."""

    message: Count = 0
    character: Count = 0


class Part(Struct, frozen=True, array_like=True):
    start: Position
    end: Position
    summary: str = ""  # empty while it is unread

    @property
    def span(self) -> Span:
        """The messages that it touches."""
        return self.start.message, self.end.message + (self.end.character > 0)


class Call(Struct, frozen=True, array_like=True):
    """A call that is under way, for the parts from `first` up to `end`."""

    first: Count
    end: Count
    tokens: Count
    ticket: bytes
    model: str


class Job(Struct, frozen=True, array_like=True):
    keep_from: Count
    cause: EnumNumber
    summary_tokens: Positive
    parts: Annotated[tuple[Part, ...], Meta(max_length=4 * MAX_CALLS)]
    gaps: tuple[Span, ...] = ()  # given up on
    form: Form | None = None  # None until one is chosen
    form_was_refused: bool = False
    more_output: bool = False  # an answer ran out of room
    largest_call: Count | None = None  # in tokens, once a call was too large
    at_once: Annotated[int, Meta(ge=1, le=MOST_AT_ONCE)] = MOST_AT_ONCE
    calls: Count = 0
    summaries: Count = 0  # the calls that gave one
    failures: Count = 0  # rounds in a row in which none did
    # How often it was put off, and the length of history from which it may be tried again.
    pauses: Count = 0
    retry_from: Count = 0
    abandoned: bool = False  # its caller could not stay for it

    @property
    def summary(self) -> str:
        """Empty until the job is finished."""
        return self.parts[0].summary if len(self.parts) == 1 else ""

    def is_within(self, count: int) -> bool:
        unread = [(each.start.message, each.end.message) for each in self.parts if not each.summary]
        return (
            self.keep_from == count
            and bool(self.parts)
            and are_in_order(unread, count)
            and are_in_order(self.gaps, count)
            and all(part.span[1] <= count for part in self.parts)
        )


def first_parts(edits: Edits, history_start: int, keep_from: int) -> tuple[Part, ...]:
    """What a summary up to `keep_from` must take in, given what these edits have cut already."""
    earlier = edits.replacement
    if earlier is None:
        return (Part(Position(history_start), Position(keep_from)),)
    spans = joined((*earlier.gaps, (earlier.keep_from, keep_from)))
    parts = [Part(Position(start), Position(end)) for start, end in spans]
    if earlier.summary:
        # It stands behind a gap at the very start, and before all others.
        place = int(len(parts) > 1 and parts[0].start.message == history_start)
        nowhere = Position(earlier.keep_from)
        parts.insert(place, Part(nowhere, nowhere, earlier.summary))
    return tuple(parts)


def with_summaries(job: Job, summaries: Sequence[tuple[Call, str]]) -> Job:
    parts = list(job.parts)
    for call, summary in sorted(summaries, key=lambda each: each[0].first, reverse=True):
        run = parts[call.first : call.end]
        start, end = min(each.start for each in run), max(each.end for each in run)
        parts[call.first : call.end] = [Part(start, end, summary)]
    return replace(job, parts=tuple(parts), summaries=job.summaries + len(summaries))


def without_parts(job: Job, places: Sequence[int]) -> Job:
    """Gives up on these unread parts. The next summary tries them again."""
    gaps = joined((*job.gaps, *(job.parts[place].span for place in places)))
    parts = tuple(part for place, part in enumerate(job.parts) if place not in places)
    return replace(job, parts=parts, gaps=gaps)
