"""Reads a Memory that release 0.1 saved. It knew a history by one digest of all its messages."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from ctxbudget_client._http.slot import Slot, read_common_fields
from ctxbudget_client._step.state import from_text
from ctxbudget_client._wire.json import encode
from ctxbudget_client._wire.messages import Message, blocks, count_leading, without_markers


def slot_from_json(saved: Any) -> Slot:
    """Raises ValueError, KeyError or TypeError for what that release did not write."""
    slot = read_common_fields(saved)
    slot.steps, slot.changed = 2, bool(slot.conversation.state.views)
    if not (slot.named or slot.chained):
        # Its last request, that request less a closing reminder, and what each view stands for.
        count, (whole, but_last) = int(saved["count"]), saved["digests"]
        beginnings = [(count, whole), (count - 1, but_last)]
        beginnings += [
            (each["count"], each["digest"]) for each in saved["session"].get("views", ())
        ]
        slot.old_beginnings = [(int(count), from_text(digest)) for count, digest in beginnings]
    return slot


def beginnings_of(messages: Sequence[Message]) -> set[tuple[int, bytes]]:
    """Each way in which a history begins, past its system messages: a count and a digest."""
    leading, digest, beginnings = count_leading(messages), b"", set()
    for index, message in enumerate(messages):
        if index < leading:
            digest = sha256(digest).digest()
        else:
            digest = sha256(digest + _digest_of(json.loads(message.raw))).digest()
            beginnings.add((index + 1, digest))
    return beginnings


def _digest_of(message: Any) -> bytes:
    message = without_markers(message, ("cache_control",), ("content", "tools", "tool_calls"))
    for holder in (message, *blocks(message)):
        match blocks(holder):
            case [{"type": "text", "text": str(text), **others}] if not others:
                holder["content"] = text
    return sha256(encode(message, sort_keys=True)).digest()
