"""What errors and early stops teach about a host's limits, and for whom."""

import uuid

import pytest
from grpc import StatusCode
from msgspec.structs import replace

from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes, history, message, refusal
from tests.support.steps import (
    NO_NUMBERS,
    SYSTEM,
    USER,
    Harness,
    chat_usage,
    too_long,
)

CONTINUE, COMPACT = pb.ACTION_CONTINUE, pb.ACTION_COMPACT
EXTRA_USAGE = "Extra usage is required for long context requests."


@pytest.fixture
def host():
    """Keeps what a test teaches about a listed model from the other tests."""
    return f"{uuid.uuid4().hex}.example"


def window_of(agent, **fields):
    return agent.decide(1_000, **fields).budget.context_window


def test_one_routes_limit_leaves_another_route_alone(new_agent):
    name = f"model-{uuid.uuid4().hex}"
    direct = new_agent(model=f"gemini/{name}", context_window=1_000_000)
    direct.anchor(400_000, at=400_000)
    for _ in range(2):
        proxied = new_agent(model=f"github_copilot/{name}", context_window=1_000_000)
        proxied.record_error(proxied.decide(140_000), too_long(128_000, 140_000))
    assert window_of(new_agent(**proxied.fields)) == 128_000
    assert direct.decide(402_000).action == CONTINUE
    assert proxied.decide(140_000, model=f"gemini/{name}").action == CONTINUE


def test_the_host_field_scopes_limits_and_not_anchors(new_agent):
    agent = new_agent(host="a.example")
    agent.anchor(11_000, at=10_000)
    refused = agent.decide(90_000)
    agent.record_error(refused, too_long(65_536, 99_000))
    elsewhere = agent.decide(10_000, host="b.example")
    assert (elsewhere.budget.context_window, elsewhere.measurement.tokens) == (200_000, 11_000)
    assert agent.decide(10, refused.ticket, host="").budget.context_window == 65_536
    assert "host" in refusal(StatusCode.INVALID_ARGUMENT, agent.decide, 10, host="h" * 257)


@pytest.mark.parametrize("stem", ["gw.example.com/", "x.openai.azure.com/openai/deployments/"])
def test_two_paths_of_one_address_have_their_own_limits(new_agent, stem):
    fields = new_agent().fields
    for _ in range(2):
        small = new_agent(**fields, host=stem + "small")
        small.record_error(small.decide(20_000), too_long(16_000, 20_000))
    assert window_of(new_agent(**fields), host=stem + "small") == 16_000
    assert small.decide(48_000, host=stem + "large").action == CONTINUE


def test_a_stated_limit_binds_others_once_two_sessions_have_met_it(new_agent):
    first = new_agent()
    for _ in range(2):
        first.record_error(first.decide(9_000), too_long(8_192, 9_000))
    assert (window_of(first), window_of(new_agent(**first.fields))) == (8_192, 200_000)

    unharmed, second = new_agent(**first.fields), new_agent(**first.fields)
    unharmed.anchor(50_000, at=50_000)
    second.record_error(second.decide(9_000), too_long(8_192, 9_000))
    assert window_of(new_agent(**first.fields)) == 8_192
    assert window_of(unharmed) == 200_000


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


@pytest.mark.parametrize("counted", [199_900, 0])
def test_an_overflow_inside_a_success(new_agent, counted):
    agent = new_agent(context_window=1_000_000)
    usage = {"input_tokens": counted, "output_tokens": 100}
    body = {"type": "message", "stop_reason": "model_context_window_exceeded", "usage": usage}
    for _ in range(1 if counted else 2):
        recorded = agent.record_response(agent.decide(199_900), pb.FORMAT_ANTHROPIC_MESSAGES, body)
    assert recorded.failure.kind == pb.FAILURE_KIND_CONTEXT_OVERFLOW and recorded.decide_again
    decided = agent.decide(199_900)
    assert decided.action == COMPACT
    assert decided.budget.context_window == (200_000 if counted else 179_910)


@pytest.mark.parametrize(
    ("stops", "action"),
    [
        ([(32_700, 68), (32_740, 28)], COMPACT),
        ([(32_700, 68), (33_500, 1)], COMPACT),
        ([(29_000, 1_000 - 7), (29_500, 500 - 7)], COMPACT),
        ([(33_000, 68), (33_400, 68), (33_800, 68)], COMPACT),
        ([(20_000, 0), (21_500, 0), (23_000, 0)], CONTINUE),
        ([(32_700, 68)], CONTINUE),
        ([(24_768, 8_000)] * 5, CONTINUE),
        ([(28_672 + 500 * step, 4_096) for step in range(5)], CONTINUE),
    ],
    ids=[
        "one total",
        "past it",
        "odd total",
        "tiny",
        "empty",
        "once",
        "as asked",
        "a silent output cap",
    ],
)
def test_length_stops_mean_a_window_only_when_they_come_far_too_early(new_agent, stops, action):
    agent = new_agent(max_output_tokens=8_000)
    for prompt, output in stops:
        agent.record_response(agent.decide(prompt), *chat_usage(prompt, output, "length"))
    assert agent.decide(prompt + output).action == action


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


def test_thinking_that_shows_only_in_the_total_makes_an_ordinary_length_stop(new_agent):
    agent = new_agent(max_output_tokens=4_000)
    for prompt in range(20_000, 26_000, 1_500):
        answer = chat_usage(prompt, 45, "length", total_tokens=prompt + 4_000)
        assert agent.record_response(agent.decide(prompt), *answer).usage.output_tokens == 4_000
    assert not agent.inspect().learned_limits


def test_a_limit_far_above_the_refused_request_does_not_raise_the_window(new_agent):
    agent = new_agent(context_window=None)
    agent.record_error(agent.decide(65_000), "Input is too long: the limit is 1000000 tokens")
    assert window_of(agent) == 256_000


def test_a_bare_400_within_our_error_of_the_largest_accepted_may_be_about_size(agent):
    agent.anchor(64_400, at=64_400)
    agent.anchor(60_000, at=60_000, generation=1)
    assert agent.record_error(agent.decide(64_300, generation=1), "Bad Request").decide_again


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


GATEWAY = "Error from provider (Console): Upstream request failed"


def refused_until_tested(agent, tokens):
    for _ in range(3):
        assert agent.record_error(agent.decide(tokens), GATEWAY).decide_again
    decided = agent.decide(tokens)
    assert decided.action == COMPACT
    return decided.budget.hard_limit


def test_an_unexplained_refusal_is_a_limit_if_a_smaller_request_passes(new_agent):
    agent = new_agent(context_window=1_000_000)
    agent.anchor(15_000, at=15_000)
    assert refused_until_tested(agent, 17_000) == 15_000
    agent.anchor(6_000, at=6_000, generation=1)
    assert agent.decide(17_000, generation=1).action == COMPACT


def test_nothing_is_cut_or_learned_if_the_smaller_request_fails_too(new_agent):
    agent = new_agent(context_window=1_000_000)
    assert refused_until_tested(agent, 328_000) == 164_000
    assert not agent.record_error(agent.decide(60_000, generation=1), GATEWAY).decide_again
    for _ in range(5):
        decided = agent.decide(328_000)
        assert (decided.action, decided.budget.hard_limit) == (CONTINUE, 1_000_000)
        assert not agent.record_error(decided, GATEWAY).decide_again
    assert not agent.inspect().learned_limits

    agent.anchor(328_000, at=328_000)
    assert refused_until_tested(agent, 400_000) == 328_000


def test_a_failed_trial_leaves_the_guess_that_stood_before_it(agent):
    agent.record_error(agent.decide(150_000), NO_NUMBERS)
    agent.anchor(100_000, at=100_000, generation=1)
    before = window_of(agent)
    for _ in range(3):
        agent.record_error(agent.decide(130_000, generation=1), GATEWAY)
    assert window_of(agent) < before
    agent.record_error(agent.decide(20_000, generation=2), GATEWAY)
    assert window_of(agent) == before


@pytest.mark.parametrize(
    ("asked", "prompt", "output", "overflows"),
    [
        (None, 15_900, 100, True),
        (4_096, 15_900, 97, True),
        (4_096, 14_000, None, True),
        (1_000, 15_000, 1_000, False),
        (None, 12_000, 100, False),
        (None, 2_000, 14_000, False),
    ],
    ids=["none asked", "short", "all that was left", "as asked", "far off", "a runaway answer"],
)
def test_a_length_stop_at_the_known_window_overflows_at_once(
    new_agent, asked, prompt, output, overflows
):
    agent = new_agent(context_window=16_000, max_output_tokens=asked)
    decided = agent.decide(prompt)
    answer = chat_usage(prompt, output or decided.max_output_tokens, "length")
    recorded = agent.record_response(decided, *answer)
    assert (recorded.anchored, recorded.decide_again) == (True, overflows)
    assert (agent.decide(prompt).cause == pb.CAUSE_PROVIDER_REFUSED) == overflows


def test_a_length_stop_at_a_guessed_window_is_no_overflow(new_agent):
    agent = new_agent(context_window=None)
    answer = chat_usage(255_900, 100, "length")
    assert not agent.record_response(agent.decide(255_900), *answer).decide_again


@pytest.mark.parametrize(
    ("error", "refusals"),
    [
        ("Request too large on tokens per min (TPM): Limit 30000, Requested 45000", 1),
        ("Request too large on input tokens per minute (ITPM): Limit 30000, Requested 45000", 1),
        ("This request would exceed the limit of 30,000 input tokens per minute", 3),
    ],
)
def test_a_rate_tier_binds_only_its_session_and_is_not_the_window(new_agent, error, refusals):
    fields = new_agent().fields
    for _ in range(2):
        limited = new_agent(**fields)
        for _ in range(refusals):
            assert limited.record_error(limited.decide(45_000), error, 429).decide_again
        decided = limited.decide(45_000)
        assert (decided.action, decided.budget.hard_limit) == (COMPACT, 30_000)
        assert (decided.budget.context_window, decided.budget.window_source) == (
            200_000,
            pb.WINDOW_SOURCE_REQUEST,
        )
    assert new_agent(**fields).decide(60_000).action == CONTINUE


def test_a_rate_tier_counts_the_output_that_is_asked_for(new_agent):
    agent = new_agent(max_output_tokens=32_000)
    error = "Request too large on tokens per min (TPM): Limit 30000, Requested 37000"
    agent.record_error(agent.decide(5_000), error, 429)
    decided = agent.decide(5_000)
    assert decided.action == pb.ACTION_REDUCE_OUTPUT and decided.max_output_tokens <= 25_000


def test_one_conversation_under_two_session_names_is_one_witness(new_agent):
    def meet_the_limit(opening):
        agent = new_agent(**fields)
        decided = agent.decide(9_000)
        decided.ticket = wrap(replace(open_ticket(decided.ticket, "ticket"), opening=opening))
        appended = agent.decide(10, after=decided.ticket)
        agent.record_error(appended, too_long(8_192, 9_010))
        return window_of(new_agent(**fields))

    fields = new_agent().fields
    assert [meet_the_limit(opening) for opening in (7, 7, 8)] == [200_000, 200_000, 8_192]


def test_a_bare_400_below_an_accepted_size_is_not_about_size(agent):
    agent.anchor(150_000, at=150_000)
    for _ in range(5):
        agent.record_error(agent.decide(140_000, generation=1), "Bad Request")
    assert agent.decide(140_000, generation=1).action == CONTINUE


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
