"""A session is deleted on one replica while another still holds its decision or its report."""

import pytest

from ctxbudget.core.errors import UnknownSessionError
from ctxbudget.engine import last_decisions
from ctxbudget.engine.keys import session_index_key
from ctxbudget.engine.spend.places import ledger_key
from ctxbudget.tenants import Tenant
from tests.store.engines import Caller

TENANT = Tenant(max_sessions=1)


@pytest.fixture
async def replicas(server, connect, monkeypatch):
    """Their decisions are written only when a test says so."""

    async def never(_):
        pass

    monkeypatch.setattr(last_decisions.LastDecisionWriter, "_keep_flushing", never)
    return [Caller(connect(server.url), TENANT) for _ in range(2)]


async def assert_gone(server, replicas):
    for replica in replicas:
        with pytest.raises(UnknownSessionError):
            await replica.sessions.inspect(TENANT, "s")
    assert server.client().zcard(session_index_key(TENANT.name)) == 0
    await replicas[0].decide("another")  # its place under the cap is free


@pytest.mark.parametrize("deleted_before", [False, True])
async def test_a_decision_that_was_held_back_does_not_bring_it_back(
    server, replicas, deleted_before
):
    deciding, deleting = replicas
    if deleted_before:
        await deleting.sessions.delete(TENANT, "s")
    await deciding.decide("s")
    await deleting.sessions.delete(TENANT, "s")
    await deciding.flush()
    await assert_gone(server, replicas)


async def test_a_deletion_between_the_write_and_the_ranking_leaves_no_trace(
    server, connect, replicas, monkeypatch
):
    store = connect(server.url)
    rank = store.rank

    async def delete_then_rank(*arguments, **options):
        await replicas[1].sessions.delete(TENANT, "s")
        await rank(*arguments, **options)

    monkeypatch.setattr(store, "rank", delete_then_rank)
    deciding = Caller(store, TENANT)
    await deciding.decide("s")
    await deciding.flush()
    await assert_gone(server, replicas)


@pytest.mark.parametrize("reported_before", [False, True])
async def test_a_late_report_is_answered_and_only_charged(server, replicas, reported_before):
    reporting, deleting = replicas
    if reported_before:
        await reporting.record("s", await reporting.decide("s"), 8_100)
    late = await reporting.decide("s")
    await deleting.sessions.delete(TENANT, "s")
    keys = set(server.client().keys())
    assert (await reporting.record("s", late, 8_200)).report.usage.prompt_tokens == 8_200
    new_keys = set(server.client().keys()) - keys
    assert all(key.startswith(ledger_key(TENANT.name).encode()) for key in new_keys)
    await assert_gone(server, replicas)


async def test_a_session_starts_afresh_whatever_its_old_calls_report(replicas):
    first, second = replicas
    late = await first.decide("s")
    await second.sessions.delete(TENANT, "s")
    await first.record("s", await first.decide("s"), 8_100)
    anchors = (await first.sessions.inspect(TENANT, "s")).anchors
    await first.record("s", late, 8_200)
    assert (await first.sessions.inspect(TENANT, "s")).anchors == anchors != ()


async def test_a_deletion_while_a_first_report_is_stored_leaves_no_trace(
    server, connect, replicas, monkeypatch
):
    store = connect(server.url)
    swap = store.swap

    async def delete_then_swap(*arguments, **options):
        await replicas[1].sessions.delete(TENANT, "s")
        return await swap(*arguments, **options)

    monkeypatch.setattr(store, "swap", delete_then_swap)
    reporting = Caller(store, TENANT)
    await reporting.record("s", await reporting.decide("s"), 8_100)
    await assert_gone(server, replicas)


async def test_the_id_can_be_used_again_at_once(replicas):
    first, second = replicas
    await first.decide("s", 100)
    await second.sessions.delete(TENANT, "s")
    await second.decide("s", 200)
    await second.flush()
    await first.flush()
    assert (await first.sessions.inspect(TENANT, "s")).last.measurement.tokens == 200
    assert await first.listed() == {"s"}


async def test_the_next_decision_knows_nothing_of_the_one_held_back(replicas):
    first, second = replicas
    await first.decide("s")
    assert (await first.decide("s")).snapshot.last is not None
    await second.sessions.delete(TENANT, "s")
    assert (await first.decide("s")).snapshot.last is None
