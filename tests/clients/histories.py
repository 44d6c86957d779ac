"""An agent's request in each format: a system prompt, a task, and turns of about 1,000 tokens."""

import json
import re
from base64 import b64encode
from hashlib import sha256

SYSTEM, TASK = "You are a harbour clerk.", "This is the task: read the log."
SCHEMA = {"type": "object", "properties": {"day": {"type": "integer"}}}
TOOL = {"name": "read_log", "description": "Read one day."}
PATHS = {
    "OPENAI_CHAT": "/v1/chat/completions",
    "OPENAI_RESPONSES": "/v1/responses",
    "ANTHROPIC_MESSAGES": "/v1/messages",
    "GEMINI": "/v1beta/models/$MODEL:generateContent",
    "BEDROCK_CONVERSE": "/model/$MODEL/converse",
}


def results(turns, agent="the agent", start=1):
    """`agent` is named in the results from turn `start` on."""
    return [
        f"Day {day}: result {day} of {agent if day >= start else 'the agent'}."
        + " A ship came in." * 200
        for day in range(1, turns + 1)
    ]


def _chat(model, texts):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    for day, text in enumerate(texts, 1):
        function = {"name": "read_log", "arguments": f'{{"day": {day}}}'}
        call = {"id": f"call_{day}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    return {"model": model, "max_tokens": 500, "tools": tools, "messages": messages}


def _responses(model, texts):
    items = [{"role": "user", "content": TASK}]
    for day, text in enumerate(texts, 1):
        call = {"call_id": f"call_{day}", "name": "read_log", "arguments": f'{{"day": {day}}}'}
        items.append({"type": "function_call", **call})
        items.append({"type": "function_call_output", "call_id": call["call_id"], "output": text})
    tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
    settings = {"model": model, "max_output_tokens": 500, "instructions": SYSTEM, "tools": tools}
    return settings | {"input": items}


def _anthropic(model, texts):
    messages = [{"role": "user", "content": TASK}]
    for day, text in enumerate(texts, 1):
        call = {"type": "tool_use", "id": f"call_{day}", "name": "read_log", "input": {"day": day}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
        messages.append({"role": "assistant", "content": [call]})
        messages.append({"role": "user", "content": [result]})
    settings = {"model": model, "max_tokens": 500, "system": SYSTEM}
    return settings | {"tools": [TOOL | {"input_schema": SCHEMA}], "messages": messages}


def _gemini(_, texts):
    contents = [{"role": "user", "parts": [{"text": TASK}]}]
    for day, text in enumerate(texts, 1):
        call = {"functionCall": {"name": "read_log", "args": {"day": day}}}
        result = {"functionResponse": {"name": "read_log", "response": {"result": text}}}
        contents += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
    return {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "tools": [{"functionDeclarations": [TOOL | {"parameters": SCHEMA}]}],
        "generationConfig": {"maxOutputTokens": 500},
        "contents": contents,
    }


def _bedrock(_, texts):
    messages = [{"role": "user", "content": [{"text": TASK}]}]
    for day, text in enumerate(texts, 1):
        call = {"toolUseId": f"call_{day}", "name": "read_log", "input": {"day": day}}
        result = {"toolUseId": call["toolUseId"], "content": [{"text": text}]}
        messages.append({"role": "assistant", "content": [{"toolUse": call}]})
        messages.append({"role": "user", "content": [{"toolResult": result}]})
    return {
        "system": [{"text": SYSTEM}],
        "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {"maxTokens": 500},
        "messages": messages,
    }


_WRITERS = dict(zip(PATHS, (_chat, _responses, _anthropic, _gemini, _bedrock), strict=True))


def request_of(format, model, texts):
    return _WRITERS[format](model, texts)


def with_random_ids(request, seed):
    """Call ids as a provider draws them. Unlike numbered ones, they belong to one conversation."""

    def drawn(found):
        digest = sha256(f"{seed} {found[1]}".encode()).digest()
        return f'"call_{b64encode(digest, b"xy").decode()[:24]}"'

    return json.loads(re.sub(r'"call_(\d+)"', drawn, json.dumps(request)))


def long_chat(model, turns, agent="the agent"):
    return request_of("OPENAI_CHAT", model, results(turns, agent))
