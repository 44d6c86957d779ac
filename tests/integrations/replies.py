"""One scripted reply in each API's form, whole and as a stream's events.

The SDKs check more of a stream than their docs say, so every event that a provider sends is here.
"""

import json
from typing import NamedTuple


class Reply(NamedTuple):
    id: str
    model: str
    usage: dict
    text: str = ""
    arguments: dict | None = None  # if it calls the tool
    tool: str = "read_log"
    reasoning_tokens: int = 0
    cut_off: bool = False  # at the output limit; only Chat Completions shows it


def chat(reply, request):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.arguments:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}
        message["tool_calls"] = [call]
    ending = {"index": 0, "finish_reason": "tool_calls" if reply.arguments else "stop"}
    if reply.cut_off:
        ending["finish_reason"] = "length"
    common = {"id": f"chatcmpl-{reply.id}", "created": 1, "model": reply.model}
    choice = ending | {"message": message}
    whole = common | {"object": "chat.completion", "choices": [choice], "usage": reply.usage}
    chunk = common | {"object": "chat.completion.chunk"}
    events = [
        chunk | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        chunk | {"choices": [ending | {"delta": {}}]},
    ]
    if request.get("stream_options", {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": reply.usage})
    return whole, [*events, "[DONE]"]


def responses(reply, _):
    at = {"output_index": 0, "item_id": f"item_{reply.id}"}
    item = {"id": at["item_id"], "status": "completed"}
    if reply.arguments:
        text = json.dumps(reply.arguments)
        item |= {"type": "function_call", "call_id": f"call_{reply.id}", "name": reply.tool}
        begun, item = item | {"arguments": ""}, item | {"arguments": text}
        filling = [
            at | {"type": "response.function_call_arguments.delta", "delta": text},
            at | {"type": "response.function_call_arguments.done", "arguments": text},
        ]
    else:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item |= {"type": "message", "role": "assistant"}
        begun, item = item | {"content": []}, item | {"content": [part]}
        at |= {"content_index": 0, "logprobs": []}
        filling = [
            at | {"type": "response.content_part.added", "part": part | {"text": ""}},
            at | {"type": "response.output_text.delta", "delta": reply.text},
            at | {"type": "response.output_text.done", "text": reply.text},
            at | {"type": "response.content_part.done", "part": part},
        ]
    opening = {"id": f"resp_{reply.id}", "object": "response", "created_at": 1}
    opening |= {"model": reply.model, "status": "in_progress", "output": []}
    whole = opening | {"status": "completed", "output": [item], "usage": reply.usage}
    events = [
        {"type": "response.created", "response": opening},
        {"type": "response.output_item.added", "output_index": 0, "item": begun},
        *filling,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(reply, _):
    if reply.arguments:
        begun = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": {}}
        block = begun | {"input": reply.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        begun, block = {"type": "text", "text": ""}, {"type": "text", "text": reply.text}
        delta = {"type": "text_delta", "text": reply.text}
    ending = {"stop_reason": "tool_use" if reply.arguments else "end_turn", "stop_sequence": None}
    opening = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "content": []}
    opening |= {"model": reply.model, "usage": reply.usage}
    output = {"output_tokens": reply.usage["output_tokens"]}
    return opening | ending | {"content": [block]}, [
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": begun},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": output},
        {"type": "message_stop"},
    ]


def gemini(reply, _):
    call = {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    content = {"role": "model", "parts": [call if reply.arguments else {"text": reply.text}]}
    candidate = {"content": content, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": reply.usage}
    return whole, [whole]


def server_sent(events):
    def one(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return "".join(map(one, events))
