import json
import time
from operator import attrgetter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxbudget.core.usage import MAX_TOKENS, Clue, FailureKind
from ctxbudget.failures import ErrorPattern, read_failure
from tests.failures.failure_wordings import (
    INVENTED,
    OTHER,
    REPORTED,
    REPORTED_LATER,
    input_overflow,
    overflow,
)

WORDINGS = REPORTED + REPORTED_LATER + INVENTED
TOO_LONG = "prompt is too long: 210000 tokens > 200000 maximum"


def as_body(message):
    return json.dumps({"error": {"message": message, "code": 400, "id": "req_20481"}})


WRAPPERS = {
    "bare": lambda message: message,
    "json": as_body,
    "nested": lambda message: as_body(as_body(message)),
    "go escapes": lambda message: as_body(message).replace(">", r"\u003e").replace("<", r"\u003c"),
    "python sdk": lambda message: f"BadRequestError: Error code: 400 - { {'message': message} }",
    "traceback": lambda message: '  File "agent.py", line 4096, in run\n' * 900 + message,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_wording_gives_its_kind_and_numbers(wrapper):
    found = {
        text: read_failure(status, WRAPPERS[wrapper](text).encode()) for status, text, _ in WORDINGS
    }
    # The tests below are about the other fields.
    counts = attrgetter(
        "kind", "limit", "requested", "input_tokens", "output_tokens", "output_limit"
    )
    assert {text: counts(failure) for text, failure in found.items()} == {
        text: counts(failure) for _, text, failure in WORDINGS
    }


# Model-labelled: the status, the words, and the fields that they must set.
# fmt: off
BEYOND_TOKENS = [
    (400, "Input tokens exceed the configured limit of 272000 tokens.", {"clue": Clue.INPUT_ONLY}),
    (400, "prompt token count of 140000 exceeds the limit of 128000", {"clue": Clue.INPUT_ONLY}),
    (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
     {"clue": Clue.INPUT_ONLY}),
    (400, TOO_LONG, {"clue": Clue.NONE}),
    (400, "Input length (9000) exceeds model's maximum context length (8192).",
     {"clue": Clue.NONE, "limit": 8192}),
    (400, "This model's maximum context length is 32768 tokens. However, you requested 16000 "
          "output tokens and your prompt contains at least 16769 input tokens, for a total of at "
          "least 32769 tokens.", {"clue": Clue.INPUT_AT_LEAST, "input_tokens": 16769}),
    (429, "max_tokens (98304) exceeds model's maximum output tokens (65536)",
     {"output_limit": 65536}),
    (429, "on tokens per min (TPM): Limit 30000, Requested 61337.", {"allowance": 30000}),
    (429, "on tokens per min (TPM): Limit 30000, Used 25000, Requested 9000.", {"allowance": None}),
    (429, "on requests per min (RPM): Limit 600, Requested 601.", {"allowance": None}),
    (429, "Extra usage is required for long context requests.", {"clue": Clue.LONG_CONTEXT}),
    (400, "The long context beta is not yet available for this subscription.",
     {"clue": Clue.LONG_CONTEXT}),
    (500, "no user query found in messages", {"clue": Clue.NO_USER_TURN}),
    (413, "Request body of 34 MB exceeds the maximum size of 32 MB", {"max_body_bytes": 2**25}),
    (400, "Request payload size exceeds the limit: 20971520 bytes.", {"max_body_bytes": 20971520}),
    (400, "too many total text bytes: 9437184 > 9000000", {"kind": FailureKind.REQUEST_BYTES}),
    (400, "request contains 51 images, exceeding the maximum of 50 allowed per request",
     {"max_images": 50}),
    (400, "At most 4 image(s) may be provided in one request.", {"max_images": 4}),
    (400, "This model supports only one image per request", {"max_images": 1}),
    (400, "Too many images in request: 60, maximum allowed: 50.", {"max_images": 50}),
    (400, "too much media: 0 document pages + 101 images > 100", {"max_images": 100}),
    (400, "messages.7.content.1.image.source.base64: image exceeds 5 MB maximum: 7340032 bytes > "
          "5242880 bytes", {"clue": Clue.ONE_MEDIA, "message_index": 7, "part_limit": 5242880}),
    (400, "At least one of the image dimensions exceed max allowed size: 8000 pixels",
     {"clue": Clue.ONE_MEDIA, "message_index": None}),
    (400, "Invalid 'input[12].output': string too long. Expected a string with maximum length "
          "10485760, but got a string with length 12000000 instead.",
     {"clue": Clue.ONE_TEXT, "message_index": 12, "part_limit": 10485760}),
    (400, "messages.3.content.0: Invalid `signature` in `thinking` block",
     {"kind": FailureKind.THINKING_REFUSED}),
    (400, "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be "
          "modified.", {"kind": FailureKind.THINKING_REFUSED}),
    (400, "Bad Request", {"clue": Clue.UNEXPLAINED}),
    (400, "400 status code (no body)", {"clue": Clue.UNEXPLAINED}),
    (400, "Request contains an invalid argument.", {"clue": Clue.UNEXPLAINED}),
    (422, "Provider returned error", {"clue": Clue.UNEXPLAINED}),
    (400, "Error from provider (Console): Upstream request failed", {"clue": Clue.UNEXPLAINED}),
    (400, "Invalid temperature", {"clue": Clue.NONE}),
    (400, "Invalid model name", {"clue": Clue.NONE}),
    (400, "Invalid API key", {"clue": Clue.NONE}),
    (400, "Could not process image", {"clue": Clue.NONE}),
    (500, "Internal server error", {"clue": Clue.NONE}),
]
# fmt: on


@pytest.mark.parametrize("wrapper", ["bare", "json", "python sdk"])
def test_the_words_give_more_than_a_kind(wrapper):
    def read(status, text, names):
        failure = read_failure(status, WRAPPERS[wrapper](text).encode())
        return {name: getattr(failure, name) for name in names}

    found = [(text, read(status, text, fields)) for status, text, fields in BEYOND_TOKENS]
    assert found == [(text, fields) for _, text, fields in BEYOND_TOKENS]


def test_a_tenants_pattern_wins_over_the_built_in_rules():
    patterns = [
        ErrorPattern(match="E4012 * quota of {limit} units", means="context_overflow", status=429),
        ErrorPattern(match="'Prompt' is  too long to log", means="other"),
    ]
    words = b'{"error": "e4012: payload over the quota of 48,000 units"}'
    assert read_failure(429, words, patterns) == overflow(48_000)
    assert read_failure(503, words, patterns).kind is FailureKind.RATE_LIMIT
    assert read_failure(400, b"prompt is too long to log", patterns) == OTHER


@pytest.mark.parametrize(
    ("match", "means", "words", "limit"),
    [
        ("cap {limit} hit", "context_overflow", "cap 40k hit", 40_000),
        ("cap {limit}", "context_overflow", "cap 40 000 messages", 40_000),
        ("cap {limit}", "context_overflow", "cap 40 thousand", None),
        ("cap {limit}", "request_bytes", "cap 1.5 MB", 3 * 2**19),
        ("cap {limit} MB", "request_bytes", "cap 1 MB", 2**20),
    ],
)
def test_a_patterns_limit_is_read_with_its_unit(match, means, words, limit):
    failure = read_failure(400, words.encode(), [ErrorPattern(match=match, means=means)])
    assert failure.kind.name == means.upper()
    assert (failure.limit or failure.max_body_bytes) == limit


@pytest.mark.parametrize("match", ["", " * ", "{limit}", "from {limit} to {limit}"])
def test_a_pattern_that_would_match_anything_or_twice_is_refused(match):
    with pytest.raises(ValueError, match="match"):
        ErrorPattern(match=match, means="other")


def test_a_message_quoted_twice_counts_its_parts_once():
    message = (
        "maximum context length is 8000 tokens. However, you requested 9000 tokens "
        "(7000 in the messages, 500 in the functions, and 1500 in the completion). "
    )
    assert read_failure(400, (message * 2).encode()) == overflow(8000, 9000, 7500, 1500)


@pytest.mark.parametrize("padding", [0, 50_000])
@pytest.mark.parametrize("dump", [json.dumps, repr, lambda body: as_body(json.dumps(body))])
def test_an_echoed_prompt_is_not_read_as_the_error(dump, padding):
    text = f'Why "{TOO_LONG}" ]}} {"x " * padding} {TOO_LONG}'
    body = {"detail": [{"msg": "Field required", "input": [{"role": "user", "text": text}]}]}
    assert read_failure(422, dump(body).encode()) == OTHER


@pytest.mark.parametrize("padding", [0, 50_000])
def test_the_error_is_read_after_an_echo(padding):
    body = {"messages": [{"content": "per minute " + "x " * padding}], "error": TOO_LONG}
    assert read_failure(400, json.dumps(body).encode()) == input_overflow(200_000, 210_000)


def test_a_number_cut_by_the_end_of_the_scan_is_not_a_limit():
    message = b"maximum context length is 1310720 tokens"
    limits = {
        read_failure(400, b"." * start + b" " + message + b"." * 20_000).limit
        for start in range(8150, 8170)
    }
    assert limits == {1_310_720, None}


@pytest.mark.parametrize(
    "unit",
    [b"\\", b"9", b" ", b"prompt exceed ", b"max_tokens ", b'"input":"', b"1,000", b"[", b"'"],
)
def test_a_huge_repetitive_body_is_answered_at_once(unit):
    body = b"context length exceeded " + unit * (8_000_000 // len(unit))
    started = time.process_time()
    assert read_failure(400, body).kind is not FailureKind.OTHER
    assert time.process_time() - started < 1


WORDS = sorted({word for _, text, _ in WORDINGS for word in text.split()} | {"9" * 10, r"\ud800"})


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from([0, 400, 413, 429]),
    st.binary() | st.lists(st.sampled_from(WORDS), max_size=60).map(" ".join).map(str.encode),
    st.sampled_from([b"", b"context length exceeded ", b"max_tokens is too large "]),
)
def test_any_body_gives_a_consistent_answer(status, body, lead):
    failure = read_failure(status, lead + body)
    numbers = failure.limit, failure.requested, failure.input_tokens, failure.output_tokens
    assert all(0 <= number <= MAX_TOKENS for number in numbers if number is not None)
    if failure.limit is not None:
        assert failure.kind is FailureKind.CONTEXT_OVERFLOW
        assert (failure.requested or MAX_TOKENS) >= failure.limit
