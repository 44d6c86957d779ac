"""The ledger's contract, which the memory store and Redis both keep."""

import asyncio
import uuid

import pytest

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.core.spend.budgets import Period, Today
from ctxbudget.core.spend.figures import Amount, Figures
from ctxbudget.store import memory_ledger
from ctxbudget.store.ledger import (
    MAX_RECEIPTS,
    OVERFLOW,
    Ceiling,
    Charge,
    Entry,
    Place,
    Reservation,
)
from ctxbudget.store.redis import ledger as redis_ledger

HOUR = 3_600
TODAY, TOMORROW, NEXT_MONTH = Today(20_010, 20_000), Today(20_011, 20_000), Today(20_031, 20_031)


class Books:
    """One tenant's part of a store's ledger."""

    def __init__(self, store):
        self.store, self.ledger = store, store.ledger
        self.stem = f"ctxbudget:{{{uuid.uuid4().hex}}}"
        self.tenant = Place(f"{self.stem}:all", HOUR)
        self.register = f"{self.stem}:rows"

    def session(self, name):
        return Place(f"{self.stem}:{name}", HOUR)

    def reservation(self, call, tokens, limit=100, *, owner="me", ttl=HOUR, session=None):
        accounts = [(self.tenant, [Ceiling(Period.DAY, "tokens", limit)])]
        latest = f"{self.stem}:{session}:latest" if session else ""
        amount = Amount(tokens, tokens / 10)
        return Reservation(f"{self.stem}:call:{call}", owner, amount, ttl, TODAY, accounts, latest)

    async def reserve(self, *arguments, **options):
        return await self.ledger.reserve(self.reservation(*arguments, **options))

    async def reserved(self):
        """By the others, as a call that cannot fit is told."""
        return (await self.reserve("probe", 10**9)).balances[0].reserved.tokens

    async def settle(self, receipt, tokens, *, call="", today=TODAY, session="s", row="r", cap=9):
        entry = Entry(
            accounts=[self.session(session), self.tenant],
            rows=[(Place(f"{self.register}:{row}", HOUR, self.register, cap), row)],
            receipts=self.session(f"{session}:receipts"),
            ranking=Place(f"{self.stem}:top", HOUR),
            member=session,
        )
        figures = None if tokens is None else Figures(tokens, tokens / 8, calls=1)
        key = f"{self.stem}:call:{call}" if call else ""
        return await self.ledger.settle(Charge(entry, today, f"{receipt:-<10}", figures, key))

    async def balance(self):
        return (await self.ledger.balances([self.tenant.key]))[0]

    async def rows(self):
        return {name: figures.tokens for name, figures in await self.ledger.rows(self.register)}


@pytest.fixture(params=["memory", "redis"])
async def books(request, connect, module_redis):
    return Books(connect(module_redis.url if request.param == "redis" else None))


async def test_racing_reservations_fill_the_room_exactly(books):
    answers = await asyncio.gather(*(books.reserve(call, 10) for call in range(30)))
    assert sum(each.granted for each in answers) == 10
    assert await books.reserved() == 100


async def test_a_reservation_is_made_in_every_account_or_in_none(books):
    wanted = books.reservation("a", 60)
    tight = (books.session("s"), [Ceiling(Period.LIFETIME, "usd", 5.5)])
    refused = await books.ledger.reserve(wanted._replace(accounts=[*wanted.accounts, tight]))
    assert not refused.granted and await books.reserved() == 0


async def test_a_call_that_asks_twice_holds_its_room_once(books):
    assert (await books.reserve("a", 60)).granted
    assert (await books.reserve("a", 70, owner="twin")).granted
    assert not (await books.reserve("a", 101, owner="third")).granted
    assert await books.reserved() == 70


async def test_only_its_owner_revises_a_reservation_and_only_while_it_stands(books):
    await books.reserve("a", 60)
    await books.ledger.revise(books.reservation("a", 0, owner="another"))
    assert await books.reserved() == 60
    await books.ledger.revise(books.reservation("a", 40))
    assert await books.reserved() == 40
    await books.settle("one", 30, call="a")
    await books.ledger.revise(books.reservation("a", 20))
    assert await books.reserved() == 0


async def test_an_error_frees_the_room_and_a_later_answer_is_still_charged(books):
    await books.reserve("a", 60)
    assert await books.settle("one", None, call="a") is None
    assert await books.reserved() == 0
    assert await books.settle("one", 30, call="a")
    assert not (await books.reserve("b", 71)).granted and (await books.reserve("b", 70)).granted


async def test_a_reservation_that_is_never_settled_expires(books):
    await books.reserve("kept", 10)
    await books.reserve("crashed", 90, ttl=0.01)
    await asyncio.sleep(0.03)
    after = await books.reserve("next", 90)
    assert (after.granted, after.expired, after.balances[0].reserved.tokens) == (True, 1, 10)


async def test_a_session_s_next_reservation_cuts_its_last_one_short(books, monkeypatch):
    for module in (memory_ledger, redis_ledger):
        monkeypatch.setattr(module, "SUPERSEDED_SECONDS", 0)
    await books.reserve("other", 5, session="t")
    await books.reserve("abandoned", 30, session="s")
    await books.ledger.revise(books.reservation("abandoned", 25, session="s"))
    await books.reserve("summary", 10)
    await books.reserve("next", 40, session="s")
    assert await books.reserved() == 5 + 10 + 40


async def test_a_session_is_not_refused_for_the_one_call_that_it_may_have_abandoned(books):
    assert (await books.reserve("abandoned", 60, session="s")).granted
    assert not (await books.reserve("another's", 60, session="t")).granted
    assert (await books.reserve("edited", 59, session="s")).granted
    assert not (await books.reserve("third", 58, session="s")).granted


async def test_a_repeat_adds_nothing_even_a_thousand_charges_later(books):
    await asyncio.gather(*(books.settle(f"n{number}", 1) for number in range(MAX_RECEIPTS)))
    assert await books.settle("n0", 1) is None
    assert (await books.balance()).lifetime.calls == MAX_RECEIPTS
    assert await books.rows() == {"r": MAX_RECEIPTS}


async def test_days_and_months_start_afresh_and_a_late_charge_stays_out_of_them(books):
    async def after(receipt, tokens, today):
        await books.settle(receipt, tokens, today=today)
        balance = await books.balance()
        return balance.day.tokens, balance.month.tokens, balance.lifetime.tokens

    assert await after("a", 1, TODAY) == (1, 1, 1)
    assert await after("b", 10, TOMORROW) == (10, 11, 11)
    assert await after("c", 100, TODAY) == (10, 111, 111)
    assert await after("d", 1_000, NEXT_MONTH) == (1_000, 1_000, 1_111)
    assert await after("e", 10_000, TOMORROW) == (1_000, 1_000, 11_111)


async def test_rows_past_the_cap_share_one_and_the_total_holds(books):
    for number, row in enumerate("abcdea"):
        await books.settle(f"n{number}", 10**number, row=row, cap=3)
    assert await books.rows() == {"a": 100_001, "b": 10, "c": 100, OVERFLOW: 11_000}


async def test_large_sums_stay_exact(books):
    await books.settle("a", 2**52)
    await books.settle("b", 1)
    assert (await books.balance()).lifetime.tokens == 2**52 + 1


async def test_sessions_are_ranked_by_all_that_they_have_spent(books):
    for number, (session, tokens) in enumerate([("steady", 6), ("once", 10), ("steady", 6)]):
        await books.settle(f"n{number}", tokens, session=session)
    assert await books.store.top(f"{books.stem}:top", offset=0, count=5) == ["steady", "once"]


async def test_a_flood_of_sessions_leaves_a_tenant_s_balance_in_memory(connect, monkeypatch):
    monkeypatch.setattr(memory_ledger, "MAX_UNLISTED", 10)
    store = connect(None)
    quiet, busy = Books(store), Books(store)
    quiet.tenant = quiet.tenant._replace(ttl=400 * 86_400)
    await quiet.settle("a", 7)
    for number in range(20):
        await busy.settle("a", 1, session=f"s{number}")
    assert (await quiet.balance()).lifetime.tokens == 7
    assert (await store.ledger.balances([quiet.session("s").key]))[0].lifetime.tokens == 0


async def test_every_key_in_redis_expires_and_a_full_redis_takes_no_part_of_a_charge(
    server, connect
):
    books, client = Books(connect(server.url)), server.client()
    await books.reserve("a", 10, session="s")
    await books.reserve("b", 10, session="s")
    await books.settle("one", 5, call="a")
    assert all(client.pttl(key) > 0 for key in client.scan_iter())
    client.config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailableError):
        await books.settle("two", 7, call="b")
    client.config_set("maxmemory", 0)
    assert (await books.rows(), await books.reserved()) == ({"r": 5}, 10)
    assert await books.settle("two", 7, call="b")
