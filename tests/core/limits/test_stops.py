"""Overflows inside a response that succeeded."""

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.steps import (
    chat_usage,
)

CONTINUE, COMPACT = pb.ACTION_CONTINUE, pb.ACTION_COMPACT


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


def test_thinking_that_shows_only_in_the_total_makes_an_ordinary_length_stop(new_agent):
    agent = new_agent(max_output_tokens=4_000)
    for prompt in range(20_000, 26_000, 1_500):
        answer = chat_usage(prompt, 45, "length", total_tokens=prompt + 4_000)
        assert agent.record_response(agent.decide(prompt), *answer).usage.output_tokens == 4_000
    assert not agent.inspect().learned_limits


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
