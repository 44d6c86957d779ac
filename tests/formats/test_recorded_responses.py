import json

import pytest

from ctxbudget.core.usage import FailureKind
from ctxbudget.failures import read_failure
from ctxbudget.formats import read_response
from ctxbudget.models import lookup
from tests.support.recordings import format_of, read_recordings, read_steps, recordings_folder


@pytest.fixture(scope="module")
def steps():
    runs = [run | step for run in read_recordings("runs") for step in run["steps"]]
    return [*read_steps("text"), *read_steps("media"), *read_steps("opaque"), *runs]


def test_every_response_yields_its_counts():
    for row in read_recordings("responses"):
        report = read_response(format_of(row), row["body"].encode())
        counts = report.usage.prompt_tokens, report.usage.output_tokens, report.failure
        assert counts == (row["input_tokens"], row["output_tokens"], None), row["id"]
        assert not report.cumulative or "server_tools" in row["traits"], row["id"]


def test_every_usage_object_yields_its_input(steps):
    for step in steps:
        tokens = read_response(
            format_of(step), json.dumps(step["usage"]).encode()
        ).usage.prompt_tokens
        if "multi_iteration" in step["flags"]:
            # These are labelled with the sum of several calls; the context is only the last.
            assert tokens == step["usage"]["iterations"][-1]["input_tokens"] < step["input_tokens"]
        else:
            assert tokens == step["input_tokens"], step["usage"]


def test_most_models_are_listed_and_no_accepted_prompt_passes_its_window(steps):
    names = {step["model"] for step in steps}
    assert sum(lookup(name).listed for name in names) > 0.9 * len(names)
    for step in steps:
        model = lookup(step["model"])
        if model.listed and "server_tools" not in step["flags"]:
            assert step["input_tokens"] <= (model.input_cap or model.context_window), model


def test_every_error_is_judged_right():
    for row in read_recordings("errors"):
        failure = read_failure(row["status"], row["body"].encode())
        assert (failure.kind is FailureKind.CONTEXT_OVERFLOW) == row["is_context_overflow"], row[
            "id"
        ]


def test_every_failure_wording_is_read_right():
    lines = (recordings_folder() / "failures.jsonl").read_text("utf-8").splitlines()
    for row in map(json.loads, lines):
        failure = read_failure(0, row["message"].encode())
        expected = row["kind"], row["limit"], row["requested"]
        assert (failure.kind.name, failure.limit, failure.requested) == expected, row["message"]
        if row.get("input_alone_fits"):
            assert failure.output_tokens, row["message"]
            assert (failure.input_tokens or 0) <= failure.limit, row["message"]
