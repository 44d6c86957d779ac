"""Looking at sessions, and forgetting them."""

import uuid

import grpc

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import refusal


def settle(agent):
    """A read makes its replica write the decisions that it holds back."""
    for _ in range(2):
        agent.call("ListSessions")


def test_inspect_shows_the_arithmetic(agent):
    agent.anchor(10_000, at=8_000)
    settle(agent)
    decided = agent.decide(8_800, labels={"team": "search"})
    settle(agent)
    found = agent.inspect()
    last = found.last_decision
    assert last.formula == "10,000 + (8,800 - 8,000) x 1.25 = 11,000"
    assert (last.measurement, last.budget) == (decided.measurement, decided.budget)
    assert (last.explanation, dict(last.labels)) == (decided.explanation, {"team": "search"})
    assert [(each.prompt_tokens, each.local_tokens) for each in found.anchors] == [(10_000, 8_000)]
    assert [(each.ratio, each.scope) for each in found.learned_ratios] == [(1.25, pb.SCOPE_SESSION)]


def test_sessions_are_listed_by_pressure_within_their_labels_and_tenant(new_agent):
    labels = {"run": uuid.uuid4().hex}
    agents = {tokens: new_agent() for tokens in (20_000, 170_000, 90_000)}
    for tokens, agent in agents.items():
        agent.decide(tokens, labels=labels)
    new_agent().decide(175_000, labels={"run": "another"})
    settle(agent)

    def listed(asker, **fields):
        return [
            each.tokens for each in asker.call("ListSessions", labels=labels, **fields).sessions
        ]

    assert listed(agent) == [170_000, 90_000, 20_000]
    assert listed(agent, limit=1) == [170_000]
    assert listed(new_agent(key="globex-key")) == []
    agent.call("DeleteSession", session_id=agents[170_000].session_id)
    assert listed(agent) == [90_000, 20_000]


def test_a_deleted_session_is_gone(agent):
    agent.anchor(10_000, at=8_000)
    settle(agent)
    for _ in range(2):
        agent.call("DeleteSession", session_id=agent.session_id)
        refusal(grpc.StatusCode.NOT_FOUND, agent.inspect)
    assert agent.decide(8_000).measurement.anchor_rejection == pb.ANCHOR_REJECTION_NO_ANCHOR


def test_a_session_deleted_right_after_a_decision_on_another_replica_stays_gone(new_agent):
    labels = {"run": uuid.uuid4().hex}
    agents = [new_agent(labels=labels) for _ in range(30)]
    for agent in agents:  # each of an agent's calls goes to the next replica
        agent.decide(100)
        agent.call("DeleteSession", session_id=agent.session_id)
    settle(agent)
    assert not agent.call("ListSessions", labels=labels).sessions
    for agent in agents:
        refusal(grpc.StatusCode.NOT_FOUND, agent.inspect)


def test_a_session_keeps_only_its_newest_anchors(agent):
    for generation in range(7):
        agent.anchor(1_000, at=1_000, generation=generation)
    assert [each.generation for each in agent.inspect().anchors] == [6, 5, 4, 3]
