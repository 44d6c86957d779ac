"""A request's messages as digests, and the locks that only a holder of those messages can make."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct

from ctxbudget.core.views.sealing import Lock

# Records are looked for this many messages back from the end, which is several windows' worth.
SEARCHED_MESSAGES = 3_000
# A loose lock is made of at least this much distinct text, so that it cannot simply be guessed,
LOOSE_LOCK_CHARACTERS = 96
# and of at most this many messages, so that it outlasts a front that falls off.
LOOSE_LOCK_MESSAGES = 16


class Kind(IntEnum):
    SYSTEM = 1
    TYPED = 2  # a user's message with no tool result
    RESULT = 3
    ANSWER = 4
    THOUGHT = 5  # an item of reasoning alone, which a harness may drop later


# Reading a member off an enum is slow, and a loose lock is looked for at every message.
_ANSWER, _SAID = Kind.ANSWER, (Kind.ANSWER, Kind.TYPED)


class Strength(IntEnum):
    """How surely an answer is one conversation's own."""

    NONE = 0
    WEAK = 1  # a long text, which a model could give twice
    STRONG = 2  # it has a call id that was drawn at random


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """What a record keeps of a message. No lock can be made from it."""

    kind: Kind
    whole: int  # equal for messages that differ only in cache markers or in the order of keys
    frame: int  # what clearing leaves alone: the speaker's own text, and the ids of calls
    filling: int  # what clearing replaces: the results, or the calls' arguments
    size: int  # of the filling, media included
    has_media: bool


class Digested(NamedTuple):
    mark: Mark
    secret: bytes  # a digest of the whole message
    gist: bytes  # a digest that leaves out reasoning, which harnesses drop from old turns
    characters: int  # of the text that `gist` is of
    strength: Strength


class History:
    """`scope` names the tenant, the format, the host and a named session. No lock crosses it.

    `settings` is a digest of all that the model is shown beside the messages.
    """

    def __init__(self, scope: bytes, settings: bytes, messages: Sequence[Digested]) -> None:
        self._scope, self.messages = scope, messages
        self.marks = [message.mark for message in messages]
        spoken = (index for index, mark in enumerate(self.marks) if mark.kind is not Kind.SYSTEM)
        self.start = next(spoken, len(messages))
        leading = b"".join(message.secret for message in messages[: self.start])
        link = blake2b(scope + settings + leading, digest_size=48).digest()
        self.context = blake2b(link, digest_size=8, person=b"context").digest()
        self._chain = [link]
        for message in messages[self.start :]:
            link = blake2b(link + message.secret, digest_size=48).digest()
            self._chain.append(link)

    def __len__(self) -> int:
        return len(self.marks)

    def exact_lock(self, count: int) -> Lock:
        """Of the first `count` messages and their context."""
        return Lock.of(self._chain[max(0, count - self.start)])

    def loose_lock(self, answer: int) -> Lock | None:
        """Of the answer at this index and the words just before it, whatever else has changed."""
        if self.marks[answer].kind is not _ANSWER:
            return None
        characters: dict[bytes, int] = {}
        # Results and reasoning may be cleared, so they are passed over, within a bound.
        for index in range(answer, max(self.start - 1, answer - 8 * LOOSE_LOCK_MESSAGES), -1):
            message = self.messages[index]
            if message.mark.kind not in _SAID:
                continue
            characters[message.gist] = message.characters
            if len(characters) > 1 and sum(characters.values()) >= LOOSE_LOCK_CHARACTERS:
                material = self._scope + b"".join(characters)
                return Lock.of(blake2b(material, digest_size=48, person=b"loose").digest())
            if len(characters) == LOOSE_LOCK_MESSAGES:
                break
        return None

    def last_answer(self, before: int) -> int | None:
        answers = (i for i in reversed(range(before)) if self.marks[i].kind is Kind.ANSWER)
        return next(answers, None)

    def locks_for(self, count: int) -> list[Lock]:
        """Those under which a record of the first `count` messages is sealed."""
        answer = self.last_answer(count)
        loose = None if answer is None else self.loose_lock(answer)
        return [self.exact_lock(count), *([loose] if loose else [])]

    def all_locks(self) -> Iterator[tuple[Lock, "Found"]]:
        """Every lock that a record of this history may be under, the latest first."""
        for count in range(len(self), max(self.start, len(self) - SEARCHED_MESSAGES), -1):
            yield self.exact_lock(count), Found(count - 1, exact=True)
            if loose := self.loose_lock(count - 1):
                yield loose, Found(count - 1, exact=False)


class Found(Struct, frozen=True, order=True, gc=False):
    """Where in a history a record's lock was made: the index of the last message in that lock."""

    at: int
    exact: bool
