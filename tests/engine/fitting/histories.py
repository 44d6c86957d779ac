"""One made-up agent history, written out in each of the five formats."""

import base64
import io
import json
from functools import cache
from typing import NamedTuple

from PIL import Image

from ctxbudget.core.conversation import Format

CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = FORMATS = [each for each in Format if each]
MODELS = {
    CHAT: "gpt-4o",
    RESPONSES: "gpt-5",
    ANTHROPIC: "claude-sonnet-4-5",
    GEMINI: "gemini-2.5-pro",
    BEDROCK: "anthropic.claude-sonnet-4-5-20250929-v1:0",
}
MESSAGES_KEY = {RESPONSES: "input", GEMINI: "contents"}
SYSTEM = "You are a careful engineer."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
ENGLISH = ["the", "file", "cache", "retry", "parser", "error", "value", "test", "when", "is"]
RUSSIAN = ["файл", "ошибка", "значение", "проверка", "когда", "запрос", "повтор"]


class User(NamedTuple):
    text: str
    images: int = 0


class Answer(NamedTuple):
    text: str


class Calls(NamedTuple):
    """An assistant turn that calls a tool once for each result, and those results."""

    results: list[str]
    images: int = 0  # in the first result, where the format allows that
    thinking: bool = False
    aside: str = ""  # words of the user's that follow the results


def words(rng, count, vocabulary=ENGLISH):
    """About `count` tokens of text, each stretch of which is unique."""
    chosen = rng.choices(vocabulary, k=count)
    chosen[::20] = [f"n{rng.randrange(10**6)}" for _ in chosen[::20]]
    return " ".join(chosen)


@cache
def png():
    file = io.BytesIO()
    Image.effect_noise((96, 96), 60).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _anthropic(turn, ids):
    image = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": png()},
    }
    if isinstance(turn, User):
        return [
            {
                "role": "user",
                "content": [{"type": "text", "text": turn.text}, *[image] * turn.images],
            }
        ]
    if isinstance(turn, Answer):
        return [{"role": "assistant", "content": turn.text}]
    thinking = [{"type": "thinking", "thinking": "Look.", "signature": "c2ln"}] * turn.thinking
    uses = [
        {"type": "tool_use", "id": each, "name": "read", "input": {"path": each}} for each in ids
    ]
    results = [
        {"type": "tool_result", "tool_use_id": each, "content": [{"type": "text", "text": text}]}
        for each, text in zip(ids, turn.results, strict=True)
    ]
    results[0]["content"] += [image] * turn.images
    aside = [{"type": "text", "text": turn.aside}] * bool(turn.aside)
    return [
        {"role": "assistant", "content": thinking + uses},
        {"role": "user", "content": results + aside},
    ]


def _bedrock(turn, ids):
    image = {"image": {"format": "png", "source": {"bytes": png()}}}
    if not isinstance(turn, Calls):
        role = "user" if isinstance(turn, User) else "assistant"
        return [
            {"role": role, "content": [{"text": turn.text}, *[image] * getattr(turn, "images", 0)]}
        ]
    thinking = [{"reasoningContent": {"reasoningText": {"text": "Look.", "signature": "c2ln"}}}]
    uses = [{"toolUse": {"toolUseId": each, "name": "read", "input": {}}} for each in ids]
    results = [
        {
            "toolResult": {
                "toolUseId": each,
                "content": [{"json": {"rows": text}} if len(text) % 2 else {"text": text}],
            }
        }
        for each, text in zip(ids, turn.results, strict=True)
    ]
    results[0]["toolResult"]["content"] += [image] * turn.images
    return [
        {"role": "assistant", "content": thinking * turn.thinking + uses},
        {"role": "user", "content": results + [{"text": turn.aside}] * bool(turn.aside)},
    ]


def _gemini(turn, _):
    image = {"inlineData": {"mimeType": "image/png", "data": png()}}
    if not isinstance(turn, Calls):
        role = "user" if isinstance(turn, User) else "model"
        return [
            {"role": role, "parts": [{"text": turn.text}, *[image] * getattr(turn, "images", 0)]}
        ]
    # No ids, and one name for every call.
    calls = [{"functionCall": {"name": "read", "args": {}}} for _ in turn.results]
    if turn.thinking:
        calls[0]["thoughtSignature"] = "c2ln"
    results = [
        {
            "functionResponse": {
                "name": "read",
                "response": {"text": text, **({"ok": True} if len(text) % 2 else {})},
            }
        }
        for text in turn.results
    ]
    aside = [{"text": turn.aside}] * bool(turn.aside)
    return [
        {"role": "model", "parts": calls},
        {"role": "user", "parts": results + [image] * turn.images + aside},
    ]


def _chat(turn, ids):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png()}"}}
    if isinstance(turn, User) and turn.images:
        return [
            {
                "role": "user",
                "content": [{"type": "text", "text": turn.text}, *[image] * turn.images],
            }
        ]
    if not isinstance(turn, Calls):
        return [{"role": "user" if isinstance(turn, User) else "assistant", "content": turn.text}]
    calls = [
        {"id": each, "type": "function", "function": {"name": "read", "arguments": "{}"}}
        for each in ids
    ]
    results = [
        {"role": "tool", "tool_call_id": each, "content": text}
        for each, text in zip(ids, turn.results, strict=True)
    ]
    aside = [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": turn.aside}]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        *results,
        *aside * bool(turn.aside),
    ]


def _responses(turn, ids):
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{png()}"}
    if isinstance(turn, User):
        return [
            {
                "role": "user",
                "content": [{"type": "input_text", "text": turn.text}, *[image] * turn.images],
            }
        ]
    if isinstance(turn, Answer):
        return [{"type": "message", "role": "assistant", "content": turn.text}]
    reasoning = {
        "type": "reasoning",
        "id": f"rs_{ids[0]}",
        "summary": [],
        "encrypted_content": "c2ln",
    }
    calls = [
        {"type": "function_call", "call_id": each, "name": "read", "arguments": "{}"}
        for each in ids
    ]
    results = [
        {"type": "function_call_output", "call_id": each, "output": text}
        for each, text in zip(ids, turn.results, strict=True)
    ]
    if turn.images:
        results[0]["output"] = [
            {"type": "input_text", "text": turn.results[0]},
            *[image] * turn.images,
        ]
    aside = [
        {"type": "message", "role": "assistant", "content": "Yes?"},
        {"role": "user", "content": turn.aside},
    ]
    return [*[reasoning] * turn.thinking, *calls, *results, *aside * bool(turn.aside)]


WRITERS = {
    CHAT: _chat,
    RESPONSES: _responses,
    ANTHROPIC: _anthropic,
    GEMINI: _gemini,
    BEDROCK: _bedrock,
}


def write_body(format, turns, max_output=1_000, system=SYSTEM):
    messages = []
    for number, turn in enumerate(turns):
        ids = [f"call_{number}_{index}" for index in range(len(getattr(turn, "results", ())))]
        messages += WRITERS[format](turn, ids)
    return {
        CHAT: {
            "messages": [{"role": "system", "content": system}, *messages],
            "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
            "max_completion_tokens": max_output,
            "stream": True,
            "stream_options": {"include_usage": True},
        },
        RESPONSES: {
            "instructions": system,
            "input": messages,
            "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
            "max_output_tokens": max_output,
            "stream": True,
        },
        ANTHROPIC: {
            "system": system,
            "messages": messages,
            "tools": [{"name": "read", "input_schema": SCHEMA}],
            "max_tokens": max_output,
            "stream": True,
        },
        GEMINI: {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": messages,
            "tools": [{"functionDeclarations": [{"name": "read", "parameters": SCHEMA}]}],
            "generationConfig": {"maxOutputTokens": max_output},
        },
        BEDROCK: {
            "system": [{"text": system}],
            "messages": messages,
            "toolConfig": {
                "tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": SCHEMA}}}]
            },
            "inferenceConfig": {"maxTokens": max_output},
        },
    }[format]


def messages_of(format, body):
    return (json.loads(body) if isinstance(body, bytes) else body)[
        MESSAGES_KEY.get(format, "messages")
    ]


def write_response(format, text):
    return {
        CHAT: {"choices": [{"message": {"role": "assistant", "content": text}}]},
        RESPONSES: {
            "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}]
        },
        ANTHROPIC: {"type": "message", "content": [{"type": "text", "text": text}]},
        GEMINI: {"candidates": [{"content": {"parts": [{"text": text}]}}]},
        BEDROCK: {"output": {"message": {"content": [{"text": text}]}}, "stopReason": "end_turn"},
    }[format]
