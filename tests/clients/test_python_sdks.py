"""The Python client with what the providers' own SDKs take, return and raise."""

import asyncio
import dataclasses
import json

import anthropic
import openai
import pydantic
import pytest
from botocore.exceptions import ClientError
from google.genai import errors as gemini_errors
from google.genai import types as gemini
from grpc import StatusCode

from ctxbudget_client import AsyncClient, Cause, Client, Decision, Format
from ctxbudget_client.v1 import budget_pb2 as pb
from tests.clients.harness import KEY, PATIENCE, chat, unique

SCHEMA = {"type": "object", "properties": {}}
TOO_LONG = "word " * 20_000


class Verdict(pydantic.BaseModel):
    seaworthy: bool


@pytest.fixture
def gpt(provider_url):
    with openai.OpenAI(base_url=f"{provider_url}/v1", api_key="none") as sdk:
        yield sdk


@pytest.fixture
def claude(provider_url):
    with anthropic.Anthropic(base_url=provider_url, api_key="none") as sdk:
        yield sdk


def anchor_of(session, request):
    measurement = session.decide(request).measurement
    assert measurement.source == pb.SOURCE_ANCHORED
    return measurement.tokens


def test_sdk_objects_sentinels_and_transport_options_in_a_request(new_session, tap, gpt):
    request = chat("hello") | {"tools": [{"type": "function", "function": {"name": "read_log"}}]}
    answer = gpt.chat.completions.create(**request)
    request["messages"].append(answer.choices[0].message)
    request |= {"stop": openai.omit, "seed": openai.NOT_GIVEN, "timeout": openai.Timeout(5)}
    request |= {"extra_headers": {"x-key": "secret"}, "extra_body": {"enable_thinking": True}}
    new_session(Format.OPENAI_CHAT).decide(request)
    body = tap.last_body()
    assert body.keys() == {"model", "messages", "tools", "enable_thinking"}
    assert body["messages"][1] == answer.to_dict()["choices"][0]["message"]


@pytest.mark.parametrize(
    ("format", "key"),
    [
        (Format.OPENAI_CHAT, "response_format"),
        (Format.OPENAI_RESPONSES, "text_format"),
        (Format.ANTHROPIC_MESSAGES, "output_format"),
    ],
)
def test_a_class_in_place_of_a_schema_is_priced(new_session, tap, format, key):
    session = new_session(format, "gpt-4o")
    request = {"input": "hello"} if format is Format.OPENAI_RESPONSES else chat("hello")
    plain = session.decide(request).measurement.local_tokens
    assert session.decide(request | {key: Verdict}).measurement.local_tokens > plain
    assert "seaworthy" in json.dumps(tap.last_body())


def test_every_way_to_get_an_answer_from_openai_and_anthropic(new_session, gpt, claude):
    usage = {"stream_options": {"include_usage": True}}
    apis = [
        (Format.OPENAI_CHAT, gpt.chat.completions, chat("hello"), usage),
        (Format.OPENAI_RESPONSES, gpt.responses, {"model": "gpt-4o", "input": "hello"}, {}),
        (Format.ANTHROPIC_MESSAGES, claude.messages, chat("hello") | {"max_tokens": 99}, {}),
    ]
    for format, api, request, streaming in apis:
        answer = api.create(**request)
        counted = getattr(answer.usage, "prompt_tokens", None) or answer.usage.input_tokens
        events = list(api.create(**request, **streaming, stream=True))
        for recordable in (answer, answer.usage, events, answer.to_json()):
            session = new_session(format)
            session.decide(request)
            assert session.record(recordable).prompt_tokens == counted

        live = api.create(**request, **streaming, stream=True)
        with api.stream(**request, **streaming) as helper:
            for stream in (live, helper):
                session = new_session(format)
                session.decide(request)
                with pytest.raises(TypeError, match="record_stream"):
                    session.record(stream)
                assert len(list(session.record_stream(stream))) >= 3
                assert anchor_of(session, request) == counted


def test_a_chain_of_stored_responses_is_told_to_compact_before_it_overflows(tap, gpt):
    with Client(address=tap.address, api_key=KEY, timeout=PATIENCE) as client:
        options = {"format": Format.OPENAI_RESPONSES, "context_window": 20_000}
        session = client.session(unique("session"), **options)
        request = {"model": unique("model"), "input": "ship " * 1000, "max_output_tokens": 500}
        while (decision := session.decide(request)).action.name == "CONTINUE":
            answer = gpt.responses.create(**request)
            assert session.record(answer).anchored
            request["previous_response_id"] = answer.id
    assert (decision.action.name, decision.plan) == ("COMPACT", None)
    assert tap.requests[-1].prompt.after_ticket
    truth = gpt.responses.create(**request).usage.input_tokens
    assert decision.measurement.tokens == pytest.approx(truth, rel=0.02)


def test_errors_of_each_sdk(new_session, tap, gpt, claude):
    with pytest.raises(openai.BadRequestError) as from_openai:
        gpt.chat.completions.create(**chat(TOO_LONG))
    with pytest.raises(anthropic.BadRequestError) as from_anthropic:
        claude.messages.create(**chat(TOO_LONG), max_tokens=99)
    text = "The input token count (28000) exceeds the maximum number of tokens allowed (20000)."
    refusal = {
        "Code": "ValidationException",
        "Message": "prompt is too long: 28000 tokens > 20000 maximum",
    }
    errors = [
        from_openai.value,
        from_anthropic.value,
        gemini_errors.ClientError(400, {"error": {"message": text}}),
        ClientError({"Error": refusal, "ResponseMetadata": {"HTTPStatusCode": 400}}, "Converse"),
    ]
    for error in errors:
        session = new_session(Format.OPENAI_CHAT)
        session.decide(chat(TOO_LONG))
        failure = session.record_error(error).failure
        assert (failure.kind, failure.limit) == (pb.FAILURE_KIND_CONTEXT_OVERFLOW, 20_000)
        assert tap.requests[-1].provider_error.status == 400
    assert session.record_error(TimeoutError()).failure.kind == pb.FAILURE_KIND_OTHER


def test_gemini_models_and_bytes(new_session, tap):
    session = new_session(Format.GEMINI)
    image = gemini.Part.from_bytes(data=b"\xfb\xff\xfe", mime_type="image/png")
    config = gemini.GenerateContentConfig(
        system_instruction="ship " * 500,
        max_output_tokens=77,
        tools=[gemini.Tool(function_declarations=[{"name": "read", "parameters": SCHEMA}])],
        response_schema=Verdict,
        http_options=gemini.HttpOptions(headers={"x-key": "secret"}),
    )
    request = {"contents": [gemini.Content(role="user", parts=[image]), "hello"], "config": config}
    decision = session.decide(request)
    breakdown = decision.measurement.breakdown
    assert breakdown.system >= 450 and breakdown.tool_schemas and breakdown.media
    assert decision.max_output_tokens == 77
    text = json.dumps(tap.last_body())
    assert "+//+" in text and "seaworthy" in text and "secret" not in text
    answer = gemini.GenerateContentResponse(usage_metadata={"prompt_token_count": 900})
    assert session.record(answer).prompt_tokens == 900


def test_an_anthropic_thread_is_followed(new_session, tap):
    session = new_session(Format.ANTHROPIC_MESSAGES)
    session.decide(chat("ship " * 1000) | {"thread": {"type": "create"}})
    session.record({"id": "msg_1", "usage": {"input_tokens": 1050, "output_tokens": 200}})
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    assert session.decide(chat("go on") | {"thread": thread}).measurement.tokens > 1200
    assert tap.requests[-1].prompt.after_ticket


def test_an_sdk_object_that_is_changed_in_place_is_priced_again(new_session, tap):
    session = new_session(Format.OPENAI_CHAT)
    answer = openai.types.chat.ChatCompletionMessage(role="assistant", content="short")
    request = {"messages": [{"role": "user", "content": "hello"}, answer]}
    before = session.decide(request).measurement.tokens
    session.decide(request)
    assert tap.last_body()["messages"] == []
    answer.content = "long " * 500
    assert session.decide(request).measurement.tokens > before + 400


def test_a_cause_is_an_enum_with_the_protos_numbers_whatever_the_number(new_session):
    assert {f"CAUSE_{each.name}": each for each in Cause} == dict(pb.Cause.items())
    decision = new_session(Format.OPENAI_CHAT).decide(chat("hello"))
    assert decision.cause is Cause.WITHIN_BUDGET and decision.cause == pb.CAUSE_WITHIN_BUDGET
    assert (Cause(99), Cause(99).name) == (99, "UNKNOWN_99")


def test_a_decision_has_every_field_of_the_answer(new_session):
    names = {field.name for field in dataclasses.fields(Decision)}
    for_the_client = {"fit_needed", "observing", "streams_usage"}  # it acts on these by itself
    assert names == {"unchecked", *pb.DecideResponse.DESCRIPTOR.fields_by_name} - for_the_client
    session = new_session(Format.OPENAI_CHAT, "gpt-4")
    session.decide(chat("hello", "hi"))
    (shrink,) = session.decide(chat("hello", "hi", TOO_LONG)).shrink
    assert shrink.message_index == 2 and 0 < shrink.target_tokens < shrink.tokens


def test_an_iterator_in_a_request_is_refused_and_left_unread(new_session):
    messages = iter(chat("hello")["messages"])
    with pytest.raises(TypeError, match="lists in place of iterators"):
        new_session(Format.OPENAI_CHAT).decide({"messages": messages})
    assert len(list(messages)) == 1


def stream_of(deltas, error=None):
    yield {"type": "message_start", "message": {"usage": {"input_tokens": 15}}}
    yield from [{"type": "content_block_delta", "delta": {"text": "x" * 100}}] * deltas
    if error:
        raise error
    yield {"type": "message_delta", "usage": {"output_tokens": deltas}}


def test_a_long_stream_is_recorded_by_its_ends(new_session, tap):
    session = new_session(Format.ANTHROPIC_MESSAGES)
    session.decide(chat("hello"))
    recorded = session.record(list(stream_of(20_000)))
    assert (recorded.prompt_tokens, recorded.usage.output_tokens) == (15, 20_000)
    assert tap.requests[-1].ByteSize() < 1_000_000


def test_a_stream_that_is_left_or_breaks_is_recorded(new_session, tap):
    session = new_session(Format.ANTHROPIC_MESSAGES)
    session.decide(chat("hello"))
    for _ in session.record_stream(stream_of(5)):
        break
    assert anchor_of(session, chat("hello")) == 15

    tap.take()
    tap.faults += [StatusCode.INTERNAL]
    with pytest.raises(ConnectionResetError):
        list(session.record_stream(stream_of(5, ConnectionResetError())))
    assert len(tap.take()) == 1


def test_misuse_of_a_client_says_what_to_do(tap):
    with pytest.raises(TypeError, match="adress"):
        Client(adress=tap.address)
    with Client(address=tap.address) as client, pytest.raises(TypeError, match="format"):
        client.session("s")
    with pytest.raises(RuntimeError, match="closed"):
        client.list_sessions(pb.ListSessionsRequest())

    shared = AsyncClient(address=tap.address, api_key=KEY, timeout=PATIENCE)
    with asyncio.Runner() as first:
        first.run(shared.list_sessions(pb.ListSessionsRequest()))
        with pytest.raises(RuntimeError, match="another event loop"):
            asyncio.run(shared.list_sessions(pb.ListSessionsRequest()))
        first.run(shared.close())
