"""Summaries that a real llama-server writes, with nothing between it and the client."""

import json
from pathlib import Path

import httpx2
import pytest
from openai import OpenAI

from ctxbudget_client import Client
from ctxbudget_client.v1 import budget_pb2 as pb
from tests.integrations.job import DAYS, SYSTEM, TASK, WINDOW, read_log
from tests.support.llama_server import MODEL, LlamaServer

SUMMARY = "One ship came in on each day so far."


@pytest.fixture(scope="module")
def summariser():
    """The tiny model cannot follow an instruction, so the server's grammar gives it its words.

    Requests list no tools, since llama-server would then put a grammar of its own in that place.
    """
    grammar = ("--grammar", f'root ::= "<summary>{SUMMARY}</summary>"')
    template = Path(__file__).with_name("tools.jinja")
    with LlamaServer(WINDOW, template=template, arguments=grammar) as server:
        yield server


def history_up_to(last_day):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    for day in range(1, last_day + 1):
        function = {"name": "read_log", "arguments": json.dumps({"day": day})}
        call = {"id": f"call_{day}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": read_log(day)})
    return messages


@pytest.mark.parametrize("days", [range(DAYS + 1), [2 * DAYS]], ids=["growing", "cold"])
@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_its_summaries_are_taken(summariser, service, streamed, days):
    events, sent = [], []

    def note(request):
        sent.append(json.loads(request.read()))
        return network.handle_request(request)

    network = httpx2.HTTPTransport()
    with Client(address=service.address, timeout=60) as client:
        # The window is not declared, so llama-server's own refusal must teach it.
        options = {"host": f"llama-{streamed}-{len(days)}", "on_event": events.append}
        transport = client.transport(httpx2.MockTransport(note), **options)
        http_client = httpx2.Client(transport=transport)
        with OpenAI(
            base_url=f"{summariser.url}/v1", api_key="none", http_client=http_client
        ) as sdk:
            for day in days:
                request = {"model": MODEL, "messages": history_up_to(day)}
                list(sdk.chat.completions.create(**request, max_tokens=40, stream=streamed))

    remedies = {event.remedy.kind for event in events if event.remedy}
    assert remedies - {pb.REMEDY_KIND_OUTPUT_LOWERED} == {pb.REMEDY_KIND_SUMMARIZED}
    summary_calls = [body for body in sent if "</summary>" in body["messages"][-1]["content"]]
    assert {bool(body.get("stream")) for body in summary_calls} == {streamed}
    last = json.dumps(next(body for body in reversed(sent) if body not in summary_calls))
    assert [text for text in (SUMMARY, TASK, f"Day {days[-1]}:") if text not in last] == []
