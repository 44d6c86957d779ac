"""Asking the budgets whether a call may be sent, and setting its cost aside.

Theory of operation. A call reserves the most that it can cost, in one atomic step with the check,
so replicas cannot let two calls into the same room. Its report ends the reservation.

That most is known only once the session has been read. So that a step takes no second round trip,
a generous forecast is reserved beside the read. It stands if it turns out to cover the call, and
is trimmed behind the reply once a budget is tight enough for the excess to matter. Where it fell
short or was refused, the exact amount is asked for, so a forecast never refuses a call.

Reservations are mostly larger than their calls, so they can fill a budget that is far from spent.
An agent does not retry a refusal, so one that can wait is told to, while calls keep being made.
"""

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from ctxbudget.core.priced import Notice
from ctxbudget.core.spend import denials
from ctxbudget.core.spend.budgets import Balance, SpendBudget, Standing, standing, today_at
from ctxbudget.core.spend.denials import Denial, Reason
from ctxbudget.core.spend.figures import Amount
from ctxbudget.core.spend.rates import Price
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys
from ctxbudget.engine.spend import places
from ctxbudget.store.ledger import Ceiling, Ledger, Place, Reservation, Reserved
from ctxbudget.store.shards import Shards
from ctxbudget.tenants import Tenant

TIGHT_SHARE = 0.5
# A reservation older than this may be a crashed client's, and nobody is kept waiting for it.
PATIENCE_SECONDS = 15
MAX_REMEMBERED = 10_000


class Claim(NamedTuple):
    """A call that is about to be sent."""

    tenant: Tenant
    keys: SessionKeys
    labels: dict[str, str]
    spelling: str
    host: str
    reservation_key: str
    input_tokens: int  # at most, as is the output
    output_tokens: int
    observing: bool = False  # no budget refuses it
    side_call: bool = False  # it runs beside the session's own call, and does not supersede that
    can_wait: bool = False
    price: Price | None = None  # in place of its model's


class Ruling(NamedTuple):
    denial: Denial | None = None
    notices: tuple[Notice, ...] = ()
    wait: bool = False  # the denial is not to be passed on: its caller is to ask again


ALLOWED = Ruling()


class _Asking(NamedTuple):
    """A claim in the store's terms."""

    claim: Claim
    budgets: list[SpendBudget]  # those that apply to it
    binding: list[SpendBudget]  # those of them that may refuse it
    scopes: list[str]  # the `per` of each of the reservation's accounts
    price: Price | None
    reservation: Reservation

    def standings(self, balances: list[Balance]) -> list[Standing]:
        by_per = dict(zip(self.scopes, balances, strict=True))
        return [standing(budget, by_per[budget.per]) for budget in self.budgets]

    def binding_of(self, standings: list[Standing]) -> list[Standing]:
        """Those of the budgets that may refuse it."""
        return [each for each in standings if each.budget in self.binding]

    def want_of_room(self, standings: list[Standing]) -> Denial | None:
        need, today = self.reservation.amount, self.reservation.today
        labels = self.claim.tenant.spend.kept(self.claim.labels)
        return denials.for_want_of_room(standings, need, today, labels)


class Forecast(NamedTuple):
    """A reservation that is under way. Hand it to `reserve` or to `withdraw`."""

    asking: _Asking
    reserved: "asyncio.Task[Reserved | None]"


class Budgets:
    """No method raises for the store's sake."""

    def __init__(self, ledger: Ledger, shards: Shards, events: Events) -> None:
        self._ledger, self._shards, self._events = ledger, shards, events
        self._remembered: OrderedDict[str, Balance] = OrderedDict()  # for an outage, by account
        self._behind: set[asyncio.Task[None]] = set()

    def forecast(self, claim: Claim) -> Forecast | None:
        """Call it just before the session is read, so that the two share a round trip."""
        asking = _asking(claim)
        return Forecast(asking, asyncio.create_task(self._ask(asking))) if asking else None

    async def reserve(self, claim: Claim, forecast: Forecast | None = None) -> Ruling:
        asking = _asking(claim)
        if asking is None:
            return ALLOWED
        if asking.price is None and (denial := denials.for_want_of_price(asking.binding)):
            self.withdraw(forecast)
            return self._refuse(claim, denial)
        reserved = await self._improve(forecast, asking) if forecast else await self._ask(asking)
        if reserved is None:
            return self._rule_from_memory(asking)
        standings = asking.standings(reserved.balances)
        self._events.budgets_seen(claim.tenant.name, standings)
        if not reserved.granted and claim.can_wait:
            denial = asking.want_of_room(asking.binding_of(standings))
            is_moving = asking.reservation.ttl - reserved.longest_left < PATIENCE_SECONDS
            if denial and denial.reason is Reason.RESERVED and is_moving:
                return Ruling(denial, wait=True)
        return self._rule(asking, standings, granted=reserved.granted)

    async def reserve_all(self, claims: Sequence[Claim], *, can_wait: bool) -> Ruling:
        """For calls that are sent side by side: there is room for all of them, or for none."""
        first, *others = claims
        whole = first._replace(
            input_tokens=sum(each.input_tokens for each in claims),
            output_tokens=sum(each.output_tokens for each in claims),
            can_wait=can_wait,
        )
        ruling = await self.reserve(whole)
        if others and not ruling.denial:
            # Each report ends its own share. The first's takes the place of the whole, so is last.
            shares = (_asking(each._replace(observing=True)) for each in (*others, first))
            await asyncio.gather(*(self._ask(each) for each in shares if each))
        return ruling

    async def check(self, claim: Claim, forecast: Forecast | None) -> Ruling:
        """Refuses what could never be reserved, and reserves nothing."""
        self.withdraw(forecast)
        asking, reserved = _asking(claim), await forecast.reserved if forecast else None
        if asking is None:
            return ALLOWED
        if asking.price is None and (denial := denials.for_want_of_price(asking.binding)):
            return self._refuse(claim, denial)
        if reserved is None:
            return self._rule_from_memory(asking)
        spent = [each._replace(reserved=0) for each in asking.standings(reserved.balances)]
        return self._rule(asking, spent, granted=False)

    def withdraw(self, forecast: Forecast | None) -> None:
        """The call is not going to be sent as it is."""
        if forecast:
            self._revise_behind(forecast, Amount())

    async def close(self) -> None:
        await asyncio.gather(*self._behind)

    async def _improve(self, forecast: Forecast, exact: _Asking) -> Reserved | None:
        reserved = await forecast.reserved
        if reserved is None:
            return None
        guess, need = forecast.asking.reservation, exact.reservation.amount
        standings = exact.standings(reserved.balances)
        if not reserved.granted:
            if not all(each.has_room_for(need) for each in exact.binding_of(standings)):
                return reserved
        elif guess.key != exact.reservation.key:
            await self._revise(forecast, Amount())
        elif need.is_within(guess.amount):
            if any(_is_tight(each, guess.amount) for each in standings):
                self._revise_behind(forecast, need)
            return reserved
        reserved = await self._ask(exact)
        if reserved and not reserved.granted:
            self.withdraw(forecast)
        return reserved

    async def _ask(self, asking: _Asking) -> Reserved | None:
        """None while the store is away."""
        reservation = asking.reservation
        reserve = partial(self._ledger.reserve, reservation)
        reserved = await self._shards.attempt("write", reservation.key, reserve)
        if reserved is None:
            return None
        if reserved.expired:
            self._events.reservations_expired(asking.claim.tenant.name, reserved.expired)
        for (place, _), balance in zip(reservation.accounts, reserved.balances, strict=True):
            self._remembered.pop(place.key, None)
            self._remembered[place.key] = balance
        while len(self._remembered) > MAX_REMEMBERED:
            self._remembered.popitem(last=False)
        return reserved

    def _revise_behind(self, forecast: Forecast, amount: Amount) -> None:
        self._behind.add(task := asyncio.create_task(self._revise(forecast, amount)))
        task.add_done_callback(self._behind.discard)

    async def _revise(self, forecast: Forecast, amount: Amount) -> None:
        reserved = await forecast.reserved
        if reserved and reserved.granted:
            revised = forecast.asking.reservation._replace(amount=amount)
            await self._shards.attempt("write", revised.key, partial(self._ledger.revise, revised))

    def _rule_from_memory(self, asking: _Asking) -> Ruling:
        """What this replica last saw spent still stands. Beyond that, each budget has chosen."""
        today = asking.reservation.today
        balances = [
            self._remembered.get(place.key, Balance()).on(today)._replace(reserved=Amount())
            for place, _ in asking.reservation.accounts
        ]
        ruling = self._rule(asking, asking.standings(balances), granted=False)
        if not ruling.denial and (denial := denials.for_want_of_store(asking.binding)):
            return self._refuse(asking.claim, denial)
        return ruling

    def _rule(self, asking: _Asking, standings: list[Standing], *, granted: bool) -> Ruling:
        if not granted and (denial := asking.want_of_room(asking.binding_of(standings))):
            return self._refuse(asking.claim, denial)
        notices = []
        for each in standings:
            if each.budget in asking.binding:
                continue
            unpriced = None if asking.price else denials.for_want_of_price([each.budget])
            denial = unpriced or asking.want_of_room([each])
            if denial and denial.reason is not Reason.RESERVED:
                self._events.budget_denied(asking.claim.tenant.name, denial, refused=False)
                notices.append(Notice("OVER_BUDGET", f"{denial.explanation} It only warns."))
        return Ruling(None, tuple(notices))

    def _refuse(self, claim: Claim, denial: Denial) -> Ruling:
        self._events.budget_denied(claim.tenant.name, denial, refused=True)
        return Ruling(denial)


def _is_tight(standing: Standing, own: Amount) -> bool:
    taken = standing.spent + standing.reserved + standing.budget.of(own)
    return taken > standing.budget.limit * TIGHT_SHARE


def _asking(claim: Claim) -> _Asking | None:
    """None if no budget applies to the call."""
    tenant, member = claim.tenant, claim.keys.member
    if not tenant.spend.budgets:
        return None
    labels = tuple(tenant.spend.kept(claim.labels).items())
    bounds = _bounds(places.terms_of(tenant), member, labels, claim.observing)
    if not bounds.budgets:
        return None
    now_ns = time.time_ns()
    price = claim.price or tenant.price(claim.spelling, claim.host, now_ns)
    usd = price.most_for(claim.input_tokens, claim.output_tokens) if price else 0.0
    reservation = Reservation(
        key=claim.reservation_key,
        owner=os.urandom(8).hex(),
        amount=Amount(claim.input_tokens + claim.output_tokens, usd),
        ttl=tenant.spend.ledger.reservation_seconds,
        today=today_at(now_ns),
        accounts=bounds.accounts,
        latest_key="" if claim.side_call else bounds.latest_key,
    )
    return _Asking(claim, bounds.budgets, bounds.binding, bounds.scopes, price, reservation)


class _Bounds(NamedTuple):
    """What is the same for all of a session's calls. See `_Asking` and `Reservation`."""

    budgets: list[SpendBudget]
    binding: list[SpendBudget]
    scopes: list[str]
    accounts: list[tuple[Place, list[Ceiling]]]
    latest_key: str


@lru_cache(maxsize=1024)
def _bounds(
    terms: places.Terms, member: str, labels: tuple[tuple[str, str], ...], observing: bool
) -> _Bounds:
    accounts = places.accounts(terms, member, dict(labels))
    budgets = [budget for budget in terms.settings.budgets if budget.per in accounts]
    binding = [] if observing else [budget for budget in budgets if not budget.warn_only]
    ceilings: dict[str, list[Ceiling]] = {budget.per: [] for budget in budgets}
    for budget in binding:
        ceilings[budget.per].append(Ceiling(budget.period, budget.unit, budget.limit))
    limited = [(accounts[per], own) for per, own in ceilings.items()]
    latest_key = f"{places.session_account_key(terms.tenant, member)}:latest"
    return _Bounds(budgets, binding, list(ceilings), limited, latest_key)
