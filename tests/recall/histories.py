"""Histories in the neutral form."""

import json

from msgspec import msgpack

from ctxbudget.core.conversation import Message, Role, Text, ToolCall, ToolResult
from ctxbudget.pricing.heuristic import count_by_script
from ctxbudget.recall.history import TextHistory, new_cache

count = count_by_script


def user(*texts):
    return [Message(Role.USER, tuple(map(Text, texts)))]


def assistant(text="Done."):
    return [Message(Role.ASSISTANT, (Text(text),))]


def step(tool="read", arguments=None, result="ok", call_id="call"):
    """A call and its result. All calls share one id by default, as on some servers."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return [
        Message(Role.ASSISTANT, (ToolCall(call_id, tool, text),)),
        Message(Role.TOOL, (ToolResult(call_id, (Text(result),)),)),
    ]


def history_of(*turns, cache=None, tenant="acme", read=None):
    messages = [message for turn in turns for message in turn]

    def reading(index):
        if read is not None:
            read.append(index)
        return messages[index]

    sent = [msgpack.encode(message) for message in messages]
    return TextHistory(sent, reading, format=0, tenant=tenant, cache=cache or new_cache(2**24))
