"""Usage as SDKs, gateways and local servers hand it over, and why a response stopped."""

import base64
import json

import pytest

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.usage import Report, Stop, TokenUsage
from ctxbudget.formats import read_response
from tests.formats.messages import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    RESPONSES,
)
from tests.support.bodies import PROVIDER_FORMATS

COUNTED = TokenUsage(900, 0, 0, 20)
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {"usage": {"input_tokens": 900, "output_tokens": 1}}},
    *[{"type": "content_block_delta", "delta": {"text": "a"}}] * 20,
    {"type": "message_delta", "usage": {"output_tokens": 20}},
    {"type": "message_stop"},
]


def read(format, body):
    return read_response(format, json.dumps(body).encode())


def read_stream(format, events):
    """The same as JSON Lines and as an array."""
    report = read_response(format, "\n".join(map(json.dumps, events)).encode())
    assert read(format, events) == report
    return report


def in_base64(event):
    return base64.b64encode(json.dumps(event).encode()).decode()


@pytest.mark.parametrize(
    "last",
    [
        {"message": {"content": ""}, "done": True, "prompt_eval_count": 900, "eval_count": 20},
        {"data": {"choices": [], "usage": {"prompt_tokens": 900, "completion_tokens": 20}}},
        {"choices": [], "timings": {"cache_n": 0, "prompt_n": 900, "predicted_n": 20}},
        {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 900, "outputTokenCount": 20}},
        {"usage": {"tokens": {"input_tokens": 900, "output_tokens": 20}}},
    ],
    ids=["ollama", "mistral", "llama.cpp", "bedrock", "cohere"],
)
def test_usage_under_a_servers_own_names(last):
    earlier = [{"message": {"content": "a"}, "prompt_eval_count": None}] * 20
    assert read(CHAT, last) == read_stream(CHAT, [*earlier, last]) == Report(COUNTED)


@pytest.mark.parametrize("dump", [in_base64, json.dumps])
def test_the_events_that_boto3_yields_for_invoke_model(dump):
    chunks = [{"chunk": {"bytes": dump(event)}} for event in CLAUDE_EVENTS]
    assert read_stream(ANTHROPIC, chunks) == Report(COUNTED)
    with pytest.raises(InvalidInputError, match="neither base64 nor JSON"):
        read(ANTHROPIC, [{"chunk": {"bytes": "<_io.BytesIO object>"}}])


@pytest.mark.parametrize("format", PROVIDER_FORMATS)
def test_a_langchain_message_is_read_whatever_the_format(format):
    usage = {"input_tokens": 900, "output_tokens": 20, "input_token_details": {"cache_read": 800}}
    message = {"type": "ai", "content": "a", "additional_kwargs": {}, "response_metadata": {}}
    assert read(format, message) == Report()
    message["usage_metadata"] = usage
    for body in (message, {"type": "ai", "data": message}, {"lc": 1, "kwargs": message}):
        assert read(format, body) == Report(TokenUsage(100, 800, 0, 20))


def test_a_gateways_sum_over_claudes_iterations_gives_way_to_the_last():
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3_000},
        {"type": "message", "input_tokens": 1_000, "output_tokens": 20},
    ]
    usage = {"prompt_tokens": 181_000, "completion_tokens": 3_020, "iterations": iterations}
    expected = Report(TokenUsage(1_000, 0, 0, 20), context_edited=True)
    assert read(CHAT, {"choices": [], "usage": usage}) == expected


@pytest.mark.parametrize(
    ("format", "usage"),
    [
        (CHAT, {"prompt_tokens": 2_000, "prompt_cache_hit_tokens": 60_000}),
        (RESPONSES, {"input_tokens": 2_000, "input_tokens_details": {"cached_tokens": 60_000}}),
        (GEMINI, {"promptTokenCount": 2_000, "cachedContentTokenCount": 60_000}),
    ],
)
def test_a_cache_larger_than_the_count_is_beside_it(format, usage):
    assert read(format, usage).usage == TokenUsage(2_000, 60_000)


@pytest.mark.parametrize(
    ("word", "stop"),
    [
        ("MAX_TOKENS", Stop.LENGTH),
        ("length", Stop.LENGTH),
        ("model_context_window_exceeded", Stop.CONTEXT_WINDOW),
        ("end_turn", Stop.ORDINARY),
    ],
)
def test_why_a_response_stopped_is_found_in_the_middle_of_a_stream(word, stop):
    for format, event in [
        (CHAT, {"choices": [{"finish_reason": word}]}),
        (CHAT, {"done_reason": word}),
        (
            RESPONSES,
            {"type": "response.incomplete", "response": {"incomplete_details": {"reason": word}}},
        ),
        (ANTHROPIC, {"type": "message", "stop_reason": word}),
        (ANTHROPIC, {"type": "message_delta", "delta": {"stop_reason": word}}),
        (GEMINI, {"candidates": [{"finishReason": word}]}),
        (BEDROCK, {"messageStop": {"stopReason": word}}),
    ]:
        assert read_stream(format, [{}, event, {}]).stop is stop, event


def test_the_usage_of_an_api_that_is_not_read_is_refused_by_name():
    with pytest.raises(InvalidInputError, match="Gemini Interactions"):
        read(GEMINI, {"usage": {"total_input_tokens": 900}})
