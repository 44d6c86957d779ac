"""Histories that the provider keeps, through the Python HTTP layer."""

import re

import anthropic
import pytest

from clients import stand_in_provider
from tests.clients import sdk_agents
from tests.clients.harness import chat, unique
from tests.clients.histories import TASK, request_of, results
from tests.clients.sdk_agents import ANSWER, openai_sdk


def test_a_retry_after_a_stream_that_failed_late_is_fitted(client, provider):
    request = request_of("OPENAI_RESPONSES", unique("model"), results(12)) | {"stream": True}
    error = {"code": "context_length_exceeded", "message": "The maximum context length is 9000."}
    events = [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.added", "item": {"type": "reasoning"}},
        {"type": "response.failed", "response": {"id": "resp_1", "error": error}},
    ]
    provider.script = [(200, events)]
    api = openai_sdk(provider.url, client.http_client()).responses
    assert list(api.create(**request))[-1].type == "response.failed"
    client.flush()
    assert list(api.create(**request))[-1].type == "response.completed"
    assert any(call.is_summary for call in provider.take())


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_anthropics_tool_runner_survives_on_a_thread_that_the_provider_holds(
    stream, client, tap, provider
):
    threads, continued = {}, []

    def holding_threads(received):
        request = received.body
        if previous := request.get("thread", {}).get("previous_message_id"):
            held = threads[previous]
            request = held | request | {"messages": held["messages"] + request["messages"]}
            continued.append(previous)
        status, content_type, body = stand_in_provider.answer(received.path, request, 12_000)
        if status == 200:
            said = [{"role": "assistant", "content": "Reading."}]
            threads[re.search(r"msg_\w+", body)[0]] = request | {
                "messages": request["messages"] + said
            }
        return status, content_type, body

    @anthropic.beta_tool
    def read_log(day: int) -> str:
        """Read one day."""
        return sdk_agents.log(day)

    provider.answer = holding_threads
    sdk = anthropic.Anthropic(base_url=provider.url, api_key="k", http_client=client.http_client())
    runner = sdk.beta.messages.tool_runner(
        **chat(TASK, model=unique("model")), max_tokens=500, tools=[read_log], stream=stream
    )
    assert runner.until_done().content[0].text == ANSWER
    calls = provider.take()
    assert len(continued) >= 12 and 2 <= sum(call.is_summary for call in calls) <= 8
    assert sum('"type": "error"' in call.reply for call in calls) == 1
    assert len({call.session_id for call in tap.requests}) == 1
