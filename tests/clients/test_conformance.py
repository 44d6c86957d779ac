import json
import re

import grpc
import pytest
import yaml
from google.protobuf.json_format import MessageToDict

from ctxbudget.v1 import budget_pb2 as pb
from tests.clients.drivers.driver import edit
from tests.clients.harness import HERE, KEY, LANGUAGES, unique
from tests.support.agent import Agent

CASES = yaml.safe_load((HERE / "conformance.yaml").read_text())
CHECKS = ("expect", "sent", "hidden", "fault", "tokens")
NOT_COMPARED = ("ticket", "next_ticket", "error", "streams_usage")


def filled_in(case, session_id, model):
    text = json.dumps(case).replace("$MODEL", model).replace("$SESSION", session_id)
    return json.loads(re.sub(r"words (\d+)", lambda found: " word" * int(found[1]), text))


def describe(request):
    if not request.prompt.after_ticket:
        return "whole"
    body = json.loads(request.prompt.provider_request.body)
    if "previous_response_id" in body:
        return "chained"
    return f"+{len(next(body[key] for key in ('messages', 'input', 'contents') if key in body))}"


def assert_holds(answer, expected):
    if not (expected and isinstance(expected, dict)):
        assert answer == expected
        return
    for key, value in expected.items():
        assert key in answer, answer
        if key == "error":
            assert value in answer[key]
        else:
            assert_holds(answer[key], value)


class Run:
    """One case through one client."""

    def __init__(self, case, driver, tap, replica):
        self.driver, self.tap, self.request = driver, tap, None
        self.session_id = driver.start(tap.address)
        self.case = filled_in(case, self.session_id, unique("model"))
        self.options = self.case.get("options", {})
        self.witness = Agent(replica, key=KEY, session_id=self.session_id)
        self.witness.fields = {k: v for k, v in self.options.items() if k != "labels"}
        self.open()

    def open(self, **more):
        self.driver.open(
            id=self.session_id, format=self.case["format"], options=self.options | more
        )

    def step(self, step):
        if step["do"] == "restart":
            return self.open(**self.driver.save())
        # Only a decision has a range of tokens to check; a report has a count of that name.
        checks = CHECKS if step["do"] == "decide" else ("expect",)
        command = {key: value for key, value in step.items() if key not in checks}
        self.tap.take()
        self.tap.faults += [grpc.StatusCode[step["fault"]]] if "fault" in step else []
        fails = {"error", "code"} & set(step.get("expect") or ())
        answer = (self.driver.attempt if fails else self.driver.succeed)(**command)
        if "expect" in step:
            assert_holds(answer, step["expect"])
        if step["do"] == "decide":
            self.check_decision(step, answer, self.tap.take())
        return {key: value for key, value in (answer or {}).items() if key not in NOT_COMPARED}

    def check_decision(self, step, answer, calls):
        self.request = step.get("request", self.request)
        for path, value in step.get("edits", ()):
            edit(self.request, path, value)
        assert [describe(call) for call in calls] == step["sent"]
        for call in calls:
            assert dict(call.labels) == self.options.get("labels", {})
            assert "hidden" not in step or step["hidden"].encode() not in call.SerializeToString()
        if "tokens" in step:
            assert step["tokens"][0] <= answer["measurement"]["tokens"] <= step["tokens"][1]
        elif "error" not in answer:
            prompt = (pb.Format.Value(f"FORMAT_{self.case['format']}"), self.request)
            whole = self.witness.estimate(prompt, generation=calls[-1].generation)
            whole = MessageToDict(whole, preserving_proto_field_name=True)
            assert answer["measurement"] == whole["measurement"]
            assert answer["budget"] == whole["budget"]


@pytest.mark.parametrize("name", CASES)
def test_all_clients_give_the_same_right_answers(name, drivers, tap, replicas):
    answers = {}
    for language in LANGUAGES:
        run = Run(CASES[name], drivers(language), tap, replicas[0])
        answers[language] = []
        for number, step in enumerate(run.case["steps"], 1):
            print(f"{language}: step {number}")
            answers[language].append(run.step(step))
        assert answers[language] == answers[LANGUAGES[0]], language
