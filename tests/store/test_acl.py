"""The users that docs/operate.md gives are enough on every topology."""

import re
from pathlib import Path

import pytest

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.engine.keys import session_index_key, session_keys
from ctxbudget.tenants import Tenant
from tests.store.engines import Caller
from tests.store.waiting import LONG
from tests.support.redis_servers import RedisCluster, SentinelGroup

MANUAL = (Path(__file__).parents[2] / "docs" / "operate.md").read_text()
DATA_USER, SENTINEL_USER = re.findall(r"^ACL SETUSER .*", MANUAL, re.MULTILINE)
TENANT = Tenant(max_sessions=9)


def create(user, servers):
    for server in servers:
        server.client().execute_command(*user.split())


def logged_in(url):
    return url.replace("://", "://ctxbudget:PASSWORD@")


async def use_every_operation(store, servers):
    """Scripts hide some refusals from their callers, so Redis's own log of them is checked too."""
    caller = Caller(store, TENANT)
    await caller.record("s", await caller.decide("s"), 10_000)
    measured = (await caller.decide("s")).assessment
    assert (measured.measurement.tokens, measured.degraded) == (10_000, False)
    await store.rank(session_index_key(TENANT.name), {"soon swept": 1}, ttl=0.001)
    assert await caller.listed() == {"s"}
    assert sum(await caller.engine.repository.count_by_pressure(TENANT, [0.5])) >= 1
    shelf = caller.engine.shelf
    await shelf.keep(TENANT, session_keys(TENANT.name, "s"), {b"address": b"view"})
    assert await shelf.find(TENANT, [b"address"], most=1) == [b"view"]
    await shelf.lease(TENANT, b"address", b"holder", seconds=LONG)
    await shelf.release(TENANT, b"address", b"holder")
    await caller.sessions.reset_learned(TENANT, "house-model")
    await caller.sessions.delete(TENANT, "s")
    await caller.engine.close()
    assert [entry for server in servers for entry in server.client().acl_log()] == []


async def test_standalone_with_a_database_number(server, connect):
    create(DATA_USER, [server])
    await use_every_operation(connect(logged_in(server.url) + "/2"), [server])


async def test_sentinel_waiting_for_a_replica(connect):
    with SentinelGroup(replicas=1, down_after=60) as group:
        create(DATA_USER, group.servers)
        create(SENTINEL_USER, group.sentinels)
        url = logged_in(group.url) + "?sentinel_username=ctxbudget&sentinel_password=PASSWORD"
        await use_every_operation(connect(url, wait_replicas=1), group.servers + group.sentinels)


async def test_cluster(connect):
    with RedisCluster() as cluster:
        create(DATA_USER, cluster.servers)
        await use_every_operation(connect(logged_in(cluster.url)), cluster.servers)


@pytest.mark.parametrize("withheld", ["-eval", "-zadd", "resetkeys"])
async def test_a_missing_permission_is_named_as_such(server, connect, caplog, withheld):
    create(f"{DATA_USER} {withheld}", [server])
    with pytest.raises(StoreUnavailableError, match="refused by its ACL"):
        await connect(logged_in(server.url)).admit("ctxbudget:{i}", "m", cap=1, ttl=LONG)
    assert "refused by its ACL" in caplog.text
