"""Requests of an agent that has read some days of the logbook, in each API."""

import json

from tests.proxy.model import TASK, entry

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
HELLO = b'{"model": "gpt-4o", "messages": [{"role": "user", "content": "hello"}]}'
_SCHEMA = {"type": "object", "properties": {"day": {"type": "integer"}}}


def after_days(days, path=CHAT, *, task=TASK, system="Be brief.", **settings):
    """A day is about 1,100 tokens. Its calls are numbered, so they prove nothing."""
    history = [{"role": "user", "content": task}]
    for day in range(1, days + 1):
        history += _TURNS[path](f"call_{day}", {"day": day}, entry(day))
    tool = {"name": "read", "parameters": _SCHEMA}
    if path == MESSAGES:
        tools = [{"name": "read", "input_schema": _SCHEMA}]
        body = {"system": system, "tools": tools, "messages": history, "max_tokens": 500}
    elif path == RESPONSES:
        body = {"instructions": system, "tools": [tool | {"type": "function"}], "input": history}
    else:
        messages = [{"role": "system", "content": system}, *history]
        body = {"tools": [{"type": "function", "function": tool}], "messages": messages}
    return {"model": "house"} | body | settings


def _chat_turn(id, arguments, result):
    function = {"name": "read", "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def _messages_turn(id, arguments, result):
    call = {"type": "tool_use", "id": id, "name": "read", "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": id, "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


def _responses_turn(id, arguments, result):
    call = {"type": "function_call", "call_id": id, "name": "read"}
    return [
        call | {"arguments": json.dumps(arguments)},
        {"type": "function_call_output", "call_id": id, "output": result},
    ]


_TURNS = {CHAT: _chat_turn, MESSAGES: _messages_turn, RESPONSES: _responses_turn}
