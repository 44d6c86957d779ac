"""Reads the views that clients of release 0.1.0 saved, which were JSON and not sealed.

Such a view lists what was sent in place of a history's first `count` messages: an index for each
that was kept, and the JSON of each other. Only its summary is worth keeping, since any other edit
can be made again for nothing. It becomes a summary that has been prepared and not yet used.
"""

import json
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from ctxbudget.core.conversation import Role
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting.notes import MARK
from ctxbudget.core.fitting.texts import own_text
from ctxbudget.formats.cache_markers import without_markers
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.jsontext.decoding import REFUSALS, decode
from ctxbudget.jsontext.shape import ShapeError


class _View(msgspec.Struct):
    count: int
    digest: bytes
    messages: list[int | str]


class SavedSummary(NamedTuple):
    keep_from: int
    summary: str


def read_saved_view(saved: bytes, prompt: RequestPrompt) -> SavedSummary | None:
    """None unless it is such a view, holds a summary, and is of this history."""
    try:
        view = msgspec.json.decode(saved, type=_View)
        if not 0 < view.count <= prompt.message_count or _digest(prompt, view.count) != view.digest:
            return None
        entries = [
            entry
            if isinstance(entry, int)
            else prompt.wire_format.read_message(decode(entry.encode(), 0))
            for entry in view.messages
        ]
    except (*REFUSALS, ShapeError, InvalidInputError, ValueError, RecursionError):
        return None
    for place, entry in enumerate(entries):
        text = "" if isinstance(entry, int) or entry.role is not Role.USER else own_text(entry)
        summary = text.partition("<summary>\n")[2].rpartition("\n</summary>")[0]
        if text.startswith(MARK) and summary:
            return SavedSummary(_keep_from(entries[place + 1 :], view.count), summary)
    return None


def _keep_from(after_summary: list[Any], count: int) -> int:
    """The kept messages run up to `count`. Before them may stand pinned ones, and a bridge."""
    keep_from = count
    for entry in reversed(after_summary):
        if isinstance(entry, int):
            if entry != keep_from - 1:
                break
        elif entry.role is Role.ASSISTANT and own_text(entry) == "Noted.":
            continue
        keep_from -= 1
    return keep_from


def _digest(prompt: RequestPrompt, count: int) -> bytes:
    """As those clients named a history. They left out the text of leading system messages."""
    digest, leading = b"", True
    for raw in prompt.messages[:count]:
        message = without_markers(json.loads(bytes(raw)))
        role = message.get("role") if isinstance(message, dict) else None
        leading = leading and role in ("system", "developer")
        for holder in (message, *_blocks(message)):
            match _blocks(holder):
                case [{"type": "text", "text": str(text), **others}] if not others:
                    holder["content"] = text
        written = json.dumps(message, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
        own = b"" if leading else sha256(written.encode(errors="backslashreplace")).digest()
        digest = sha256(digest + own).digest()
    return digest


def _blocks(value: Any) -> list[Any]:
    content = value.get("content") if isinstance(value, dict) else None
    return content if isinstance(content, list) else []
