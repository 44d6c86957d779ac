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
def shared_redis():
    """The Redis of `replicas`."""
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def module_redis():
    """For a module that has tenants of its own, whose names another module may use too."""
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def replicas(shared_redis):
    """Two server processes on one Redis."""
    with (
        Replica(*PATIENT, redis_url=shared_redis.url, config=CONFIG) as first,
        Replica(*PATIENT, redis_url=shared_redis.url, config=CONFIG) as second,
    ):
        yield first, second


@pytest.fixture
def new_agent(replicas):
    return lambda **fields: Agent(*replicas, **{"key": "acme-key", **fields})


@pytest.fixture
def agent(new_agent):
    return new_agent()
