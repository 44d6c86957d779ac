"""The Python client's pure parts: splitting JSON, reading URLs, and telling answers from errors."""

import json
import random

import pytest

from ctxbudget_client import Format
from ctxbudget_client._http.routes import route_of
from ctxbudget_client._wire.outcomes import holds_an_answer
from ctxbudget_client._wire.scanner import Scanner

TEXTS = ["", "a", '"},{"', "\\", "naïve 日本語 😀", "]}", "\u2028\x85"]


def random_value(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice([*TEXTS, 1, 12, -1.5e30, True, None])
    if rng.random() < 0.3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    names = rng.sample([*TEXTS, "role", "content", "messages", "tools"], rng.randrange(3))
    return {name: random_value(rng, depth - 1) for name in names}


def test_the_scanner_agrees_with_the_json_parser_whatever_it_has_seen_before():
    rng, scanner, messages = random.Random(0), Scanner(), []
    for _ in range(3000):
        # Mostly it grows, and now and then it goes back.
        kept = rng.randrange(20) if rng.random() < 0.2 else 30
        messages = [*messages[:kept], random_value(rng, 3), *messages[kept + 1 : kept + 2]]
        request = {"before": random_value(rng, 2), "messages": messages, "é": random_value(rng, 2)}
        style = rng.choice([{}, {}, {"indent": "\t"}, {"separators": (" ,\r\n", " : ")}])
        body = json.dumps(request, ensure_ascii=rng.random() < 0.2, **style).encode()
        if rng.random() < 0.3:
            at = rng.randrange(len(body))
            body = body[:at] + rng.choice([b"", b",", b"}", b"1", b'"']) + body[at + 1 :]
        try:
            expected = json.loads(body)
        except ValueError:
            with pytest.raises(ValueError):
                fields, _ = scanner.scan(body, "messages")
                [json.loads(raw) for raw in fields.values() if raw]
            continue
        fields, found = scanner.scan(body, "messages")
        read = [json.loads(each.raw) for each in found or ()]
        assert {key: json.loads(raw) if raw else read for key, raw in fields.items()} == expected
        assert found == Scanner().scan(b"\xef\xbb\xbf " + body + b"\r\n", "messages").messages


VERTEX = "/v1/projects/p/locations/global/publishers"
PROFILE = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x"


@pytest.mark.parametrize(
    ("path", "format", "model", "streams"),
    [
        ("/api/v1/chat/completions", Format.OPENAI_CHAT, "", False),
        ("/v1beta/openai/chat/completions/", Format.OPENAI_CHAT, "", False),
        ("/openai/v1/responses", Format.OPENAI_RESPONSES, "", False),
        ("/anthropic/v1/messages", Format.ANTHROPIC_MESSAGES, "", False),
        ("/v1beta/models/gemini-3%3AstreamGenerateContent", Format.GEMINI, "gemini-3", True),
        (f"{VERTEX}/google/models/gemini-3:generateContent", Format.GEMINI, "gemini-3", False),
        (f"{VERTEX}/anthropic/models/c@1:streamRawPredict", Format.ANTHROPIC_MESSAGES, "c@1", True),
        (f"{VERTEX}/mistralai/models/large:rawPredict", Format.OPENAI_CHAT, "large", False),
        ("/model/us.nova%3A0/converse-stream", Format.BEDROCK_CONVERSE, "us.nova:0", True),
        (f"/model/{PROFILE.replace('/', '%2F')}/invoke", Format.ANTHROPIC_MESSAGES, PROFILE, False),
    ],
)
def test_a_url_gives_the_format_and_perhaps_the_model(path, format, model, streams):
    route = route_of(path)
    assert (route.format, route.model, route.streams) == (format, model, streams)
    whole = route_of(route.target_for("alt=sse", streamed=False, model=""))
    assert (whole.format, whole.model, whole.streams) == (format, model, False)
    other = route_of(route.target_for("", streamed=True, model="anthropic.m:0").partition("?")[0])
    assert (other.model, other.streams) == (("anthropic.m:0", True) if model else ("", False))


@pytest.mark.parametrize(
    ("path", "host"),
    [
        ("/chat/completions", "h:1"),
        ("/v1/chat/completions", "h:1"),
        ("/big/v1/messages", "h:1/big"),
        ("/v1beta/models/gemini-3:generateContent", "h:1"),
        ("/model/us.nova%3A0/converse", "h:1"),
        ("/openai/deployments/v2/chat/completions", "h:1/openai/deployments/v2"),
        ("/ab" * 200 + "/responses", ("h:1" + "/ab" * 200)[:256]),
    ],
    ids=lambda value: value[:30],
)
def test_the_path_before_the_route_is_part_of_the_host(path, host):
    assert route_of(path).host("h:1") == host


@pytest.mark.parametrize(
    "path",
    [
        "/v1/messages/count_tokens",
        "/v1/messages/batches",
        "/v1/responses/input_tokens",
        "/v1/responses/resp_1/cancel",
        "/v1/completions",
        "/v1/embeddings",
        "/v1beta/models/gemini-3:countTokens",
        "/v1beta/models/gemini-3:batchGenerateContent",
        f"{VERTEX}/anthropic/models/count-tokens:rawPredict",
        "/model/amazon.titan-embed-text-v2/invoke",
    ],
)
def test_other_urls_are_no_model_calls(path):
    assert route_of(path) is None


@pytest.mark.parametrize(
    ("reply", "usable"),
    [
        ({"choices": [{"message": {"role": "assistant", "content": "hi"}}]}, True),
        ({"choices": [{"message": {"content": None, "tool_calls": [{"id": "a"}]}}]}, True),
        ({"choices": [{"message": {"content": "", "reasoning_content": "hm"}}]}, False),
        ({"choices": [{"index": 0, "finish_reason": "error"}]}, False),
        ({"content": [{"type": "tool_use", "name": "read", "input": {}}]}, True),
        ({"content": [{"type": "thinking", "thinking": "hm"}, {"text": " "}]}, False),
        ({"output": [{"type": "message", "content": [{"text": "hi"}]}], "error": None}, True),
        ({"output": [{"type": "reasoning", "summary": [{"text": "hm"}]}]}, False),
        ({"candidates": [{"content": {"parts": [{"inlineData": {"data": "AA=="}}]}}]}, True),
        ({"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}, False),
        ({"output": {"message": {"content": [{"toolUse": {"name": "read"}}]}}}, True),
        ({"output": {"message": {"role": "assistant", "content": []}}}, False),
        ({"message": "prompt is too long"}, False),
    ],
)
def test_only_a_reply_with_nothing_for_the_agent_may_be_asked_again(reply, usable):
    assert holds_an_answer(json.dumps(reply).encode()) is usable
