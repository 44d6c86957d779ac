"""What a replica holds in memory beside the store is bounded, and is not lost to one caller."""

import asyncio

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.core.stored.state import Session
from ctxbudget.engine import Engine, outage_memory, write_behind, write_health
from ctxbudget.engine.keys import session_keys
from ctxbudget.engine.repository import Repository
from ctxbudget.server import requests
from ctxbudget.server.metrics import Metrics
from ctxbudget.store.memory import MemoryStore
from ctxbudget.tenants import Tenant
from tests.server.calls import decide_request

TENANT = Tenant()


async def decide(engine, session_id, tokens=100):
    await engine.decide(TENANT, requests.query(decide_request(tokens, session_id)))


async def test_a_reader_that_hangs_up_loses_nobodys_decision():
    engine = Engine(MemoryStore(), Metrics())
    await decide(engine, "s")
    reader = asyncio.create_task(engine.sessions.most_pressed(TENANT, 1, {}))
    await asyncio.sleep(0)
    reader.cancel()
    assert (await engine.sessions.inspect(TENANT, "s")).last.measurement.tokens == 100
    await engine.close()


async def test_a_full_writer_drops_new_sessions_but_keeps_its_own_current(monkeypatch):
    monkeypatch.setattr(write_behind, "MAX_PENDING", 2)
    monkeypatch.setattr(write_health, "WRITE_NEWS_SECONDS", float("inf"))  # so that nothing yields
    engine = Engine(MemoryStore(), Metrics())
    for session_id, tokens in (("a", 100), ("b", 200), ("c", 300), ("a", 400)):
        await decide(engine, session_id, tokens)
    listed = await engine.sessions.most_pressed(TENANT, 9, {})
    assert [each.measurement.tokens for each in listed] == [400, 200]
    await engine.close()


async def test_only_the_latest_records_are_remembered_for_an_outage(monkeypatch):
    async def away(_):
        raise StoreUnavailableError

    monkeypatch.setattr(outage_memory, "MAX_REMEMBERED", 2)
    records = Repository(store := MemoryStore(), Metrics())
    addresses = [session_keys(TENANT.name, name) for name in "abc"]
    for address in addresses:
        await records.swap_session(TENANT, address, None, Session(version=1))
    monkeypatch.setattr(store, "read", away)
    found = [await records.snapshot(TENANT, each, "m", admit=False) for each in addresses]
    assert [each.session.version for each in found] == [0, 1, 1]
