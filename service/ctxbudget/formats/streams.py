"""From a body's bytes to the few JSON objects in it that can bear on usage.

A stream is searched, not parsed: only its two ends and a bounded number of marked events are
decoded, however many deltas it holds.
"""

import json
import re
from codecs import BOM_UTF8
from collections import deque
from itertools import islice
from typing import Any

import msgspec

from ctxbudget.formats import event_stream
from ctxbudget.formats.usage_fields import Json, invalid
from ctxbudget.jsontext.density import TOO_MANY_VALUES, has_too_many_values

# Quotes inside a JSON string are escaped, so generated text cannot match these. They are apart
# because a pattern with a literal prefix is searched many times faster than an alternation.
_MARKS = [
    re.compile(pattern)
    for pattern in (
        rb'"usage(?:Metadata|_metadata)?"\s*:\s*[^n\s]',
        rb'"error"\s*:\s*[{"]',
        rb'"executed_tools"\s*:\s*\[',
        rb'_call(?:_output)?"(?<!"function_call")(?<!"custom_tool_call")',
        rb'_tool_use"',
        rb'"compaction"',
        rb'eason"\s*:\s*"',  # why it stopped
        rb'"prompt_eval_count"\s*:\s*\d',
    )
]
_EVENTS_PER_END = 4
# Arrays and pretty-printed logs must be split event by event. No answer has this many.
_MOST_EVENTS_SPLIT = 400_000
_SSE_START = (b"data:", b"event:", b"id:", b"retry:", b"error:", b":")
_SSE_FIELDS_WITHOUT_JSON = (b"event:", b"id:", b"retry:", b":")
_LINE_WITH_OBJECT = re.compile(rb"(?m)^[^{\n]*\{")
_BETWEEN_VALUES = re.compile(r"[\s,]*")

_decode = msgspec.json.Decoder().decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_MALFORMED = (ValueError, RecursionError, msgspec.DecodeError)


def read_events(body: bytes, *, every: bool = False) -> list[Json]:
    """A whole JSON response is one event. `every` is for a reader that needs the text too."""
    if event_stream.is_event_stream(body):
        return _from_lines(event_stream.to_json_lines(body), every)
    body = event_stream.unwrap_chunks(body.removeprefix(BOM_UTF8).lstrip())
    if body.startswith(b"{"):
        if not has_too_many_values(body) and (whole := _object(body)) is not None:
            return [whole]
        first_line = body.partition(b"\n")[0]
        one_a_line = _object(first_line) is not None
        return _from_lines(body, every) if one_a_line else _from_values(body, every)
    if body.startswith(b"["):
        return _from_array(body, every)
    if body.startswith(_SSE_START):
        return _from_lines(body, every)
    if body.rstrip() in (b"", b"null"):
        return []
    raise invalid("it is neither a JSON response nor an event stream")


def _object(text: bytes) -> Json | None:
    _check_value_count(text)
    value: Any
    try:
        value = _decode(text)
    except _MALFORMED:
        try:
            # Slower, but takes lone surrogates, and text cut inside a character.
            value = json.loads(text.decode("utf-8", "replace"), strict=False)
        except _MALFORMED:
            return None
    return value if type(value) is dict else None


def _from_array(body: bytes, every: bool) -> list[Json]:
    _check_value_count(body)
    try:
        items = _split_array(body)
    except _MALFORMED:
        return _from_values(body[1:], every)
    _check_event_count(len(items))
    lines = [bytes(item).translate(None, b"\r\n") for item in items]
    if not all(line.startswith(b"{") for line in lines):
        raise invalid("an array of events holds something other than objects")
    return _from_lines(b"\n".join(lines), every)


def _from_values(body: bytes, every: bool) -> list[Json]:
    """Objects one after another, as in an array that was cut off or a pretty-printed log."""
    _check_value_count(body)
    text, decoder = body.decode("utf-8", "replace"), json.JSONDecoder(strict=False)
    lines: list[str] = []
    position = 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and text.startswith("{", gap.end()):
        try:
            _, position = decoder.raw_decode(text, gap.end())
        except _MALFORMED as error:
            if lines and _is_cut_off(error):
                break
            raise invalid("its JSON is malformed or cut off") from None
        lines.append(text[gap.end() : position].replace("\n", " ").replace("\r", " "))
        _check_event_count(len(lines))
    else:
        if text[position:].strip(" \t\r\n,]") or not lines:
            raise invalid("its JSON is malformed")
    return _from_lines("\n".join(lines).encode(), every)


def _check_event_count(events: int) -> None:
    if events > _MOST_EVENTS_SPLIT:
        raise invalid(f"it has over {_MOST_EVENTS_SPLIT:,} events; send those that hold usage")


def _check_value_count(text: bytes) -> None:
    if has_too_many_values(text):
        raise invalid(f"it {TOO_MANY_VALUES}; send its usage object alone")


def _is_cut_off(error: BaseException) -> bool:
    """Whether the decoder ran out of text, perhaps inside a word such as `false` or an escape."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or len(error.doc) - error.pos <= len(r"\u0000")
    )


def _from_lines(body: bytes, every: bool) -> list[Json]:
    """Server-sent events or JSON Lines."""
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    events = []
    read_up_to = 0
    for position in _all_positions(body) if every else _positions_to_read(body):
        if position < read_up_to:
            continue
        start, read_up_to = _enclosing(body, position, b"\n")
        line = body[start:read_up_to].lstrip()
        if line.startswith(_SSE_FIELDS_WITHOUT_JSON):
            continue
        if line.startswith(b"error:"):  # llama.cpp's own field
            line = b'{"error":%b}' % line.removeprefix(b"error:")
        event = _object(line.removeprefix(b"data:"))
        if event is None and line.startswith(b"data:"):
            start, read_up_to = _enclosing(body, position, b"\n\n")
            event = _from_data_lines(body[start:read_up_to])
        if event is not None:
            events.append(event)
        elif body[read_up_to:].strip():
            raise invalid("an event before the end of the stream is not a JSON object")
    return events


def _all_positions(body: bytes) -> list[int]:
    _check_event_count(body.count(b"\n") // 3)
    return [line.end() - 1 for line in _LINE_WITH_OBJECT.finditer(body)]


def _positions_to_read(body: bytes) -> list[int]:
    positions = {body.find(b"{"), body.rfind(b"{")}
    for mark in _MARKS:
        matches = mark.finditer(body)
        positions.update(match.start() for match in islice(matches, _EVENTS_PER_END))
        positions.update(match.start() for match in deque(matches, _EVENTS_PER_END))
    return sorted(positions - {-1})


def _enclosing(body: bytes, position: int, separator: bytes) -> tuple[int, int]:
    end = body.find(separator, position)
    return body.rfind(separator, 0, position) + 1, len(body) if end < 0 else end


def _from_data_lines(block: bytes) -> Json | None:
    """One event may spread its JSON over several `data:` lines."""
    data = [line[5:] for line in block.split(b"\n") if line.startswith(b"data:")]
    return _object(b"\n".join(data))
