"""A strict model on three APIs, which has an agent read a long logbook a day at a time.

Like a real one it knows only what the request tells it. It refuses a request that is past its
window, or whose tool calls and results do not pair up, in each provider's own words.
"""

import json
import random
import re
import uuid
from typing import NamedTuple

from tests.integrations import replies

DONE = "The logbook is read."
SUMMARY = "One ship a day came in, and nothing else of note happened."
TASK = "Read the logbook, a day at a time."
# It is in the second day's entry, and in no summary. An index of names would keep an identifier.
PASSWORD = "marzipan at midnight"

_WORDS = "harbour ship cargo tide wind pilot berth crane rope anchor fog manifest crew dawn"
_TOO_LONG = {
    "messages": "prompt is too long: {tokens} tokens > {window} maximum",
    "completions": "This model's maximum context length is {window} tokens. However, your messages "
    "resulted in {tokens} tokens. Please reduce the length of the messages.",
    "responses": "Your input exceeds the context window of this model. Please adjust your input "
    "and try again.",
}
_REPLIES = {
    "messages": replies.messages,
    "completions": replies.chat,
    "responses": replies.responses,
}


def entry(day, lines=60):
    """About 17 tokens a line."""
    words = random.Random(day)
    text = [" ".join(words.choices(_WORDS.split(), k=11)) + "." for _ in range(lines)]
    if day == 2:
        text[lines // 2] = f"The lighthouse password is {PASSWORD}."
    return "\n".join([f"Day {day}: one ship.", *text, ""])


class Call(NamedTuple):
    kind: str  # step, summary, side, too long or invalid
    request: dict
    tokens: int


class Model:
    """`shell(day)` gives the name and arguments of the agent's tool call that reads a day."""

    def __init__(self, *, window, days=0, shell=None, last_call=None):
        self.window, self._days, self._shell, self._last_call = window, days, shell, last_call
        self.calls = []
        self.before_summary = lambda: None

    def of_kind(self, kind):
        return [call for call in self.calls if call.kind == kind]

    def __call__(self, exchange):
        api = exchange.target.partition("?")[0].rpartition("/")[2]
        if "upgrade" in exchange.headers:
            return exchange.answer({"error": {"message": "Use HTTP."}}, 426)
        if exchange.command != "POST" or api not in _REPLIES:
            return exchange.answer({"error": {"message": "No such route."}}, 404)
        request = json.loads(exchange.body)
        history = request.get("messages") or request["input"]
        shown = [request.get(name) for name in ("system", "instructions", "tools")]
        tokens = len(json.dumps([*shown, history])) // 4
        if tokens > self.window:
            self.calls.append(Call("too long", request, tokens))
            message = _TOO_LONG[api].format(tokens=tokens, window=self.window)
            return _refuse(exchange, message, "context_length_exceeded")
        if not _calls_are_answered(history):
            self.calls.append(Call("invalid", request, tokens))
            return _refuse(exchange, "Each tool call must be followed by its result.", None)

        kind, reply = self._reply(request, history)
        self.calls.append(Call(kind, request, tokens))
        names = ("prompt", "completion") if api == "completions" else ("input", "output")
        usage = {
            f"{names[0]}_tokens": tokens,
            f"{names[1]}_tokens": 20,
            "total_tokens": tokens + 20,
        }
        reply = reply._replace(model=request["model"], usage=usage)
        whole, events = _REPLIES[api](reply, request)
        if "." in reply.tool:  # Codex groups an MCP server's tools under a namespace
            for item in (*whole["output"], *(event["item"] for event in events if "item" in event)):
                item["namespace"], item["name"] = reply.tool.split(".")
        if not request.get("stream"):
            return exchange.answer(whole)
        exchange.begin_stream()
        for event in events:
            exchange.write(replies.server_sent([event]).encode())
        return exchange.write(b"")

    def _reply(self, request, history):
        text = json.dumps(history)
        read = max(map(int, re.findall(r"Day (\d+):", text)), default=0)
        reply = replies.Reply(uuid.uuid4().hex, "", {})
        if "</summary>" in json.dumps(history[-1]):
            self.before_summary()
            return "summary", reply._replace(text=f"<summary>Up to Day {read}: {SUMMARY}</summary>")
        if self._shell is None:
            return "step", reply._replace(text=DONE)
        if not request.get("tools"):
            return "side", reply._replace(text="A logbook")
        call = self._shell(read + 1) if read < self._days else None
        if call is None and self._last_call:
            call = self._last_call(request)
        if call is None:
            return "step", reply._replace(text=DONE)
        return "step", reply._replace(tool=call[0], arguments=call[1])


def _refuse(exchange, message, code):
    error = {"type": "invalid_request_error", "message": message, "code": code}
    exchange.answer({"type": "error", "error": error}, 400)


def _calls_are_answered(history):
    waiting = set()
    for message in history:
        content = message.get("content")
        for part in (message, *(content if isinstance(content, list) else ())):
            kind = part.get("type", "")
            if kind in ("tool_use", "function_call"):
                waiting.add(part.get("call_id") or part["id"])
            waiting.update(call["id"] for call in part.get("tool_calls") or ())
            answers = part.get("tool_call_id") or part.get("tool_use_id")
            if answers := answers or (kind == "function_call_output" and part["call_id"]):
                if answers not in waiting:
                    return False
                waiting.remove(answers)
    return not waiting
