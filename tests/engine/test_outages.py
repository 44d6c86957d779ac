"""An overflow is cured while Redis is away, on one replica or several."""

import grpc
import pytest
from grpc import StatusCode

from ctxbudget.v1 import budget_pb2 as pb
from tests.store.outages import OUTAGES
from tests.support.agent import Agent, codes, refusal
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.replicas import Replica
from tests.support.steps import NO_NUMBERS, chat_usage, too_long


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def pair(redis):
    with Replica(redis_url=redis.url) as first, Replica(redis_url=redis.url) as second:
        yield first, second


def once_stored(agent, part):
    def inspected():
        try:
            return getattr(agent.inspect(), part)
        except grpc.RpcError:
            return None

    return wait_until(inspected, f"{part} are stored")


def stored_limits(agent):
    return [each.limit for each in once_stored(agent, "learned_limits")]


@pytest.mark.parametrize("outage", ["stopped", "frozen", "full"])
def test_a_refusal_is_learned_in_memory_and_stored_later(redis, pair, outage):
    agent = Agent(pair[0])
    with OUTAGES[outage](redis):
        recorded = agent.record_error(agent.decide(20_000), too_long(16_000, 20_000))
        assert recorded.decide_again and "STORE_UNAVAILABLE" in codes(recorded)
        decided = agent.decide(20_000)
        assert (decided.action, decided.budget.context_window) == (pb.ACTION_COMPACT, 16_000)
        refusal(StatusCode.UNAVAILABLE, agent.record, agent.decide(5_000, generation=1), 5_000)
        assert agent.decide(15_900, generation=1).action == pb.ACTION_COMPACT
    assert stored_limits(Agent(pair[1], session_id=agent.session_id)) == [16_000]


@pytest.mark.parametrize("outage", ["stopped", "frozen", "full"])
def test_a_lesson_reaches_the_replica_that_never_hears_a_refusal(redis, pair, outage):
    deciding = Agent(pair[0])
    reporting = [Agent(each, session_id=deciding.session_id) for each in (pair[1], pair[0])]
    lesson = b""
    with OUTAGES[outage](redis):
        for reporter in (reporting[0], reporting[1], reporting[0]):
            decided = deciding.decide(60_000, lesson=lesson)
            assert decided.action == pb.ACTION_CONTINUE
            lesson = reporter.record_error(decided, "Bad Request", lesson=lesson).lesson
        assert deciding.decide(60_000).action == pb.ACTION_CONTINUE
        assert deciding.decide(60_000, lesson=lesson).action == pb.ACTION_COMPACT
        other = Agent(pair[0], **deciding.fields)
        assert other.decide(60_000, lesson=lesson).action == pb.ACTION_CONTINUE
        assert "lesson" in refusal(StatusCode.INVALID_ARGUMENT, other.decide, 9, lesson=lesson[1:])


def test_an_answer_that_was_cut_off_is_cured_but_not_acknowledged_as_an_anchor(redis, pair):
    agent = Agent(pair[0], context_window=16_000)
    with OUTAGES["full"](redis):
        recorded = agent.record_response(agent.decide(15_900), *chat_usage(15_900, 100, "length"))
    assert (recorded.decide_again, recorded.anchored) == (True, False)
    assert recorded.anchor_rejection == pb.ANCHOR_REJECTION_STORE_UNAVAILABLE
    assert [each.prompt_tokens for each in once_stored(agent, "anchors")] == [15_900]


def test_a_deleted_session_is_not_brought_back_by_its_lesson(redis, pair):
    agent = Agent(pair[0])
    with OUTAGES["full"](redis):
        lesson = agent.record_error(agent.decide(190_000), NO_NUMBERS).lesson
    assert stored_limits(agent) == [171_000]
    Agent(pair[1]).call("DeleteSession", session_id=agent.session_id)
    assert agent.decide(1_000, lesson=lesson).budget.context_window == 200_000
