"""Commands print on a terminal whose encoding lacks their bars, or a caller's text."""

import json

import pytest
from click.testing import CliRunner

from ctxbudget.cli import main

NAME = "会话"


def printed(charset, *arguments, input=None):
    result = CliRunner(charset=charset).invoke(main, arguments, input, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes


@pytest.mark.parametrize("charset", ["cp1252", "cp437", "ascii"])
def test_estimate_and_fit_print_in_any_encoding(charset):
    request = {"model": NAME, "messages": [{"role": "user", "content": NAME}]}
    body = json.dumps(request, ensure_ascii=False).encode()
    assert b"= conversation" in printed(charset, "estimate", input=body)
    assert json.loads(printed(charset, "fit", input=body)) == request


def test_a_sessions_name_is_escaped_where_it_cannot_be_shown(new_agent, replicas):
    new_agent(session_id=NAME, labels={"team": NAME}).decide(150_000)
    connection = ("--address", replicas[1].address, "--api-key", "acme-key")
    for command in (("inspect", NAME), ("top", "--label", f"team={NAME}"), ("delete", NAME)):
        assert b"\\u4f1a" in printed("cp1252", *command, *connection)
