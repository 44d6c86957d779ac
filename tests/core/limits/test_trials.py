"""Refusals with no cause that we know, which are tested with a smaller request."""

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.steps import (
    NO_NUMBERS,
    window_of,
)

CONTINUE, COMPACT = pb.ACTION_CONTINUE, pb.ACTION_COMPACT


def test_a_bare_400_within_our_error_of_the_largest_accepted_may_be_about_size(agent):
    agent.anchor(64_400, at=64_400)
    agent.anchor(60_000, at=60_000, generation=1)
    assert agent.record_error(agent.decide(64_300, generation=1), "Bad Request").decide_again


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


def test_a_bare_400_below_an_accepted_size_is_not_about_size(agent):
    agent.anchor(150_000, at=150_000)
    for _ in range(5):
        agent.record_error(agent.decide(140_000, generation=1), "Bad Request")
    assert agent.decide(140_000, generation=1).action == CONTINUE
