"""Writing a call into the ledger, once.

A charge carries a receipt, made from its call and the usage that was reported. The store keeps each
session's receipts in the same step as it adds the figures, so a charge may be repeated by anyone:
by the client, by another replica, or from the backlog here, where it waits if the store fails.

One ticket with two different usages is two calls, as when a broken stream is sent again. An error
with no usage and no output costs nothing. An answer with no usage costs our own count of its input
and of the output that arrived, unless its ticket has already been charged.
"""

import asyncio
import time
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from ctxbudget.core.spend.budgets import Balance, standing, today_at
from ctxbudget.core.spend.figures import Figures, figures_of_call
from ctxbudget.core.usage import Extras, Report, TokenUsage
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys
from ctxbudget.engine.spend import places
from ctxbudget.engine.spend.calls import BYTES_PER_TOKEN, Call
from ctxbudget.store.ledger import RECEIPT_LENGTH, Charge, Ledger
from ctxbudget.store.shards import Shards
from ctxbudget.tenants import Tenant

MAX_BACKLOG = 20_000
RETRY_SECONDS = 1.0
# A charge is given up before the receipt that would show it to be a repeat can expire.
BACKLOG_SECONDS = places.LEAST_RECEIPT_SECONDS - 60
_RETRIED_AT_ONCE = 200
_CALL_MARK_LENGTH = 7
_NO_EXTRAS = Extras()


class Bill(NamedTuple):
    tenant: Tenant
    call: Call
    charge: Charge
    made_ns: int


def bill_for(tenant: Tenant, call: Call, report: Report) -> Bill:
    """`report` is as the provider gave it. No reading that rests on our estimate is charged."""
    now_ns = time.time_ns()
    today, labels = today_at(now_ns), tuple(tenant.spend.kept(call.labels).items())
    entry = places.entry(
        places.terms_of(tenant),
        today.day,
        call.session_id,
        call.keys.member,
        call.model.name,
        call.purpose,
        labels,
    )
    receipt = places.digest(call.identity, length=_CALL_MARK_LENGTH)
    usage = report.usage
    if usage and (usage.prompt_tokens or usage.output_tokens):
        counts = (usage.prompt_tokens, usage.output_tokens)
        receipt += places.digest(counts, length=RECEIPT_LENGTH - _CALL_MARK_LENGTH)
        figures = _figures(tenant, call, report, now_ns)
    elif report.failure and not report.uncounted_bytes:
        figures = None
    else:
        figures = _figures(tenant, call, replace(report, extras=None), now_ns)
    return Bill(tenant, call, Charge(entry, today, receipt, figures, call.reservation_key), now_ns)


def _figures(tenant: Tenant, call: Call, report: Report, now_ns: int) -> Figures:
    billed, *_, service_tier, speed = report.extras or _NO_EXTRAS
    usage, estimate = billed or report.usage or TokenUsage(), 0
    if not usage.prompt_tokens:
        estimate = call.input_estimate
        usage = TokenUsage(estimate, 0, 0, usage.output_tokens, usage.reasoning_tokens)
    written = report.uncounted_bytes // BYTES_PER_TOKEN
    if report.unfinished:  # no report will tell of its output, and the budgets must hold
        written = call.output_limit or tenant.policy("").response_reserve_tokens
    if written > usage.output_tokens:
        estimate += written - usage.output_tokens
        usage = replace(usage, output_tokens=written)
    price = tenant.price(call.spelling, call.host, now_ns, service_tier, speed)
    usd = price.cost(usage, report.extras) if price else None
    return figures_of_call(usage, usd, call.purpose, estimated_tokens=estimate)


class Settlement:
    """The charge for one report. It is begun beside the session's write, to share a round trip."""

    def __init__(self, charges: "Charges", tenant: Tenant, call: Call, report: Report) -> None:
        self._charges, self._tenant, self._call, self._report = charges, tenant, call, report
        self._task: asyncio.Task[bool] | None = None

    def begin(self) -> "asyncio.Task[bool]":
        """Only the first call counts. The task says whether the store took the charge."""
        if self._task is None:
            bill = bill_for(self._tenant, self._call, self._report)
            self._task = self._charges.start(bill)
        return self._task


class Charges:
    def __init__(self, ledger: Ledger, shards: Shards, events: Events) -> None:
        self._ledger, self._shards, self._events = ledger, shards, events
        self._backlog: dict[tuple[str, str], Bill] = {}  # by session and receipt; oldest first
        self._under_way: set[asyncio.Task[bool]] = set()
        self._retrying: asyncio.Task[None] | None = None

    def start(self, bill: Bill) -> "asyncio.Task[bool]":
        self._under_way.add(task := asyncio.create_task(self._charge(bill)))
        task.add_done_callback(self._under_way.discard)
        return task

    async def _charge(self, bill: Bill) -> bool:
        """False if the store did not take the charge, which then waits in the backlog."""
        if bill.charge.figures is None:
            if bill.charge.reservation_key:
                await self._write(bill)  # if that fails, the reservation expires
            return True
        stored = False
        try:
            stored = await self._write(bill)
        finally:  # a caller who hangs up cancels the write, too
            if not stored:
                self._put_off(bill)
        return stored

    def fails_with_session(self, tenant: Tenant, keys: SessionKeys) -> bool:
        """Whether the ledger is on the session's own shard, as it is outside a Cluster."""
        return self._shards.are_same(places.ledger_key(tenant.name), keys.state_key)

    def _put_off(self, bill: Bill) -> None:
        name = (bill.call.keys.member, bill.charge.receipt)
        if len(self._backlog) >= MAX_BACKLOG and name not in self._backlog:
            self._events.reports_dropped(bill.tenant.name, 1, by="service")
            return
        self._backlog.setdefault(name, bill)
        if self._retrying is None:
            self._retrying = asyncio.create_task(self._keep_retrying())

    async def close(self) -> None:
        await asyncio.gather(*self._under_way, return_exceptions=True)
        if self._retrying:
            self._retrying.cancel()
            await asyncio.wait([self._retrying])
        await self._retry()
        for bill in self._backlog.values():
            self._events.reports_dropped(bill.tenant.name, 1, by="service")
        self._backlog.clear()

    async def _write(self, bill: Bill) -> bool:
        key = places.ledger_key(bill.tenant.name)
        return bool(await self._shards.attempt("write", key, partial(self._settle, bill)))

    async def _settle(self, bill: Bill) -> bool:
        balances = await self._ledger.settle(bill.charge)
        if balances and bill.charge.figures:
            self._announce(bill, bill.charge.figures, balances)
        return True

    def _announce(self, bill: Bill, figures: Figures, balances: list[Balance]) -> None:
        tenant, call = bill.tenant, bill.call
        self._events.charged(tenant.name, call.model, call.purpose, figures, balances[0].lifetime)
        if tenant.spend.budgets:
            labels = tenant.spend.kept(call.labels)
            by_per = dict(zip(places.scopes(labels), balances, strict=True))
            budgets = [budget for budget in tenant.spend.budgets if budget.per in by_per]
            standings = [standing(budget, by_per[budget.per]) for budget in budgets]
            self._events.budgets_seen(tenant.name, standings)

    async def _keep_retrying(self) -> None:
        try:
            while self._backlog:
                await asyncio.sleep(RETRY_SECONDS)
                await self._retry()
        finally:
            self._retrying = None

    async def _retry(self) -> None:
        """Go through the backlog once. A tenant whose shard still fails is left until next time."""
        too_old = time.time_ns() - BACKLOG_SECONDS * 10**9
        for name in [name for name, bill in self._backlog.items() if bill.made_ns < too_old]:
            self._events.reports_dropped(self._backlog.pop(name).tenant.name, 1, by="service")
        failing: set[str] = set()
        waiting = (
            each for each in list(self._backlog.items()) if each[1].tenant.name not in failing
        )
        while batch := list(islice(waiting, _RETRIED_AT_ONCE)):
            writes = (self._write(bill) for _, bill in batch)
            for (name, bill), written in zip(batch, await asyncio.gather(*writes), strict=True):
                if written:
                    self._backlog.pop(name, None)
                else:
                    failing.add(bill.tenant.name)
