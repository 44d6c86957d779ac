import json

import click
from google.protobuf.json_format import MessageToDict

from ctxbudget.cli.display import failure, json_option
from ctxbudget.cli.saved_request import SavedRequest, saved_request_options
from ctxbudget.engine import ProviderRequest
from ctxbudget.engine.fitting.messages import FitOptions, FitStatus
from ctxbudget.server import fit_messages


@click.command("fit")
@saved_request_options
@json_option
def command(request: SavedRequest, as_json: bool) -> None:
    """Print a saved request body, rewritten so that it fits.

    FILE is standard input when absent or "-". No provider is called, so old history is blanked
    and dropped, not summarised. What was done goes to standard error.
    """
    options, sent = FitOptions(summaries=False), request.query.prompt
    assert isinstance(sent, ProviderRequest)
    fitted = request.run(lambda engine: engine.fit(request.tenant, request.query, options))
    if fitted.status is FitStatus.CANNOT_FIT:
        raise failure(f"{request.file_name}: cannot fit: {fitted.verdict.explanation}")
    response = fit_messages.response(fitted, sent.body)
    if as_json:
        response.ClearField("views")
        response.ClearField("session_id")
        response.decision.ClearField("ticket")
        fields = MessageToDict(response, preserving_proto_field_name=True)
        click.echo(json.dumps({"remedies": []} | fields | {"body": json.loads(response.body)}))
        return
    click.echo(response.body.rstrip())
    assessment = fitted.estimated.assessment
    for line in [each.explanation for each in fitted.remedies] or ["Nothing had to be changed."]:
        click.echo(line, err=True)
    click.echo(fitted.verdict.explanation, err=True)
    for notice in assessment.notices:
        click.echo(f"{notice.code}: {notice.message}", err=True)
