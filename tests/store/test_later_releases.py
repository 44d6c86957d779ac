"""Records and tickets in a format that only a later release can read."""

import zlib

import msgspec
import pytest
from grpc import StatusCode
from msgspec.structs import replace

from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.stored.state import Session
from ctxbudget.engine.keys import session_keys, tenant_model_key
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import Agent, refusal


def in_later_format(record):
    data = bytes([Session.VERSION + 1]) + msgspec.msgpack.encode(record)
    return data + zlib.crc32(data).to_bytes(4)


def with_later_pricing_state(ticket):
    """The ticket as a release with a later version of the pricing state would issue it."""
    fields = msgspec.msgpack.decode(ticket[1:-4])
    fields[21] = msgspec.msgpack.encode([9, {"anything": "at all"}, "x" * 600])
    return wrap(fields)


@pytest.fixture
def agent(replicas):
    return Agent(replicas[0], key="acme-key")


@pytest.mark.parametrize("record", ["state", "last", "model"])
def test_a_record_of_an_unknown_version_is_an_error_and_is_left_alone(agent, shared_redis, record):
    decided = agent.decide(8_000)
    agent.inspect()
    keys, model = session_keys("acme", agent.session_id), agent.fields["model"]
    key = {
        "state": keys.state_key,
        "last": keys.decision_key,
        "model": tenant_model_key("acme", model),
    }[record]
    later = in_later_format({"kept at": key})
    shared_redis.client().set(key, later, ex=60)

    details = refusal(StatusCode.FAILED_PRECONDITION, agent.decide, 8_000)
    assert f"version {Session.VERSION + 1}" in details and "later release" in details
    refusal(StatusCode.FAILED_PRECONDITION, agent.inspect)
    if record != "last":
        refusal(StatusCode.FAILED_PRECONDITION, agent.record, decided, 10_000)
    if record == "model":
        refusal(StatusCode.FAILED_PRECONDITION, agent.call, "ResetLearned", model=model)
    assert shared_redis.client().get(key) == later

    agent.call("DeleteSession", session_id=agent.session_id)
    assert (shared_redis.client().get(key) == later) == (record == "model")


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
    session = msgspec.msgpack.decode(shared_redis.client().get(key)[1:-4], type=Session)
    chain = replace(session.chain, pricing_state=msgspec.msgpack.encode([9]))
    shared_redis.client().set(key, wrap(replace(session, chain=chain)))
    follow_up = {"input": "More.", "previous_response_id": "resp_1"}
    assert agent.decide((pb.FORMAT_OPENAI_RESPONSES, follow_up)).action == pb.ACTION_CONTINUE
