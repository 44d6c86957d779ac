import click
from rich.table import Table
from rich.text import Text

from ctxbudget.cli.display import (
    action_text,
    age,
    console,
    facts,
    json_option,
    occupancy,
    print_json,
    printable,
    usd_text,
    window_text,
    word,
)
from ctxbudget.cli.remote import Remote, remote_options
from ctxbudget.v1 import budget_pb2 as pb

Row = tuple[str, str | Text]


@click.command("inspect")
@click.argument("session")
@click.option("--tenant", default="", help="Whose session it is, with an operator key.")
@json_option
@remote_options
def command(remote: Remote, session: str, tenant: str, as_json: bool) -> None:
    """Show what fills SESSION's window, why it got its last verdict, and what led there."""
    with remote.caller() as rpc:
        found = rpc("Inspect")(pb.InspectRequest(session_id=session, tenant=tenant))
    if as_json:
        print_json(found)
        return
    out, last = console(), found.last_decision
    rows: list[Row] = [("Session", session)]
    if found.HasField("last_decision"):
        out.print(occupancy(last.measurement, last.budget, out.width))
        out.print()
        rows += _decision(last)
    fitted = age(found.last_fitted_at_unix_ms)
    rows += [("Fitted", f"{each.explanation} ({fitted} ago)") for each in found.last_remedies]
    out.print(facts(rows + _remembered(found) + _spent(found) + _learned(found)))
    if found.timeline:
        out.print()
        out.print("Timeline", style="bold")
        out.print(_timeline(found))


def _remembered(found: pb.InspectResponse) -> list[Row]:
    if not found.HasField("remembered"):
        return []
    kept = found.remembered
    takes = (
        f"{kept.user_words_tokens:,} tokens of the user's words, {kept.plans_tokens:,} of plans "
        f"and skills, {kept.names_tokens:,} of names, {kept.recalled_tokens:,} recalled"
    )
    rows: list[Row] = [("Remembered", takes)]
    if kept.recalls:
        rows.append(("Recalls", f"{kept.recalls_found:,} of {kept.recalls:,} found something"))
    return rows


def _spent(found: pb.InspectResponse) -> list[Row]:
    spend = found.spend
    if not spend.calls:
        return []
    rows: list[Row] = [("Spent", f"{_calls(spend.calls, spend.tokens)}, {usd_text(spend)}")]
    if spend.summary_calls:
        rows.append(("Summaries", f"of that, {_calls(spend.summary_calls, spend.summary_tokens)}"))
    return rows


def _calls(calls: int, tokens: int) -> str:
    return f"{tokens:,} tokens in {calls:,} call{'' if calls == 1 else 's'}"


def _timeline(found: pb.InspectResponse) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right", no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for event in found.timeline:
        kind = printable(event.kind.replace("_", " "))
        table.add_row(
            f"{age(event.at_unix_ms)} ago", Text(kind), Text(printable(event.explanation))
        )
    return table


def _decision(last: pb.Decision) -> list[Row]:
    measurement = last.measurement
    source = word(pb.Source, measurement.source)
    if measurement.anchor_rejection:
        source += f": {word(pb.AnchorRejection, measurement.anchor_rejection)}"
    verdict = action_text(last.action)
    verdict = Text.assemble(
        verdict, f" ({word(pb.Cause, last.cause)}), {age(last.decided_at_unix_ms)} ago"
    )
    rows: list[Row] = [
        ("Model", f"{last.model}, generation {last.generation}, policy {last.policy}"),
        ("Window", window_text(last.budget)),
        ("Formula", last.formula),
        ("Count", f"{measurement.tokens:,}, at most {measurement.upper_bound:,} ({source})"),
        ("Decision", verdict),
        ("Reason", printable(last.explanation)),
    ]
    labels = ", ".join(f"{name}={value}" for name, value in sorted(last.labels.items()))
    return [("Labels", labels), *rows] if labels else rows


def _learned(found: pb.InspectResponse) -> list[Row]:
    rows: list[Row] = [
        (
            "Anchor",
            f"{anchor.prompt_tokens:,} at local {anchor.local_tokens:,}: {anchor.model}, "
            f"gen. {anchor.generation}, {age(anchor.issued_at_unix_ms)} ago",
        )
        for anchor in found.anchors
    ] or [("Anchor", "none")]
    for ratio in found.learned_ratios:
        text = f"{ratio.ratio:.3f} with {ratio.hidden_tokens:,} hidden: {ratio.model}"
        rows.append(("Ratio", f"{text}, {word(pb.Scope, ratio.scope)}"))
    for limit in found.learned_limits:
        rows += [("Limit", _limit(limit)), ("", _evidence(limit))]
    return rows


def _limit(limit: pb.LearnedLimit) -> str:
    where = printable(f"{limit.model} at {limit.host}" if limit.host else limit.model)
    return (
        f"{word(pb.LimitKind, limit.kind)} {limit.limit:,}: {where} declared as "
        f"{limit.declared_window:,}, {word(pb.Scope, limit.scope)}"
    )


def _evidence(limit: pb.LearnedLimit) -> str:
    if not limit.basis:
        return "this server gives no evidence"
    parts = [f"{word(pb.LimitBasis, limit.basis)} {age(limit.learned_at_unix_ms)} ago"]
    if limit.largest_accepted:
        parts.append(f"accepted {limit.largest_accepted:,}")
    if limit.smallest_refused:
        parts.append(f"refused {limit.smallest_refused:,}")
    parts.append("met once" if limit.refusals == 1 else f"met {limit.refusals:,} times")
    if limit.lifts_after_calls:
        parts.append(f"lifted after {limit.lifts_after_calls:,} more calls")
    return ", ".join(parts)
