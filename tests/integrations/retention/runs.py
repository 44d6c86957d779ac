"""The recorded agent runs as Chat Completions messages, and the names that their steps use."""

import json
import re
from typing import NamedTuple

from tests.support.recordings import read_recordings

# The benchmark's own idea of a name, apart from the service's: a path, a file or an identifier.
_NAME = re.compile(
    r"[\w.-]*[A-Za-z][\w.-]*(?:/[\w.-]*\w)+|\w+\.(?:py|tsx?|js|json|md|txt|cfg|toml|ya?ml)\b"
    r"|\b(?:_*[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+)+_*|[A-Za-z][a-z0-9]+(?:[A-Z][a-z0-9]+)+)\b",
    re.ASCII,
)
_COMMAND = re.compile(r"```bash\n(.*?)```", re.DOTALL)


class Run(NamedTuple):
    window: int
    messages: list[dict]
    typed: list[int]  # the messages that a person wrote


def names_in(text):
    return {name for name in _NAME.findall(text) if len(name) >= 8}


def text_of(message):
    return "\n".join([message.get("content") or "", *_arguments(message)])


def action_of(message):
    """What a step does: its calls or, in an agent that has none, its command."""
    return "\n".join(_arguments(message) or _COMMAND.findall(message.get("content") or ""))


def _arguments(message):
    calls = message.get("tool_calls") or ()
    return [
        call["function"]["arguments"].replace("\\n", "\n").replace("\\t", " ") for call in calls
    ]


def runs(aside):
    """Every second run is kept aside. Each half has half of the one interactive run."""
    found = []
    for number, recorded in enumerate(read_recordings("runs")):
        messages = [each for message in recorded["messages"] for each in _as_chat(message)]
        users = [index for index, each in enumerate(messages) if each["role"] == "user"]
        if recorded["source"] == "badlogic/pi-mono":
            middle = next(index for index in users if index >= len(messages) // 2)
            half = messages[middle:] if aside else messages[:middle]
            found.append(Run(48_000, half, [n for n, m in enumerate(half) if m["role"] == "user"]))
        elif number % 2 == aside:
            found.append(Run(16_000, messages, users[:1]))
    return found


def _as_chat(message):
    role, content = message["role"], message.get("content") or ""
    if isinstance(content, str):
        kept = {key: message[key] for key in ("tool_calls", "tool_call_id") if message.get(key)}
        yield {"role": role, "content": content, **kept}
        return
    calls = []
    for block in content:
        if block["type"] == "tool_result":
            result = _joined(block.get("content") or "")
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"id": block["id"], "type": "function", "function": function})
    if calls:
        yield {"role": role, "content": _joined(content), "tool_calls": calls}
    elif text := _joined(content):
        yield {"role": role, "content": text}


def _joined(content):
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block["type"] == "text")
