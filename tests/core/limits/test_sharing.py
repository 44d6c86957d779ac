"""Which sessions, hosts and keys a limit binds."""

import uuid

import pytest
from grpc import StatusCode
from msgspec.structs import replace

from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import refusal
from tests.support.steps import (
    too_long,
    window_of,
)

CONTINUE, COMPACT = pb.ACTION_CONTINUE, pb.ACTION_COMPACT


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
