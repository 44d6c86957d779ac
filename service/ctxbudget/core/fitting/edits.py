"""What a fitting has decided so far, and what it reports of that."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import chain
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxbudget.core.fitting.kept import MOST_RECALLS, Kept, Recalled
from ctxbudget.core.usage import MAX_TOKENS, Count

EnumNumber = Annotated[int, Meta(ge=0, le=255)]


class RemedyKind(IntEnum):
    OUTPUT_LOWERED = 1
    SHORTENED = 2
    MEDIA_REMOVED = 3
    SUMMARIZED = 4
    RESULTS_BLANKED = 5
    TURNS_DROPPED = 6
    THINKING_STRIPPED = 7
    RECALLED = 8


_SENTENCES: dict[int, str] = {
    RemedyKind.OUTPUT_LOWERED: "The output limit was lowered by {tokens:,} tokens.",
    RemedyKind.SHORTENED: "Oversized text in {messages} was cut to its head and tail{freed}.",
    RemedyKind.MEDIA_REMOVED: "Media in {messages} gave way to a note{freed}.",
    RemedyKind.SUMMARIZED: "A summary took the place of {messages}{freed}.",
    RemedyKind.RESULTS_BLANKED: "Old tool results in {messages} gave way to a note{freed}.",
    RemedyKind.TURNS_DROPPED: "The oldest history ({messages}) was dropped{freed}.",
    RemedyKind.THINKING_STRIPPED: "Signed thinking was removed from {messages}{freed}.",
    RemedyKind.RECALLED: "Passages of the removed history were put into {messages}.",
}


class Remedy(Struct, frozen=True, array_like=True):
    """Stored with the last decision. The enums are plain numbers, so that any release reads it."""

    kind: EnumNumber
    cause: EnumNumber
    tokens_freed: Count
    messages: Count
    reused: bool = False  # an earlier request of the conversation had it

    @property
    def explanation(self) -> str:
        messages = f"{self.messages:,} message{'' if self.messages == 1 else 's'}"
        freed = f", which freed {self.tokens_freed:,} tokens" if self.tokens_freed else ""
        return _SENTENCES.get(self.kind, "").format(
            tokens=self.tokens_freed, messages=messages, freed=freed
        )


Remedies = Annotated[tuple[Remedy, ...], Meta(max_length=len(RemedyKind))]
# The messages from one index up to another.
Span = tuple[Count, Count]


class LastFit(Struct, frozen=True, array_like=True):
    remedies: tuple[Remedy, ...]
    fitted_ns: int


def with_remedy(remedies: tuple[Remedy, ...], new: Remedy) -> tuple[Remedy, ...]:
    """A remedy that is applied again, more deeply, is reported once."""
    old = next((each for each in remedies if each.kind == new.kind), None)
    if old is None:
        return (*remedies, new)
    merged = new
    if not old.reused:
        freed = min(old.tokens_freed + new.tokens_freed, MAX_TOKENS)
        merged = replace(old, tokens_freed=freed, messages=max(old.messages, new.messages))
    return tuple(merged if each is old else each for each in remedies)


class MessageEdit(Struct, frozen=True, array_like=True):
    """What is done to one message. The default leaves it alone."""

    # The most characters that stay of each tool result, and of each other text.
    longest_result: Count | None = None
    longest_text: Count | None = None
    media_removed: Count = 0  # counted from the first
    blanked: bool = False
    # An answer's signed thinking and its citations refer to what stood before it.
    without_thinking: bool = False
    without_citations: bool = False
    recalled: Annotated[tuple[Recalled, ...], Meta(max_length=MOST_RECALLS)] = ()
    # Of a pinned message that also holds a harness's words: the stretch of each text, by its place
    # among the message's own, that the user typed.
    typed: dict[int, tuple[Count, Count]] = {}

    @property
    def remedies(self) -> set[RemedyKind]:
        in_effect = {
            RemedyKind.SHORTENED: self.longest_result is not None or self.longest_text is not None,
            RemedyKind.MEDIA_REMOVED: self.media_removed > 0,
            RemedyKind.RESULTS_BLANKED: self.blanked,
            RemedyKind.THINKING_STRIPPED: self.without_thinking,
            RemedyKind.RECALLED: bool(self.recalled),
        }
        return {kind for kind, applies in in_effect.items() if applies}


class Replacement(Struct, frozen=True, array_like=True):
    """One message in place of the history before `keep_from`. It repeats the user's pinned ones."""

    keep_from: Count
    pinned: tuple[Count, ...]
    summary: str = ""
    gaps: tuple[Span, ...] = ()  # in no summary yet; the next one takes them in
    # So many of the user's pinned messages, the last ones, made up the request that was under way.
    under_way: Count = 0
    kept: Kept = Kept()

    def is_within(self, count: int) -> bool:
        return (
            self.keep_from == count
            and list(self.pinned) == sorted(set(self.pinned))
            and all(index < count for index in self.pinned)
            and are_in_order(self.gaps, count)
        )


def are_in_order(spans: Sequence[Span], count: int) -> bool:
    """Whether the spans follow one another within the first `count` messages."""
    bounds = [*chain.from_iterable(spans), count]
    return bounds == sorted(bounds)


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The same messages in the fewest spans, in order."""
    fewest: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if fewest and start <= fewest[-1][1]:
            fewest[-1] = (fewest[-1][0], max(end, fewest[-1][1]))
        else:
            fewest.append((start, end))
    return tuple(fewest)


class Edits(Struct, frozen=True, array_like=True):
    """What is done to the messages. It lasts from step to step, as settings do not."""

    messages: dict[int, MessageEdit] = {}
    replacement: Replacement | None = None

    @property
    def holds_text(self) -> bool:
        """Whether it would put text into a request that the request itself does not hold."""
        return self.holds_summary or bool(self.replacement and self.replacement.kept != Kept())

    @property
    def holds_summary(self) -> bool:
        return bool(self.replacement and self.replacement.summary)

    @property
    def covered(self) -> int:
        """How many of the history's first messages these edits are of."""
        if self.replacement:
            return self.replacement.keep_from
        return max(self.messages, default=-1) + 1

    @property
    def remedies(self) -> set[RemedyKind]:
        kinds = set[RemedyKind]().union(*(edit.remedies for edit in self.messages.values()))
        if self.holds_summary:
            kinds.add(RemedyKind.SUMMARIZED)
        if self.replacement and (self.replacement.gaps or not self.replacement.summary):
            kinds.add(RemedyKind.TURNS_DROPPED)
        return kinds

    def of(self, index: int) -> MessageEdit:
        return self.messages.get(index) or MessageEdit()

    def with_messages(self, changed: dict[int, MessageEdit]) -> "Edits":
        return replace(self, messages=self.messages | changed)


class Step(NamedTuple):
    """One remedy. With SUMMARIZED, the replacement's summary is still to be written."""

    kind: RemedyKind
    edits: Edits
    messages: int
