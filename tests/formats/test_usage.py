import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxbudget.core.conversation import Format
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.usage import MAX_TOKENS, FailureKind, Report, TokenUsage
from ctxbudget.formats import read_response

CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = FORMATS = list(Format)[1:]

# One prompt of 100,000 tokens, 95,000 of them cached, and 20 of output.
CACHED = TokenUsage(5_000, 95_000, 0, 20)
USAGES = {
    CHAT: {
        "prompt_tokens": 100_000,
        "completion_tokens": 20,
        "prompt_tokens_details": {"cached_tokens": 95_000},
    },
    RESPONSES: {
        "input_tokens": 100_000,
        "output_tokens": 20,
        "input_tokens_details": {"cached_tokens": 95_000},
    },
    ANTHROPIC: {"input_tokens": 5_000, "output_tokens": 20, "cache_read_input_tokens": 95_000},
    GEMINI: {
        "promptTokenCount": 100_000,
        "candidatesTokenCount": 20,
        "cachedContentTokenCount": 95_000,
    },
    BEDROCK: {"inputTokens": 5_000, "outputTokens": 20, "cacheReadInputTokens": 95_000},
}
ENVELOPES = {
    CHAT: {"choices": [{"message": {"content": "cut \ud83d"}}]},
    RESPONSES: {"object": "response", "output": [], "error": None},
    ANTHROPIC: {"type": "message", "content": []},
    GEMINI: {"candidates": []},
    BEDROCK: {"output": {"message": {"content": []}}, "stopReason": "end_turn"},
}


def response(format, **fields):
    key = "usageMetadata" if format is GEMINI else "usage"
    return ENVELOPES[format] | {key: USAGES[format]} | fields


def read(format, value):
    return read_response(format, json.dumps(value).encode())


@pytest.mark.parametrize("format", FORMATS)
def test_the_format_decides_where_the_cache_is(format):
    assert read(format, response(format)) == read(format, USAGES[format]) == Report(CACHED)


@pytest.mark.parametrize(
    ("format", "fields"),
    [
        (CHAT, {"prompt_tokens": 100_000, "prompt_cache_hit_tokens": 95_000}),
        (CHAT, {"prompt_tokens": 100_000, "cache_read_input_tokens": 95_000}),
        (CHAT, {"prompt_tokens": 5_000, "cache_read_input_tokens": 95_000}),
        (CHAT, {"prompt_tokens": 1e5, "cached_tokens": 95_000, "prompt_tokens_details": None}),
        (GEMINI, {"prompt_token_count": 100_000, "cached_content_token_count": 95_000}),
        (BEDROCK, USAGES[ANTHROPIC] | {"cache_write_input_tokens": 0}),
    ],
)
def test_gateways_and_sdk_dumps(format, fields):
    usage = read(format, fields).usage
    assert (usage.prompt_tokens, usage.cache_read_tokens) == (100_000, 95_000)


def test_cache_details_that_overlap_do_not_add_to_the_prompt():
    details = {"cached_tokens": 900, "cache_write_tokens": 900}
    usage = read(CHAT, {"prompt_tokens": 1000, "prompt_tokens_details": details}).usage
    assert usage == TokenUsage(0, 900, 100)


@pytest.mark.parametrize(
    ("format", "fields"),
    [
        (GEMINI, {"promptTokenCount": 9, "candidatesTokenCount": 10, "thoughtsTokenCount": 30}),
        (CHAT, {"prompt_tokens": 9, "completion_tokens": 40, "reasoning_tokens": 30}),
        (
            CHAT,
            {
                "prompt_tokens": 9,
                "completion_tokens": 10,
                "reasoning_tokens": 30,
                "total_tokens": 49,
            },
        ),
    ],
)
def test_reasoning_is_part_of_the_output(format, fields):
    assert read(format, fields).usage == TokenUsage(9, 0, 0, 40, 30)


def test_the_last_iteration_of_the_conversation_is_its_size():
    iterations = [
        {"type": "message", "input_tokens": 95_000},
        {"type": "message", "input_tokens": 7_000, "cache_read_input_tokens": 90_000},
        {"type": "advisor_message", "input_tokens": 500},
    ]
    usage = {"input_tokens": 192_000, "iterations": iterations, "server_tool_use": {"searches": 1}}
    report = read(ANTHROPIC, usage)
    assert (report.usage.prompt_tokens, report.cumulative) == (97_000, False)


@pytest.mark.parametrize(
    ("format", "fields", "cumulative"),
    [
        (ANTHROPIC, {"content": [{"type": "server_tool_use"}]}, True),
        (ANTHROPIC, {"content": [{"type": "tool_use"}]}, False),
        (ANTHROPIC, {"usage": {"input_tokens": 9, "server_tool_use": {"searches": 2}}}, True),
        (ANTHROPIC, {"usage": {"input_tokens": 9, "server_tool_use": {"searches": 0}}}, False),
        (RESPONSES, {"output": [{"type": "web_search_call"}]}, True),
        (RESPONSES, {"output": [{"type": "function_call"}, {"type": "mcp_list_tools"}]}, False),
        (RESPONSES, {"output": [{"type": "shell_call"}, {"type": "shell_call_output"}]}, True),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, False),
        (CHAT, {"choices": [{"message": {"executed_tools": [{}]}}]}, True),
        (CHAT, {"usage_breakdown": {"models": [{}, {}]}}, True),
        (GEMINI, {"usageMetadata": {"promptTokenCount": 9, "toolUsePromptTokenCount": 99}}, False),
        (BEDROCK, {"usage": {"inputTokens": 9, "serverToolUsage": {"searches": 1}}}, True),
    ],
)
def test_usage_is_cumulative_only_after_the_provider_ran_a_tool(format, fields, cumulative):
    assert read(format, response(format, **fields)).cumulative is cumulative


@pytest.mark.parametrize(
    ("format", "fields", "edited"),
    [
        (ANTHROPIC, {"context_management": {"applied_edits": [{"type": "clear"}]}}, True),
        (ANTHROPIC, {"context_management": {"applied_edits": []}}, False),
        (ANTHROPIC, {"usage": {"input_tokens": 9, "iterations": [{"type": "compaction"}]}}, True),
        (RESPONSES, {"output": [{"type": "compaction"}]}, True),
    ],
)
def test_context_edits(format, fields, edited):
    assert read(format, response(format, **fields)).context_edited is edited


@pytest.mark.parametrize("format", FORMATS)
def test_no_usage(format):
    for body in (
        b"",
        b"null",
        b"{}",
        b"[]",
        b"data: [DONE]\n\n",
        json.dumps(ENVELOPES[format]).encode(),
    ):
        assert read_response(format, body) == Report()


@pytest.mark.parametrize("format", FORMATS)
def test_input_tokens_alone_mean_the_same_in_every_format(format):
    assert read(format, {"input_tokens": 12, "output_tokens": 3}).usage == TokenUsage(12, 0, 0, 3)


@pytest.mark.parametrize("actual", FORMATS)
def test_another_formats_body_is_refused(actual):
    for declared in set(FORMATS) - {actual}:
        for body in (response(actual), USAGES[actual], {"usage": USAGES[actual]}):
            with pytest.raises(InvalidInputError, match=r"provider_response\.body: it looks like"):
                read(declared, body)


@pytest.mark.parametrize("count", [-1, True, "12", 1.5, [], {}, float("nan"), float("inf")])
def test_a_count_that_is_no_whole_number_is_refused(count):
    with pytest.raises(InvalidInputError, match="`prompt_tokens`"):
        read(CHAT, {"prompt_tokens": count})


def test_counts_saturate():
    usage = read(ANTHROPIC, {"input_tokens": 10**30, "cache_read_input_tokens": 5}).usage
    assert usage.uncached_input_tokens == usage.prompt_tokens == MAX_TOKENS


@pytest.mark.parametrize(
    "body",
    [
        b'{"choices": [{"text": "SECRET',
        b"<html>SECRET</html>",
        b'{"usage": "SECRET"}',
        b'{"messages": [{"content": "SECRET"}]}',
        b'["SECRET"]',
        b'{"choices": []} SECRET',
        b'{"a":' * 100_000,
    ],
    ids=range(7),
)
def test_a_malformed_body_is_refused_without_being_quoted(body):
    with pytest.raises(InvalidInputError) as refusal:
        read_response(CHAT, body)
    assert "SECRET" not in str(refusal.value)


def test_the_format_is_required():
    with pytest.raises(InvalidInputError, match=r"provider_response\.format"):
        read(Format.NEUTRAL, USAGES[CHAT])


ERROR = {"message": "prompt is too long: 210000 tokens > 200000 maximum"}


@pytest.mark.parametrize(
    ("format", "body"),
    [
        (CHAT, {"error": ERROR}),
        (CHAT, {"object": "error", **ERROR}),
        (CHAT, {"choices": [{"error": ERROR}], "usage": {"prompt_tokens": 0}}),
        (RESPONSES, {"type": "response.failed", "response": {"error": ERROR, "usage": None}}),
        (ANTHROPIC, {"type": "error", "error": ERROR}),
        (GEMINI, [{"error": ERROR}]),
        (BEDROCK, ERROR),
        (BEDROCK, {"validationException": ERROR}),
    ],
)
def test_an_error_in_place_of_a_response(format, body):
    report = read(format, body)
    assert report.usage is None
    assert (report.failure.kind, report.failure.limit) == (FailureKind.CONTEXT_OVERFLOW, 200_000)


KEYS = sorted(
    {key for format in FORMATS for key in (*response(format), *USAGES[format])}
    | {"message", "response", "iterations", "item", "metadata", "chunk", "context_management"}
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 7, -1, 2**70, 0.5, "", "message", "message_start", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from(FORMATS), st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3))
def test_any_json_gives_an_answer_or_a_refusal(format, fields):
    for body in (fields, response(format) | fields, USAGES[format] | fields):
        try:
            usage = read(format, body).usage or TokenUsage()
        except InvalidInputError:
            continue
        assert 0 <= usage.uncached_input_tokens <= usage.prompt_tokens <= MAX_TOKENS
        assert 0 <= usage.reasoning_tokens <= usage.output_tokens <= MAX_TOKENS
