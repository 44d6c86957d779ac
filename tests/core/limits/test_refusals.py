"""What errors teach about a host's limits."""

import uuid

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes, history, message
from tests.support.steps import (
    NO_NUMBERS,
    SYSTEM,
    USER,
    Harness,
    too_long,
    window_of,
)

CONTINUE, COMPACT = pb.ACTION_CONTINUE, pb.ACTION_COMPACT


EXTRA_USAGE = "Extra usage is required for long context requests."


@pytest.fixture
def host():
    """Keeps what a test teaches about a listed model from the other tests."""
    return f"{uuid.uuid4().hex}.example"


def test_an_input_cap_is_not_a_window(new_agent, host):
    agent = new_agent(model="gpt-5", context_window=None, host=host)
    for cap in (272_000, 100_000):
        error = f"Input tokens exceed the configured limit of {cap} tokens."
        agent.record_error(agent.decide(cap - 100), error)
        decided = agent.decide(cap - 100)
        assert (decided.budget.context_window, decided.budget.hard_limit) == (400_000, cap)
        assert decided.action == COMPACT


@pytest.mark.parametrize(("errors", "most_compactions"), [(1, 2), (2, 6)])
def test_a_passing_error_costs_little_history(new_agent, errors, most_compactions):
    def provider(harness, decided):
        if harness.tokens >= 36_000 and harness.refusals < errors:
            return harness.agent.record_error(decided, "Context size has been exceeded.", 500)
        return harness.agent.record(decided, harness.tokens)

    agent = new_agent(context_window=131_072)
    harness = Harness(agent, provider, history(2_000, 1)).run([2_000] * 100)
    assert harness.refusals == errors
    assert harness.compactions <= most_compactions
    assert not agent.inspect().learned_limits


def test_a_real_limit_with_no_numbers_is_tried_again_ever_more_rarely(new_agent):
    refused_at = []

    def provider(harness, decided):
        if harness.tokens > 30_000:
            refused_at.append(harness.steps)
            return harness.agent.record_error(decided, NO_NUMBERS)
        return harness.agent.record(decided, harness.tokens)

    Harness(new_agent(), provider, history(2_000, 1)).run([4_000] * 80)
    first, retry, second, third = refused_at
    assert first == retry and 8 <= second - first < 32 <= third - second


def test_a_small_first_request_gets_one_retry(new_agent):
    agent, lone = new_agent(context_window=272_000), [message(USER, 12_000)]
    assert agent.record_error(agent.decide(lone), NO_NUMBERS).decide_again
    retry = agent.decide(lone)
    assert retry.action == CONTINUE
    agent.record_error(retry, NO_NUMBERS)
    assert agent.decide(lone).action == pb.ACTION_CANNOT_FIT


def test_a_guess_does_not_stop_a_prompt_that_was_never_refused(agent):
    agent.record_error(agent.decide(120_000), NO_NUMBERS)
    decided = agent.decide([message(USER, 115_000)], generation=1)
    assert decided.measurement.tokens > decided.budget.hard_limit
    assert (decided.action, decided.max_output_tokens) == (CONTINUE, 8_192)


def test_a_large_output_is_given_up_before_history_is(new_agent):
    agent = new_agent(max_output_tokens=96_000)
    for _ in range(2):
        agent.record_error(agent.decide(20_000), NO_NUMBERS)
    decided = agent.decide(20_000)
    assert decided.action == pb.ACTION_REDUCE_OUTPUT and decided.max_output_tokens <= 48_000


@pytest.mark.parametrize("steps", [[100], [450, 150, 700], [1_200]])
def test_a_server_that_truncates_to_half_is_found_out_for_good(new_agent, steps):
    truncated = []

    def provider(harness, decided):
        if harness.tokens > 4_096:
            truncated.append(harness.steps)
        return harness.agent.record(decided, 2_050 if harness.tokens > 4_096 else harness.tokens)

    agent = new_agent(context_window=262_144)
    harness = Harness(agent, provider, [message(SYSTEM, 500), message(USER, 100)])
    harness.run((steps * 75)[:75])
    assert 0 < len(truncated) <= 4
    (limit,) = agent.inspect().learned_limits
    assert limit.kind == pb.LIMIT_KIND_TRUNCATION and 2_900 <= limit.limit <= 4_096
    assert harness.compactions <= harness.steps * sum(steps) / len(steps) / 1_200


@pytest.mark.parametrize(("visible", "asked"), [(10_000, 16_000), (22_000, 8_000), (26_000, 4_000)])
def test_a_count_that_is_only_a_lower_bound_costs_two_refusals_at_most(new_agent, visible, asked):
    def provider(harness, decided):
        prompt, output = harness.tokens + 8_000, decided.max_output_tokens
        if prompt + output <= 32_768:
            return harness.agent.record(decided, prompt)
        error = (
            f"This model's maximum context length is 32768 tokens. However, you requested {output} "
            f"output tokens and your prompt contains at least {32_769 - output} input tokens."
        )
        return harness.agent.record_error(decided, error)

    agent = new_agent(max_output_tokens=asked)
    assert 0 < Harness(agent, provider, history(visible)).run([1_500] * 15).refusals <= 2


def test_a_limit_far_above_the_refused_request_does_not_raise_the_window(new_agent):
    agent = new_agent(context_window=None)
    agent.record_error(agent.decide(65_000), "Input is too long: the limit is 1000000 tokens")
    assert window_of(agent) == 256_000


def test_a_rate_limit_that_one_request_passes_is_a_limit(agent):
    error = "Request too large on tokens per minute (TPM): Limit 12000, Requested 14137"
    assert agent.record_error(agent.decide(14_000), error, 413).decide_again
    decided = agent.decide(14_000)
    assert (decided.action, decided.budget.hard_limit) == (COMPACT, 12_000)


def test_an_output_cap_under_a_rate_limits_status(new_agent):
    agent = new_agent(max_output_tokens=98_304)
    error = "max_tokens (98304) exceeds model's maximum output tokens (65536)"
    assert agent.record_error(agent.decide(1_000), error, 429).decide_again
    decided = agent.decide(1_000)
    assert (decided.action, decided.max_output_tokens) == (pb.ACTION_REDUCE_OUTPUT, 65_536)


@pytest.mark.parametrize(
    ("status", "error", "tokens", "needed"),
    [
        (429, EXTRA_USAGE, 317_000, 2),
        (500, '{"error":"no user query found in messages"}', 328_000, 2),
        (429, "This request would exceed the limit of 30,000 input tokens per minute", 45_000, 3),
        (500, "Conversation no longer fits in the model's window", 600_000, 1),
        (400, "The history is longer than the model can handle", 600_000, 1),
        (413, "Request body too large for gpt-4o model. Max size: 8000 tokens.", 9_000, 1),
        (400, "", 328_000, 3),
        (413, "", 328_000, 3),
        (400, "Error from provider (Console): Upstream request failed", 328_000, 3),
        (400, "Die Anfrage konnte nicht verarbeitet werden", 328_000, 3),
        (422, '{"error":{"message":"Provider returned error","code":422}}', 328_000, 3),
    ],
)
def test_an_overflow_in_disguise_is_believed_when_it_repeats(
    new_agent, status, error, tokens, needed
):
    agent = new_agent(context_window=1_000_000)
    for _ in range(needed):
        decided = agent.decide(tokens)
        assert decided.action == CONTINUE
        assert agent.record_error(decided, error, status).decide_again
    assert agent.decide(tokens).action == COMPACT


@pytest.mark.parametrize(
    ("status", "error", "tokens"),
    [
        (500, "Internal server error", 328_000),
        (503, "", 328_000),
        (529, "Overloaded", 328_000),
        (401, "Invalid API key", 328_000),
        (400, "API key not valid. Please pass a valid API key.", 328_000),
        (400, "Your credit balance is too low to access the API.", 328_000),
        (402, "Insufficient Balance", 328_000),
        (429, "Tokens per min (TPM): Limit 800000, Used 700000, Requested 328000", 328_000),
        (
            429,
            "This request would exceed the rate limit of 400,000 input tokens per minute",
            328_000,
        ),
        (400, "Unsupported value: 'temperature' does not support 0.2 with this model.", 328_000),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`.", 328_000),
        (400, "Authorization token exceeds maximum length of 4096", 65_000),
        (401, "token exceeds maximum length of 4096", 65_000),
        (
            403,
            "Key has exceeded its token allowance (used 1002000, maximum 1000000 tokens)",
            65_000,
        ),
        (403, "User has exceeded the token limit for this billing period", 65_000),
        (400, "You have exceeded the total token limit for your trial. Please upgrade.", 65_000),
        (400, "Requested 150000 tokens exceeds remaining token budget of 20000", 65_000),
        (503, "Server is over capacity: too many tokens in flight (limit 500000)", 65_000),
        (503, "The request queue is too long, try again later", 65_000),
        (502, "Response payload too large", 65_000),
        (404, "The model does not exist", 328_000),
        (429, EXTRA_USAGE, 23_000),
        (400, "Bad Request", 23_000),
    ],
)
def test_other_errors_never_cost_history(new_agent, status, error, tokens):
    agent = new_agent(context_window=1_000_000)
    for _ in range(5):
        assert not agent.record_error(agent.decide(tokens), error, status).decide_again
    decided = agent.decide(tokens)
    assert (decided.action, decided.budget.context_window) == (CONTINUE, 1_000_000)


def test_a_prompt_that_has_no_user_message_is_not_too_long(agent):
    messages = [message(pb.ROLE_ASSISTANT, 3_000)] * 50
    for _ in range(3):
        agent.record_error(agent.decide(messages), "no user query found in messages", 500)
    assert agent.decide(messages).action == CONTINUE


def test_the_limit_that_refused_a_summary_call_sizes_the_next_plan(new_agent):
    agent = new_agent(context_window=272_000)
    first = agent.decide(250_000)
    assert first.plan.summary_fits and first.plan.freed_tokens > 200_000
    agent.record_error(first, too_long(200_000, 208_000), purpose=pb.PURPOSE_COMPACTION)
    second = agent.decide(250_000)
    assert second.budget.context_window == 200_000
    assert not second.plan.summary_fits and list(second.plan.chunk_starts) == [0, 39]


def test_inspect_shows_each_limit_with_its_evidence(new_agent):
    agent = new_agent(host="a.example")
    agent.anchor(100_000, at=100_000)
    for _ in range(2):
        agent.record_error(agent.decide(130_000), NO_NUMBERS)
    agent.anchor(20_000, at=20_000, generation=1)
    (limit,) = agent.inspect().learned_limits
    assert (limit.host, limit.basis, limit.limit) == ("a.example", pb.LIMIT_BASIS_GUESSED, 117_000)
    assert (limit.largest_accepted, limit.smallest_refused) == (100_000, 130_000)
    assert (limit.refusals, limit.lifts_after_calls) == (1, 7)
    assert limit.expires_at_unix_ms - limit.learned_at_unix_ms == 86_400_000


def test_a_thinking_budget_equal_to_the_cap_is_warned_of(new_agent, host):
    body = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 128_000,
        "thinking": {"type": "enabled", "budget_tokens": 64_000},
        "messages": [{"role": "user", "content": "Hello"}],
    }
    agent = new_agent(model="", context_window=None, host=host)
    decided = agent.decide((pb.FORMAT_ANTHROPIC_MESSAGES, body))
    assert decided.max_output_tokens == 64_000 and "THINKING_BUDGET_TOO_LARGE" in codes(decided)


def test_a_long_context_suffix_counts_only_where_the_model_has_one(new_agent, host):
    agent = new_agent(context_window=None, host=host)
    assert window_of(agent, model="gpt-4o[1m]") == 128_000
    assert window_of(agent, model="opus[1m]") == 1_000_000


def test_a_decision_says_whether_the_host_streams_its_usage_unasked(agent):
    together = agent.decide(100, host="api.together.xyz")
    assert together.streams_usage and agent.decide(9, together.ticket).streams_usage
    assert not agent.decide(100, host="api.openai.com").streams_usage
