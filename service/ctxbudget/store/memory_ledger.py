"""The ledger of a single replica. It follows the scripts in `redis/lua` step for step.

It is apart from the memory store's table, so that no flood of sessions can push out a tenant's
balance. Registers overflow at their caps, or once they hold MAX_LISTED in all. What lasts a year is
a tenant's own account, one for each. The rest is sessions', and is bounded by MAX_UNLISTED.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any, NamedTuple, TypeVar

from ctxbudget.core.spend.budgets import Balance, Today
from ctxbudget.core.spend.figures import Amount, Figures, weight
from ctxbudget.store.ledger import (
    MAX_RECEIPTS,
    OVERFLOW,
    RECEIPT_LENGTH,
    SUPERSEDED_SECONDS,
    Charge,
    Place,
    Reservation,
    Reserved,
    overflow_key,
)

MAX_LISTED = 60_000
MAX_UNLISTED = 40_000
_LASTING_SECONDS = 365 * 86_400
_SWEEP_SECONDS = 60

T = TypeVar("T")


class _Held(NamedTuple):
    owner: str
    amount: Amount
    expires: float


@dataclass(slots=True)
class _Account:
    balance: Balance = field(default_factory=Balance)
    held: dict[str, _Held] = field(default_factory=dict)  # by reservation key


class _Kept(NamedTuple):
    value: Any
    expires: float


class MemoryLedger:
    def __init__(
        self, clock: Callable[[], float], rank: Callable[[str, str, float, float], None]
    ) -> None:
        """`rank` takes a session index, a member, its score and its lifetime."""
        self._clock, self._rank = clock, rank
        self._unlisted: OrderedDict[str, _Kept] = OrderedDict()  # least recently used first
        self._lasting: dict[str, _Kept] = {}
        self._registers: dict[str, dict[str, _Kept]] = {}
        self._next_sweep = 0.0

    async def reserve(self, reservation: Reservation) -> Reserved:
        key, amount, now = reservation.key, reservation.amount, self._clock()
        accounts = [self._open(place, _Account) for place, _ in reservation.accounts]
        expired = max(_drop_expired(account, now) for account in accounts)
        latest: list[str] = []
        if reservation.latest_key:
            latest = self._open(Place(reservation.latest_key, reservation.ttl), list[str])
        own = [key, *latest]
        balances = [_balance(account, reservation.today, without=own) for account in accounts]
        for account, balance, (_, ceilings) in zip(
            accounts, balances, reservation.accounts, strict=True
        ):
            taken = (balance.reserved, amount)
            for period, unit, limit in ceilings:
                if sum(getattr(each, unit) for each in (balance.spent(period), *taken)) > limit:
                    last = max((held.expires for held in account.held.values()), default=now)
                    return Reserved(False, balances, expired, last - now)
        for account in accounts:
            if latest and (held := account.held.get(latest[0])):
                expires = min(held.expires, now + SUPERSEDED_SECONDS)
                account.held[latest[0]] = held._replace(expires=expires)
            account.held[key] = _Held(reservation.owner, amount, now + reservation.ttl)
        latest[:] = [key]
        return Reserved(True, balances, expired)

    async def revise(self, reservation: Reservation) -> None:
        key = reservation.key
        for place, _ in reservation.accounts:
            held = self._open(place, _Account).held
            if key in held and held[key].owner == reservation.owner:
                held[key] = held[key]._replace(amount=reservation.amount)
                if not any(reservation.amount):
                    del held[key]

    async def settle(self, charge: Charge) -> list[Balance] | None:
        entry, figures = charge.entry, charge.figures
        receipts = self._open(entry.receipts, bytearray)
        if charge.receipt.encode() in receipts:
            return None
        accounts = [self._open(place, _Account) for place in entry.accounts]
        for account in accounts:
            account.held.pop(charge.reservation_key, None)
        if figures is None:
            return None
        receipts += charge.receipt.encode()
        del receipts[: -MAX_RECEIPTS * RECEIPT_LENGTH]
        for account in accounts:
            account.balance = _charged(account.balance.on(charge.today), figures, charge.today)
        for place, name in entry.rows:
            row: list[Any] = self._open(place, list)
            row[:] = name, Figures(*map(add, row[1], figures)) if row else figures
        spent = weight(accounts[0].balance.lifetime)
        self._rank(entry.ranking.key, entry.member, spent, entry.ranking.ttl)
        return [account.balance for account in accounts]

    async def balances(self, keys: Sequence[str]) -> list[Balance]:
        now, balances = self._clock(), []
        for key in keys:
            listed = self._registers.get(key.rpartition(":")[0], {})
            kept = listed.get(key) or self._lasting.get(key) or self._unlisted.get(key)
            account = kept.value if kept and kept.expires > now else _Account()
            balances.append(_balance(account, account.balance.as_of, without=()))
        return balances

    async def rows(self, register: str) -> list[tuple[str, Figures]]:
        now, shared = self._clock(), overflow_key(register)
        return [
            (OVERFLOW if key == shared else kept.value[0], kept.value[1])
            for key, kept in self._registers.get(register, {}).items()
            if kept.expires > now
        ]

    def _open(self, place: Place, new: Callable[[], T]) -> T:
        """What is kept at the place, or something new. Either way its lifetime starts again."""
        now, key = self._clock(), place.key
        if now >= self._next_sweep:
            self._sweep(now)
        table: dict[str, _Kept] = self._unlisted
        if place.register:
            table = self._registers.setdefault(place.register, {})
            shared = overflow_key(place.register)
            if key not in table and (
                len(table) - (shared in table) >= place.cap or self._is_full()
            ):
                key = shared
        elif place.ttl >= _LASTING_SECONDS:
            table = self._lasting
        kept = table.pop(key, None)
        value: T = kept.value if kept and kept.expires > now else new()
        table[key] = _Kept(value, now + place.ttl)
        if len(self._unlisted) > MAX_UNLISTED:
            self._unlisted.popitem(last=False)
        return value

    def _is_full(self) -> bool:
        return sum(map(len, self._registers.values())) >= MAX_LISTED

    def _sweep(self, now: float) -> None:
        """A register's members have one lifetime, so those that have expired are its first."""
        self._next_sweep = now + _SWEEP_SECONDS
        for name, table in list(self._registers.items()):
            while table and table[oldest := next(iter(table))].expires <= now:
                del table[oldest]
            if not table:
                del self._registers[name]


def _drop_expired(account: _Account, now: float) -> int:
    expired = [key for key, held in account.held.items() if held.expires <= now]
    for key in expired:
        del account.held[key]
    return len(expired)


def _balance(account: _Account, today: Today, *, without: Sequence[str]) -> Balance:
    others = [held.amount for key, held in account.held.items() if key not in without]
    reserved = Amount(sum(each.tokens for each in others), sum(each.usd for each in others))
    return account.balance.on(today)._replace(reserved=reserved)


def _charged(balance: Balance, figures: Figures, today: Today) -> Balance:
    """A charge that comes late is not added to a period that has begun since."""

    def plus(amount: Amount) -> Amount:
        return Amount(amount.tokens + figures.tokens, amount.usd + figures.usd)

    return Balance(
        as_of=balance.as_of,
        day=plus(balance.day) if today.day == balance.as_of.day else balance.day,
        month=plus(balance.month) if today.month == balance.as_of.month else balance.month,
        lifetime=Figures(*map(add, balance.lifetime, figures)),
    )
