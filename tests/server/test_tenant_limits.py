"""A tenant's own policy, models, rate and session cap, which touch no other tenant."""

import grpc
import pytest
from grpc import StatusCode

from ctxbudget.server import rates
from ctxbudget.tenants import Tenant
from tests.server.calls import PATIENT, status_of, tenants
from tests.support.agent import Agent, refusal
from tests.support.redis_servers import wait_until
from tests.support.replicas import Replica

CONFIG = tenants(
    free={},
    slow={"requests_per_second": 0.0001, "burst": 3},
    hourly={"requests_per_second": 1 / 3600},
    capped={"max_sessions": 3},
    tuned={
        "policy": "own",
        "policies": {"own": {"threshold_ratio": 0.5}},
        "models": {"prod": {"like": "gpt-4o", "context_window": 50_000}},
    },
)


@pytest.fixture(scope="module")
def pair(module_redis):
    with (
        Replica(*PATIENT, redis_url=module_redis.url, config=CONFIG) as first,
        Replica(*PATIENT, redis_url=module_redis.url, config=CONFIG) as second,
    ):
        yield first, second


def test_policies_and_models_belong_to_their_tenant(pair):
    tuned, free = (
        Agent(*pair, key=k, model="prod", context_window=None) for k in ("tuned", "free")
    )
    budget = tuned.decide(100).budget
    assert (budget.context_window, budget.compact_at) == (50_000, 25_000)
    assert free.decide(100).budget.compact_at == 230_400
    assert "unknown policy" in refusal(StatusCode.INVALID_ARGUMENT, free.decide, 100, policy="own")


def test_the_rate_is_per_tenant_and_replica(pair):
    for replica in pair:
        slow = Agent(replica, key="slow")
        for _ in range(3):
            slow.decide(100)
        assert "requests_per_second" in refusal(StatusCode.RESOURCE_EXHAUSTED, slow.decide, 100)
        assert status_of(Agent(replica, key="free").decide, 100) == StatusCode.OK
        assert replica.metric("ctxbudget_refused_calls_total", tenant="slow", reason="rate") == 1


def test_a_rate_refusal_says_when_to_come_back(pair):
    with pytest.raises(grpc.RpcError) as refused:
        for _ in range(2):
            Agent(pair[0], key="hourly").decide(100)
    assert 3_500_000 < int(dict(refused.value.trailing_metadata())["retry-after-ms"]) <= 3_600_000


def test_the_allowance_refills_at_the_rate_and_up_to_the_burst():
    limiter, tenant = rates.Rates(), Tenant(requests_per_second=2, burst=5)

    def admitted_and_wait_at(now):
        for admitted in range(100):
            try:
                limiter.spend(tenant, now)
            except rates.RateLimitError as error:
                return admitted, error.retry_after_ms

    found = [admitted_and_wait_at(now) for now in (0, 0.25, 0.5, 2, 3600)]
    assert found == [(5, 500), (0, 250), (1, 500), (3, 500), (5, 500)]


def test_a_few_refusals_are_prompt_and_a_flood_of_them_is_paced():
    limiter = rates.Rates()
    delays = [limiter.refusal_delay("loud", 50) for _ in range(5_000)]
    assert max(delays[: rates.PROMPT_REFUSALS]) == pytest.approx(0, abs=1e-6)
    assert delays[rates.PROMPT_REFUSALS + rates.REFUSALS_PER_SECOND] == pytest.approx(1, abs=0.01)
    assert delays[-1] == rates.MAX_REFUSAL_DELAY_SECONDS
    assert limiter.refusal_delay("quiet", 50) == limiter.refusal_delay("loud", 60) == 0


def listed(agent):
    return {each.session_id for each in agent.call("ListSessions").sessions}


def test_a_session_past_the_cap_is_served_and_charged_but_takes_no_place(pair):
    *live, late = (Agent(*pair, key="capped") for _ in range(4))
    for agent in live:
        agent.decide(100)
    late.anchor(10_000, at=8_000)
    assert late.decide(8_000).measurement.tokens == late.inspect().spend.tokens == 10_000
    refused = (each.metric("ctxbudget_refused_calls_total", reason="sessions") for each in pair)
    assert sum(refused) == 2
    for _ in pair:  # makes each write the decisions that it holds back
        assert late.session_id not in listed(late)

    late.call("DeleteSession", session_id=live[0].session_id)
    late.decide(8_000)
    wait_until(lambda: late.session_id in listed(late), "it takes the free place")


def test_an_idle_session_gives_up_its_place_and_keeps_its_anchor():
    with Replica(config={"live_seconds": 1, **tenants(capped={"max_sessions": 1})}) as replica:
        idle, waiting = Agent(replica, key="capped"), Agent(replica, key="capped")
        idle.anchor(10_000, at=8_000)
        wait_until(
            lambda: waiting.decide(100) and listed(waiting) == {waiting.session_id},
            "a place is free",
        )
        assert idle.estimate(8_000).measurement.tokens == 10_000
