import json
import random

import pytest
from click.testing import CliRunner

from ctxbudget.cli import main
from tests.engine.fitting.histories import CHAT, FORMATS, MODELS, Calls, User, words, write_body
from tests.engine.fitting.validators import validate

TURNS = [User("Fix the build."), *(Calls([words(random.Random(n), 900)]) for n in range(12))]


def fit(body, *options):
    return CliRunner().invoke(main, ["fit", *map(str, options)], input=body, catch_exceptions=False)


@pytest.mark.parametrize("format", FORMATS)
def test_the_body_that_fit_prints_gets_the_verdict_continue(run, format):
    sent, options = (
        json.dumps(write_body(format, TURNS)),
        ["--model", MODELS[format], "--context-window", 8_000],
    )
    assert "compact (hard limit exceeded)" in run("estimate", *options, input=sent)
    result = fit(sent, *options)
    validate(format, result.stdout_bytes)
    assert "gave way to a note" in result.stderr
    after = json.loads(run("estimate", "--json", *options, input=result.stdout_bytes))
    assert after["action"] == "ACTION_CONTINUE"


def test_a_file_as_windows_saves_it_is_fitted_alike():
    body, options = (
        write_body(CHAT, TURNS),
        ["--model", "gpt-4o", "--context-window", 8_000, "--json"],
    )
    windows = json.dumps(body, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    clean, saved = (json.loads(fit(sent, *options).stdout) for sent in (json.dumps(body), windows))
    assert (saved["body"], saved["remedies"]) == (clean["body"], clean["remedies"])
    assert saved["remedies"][0]["kind"] == "REMEDY_KIND_RESULTS_BLANKED"


def test_a_body_that_cannot_fit_prints_the_cause_and_no_body():
    body = write_body(CHAT, TURNS, system=words(random.Random(1), 9_000))
    result = fit(json.dumps(body), "--model", "gpt-4o", "--context-window", 8_000)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "system prompt and tools" in result.stderr
