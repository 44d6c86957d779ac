"""A request's bytes into its protobuf message, and what they will swell to.

Parsing holds the interpreter, and an empty message takes two bytes on the wire and a hundred in
memory. So a request's fields are counted first, by code that other threads can interrupt.
"""

from typing import Any, NamedTuple

from google.protobuf.message import DecodeError, Message

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.jsontext.density import MAX_JSON_VALUES, OPENERS, count_characters
from ctxbudget.jsontext.limits import MAX_MESSAGES
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.v1 import budget_pb2 as pb

MAX_FIELDS = 1_000_000
# Far more than are kept, as a caller that fails open is not refused for a few too many.
MAX_SENT_LABELS = 10_000
# A smaller request is parsed in a millisecond or two, whatever it holds.
UNCOUNTED_BYTES = 32 * 1024
# In a smaller one, JSON values cannot add up to much memory, and counting them would cost more
# than the rest of the call.
_UNSCANNED_BYTES = 2**20
# Refused here, since turning them into Python objects in order to count them is what takes time.
_MOST_REPEATS = {
    "messages": (MAX_MESSAGES, "prompt.conversation.messages"),
    "labels": (MAX_SENT_LABELS, "labels"),
}

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Contents(NamedTuple):
    protobuf_fields: int = 0
    json_values: int = 0  # at most; commas in text count too
    messages: int = 0  # at most, of a Fit; any JSON object counts


def count_contents(request_type: type[Message], data: bytes) -> Contents:
    """Raises InvalidInputError for too many fields, messages or labels, or for other bytes."""
    try:
        fields = _count_fields(request_type.DESCRIPTOR, data)
    except (DecodeError, IndexError):
        raise _broken(request_type) from None
    values = count_characters(data, OPENERS) if len(data) > _UNSCANNED_BYTES else 0
    objects = count_characters(data, [b"{"]) if request_type is pb.FitRequest else 0
    return Contents(fields, min(values, MAX_JSON_VALUES), min(objects, MAX_MESSAGES))


def parse(request_type: type[Message], data: bytes) -> Message:
    try:
        return request_type.FromString(data)
    except DecodeError:
        raise _broken(request_type) from None


def _broken(request_type: type[Message]) -> InvalidInputError:
    cause = f"not a valid {request_type.__name__}; a string field may hold broken UTF-8"
    return InvalidInputError("request", cause)


def _count_fields(descriptor: Any, data: bytes) -> int:
    fields, unread = 0, [(descriptor, 0, len(data))]
    while unread:
        descriptor, at, end = unread.pop()
        repeats = dict.fromkeys(_MOST_REPEATS, 0)
        while at < end:
            fields += 1
            if not fields % 1000:
                checkpoint()
            if fields > MAX_FIELDS:
                cause = f"holds more than the limit of {MAX_FIELDS:,} protobuf fields"
                raise InvalidInputError("request", cause)
            tag, at = _varint(data, at)
            if tag & 7 == _VARINT:
                _, at = _varint(data, at)
            elif tag & 7 != _SIZED:
                at += _FIXED_BYTES.get(tag & 7, 0)
            else:
                size, start = _varint(data, at)
                at = start + size
                field = descriptor.fields_by_number.get(tag >> 3)
                if field and field.message_type:
                    unread.append((field.message_type, start, at))
                    if field.name in repeats:
                        repeats[field.name] += 1
                        most, path = _MOST_REPEATS[field.name]
                        if repeats[field.name] > most:
                            cause = f"more than the limit of {most:,} {field.name}"
                            raise InvalidInputError(path, cause)
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise DecodeError
