import base64
import contextlib
import json
import random
import struct
import zlib

import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.usage import FailureKind, Report, TokenUsage
from ctxbudget.formats import read_response, streams

CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = list(Format)[1:]

TEXT = 'quoted: "usage": {"input_tokens": 1}, "error": {}, 日本 \ud83d'
EXPECTED = Report(TokenUsage(100, 900, 0, 20))
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 20, "cached_tokens": 900}
MESSAGE_START = {
    "type": "message_start",
    "message": {"usage": {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 1}},
}


def events_of(format, deltas=30):
    if format is CHAT:
        chunk = {"choices": [{"delta": {"content": TEXT}}], "usage": None}
        return [chunk] * deltas + [{"choices": [], "usage": CHAT_USAGE}] * 2
    if format is RESPONSES:
        usage = {"input_tokens": 1000, "output_tokens": 20}
        usage["input_tokens_details"] = {"cached_tokens": 900}
        return [
            {"type": "response.created", "response": {"usage": None, "error": None}},
            *[{"type": "response.output_text.delta", "delta": TEXT}] * deltas,
            {"type": "response.completed", "response": {"usage": usage}},
        ]
    if format is ANTHROPIC:
        return [
            MESSAGE_START,
            *[{"type": "content_block_delta", "delta": {"text": TEXT}}] * deltas,
            {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 20}},
            {"type": "message_stop"},
        ]
    if format is GEMINI:
        usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 900}
        chunk = {"candidates": [{"content": {"parts": [{"text": TEXT}]}}], "usageMetadata": usage}
        return [chunk] * deltas + [{"usageMetadata": usage | {"candidatesTokenCount": 20}}]
    usage = {"inputTokens": 100, "cacheReadInputTokens": 900, "outputTokens": 20}
    return [
        {"messageStart": {"role": "assistant"}},
        *[{"contentBlockDelta": {"delta": {"text": TEXT}}}] * deltas,
        {"metadata": {"usage": usage}},
    ]


def sse(events):
    return "".join(f"event: e\ndata: {json.dumps(event)}\n\n" for event in events).encode()


def multiline_sse(events):
    blocks = (json.dumps(event, indent=1).replace("\n", "\ndata: ") for event in events)
    return "".join(f"data: {block}\n\n" for block in blocks).encode()


def json_lines(events):
    return "\n".join(map(json.dumps, events)).encode()


def frame(kind, payload, header=b":event-type"):
    headers = bytes([len(header)]) + header + b"\x07" + struct.pack(">H", len(kind)) + kind.encode()
    payload = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def converse_frames(events):
    return b"".join(frame(*next(iter(event.items()))) for event in events)


CAPTURES = {
    "sse": sse,
    "crlf": lambda events: sse(events).replace(b"\n", b"\r\n"),
    "bom and comments": lambda events: b"\xef\xbb\xbf: {wait}\n\n" + sse(events) + b"data: [DONE]",
    "no blank lines": lambda events: sse(events).replace(b"\n\n", b"\n").replace(b"a: ", b"a:"),
    "cut off": lambda events: sse(events) + b'data: {"usage": {"input_tokens": 7',
    "multiline": multiline_sse,
    "array": lambda events: json.dumps(events, indent=2).encode(),
    "array cut off": lambda events: json.dumps(events).encode()[:-1] + b', {"usage": {"inp',
    "json lines": json_lines,
    "json lines cut off": lambda events: json_lines(events) + b'\n{"usage": {',
    "pretty log": lambda events: "\n".join(json.dumps(e, indent=2) for e in events).encode(),
}


@pytest.mark.parametrize("capture", CAPTURES)
def test_every_capture_of_every_format_is_counted_once(capture):
    for format in (CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK):
        assert read_response(format, CAPTURES[capture](events_of(format))) == EXPECTED


def test_bedrocks_binary_stream():
    body = converse_frames(events_of(BEDROCK))
    assert read_response(BEDROCK, body) == EXPECTED
    assert read_response(BEDROCK, body[:-9]) == Report()
    with pytest.raises(InvalidInputError, match="checksum"):
        read_response(BEDROCK, body.replace(b": 900", b": 100"))


def test_anthropic_events_inside_bedrocks_binary_stream():
    chunks = (base64.b64encode(json.dumps(e).encode()).decode() for e in events_of(ANTHROPIC))
    body = b"".join(frame("chunk", {"bytes": chunk}) for chunk in chunks)
    assert read_response(ANTHROPIC, body) == EXPECTED


def test_an_exception_frame_is_a_failure():
    body = frame("throttlingException", {"message": "Too many tokens"}, b":exception-type")
    assert read_response(BEDROCK, body).failure.kind is FailureKind.RATE_LIMIT


def test_zeros_after_a_count_do_not_replace_it():
    zeros = {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    assert read_response(CHAT, sse([*events_of(CHAT), zeros])) == EXPECTED
    usage = {"input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 20}
    delta = {"type": "message_delta", "usage": usage}
    assert read_response(ANTHROPIC, sse([MESSAGE_START, delta])) == EXPECTED


@pytest.mark.parametrize(
    "chunk",
    [
        {"choices": [], "x_groq": {"usage": CHAT_USAGE}},
        {"choices": [{"usage": CHAT_USAGE}]},
        {"type": "chunk", "chunk": {"choices": [], "usage": CHAT_USAGE}},
    ],
)
def test_usage_in_a_place_of_the_gateways_own(chunk):
    assert read_response(CHAT, sse([chunk])) == EXPECTED


def test_a_stream_that_breaks_keeps_its_count():
    error = {"type": "error", "error": {"type": "overloaded_error"}}
    report = read_response(ANTHROPIC, sse([MESSAGE_START, error]))
    assert (report.usage.prompt_tokens, report.failure.kind) == (1000, FailureKind.OTHER)


def test_llama_cpps_error_field():
    body = b'error: {"message": "the request exceeds the available context size"}\n\n'
    assert read_response(CHAT, body).failure.kind is FailureKind.CONTEXT_OVERFLOW


@pytest.mark.parametrize(
    ("format", "event"),
    [
        (ANTHROPIC, {"type": "content_block_start", "content_block": {"type": "mcp_tool_use"}}),
        (RESPONSES, {"type": "response.output_item.done", "item": {"type": "file_search_call"}}),
        (CHAT, {"choices": [{"delta": {"executed_tools": [{}]}}]}),
        (BEDROCK, {"contentBlockStart": {"start": {"toolUse": {"type": "server_tool_use"}}}}),
    ],
)
def test_a_provider_run_tool_is_found_in_mid_stream(format, event):
    events = events_of(format)
    events.insert(15, event)
    assert read_response(format, sse(events)).cumulative


def test_a_broken_usage_event_before_the_end_is_refused():
    body = b'data: {"usage": {"prompt_tokens": 5,,}}\n\n' + sse(events_of(CHAT)[:1])
    with pytest.raises(InvalidInputError, match="before the end"):
        read_response(CHAT, body)


def test_another_formats_stream_is_refused_even_without_usage():
    with pytest.raises(InvalidInputError, match="looks like OpenAI Chat"):
        read_response(ANTHROPIC, sse(events_of(CHAT)[:5]))


def test_a_long_stream_is_not_parsed_delta_by_delta():
    assert len(streams.read_events(sse(events_of(GEMINI, deltas=5_000)))) <= 10


def test_a_stream_cut_anywhere_gives_the_right_count_or_none():
    body = sse(events_of(ANTHROPIC, deltas=1))
    usages = [read_response(ANTHROPIC, body[:end]).usage for end in range(6, len(body))]
    assert {usage and usage.prompt_tokens for usage in usages} == {None, 1000}


def test_any_damage_gives_an_answer_or_a_refusal():
    rng = random.Random(1)
    bodies = [(BEDROCK, converse_frames(events_of(BEDROCK, 1)))] + [
        (format, capture(events_of(format, 1)))
        for format in (CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK)
        for capture in CAPTURES.values()
    ]
    for format, body in bodies * 60:
        start = rng.randrange(len(body))
        filler = rng.choice([b"", b"\n", b'"', b"{", b"]", b"\\", rng.randbytes(3)])
        with contextlib.suppress(InvalidInputError):
            damaged = body[:start] + filler + body[start + rng.choice([0, 1, 20, 999]) :]
            assert isinstance(read_response(format, damaged), Report)
