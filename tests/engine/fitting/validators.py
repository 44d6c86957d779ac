"""What the strictest provider or chat template of each format would refuse.

These read the JSON themselves, and share no code with the service.
"""

import json
from typing import NamedTuple

from tests.engine.fitting.histories import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, messages_of


class Turn(NamedTuple):
    speaker: str  # "user", "assistant" or "system"; results are the user's
    calls: list
    results: list


def _blocks(message, key="content"):
    content = message[key]
    assert content, "a message is empty"
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    assert all(block.get("text", "x").strip() for block in blocks), "a text block is empty"
    return blocks


def _anthropic(body):
    budget = body.get("thinking", {}).get("budget_tokens")
    assert budget is None or 1024 <= budget < body["max_tokens"]
    assert json.dumps(body).count('"cache_control"') <= 4
    assert "tool_choice" not in body or body.get("tools")
    for message in body["messages"]:
        blocks = _blocks(message)
        kinds = [block["type"] for block in blocks]
        assert kinds == sorted(kinds, key=lambda kind: kind not in ("tool_result", "thinking"))
        for block in blocks:
            if block["type"] == "tool_result":
                assert {inner["type"] for inner in _blocks(block)} <= {"text", "image"}
        yield Turn(
            message["role"],
            [block["id"] for block in blocks if block["type"] == "tool_use"],
            [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
        )


def _bedrock(body):
    for message in body["messages"]:
        assert isinstance(message["content"], list)
        blocks = _blocks(message)
        assert all(len(block) == 1 for block in blocks), "a block must have exactly one key"
        calls = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        assert all(len(inner) == 1 for result in results for inner in _blocks(result))
        assert "toolConfig" in body or not (calls or results)
        yield Turn(message["role"], calls, [result["toolUseId"] for result in results])


def _gemini(body):
    assert "toolConfig" not in body or body.get("tools")
    for content in body["contents"]:
        parts = _blocks(content, "parts")
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert all(isinstance(result["response"], dict) for result in results)
        assert not any("type" in part for part in parts)
        yield Turn(
            {"user": "user", "model": "assistant"}[content["role"]],
            [part["functionCall"]["name"] for part in parts if "functionCall" in part],
            [result["name"] for result in results],
        )


def _chat(body):
    assert "tool_choice" not in body or body.get("tools")
    assert "stream_options" not in body or body.get("stream")
    results = []
    for message in body["messages"]:
        calls = [call["id"] for call in message.get("tool_calls", ())]
        if not calls:
            assert {block["type"] for block in _blocks(message)} <= {"text", "image_url"}
        if message["role"] == "tool":
            results.append(message["tool_call_id"])
            continue
        if results:
            yield Turn("user", [], results)
        yield Turn(message["role"].replace("developer", "system"), calls, results := [])
        results = []
    if results:
        yield Turn("user", [], results)


def _responses(body):
    assert "tool_choice" not in body or body.get("tools")
    items, turns = body["input"], []
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        assert "type" in item or item["role"] != "assistant", "llama-server needs the type"
        if kind == "reasoning":
            assert following.get("type") == "function_call", "reasoning lacks its following item"
        elif kind == "additional_tools":
            turns.append(Turn("system", [], []))
        elif kind == "message":
            parts = {block["type"] for block in _blocks(item)}
            assert isinstance(item["content"], str) or parts <= {"input_text", "input_image"}
            turns.append(Turn(item["role"].replace("developer", "system"), [], []))
        elif kind == "function_call":
            if not (turns and turns[-1].calls):
                turns.append(Turn("assistant", [], []))
            turns[-1].calls.append(item["call_id"])
        else:
            output = item["output"]
            assert isinstance(output, str) or all(p["type"].startswith("input_") for p in output)
            if not (turns and turns[-1].results):
                turns.append(Turn("user", [], []))
            turns[-1].results.append(item["call_id"])
    return turns


READERS = {
    CHAT: _chat,
    RESPONSES: _responses,
    ANTHROPIC: _anthropic,
    GEMINI: _gemini,
    BEDROCK: _bedrock,
}


def validate(format, body):
    """Raises AssertionError unless the roles alternate and every call has its results."""
    assert messages_of(format, body)
    turns = [turn for turn in READERS[format](json.loads(body)) if turn.speaker != "system"]
    speakers = [turn.speaker for turn in turns]
    assert speakers == ["user", "assistant"] * (len(turns) // 2) + ["user"], speakers
    for before, turn in zip([Turn("", [], []), *turns], turns, strict=False):
        assert before.calls == turn.results, "calls and results do not match"
