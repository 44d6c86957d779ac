"""Why a budget does not allow a call, in words that the agent's user can act on."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from ctxbudget.core.spend.budgets import NS_PER_DAY, SpendBudget, Standing, Today, date_of
from ctxbudget.core.spend.figures import Amount


class Reason(StrEnum):
    SPENT = "spent"
    RESERVED = "reserved"  # it passes as the calls under way end
    UNPRICED = "unpriced"
    OUTAGE = "outage"


class Denial(NamedTuple):
    budget: SpendBudget
    reason: Reason
    resets_ns: int
    explanation: str


def for_want_of_room(
    standings: Sequence[Standing], need: Amount, today: Today, labels: Mapping[str, str]
) -> Denial | None:
    """Of the budgets that have no room, the one that will keep the call out longest."""
    full = [each for each in standings if not each.has_room_for(need)]
    if not full:
        return None
    spent = [each for each in full if not each.could_have_room_for(need)]
    worst = max(spent or full, key=lambda each: each.budget.resets_ns(today) or float("inf"))
    budget, resets_ns = worst.budget, worst.budget.resets_ns(today)
    text = f"The budget of {budget.name_in_call(labels)} has no room for this call"
    if need.tokens > 1:  # a call whose size is not known yet claims one token
        text += f", which may take {budget.say(budget.of(need))}"
    text += f": {budget.say(worst.spent)} spent"
    if not spent:
        text += f", and {budget.say(worst.reserved)} reserved for calls under way. Try again soon."
        return Denial(budget, Reason.RESERVED, resets_ns, text)
    if resets_ns:
        text += f". It resets on {date_of(resets_ns // NS_PER_DAY)} at 00:00 UTC."
    else:
        text += ". It does not reset."
    return Denial(budget, Reason.SPENT, resets_ns, text)


def for_want_of_price(budgets: Sequence[SpendBudget]) -> Denial | None:
    for budget in budgets:
        if budget.unit == "usd":
            text = (
                f"The budget of {budget.name} cannot count this call, as its model has no known "
                "price. Give the model a `price` in the tenant's config."
            )
            return Denial(budget, Reason.UNPRICED, 0, text)
    return None


def for_want_of_store(budgets: Sequence[SpendBudget]) -> Denial | None:
    for budget in budgets:
        if budget.refuse_in_outage:
            text = (
                f"The budget of {budget.name} cannot be checked, as the service's store is away, "
                "and is set to refuse calls then. Try again soon."
            )
            return Denial(budget, Reason.OUTAGE, 0, text)
    return None
