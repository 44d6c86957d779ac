"""Runs fitting.yaml, which explains its own fields, through every client."""

import json
import re

import grpc
import pytest
import yaml

from ctxbudget.v1 import budget_pb2 as pb
from tests.clients import histories
from tests.clients.drivers.driver import edit
from tests.clients.harness import HERE, unique
from tests.clients.test_conformance import describe, filled_in

CASES = yaml.safe_load((HERE / "fitting.yaml").read_text())
RUNS = [
    (name, via)
    for name, case in CASES.items()
    for via in ("send", "http")
    if case.get("via", via) == via
]


MARKERS = {
    "cache_control": {"type": "ephemeral", "ttl": "1h"},
    "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "1h"},
}


def mark(message, marker):
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][-1][marker] = MARKERS[marker]


def unmarked(value):
    match value:
        case [{"type": "text", "text": text}]:
            return text
        case list():
            return [unmarked(item) for item in value]
        case dict():
            return {key: unmarked(child) for key, child in value.items() if key not in MARKERS}
    return value


def name_of(rpc):
    if isinstance(rpc, pb.DecideRequest):
        return describe(rpc)
    if isinstance(rpc, pb.FitRequest):
        return "fit"
    if rpc.HasField("unchecked"):
        assert rpc.unchecked.id and not rpc.ticket
        return "unchecked"
    return "error" if rpc.HasField("provider_error") else "usage"


def told_of(event):
    match event:
        case {"summary": how}:
            return f"summary-{how}"
        case {"observed": kind}:
            return "observed-" + kind.removeprefix("REMEDY_KIND_")
        case {"remedy": kind}:
            return kind.removeprefix("REMEDY_KIND_")
    return event["action"].removeprefix("ACTION_")


class Run:
    """One case through one client, by `send` or by the HTTP layer."""

    def __init__(self, case, via, driver, tap, provider):
        self.via, self.driver, self.tap, self.provider = via, driver, tap, provider
        self.session_id, self.model = driver.start(tap.address), unique("model")
        self.format = case.get("format", "OPENAI_CHAT")
        self.marker = "cache_control" if self.format != "OPENAI_CHAT" else "prompt_cache_breakpoint"
        case = {"path": histories.PATHS[self.format], **case}
        self.case = filled_in(case, self.session_id, self.model)
        provider.only_streams = "only_streams" in case
        provider.window, provider.compress = case.get("window", provider.window), "gzip" in case
        self.last_turn, self.sessions = None, []
        self.open()

    def open(self, **state):
        # A summary in the background would come at no fixed place among a case's calls.
        options = {"background_summaries": False, **self.case.get("options", {})}
        if self.via == "http":
            self.driver.http_open(options=options, **state)
        else:
            options |= {"host": self.provider.host, **state}
            if self.format in ("GEMINI", "BEDROCK_CONVERSE"):
                options["model"] = self.model
            self.driver.open(id=self.session_id, format=self.format, options=options)

    def request(self, step):
        texts = histories.results(
            step["turns"], step.get("agent", "the agent"), step.get("from", 1)
        )
        request = histories.request_of(self.format, self.model, texts)
        if "numbered_ids" not in self.case:
            owner = "the agent" if "from" in step else step.get("agent", "the agent")
            request = histories.with_random_ids(request, self.model + owner)
        request = json.loads(json.dumps(request | self.case.get("settings", {})))
        for path, value in step.get("edits", ()):
            edit(request, path, value)
        if "marked" in step:
            mark(request["messages"][step["marked"]], self.marker)
        return request

    def step(self, step):
        self.path = step.get("path", self.case["path"])
        self.provider.window = step.get("window", self.provider.window)
        if step.get("new_process"):
            self.driver.start(self.tap.address)
            self.open()
        if step.get("restart"):
            self.open(**(self.driver.http_save() if self.via == "http" else self.driver.save()))
        self.provider.script = list(step.get("script", ()))
        self.provider.summary_script = list(step.get("summary_script", ()))
        self.tap.broken = {
            rpc: grpc.StatusCode[code] for rpc, code in step.get("broken", {}).items()
        }
        request, url = self.request(step), self.provider.url + self.path
        text = json.dumps(request, indent=1)  # no client would write it this way
        if self.via == "http":
            headers = {"content-type": "application/json", **self.case.get("headers", {})}
            answer = self.driver.http(url=url, headers=headers, body=text)
        else:
            answer = self.driver.send(url=url, request=request)
        self.driver.flush()
        calls = self.provider.take()
        self.check_calls(step, calls)
        self.check_request(step, calls[-1], request, text)
        self.check_answer(step, answer, calls[-1], request)
        self.check_rpcs(step, self.tap.take(), answer["events"])

    def check_calls(self, step, calls):
        kinds = " ".join("summary" if call.is_summary else "turn" for call in calls)
        assert re.fullmatch(step["calls"], kinds), kinds
        for call in calls:
            for name, value in self.case.get("headers", {}).items():
                assert call.headers.get(name) == (None if name.startswith("x-ctxb") else value)
            if "hidden" in self.case:
                for name, value in self.case.get("settings", {}).items():
                    # A summary is written without the provider's own tools.
                    assert call.body.get(name, value if call.is_summary else None) == value
            if call.is_summary:
                assert call.path == self.case.get("summary_path", self.path)
                assert self.case.get("summary_fields", {}).items() <= call.body.items()
            else:
                assert call.path == self.path

    def check_request(self, step, call, request, text):
        if step.get("sent") == "as it was":
            assert call.raw == text.encode() if self.via == "http" else call.body == request
        elif step.get("sent") == "as before":
            before = unmarked(self.last_turn.messages)
            assert unmarked(call.messages)[: len(before)] == before
        if not call.is_summary:
            marked = [MARKERS[self.marker]] if "marked" in step else []
            found = re.findall(rf'"{self.marker}":\s*(\{{.*?\}})', call.raw.decode(), re.DOTALL)
            assert list(map(json.loads, found)) == marked
        assert [each for each in step.get("holds", ()) if each.encode() not in call.raw] == []
        assert [each for each in step.get("lacks", ()) if each.encode() in call.raw] == []
        self.last_turn = call

    def check_answer(self, step, answer, call, request):
        assert answer["status"] == step.get("status", 200), answer["body"]
        expected = call.reply
        if "stream_options" in call.body and "stream_options" not in request:
            expected = re.sub(r'data: .*"choices": \[\].*\n\n', "", expected)
            assert expected != call.reply
        assert answer["body"] == expected
        if self.via == "http" and step.get("sent") == "as it was":
            assert answer["fitted"] is None
        elif self.via == "http" and "fitted" in step:
            assert answer["fitted"] == step["fitted"]

    def check_rpcs(self, step, rpcs, events):
        names = " ".join(map(name_of, rpcs))
        assert re.fullmatch(step.get("rpcs", ".*"), names), names
        for rpc in rpcs:
            if "hidden" in self.case:
                assert self.case["hidden"].encode() not in rpc.SerializeToString()
            if not isinstance(rpc, pb.RecordUsageRequest):
                assert rpc.host == self.provider.host + step.get("host", self.case.get("host", ""))
                assert dict(rpc.labels) == self.case.get("labels", {})
            elif rpc.HasField("provider_response") and "usage" in step.get("rpcs", ""):
                assert b"sage" in rpc.provider_response.body or "script" in step
        told = " ".join(map(told_of, events))
        assert re.fullmatch(step.get("told", ".*"), told), told
        if not rpcs:
            return
        session_id = rpcs[-1].session_id  # Fit may have given a new conversation its earlier id
        assert events[-1]["session_id"] == session_id
        match step.get("session"):
            case "same":
                assert session_id == self.sessions[-1]
            case "first":
                assert session_id == self.sessions[0]
            case "new":
                assert session_id not in self.sessions
            case str(named):
                assert session_id == named
        self.sessions.append(session_id)


@pytest.mark.parametrize(("name", "via"), RUNS)
def test_every_client_fits_requests_alike(name, via, driver, tap, provider):
    run = Run(CASES[name], via, driver, tap, provider)
    for number, step in enumerate(run.case["steps"], 1):
        print(f"step {number}")
        run.step(step)
