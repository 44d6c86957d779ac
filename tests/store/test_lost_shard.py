"""One of a Cluster's three shards fails. Only the sessions that it holds may notice."""

import itertools
from contextlib import contextmanager, nullcontext

import pytest

from ctxbudget.core.errors import StoreUnavailableError, UnknownSessionError
from ctxbudget.engine.keys import session_index_key, session_keys, tenant_model_key
from ctxbudget.engine.queries import ProviderError
from ctxbudget.store import shards
from ctxbudget.tenants import Tenant
from tests.store.engines import Caller
from tests.store.outages import frozen, full
from tests.store.waiting import eventually
from tests.support.redis_servers import RedisCluster

OVERFLOW = ProviderError(
    400, b"This model's maximum context length is 6000 tokens. However, you requested 8000 tokens."
)


@contextmanager
def killed(redis):
    redis.stop()
    yield


@pytest.fixture(scope="module")
def cluster():
    with RedisCluster() as cluster:
        yield cluster


def name_on(cluster, server, key_of, stem):
    """A name whose key this server holds."""
    names = (f"{stem}-{number}" for number in itertools.count())
    return next(name for name in names if cluster.owner(key_of(name)) is server)


class Layout:
    """A tenant whose session index and model's record are both on the shard that will fail."""

    def __init__(self, cluster, stem):
        self.doomed = cluster.primaries[0]
        name = name_on(cluster, self.doomed, session_index_key, stem)
        self.tenant = Tenant(name=name, max_sessions=100)
        self.model = name_on(cluster, self.doomed, lambda m: tenant_model_key(name, m), "model")
        self.unlucky, *self.lucky = (
            name_on(cluster, server, lambda s: session_keys(name, s).state_key, "session")
            for server in cluster.primaries
        )


async def sound_decision(caller, session_id, model):
    """On a busy machine a healthy shard can miss the timeout too."""
    decided = await caller.decide(session_id, model=model)
    if decided.assessment.degraded:
        raise StoreUnavailableError
    return decided


# The shard that is killed stays dead, so that case comes last.
@pytest.mark.parametrize("outage", [full, frozen, killed])
async def test_sessions_on_the_other_shards_carry_on(cluster, connect, outage):
    layout = Layout(cluster, outage.__name__)
    tenant, model = layout.tenant, layout.model
    caller = Caller(connect(cluster.url, timeout=0.5, write_timeout=0.5), tenant)
    await eventually(lambda: sound_decision(caller, layout.lucky[0], model))
    await caller.flush()
    with outage(layout.doomed):
        for session_id in layout.lucky:
            decided = await caller.decide(layout.unlucky, model=model)
            with pytest.raises(StoreUnavailableError):
                await caller.record(layout.unlucky, decided, 10_000)
            assert (await caller.decide(layout.unlucky, model=model)).assessment.degraded

            await caller.record(session_id, await caller.decide(session_id, model=model), 10_000)
            decided = await caller.decide(session_id, model=model)
            assert (decided.assessment.measurement.tokens, decided.assessment.degraded) == (
                10_000,
                False,
            )
            await caller.record(session_id, decided, OVERFLOW)
            assert (await caller.sessions.inspect(tenant, session_id)).last is not None
            # The session's views are out of reach, so its deletion is not claimed to be whole.
            with nullcontext() if outage is full else pytest.raises(StoreUnavailableError):
                await caller.sessions.delete(tenant, session_id)
            with pytest.raises(UnknownSessionError):
                await caller.sessions.inspect(tenant, session_id)
        await caller.flush()


async def test_a_silent_shard_is_passed_by_until_a_probe_gets_an_answer(server, connect):
    store = connect(server.url, timeout=0.3)
    calls, started = shards.Shards(store, on_failure=lambda *_: None), []

    async def read():
        started.append(True)
        return await store.read(["k"])

    with frozen(server):
        for _ in range(9):
            with pytest.raises(StoreUnavailableError):
                await calls.require("read", "k", read())
            assert await calls.attempt("write", "k", read) is None
        assert len(started) == 1
    assert await eventually(lambda: calls.require("read", "k", read())) == [None]
    await calls.close()


async def test_a_refusal_does_not_keep_the_next_call_from_the_shard(server, connect):
    store = connect(server.url, timeout=10)
    calls = shards.Shards(store, on_failure=lambda *_: None)
    with full(server):
        assert await calls.attempt("read", "k", lambda: store.swap("k", None, b"v", ttl=9)) is None
        assert await calls.require("read", "k", store.read(["k"])) == [None]


async def test_a_shard_taken_out_of_the_cluster_is_not_mistaken_for_another(connect):
    with RedisCluster() as cluster:
        layout = Layout(cluster, "forgotten")
        first = cluster.primaries[1]
        # The index stays reachable here, so that the listing has something to show.
        tenant = Tenant(name=name_on(cluster, first, session_index_key, "listed"))
        sessions = [f"s{number}" for number in range(12)]
        lucky = {
            each
            for each in sessions
            if cluster.owner(session_keys(tenant.name, each).state_key) is not layout.doomed
        }
        store = connect(cluster.url)
        caller = Caller(store, tenant)
        for each in sessions:
            await caller.decide(each)
        assert await caller.listed() == set(sessions) != lucky

        identity = layout.doomed.cluster("MYID")
        layout.doomed.stop()
        for server in cluster.primaries[1:]:
            server.cluster("FORGET", identity)

        async def shard_of_a_lost_key():
            return store.shard_of(session_index_key(layout.tenant.name))

        await eventually(shard_of_a_lost_key, gives=None)
        degraded = {
            each for each in sessions * 2 if (await caller.decide(each)).assessment.degraded
        }
        assert degraded == set(sessions) - lucky
        assert await caller.listed() == lucky
        await caller.flush()
