"""The Python client with gateways' keys, and with other libraries' objects."""

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from mistralai.client import models as mistral
from mistralai.client.types import UNSET
from pydantic_ai import Tool
from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage, RunUsage

from ctxbudget_client import Format, recall_history, recall_tool
from tests.clients.harness import chat

SCHEMA = {"type": "object", "properties": {}}


@pytest.mark.parametrize(
    "arguments",
    [
        {"api_key": "provider-secret", "api_base": "https://gateway.invalid/provider-secret"},
        {"aws_secret_access_key": "provider-secret", "aws_session_token": "provider-secret"},
        {"vertex_credentials": {"private_key": "provider-secret"}, "client": object()},
        {"headers": {"x-anything": "provider-secret"}, "azure_ad_token": "provider-secret"},
        {"fallbacks": [{"model": "gpt-4.1", "api_key": "provider-secret"}]},
        {"extra_body": {"data_sources": [{"parameters": {"authentication": "provider-secret"}}]}},
        {"tools": [{"type": "mcp", "server_label": "x", "authorization": "provider-secret"}]},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_no_key_among_the_arguments_is_sent_or_echoed(new_session, tap, arguments):
    session = new_session(Format.OPENAI_CHAT)
    session.decide(chat("hello") | arguments)
    session.record_error(ConnectionError("provider-secret is refused at /v1?key=provider-secret2"))
    assert [b"provider-secret" in call.SerializeToString() for call in tap.take()] == [False] * 2


def test_a_tool_parameter_with_the_name_of_a_key_is_still_priced(new_session, tap):
    schema = {"type": "object", "properties": {"api_key": {"type": "string"}, "url": {}}}
    tools = [{"type": "function", "function": {"name": "log_in", "parameters": schema}}]
    new_session(Format.OPENAI_CHAT).decide(chat("hello") | {"tools": tools, "max_tokens": 9})
    assert (tap.last_body()["tools"], tap.last_body()["max_tokens"]) == (tools, 9)


def test_mistrals_objects_are_priced_as_their_json(new_session, tap):
    call = mistral.ToolCall(id="a", function=mistral.FunctionCall(name="read", arguments="{}"))
    messages = [
        mistral.SystemMessage(content="Be brief."),
        mistral.UserMessage(content=[mistral.TextChunk(text="ship " * 300)]),
        mistral.AssistantMessage(tool_calls=[call]),
        mistral.ToolMessage(content="done", tool_call_id="a"),
    ]
    tools = [mistral.Tool(function=mistral.Function(name="read", parameters=SCHEMA))]
    request = {"messages": messages, "tools": tools, "max_tokens": UNSET}
    assert new_session(Format.OPENAI_CHAT).decide(request).measurement.tokens > 300
    body = tap.last_body()
    assert [each["role"] for each in body["messages"]] == ["system", "user", "assistant", "tool"]
    assert body["messages"][1]["content"][0]["type"] == "text"
    assert "max_tokens" not in body


@pytest.mark.parametrize("format", [Format.OPENAI_CHAT, Format.ANTHROPIC_MESSAGES])
def test_langchains_answers_are_read_and_its_prompts_get_advice(new_session, format):
    def usage(prompt, output, **details):
        counts = {"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output}
        return {"usage_metadata": counts | {"input_token_details": details}}

    session = new_session(format)
    session.decide(chat("hello"))
    recorded = session.record(AIMessage("hi", **usage(20, 3, cache_read=8)))
    assert (recorded.prompt_tokens, recorded.usage.cache_read_tokens) == (20, 8)
    chunks = [AIMessageChunk("", **usage(21, 0)), AIMessageChunk("hi")]
    recorded = session.record([*chunks, AIMessageChunk("", **usage(0, 4))])
    assert (recorded.prompt_tokens, recorded.usage.output_tokens) == (21, 4)
    with pytest.raises(TypeError, match="http_client"):
        session.decide({"messages": [HumanMessage("hello")]})


def test_pydantic_ais_answers_are_read_and_a_runs_total_is_refused(new_session):
    session = new_session(Format.ANTHROPIC_MESSAGES)
    session.decide(chat("hello"))
    usage = RequestUsage(input_tokens=20, cache_read_tokens=8, output_tokens=3)
    recorded = session.record(ModelResponse(parts=[], usage=usage))
    assert (recorded.prompt_tokens, recorded.usage.cache_read_tokens) == (20, 8)
    with pytest.raises(TypeError, match="each ModelResponse"):
        session.record(RunUsage(input_tokens=20))


def test_frameworks_take_the_recall_function_as_the_tool_that_fit_answers():
    defined = recall_tool(Format.OPENAI_CHAT)["function"]
    by_langchain = convert_to_openai_tool(recall_history)["function"]
    by_pydantic_ai = Tool(recall_history).tool_def
    for name, description, schema in (
        (by_langchain["name"], by_langchain["description"], by_langchain["parameters"]),
        (by_pydantic_ai.name, by_pydantic_ai.description, by_pydantic_ai.parameters_json_schema),
    ):
        assert (name, description.split()) == (defined["name"], defined["description"].split())
        assert not schema.get("required")
        for parameter, expected in defined["parameters"]["properties"].items():
            assert expected.items() <= schema["properties"][parameter].items()
