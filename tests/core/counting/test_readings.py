"""Usage under each convention, and counts that the content explains."""

import json
import random

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes, history
from tests.support.steps import Harness, chat_usage

CHAT, ANTHROPIC = pb.FORMAT_OPENAI_CHAT, pb.FORMAT_ANTHROPIC_MESSAGES
CONVENTIONS = {
    "beside": lambda prompt, cached: chat_usage(prompt - cached, prompt_cache_hit_tokens=cached),
    "twice in chat": lambda prompt, cached: chat_usage(
        prompt + cached, prompt_tokens_details={"cached_tokens": cached}
    ),
    "twice in messages": lambda prompt, cached: (
        ANTHROPIC,
        {"usage": {"input_tokens": prompt, "cache_read_input_tokens": cached}},
    ),
}
ENGLISH = "The parser reads the file and returns an error when the header is missing. "
RUSSIAN = "Программа читает файл и возвращает ошибку, если заголовок отсутствует. "


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_cached_tokens_are_counted_once_wherever_they_are_put(agent, convention):
    cached = 9_000
    for prompt in (20_000, 60_000, 62_000, 100_000, 101_000):
        decided = agent.decide(prompt)
        assert (decided.measurement.tokens, decided.action) == (prompt, pb.ACTION_CONTINUE)
        answer = CONVENTIONS[convention](prompt, cached)
        for _ in range(2):
            recorded = agent.record_response(decided, *answer)
            assert (recorded.anchored, recorded.prompt_tokens) == (True, prompt)
        cached = prompt


def test_a_cache_larger_than_the_count_is_beside_it(agent):
    answer = chat_usage(2_000, prompt_cache_hit_tokens=60_000)
    assert agent.record_response(agent.decide(62_000), *answer).prompt_tokens == 62_000


def test_no_reading_adds_tokens_beyond_the_report_s_own_total(agent):
    cached = {"prompt_tokens_details": {"cached_tokens": 5_003}, "total_tokens": 10_017}
    recorded = agent.record_response(agent.decide(15_000), *chat_usage(10_007, **cached))
    assert recorded.prompt_tokens == 10_007


def test_a_miss_that_a_rough_estimate_explains_changes_no_reading(agent):
    image = {"type": "image_url", "image_url": {"url": "https://images.example/a.png"}}
    decided = agent.decide((CHAT, {"messages": [{"role": "user", "content": [image] * 3}]}))
    measured = decided.measurement
    cached = measured.upper_bound - measured.tokens
    assert cached > 0.15 * measured.tokens
    answer = chat_usage(measured.upper_bound, prompt_tokens_details={"cached_tokens": cached})
    assert agent.record_response(decided, *answer).prompt_tokens == measured.upper_bound


def test_a_reading_is_remembered_for_the_host_once_two_sessions_agree(new_agent):
    fields = new_agent(host="gateway.example").fields

    def read(cached, **changes):
        agent = new_agent(**fields | changes)
        answer = CONVENTIONS["twice in messages"](50_000, cached)
        return agent.record_response(agent.decide(50_000), *answer).prompt_tokens

    # So little cache is within the error of an estimate, so only memory can place it.
    assert [read(45_000), read(2_000)] == [50_000, 52_000]
    assert [read(45_000), read(2_000)] == [50_000, 50_000]
    assert read(2_000, host="direct.example") == 52_000


def test_a_reading_holds_only_for_the_format_that_it_was_learned_on(new_agent):
    fields = new_agent(host="gateway.example").fields
    for _ in range(2):
        agent = new_agent(**fields)
        agent.record_response(agent.decide(50_000), *CONVENTIONS["beside"](50_000, 20_000))
    # Neither reading of this report is clearly nearer to the prediction.
    usage = {"usage": {"input_tokens": 50_000, "cache_read_input_tokens": 4_000}}
    for each in (agent, new_agent(**fields)):
        assert each.record_response(each.decide(57_000), ANTHROPIC, usage).prompt_tokens == 54_000


@pytest.mark.parametrize("steps", [(300, 9_000), (2_500, 2_500)], ids=["varied", "equal"])
def test_counts_of_the_uncached_part_alone_never_anchor(new_agent, steps):
    cached = {}

    def provider(harness, decided):
        assert decided.measurement.tokens == pytest.approx(harness.tokens, rel=0.05)
        uncached = harness.tokens - cached.get(harness.generation, 0)
        cached[harness.generation] = harness.tokens
        return harness.agent.record(decided, uncached)

    rng, agent = random.Random(1), new_agent(context_window=65_536)
    harness = Harness(agent, provider, history(1_500, 1))
    harness.run(rng.randint(*steps) for _ in range(40))
    assert "USAGE_PARTIAL" in codes(harness.call())
    assert harness.compactions <= 5 and not agent.inspect().learned_limits


@pytest.mark.parametrize(
    ("text", "covered"), [(RUSSIAN, True), (ENGLISH, False)], ids=["new", "known"]
)
def test_a_jump_raises_the_bound_where_another_script_explains_it(agent, text, covered):
    messages, true_count, local = [], 0, 0

    def step(content, cost):
        nonlocal true_count, local
        messages.append({"role": "user", "content": content})
        decided = agent.decide((CHAT, {"messages": messages}))
        true_count += cost * (decided.measurement.local_tokens - local)
        local = decided.measurement.local_tokens
        return decided.measurement.upper_bound >= true_count, agent.record(decided, true_count)

    assert all(step(ENGLISH * 60, cost=1)[1].anchored for _ in range(5))
    assert not step(text * 400, cost=3)[1].anchored
    assert [step(text * 200, cost=3)[0] for _ in range(3)] == [covered] * 3


def test_reports_that_keep_lacking_usage_earn_a_warning(agent):
    stream = 'data: {"object":"chat.completion.chunk","choices":[]}\n\ndata: [DONE]\n\n'
    warned = [codes(agent.record_response(agent.decide(1_000), CHAT, stream)) for _ in range(6)]
    assert warned == [set()] * 2 + [{"USAGE_MISSING"}] * 4
    decided = agent.decide(1_000)
    assert "include_usage" in decided.measurement.warnings[0].message
    agent.record(decided, 1_000)
    assert not codes(agent.decide(1_000))


def test_a_stream_that_breaks_after_its_count_anchors(agent):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 11_000}}}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in (start, error))
    recorded = agent.record_response(agent.decide(10_000), ANTHROPIC, stream)
    assert recorded.anchored and recorded.HasField("failure") and not recorded.decide_again
    assert agent.decide(10_000).measurement.tokens == 11_000


def test_an_overstated_tool_preamble_stays_corrected_after_a_compaction(agent):
    tools = [{"type": "function", "function": {"name": "run", "parameters": {"type": "object"}}}]
    turn = {"role": "user", "content": ENGLISH * 6}

    def decide(turns, generation=0, **settings):
        return agent.decide((CHAT, {"messages": [turn] * turns, **settings}), generation=generation)

    overstated = (
        decide(1, tools=tools).measurement.local_tokens - decide(1).measurement.local_tokens
    )
    overstated -= 20
    for turns in range(1, 9):
        decided = decide(turns, tools=tools)
        assert agent.record(decided, decided.measurement.local_tokens - overstated).anchored
    measured = decide(2, generation=1, tools=tools).measurement
    true_count = measured.local_tokens - overstated
    assert measured.local_tokens > 1.25 * true_count
    assert measured.tokens == pytest.approx(true_count, rel=0.05)


def test_a_hosts_hidden_preamble_is_known_once_two_sessions_have_shown_it(new_agent):
    fields = new_agent(host="preamble.example").fields

    def first_count(**changes):
        return new_agent(**fields | changes).decide(300).measurement.tokens

    for local in (100, 700):
        assert first_count() == 300
        new_agent(**fields).anchor(local + 950, at=local)
    assert first_count() == 1_250
    assert first_count(host="plain.example") == first_count(policy="dsh") == 300


def test_many_unknown_fields_of_middling_size_are_priced_with_a_warning(agent):
    messages = [{"role": "user", "content": "Go.", "notes": ENGLISH * 10}] * 100
    decided = agent.decide((CHAT, {"messages": messages}))
    assert decided.measurement.tokens > 12_000 and "UNKNOWN_BLOCK" in codes(decided)
