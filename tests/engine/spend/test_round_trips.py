"""The ledger's commands ride in the pipelines that a step sends anyway."""

import asyncio
from pathlib import Path

import pytest
import yaml
from redis.asyncio.connection import Connection

from ctxbudget.config import parse
from ctxbudget.engine.spend.places import ledger_key
from ctxbudget.store import open_store
from tests.engine.spend.ledgers import config_of
from tests.store.engines import Caller

BUDGETS = [{"per": "tenant", "period": "day", "tokens": 10**9}, {"per": "session", "usd": 10**6}]


@pytest.mark.parametrize("budgets", [[], BUDGETS], ids=["no budgets", "budgets"])
async def test_a_decide_takes_one_round_trip_and_a_report_two(module_redis, monkeypatch, budgets):
    name, sent, send = f"trips-{len(budgets)}", [], Connection.send_packed_command

    async def note(connection, packed, **options):
        sent.append(packed)
        await send(connection, packed, **options)

    config = yaml.safe_dump(config_of(**{name: {"budgets": budgets}})).encode()
    tenant = parse({Path(): config}).tenants[name]
    caller = Caller(open_store(module_redis.url, timeout=10, write_timeout=10), tenant)
    monkeypatch.setattr(Connection, "send_packed_command", note)

    async def pipelines_of(work):
        """For each that touches the session's state or the ledger, which of the two it does."""
        await caller.flush()
        await caller.engine.repository.timelines.flush()
        sent.clear()
        result = await work
        await asyncio.sleep(0.01)
        own = [each for each in sent if b":state" in each or ledger_key(name).encode() in each]
        return result, [(b":state" in each, ledger_key(name).encode() in each) for each in own]

    for tokens in (8_000, 9_000, 10_000):
        decided, deciding = await pipelines_of(caller.decide("s", tokens, "house"))
        _, reporting = await pipelines_of(caller.record("s", decided, tokens))
        assert deciding == [(True, bool(budgets))]
        assert reporting == [(True, False), (True, True)]
    await caller.engine.close()
