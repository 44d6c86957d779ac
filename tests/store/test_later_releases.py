"""Records and tickets in a format that only a later release can read."""

import zlib

import msgspec
import pytest
from grpc import StatusCode

from ctxbudget.core.stored.envelope import FORMAT_VERSION, wrap
from ctxbudget.engine.keys import session_keys, tenant_model_key
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import Agent, refusal

LIMIT = (
    "This model's maximum context length is 128000 tokens. However, you requested 150000 tokens."
)


def in_later_format(record):
    data = bytes([FORMAT_VERSION + 1]) + msgspec.msgpack.encode(record)
    return data + zlib.crc32(data).to_bytes(4)


def with_later_pricing_state(ticket):
    """The ticket as a release with a second version of the pricing state would issue it."""
    fields = msgspec.msgpack.decode(ticket[1:-4])
    fields[21] = msgspec.msgpack.encode([2, {"anything": "at all"}, "x" * 600])
    return wrap(fields)


@pytest.fixture
def agent(replicas):
    return Agent(replicas[0], key="acme-key")


@pytest.fixture
def later_records(agent, shared_redis):
    keys = session_keys("acme", agent.session_id)
    names = (keys.state_key, keys.decision_key, tenant_model_key("acme", agent.fields["model"]))
    records = {name: in_later_format({"kept at": name}) for name in names}
    shared_redis.client().mset(records)
    return records


def test_later_records_are_left_alone_while_the_session_works(agent, later_records, shared_redis):
    agent.anchor(10_000, at=8_000)
    measured = agent.decide(8_800, labels={"id": agent.session_id}).measurement
    assert (measured.tokens, measured.degraded) == (11_000, False)
    assert agent.inspect().last_decision.measurement.tokens == 11_000
    assert len(agent.call("ListSessions", labels={"id": agent.session_id}).sessions) == 1

    agent.record_error(agent.decide(120_000), LIMIT)
    assert agent.decide(100).budget.context_window == 128_000
    agent.call("ResetLearned", model=agent.fields["model"])
    assert agent.decide(100).budget.context_window == 200_000

    agent.inspect()
    assert shared_redis.client().mget(*later_records) == list(later_records.values())


def test_a_deletion_removes_the_records_of_both_releases(agent, later_records, shared_redis):
    agent.anchor(10_000, at=8_000)
    agent.inspect()
    agent.call("DeleteSession", session_id=agent.session_id)
    keys = session_keys("acme", agent.session_id)
    left = shared_redis.client().keys(f"ctxbudget:acme:{{{keys.member}}}*")
    assert left == [keys.deletion_key.encode()]


def test_a_later_pricing_state_asks_for_the_whole_prompt_and_its_report_still_anchors(agent):
    decided = agent.decide(8_000)
    decided.ticket = with_later_pricing_state(decided.ticket)
    details = refusal(StatusCode.FAILED_PRECONDITION, agent.decide, 100, after=decided.ticket)
    assert "resend the whole prompt" in details
    recorded = agent.record(decided, 10_000)
    assert (recorded.anchored, recorded.next_ticket) == (True, b"")


def test_a_chain_stored_with_a_later_pricing_state_is_passed_over(agent, shared_redis):
    agent.fields["model"] = "gpt-5"
    agent.record(agent.decide((pb.FORMAT_OPENAI_RESPONSES, {"input": "Hello."})), 9)
    key = session_keys("acme", agent.session_id).state_key
    session = msgspec.msgpack.decode(shared_redis.client().get(key)[1:-4])
    session[6][2] = msgspec.msgpack.encode([2])  # the chain's pricing state
    shared_redis.client().set(key, wrap(session))
    follow_up = {"input": "More.", "previous_response_id": "resp_1"}
    assert agent.decide((pb.FORMAT_OPENAI_RESPONSES, follow_up)).action == pb.ACTION_CONTINUE
