"""What the commands print alike. Callers' text is shown as text: no markup, no escape codes."""

import json
import time
from collections.abc import Iterable
from typing import Any

import click
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ctxbudget.core.spend.budgets import dollars
from ctxbudget.v1 import budget_pb2 as pb

BAR_WIDTH = 72
# Each part has a glyph as well as a colour, so that the bar reads without colour.
PARTS = {
    "system": ("█", "blue"),
    "tool_schemas": ("▓", "magenta"),
    "conversation": ("▒", "green"),
    "tool_traffic": ("░", "yellow"),
    "media": ("▚", "cyan"),
}
_PLAIN_GLYPHS = str.maketrans("█▓▒░▚·", "#%=-*.")
ACTION_STYLES = {
    pb.ACTION_CONTINUE: "green",
    pb.ACTION_REDUCE_OUTPUT: "yellow",
    pb.ACTION_COMPACT: "bold yellow",
    pb.ACTION_CANNOT_FIT: "bold red",
    pb.ACTION_OVER_BUDGET: "bold red",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def console(*, stderr: bool = False) -> Console:
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr)


def drawn(glyphs: str) -> str:
    """In ASCII, where standard output is not Unicode."""
    return glyphs if console().encoding.startswith("utf") else glyphs.translate(_PLAIN_GLYPHS)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def failure(error: object) -> click.ClickException:
    return click.ClickException(printable(str(error)))


def word(enum: Any, number: int) -> str:
    """An enum value without its prefix: ACTION_CANNOT_FIT is "cannot fit"."""
    if number not in enum.values():
        return str(number)
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return str(enum.Name(number).removeprefix(prefix).lower().replace("_", " "))


def action_text(action: pb.Action.ValueType) -> Text:
    return Text(word(pb.Action, action), ACTION_STYLES.get(action, ""))


def age(unix_ms: int) -> str:
    seconds = max(0, round(time.time() - unix_ms / 1000))
    for unit, size in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def usd_text(spend: pb.Spend) -> str:
    """A sum that leaves out a model with no price is marked as a least one."""
    if not spend.HasField("usd"):
        return "no price"
    return dollars(spend.usd) + ("+" if spend.unpriced_tokens else "")


def print_json(message: Message, **more: object) -> None:
    fields = MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    click.echo(json.dumps(more | fields))


def facts(rows: Iterable[tuple[str, str | Text]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(name, value if isinstance(value, Text) else Text(printable(value)))
    return table


def occupancy(measurement: pb.Measurement, budget: pb.Budget, width: int) -> RenderableType:
    """A bar of the window by partition, the compaction line under it, and the parts."""
    width = min(BAR_WIDTH, width - 2)
    scale = width / max(budget.context_window, measurement.tokens)
    bar, total = Text("["), 0
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right", "right"):
        table.add_column(justify=justify)
    for name, (glyph, colour) in PARTS.items():
        tokens = getattr(measurement.breakdown, name)
        total += tokens
        bar.append(drawn(glyph) * (round(total * scale) + 1 - len(bar)), colour)
        label = Text.assemble((drawn(glyph), colour), " ", name.replace("_", " "))
        table.add_row(label, f"{tokens:,}", f"{tokens / budget.context_window:.1%}")
    bar.append(drawn("·") * (width + 1 - len(bar)), "dim")
    bar.append("]")
    table.add_row("  total", f"{total:,}", f"{budget.occupancy:.1%}", style="bold")
    at, caption = round(budget.compact_at * scale), f"compact at {budget.compact_at:,}"
    marker = f"{caption} ^".rjust(at + 1) if at > len(caption) else " " * at + f"^ {caption}"
    return Group(bar, Text(marker, "dim"), table)


def window_text(budget: pb.Budget) -> str:
    text = (
        f"{budget.context_window:,} ({word(pb.WindowSource, budget.window_source)}), "
        f"hard limit {budget.hard_limit:,}, pressure {budget.pressure:.2f}"
    )
    over = ", ".join(word(pb.Partition, each) for each in budget.over_budget)
    return f"{text}; over budget: {over}" if over else text
