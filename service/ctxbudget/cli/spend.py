import csv
import io
import json
from datetime import UTC, date, datetime, timedelta
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ctxbudget.cli.display import console, json_option, printable, usd_text
from ctxbudget.cli.remote import Remote, remote_options
from ctxbudget.v1 import budget_pb2 as pb

FIGURES = [field.name for field in pb.Spend.DESCRIPTOR.fields]
# A spreadsheet runs a cell that begins with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")
_DATE = click.DateTime(["%Y-%m-%d"])


@click.command("spend")
@click.option(
    "--by",
    "groupings",
    multiple=True,
    metavar="WHAT",
    help="tenant, model, session, day, month, purpose or label:NAME; repeat it, or use commas.  "
    "[default: tenant,model]",
)
@click.option(
    "--period",
    type=click.Choice(["today", "yesterday", "week", "month", "last-month", "all"]),
    help="In UTC. A week is the last seven days.  [default: all that is kept]",
)
@click.option("--since", type=_DATE, metavar="YYYY-MM-DD", help="The first day.")
@click.option("--until", type=_DATE, metavar="YYYY-MM-DD", help="The last day.")
@click.option("--tenant", default="", help="Only this tenant, with an operator or admin key.")
@click.option("--session", help="Only this session.")
@click.option("--model", help="Only this model, named as in the table.")
@click.option("--label", "labels", multiple=True, metavar="NAME=VALUE", help="Only these calls.")
@click.option("--limit", default=1000, show_default=True, type=click.IntRange(1, 10_000))
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in UTF-8.")
@json_option
@remote_options
def command(
    remote: Remote,
    groupings: tuple[str, ...],
    period: str | None,
    since: datetime | None,
    until: datetime | None,
    tenant: str,
    session: str | None,
    model: str | None,
    labels: tuple[str, ...],
    limit: int,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show the tokens and dollars that were spent."""
    if as_csv and as_json:
        raise click.UsageError("--csv and --json exclude each other")
    if period and (since or until):
        raise click.UsageError("--period excludes --since and --until")
    if not all("=" in label for label in labels):
        raise click.BadParameter("use NAME=VALUE", param_hint="--label")
    group_by = [name.strip() for each in groupings or ["tenant,model"] for name in each.split(",")]
    where = dict(f"label:{label}".split("=", 1) for label in labels)
    where |= {name: value for name, value in (("session", session), ("model", model)) if value}
    first, last = _days(period) if period else (since, until)
    request = pb.GetSpendRequest(
        tenant=tenant,
        group_by=group_by,
        since=first.isoformat()[:10] if first else "",
        until=last.isoformat()[:10] if last else "",
        where=where,
        limit=limit,
    )
    with remote.caller() as rpc:
        found = rpc("GetSpend")(request)
    if as_json:
        click.echo(json.dumps(_as_json(found, group_by)))
        return
    if as_csv:
        click.echo(_as_csv(found, group_by).encode(), nl=False)
    else:
        _print_table(console(), found, group_by, is_filtered=bool(where))
    for note in _notes(request, found):
        click.echo(note, err=True)


def _days(period: str) -> tuple[date | None, date | None]:
    today = datetime.now(UTC).date()
    end_of_last_month = today.replace(day=1) - timedelta(1)
    return {
        "today": (today, today),
        "yesterday": (today - timedelta(1), today - timedelta(1)),
        "week": (today - timedelta(6), today),
        "month": (today.replace(day=1), today),
        "last-month": (end_of_last_month.replace(day=1), end_of_last_month),
        "all": (None, None),
    }[period]


def _notes(request: pb.GetSpendRequest, found: pb.GetSpendResponse) -> list[str]:
    """What the figures leave out."""
    notes = []
    if request.since and found.since > request.since:
        notes.append(f"These rows are kept only since {found.since}.")
    if found.rows_left_out:
        notes.append(f"{found.rows_left_out:,} more rows are past --limit.")
    if any(row.overflow for row in found.rows):
        notes.append("An overflow row holds the calls that came after a day's rows had run out.")
        if request.where:
            notes.append("Whether they match is not known, so the total leaves them out.")
    if found.total.unpriced_tokens:
        notes.append(
            f"The dollars leave out {found.total.unpriced_tokens:,} tokens of models with no known "
            "price. Give those a `price` in the config."
        )
    return notes


def _figures(spend: pb.Spend) -> dict[str, Any]:
    """Counts stay numbers, which protobuf's own JSON would make strings."""
    figures = {name: getattr(spend, name) for name in FIGURES}
    return figures if spend.HasField("usd") else figures | {"usd": None}


def _row(row: pb.SpendRow, group_by: list[str]) -> dict[str, Any]:
    group = {name: row.group[name] for name in group_by}
    return group | _figures(row.spend) | {"overflow": row.overflow}


def _as_json(found: pb.GetSpendResponse, group_by: list[str]) -> dict[str, Any]:
    budget_fields = [field.name for field in pb.BudgetStanding.DESCRIPTOR.fields]
    return {
        "rows": [_row(row, group_by) for row in found.rows],
        "total": _figures(found.total),
        "rows_left_out": found.rows_left_out,
        "since": found.since,
        "until": found.until,
        "budgets": [
            {name: getattr(each, name) for name in budget_fields} for each in found.budgets
        ],
    }


def _as_csv(found: pb.GetSpendResponse, group_by: list[str]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(map(_cell, [*group_by, *FIGURES, "overflow"]))
    writer.writerows(map(_cell, _row(row, group_by).values()) for row in found.rows)
    return out.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return value


def _print_table(
    out: Console, found: pb.GetSpendResponse, group_by: list[str], *, is_filtered: bool
) -> None:
    days = found.since if found.since == found.until else f"{found.since} to {found.until}"
    if found.rows:
        out.print(f"{days}, UTC")
        out.print(_table(found, group_by, is_filtered=is_filtered))
    else:
        out.print(f"Nothing was spent: {days}, UTC.")
    for each in found.budgets:
        used = f"{each.spent / each.limit:.0%}" if each.limit else "all"
        kind = ", which only warns" if each.warn_only else ""
        out.print(printable(f"{each.tenant}: {used} used of {each.budget}{kind}"))


def _table(found: pb.GetSpendResponse, group_by: list[str], *, is_filtered: bool) -> Table:
    names = [Text(printable(name.removeprefix("label:").capitalize())) for name in group_by]
    headings = ("Calls", "Tokens", "Cached", "Output", "Summaries", "Cost")
    table = Table(
        *(Column(name, overflow="fold") for name in names),
        *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        box=None,
        pad_edge=False,
    )

    def add(row: pb.SpendRow) -> None:
        absent = "(overflow)" if row.overflow else "(none)"
        values = (row.group[name] for name in group_by)
        cells = [Text(printable(value)) if value else Text(absent, "dim") for value in values]
        table.add_row(*cells, *_cells(row.spend))

    # What the total leaves out stands below it.
    apart = [row for row in found.rows if is_filtered and row.overflow]
    for row in found.rows:
        if not (is_filtered and row.overflow):
            add(row)
    if len(found.rows) > 1 or found.rows_left_out or apart:
        table.add_row("Total", *[""] * (len(names) - 1), *_cells(found.total), style="bold")
    for row in apart:
        add(row)
    return table


def _cells(spend: pb.Spend) -> list[str]:
    input_tokens = spend.tokens - spend.output_tokens
    return [
        f"{spend.calls:,}",
        f"{spend.tokens:,}",
        f"{spend.cache_read_tokens / input_tokens:.0%}" if input_tokens else "",
        f"{spend.output_tokens:,}",
        f"{spend.summary_tokens:,}",
        usd_text(spend),
    ]
