"""The ledger and the budgets while Redis or a replica fails."""

import asyncio
from contextlib import ExitStack

import pytest
from grpc import StatusCode

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.engine import Engine, Events
from ctxbudget.engine.spend import charging
from ctxbudget.store import open_store
from ctxbudget.tenants import Tenant
from tests.conftest import PATIENT
from tests.engine.spend.ledgers import agent_of, call, config_of, is_refused, spend
from tests.server.calls import status_of
from tests.store.engines import Caller
from tests.support.agent import refusal
from tests.support.redis_servers import RedisServer, SentinelGroup, wait_until
from tests.support.replicas import Replica

DAILY = {"per": "tenant", "period": "day", "tokens": 10_000}
CONFIG = config_of(
    plain={},
    lenient={"budgets": [DAILY]},
    strict={"budgets": [DAILY | {"in_outage": "refuse"}]},
)


def eventually(function, *arguments):
    wait_until(lambda: status_of(function, *arguments) == StatusCode.OK, "the call succeeds")
    return function(*arguments)


def test_while_redis_is_away_each_budget_does_as_it_was_told_and_no_charge_is_lost():
    with RedisServer() as redis, Replica(*PATIENT, redis_url=redis.url, config=CONFIG) as replica:
        one = [replica]
        call(agent_of(one, "lenient"), 7_000)
        assert is_refused(agent_of(one, "lenient"), 5_000)
        redis.stop()
        assert is_refused(agent_of(one, "lenient"), 5_000)  # what was seen spent still stands
        assert not is_refused(agent_of(one, "lenient"), 2_000)
        assert agent_of(one, "strict").decide(10).refusal.temporary

        patient, hasty = agent_of(one, "plain"), agent_of(one, "plain")
        reports = [(patient, patient.decide(100), 100), (hasty, hasty.decide(20), 20)]
        for agent, *report in reports:
            refusal(StatusCode.UNAVAILABLE, agent.record, *report)
        redis.start()
        eventually(patient.record, *reports[0][1:])
        wait_until(lambda: spend(one, "plain").total.calls == 2, "the replica's own retry is made")
        assert spend(one, "plain").total.tokens == 120
        assert not is_refused(agent_of(one, "strict"), 10)


def test_reservations_and_receipts_outlive_their_replica_and_their_redis_primary():
    with ExitStack() as stack:
        group = stack.enter_context(SentinelGroup(replicas=2))
        flags = (*PATIENT, "--redis-wait-replicas", 2)
        first = stack.enter_context(Replica(*flags, redis_url=group.url, config=CONFIG))
        flags = ("--redis-timeout-ms", 2_000, "--redis-wait-replicas", 1)
        second = stack.enter_context(Replica(*flags, redis_url=group.url, config=CONFIG))
        under_way = agent_of([first], "lenient", session_id="a").decide(4_000)
        reported = call(agent_of([first], "lenient", session_id="b"), 2_000)
        first.kill()
        group.kill_primary()

        eventually(agent_of([second], "lenient", session_id="b").record, reported, 2_000)
        newcomer = agent_of([second], "lenient")
        assert wait_until(lambda: newcomer.decide(4_000).refusal.temporary, "it is checked again")
        eventually(agent_of([second], "lenient", session_id="a").record, under_way, 4_000)
        total = spend([second], "lenient").total
        assert (total.calls, total.tokens) == (2, 6_000)


class Dropped(Events):
    count = 0

    def reports_dropped(self, tenant, count, *, by):
        self.count += count


async def test_charges_that_a_replica_has_to_give_up_are_counted(monkeypatch):
    monkeypatch.setattr(charging, "MAX_BACKLOG", 2)
    with RedisServer() as redis:
        caller, dropped = Caller(None, Tenant()), Dropped()
        caller.engine = Engine(open_store(redis.url, timeout=10, write_timeout=10), dropped)
        steps = [await caller.decide("s", tokens) for tokens in (100, 200, 300)]
        redis.stop()
        for decided in [*steps, steps[0]]:
            with pytest.raises(StoreUnavailableError):
                await caller.record("s", decided, 100)
        await asyncio.sleep(0)
        assert dropped.count == 1
        await caller.engine.close()
        assert dropped.count == 3
