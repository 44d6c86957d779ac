"""One message of a history, and how to tell that two are the same."""

import json
import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from ctxbudget_client._wire.json import encode
from ctxbudget_client._wire.secrets import without_secrets

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_HOLDS_MARKERS = ("content", "output", "tools", "tool_calls")
_ANY_MARKER = re.compile(rb'"(cache_control|cachePoint|prompt_cache_breakpoint)"')


class Message(NamedTuple):
    raw: bytes  # its JSON, for the provider
    shown: bytes  # for the service: the same, unless it defines tools that have keys
    digest: bytes  # equal for messages that differ only in cache markers or the order of keys
    instructs: bool  # its role is system or developer


def read_message(raw: bytes) -> Message:
    value = json.loads(raw)
    fields = value if isinstance(value, dict) else {}
    shown = raw
    if "tools" in fields and (tools := without_secrets(fields["tools"], [])) != fields["tools"]:
        shown = encode(fields | {"tools": tools})
    digest = sha256(encode(_comparable(value), sort_keys=True)).digest()
    return Message(raw, shown, digest, fields.get("role") in ("system", "developer"))


def _comparable(value: Any) -> Any:
    """To mark a string, a harness wraps it in a text block, and unwraps it a step later."""
    value = without_markers(value)
    places = [(value, "output"), (value, "content")]
    places += [(block, "content") for block in blocks(value)]
    for holder, key in places:
        match blocks(holder, key):
            case [{"type": "text" | "input_text", "text": str(text), **others}] if not others:
                holder[key] = text
    return value


def blocks(value: Any, key: str = "content") -> list[Any]:
    content = value.get(key) if isinstance(value, dict) else None
    return content if isinstance(content, list) else []


def unmarked(raw: bytes) -> bytes:
    """JSON without its cache markers, which harnesses move at every step."""
    return encode(without_markers(json.loads(raw))) if _ANY_MARKER.search(raw) else raw


def without_markers(
    value: Any, markers: Sequence[str] = _MARKERS, holders: Sequence[str] = _HOLDS_MARKERS
) -> Any:
    """Only where markers go: the same key inside a tool's arguments is content."""
    if isinstance(value, list):
        kept = (b for b in value if not (isinstance(b, dict) and b.keys() == {"cachePoint"}))
        return [without_markers(block, markers, holders) for block in kept]
    if isinstance(value, dict):
        return {
            key: without_markers(child, markers, holders) if key in holders else child
            for key, child in value.items()
            if key not in markers
        }
    return value


def count_leading(messages: Sequence[Message]) -> int:
    """How many system messages a history begins with."""
    return next((at for at, each in enumerate(messages) if not each.instructs), len(messages))
