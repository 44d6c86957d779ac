import time
from contextlib import suppress

import click
import grpc
from rich.console import RenderableType
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from ctxbudget.cli.display import (
    action_text,
    age,
    console,
    drawn,
    json_option,
    print_json,
    printable,
    usd_text,
)
from ctxbudget.cli.remote import Remote, remote_options
from ctxbudget.v1 import budget_pb2 as pb

GAUGE_WIDTH = 8


@click.command("top")
@click.option(
    "--by",
    "ranking",
    default="pressure",
    show_default=True,
    type=click.Choice(["pressure", "spend"]),
    help="By spend, an operator or admin key that names no tenant sees all.",
)
@click.option("--limit", default=20, show_default=True, type=click.IntRange(1, 500))
@click.option("--label", "labels", multiple=True, metavar="NAME=VALUE", help="Only these sessions.")
@click.option("--tenant", default="", help="Whose sessions, with an operator or admin key.")
@click.option("--interval", default=2.0, show_default=True, type=click.FloatRange(0.1, 3600))
@click.option("--once", is_flag=True, help="Print once, as when piped or with --json.")
@json_option
@remote_options
def command(
    remote: Remote,
    ranking: str,
    limit: int,
    labels: tuple[str, ...],
    tenant: str,
    interval: float,
    once: bool,
    as_json: bool,
) -> None:
    """Watch the sessions under most pressure, or those that have spent most."""
    if not all("=" in label for label in labels):
        raise click.BadParameter("use NAME=VALUE", param_hint="--label")
    wanted = dict(label.split("=", 1) for label in labels)
    by_spend = ranking == "spend"
    request = pb.ListSessionsRequest(limit=limit, labels=wanted, tenant=tenant, by_spend=by_spend)
    out = console()
    with remote.caller() as rpc:
        listed = rpc("ListSessions")(request)
        if as_json:
            print_json(listed)
        elif once or not out.is_terminal:
            out.print(_table(listed))
        else:
            with suppress(KeyboardInterrupt), Live(console=out, auto_refresh=False) as live:
                view = _table(listed)
                while True:
                    live.update(view, refresh=True)
                    time.sleep(interval)
                    try:
                        view = _table(rpc("ListSessions")(request))
                    except grpc.RpcError as error:
                        view = Text(f"{error.code().name}; trying again every {interval:g} s")


def _table(listed: pb.ListSessionsResponse) -> RenderableType:
    if not listed.sessions:
        return Text("No live sessions.")
    return _by_spend(listed) if listed.sessions[0].HasField("spend") else _by_pressure(listed)


def _empty_table(*columns: Column) -> Table:
    return Table(
        Column("Session", ratio=1, no_wrap=True),
        Column("Model", ratio=1, no_wrap=True),
        *columns,
        Column("Decision", no_wrap=True),
        Column("Age", justify="right"),
        box=None,
        expand=True,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )


def _add_row(table: Table, session: pb.SessionSummary, *cells: RenderableType) -> None:
    names = (Text(printable(session.session_id)), Text(printable(session.model)))
    table.add_row(*names, *cells, action_text(session.action), age(session.decided_at_unix_ms))


def _by_spend(listed: pb.ListSessionsResponse) -> Table:
    figures = (Column(heading, justify="right") for heading in ("Calls", "Spent", "Cost"))
    table = _empty_table(Column("Tenant", no_wrap=True, max_width=16), *figures)
    for each in listed.sessions:
        spend, tenant = each.spend, Text(printable(each.tenant))
        _add_row(table, each, tenant, f"{spend.calls:,}", f"{spend.tokens:,}", usd_text(spend))
    return table


def _by_pressure(listed: pb.ListSessionsResponse) -> Table:
    table = _empty_table(
        Column("Tokens", justify="right"),
        Column("Used", justify="right"),
        Column("Pressure", no_wrap=True),
    )
    for each in listed.sessions:
        filled = min(GAUGE_WIDTH, round(each.pressure * GAUGE_WIDTH))
        colour = "red" if each.pressure >= 1 else "yellow" if each.pressure >= 0.8 else "green"
        gauge = Text(drawn(f"{'█' * filled:·<{GAUGE_WIDTH}} {each.pressure:.2f}"), colour)
        _add_row(table, each, f"{each.tokens:,}", f"{each.occupancy:.0%}", gauge)
    return table
