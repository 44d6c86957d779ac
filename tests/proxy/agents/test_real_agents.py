"""Other people's agents, unchanged, through `run`. `make test-agents` installs them."""

import json
import re

import pytest

from tests.proxy.agents.real_agents import AGENTS
from tests.proxy.model import DONE, PASSWORD, SUMMARY, Model
from tests.proxy.upstream import Upstream

DAYS = 24
# What a window leaves for the history: about half of the logbook.
ROOM = 13_000
# What differs between two runs of one agent: ids, times and durations.
_OF_ONE_RUN = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}|\d{10}[\d.]*|ses_\w+"
    r"|Chunk ID: \w+|Wall time: [\d.]+"
)
_FOR_USAGE = ', "stream_options": {"include_usage": true}'

each_agent = pytest.mark.parametrize("kind", AGENTS, ids=lambda kind: kind.__name__)


def run(agent, model, *proxy_flags):
    with Upstream(model) as upstream:
        done = agent.run(upstream.url, *proxy_flags)
    assert done.returncode == 0, done.stderr[-2000:]
    return done


def recalling(request):
    """Asks once for what the second day said, by whatever name the agent gives the tool."""
    if "lighthouse password" in json.dumps((request.get("messages") or request["input"])[-3:]):
        return None
    for tool in request["tools"]:
        for inner in tool.get("tools") or [tool.get("function", tool)]:
            if inner.get("name", "").endswith("recall_history"):
                name = f"{tool['name']}.{inner['name']}" if "tools" in tool else inner["name"]
                return name, {"query": "lighthouse password"}
    raise AssertionError("the agent lists no recall tool")


@each_agent
def test_it_finishes_a_task_that_outgrows_a_window_that_nobody_told_it(kind, tmp_path):
    agent = kind(tmp_path, DAYS)
    last_call = recalling if agent.takes_mcp else agent.last_call
    window = agent.opening_tokens + ROOM
    model = Model(window=window, days=DAYS, shell=agent.shell, last_call=last_call)
    done = run(agent, model, "--recall")

    steps = model.of_kind("step")
    assert len(steps) == DAYS + (2 if agent.takes_mcp else bool(agent.last_call))
    assert DONE in done.stdout or agent.last_call
    assert f"Day {DAYS}:" in json.dumps(steps[-1].request)
    assert SUMMARY in json.dumps(steps[-1].request)
    assert model.of_kind("too long")
    assert model.of_kind("invalid") == []
    # Every summary was ours, so the agent was never driven to compact by itself.
    # The agent's end may stop one of ours before the model has seen it.
    line = re.search(r"\d+ model calls, \d+ fitted, (\d+) summary calls?\.\n$", done.stderr)
    assert line and int(line[1]) >= len(model.of_kind("summary")), done.stderr[-2000:]
    if agent.takes_mcp:
        assert PASSWORD not in json.dumps(steps[-2].request)
        assert PASSWORD in json.dumps(steps[-1].request)
    assert {file: file.read_text() for file in agent.own_files} == agent.own_files


@each_agent
def test_work_that_fits_reaches_the_provider_as_it_does_without_us(kind, tmp_path):
    agent = kind(tmp_path, 2)

    def bodies(*proxy_flags):
        model = Model(window=100_000, days=2, shell=agent.shell, last_call=agent.last_call)
        done = run(agent, model, *proxy_flags)
        assert ("model calls, none changed" in done.stderr) == bool(proxy_flags)
        assert len(model.of_kind("step")) >= 2
        # Codex orders some keys at random, and a side call may come before or after a step.
        texts = [json.dumps(call.request, sort_keys=True) for call in model.calls]
        return sorted((_OF_ONE_RUN.sub("", text) for text in texts), key=len)

    direct, proxied = bodies(), bodies("--no-recall")
    if _FOR_USAGE not in direct[-1]:
        proxied = [body.replace(_FOR_USAGE, "") for body in proxied]
    assert proxied == direct
