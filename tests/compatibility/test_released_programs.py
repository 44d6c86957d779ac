"""What was written against the release works against today's server."""

import json
import statistics
import sys
import uuid
from pathlib import Path

import pytest

from tests.compatibility import release
from tests.support.agent import Agent

AGENT = Path(__file__).with_name("released_agent.py")
LIST_FLAGS = Path(__file__).with_name("list_flags.py")


@pytest.mark.parametrize("example", ["openai_agent", "anthropic_agent", "own_compaction"])
def test_a_released_example_outgrows_its_window_and_finishes(current, provider_url, example):
    lines = release.output_of(
        release.PYTHON,
        release.SOURCE / "clients" / "python" / "examples" / f"{example}.py",
        CTXBUDGET_ADDRESS=current.address,
        CTXBUDGET_API_KEY="acme-key",
        PROVIDER_URL=provider_url,
        PROVIDER_MODEL=f"model-{uuid.uuid4().hex}",
    ).splitlines()
    assert lines[-1] == "In 20 days, 20 ships brought grain."
    assert sum(line.startswith("COMPACT") for line in lines) >= 2, lines
    assert not any("dropped" in line.lower() for line in lines), lines


def test_an_agent_on_the_released_client_recovers_and_compacts_in_time(current):
    seen = json.loads(release.output_of(release.PYTHON, AGENT, current.address, "acme-key"))

    assert seen["refusals"] == ["FAILURE_KIND_CONTEXT_OVERFLOW"]
    assert 2 <= seen["compactions"] <= 10
    assert statistics.median(seen["errors"]) < 0.05
    assert seen["restarted"] == {"generation": seen["compactions"], "anchored": True}
    assert (seen["window"], seen["window_after_reset"]) == (16_000, 200_000)
    assert seen["anchors"] > 0
    assert seen["listed"] == 1
    assert seen["bad_request"] == "INVALID_ARGUMENT"


def test_the_released_command_line_inspects_a_session_of_todays_server(current):
    agent = Agent(current, key="acme-key")
    agent.anchor(10_000, at=8_000)
    agent.decide(8_800)
    connection = ["--address", current.address, "--api-key", "acme-key"]
    shown = release.output_of(
        release.PYTHON, "-m", "ctxbudget", "inspect", agent.session_id, *connection
    )
    assert "11,000" in shown


def test_every_released_command_flag_and_variable_remains():
    before = set(release.output_of(release.PYTHON, LIST_FLAGS).splitlines())
    today = set(release.output_of(sys.executable, LIST_FLAGS).splitlines())
    assert "ctxbudget serve CTXBUDGET_REDIS_URL" in before
    assert before - today == set()


def test_every_released_metric_remains_with_its_labels(released, current):
    def series(replica):
        agent = Agent(replica, key="acme-key")
        agent.anchor(10_000, at=8_000)
        return {
            (sample.name, label) for sample in replica.samples() for label in ("", *sample.labels)
        }

    assert series(released) - series(current) == set()
