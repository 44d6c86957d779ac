"""Limits and verdicts."""

from itertools import pairwise

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes, history, message
from tests.support.steps import ASSISTANT, NO_NUMBERS, SYSTEM, TOOL, USER, compacted, exchange


@pytest.mark.parametrize(("window", "line"), [(256_000, 230_400), (128_000, 103_416)])
def test_the_default_lines(agent, window, line):
    budget = agent.decide(1_000, context_window=window).budget
    assert (budget.compact_at, budget.headroom) == (line, window - line)
    assert (budget.response_reserve, budget.tool_reserve) == (8_192, 16_392)
    assert budget.retain_tokens == window * 16 // 100


def test_a_request_sets_its_own_reserves(agent):
    budget = agent.decide(1_000, max_output_tokens=64_000, tool_reserve_tokens=40_000).budget
    assert (budget.response_reserve, budget.compact_at) == (50_000, 110_000)


def test_a_configured_policy_and_a_window_too_small_for_it(agent):
    budget = agent.decide(1_000, policy="tight", context_window=128_000).budget
    assert (budget.compact_at, budget.retain_tokens) == (89_600, 8_000)
    small = agent.decide(1_000, policy="tight", context_window=8_192)
    assert small.budget.retain_tokens < small.budget.compact_at
    assert "RETENTION_REDUCED" in codes(small)


def test_a_partition_over_budget_causes_no_action(agent):
    decided = agent.decide([message(SYSTEM, 60_000), *history(1_000)])
    assert list(decided.budget.over_budget) == [pb.PARTITION_SYSTEM]
    assert decided.action == pb.ACTION_CONTINUE


def test_a_tool_result_in_mid_turn_calls_for_compaction(agent):
    agent.anchor(150_000, at=120_000)
    decided = agent.decide([*history(120_000), *exchange("a", 24_000)])
    assert (decided.measurement.tokens, decided.action) == (180_000, pb.ACTION_COMPACT)
    assert decided.cause == pb.CAUSE_THRESHOLD_REACHED
    assert "180,000" in decided.explanation and "175,416" in decided.explanation
    plan = decided.plan
    assert 32_000 <= plan.kept_tokens < 35_000
    assert plan.kept_tokens + plan.freed_tokens == 180_000
    assert plan.summary_fits


def test_too_much_output_is_reduced(agent):
    decided = agent.decide(8_000, context_window=131_072, max_output_tokens=131_072)
    assert (decided.action, decided.cause) == (
        pb.ACTION_REDUCE_OUTPUT,
        pb.CAUSE_OUTPUT_EXCEEDS_ROOM,
    )
    assert 122_000 < decided.max_output_tokens <= 123_072


def test_the_body_gives_the_model_the_output_and_the_thinking_budget(new_agent):
    body = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100_000,
        "thinking": {"type": "enabled", "budget_tokens": 80_000},
        "messages": [{"role": "user", "content": "Hello"}],
    }
    decided = new_agent(model="", context_window=None).decide((pb.FORMAT_ANTHROPIC_MESSAGES, body))
    assert (decided.cause, decided.max_output_tokens) == (pb.CAUSE_OUTPUT_EXCEEDS_CAP, 64_000)
    assert "THINKING_BUDGET_TOO_LARGE" in codes(decided)


@pytest.mark.parametrize("policy", ["default", "rind", "dsh"])
def test_the_input_cap_is_the_hard_limit(agent, policy):
    decided = agent.decide(280_000, model="gpt-5", context_window=None, policy=policy)
    assert (decided.budget.context_window, decided.budget.hard_limit) == (400_000, 272_000)
    assert decided.action == pb.ACTION_COMPACT


@pytest.mark.parametrize(
    ("model", "window", "source"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 200_000, "CATALOGUE"),
        ("claude-sonnet-4-5@20250929", 200_000, "CATALOGUE"),
        ("Anthropic/Claude-Sonnet-4.5", 200_000, "CATALOGUE"),
        ("VERTEX_AI/claude-sonnet-4-5", 200_000, "CATALOGUE"),
        ("claude-sonnet-4-6[1m]", 1_000_000, "CATALOGUE"),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", 256_000, "DEFAULT"),
        ("azure/staging-chat", 256_000, "DEFAULT"),
        ("Azure/Prod-Chat", 128_000, "CONFIG"),
    ],
)
def test_model_names(agent, model, window, source):
    budget = agent.decide(1_000, model=model, context_window=None).budget
    assert (budget.context_window, budget.hard_limit) == (window, window)
    assert budget.window_source == pb.WindowSource.Value(f"WINDOW_SOURCE_{source}")


def test_a_mapping_is_the_tenants_own(new_agent):
    agent = new_agent(key="globex-key", model="azure/prod-chat", context_window=None)
    assert agent.decide(1_000).budget.window_source == pb.WINDOW_SOURCE_DEFAULT


def test_what_cannot_fit_is_named(agent):
    fixed = agent.decide([message(SYSTEM, 33_000), *history(500)], context_window=32_768)
    assert (fixed.action, fixed.cause) == (
        pb.ACTION_CANNOT_FIT,
        pb.CAUSE_SYSTEM_AND_TOOLS_TOO_LARGE,
    )
    assert "system prompt" in fixed.explanation
    tail = agent.decide([*history(20_000), *exchange("a", 250_000)])
    assert (tail.action, tail.cause) == (pb.ACTION_CANNOT_FIT, pb.CAUSE_TAIL_TOO_LARGE)
    assert [(each.message_index, each.tokens) for each in tail.shrink] == [(51, 250_000)]


@pytest.mark.parametrize(("growth", "reported"), [(150, True), (900, True), (400, False)])
def test_a_large_fixed_part_causes_no_loop(new_agent, growth, reported):
    agent = new_agent(context_window=32_768)
    messages, generation, compactions = [message(SYSTEM, 24_000), *history(500, 5)], 0, []
    first = agent.decide(messages)
    assert (first.action, codes(first)) == (pb.ACTION_CONTINUE, {"COMPACTION_WOULD_NOT_HELP"})
    for step in range(200):
        messages += exchange(f"call{step}", growth)
        decided = agent.decide(messages, generation=generation)
        if decided.action == pb.ACTION_COMPACT:
            messages, generation = compacted(messages, decided.plan), generation + 1
            compactions.append(step)
            decided = agent.decide(messages, generation=generation)
        assert decided.action == pb.ACTION_CONTINUE
        true_count = sum(each.tokens for each in messages)
        assert true_count + decided.max_output_tokens <= 32_768
        if reported:
            agent.record(decided, true_count)
    assert compactions
    assert min(b - a for a, b in pairwise(compactions)) > 2


def test_a_summary_is_not_summarised_again(new_agent):
    agent = new_agent(context_window=32_768)
    messages = [message(SYSTEM, 24_000), *history(3_000, 6), *exchange("a", 8_500)]
    first = agent.decide(messages)
    assert first.action == pb.ACTION_COMPACT
    agent.record_error(first, "overloaded", status=529)
    agent.inspect(), agent.inspect()  # each replica writes what it holds back
    second = agent.decide(compacted(messages, first.plan), generation=1)
    assert (second.action, second.cause) == (pb.ACTION_CANNOT_FIT, pb.CAUSE_TAIL_TOO_LARGE)


def test_a_switch_to_a_smaller_model(agent):
    agent.anchor(290_000, at=290_000, context_window=1_000_000)
    decided = agent.decide(290_000, model="claude-opus-4-1", context_window=None)
    assert (decided.budget.occupancy, decided.action) == (1.45, pb.ACTION_COMPACT)
    assert not decided.plan.summary_fits


def test_no_cut_parts_a_call_from_its_results(agent):
    messages = [
        message(SYSTEM, 1_000),
        message(USER, 10_000),
        *exchange("old", 100_000),
        message(ASSISTANT, 100, calls=["a", "b", "c"]),
        message(TOOL, 20_000, results=["c"]),
        message(USER, 100),
        message(TOOL, 20_000, results=["a"]),
        message(USER, 35_000),
    ]
    plan = agent.decide(messages).plan
    assert (plan.summarize_from, plan.keep_from, plan.freed_tokens) == (1, 4, 110_000)
    assert [(each.call_id, each.message_index) for each in plan.prunable] == [("old", 3)]


def test_a_call_abandoned_long_ago_is_cut_only_to_survive(agent):
    start = [message(USER, 100), message(ASSISTANT, 100, calls=["lost"])]
    assert agent.decide([*start, *history(180_000, 49)]).action == pb.ACTION_CONTINUE
    assert agent.decide([*start, *history(210_000, 49)]).plan.keep_from > 30


def test_a_stated_limit_is_learned_within_its_scope(new_agent):
    agent = new_agent(context_window=None)
    error = "request (66202 tokens) exceeds the available context size (65536 tokens)"
    failure = agent.record_error(agent.decide(60_000), error).failure
    assert (failure.kind, failure.limit) == (pb.FAILURE_KIND_CONTEXT_OVERFLOW, 65_536)
    decided = agent.decide(60_000)
    assert (decided.action, decided.cause) == (pb.ACTION_COMPACT, pb.CAUSE_PROVIDER_REFUSED)
    assert decided.measurement.tokens == 66_202
    assert decided.budget.window_source == pb.WINDOW_SOURCE_LEARNED

    def window(**fields):
        return new_agent(**agent.fields | fields).decide(1_000).budget.context_window

    assert window() == 256_000
    second = new_agent(**agent.fields)
    second.record_error(second.decide(60_000), error)
    assert window() == 65_536
    assert window(key="globex-key") == 256_000
    assert window(context_window=100_000) == 100_000
    new_agent(**agent.fields).anchor(70_000, at=70_000)
    assert window() == 256_000


def test_reset_learned_clears_stated_and_guessed_limits(new_agent):
    stated = new_agent()
    guessed = new_agent(**stated.fields)
    for _ in range(2):
        guessed.record_error(guessed.decide(40_000), NO_NUMBERS)
    for agent in (stated, new_agent(**stated.fields)):
        agent.record_error(agent.decide(90_000), "prompt is too long: 90000 tokens > 65536 maximum")
    assert [(each.limit, each.scope) for each in guessed.inspect().learned_limits] == [
        (65_536, pb.SCOPE_TENANT),
        (36_000, pb.SCOPE_SESSION),
    ]
    stated.call("ResetLearned", model=stated.fields["model"].upper())
    for agent in (stated, guessed):
        decided = agent.decide(90_000)
        assert (decided.budget.context_window, decided.action) == (200_000, pb.ACTION_CONTINUE)


def test_an_overflow_without_numbers(new_agent):
    agent = new_agent()
    messages = history(120_000)
    parallel = [agent.decide(messages), agent.decide(messages)]
    for decided in parallel * 2:
        agent.record_error(decided, NO_NUMBERS)
    assert new_agent(**agent.fields).decide(1_000).budget.context_window == 200_000

    windows, generation = [], 0
    while (decided := agent.decide(messages, generation=generation)).action != pb.ACTION_CANNOT_FIT:
        assert decided.action == pb.ACTION_COMPACT
        windows.append(decided.budget.context_window)
        messages, generation = compacted(messages, decided.plan), generation + 1
        decided = agent.decide(messages, generation=generation)
        if decided.action == pb.ACTION_CANNOT_FIT:
            break
        assert decided.action == pb.ACTION_CONTINUE
        agent.record_error(decided, NO_NUMBERS)
    assert windows[0] == 108_000
    assert windows == sorted(set(windows), reverse=True) and 2 <= len(windows) <= 6


def test_a_refusal_with_nothing_to_cut(agent):
    lone = [message(USER, 120_000)]
    agent.record_error(agent.decide(lone), NO_NUMBERS)
    decided = agent.decide(lone)
    assert (decided.action, decided.cause) == (pb.ACTION_CANNOT_FIT, pb.CAUSE_PROVIDER_REFUSED)
    agent.record(decided, 120_000)
    assert agent.decide(lone).action == pb.ACTION_CONTINUE


def test_a_far_smaller_limit_of_a_summary_call_is_another_models(agent):
    error = "prompt is too long: 90000 tokens > 8192 maximum"
    recorded = agent.record_error(agent.decide(90_000), error, purpose=pb.PURPOSE_COMPACTION)
    assert recorded.failure.limit == 8_192
    assert agent.decide(90_000).action == pb.ACTION_CONTINUE


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, "Tokens per min: Limit 600000, Used 590000, Requested 120000", "RATE_LIMIT"),
        (400, "Too many tokens, please wait before trying again.", "RATE_LIMIT"),
        (413, "Request body of 34 MB exceeds the maximum size of 32 MB", "REQUEST_BYTES"),
    ],
)
def test_look_alikes_change_nothing(agent, status, error, kind):
    failure = agent.record_error(agent.decide(120_000), error, status).failure
    assert failure.kind == pb.FailureKind.Value(f"FAILURE_KIND_{kind}")
    decided = agent.decide(120_000)
    assert (decided.budget.context_window, decided.action) == (200_000, pb.ACTION_CONTINUE)


@pytest.mark.parametrize("asked", [64_000, None])
@pytest.mark.parametrize(
    "error",
    [
        "input length and `max_tokens` exceed context limit: 22000 + 64000 > 65536",
        "This model's maximum context length is 65536 tokens. However, you requested 86000 tokens "
        "(22000 in the messages, 64000 in the completion).",
    ],
)
def test_an_overflow_of_output_alone(new_agent, error, asked):
    agent = new_agent(max_output_tokens=asked)
    agent.record_error(agent.decide(20_000), error)
    decided = agent.decide(20_000)
    assert decided.action == pb.ACTION_REDUCE_OUTPUT
    assert 40_000 < decided.max_output_tokens <= 65_536 - 22_000


def test_a_total_is_split_by_the_output_that_was_asked(new_agent):
    agent = new_agent(max_output_tokens=64_000)
    agent.record_error(agent.decide(20_000), "exceeded model token limit: 65536 (requested: 85000)")
    decided = agent.decide(20_000)
    assert (decided.action, decided.measurement.tokens) == (pb.ACTION_REDUCE_OUTPUT, 21_000)


def test_a_stated_output_cap_is_obeyed(new_agent):
    agent = new_agent(max_output_tokens=32_000)
    agent.record_error(agent.decide(1_000), "Range of max_tokens should be [1, 8192]")
    decided = agent.decide(1_000)
    assert (decided.cause, decided.max_output_tokens) == (pb.CAUSE_OUTPUT_EXCEEDS_CAP, 8_192)
    assert decided.budget.context_window == 200_000
