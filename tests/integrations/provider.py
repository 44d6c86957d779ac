"""A provider whose counts and errors are a real llama-server's.

Each request is first put to llama-server. If that refuses it, the refusal is the answer. If not,
its usage goes out with a scripted reply, since the tiny model cannot call a tool. llama-server has
no Gemini API, so there it counts the request's text, and the refusal is in Gemini's words.
"""

import json
import re
import urllib.error
import uuid
from typing import NamedTuple

from tests.integrations import replies
from tests.integrations.job import ANSWER, DAYS, WINDOW

APIS = {
    "/v1/chat/completions": replies.chat,
    "/v1/responses": replies.responses,
    "/v1/messages": replies.messages,
}


class Call(NamedTuple):
    """A request as the provider saw it. `error` is the body of a refusal."""

    request: dict
    streamed: bool
    is_summary: bool
    error: str = ""
    day: int | None = None  # what the reply asked to read


class Provider:
    def __init__(self, llama):
        self._llama, self.calls = llama, []
        self._threads = {}

    def answer(self, path, request):
        request = self._with_thread(request)
        history = request.get("messages") or request.get("input") or request["contents"]
        call = Call(
            request=request,
            streamed=bool(request.get("stream")) or ":stream" in path,
            is_summary="summar" in json.dumps(history[-1]).lower(),
        )
        try:
            usage = self._usage(path, request) if path in APIS else self._gemini_usage(request)
        except urllib.error.HTTPError as refusal:
            error = refusal.read().decode()
            self.calls.append(call._replace(error=error))
            return refusal.code, "application/json", error if path in APIS else _as_gemini(error)

        reply = replies.Reply(uuid.uuid4().hex, request.get("model", ""), usage)
        call, reply = self.script(call, reply, history)
        self.calls.append(call)
        whole, events = APIS.get(path, replies.gemini)(reply, request)
        if path == "/v1/messages":
            said = {"role": "assistant", "content": whole["content"]}
            self._threads[whole["id"]] = request | {"messages": [*history, said]}
        if call.streamed:
            return 200, "text/event-stream", replies.server_sent(events)
        return 200, "application/json", json.dumps(whole)

    def script(self, call, reply, history):
        """Like a model, the script knows only what the request tells it."""
        read = max(map(int, re.findall(r"Day (\d+):", json.dumps(history))), default=0)
        if call.is_summary:
            reply = reply._replace(text=f"<summary>Up to Day {read}: one ship a day.</summary>")
        elif read < DAYS:
            reply, call = reply._replace(arguments={"day": read + 1}), call._replace(day=read + 1)
        else:
            reply = reply._replace(text=ANSWER)
        return call, reply

    def _with_thread(self, request):
        """Anthropic holds the history of a thread, which llama-server does not."""
        previous = request.pop("thread", {}).get("previous_message_id")
        if not previous:
            return request
        held = self._threads[previous]
        return held | request | {"messages": held["messages"] + request["messages"]}

    def _usage(self, path, request):
        unstreamed = {k: v for k, v in request.items() if k not in ("stream", "stream_options")}
        # The limit is lowered only so that the tiny model does not write to the end of it.
        limits = {"max_tokens", "max_completion_tokens", "max_output_tokens"} & request.keys()
        try:
            return self._llama.post(path, unstreamed | dict.fromkeys(limits, 8))["usage"]
        except urllib.error.HTTPError:
            self._llama.post(path, request)  # raises the refusal of the request as it was sent
            raise

    def _gemini_usage(self, request):
        text = json.dumps([request.get(key) for key in ("systemInstruction", "tools", "contents")])
        message = {"role": "user", "content": text.replace("\\n", "\n")}
        tokens = self._llama.prompt_tokens({"messages": [message]})
        return {"promptTokenCount": tokens, "candidatesTokenCount": 8}


def _as_gemini(error):
    tokens = json.loads(error)["error"]["n_prompt_tokens"]
    message = (
        f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({WINDOW})."
    )
    return json.dumps({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})
