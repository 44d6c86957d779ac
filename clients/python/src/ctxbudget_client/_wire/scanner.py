"""Splits a JSON body into its fields and messages, parsing only the messages that are new.

An agent sends its whole history at every step. The scanner remembers which message came after
which, as a length and a hash. Where the next bytes have that hash it moves on without parsing, so
it needs little memory for many agents, and a wrong guess costs only the hash. Of the last history
alone it keeps the text, which spares an agent that works by itself the hashing too.
"""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from ctxbudget_client._wire.messages import Message, read_message

# Two tables of this many take about 25 MB when both are full.
_MESSAGES_REMEMBERED = 40_000
# A message that none of so many requests has held is of an agent that has ended.
_REQUESTS_REMEMBERED = 2000
_MOST_TEXT_KEPT = 2 * 2**20
# Cache markers and reminders come and go among this many of a history's last messages.
_UNSETTLED = 8
_SPACE = re.compile(r"[ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*")
_NOT_AN_OBJECT = "the request must be a JSON object"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_decoder = json.JSONDecoder()


class Scanned(NamedTuple):
    fields: dict[str, bytes]  # in order; the messages' own field is there, and empty
    messages: list[Message] | None  # None unless that field is an array


class _Seen(NamedTuple):
    length: int
    raw_digest: bytes
    digest: bytes
    instructs: bool


class _Beginning(NamedTuple):
    text: bytes  # from the start of a history's first message to the start of a later one
    messages: list[Message]
    before: int  # their hash


class Scanner:
    """Threads may share one."""

    def __init__(self) -> None:
        # By a hash of the messages before. What is not used again leaves with the older table.
        self._recent: dict[int, _Seen] = {}
        self._older: dict[int, _Seen] = {}
        self._requests = 0  # since the tables last turned over
        self._last = _Beginning(b"", [], 0)

    def scan(self, body: bytes, messages_key: str) -> Scanned:
        """Raises ValueError unless `body` is a JSON object."""
        cursor = _Cursor(body.removeprefix(_BYTE_ORDER_MARK))
        fields, messages = {}, None
        for _ in cursor.items("{", "}"):
            key = json.loads(cursor.value())
            if not isinstance(key, str):
                raise ValueError(_NOT_AN_OBJECT)
            cursor.expect(":")
            if key == messages_key and cursor.is_at("["):
                fields[key], messages = b"", self._messages(cursor)
            else:
                fields[key] = cursor.value()
        if cursor.at != len(cursor.body):
            raise ValueError(_NOT_AN_OBJECT)
        return Scanned(fields, messages)

    def _messages(self, cursor: "_Cursor") -> list[Message]:
        self._requests += 1
        if len(self._recent) > _MESSAGES_REMEMBERED or self._requests > _REQUESTS_REMEMBERED:
            self._older, self._recent, self._requests = self._recent, {}, 0
        messages: list[Message] = []
        body, recent, last, before = cursor.body, self._recent, self._last, 0
        first, starts = 0, []
        for _ in cursor.items("[", "]"):
            if not messages:
                first = cursor.at
                if body.startswith(last.text, first):
                    messages, before = list(last.messages), last.before
                    cursor.skip(len(last.text))
            starts.append((cursor.at, before))
            seen, at = recent.get(before) or self._older.get(before), cursor.at
            if seen and sha256(raw := body[at : at + seen.length]).digest() == seen.raw_digest:
                cursor.at = at + seen.length
                message = Message(raw, raw, seen.digest, seen.instructs)
                recent[before] = seen
            else:
                message = read_message(raw := cursor.value())
                # Only an object is sure to end where it ended before.
                if message.shown is raw and raw.endswith(b"}"):
                    raw_digest = sha256(raw).digest()
                    recent[before] = _Seen(len(raw), raw_digest, message.digest, message.instructs)
            messages.append(message)
            # A system message that changes at every step must not hide what follows it.
            before = hash((before, message.instructs or message.digest))
        if len(starts) > _UNSETTLED and len(body) <= _MOST_TEXT_KEPT:
            end, before = starts[-_UNSETTLED]
            self._last = _Beginning(body[first:end], messages[:-_UNSETTLED], before)
        return messages


class _Cursor:
    """A place in a body."""

    def __init__(self, body: bytes) -> None:
        # In Latin-1 a character is a byte, and JSON's punctuation is where it is in UTF-8.
        self.body, self._text, self.at = body, body.decode("latin-1"), 0
        self.skip(0)

    def skip(self, length: int) -> None:
        self.at = _SPACE.match(self._text, self.at + length).end()  # type: ignore[union-attr]

    def is_at(self, mark: str) -> bool:
        return self._text.startswith(mark, self.at)

    def expect(self, mark: str) -> None:
        if not self.is_at(mark):
            raise ValueError(_NOT_AN_OBJECT)
        self.skip(1)

    def value(self) -> bytes:
        raw = self.body[self.at : _decoder.raw_decode(self._text, self.at)[1]]
        self.skip(len(raw))
        return raw

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stops at the start of each item, which the caller then reads."""
        self.expect(opening)
        if not self.is_at(closing):
            yield
            while comma := _COMMA.match(self._text, self.at):
                self.at = comma.end()
                yield
        self.skip(0)
        self.expect(closing)
