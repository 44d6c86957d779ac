"""The texts of a message, and whose each is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ctxbudget.core.conversation import Message, Opaque, Role, Text, ToolCall, ToolResult
from ctxbudget.core.fitting.refs import Source

_SOURCES = {
    Role.USER: Source.USER,
    Role.ASSISTANT: Source.ASSISTANT,
    Role.TOOL: Source.RESULT,
    Role.SYSTEM: Source.SYSTEM,
}
_JSON_START = re.compile(r'\s*[{\["]')
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[nrtbf"/\\])+')


class Part(NamedTuple):
    source: Source
    text: str
    call_id: str = ""
    tool: str = ""  # of a result, only in formats that repeat it


def parts_of(message: Message) -> Iterator[Part]:
    """Reasoning is left out: providers bind it to its own turn, and some refuse it elsewhere."""
    for block in message.blocks:
        if isinstance(block, Text):
            yield Part(_SOURCES[message.role], block.text)
        elif isinstance(block, ToolCall):
            yield Part(Source.CALL, block.arguments, block.id, block.name)
        elif isinstance(block, ToolResult):
            texts = [each.text for each in block.blocks if isinstance(each, Text | Opaque)]
            for text in texts or [""]:
                yield Part(Source.RESULT, text, block.call_id, block.name)
        elif isinstance(block, Opaque) and block.text:
            # Such as what a tool that the provider runs has found. It is nobody's speech.
            yield Part(Source.RESULT, block.text)


def readable(text: str, start: int = 0, end: int | None = None) -> str:
    """A stretch of a text with JSON's escapes undone, as they hide and join words."""
    stretch = text[start:end]
    if "\\" in stretch and _JSON_START.match(text):
        return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), stretch)
    return stretch


def arguments_of(call: Part) -> object:
    """None where they are not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(call.text)
    return None
