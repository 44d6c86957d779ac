"""Histories in the five formats whose calls have names and arguments of their own."""

import json
from typing import NamedTuple

from tests.engine.fitting.histories import (
    CHAT,
    MESSAGES_KEY,
    RESPONSES,
    WRITERS,
    Calls,
    write_body,
)

PLACEHOLDER = "Nothing has been removed from this conversation, so there is nothing to recall."


class Call(NamedTuple):
    """One turn that calls a tool once for each of `arguments`."""

    tool: str
    arguments: list[dict]
    result: str = "ok"


def recall(*arguments, tool="recall_history"):
    return Call(tool, list(arguments), PLACEHOLDER)


def body_of(format, turns, tool="", **options):
    """`tool` is listed in the place of the usual one."""
    body = write_body(format, [], **options)
    if tool:
        body = json.loads(json.dumps(body).replace('"read"', json.dumps(tool)))
    messages = body[MESSAGES_KEY.get(format, "messages")]
    for number, turn in enumerate(turns):
        plain = Calls([turn.result] * len(turn.arguments)) if isinstance(turn, Call) else turn
        ids = [f"call_{number}_{index}" for index in range(len(getattr(plain, "results", ())))]
        written = WRITERS[format](plain, ids)
        if isinstance(turn, Call):
            _rename(written, turn.tool, iter(turn.arguments), format in (CHAT, RESPONSES))
        messages += written
    return body


def _rename(value, tool, arguments, as_text):
    if isinstance(value, dict) and value.get("name") == "read":
        value["name"] = tool
        for key in value.keys() & {"arguments", "input", "args"}:
            value[key] = json.dumps(next(arguments)) if as_text else next(arguments)
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _rename(child, tool, arguments, as_text)


def texts_in(value):
    """Every string of a decoded message, joined."""
    if isinstance(value, dict | list):
        return "\n".join(map(texts_in, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""
