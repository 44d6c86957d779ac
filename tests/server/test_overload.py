"""A flood waits in its tenant's queue, and is shed by the gate or by gRPC's own queue."""

import asyncio
import contextlib
import queue
import time
from collections import Counter
from functools import partial

import grpc
import yaml
from grpc import StatusCode

from ctxbudget.server import gate
from ctxbudget.server import replica as serving
from ctxbudget.server.handovers import turns_to_handler
from ctxbudget.server.service import SERVICE_NAME
from ctxbudget.server.settings import Settings
from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.server.calls import PATIENT, SERVING, bearer, decide_request, health, tenants
from tests.support.agent import Agent, refusal
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.replicas import CHANNEL_OPTIONS, Replica

QUEUE = serving.MIN_QUEUE_LENGTH


def test_calls_past_the_limit_are_shed_and_one_tenant_cannot_take_every_place():
    flags, config = (*PATIENT, "--max-in-flight", 8), tenants(loud={}, quiet={})
    with RedisServer() as redis, Replica(*flags, redis_url=redis.url, config=config) as replica:

        def await_in_flight(count):
            wait_until(lambda: replica.metric("ctxbudget_rpcs_in_flight") == count, "calls settle")

        def send(key, count):
            decide = replica.stub.Decide
            return [decide.future(decide_request(), metadata=bearer(key)) for _ in range(count)]

        redis.freeze()
        loud = send("loud", 50)
        wait_until(lambda: sum(call.done() for call in loud) == 44, "the excess is shed")
        assert {call.code() for call in loud if call.done()} == {StatusCode.UNAVAILABLE}
        assert replica.metric("ctxbudget_refused_calls_total", reason="overload") == 44
        assert (
            replica.metric("ctxbudget_shed_calls_total", tenant="loud", reason="queue_full") == 44
        )
        quiet = send("quiet", 2)
        await_in_flight(8)
        third = Agent(replica, key="quiet")
        assert "max_in_flight" in refusal(StatusCode.UNAVAILABLE, third.decide, 100)
        assert health(replica.channel) == SERVING

        for call in loud:
            call.cancel()
        await_in_flight(2)
        redis.thaw()
        assert {call.code() for call in quiet} == {StatusCode.OK}
        await_in_flight(0)
        for name in ("queue_wait_seconds", "tenant_rpc_duration_seconds"):
            assert replica.metric(f"ctxbudget_{name}_count", tenant="quiet") == 3
        assert replica.metric("ctxbudget_request_memory_bytes") == 0


@contextlib.asynccontextmanager
async def stubs_of_a_server_on_this_loop(count, **settings):
    """Code that does not await stalls that server, as more work than it can do would."""
    settings = Settings(
        **{"listen": "127.0.0.1:0", "metrics_listen": "", "max_in_flight": QUEUE} | settings
    )
    async with serving.running(settings) as bound:
        with contextlib.ExitStack() as stack:
            channels = [grpc.insecure_channel(bound.listen, CHANNEL_OPTIONS) for _ in range(count)]
            for channel in channels:
                await asyncio.to_thread(health, stack.enter_context(channel))
            yield [BudgetServiceStub(channel) for channel in channels]


def flood(stub, count):
    return [stub.Decide.future(decide_request(1), timeout=60) for _ in range(count)]


async def outcomes(calls):
    return await asyncio.to_thread(lambda: Counter(call.code() for call in calls))


async def test_grpcs_queue_has_a_length(monkeypatch):
    monkeypatch.setattr(serving, "MAX_QUEUE_SECONDS", 600)
    async with stubs_of_a_server_on_this_loop(8) as stubs:
        calls = [call for stub in stubs for call in flood(stub, QUEUE // 2)]
        # Besides the queue, one call is in hand.
        wait_until(lambda: sum(not call.done() for call in calls) <= QUEUE + 2, "the rest is shed")
        ended = await outcomes(calls)
        assert ended[StatusCode.OK] > QUEUE / 2
        assert ended.keys() <= {StatusCode.OK, StatusCode.CANCELLED, StatusCode.UNAVAILABLE}
        assert await outcomes(flood(stubs[0], 1)) == {StatusCode.OK: 1}


async def test_one_connection_cannot_fill_grpcs_queue(monkeypatch):
    monkeypatch.setattr(serving, "MAX_QUEUE_SECONDS", 600)
    async with stubs_of_a_server_on_this_loop(2) as (loud, quiet):
        held = flood(loud, 4 * QUEUE)
        assert await outcomes(flood(quiet, 8)) == {StatusCode.OK: 8}
        assert await outcomes(held) == {StatusCode.OK: 4 * QUEUE}


async def test_a_flood_on_several_connections_waits_in_its_sender_and_none_of_it_is_shed(
    monkeypatch,
):
    monkeypatch.setattr(serving, "MAX_QUEUE_SECONDS", 600)
    async with stubs_of_a_server_on_this_loop(4, max_in_flight=500) as stubs:
        calls = [call for stub in stubs for call in flood(stub, 250)]
        assert await outcomes(calls) == {StatusCode.OK: 1000}


async def test_a_call_that_waited_too_long_in_grpcs_queue_is_dropped(monkeypatch):
    monkeypatch.setattr(serving, "MAX_QUEUE_SECONDS", 1)
    async with stubs_of_a_server_on_this_loop(1) as [stub]:
        calls = flood(stub, 8)
        time.sleep(2.5)  # noqa: ASYNC251
        assert (await outcomes(calls))[StatusCode.CANCELLED] >= 6


class Dawdling(grpc.aio.ServerInterceptor):
    """Stands for a gRPC that takes more turns of the event loop to reach a handler."""

    async def intercept_service(self, continuation, details):
        for _ in range(20):
            await asyncio.sleep(0)
        return await continuation(details)


async def test_the_turns_that_grpc_takes_to_reach_a_handler_are_counted(monkeypatch):
    assert 0 < await turns_to_handler() < 20
    monkeypatch.setattr(grpc.aio, "server", partial(grpc.aio.server, interceptors=[Dawdling()]))
    assert 20 < await turns_to_handler() < 40


async def test_a_flood_in_grpcs_queue_is_not_served_before_the_call_behind_it(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(serving, "MAX_QUEUE_SECONDS", 600)
    config, answered = tmp_path / "config.yaml", []
    config.write_text(yaml.safe_dump(tenants(loud={}, quiet={})))
    async with stubs_of_a_server_on_this_loop(8, config=(config,), max_in_flight=2000) as stubs:
        calls = []
        for number, key in enumerate(["loud"] * 400 + ["quiet"]):
            decide = stubs[number % len(stubs)].Decide
            calls.append(decide.future(decide_request(1), metadata=bearer(key)))
            calls[-1].add_done_callback(lambda _, key=key: answered.append(key))
        assert await outcomes(calls) == {StatusCode.OK: 401}
    assert answered.index("quiet") < 200


def test_calls_whose_bodies_never_come_give_way_to_another_tenants():
    never_sent = queue.SimpleQueue()
    slow = [f"slow{n}" for n in range(6)]
    with Replica(config=tenants(other={}, **{name: {} for name in slow})) as replica:
        decide = replica.channel.stream_unary(f"/{SERVICE_NAME}/Decide")
        stalled = [
            decide.future(iter(never_sent.get, None), metadata=bearer(name)) for name in slow
        ]
        try:
            wait_until(lambda: replica.metric("ctxbudget_rpcs_in_flight") == 6, "they are read")
            assert not any(call.done() for call in stalled)
            Agent(replica, key="other").decide(100)
            [shed] = wait_until(lambda: [call for call in stalled if call.done()], "one is shed")
            assert shed.code() == StatusCode.UNAVAILABLE and "too slow" in shed.details()
            assert replica.metric("ctxbudget_shed_calls_total", reason="memory") == 1
            waited = replica.metric("ctxbudget_queue_wait_seconds_sum", tenant="other")
            assert waited >= gate.SLOW_BODY_SECONDS
            assert [event for event in replica.events() if event["level"] != "info"] == []
        finally:
            for _ in stalled:
                never_sent.put(None)
