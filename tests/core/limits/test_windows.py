"""A window that is only the default, or a relative's, gives way to whatever is learned."""

import uuid

import pytest

from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.steps import NO_NUMBERS, chat_usage, too_long

UNLISTED, RELATIVE = "house-alias", "gpt-5.99-mini"


@pytest.fixture(params=[UNLISTED, RELATIVE])
def agent(request, new_agent):
    return new_agent(model=request.param, context_window=None, host=f"{uuid.uuid4().hex}.example")


def ticket_of(decided):
    return open_ticket(decided.ticket, "ticket")


@pytest.mark.parametrize(
    ("error", "hard_limit"),
    [
        (too_long(990_000, 1_000_000), 990_000),
        ("Input tokens exceed the configured limit of 990000 tokens.", 990_000),
        (NO_NUMBERS, 900_000),
    ],
)
def test_a_refusal_far_above_the_guess_replaces_it(agent, error, hard_limit):
    refused = agent.decide(1_000_000)
    assert refused.budget.hard_limit < 300_000 and ticket_of(refused).window_is_guess
    assert agent.record_error(refused, error).decide_again
    decided = agent.decide(700_000, generation=1)
    assert (decided.action, decided.budget.hard_limit) == (pb.ACTION_CONTINUE, hard_limit)
    assert not ticket_of(decided).window_is_guess


def test_a_window_that_responses_show_replaces_the_guess(agent):
    for prompt in (999_100, 999_500):
        decided = agent.decide(prompt, max_output_tokens=8_000)
        assert ticket_of(decided).granted_output == 8_000
        agent.record_response(decided, *chat_usage(prompt, 1_000_003 - prompt, "length"))
    assert agent.decide(1_000).budget.context_window == 1_000_003


def test_a_summary_call_teaches_a_window_above_the_guess(agent):
    error = too_long(600_000, 700_000)
    agent.record_error(agent.decide(700_000), error, purpose=pb.PURPOSE_COMPACTION)
    assert agent.decide(1_000).budget.context_window == 600_000


def test_a_stated_output_cap_replaces_a_borrowed_one(new_agent):
    agent = new_agent(model=RELATIVE, context_window=None, max_output_tokens=300_000)
    refused = agent.decide(1_000)
    assert refused.max_output_tokens == 128_000
    error = "max_tokens (300000) exceeds model's maximum output tokens (200000)"
    agent.record_error(refused, error)
    assert agent.decide(1_000).max_output_tokens == 200_000


def test_a_listed_window_is_not_raised_by_a_refusal_with_no_number(new_agent):
    agent = new_agent(model="gpt-4o", context_window=None, host=f"{uuid.uuid4().hex}.example")
    agent.record_error(agent.decide(1_000_000), NO_NUMBERS)
    assert agent.decide(1_000).budget.context_window < 128_000
