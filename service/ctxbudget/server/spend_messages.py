"""The ledger's and the budgets' answers into protobuf."""

import time
from collections.abc import Sequence

from ctxbudget.core.spend.budgets import Standing, today_at
from ctxbudget.core.spend.denials import Denial, Reason
from ctxbudget.core.spend.figures import Figures
from ctxbudget.engine.spend.calls import UncheckedCall
from ctxbudget.engine.spend.statements import SpendQuery, Statement
from ctxbudget.formats.error_bodies import PAYMENT_REQUIRED, payment_required
from ctxbudget.v1 import budget_pb2 as pb

NS_PER_MS = 10**6
# Far below a token's price, and above the error of adding binary fractions.
_PLACES = 12
_MOST = 2**64 - 1


def query(request: pb.GetSpendRequest) -> SpendQuery:
    return SpendQuery(
        list(request.group_by), request.since, request.until, dict(request.where), request.limit
    )


def unchecked_call(sent: pb.UncheckedCall) -> UncheckedCall:
    return UncheckedCall(sent.id, sent.model, sent.host, dict(sent.labels), sent.text_bytes)


def spend(figures: Figures) -> pb.Spend:
    fields = {
        name: round(figure, _PLACES) if name.endswith("usd") else min(figure, _MOST)
        for name, figure in figures._asdict().items()
    }
    if 0 < figures.tokens == figures.unpriced_tokens:
        del fields["usd"]
    return pb.Spend(**fields)


def statement(
    group_by: Sequence[str], found: Statement, standings: dict[str, list[Standing]]
) -> pb.GetSpendResponse:
    """`standings` are by tenant."""
    response = pb.GetSpendResponse(
        total=spend(found.total),
        rows_left_out=found.rows_left_out,
        since=found.since.isoformat(),
        until=found.until.isoformat(),
    )
    for (values, overflow), figures in found.rows:
        group = dict(zip(group_by, values, strict=True))
        response.rows.add(group=group, spend=spend(figures), overflow=overflow)
    today = today_at(time.time_ns())
    for tenant, own in standings.items():
        for budget, spent, _ in own:
            response.budgets.add(
                tenant=tenant,
                budget=budget.name,
                resets_at_unix_ms=budget.resets_ns(today) // NS_PER_MS,
                limit=budget.limit,
                spent=round(spent, _PLACES),
                warn_only=budget.warn_only,
            )
    return response


def refusal(denial: Denial, format: int) -> pb.BudgetRefusal:
    body = payment_required(format, f"ctxbudget: {denial.explanation}")
    return pb.BudgetRefusal(
        budget=denial.budget.name,
        resets_at_unix_ms=denial.resets_ns // NS_PER_MS,
        error=pb.ProviderError(status=PAYMENT_REQUIRED, body=body),
        temporary=denial.reason in (Reason.RESERVED, Reason.OUTAGE),
    )
