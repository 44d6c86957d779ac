import pytest

from ctxbudget.tenants import key_digest
from tests.support.agent import Agent
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica

CONFIG = {
    "operator_keys": [key_digest("operator-key")],
    "policies": {
        "tight": {"extends": "default", "threshold_ratio": 0.7, "retain_tokens": 8000},
        "fallback": {"estimator": "heuristic"},
    },
    "tenants": {
        "acme": {
            "api_keys": [key_digest("acme-key"), key_digest("acme-next-key")],
            "models": {"azure/prod-chat": {"like": "gpt-4o", "context_window": 128_000}},
        },
        "globex": {"api_keys": [key_digest("globex-key")]},
    },
}
# A loaded test machine must not be mistaken for a Redis outage.
PATIENT = ("--redis-timeout-ms", 10_000)


@pytest.fixture(scope="session")
def deployment():
    """It serves every module, as a replica takes a second to start."""
    with (
        RedisServer() as redis,
        Replica(*PATIENT, redis_url=redis.url, config=CONFIG) as first,
        Replica(*PATIENT, redis_url=redis.url, config=CONFIG) as second,
    ):
        yield redis, (first, second)


@pytest.fixture(scope="module")
def replicas(deployment):
    """Two server processes on one Redis, which is emptied so that no module learns from another."""
    redis, pair = deployment
    redis.client().flushall()
    return pair


@pytest.fixture
def shared_redis(deployment, replicas):
    """The Redis of `replicas`."""
    return deployment[0]


@pytest.fixture(scope="module")
def module_redis():
    """For a module that starts replicas of its own."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def new_agent(replicas):
    return lambda **fields: Agent(*replicas, **{"key": "acme-key", **fields})


@pytest.fixture
def agent(new_agent):
    return new_agent()
