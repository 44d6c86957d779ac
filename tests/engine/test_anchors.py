"""Arithmetic and anchors, across two server processes on one Redis."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes


@pytest.mark.parametrize(
    ("policy", "tokens"), [("default", 11_000), ("rind", 11_000), ("dsh", 10_800)]
)
def test_growth_is_added_to_the_anchor(new_agent, policy, tokens):
    agent = new_agent(policy=policy)
    agent.anchor(10_000, at=8_000)
    measured = agent.decide(8_800).measurement
    assert (measured.tokens, measured.source) == (tokens, pb.SOURCE_ANCHORED)
    assert measured.local_tokens == 8_800
    assert sum(value for _, value in measured.breakdown.ListFields()) == tokens


@pytest.mark.parametrize(("reported", "tokens"), [(30_000, 32_000), (1_000, 1_200)])
def test_the_ratio_is_clamped(new_agent, reported, tokens):
    agent = new_agent(policy="rind")
    agent.anchor(reported, at=10_000)
    assert agent.decide(11_000).measurement.tokens == tokens


def test_dsh_prices_and_lines(new_agent):
    agent = new_agent(policy="dsh", context_window=128_000)
    result = pb.ToolResult(call_id="a", blocks=[pb.Block(text="x" * 65_536)])
    conversation = pb.Conversation(
        system="s" * 6_000,
        tools_json='[{"name":"' + "t" * (14_000 - 13) + '"}]',
        messages=[pb.Message(role=pb.ROLE_TOOL, blocks=[pb.Block(tool_result=result)])],
    )
    decided = agent.decide(conversation)
    parts, budget = decided.measurement.breakdown, decided.budget
    assert (parts.system, parts.tool_schemas) == (1_504, 3_504)
    assert parts.tool_traffic + parts.conversation == 16_392 + 4
    assert (budget.compact_at, budget.retain_tokens, budget.headroom) == (102_400, 20_480, 25_600)


def test_an_unknown_model_gets_the_default_window(new_agent):
    agent = new_agent(context_window=None)
    below = agent.decide(230_399)
    assert (below.budget.context_window, below.budget.compact_at) == (256_000, 230_400)
    assert below.budget.window_source == pb.WINDOW_SOURCE_DEFAULT
    assert "UNKNOWN_MODEL" in codes(below)
    assert below.action == pb.ACTION_CONTINUE
    assert agent.decide(230_400).action == pb.ACTION_COMPACT


@pytest.mark.parametrize(
    ("local", "change", "reason"),
    [
        (9_000, {"model": "another-model"}, pb.ANCHOR_REJECTION_MODEL_CHANGED),
        (9_000, {"generation": 1}, pb.ANCHOR_REJECTION_GENERATION_CHANGED),
        (7_999, {}, pb.ANCHOR_REJECTION_ESTIMATE_SHRANK),
        (9_000, {"policy": "dsh"}, pb.ANCHOR_REJECTION_ESTIMATOR_CHANGED),
    ],
)
def test_each_mismatch_has_its_reason(agent, local, change, reason):
    assert agent.decide(8_000).measurement.anchor_rejection == pb.ANCHOR_REJECTION_NO_ANCHOR
    agent.anchor(10_000, at=8_000)
    measured = agent.decide(local, **change).measurement
    assert measured.anchor_rejection == reason
    assert measured.source != pb.SOURCE_ANCHORED
    assert local <= measured.tokens <= local * 1.25
    assert agent.decide(8_000).measurement.tokens == 10_000


def test_two_spellings_of_a_model_share_an_anchor(agent):
    agent.anchor(1_100, at=1_000, model="us.anthropic.claude-sonnet-4-5-20250929-v1:0")
    assert agent.decide(1_000, model="anthropic/Claude-Sonnet-4.5").measurement.tokens == 1_100


@pytest.mark.parametrize("anchored_first", [True, False])
def test_late_and_side_reports_leave_the_new_generation_alone(agent, anchored_first):
    agent.anchor(185_000, at=185_000, generation=3)
    old = agent.decide(186_000, generation=3)
    new = agent.decide(30_000, generation=4)
    if anchored_first:
        assert agent.record(new, 30_000).anchored
    agent.record(old, 186_000)
    summary = agent.record(new, 160_000, purpose=pb.PURPOSE_COMPACTION)
    assert summary.anchor_rejection == pb.ANCHOR_REJECTION_NOT_ASSISTANT
    decided = agent.decide(30_000, generation=4)
    assert (decided.measurement.tokens, decided.action) == (30_000, pb.ACTION_CONTINUE)


def test_the_later_ticket_wins_and_a_repeat_counts_nothing(agent, replicas):
    def counted():
        names = ("ctxbudget_reported_tokens_total", "ctxbudget_anchor_rejections_total")
        return [sum(replica.metric(name) for replica in replicas) for name in names]

    first, second = agent.decide(10_000), agent.decide(11_000)
    assert agent.record(second, 11_500).anchored
    assert agent.record(first, 10_400).anchor_rejection == pb.ANCHOR_REJECTION_SUPERSEDED
    before = counted(), agent.inspect().anchors
    assert agent.record(second, 11_500).anchored
    assert agent.record(first, 10_400).anchor_rejection == pb.ANCHOR_REJECTION_SUPERSEDED
    assert (counted(), agent.inspect().anchors) == before
    assert agent.decide(11_000).measurement.tokens == 11_500


def test_a_hundred_reports_race(agent):
    reports = [(agent.decide(10_000 + 100 * i), 11_000 + 110 * i) for i in range(100)]
    random.Random(7).shuffle(reports)
    with ThreadPoolExecutor(100) as pool:
        list(pool.map(lambda report: agent.record(*report), reports))
    (anchor,) = agent.inspect().anchors
    assert (anchor.local_tokens, anchor.prompt_tokens) == (19_900, 21_890)


@pytest.mark.parametrize(
    "usage", ['"usage":{"prompt_tokens":0,"completion_tokens":0}', '"usage":null']
)
def test_a_stream_without_usage_leaves_the_anchor(agent, usage):
    agent.anchor(170_000, at=170_000)
    stream = f'data: {{"object":"chat.completion.chunk","choices":[],{usage}}}\n\ndata: [DONE]\n\n'
    recorded = agent.record_response(agent.decide(171_000), pb.FORMAT_OPENAI_CHAT, stream)
    assert recorded.anchor_rejection == pb.ANCHOR_REJECTION_USAGE_MISSING
    decided = agent.decide(182_000)
    assert (decided.measurement.tokens, decided.action) == (182_000, pb.ACTION_COMPACT)


@pytest.mark.parametrize("generation", [0, 5])
@pytest.mark.parametrize("reported", [100_000, 170_000])
def test_a_restarted_harness_anchors_again(agent, generation, reported):
    agent.anchor(reported, at=100_000, generation=generation)
    agent.anchor(520, at=500)
    assert agent.decide(500).measurement.tokens == 520


def test_tenants_and_sub_agents_are_apart(new_agent):
    ours = new_agent()
    theirs = new_agent(key="globex-key", session_id=ours.session_id, **ours.fields)
    child = new_agent(session_id=f"{ours.session_id}:child", **ours.fields)
    ours.anchor(12_000, at=10_000)
    for other in (theirs, child):
        assert other.decide(10_000).measurement.tokens == 10_000
        other.anchor(9_000, at=10_000)
    theirs.call("DeleteSession", session_id=ours.session_id)
    assert ours.decide(10_000).measurement.tokens == 12_000


@pytest.mark.parametrize(
    ("policy", "tokens", "source"),
    [("default", 168_866, pb.SOURCE_CALIBRATED), ("rind", 149_000, pb.SOURCE_ESTIMATED)],
)
def test_pruning_keeps_what_was_learned(new_agent, policy, tokens, source):
    agent = new_agent(policy=policy)
    agent.anchor(170_000, at=150_000)
    measured = agent.decide(149_000).measurement
    assert measured.anchor_rejection == pb.ANCHOR_REJECTION_ESTIMATE_SHRANK
    assert (measured.tokens, measured.source) == (tokens, source)


@pytest.mark.parametrize("pass_next_ticket", [True, False])
def test_a_history_kept_at_the_provider_is_followed(new_agent, pass_next_ticket):
    agent = new_agent(model="gpt-4.1", context_window=32_768, key="globex-key")
    held, after = 0, b""
    for step in range(40):
        body = {"input": [{"role": "user", "content": "word " * 1_000}]}
        if step:
            body["previous_response_id"] = f"resp_{step}"
        decided = agent.decide((pb.FORMAT_OPENAI_RESPONSES, body), after)
        true_count = held + 1_008
        assert decided.measurement.tokens == pytest.approx(true_count, rel=0.02)
        if decided.action == pb.ACTION_COMPACT:
            break
        usage = {"input_tokens": true_count, "output_tokens": 700}
        recorded = agent.record_response(decided, pb.FORMAT_OPENAI_RESPONSES, {"usage": usage})
        assert recorded.anchored
        held, after = true_count + 700, recorded.next_ticket if pass_next_ticket else b""
    assert decided.budget.compact_at <= true_count < decided.budget.compact_at + 1_800
    assert not decided.HasField("plan")


def test_an_empty_prompt_anchors_nothing(agent):
    recorded = agent.record(agent.decide([pb.Message(role=pb.ROLE_USER, tokens=0)]), 100)
    assert recorded.anchor_rejection == pb.ANCHOR_REJECTION_EMPTY_ESTIMATE


def test_new_sessions_start_from_what_three_agree_on(new_agent):
    fields = new_agent().fields
    for agreeing in range(3):
        assert new_agent(**fields).decide(50_000).measurement.source == pb.SOURCE_ESTIMATED
        new_agent(**fields).anchor(12_000 + agreeing, at=10_000)
    measured = new_agent(**fields).decide(50_000).measurement
    assert measured.source == pb.SOURCE_CALIBRATED
    assert measured.tokens == pytest.approx(60_000, abs=20)
    assert new_agent(key="globex-key", **fields).decide(50_000).measurement.tokens == 50_000
    assert new_agent(policy="rind", **fields).decide(50_000).measurement.tokens == 50_000

    # It is not enough to stop an agent.
    lone = new_agent(**fields).decide([pb.Message(role=pb.ROLE_USER, tokens=190_000)])
    assert lone.measurement.tokens > lone.budget.hard_limit
    assert lone.action == pb.ACTION_CONTINUE

    new_agent().call("ResetLearned", model=fields["model"])
    assert new_agent(**fields).decide(50_000).measurement.source == pb.SOURCE_ESTIMATED


def test_sessions_that_disagree_teach_nothing(new_agent):
    fields = new_agent().fields
    for reported in (8_500, 10_500, 12_400):
        new_agent(**fields).anchor(reported, at=10_000)
    assert new_agent(**fields).decide(50_000).measurement.source == pb.SOURCE_ESTIMATED
