import base64
import io
import json
import random

import pytest
from PIL import Image

from ctxbudget.core.conversation import Format, Role
from ctxbudget.formats import open_request
from tests.pricing.prices import codes, in_tokens, price, price_conversation
from tests.support.bodies import PROVIDER_FORMATS, SCHEMA, encode, make_body

CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = PROVIDER_FORMATS


def user(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


def parts(*content):
    return {"contents": [{"role": "user", "parts": list(content)}]}


@pytest.mark.parametrize(
    ("format", "body", "expected"),
    [
        (CHAT, {"model": "m", "max_tokens": 1, "max_completion_tokens": 9}, ("m", 9, None)),
        (CHAT, {"max_tokens": -1, "reasoning": {"max_tokens": 5}}, ("", None, 5)),
        (RESPONSES, {"max_output_tokens": 10**12}, ("", 2**32 - 1, None)),
        (ANTHROPIC, {"max_tokens": 9, "thinking": {"budget_tokens": 5}}, ("", 9, 5)),
        (GEMINI, {"generationConfig": {"maxOutputTokens": "9"}}, ("", 9, None)),
        (GEMINI, {"config": {"thinking_config": {"thinkingBudget": 5}}}, ("", None, 5)),
        (BEDROCK, {"modelId": "m", "inferenceConfig": {"maxTokens": 9}}, ("m", 9, None)),
    ],
)
def test_the_model_and_output_limits_are_read(format, body, expected):
    prompt = open_request(format, encode(body))
    assert (prompt.model, prompt.max_output_tokens, prompt.thinking_budget) == expected


def test_one_history_costs_about_the_same_in_every_format():
    totals = [
        price(format, make_body(format, reasoning=False), "claude-sonnet-4-5").totals
        for format in PROVIDER_FORMATS
    ]
    assert all(min(each.breakdown[:4]) > 0 for each in totals)
    assert max(each.local for each in totals) < 1.08 * min(each.local for each in totals)


@pytest.mark.parametrize("format", PROVIDER_FORMATS)
def test_calls_pair_with_their_results(format):
    entries = price(format, make_body(format, seed=2, steps=12, open_call=True)).entries()
    calls = {call for entry in entries for call in entry.calls}
    answered = {call for entry in entries for call, _ in entry.results}
    assert answered < calls
    assert all(call.startswith("call_11_") for call in calls - answered)


@pytest.mark.parametrize(("call_id", "result_id"), [(None, None), ("c1", None), (None, "c1")])
def test_gemini_calls_pair_without_ids(call_id, result_id):
    contents = [
        {"role": "model", "parts": [{"function_call": {"id": call_id, "name": "run"}}]},
        {"parts": [{"function_response": {"id": result_id, "name": "run", "response": {}}}]},
    ]
    call, result = price(GEMINI, {"contents": contents}).entries()
    assert list(call.calls) == [answered for answered, _ in result.results]


def test_provider_run_calls_are_not_left_open():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    priced = price(ANTHROPIC, {"messages": [{"role": "assistant", "content": [search]}]})
    assert not priced.entries()[0].calls
    assert codes(priced) == ["SERVER_TOOLS"]


def test_gemini_reads_both_cases_and_the_sdks_config():
    body = make_body(GEMINI)
    snake = json.dumps(body)
    for camel in ("systemInstruction", "functionCall", "functionResponse", "functionDeclarations"):
        snake = snake.replace(camel, "".join(f"_{c.lower()}" if c.isupper() else c for c in camel))
    contents = body.pop("contents")
    expected = in_tokens(price(GEMINI, body | {"contents": contents}))
    assert in_tokens(price(GEMINI, snake.encode())) == expected
    assert in_tokens(price(GEMINI, {"contents": contents, "config": body})) == expected


def test_a_string_input_is_one_user_message():
    priced = price(RESPONSES, {"input": "Hi"})
    assert in_tokens(priced) == in_tokens(
        price(RESPONSES, {"input": [{"role": "user", "content": "Hi"}]})
    )
    assert [entry.role for entry in priced.entries()] == [Role.USER]


def test_neutral_tools_are_read_in_any_spelling():
    spellings = [
        {"type": "function", "function": {"name": "run", "parameters": SCHEMA}},
        {"name": "run", "input_schema": SCHEMA},
        {"toolSpec": {"name": "run", "inputSchema": {"json": SCHEMA}}},
    ]
    assert len({in_tokens(price_conversation(tools_json=json.dumps([t]))) for t in spellings}) == 1


def png(noisy):
    pixels = random.Random(0).randbytes(1024 * 1024) if noisy else bytes(1024 * 1024)
    file = io.BytesIO()
    Image.frombytes("L", (1024, 1024), pixels).save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


def image_bodies(format, data):
    """The image in a user message, and in a tool result."""
    url = f"data:image/png;base64,{data}"
    if format is CHAT:
        image = {"type": "image_url", "image_url": {"url": url}}
        return user(image), {"messages": [{"role": "tool", "content": [image]}]}
    if format is RESPONSES:
        image = {"type": "input_image", "image_url": url}
        result = {"type": "function_call_output", "call_id": "a", "output": [image]}
        return {"input": user(image)["messages"]}, {"input": [result]}
    if format is ANTHROPIC:
        image = {"type": "image", "source": {"type": "base64", "data": data}}
        return user(image), user({"type": "tool_result", "tool_use_id": "a", "content": [image]})
    if format is GEMINI:
        image = {"inlineData": {"mimeType": "image/png", "data": data}}
        return parts(image), parts({"functionResponse": {"name": "a", "parts": [image]}})
    image = {"image": {"format": "png", "source": {"bytes": data}}}
    return user(image), user({"toolResult": {"toolUseId": "a", "content": [image]}})


@pytest.mark.parametrize("kind", ["family", "rind", "dsh"])
def test_an_image_costs_its_dimensions_wherever_it_is(kind):
    files = png(noisy=False), png(noisy=True)
    for format in PROVIDER_FORMATS:
        bodies = [body for data in files for body in image_bodies(format, data)]
        totals = [price(format, body, kind=kind).totals for body in bodies]
        (media,) = {each.breakdown.media for each in totals}
        assert 200 < media < 3_000
        assert all(each.local < media + 100 and not each.notices for each in totals)


@pytest.mark.parametrize(
    ("format", "body", "code"),
    [
        (CHAT, user({"type": "hologram", "caption": "a duck"}), "UNKNOWN_BLOCK"),
        (GEMINI, parts({"hologram": {}}), "UNKNOWN_BLOCK"),
        (BEDROCK, user({"hologram": {}}), "UNKNOWN_BLOCK"),
        (RESPONSES, {"input": [{"type": "hologram"}]}, "UNKNOWN_BLOCK"),
        (CHAT, user({"type": "file", "file": {"file_id": "file-1"}}), "REMOTE_MEDIA"),
        (ANTHROPIC, user(*[{"type": "image", "source": {"data": "AAAA"}}] * 2), "UNREADABLE_MEDIA"),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "a"}]}, "SERVER_STATE"),
        (GEMINI, parts() | {"cachedContent": "caches/a"}, "SERVER_STATE"),
        (CHAT, user() | {"web_search_options": {}}, "SERVER_TOOLS"),
        (GEMINI, parts() | {"tools": [{"googleSearch": {}}]}, "SERVER_TOOLS"),
        (ANTHROPIC, user() | {"tools": [{"name": "a", "defer_loading": True}]}, "DEFERRED_TOOLS"),
        (ANTHROPIC, user() | {"tools": [{"type": "bash_20250124"}]}, "BUILTIN_TOOLS"),
    ],
)
def test_what_cannot_be_seen_gets_one_notice_and_an_allowance(format, body, code):
    priced = price(format, body)
    assert codes(priced) == [code]
    assert priced.totals.unseen > 0


@pytest.mark.parametrize(
    ("format", "body", "managed"),
    [
        (RESPONSES, {"input": "a", "truncation": "auto"}, True),
        (RESPONSES, {"input": "a", "truncation": "disabled"}, False),
        (CHAT, user() | {"transforms": ["middle-out"]}, True),
        (ANTHROPIC, user() | {"context_management": {"edits": []}}, True),
    ],
)
def test_provider_side_context_management_is_noticed(format, body, managed):
    assert price(format, body).totals.managed is managed


def test_a_payload_in_an_unknown_block_is_not_text():
    data = base64.b64encode(random.Random(0).randbytes(30_000)).decode()
    as_text = price(CHAT, user(data)).totals.local
    assert price(CHAT, user({"type": "hologram", "data": data})).totals.local < as_text / 4


@pytest.mark.parametrize("content", ["<|endoftext|>", "half \ud83d", "a\0b", "", None])
def test_odd_content_is_priced(content):
    body = {"messages": [{"role": "user", "content": content}]}
    assert 0 < price(Format.OPENAI_CHAT, body).totals.local < 20


@pytest.mark.parametrize("format", PROVIDER_FORMATS)
def test_bodies_that_need_the_standard_parser_cost_the_same(format):
    body = make_body(format)
    expected = in_tokens(price(format, body))
    assert in_tokens(price(format, b"\xef\xbb\xbf" + encode(body))) == expected
    assert in_tokens(price(format, body | {"user": "\udc00"})) == expected
    assert in_tokens(price(format, body | {"temperature": float("nan")})) == expected
    assert in_tokens(price(format, json.dumps(body, indent=2).encode())) == expected
