"""What a fitting has decided so far, and what it reports of that."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxbudget.core.usage import Count

EnumNumber = Annotated[int, Meta(ge=0, le=255)]


class RemedyKind(IntEnum):
    OUTPUT_LOWERED = 1
    SHORTENED = 2
    MEDIA_REMOVED = 3
    SUMMARIZED = 4
    RESULTS_BLANKED = 5
    TURNS_DROPPED = 6
    THINKING_STRIPPED = 7


_SENTENCES: dict[int, str] = {
    RemedyKind.OUTPUT_LOWERED: "The output limit was lowered by {tokens:,} tokens.",
    RemedyKind.SHORTENED: "Oversized text in {messages} was cut to its head and tail{freed}.",
    RemedyKind.MEDIA_REMOVED: "Media in {messages} gave way to a note{freed}.",
    RemedyKind.SUMMARIZED: "A summary took the place of {messages}{freed}.",
    RemedyKind.RESULTS_BLANKED: "Old tool results in {messages} gave way to a note{freed}.",
    RemedyKind.TURNS_DROPPED: "The oldest history ({messages}) was dropped{freed}.",
    RemedyKind.THINKING_STRIPPED: "Signed thinking was removed from {messages}{freed}.",
}


class Remedy(Struct, frozen=True, array_like=True):
    """Stored with the last decision. The enums are plain numbers, so that any release reads it."""

    kind: EnumNumber
    cause: EnumNumber
    tokens_freed: Count
    messages: Count

    @property
    def explanation(self) -> str:
        messages = f"{self.messages:,} message{'' if self.messages == 1 else 's'}"
        freed = f", which freed {self.tokens_freed:,} tokens" if self.tokens_freed else ""
        return _SENTENCES.get(self.kind, "").format(
            tokens=self.tokens_freed, messages=messages, freed=freed
        )


class LastFit(Struct, frozen=True, array_like=True):
    remedies: tuple[Remedy, ...]
    fitted_ns: int


def with_remedy(remedies: tuple[Remedy, ...], new: Remedy) -> tuple[Remedy, ...]:
    """A remedy that is applied again, more deeply, is reported once."""
    old = next((each for each in remedies if each.kind == new.kind), None)
    if old is None:
        return (*remedies, new)
    merged = replace(
        old,
        tokens_freed=min(old.tokens_freed + new.tokens_freed, 2**32 - 1),
        messages=max(old.messages, new.messages),
    )
    return tuple(merged if each is old else each for each in remedies)


class MessageEdit(Struct, frozen=True, array_like=True):
    """What is done to one message. The default leaves it alone."""

    # The most characters that stay of each tool result, and of each other text.
    longest_result: Count | None = None
    longest_text: Count | None = None
    media_removed: Count = 0  # counted from the first
    blanked: bool = False


class Replacement(Struct, frozen=True, array_like=True):
    """One message in place of the history before `keep_from`, but for the pinned messages."""

    keep_from: Count
    pinned: tuple[Count, ...]
    summary: str = ""
    dropped: bool = False  # some of that history is in no summary


class Edits(Struct, frozen=True, array_like=True):
    messages: dict[int, MessageEdit] = {}
    replacement: Replacement | None = None
    strip_all_thinking: bool = False
    provider_truncates: bool = False  # the provider is asked to drop history that it holds
    output_limit: Count | None = None

    def of(self, index: int) -> MessageEdit:
        return self.messages.get(index) or MessageEdit()

    def with_messages(self, changed: dict[int, MessageEdit]) -> "Edits":
        return replace(self, messages=self.messages | changed)


class Step(NamedTuple):
    """With SUMMARIZED, the replacement's summary is still to be written."""

    kind: RemedyKind
    edits: Edits
    messages: int
