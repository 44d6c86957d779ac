"""A model provider on loopback for the examples: python clients/stand_in_provider.py [PORT]

It speaks OpenAI's Chat Completions and Responses, Anthropic's Messages and Gemini's API, whole or
streamed, and Bedrock's Converse whole. Its model reads a log day by day, and writes a summary when
the last message asks for one. Its window is small, and it says so only by refusing a request.
"""

import json
import re
import sys
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

WINDOW = 20_000
DAYS = 20

Json = dict[str, Any]
stored_tokens: dict[str, int] = {}


class Turn(NamedTuple):
    id: str
    model: str
    input_tokens: int
    output_tokens: int
    text: str
    arguments: str  # of a call to read_log, if any


def asks_for_summary(request: Json) -> bool:
    messages = request.get("messages") or request.get("input") or request.get("contents") or [""]
    last = messages if isinstance(messages, str) else messages[-1]
    # The message that holds an earlier summary has its frame too.
    own = [text for text in texts_in(last) if not text.startswith("[Earlier messages were removed")]
    return any("<summary>" in text or text.startswith("Summarise") for text in own)


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from texts_in(child)


def take_turn(request: Json) -> Turn:
    prompt = json.dumps([request.get(key) for key in ("system", "tools", "messages", "input")])
    for key in ("systemInstruction", "contents", "toolConfig"):
        prompt += json.dumps(request[key]) if key in request else ""
    tokens = len(prompt) * 2 // 7 + stored_tokens.get(request.get("previous_response_id", ""), 0)
    day = max(map(int, re.findall(r"Day (\d+):", prompt)), default=0)
    text, arguments = "", ""
    if asks_for_summary(request):
        text = f"<summary>Up to Day {day}: one grain ship a day.</summary>"
    elif not (request.get("tools") or request.get("toolConfig")):
        text = f"Up to Day {day}: one grain ship a day."
    elif day < DAYS:
        arguments = json.dumps({"day": day + 1})
    else:
        text = f"In {DAYS} days, {DAYS} ships brought grain."
    return Turn(uuid.uuid4().hex, request.get("model", "stand-in"), tokens, 20, text, arguments)


def chat_completion(turn: Turn) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    if turn.arguments:
        function = {"name": "read_log", "arguments": turn.arguments}
        message["tool_calls"] = [{"id": turn.id, "type": "function", "function": function}]
    finish = "tool_calls" if turn.arguments else "stop"
    return {
        "id": f"chatcmpl-{turn.id}",
        "object": "chat.completion",
        "created": 0,
        "model": turn.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": turn.input_tokens,
            "completion_tokens": turn.output_tokens,
            "total_tokens": turn.input_tokens + turn.output_tokens,
        },
    }


def chat_chunks(whole: Json, request: Json) -> Iterator[Json]:
    chunk = whole | {"object": "chat.completion.chunk", "usage": None}
    (choice,) = whole["choices"]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        call["index"] = index
    yield chunk | {"choices": [{"index": 0, "delta": choice["message"]}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if request.get("stream_options", {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": whole["usage"]}


def response(turn: Turn) -> Json:
    stored_tokens[f"resp_{turn.id}"] = turn.input_tokens + turn.output_tokens
    item: Json = {"type": "message", "role": "assistant"}
    item["content"] = [{"type": "output_text", "text": turn.text, "annotations": []}]
    if turn.arguments:
        item = {"type": "function_call", "call_id": turn.id, "name": "read_log"}
        item["arguments"] = turn.arguments
    return {
        "id": f"resp_{turn.id}",
        "object": "response",
        "model": turn.model,
        "output": [item | {"id": f"item_{turn.id}", "status": "completed"}],
        "usage": {"input_tokens": turn.input_tokens, "output_tokens": turn.output_tokens},
    }


def response_events(whole: Json, _: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": whole | {"output": [], "usage": None}}
    yield {"type": "response.output_item.added", "output_index": 0, "item": whole["output"][0]}
    yield {"type": "response.output_item.done", "output_index": 0, "item": whole["output"][0]}
    yield {"type": "response.completed", "response": whole}


def message(turn: Turn) -> Json:
    block: Json = {"type": "text", "text": turn.text}
    if turn.arguments:
        block = {"type": "tool_use", "id": turn.id, "name": "read_log"}
        block["input"] = json.loads(turn.arguments)
    return {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "model": turn.model,
        "content": [block],
        "stop_reason": "tool_use" if turn.arguments else "end_turn",
        "usage": {"input_tokens": turn.input_tokens, "output_tokens": turn.output_tokens},
    }


def message_events(whole: Json, _: Json) -> Iterator[Json]:
    (block,), usage = whole["content"], whole["usage"]
    if block["type"] == "text":
        empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    begun: Json = whole | {
        "content": [],
        "stop_reason": None,
        "usage": usage | {"output_tokens": 1},
    }
    yield {"type": "message_start", "message": begun}
    yield {"type": "content_block_start", "index": 0, "content_block": empty}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending, output = {"stop_reason": whole["stop_reason"]}, usage["output_tokens"]
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": output}}
    yield {"type": "message_stop"}


def generated_content(turn: Turn) -> Json:
    part: Json = {"text": turn.text}
    if turn.arguments:
        part = {"functionCall": {"name": "read_log", "args": json.loads(turn.arguments)}}
    usage = {"promptTokenCount": turn.input_tokens, "candidatesTokenCount": turn.output_tokens}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


def converse(turn: Turn) -> Json:
    block: Json = {"text": turn.text}
    if turn.arguments:
        call = {"toolUseId": turn.id, "name": "read_log", "input": json.loads(turn.arguments)}
        block = {"toolUse": call}
    return {
        "output": {"message": {"role": "assistant", "content": [block]}},
        "stopReason": "tool_use" if turn.arguments else "end_turn",
        "usage": {"inputTokens": turn.input_tokens, "outputTokens": turn.output_tokens},
    }


def one_event(whole: Json, _: Json) -> Iterator[Json]:
    yield whole


OPENAI_REFUSAL = (
    "This model's maximum context length is {window} tokens. However, your messages resulted in "
    "{tokens} tokens. Please reduce the length of the messages."
)
ANTHROPIC_REFUSAL = "prompt is too long: {tokens} tokens > {window} maximum"
GEMINI_REFUSAL = (
    "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
)
# By how the path ends.
APIS = {
    "/chat/completions": (chat_completion, chat_chunks, OPENAI_REFUSAL),
    "/responses": (response, response_events, OPENAI_REFUSAL),
    "/messages": (message, message_events, ANTHROPIC_REFUSAL),
    "Predict": (message, message_events, ANTHROPIC_REFUSAL),
    "enerateContent": (generated_content, one_event, GEMINI_REFUSAL),
    "/converse": (converse, one_event, ANTHROPIC_REFUSAL),
}


def answer(url: str, request: Json, window: int = WINDOW) -> tuple[int, str, str]:
    """The status, the content type and the body."""
    path = url.partition("?")[0]
    api = next((api for ending, api in APIS.items() if path.endswith(ending)), None)
    if api is None:
        return 404, "text/plain", "no such API"
    whole, events, refusal = api
    turn = take_turn(request)
    if turn.input_tokens > window:
        text = refusal.format(tokens=turn.input_tokens, window=window)
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": text}}
        return 400, "application/json", json.dumps(error)
    if request.get("stream") or ":stream" in path:
        return 200, "text/event-stream", "".join(map(server_sent, events(whole(turn), request)))
    return 200, "application/json", json.dumps(whole(turn))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(*answer(self.path, request))

    def reply(self, status: int, content_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def server_sent(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8089
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
