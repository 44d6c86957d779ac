import click
from rich.text import Text

from ctxbudget.cli.display import (
    action_text,
    console,
    facts,
    json_option,
    occupancy,
    print_json,
    window_text,
    word,
)
from ctxbudget.cli.saved_request import SavedRequest, saved_request_options
from ctxbudget.formats import by_id
from ctxbudget.server import responses
from ctxbudget.v1 import budget_pb2 as pb


@click.command("estimate")
@saved_request_options
@json_option
def command(request: SavedRequest, as_json: bool) -> None:
    """Count a saved request body, and show the verdict on it.

    FILE is standard input when absent or "-".
    """
    decided = request.run(lambda engine: engine.decide(request.tenant, request.query))
    model, format_name = decided.model.name, by_id(decided.priced.prompt.format, "format").name
    response = responses.decide(decided, decided.verdict)
    if as_json:
        response.ClearField("ticket")
        print_json(response, model=model, format=format_name)
        return
    out, measurement = console(), response.measurement
    out.print(occupancy(measurement, response.budget, out.width))
    out.print()
    cause = f" ({word(pb.Cause, response.cause)})"
    rows: list[tuple[str, str | Text]] = [
        ("Model", f"{model}, read as {format_name}"),
        ("Tokens", f"{measurement.tokens:,}, at most {measurement.upper_bound:,}"),
        ("Window", window_text(response.budget)),
        ("Estimator", measurement.estimator),
        ("Verdict", Text.assemble(action_text(response.action), cause)),
        ("Reason", response.explanation),
    ]
    out.print(facts(rows + [("Warning", f"{w.code}: {w.message}") for w in measurement.warnings]))
