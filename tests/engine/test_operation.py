"""Hostile sizes and failing servers. `tests.benchmarks.faults` measures how long these take."""

import asyncio
import random
import uuid
from functools import partial

import pytest
from grpc import StatusCode

from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.stored.state import TenantModelState
from ctxbudget.engine.keys import session_index_key, session_keys, tenant_model_key
from ctxbudget.server.settings import MAX_REQUEST_BYTES
from ctxbudget.v1 import budget_pb2 as pb
from tests.server.calls import (
    PATIENT,
    SERVING,
    bearer,
    chat,
    decide_request,
    health,
    saying,
    status_of,
    tenants,
)
from tests.server.crowd import Crowd
from tests.store.outages import OUTAGES, read_only
from tests.support.agent import Agent, codes, refusal
from tests.support.bodies import prose
from tests.support.redis_servers import RedisServer, SentinelGroup, wait_until
from tests.support.replicas import Replica


@pytest.mark.parametrize("policy", ["default", "rind"])
@pytest.mark.parametrize("character", " a^語")
def test_a_run_of_a_million_characters_is_counted(new_agent, character, policy):
    agent = new_agent(model="gpt-4o", policy=policy)
    tenth, whole = (agent.decide(chat(character * n)).measurement for n in (100_000, 1_000_000))
    assert "heuristic" not in whole.estimator
    assert whole.local_tokens == pytest.approx(10 * tenth.local_tokens, rel=0.03)


def test_another_tenant_is_answered_while_heavy_prompts_are_counted(replicas):
    replica, run = replicas[0], uuid.uuid4().hex
    requests = [decide_request(chat(f"{run}{n}" + "語" * 3_000_000), run) for n in range(4)]
    heavy = [replica.stub.Decide.future(each, metadata=bearer("acme-key")) for each in requests]
    other, answered = Agent(replica, key="globex-key"), 0
    while not all(call.done() for call in heavy):
        other.decide(saying("Hello."))
        # Counted only once the uploads are over, when an event loop that tokenized would be mute.
        answered += any(call.done() for call in heavy)
    assert answered > len(heavy)
    assert {call.code() for call in heavy} == {StatusCode.OK}


def test_a_request_of_six_megabytes_is_served(new_agent):
    decided = new_agent(model="gpt-4o").decide(chat(prose(random.Random(0), 6_000_000)))
    assert decided.measurement.tokens > 800_000
    assert decided.cause == pb.CAUSE_TAIL_TOO_LARGE


def test_the_size_limit_is_exact_and_named(replicas):
    def send(size):
        request = decide_request(saying("x" * size), uuid.uuid4().hex)
        message = request.prompt.conversation.messages[0]
        message.tokens = 9
        message.blocks[0].text = "x" * (2 * size - request.ByteSize())
        assert request.ByteSize() == size
        return replicas[0].stub.Decide(request, metadata=bearer("acme-key"), timeout=60)

    assert send(MAX_REQUEST_BYTES).measurement.tokens == 9
    details = refusal(StatusCode.RESOURCE_EXHAUSTED, send, MAX_REQUEST_BYTES + 1)
    assert str(MAX_REQUEST_BYTES) in details
    assert not [event for event in replicas[0].events() if event["level"] == "error"]


def test_new_sessions_and_invented_models_add_no_metric_series():
    with Replica() as replica:

        def series_after(start, stop):
            for first in range(start, stop, 100):
                requests = [
                    decide_request(1, f"s{n}", f"gpt-{n}x") for n in range(first, first + 100)
                ]
                calls = [replica.stub.Decide.future(each) for each in requests]
                assert {call.code() for call in calls} == {StatusCode.OK}
            return {(each.name, *each.labels.values()) for each in replica.samples()}

        assert series_after(0, 100) == series_after(100, 1_500)


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def replica(redis):
    config = tenants(free={}, capped={"max_sessions": 1000})
    with Replica("--redis-timeout-ms", 400, redis_url=redis.url, config=config) as each:
        yield each


def eventually(call, *arguments):
    """On a busy machine a healthy Redis can miss the timeout too."""
    wait_until(lambda: status_of(call, *arguments) == StatusCode.OK, "the call succeeds")


def sound_decision(agent, tokens):
    def attempt():
        decided = agent.decide(tokens)
        return None if decided.measurement.degraded else decided

    return wait_until(attempt, "Decide is not degraded")


@pytest.mark.parametrize(
    ("outage", "tenant"),
    [*((outage, "capped") for outage in OUTAGES), ("stopped", "free"), ("full", "free")],
)
def test_while_redis_fails_decide_degrades_and_reports_can_be_retried(
    redis, replica, outage, tenant
):
    known, newcomer = Agent(replica, key=tenant), Agent(replica, key=tenant)
    eventually(known.record, sound_decision(known, 8_000), 10_000)
    degraded = replica.metric("ctxbudget_degraded_answers_total", tenant=tenant)
    with OUTAGES[outage](redis):
        # A Redis that still answers reads is found out by the next write, within 100 ms.
        wait_until(lambda: known.decide(8_800).measurement.degraded, "Decide is degraded")
        decided = known.decide(8_800)
        assert (decided.measurement.tokens, decided.measurement.degraded) == (11_000, True)
        assert "STORE_UNAVAILABLE" in codes(decided)
        local = newcomer.decide(8_800).measurement
        assert (local.tokens, local.source, local.degraded) == (8_800, pb.SOURCE_ESTIMATED, True)
        refusal(StatusCode.UNAVAILABLE, known.record, decided, 11_500)
        refusal(StatusCode.UNAVAILABLE, known.call, "ResetLearned", model="another")
        for call, works in (
            (known.inspect, outage in ("full", "read-only")),
            (partial(known.call, "ListSessions"), outage in ("full", "read-only")),
            (partial(known.call, "DeleteSession", session_id="another"), outage == "full"),
        ):
            if works:
                eventually(call)
            else:
                refusal(StatusCode.UNAVAILABLE, call)
        assert health(replica.channel) == SERVING
        assert replica.metric("ctxbudget_degraded_answers_total", tenant=tenant) >= degraded + 3
    eventually(known.record, decided, 11_500)
    assert sound_decision(known, 8_800).measurement.tokens == 11_500


def test_flushed_scripts_go_unnoticed(agent, shared_redis):
    agent.anchor(10_000, at=8_000)
    shared_redis.client().script_flush()
    agent.anchor(11_500, at=8_800)
    measured = agent.decide(8_800).measurement
    assert (measured.tokens, measured.degraded) == (11_500, False)


def test_a_replica_starts_without_redis_and_finds_it():
    with RedisServer() as redis:
        redis.stop()
        with Replica(redis_url=redis.url) as replica:
            agent = Agent(replica)
            assert health(replica.channel) == SERVING
            measured = agent.decide(100).measurement
            assert measured.anchor_rejection == pb.ANCHOR_REJECTION_STORE_UNAVAILABLE
            redis.start()
            eventually(agent.record, sound_decision(agent, 100), 100)


def test_a_read_only_redis_still_lists_and_counts_the_live_sessions():
    with RedisServer() as redis:
        with Replica(*PATIENT, redis_url=redis.url) as replica:
            live, idle = Agent(replica), Agent(replica)
            live.decide(100), idle.decide(170_000)
            live.call("ListSessions")
        with read_only(redis):
            # As if its time had run out after Redis stopped taking writes.
            redis.client().config_set("replica-read-only", "no")
            member = session_keys("default", idle.session_id).member
            redis.client().zadd(session_index_key("default") + ":expiry", {member: 1})
            redis.client().config_set("replica-read-only", "yes")
            with Replica(*PATIENT, redis_url=redis.url) as replica:
                listed = Agent(replica).call("ListSessions").sessions
                assert [each.session_id for each in listed] == [live.session_id]
                assert wait_until(lambda: replica.metric("ctxbudget_live_sessions"), "counted") == 1


DAMAGE = {
    "garbage": lambda client, key: client.set(key, b"\xff garbage"),
    "empty": lambda client, key: client.set(key, b""),
    "cut short": lambda client, key: client.set(key, wrap(TenantModelState())[:-1]),
    "another record": lambda client, key: client.set(key, wrap(TenantModelState(limits=("x",)))),
    "another type": lambda client, key: (client.delete(key), client.rpush(key, "x")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_unreadable_record_is_no_anchor_and_is_counted_and_replaced(
    replicas, shared_redis, damage
):
    replica = replicas[0]
    agent = Agent(replica, key="acme-key")
    agent.anchor(10_000, at=8_000)
    agent.inspect()
    address = session_keys("acme", agent.session_id)
    for key in (
        address.state_key,
        address.decision_key,
        tenant_model_key("acme", agent.fields["model"]),
    ):
        DAMAGE[damage](shared_redis.client(), key)
    before = replica.metric("ctxbudget_unreadable_records_total")

    decided = agent.decide(8_000)
    assert (decided.measurement.tokens, decided.measurement.degraded) == (8_000, False)
    assert decided.measurement.anchor_rejection == pb.ANCHOR_REJECTION_NO_ANCHOR
    assert replica.metric("ctxbudget_unreadable_records_total") == before + 3
    assert agent.record(decided, 9_000).anchored
    agent.inspect()
    before = replica.metric("ctxbudget_unreadable_records_total")
    assert agent.decide(8_000).measurement.tokens == 9_000
    assert replica.metric("ctxbudget_unreadable_records_total") == before


async def test_no_acknowledged_anchor_is_lost_to_a_kill_a_restart_or_a_failover():
    flags, config = ("--redis-wait-replicas", 1), tenants(acme={}, globex={})
    with (
        SentinelGroup(down_after=5) as group,
        Replica(*flags, redis_url=group.url, config=config) as first,
        Replica(*flags, redis_url=group.url, config=config) as second,
    ):
        crowd = Crowd([first, second], ["acme", "globex"], sessions=20, large=2, pause=0.1)
        async with crowd:
            for fault in (first.kill, first.start, second.terminate, second.start, group.failover):
                await crowd.progress(40)
                await asyncio.to_thread(fault)
            await crowd.progress(200)
            assert await crowd.count_lost() == 0
            assert crowd.retried

            # The count does notice a loss.
            group.client().delete(session_keys("acme", "s5").state_key)
            assert await crowd.count_lost() > 0
