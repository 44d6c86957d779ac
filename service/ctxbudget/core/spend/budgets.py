"""Budgets, and how one stands against an account's balance.

Theory of operation. Every call is charged to a few accounts: its tenant's, its session's, and one
for each label that the config names. An account knows what it has spent today, this month and ever,
and what is reserved for calls under way. It knows no limit. A budget is a limit on one of those
figures, so it can be added, raised or removed at any time, and counts what was spent before.

Days and months are those of UTC.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from ctxbudget.core.spend.figures import Amount, Figures

TENANT, SESSION, LABEL = "tenant", "session", "label:"
NS_PER_DAY = 86_400 * 10**9
_EPOCH = date(1970, 1, 1)


class Period(StrEnum):
    DAY = "day"
    MONTH = "month"
    LIFETIME = "lifetime"


class Today(NamedTuple):
    """The present day and month, each as its first day's number since 1970."""

    day: int
    month: int


def date_of(day: int) -> date:
    return _EPOCH + timedelta(day)


def day_of(when: date) -> int:
    return (when - _EPOCH).days


def today_at(now_ns: int) -> Today:
    return _today(now_ns // NS_PER_DAY)


@lru_cache(maxsize=4)
def _today(day: int) -> Today:
    return Today(day, day_of(date_of(day).replace(day=1)))


class Balance(NamedTuple):
    """An account. It is stored as an array, so new fields go at the end."""

    as_of: Today = Today(0, 0)
    day: Amount = Amount()
    month: Amount = Amount()
    lifetime: Figures = Figures()
    reserved: Amount = Amount()

    def on(self, today: Today) -> "Balance":
        """The balance with the periods that have ended since it was written started afresh."""
        if today <= self.as_of:
            return self
        month = self.month if today.month == self.as_of.month else Amount()
        return self._replace(as_of=today, day=Amount(), month=month)

    def spent(self, period: Period) -> Amount:
        if period is Period.LIFETIME:
            return Amount(self.lifetime.tokens, self.lifetime.usd)
        return self.day if period is Period.DAY else self.month


# Compared by identity, which is quick: it is a key of caches that every call looks in.
@dataclass(frozen=True, slots=True, eq=False)
class SpendBudget:
    per: str  # TENANT, SESSION, or LABEL and a label's name
    period: Period
    unit: Literal["tokens", "usd"]
    limit: float
    warn_only: bool = False
    refuse_in_outage: bool = False

    @property
    def label(self) -> str | None:
        return self.per.removeprefix(LABEL) if self.per.startswith(LABEL) else None

    @property
    def name(self) -> str:
        """Such as "50,000,000 tokens a day for the tenant"."""
        whom = "the tenant" if self.per == TENANT else f"each {self.label or SESSION}"
        return self._name_for(whom)

    def name_in_call(self, labels: Mapping[str, str]) -> str:
        """Such as "$5.00 for user 'ann'". The value is a caller's, so it is quoted and escaped."""
        if self.label and self.label in labels:
            return self._name_for(f"{self.label} {labels[self.label]!r}")
        return self.name

    def _name_for(self, whom: str) -> str:
        period = "" if self.period is Period.LIFETIME else f" a {self.period}"
        return f"{self.say(self.limit)}{period} for {whom}"

    def of(self, amount: Amount) -> float:
        return amount.usd if self.unit == "usd" else amount.tokens

    def say(self, quantity: float) -> str:
        return dollars(quantity) if self.unit == "usd" else f"{quantity:,.0f} tokens"

    def resets_ns(self, today: Today) -> int:
        """0 for a budget that never resets."""
        if self.period is Period.LIFETIME:
            return 0
        if self.period is Period.DAY:
            return (today.day + 1) * NS_PER_DAY
        return _today(today.month + 31).month * NS_PER_DAY


def dollars(usd: float) -> str:
    """Cents, or two digits that mean something where the sum is smaller."""
    if usd >= 0.1 or usd == 0:
        return f"${usd:,.2f}"
    places = 3
    while usd < 10 ** (1 - places) and places < 9:
        places += 1
    return f"${usd:.{places}f}"


class Standing(NamedTuple):
    """One budget beside one account, in the budget's unit."""

    budget: SpendBudget
    spent: float
    reserved: float  # for other calls

    @property
    def used(self) -> float:
        return self.spent / self.budget.limit if self.budget.limit else 1.0

    def has_room_for(self, amount: Amount) -> bool:
        return self.spent + self.reserved + self.budget.of(amount) <= self.budget.limit

    def could_have_room_for(self, amount: Amount) -> bool:
        """Whether it may, once the calls under way have ended."""
        return self.spent + self.budget.of(amount) <= self.budget.limit


def standing(budget: SpendBudget, balance: Balance) -> Standing:
    return Standing(budget, budget.of(balance.spent(budget.period)), budget.of(balance.reserved))
