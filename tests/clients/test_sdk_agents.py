"""Agents on OpenAI's and Anthropic's own TypeScript and Go SDKs, made to fit by the one line.

drivers/agents.mjs and drivers/agents.go run `agents` agents at once, which begin alike and each
read a log that names them. `via` is "http", "send", or "none" for agents without ctxbudget. Each
request has a provider's key in a header, in the query and among its arguments.
"""

import json
import re
import shutil
import socket
import subprocess
import threading

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.clients.harness import CLIENTS, HERE, KEY, LANGUAGES, PATIENCE, run, unique
from tests.support.replicas import clean_environment

GO_SDKS = (
    "github.com/openai/openai-go/v3@v3.111.0",
    "github.com/anthropics/anthropic-sdk-go@v1.84.0",
)
FINISHED = "In 20 days, 20 ships brought grain."


@pytest.fixture(scope="session")
def typescript_agents(node_project):
    folder = node_project / "agents"
    (folder / "node_modules").mkdir(parents=True)
    for sdk in ("openai", "@anthropic-ai"):
        (folder / "node_modules" / sdk).symlink_to(CLIENTS / "typescript/node_modules" / sdk)
    return "node", shutil.copy(HERE / "drivers/agents.mjs", folder)


@pytest.fixture(scope="session")
def go_agents(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("go-agents"), "ctxbudget.invalid/ctxbudget"
    shutil.copy(HERE / "drivers/agents.go", folder)
    run("go", "mod", "init", "agents", cwd=folder)
    required = [f"-require={each}" for each in (f"{module}@v0.0.0", *GO_SDKS)]
    run("go", "mod", "edit", *required, f"-replace={module}={CLIENTS / 'go'}", cwd=folder)
    # The SDKs are large, and compile much faster without optimisation.
    run("go", "build", "-mod=mod", "-gcflags=github.com/...=-N -l -dwarf=false", cwd=folder)
    return (folder / "agents",)


class Agents:
    def __init__(self, language, command, provider, address):
        self.language, self.address = language, address
        self._command, self._provider, self._model = command, provider, unique("model")

    def run(self, *, on_line=lambda: None, **options):
        """Checks that every agent finishes, and gives the lines that were logged."""
        defaults = {"api": "chat", "via": "http", "stream": False, "agents": 1}
        options = defaults | options | {"url": self._provider.url, "model": self._model}
        env = clean_environment(CTXBUDGET_ADDRESS=self.address, CTXBUDGET_API_KEY=KEY)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*self._command, json.dumps(options)], env=env, **pipes) as process:
            lines = [on_line() or line.rstrip() for line in process.stdout]
        endings = {f"agent-{number}: {FINISHED}" for number in range(options["agents"])}
        assert process.returncode == 0 and endings <= set(lines), "\n".join(lines)
        return [line for line in lines if line not in endings and line != "first event"]


@pytest.fixture(params=[each for each in ("typescript", "go") if each in LANGUAGES])
def agents(request, provider, tap):
    command = request.getfixturevalue(f"{request.param}_agents")
    return Agents(request.param, command, provider, tap.address)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("via", ["http", "send"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_an_agent_outlives_its_window_and_no_key_reaches_the_service(
    api, via, stream, agents, provider, tap
):
    if agents.language == "go" and (api == "responses" or (via == "send" and stream)):
        pytest.skip("the Go agents use two APIs, and stream through the transport")
    assert agents.run(api=api, via=via, stream=stream) == []

    calls = provider.take()
    assert any(call.is_summary for call in calls)
    assert sum('"error"' in call.reply for call in calls) <= 2
    for call in calls:
        assert b"Read days 1 to 20" in call.raw or call.is_summary
        assert "provider-secret-in-a-header" in str(call.headers)
        assert "provider-secret-in-the-query" in call.path
        assert b"provider-secret-in-an-argument" in call.raw or call.is_summary
    rpcs = tap.take()
    assert not any(b"provider-secret" in rpc.SerializeToString() for rpc in rpcs)
    assert "provider-secret" not in str(tap.metadata)
    assert len({rpc.session_id for rpc in rpcs}) == 1
    reports = [rpc for rpc in rpcs if isinstance(rpc, pb.RecordUsageRequest)]
    assert len({rpc.ticket for rpc in reports if b'_tokens"' in rpc.provider_response.body}) == 21


def test_twenty_agents_on_one_http_client_never_get_each_others_history(agents, provider, tap):
    answer, all_have_begun = provider.answer, threading.Barrier(20, timeout=60)

    def naming_its_agent(received):
        """Without the name, one agent's summary would be as good as another's."""
        if not re.search(rb"agent-\d", received.raw):
            all_have_begun.wait()  # or a late first request would look like a twin's retry
        status, content_type, body = answer(received)
        names = " and ".join(set(re.findall(r"agent-\d+", received.raw.decode())))
        return status, content_type, body.replace("one grain ship", f"{names} saw one grain ship")

    provider.answer = naming_its_agent
    agents.run(api="anthropic", agents=20)

    summarised = set()
    for call in provider.take():
        names = set(re.findall(rb"agent-\d+", call.raw))
        assert len(names) <= 1
        summarised |= names if b"saw one grain ship" in call.raw else set()
    assert len(summarised) == 20
    names_by_session = {}
    for rpc in tap.take():
        names = re.findall(rb"agent-\d+(?= saw)", rpc.SerializeToString())
        names_by_session.setdefault(rpc.session_id, set()).update(names)
    assert [len(names) for names in names_by_session.values() if names] == [1] * 20


@pytest.mark.parametrize(("api", "first_content"), [("chat", 1), ("anthropic", 2)])
def test_a_streams_first_content_arrives_before_the_provider_sends_more(
    api, first_content, agents, provider
):
    seen, in_time = threading.Semaphore(0), []

    def wait_until_it_is_seen(number):
        if number == first_content:
            in_time.append(all(in_time) and seen.acquire(timeout=PATIENCE))

    provider.window, provider.after_event = 10**6, wait_until_it_is_seen
    agents.run(api=api, stream=True, on_line=seen.release)
    assert in_time == [True] * 21


def test_with_the_service_down_requests_go_out_as_they_would_without_it(agents, provider):
    def taken():
        # The provider makes up new ids of calls at each run.
        calls = provider.take()
        return [(c.path, c.headers, re.sub(rb"[0-9a-f]{32}", b"", c.raw)) for c in calls]

    provider.window = 10**6
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        agents.address = f"127.0.0.1:{refusing.getsockname()[1]}"
        assert agents.run(via="none", stream=True) == []
        expected = taken()
        outage, *later = agents.run(via="http", stream=True)
    assert agents.address in outage
    assert len(later) <= 1  # that the reports were dropped at the end
    assert taken() == expected
