"""The shelf of sealed views, whatever holds the data."""

import asyncio
import os
import uuid
from dataclasses import replace
from itertools import product

import pytest

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.engine import Engine
from ctxbudget.engine.keys import session_keys, shelf_key
from ctxbudget.store.memory import MemoryStore
from ctxbudget.store.shelves import ENTRY_OVERHEAD
from ctxbudget.tenants import Tenant
from tests.store.engines import Caller
from tests.store.test_contract import deployment, store, stores  # noqa: F401

# With its overhead each takes 1,000 bytes, so a quota of 16,000 holds 14 lasting ones.
VALUE_BYTES = 1000 - ENTRY_OVERHEAD


@pytest.fixture
def engine(store):  # noqa: F811
    return Engine(store)


@pytest.fixture
def shelf(engine):
    return engine.shelf


@pytest.fixture
def tenant():
    return Tenant(name=str(uuid.uuid4()), view_quota_bytes=16_000)


def numbered(numbers):
    return [b"%d" % number for number in numbers]


async def fill(shelf, tenant, numbers, owner=None, size=VALUE_BYTES, **options):
    for address in numbered(numbers):
        await shelf.keep(tenant, owner, {address: address.ljust(size)}, **options)


async def held(shelf, tenant, numbers=range(200)):
    return [int(value) for value in await shelf.find(tenant, numbered(numbers), most=10_000)]


async def test_another_replica_finds_the_first_values_in_the_order_asked(stores, tenant):  # noqa: F811
    writer, reader = (Engine(each).shelf for each in stores)
    addresses = [os.urandom(17) for _ in range(12_000)]
    await writer.keep(tenant, None, {addresses[-1]: b"last", addresses[999]: b"\0\xff"})
    await writer.keep(tenant, None, {addresses[1000]: b"", addresses[0]: b"note"}, expendable=True)
    assert await reader.find(tenant, addresses, most=9) == [b"note", b"\0\xff", b"", b"last"]
    assert await reader.find(tenant, addresses[::-1], most=2) == [b"last", b""]
    assert await reader.find(replace(tenant, name="another"), addresses, most=9) == []


async def test_an_address_holds_its_latest_value_until_it_is_forgotten(shelf, tenant):
    await shelf.keep(tenant, None, {b"L": b"1", b"E": b"2"}, expendable=True)
    await shelf.keep(tenant, None, {b"L": b"3"}, forget=[b"E", b"L", b"never kept"])
    assert await shelf.find(tenant, [b"L", b"E"], most=9) == [b"3"]


async def test_the_least_recently_used_make_way(shelf, tenant):
    await fill(shelf, tenant, range(14))
    await held(shelf, tenant, [0])
    await fill(shelf, tenant, range(14, 17))
    assert await held(shelf, tenant) == [0, *range(4, 17)]


async def test_expendable_entries_go_first_but_keep_a_small_share(shelf, tenant):
    await fill(shelf, tenant, range(10))
    await fill(shelf, tenant, range(100, 130), expendable=True)
    assert await held(shelf, tenant, range(10)) == [*range(10)]
    await fill(shelf, tenant, range(10, 14))
    assert await held(shelf, tenant) == [*range(14), 128, 129]


async def test_an_entry_too_large_for_the_quota_is_not_kept_and_evicts_nothing(shelf, tenant):
    await fill(shelf, tenant, range(14))
    await fill(shelf, tenant, [13], size=1001)
    assert await held(shelf, tenant) == [*range(13)]


async def test_an_entry_expires_unless_it_is_found(shelf, tenant):
    brief = replace(tenant, view_ttl_seconds=0.3)
    await fill(shelf, tenant, [1, 2])
    await asyncio.sleep(0.35)
    await held(shelf, tenant, [1])
    assert await held(shelf, brief) == [1]


async def test_deleting_a_session_removes_its_entries_and_no_others(engine, shelf, tenant):
    tenant = replace(tenant, view_quota_bytes=2**21)
    gone, stays = (session_keys(tenant.name, name) for name in ("gone", "stays"))
    await shelf.keep(tenant, gone, {each: each for each in numbered(range(1500))}, expendable=True)
    await fill(shelf, tenant, [0], gone)
    await fill(shelf, tenant, [1], stays)
    await fill(shelf, tenant, [2])
    await engine.sessions.delete(replace(tenant, store_views=False), "gone")
    assert await held(shelf, tenant, range(1500)) == [1, 2]


async def test_a_lease_has_one_holder_until_it_is_released_or_runs_out(shelf, tenant):
    async def take(holder, seconds=600, tenant=tenant):
        return await shelf.lease(tenant, b"address", holder, seconds=seconds)

    assert [await take(b"a"), await take(b"b"), await take(b"a")] == [True, False, True]
    assert await take(b"b", tenant=replace(tenant, name=f"not {tenant.name}"))
    await shelf.release(tenant, b"address", b"b")
    assert not await take(b"b")
    await shelf.release(tenant, b"address", b"a")
    assert await take(b"b", seconds=0.01)
    await asyncio.sleep(0.03)
    assert await take(b"a")


async def test_switched_off_it_finds_nothing_keeps_nothing_and_grants_leases(shelf, tenant):
    off = replace(tenant, store_views=False)
    await fill(shelf, tenant, [1])
    await fill(shelf, off, [2])
    await shelf.lease(tenant, b"address", b"a", seconds=600)
    assert (await held(shelf, off), await held(shelf, tenant)) == ([], [1])
    assert await shelf.lease(off, b"address", b"b", seconds=600)


async def test_with_redis_away_only_a_deletion_fails(server, connect, tenant):
    engine = Engine(connect(server.url))
    server.stop()
    await fill(engine.shelf, tenant, [1])
    assert await held(engine.shelf, tenant) == []
    assert await engine.shelf.lease(tenant, b"address", b"a", seconds=600)
    await engine.shelf.release(tenant, b"address", b"a")
    with pytest.raises(StoreUnavailableError):
        await engine.shelf.clear(tenant, session_keys(tenant.name, "s"))


async def crowd(shelf):
    """Twenty tenants offer 2 MB each, in turn and then together. Returns what each holds."""
    tenants = [Tenant(name=f"tenant {number}") for number in range(20)]
    batches = [dict.fromkeys(numbered(range(n, n + 4)), bytes(20_000)) for n in range(0, 100, 4)]
    for tenant, entries in product(tenants, batches):
        await shelf.keep(tenant, None, entries)
    for entries, tenant in product(batches, tenants):
        await shelf.keep(tenant, None, entries)
    found = [await shelf.find(tenant, numbered(range(100)), most=100) for tenant in tenants]
    return [sum(map(len, values)) for values in found]


async def test_any_number_of_tenants_leave_half_of_redis_to_the_rest(server, connect):
    server.client().config_set("maxmemory", 24 * 2**20)
    sizes = await crowd(Engine(connect(server.url)).shelf)
    assert min(sizes) > max(sizes) / 2 > 0
    assert server.client().info("memory")["used_memory"] < 12 * 2**20


async def test_in_memory_views_never_push_out_other_records():
    memory = MemoryStore(max_bytes=20 * 2**20)
    await memory.put({"anchor": b"kept"}, ttl=600)
    sizes = await crowd(Engine(memory).shelf)
    assert min(sizes) > max(sizes) / 2 > 0
    assert sum(sizes) < 10 * 2**20
    assert await memory.read(["anchor"]) == [b"kept"]


async def test_a_full_redis_still_serves_views_and_is_given_their_room(server, connect, tenant):
    shelf = Engine(connect(server.url)).shelf
    await fill(shelf, tenant, [1, 2])
    server.client().config_set("maxmemory", 1)
    assert await held(shelf, tenant) == [1, 2]
    assert await shelf.lease(tenant, b"address", b"a", seconds=600)
    await fill(shelf, tenant, [3])
    assert await held(shelf, tenant) == []


async def test_a_refused_view_leaves_the_store_writable(server, connect, tenant):
    server.client().execute_command("ACL SETUSER default -hset -zmscore")
    caller = Caller(connect(server.url), tenant)
    await caller.record("s", await caller.decide("s"), 10_000)
    await fill(caller.engine.shelf, tenant, [1])
    assert await held(caller.engine.shelf, tenant) == []
    measured = (await caller.decide("s")).assessment
    assert (measured.measurement.tokens, measured.degraded) == (10_000, False)
    await caller.engine.close()


@pytest.mark.parametrize("evicted", ["", ":lasting", ":owned"])
async def test_a_shelf_that_lost_a_key_starts_afresh(server, connect, tenant, evicted):
    shelf, redis = Engine(connect(server.url)).shelf, server.client()
    await fill(shelf, tenant, range(14))
    redis.delete(shelf_key(tenant.name) + evicted)
    await fill(shelf, tenant, range(20, 22))
    assert await held(shelf, tenant) == [20, 21]
    assert all(redis.pttl(key) > 0 for key in redis.scan_iter())
