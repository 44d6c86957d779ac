"""Usage reports, honest and not."""

import json

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes, message

IMPLAUSIBLE = pb.ANCHOR_REJECTION_IMPLAUSIBLE
CACHED = {
    "openai": (
        pb.FORMAT_OPENAI_CHAT,
        {"usage": {"prompt_tokens": 100_000, "prompt_tokens_details": {"cached_tokens": 95_000}}},
    ),
    "responses": (
        pb.FORMAT_OPENAI_RESPONSES,
        {"usage": {"input_tokens": 100_000, "input_tokens_details": {"cached_tokens": 95_000}}},
    ),
    "deepseek": (
        pb.FORMAT_OPENAI_CHAT,
        {
            "prompt_tokens": 100_000,
            "prompt_cache_hit_tokens": 95_000,
            "prompt_cache_miss_tokens": 5_000,
        },
    ),
    "gemini": (
        pb.FORMAT_GEMINI,
        {"usageMetadata": {"promptTokenCount": 100_000, "cachedContentTokenCount": 95_000}},
    ),
    "anthropic": (
        pb.FORMAT_ANTHROPIC_MESSAGES,
        {"usage": {"input_tokens": 5_000, "cache_read_input_tokens": 95_000}},
    ),
    "bedrock": (
        pb.FORMAT_BEDROCK_CONVERSE,
        {"usage": {"inputTokens": 5_000, "cacheReadInputTokens": 95_000}},
    ),
}


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


@pytest.mark.parametrize("provider", CACHED)
def test_the_format_decides_where_the_cache_is_counted(new_agent, provider):
    agent = new_agent(model="claude-sonnet-4-5", policy="dsh")
    recorded = agent.record_response(agent.decide(100_000), *CACHED[provider])
    assert (recorded.prompt_tokens, recorded.usage.cache_read_tokens) == (100_000, 95_000)
    assert recorded.anchored


def test_a_stream_is_counted_once(agent):
    usage = {"input_tokens": 900, "cache_read_input_tokens": 100, "output_tokens": 7}
    start = {"type": "message_start", "message": {"usage": usage}}
    delta = {"type": "message_delta", "usage": usage}
    empty = {"type": "message_start", "message": {"usage": {"input_tokens": 0}}}
    for events in ((start, delta), (empty, delta)):
        recorded = agent.record_response(
            agent.decide(1_000), pb.FORMAT_ANTHROPIC_MESSAGES, stream(*events)
        )
        assert (recorded.prompt_tokens, recorded.usage.output_tokens) == (1_000, 7)


def test_the_last_iteration_is_the_prompt(agent):
    iterations = [{"type": "message", "input_tokens": n} for n in (95_000, 97_000)]
    body = {"usage": {"input_tokens": 192_000, "iterations": iterations}}
    recorded = agent.record_response(agent.decide(95_000), pb.FORMAT_ANTHROPIC_MESSAGES, body)
    assert (recorded.anchored, recorded.prompt_tokens) == (True, 97_000)


def test_a_running_total_is_never_believed(agent):
    agent.anchor(70_000, at=70_000)
    for local, told in ((70_500, 180_000), (70_500, 180_000), (71_500, 251_500)):
        assert agent.record(agent.decide(local), told).anchor_rejection == IMPLAUSIBLE
    decided = agent.decide(71_500)
    assert (decided.measurement.tokens, decided.action) == (71_500, pb.ACTION_CONTINUE)
    assert "USAGE_IMPLAUSIBLE" in codes(decided)
    assert agent.record(decided, 71_600).anchored
    assert "USAGE_IMPLAUSIBLE" not in codes(agent.decide(71_500))


def test_a_steady_double_count_is_never_believed(agent):
    agent.anchor(40_000, at=40_000)
    for local in range(41_000, 45_000, 1_000):
        assert agent.record(agent.decide(local), 2 * local).anchor_rejection == IMPLAUSIBLE


def test_a_jump_is_believed_once_a_report_moves_with_the_prompt(agent):
    agent.anchor(20_000, at=20_000)
    for local in (20_100, 20_200, 20_300):
        assert agent.record(agent.decide(local), local + 40_000).anchor_rejection == IMPLAUSIBLE
    agent.anchor(60_500, at=20_500)
    assert agent.decide(21_500).measurement.tokens == 61_500


def test_a_tokenizer_far_from_ours_is_believed_at_the_second_report(agent):
    assert agent.record(agent.decide(40_000), 16_000).anchor_rejection == IMPLAUSIBLE
    agent.anchor(17_000, at=42_500)


def test_a_truncated_count_is_refused(new_agent):
    agent = new_agent(context_window=32_768)
    recorded = agent.record(agent.decide(50_000), 16_386)
    assert recorded.anchor_rejection == IMPLAUSIBLE
    decided = agent.decide(50_000)
    assert "TRUNCATION_SUSPECTED" in codes(recorded) & codes(decided)
    assert (decided.measurement.tokens, decided.action) == (50_000, pb.ACTION_COMPACT)


@pytest.mark.parametrize("step", [40, 250, 1_500])
def test_a_count_that_stops_growing_leads_to_a_compaction(new_agent, step):
    agent = new_agent(context_window=32_768)
    local, rejections = 16_386 - 2 * step, []
    while (decided := agent.decide(local)).action == pb.ACTION_CONTINUE:
        rejections.append(agent.record(decided, min(local, 16_386)).anchor_rejection)
        local += step
    assert rejections[-1] == IMPLAUSIBLE
    assert decided.action == pb.ACTION_COMPACT
    assert "TRUNCATION_SUSPECTED" in codes(decided)
    assert decided.measurement.tokens > local - 350
    assert decided.budget.compact_at < 16_386
    assert decided.budget.context_window == 32_768

    agent.anchor(20_000, at=20_000, generation=1)
    assert agent.decide(100, generation=1).budget.compact_at == 19_661


def test_a_hidden_part_is_no_slope_and_survives_compaction(agent):
    agent.anchor(21_000, at=1_000)
    agent.anchor(21_500, at=1_500)
    assert agent.decide(2_500).measurement.tokens == 22_500
    measured = agent.decide(600, generation=1).measurement
    assert (measured.tokens, measured.source) == (20_600, pb.SOURCE_CALIBRATED)
    assert (measured.breakdown.system, measured.breakdown.conversation) == (20_000, 600)


def test_the_ratio_is_learned_from_growth(agent):
    for local in range(10_000, 40_000, 5_000):
        agent.anchor(5_000 + local * 9 // 10, at=local)
    assert agent.decide(40_000).measurement.ratio == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("model", "keeps_earlier"), [("claude-sonnet-4-5", False), ("claude-opus-4-5", True)]
)
def test_replayed_reasoning_counts_as_the_model_counts_it(agent, model, keeps_earlier):
    def price(thought, *after):
        thinking = {"type": "thinking", "thinking": thought, "signature": "c2ln"}
        call = {"type": "tool_use", "id": "a", "name": "run", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
        messages = [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": [thinking, call]},
            {"role": "user", "content": [result]},
            *after,
        ]
        body = {"messages": messages, "thinking": {"type": "enabled", "budget_tokens": 1024}}
        prompt = (pb.FORMAT_ANTHROPIC_MESSAGES, body)
        return agent.estimate(prompt, model=model).measurement.local_tokens

    long, new_turn = "think " * 2_000, [{"role": "assistant", "content": "Done."}]
    new_turn.append({"role": "user", "content": "More."})
    assert price(long) - price("hm") > 1_800
    assert (price(long, *new_turn) - price("hm", *new_turn) > 1_800) == keeps_earlier


def test_the_sum_of_several_model_calls_teaches_nothing(agent):
    usage = {"input_tokens": 48_000, "server_tool_use": {"web_search_requests": 3}}
    recorded = agent.record_response(
        agent.decide(2_000), pb.FORMAT_ANTHROPIC_MESSAGES, {"usage": usage}
    )
    assert recorded.anchor_rejection == pb.ANCHOR_REJECTION_CUMULATIVE_USAGE
    measured = agent.decide(2_000).measurement
    assert (measured.tokens, measured.source) == (2_000, pb.SOURCE_ESTIMATED)


def test_a_managed_context_may_fall(agent):
    def prompt(turns):
        body = {
            "messages": [{"role": "user", "content": "word " * 2_000}] * turns,
            "context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]},
        }
        return pb.FORMAT_ANTHROPIC_MESSAGES, body

    first = agent.decide(prompt(30))
    assert agent.record(first, first.measurement.tokens).anchored
    recorded = agent.record(agent.decide(prompt(31)), 15_000)
    decided = agent.decide(prompt(31))
    assert recorded.anchored
    assert (decided.measurement.tokens, decided.measurement.ratio) == (15_000, 1.0)
    assert "TRUNCATION_SUSPECTED" not in codes(recorded) | codes(decided)


def test_sums_saturate(agent):
    most = 2**32 - 1
    decided = agent.decide([message(pb.ROLE_USER, most), message(pb.ROLE_ASSISTANT, most)] * 2)
    assert decided.measurement.tokens == decided.measurement.upper_bound == most
    usage = pb.TokenUsage(uncached_input_tokens=most, cache_read_tokens=most, output_tokens=most)
    assert agent.record(decided, usage=usage).prompt_tokens == most


def test_a_doubled_count_is_caught_in_a_small_window(new_agent):
    agent = new_agent(context_window=8_192)
    agent.anchor(3_000, at=3_000)
    assert agent.record(agent.decide(3_200), 6_400).anchor_rejection == IMPLAUSIBLE


def test_an_overstated_hidden_part_is_forgotten(agent):
    agent.anchor(8_000, at=8_000)
    agent.anchor(6_000, at=3_000, generation=1)
    assert agent.inspect().learned_ratios[0].hidden_tokens == 3_000
    agent.anchor(3_200, at=3_200, generation=1)
    assert agent.inspect().learned_ratios[0].hidden_tokens == 0
    assert agent.decide(2_000, generation=2).measurement.tokens == 2_000
