"""The state of a fitting between two rounds. The caller carries it, so it comes back untrusted."""

from enum import Enum, auto
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from ctxbudget.core.errors import InvalidInputError, StaleTicketError
from ctxbudget.core.fitting.edits import (
    Edits,
    EnumNumber,
    MessageEdit,
    Remedy,
    RemedyKind,
    Replacement,
    Step,
    with_remedy,
)
from ctxbudget.core.stored.envelope import LaterFormatError, UnreadableError, unwrap
from ctxbudget.core.usage import Count, FailureKind

MAX_SUMMARY_CALLS = 64
MAX_FAILURES = 3
# After a summary call was itself too large, the next may be this share of its size.
RETREAT = 0.6


class Position(Struct, frozen=True, array_like=True, order=True):
    """A place in the history: a message, and a character of its transcript."""

    message: Count = 0
    character: Count = 0


class Pending(Struct, frozen=True, array_like=True):
    """A summary that is being written, one call after another."""

    replacement: Replacement  # with the summary so far
    # Pinned messages that are too large are shortened only then, as the summariser should see them.
    shortened: dict[int, MessageEdit]
    cause: EnumNumber
    summarized_to: Position
    # What the call that is under way covers, its size, and the ticket that it was priced under.
    asked_to: Position = Position()
    asked_tokens: Count = 0
    ticket: bytes = b""


class Progress(Struct, frozen=True, array_like=True):
    request_digest: bytes
    edits: Edits = Edits()
    remedies: Annotated[tuple[Remedy, ...], Meta(max_length=len(RemedyKind))] = ()
    pending: Pending | None = None
    calls: Count = 0
    failures: Count = 0  # in a row
    # Once a call has failed, the history is quoted in a plain message, which every model takes.
    quoting: bool = False
    largest_call: Count | None = None  # in tokens, once a call was too large

    @property
    def may_summarize(self) -> bool:
        return self.calls < MAX_SUMMARY_CALLS and self.failures < MAX_FAILURES


class Setback(Enum):
    """Why a summary call gave no summary."""

    TOO_LARGE = auto()
    UNUSABLE = auto()  # an empty answer, a tool call, or a refusal of the request's form
    OUTAGE = auto()
    LOCKED_OUT = auto()  # a key, a balance or a rate limit


def setback_of(kind: FailureKind, status: int) -> Setback:
    """`status` is the HTTP status of the summary call, or 0 where it got none."""
    if kind is FailureKind.RATE_LIMIT or status in (401, 402, 403):
        return Setback.LOCKED_OUT
    if kind not in (FailureKind.OTHER, FailureKind.THINKING_REFUSED):
        return Setback.TOO_LARGE
    return Setback.OUTAGE if status in (0, 408) or status >= 500 else Setback.UNUSABLE


def begin_summary(progress: Progress, edits: Edits, cause: int, history_start: int) -> Progress:
    """A second, deeper summary of one fitting goes on from where the first ended."""
    assert edits.replacement
    earlier = progress.edits.replacement
    start = Position(earlier.keep_from if earlier else history_start)
    return replace(progress, pending=Pending(edits.replacement, edits.messages, cause, start))


def conclude(
    progress: Progress, pending: Pending, history_start: int
) -> tuple[Progress, Step | None]:
    """The step that puts the summary in. None where there is none, so that others are chosen."""
    progress, replacement = replace(progress, pending=None), pending.replacement
    if not replacement.summary:
        return progress, None
    if (left_out := replacement.keep_from - pending.summarized_to.message) > 0:
        replacement = replace(replacement, dropped=True)
        dropped = Remedy(RemedyKind.TURNS_DROPPED, pending.cause, 0, left_out)
        progress = replace(progress, remedies=with_remedy(progress.remedies, dropped))
    edits = replace(progress.edits.with_messages(pending.shortened), replacement=replacement)
    return progress, Step(
        RemedyKind.SUMMARIZED, edits, max(0, replacement.keep_from - history_start)
    )


def after_summary(progress: Progress, pending: Pending, summary: str) -> Progress:
    replacement = replace(pending.replacement, summary=summary)
    pending = replace(pending, replacement=replacement, summarized_to=pending.asked_to)
    return replace(progress, pending=pending, failures=0)


def after_setback(progress: Progress, pending: Pending, setback: Setback) -> Progress:
    """The same part of the history is asked for again, so none of it is lost."""
    if setback is Setback.TOO_LARGE:
        return replace(
            progress, quoting=True, largest_call=max(1, int(pending.asked_tokens * RETREAT))
        )
    return replace(progress, quoting=True, failures=min(progress.failures, MAX_FAILURES) + 1)


_DECODER = Decoder(Progress)
_START_AGAIN = "call Fit without a continuation to start again"


def open_continuation(continuation: bytes, request_digest: bytes, messages: int) -> Progress:
    """Raises InvalidInputError unless it is sound and was issued for this very request."""
    try:
        progress = unwrap(continuation, _DECODER)
    except LaterFormatError:
        raise StaleTicketError(f"continuation: from a later release; {_START_AGAIN}") from None
    except UnreadableError:
        raise InvalidInputError("continuation", f"garbled; {_START_AGAIN}") from None
    if progress.request_digest != request_digest:
        cause = f"issued for another session, generation or prompt; {_START_AGAIN}"
        raise InvalidInputError("continuation", cause)
    pending = progress.pending
    if pending is None or not _within(progress, pending, messages):
        raise InvalidInputError("continuation", f"garbled; {_START_AGAIN}")
    return progress


def _within(progress: Progress, pending: Pending, messages: int) -> bool:
    replacements = (pending.replacement, progress.edits.replacement)
    return all(
        each.keep_from <= messages
        and len(set(each.pinned)) == len(each.pinned)
        and all(index < each.keep_from for index in each.pinned)
        for each in replacements
        if each
    )
