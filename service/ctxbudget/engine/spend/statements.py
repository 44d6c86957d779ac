"""Reading the ledger: GetSpend, a session's total, and the sessions that have spent most."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from operator import add
from typing import NamedTuple

import msgspec

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.spend.budgets import (
    LABEL,
    TENANT,
    Standing,
    date_of,
    day_of,
    standing,
    today_at,
)
from ctxbudget.core.spend.figures import Figures, total, weight
from ctxbudget.core.spend.settings import dimension
from ctxbudget.engine import names
from ctxbudget.engine.spend import places
from ctxbudget.store.ledger import OVERFLOW, Ledger
from ctxbudget.store.shards import Shards
from ctxbudget.tenants import Tenant

DEFAULT_ROWS = 1_000
MAX_ROWS = 10_000
DIMENSIONS = ("tenant", "model", "session", "day", "month", "purpose")
# All that is known of the calls in an overflow row.
_KNOWN_OF_ALL = {"tenant", "day", "month"}
_DAYS_AT_ONCE = 16
_ROWS_PER_TURN = 500
_decode_name = msgspec.json.Decoder(places.RowName).decode


class SpendQuery(NamedTuple):
    """The fields mean what they do in GetSpendRequest."""

    group_by: Sequence[str] = ()
    since: str = ""
    until: str = ""
    where: Mapping[str, str] = {}
    limit: int = 0


class Group(NamedTuple):
    values: tuple[str, ...]  # one for each of `group_by`
    overflow: bool


class Statement(NamedTuple):
    rows: list[tuple[Group, Figures]]
    total: Figures  # of the calls that are known to match
    rows_left_out: int
    since: date
    until: date


class Statements:
    """Methods raise StoreUnavailableError while the store is away, unless they say otherwise."""

    def __init__(self, ledger: Ledger, shards: Shards) -> None:
        self._ledger, self._shards = ledger, shards

    async def statement(self, tenants: Sequence[Tenant], query: SpendQuery) -> Statement:
        query = _as_kept(query)
        _check(tenants, query)
        by_session = "session" in query.group_by or "session" in query.where
        today = today_at(time.time_ns()).day
        until = min(_day("until", query.until, today), today)
        asked_since = _day("since", query.since, 0)
        if query.until and asked_since > _day("until", query.until, today):
            raise InvalidInputError("since", "is after until")

        sums: dict[Group, Figures] = {}
        firsts = []
        for tenant in tenants:
            kept = tenant.spend.ledger.session_days if by_session else tenant.spend.ledger.days
            firsts.append(max(asked_since, today - kept + 1))
            own = _in_terms_of(tenant, query)
            for start in range(firsts[-1], until + 1, _DAYS_AT_ONCE):
                days = range(start, min(start + _DAYS_AT_ONCE, until + 1))
                found = await asyncio.gather(*(self._rows(tenant, day, by_session) for day in days))
                for day, rows in zip(days, found, strict=True):
                    await _add_up(sums, own, tenant.name, date_of(day).isoformat(), rows)

        dated = [at for at, name in enumerate(query.group_by) if name in ("day", "month")]
        ordered = sorted(
            sums.items(),
            key=lambda row: ([row[0].values[at] for at in dated], -weight(row[1]), -row[1].tokens),
        )
        limit = query.limit or DEFAULT_ROWS
        since = date_of(min(firsts, default=until))
        left_out = max(0, len(ordered) - limit)
        all_match = _KNOWN_OF_ALL.issuperset(query.where)
        matching = (figures for group, figures in ordered if all_match or not group.overflow)
        return Statement(ordered[:limit], total(matching), left_out, since, date_of(until))

    async def standings(self, tenant: Tenant) -> list[Standing]:
        """Of the budgets that are for the tenant as a whole."""
        budgets = [budget for budget in tenant.spend.budgets if budget.per == TENANT]
        if not budgets:
            return []
        key = places.tenant_account_key(tenant.name)
        [balance] = await self._shards.require("read", key, self._ledger.balances([key]))
        return [standing(budget, balance.on(today_at(time.time_ns()))) for budget in budgets]

    async def of_sessions(self, tenant: Tenant, members: Sequence[str]) -> list[Figures]:
        """What each has spent. All have spent nothing while the ledger cannot be reached."""
        keys = [places.session_account_key(tenant.name, member) for member in members]
        read = partial(self._ledger.balances, keys)
        balances = await self._shards.attempt("read", places.ledger_key(tenant.name), read)
        return [each.lifetime for each in balances] if balances else [Figures()] * len(members)

    async def _rows(self, tenant: Tenant, day: int, by_session: bool) -> list[tuple[str, Figures]]:
        register = places.day_register(tenant.name, day, by_session=by_session)
        return await self._shards.require("read", register, self._ledger.rows(register))


def _as_kept(query: SpendQuery) -> SpendQuery:
    """Names and values are asked for as a call gave them, and kept in one spelling and length."""
    where = {}
    for spelling, value in query.where.items():
        name = dimension(spelling)
        shorten = names.value_within_limits if name.startswith(LABEL) else names.id_within_limits
        where[name] = shorten(value)
    return query._replace(group_by=[dimension(each) for each in query.group_by], where=where)


def _in_terms_of(tenant: Tenant, query: SpendQuery) -> SpendQuery:
    if not (spelling := query.where.get("model")):
        return query
    return query._replace(where={**query.where, "model": tenant.model(spelling).name})


async def _add_up(
    sums: dict[Group, Figures],
    query: SpendQuery,
    tenant: str,
    day: str,
    rows: list[tuple[str, Figures]],
) -> None:
    is_detailed = not _KNOWN_OF_ALL.issuperset([*query.group_by, *query.where])
    for count, (text, figures) in enumerate(rows, 1):
        if not count % _ROWS_PER_TURN:
            await asyncio.sleep(0)
        values = {"tenant": tenant, "day": day, "month": day[:7]}
        if text != OVERFLOW:
            name = _decode_name(text)
            values |= {"model": name.model, "purpose": name.purpose, "session": name.session}
            values |= {LABEL + label: value for label, value in name.labels.items()}
        overflow = text == OVERFLOW and is_detailed
        # An overflow row may hold calls that match, so it is shown, apart from those that do.
        asked = (each for each in query.where.items() if each[0] in values or not overflow)
        if all(values.get(dimension, "") == wanted for dimension, wanted in asked):
            group = Group(tuple(values.get(each, "") for each in query.group_by), overflow)
            sums[group] = Figures(*map(add, sums[group], figures)) if group in sums else figures


def _check(tenants: Sequence[Tenant], query: SpendQuery) -> None:
    if query.limit > MAX_ROWS:
        raise InvalidInputError("limit", f"above the limit of {MAX_ROWS:,}")
    labels = sorted({LABEL + name for tenant in tenants for name in tenant.spend.labels})
    known = [*DIMENSIONS, *labels]
    for field, asked in (("group_by", query.group_by), ("where", query.where)):
        if len(asked) > len(known) or len(set(asked)) < len(asked):
            raise InvalidInputError(field, "names something twice")
        for name in asked:
            if name.startswith(LABEL) and name not in known:
                cause = "is not kept; list it under `ledger.labels` in the tenant's config"
                raise InvalidInputError(field, f"{name[:64]!r} {cause}")
            if name not in known:
                raise InvalidInputError(field, f"{name[:64]!r} is none of {', '.join(known)}")


def _day(field: str, text: str, default: int) -> int:
    try:
        return day_of(date.fromisoformat(text)) if text else default
    except ValueError:
        raise InvalidInputError(field, "not a date such as 2026-03-31") from None
