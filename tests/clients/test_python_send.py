"""`session.send` around the SDKs' own functions, and the client's other Python-only parts."""

import asyncio
import copy
import gc
import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from grpc import StatusCode
from opentelemetry.sdk.trace import TracerProvider
from PIL import Image

from ctxbudget_client import AsyncClient, Client, Format, ServiceError
from ctxbudget_client.v1 import budget_pb2 as pb
from tests.clients import histories, sdk_agents
from tests.clients.harness import HERE, KEY, PATIENCE, chat, run, unique
from tests.clients.sdk_agents import ANSWER, PROVIDER_KEY, openai_sdk
from tests.support.redis_servers import wait_until

USAGE = {"usage": {"prompt_tokens": 9}}


def small_session(client, format=Format.OPENAI_CHAT, **options):
    return client.session(unique("session"), format=format, context_window=12_000, **options)


def long_request(format="OPENAI_CHAT", turns=12):
    return histories.request_of(format, unique("model"), histories.results(turns))


def test_the_call_gets_the_callers_own_objects_and_the_request_is_not_changed(
    client, tap, provider
):
    api, session, given = openai_sdk(provider.url, None).chat.completions, small_session(client), []

    def call(request):
        given.append(request)
        return api.create(**request)

    request = long_request() | {"extra_headers": {"x-key": PROVIDER_KEY}, "seed": None}
    request["extra_body"] = {"api_key": PROVIDER_KEY, "max_tokens": 11_900}
    before = copy.deepcopy(request)
    assert session.send(request, call).choices[0].message.tool_calls
    assert request == before
    assert given[-1]["messages"][-1] is request["messages"][-1]
    assert given[-1]["tools"] is request["tools"]
    calls = provider.take()
    assert len(calls) > 1 and all(call.body["max_tokens"] < 11_900 for call in calls)
    assert all(call.headers["x-key"] == call.body["api_key"] == PROVIDER_KEY for call in calls)
    assert not any(PROVIDER_KEY.encode() in call.SerializeToString() for call in tap.requests)
    small = long_request(turns=1)
    session.send(small, call)
    assert given[-1] is small


def test_a_stream_comes_back_as_a_stream_with_no_chunk_added(client, provider):
    api, session = openai_sdk(provider.url, None).chat.completions, small_session(client)
    request = long_request() | {"stream": True}
    with session.send(request, lambda fitted: api.create(**fitted)) as stream:
        assert stream.response.status_code == 200
        assert [len(chunk.choices) for chunk in stream] == [1, 1]
    client.flush()
    assert client.inspect(pb.InspectRequest(session_id=session.id)).anchors


async def test_a_function_that_always_streams_can_still_summarise(async_client, provider):
    api = openai_sdk(provider.url, None, openai.AsyncOpenAI).chat.completions
    told = []

    async def on_event(event):
        told.append(str(event).partition(":")[0])

    session = small_session(async_client, on_event=on_event)
    stream = await session.send(long_request(), lambda fitted: api.create(**fitted, stream=True))
    assert len([chunk async for chunk in stream]) == 2
    assert list(dict.fromkeys(told)) == ["COMPACT", "SUMMARY_CALL", "SUMMARIZED", "CONTINUE"]
    assert b"one grain ship a day" in provider.take()[-1].raw


def test_geminis_typed_arguments_are_fitted(client, provider):
    sdk, session = sdk_agents.gemini_sdk(provider.url), small_session(client, Format.GEMINI)

    def generate(request):
        return session.send(request, lambda fitted: sdk.models.generate_content(**fitted))

    assert sdk_agents.gemini_agent(provider.url, None, unique("model"), False, generate) == ANSWER
    assert session.generation >= 2


def test_a_lazy_stream_that_is_refused_at_its_first_event_is_cured(client, provider):
    models, provider.window = (sdk := sdk_agents.gemini_sdk(provider.url)).models, 12_000
    request = {"model": unique("model"), "contents": long_request("GEMINI", 14)["contents"]}
    session = client.session(unique("session"), format=Format.GEMINI)
    with sdk:
        (answer,) = session.send(request, lambda fitted: models.generate_content_stream(**fitted))
    assert answer.text and session.generation == 1


def test_an_overflow_that_follows_a_streams_opening_events_is_cured(client, provider):
    error = {"code": "context_length_exceeded", "message": "The maximum context length is 9000."}
    events = [{"type": f"response.{kind}", "response": {}} for kind in ("created", "in_progress")]
    provider.script = [(200, [*events, {"type": "response.failed", "response": {"error": error}}])]
    api = openai_sdk(provider.url, None).responses
    session = client.session(unique("session"), format=Format.OPENAI_RESPONSES)
    request = long_request("OPENAI_RESPONSES") | {"stream": True}
    kinds = [event.type for event in session.send(request, lambda fitted: api.create(**fitted))]
    assert (kinds.count("response.created"), kinds[-1]) == (1, "response.completed")


@pytest.mark.parametrize("allowed", [False, True])
def test_the_function_is_called_from_other_threads_only_if_that_is_allowed(
    allowed, client, provider
):
    api, threads = openai_sdk(provider.url, None).chat.completions, set()
    session = small_session(client, **({"background_summaries": True} if allowed else {}))

    def call(request):
        threads.add(threading.current_thread())
        return api.create(**request)

    model = unique("model")
    for turns in (*range(1, 13), 60):
        session.send(histories.long_chat(model, turns), call)
    assert (threads != {threading.current_thread()}) is allowed


def test_a_function_that_takes_no_stream_options_is_called_without(client):
    def call(model, messages, stream):
        yield {"choices": [{"delta": {"content": "hi"}}]}

    request = chat("hello") | {"stream": True}
    assert len(list(small_session(client).send(request, lambda fitted: call(**fitted)))) == 1


def test_boto3_gets_bytes_back_in_a_message_that_was_rewritten(client):
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    request = long_request("BEDROCK_CONVERSE", turns=1) | {"modelId": unique("model")}
    request["messages"][-1]["content"][0]["toolResult"]["content"] = [
        {"text": "word " * 40_000},
        {"image": {"format": "png", "source": {"bytes": png.getvalue()}}},
    ]
    given = []
    session = small_session(client, Format.BEDROCK_CONVERSE)
    for _ in range(2):
        session.send(request, lambda fitted: given.append(fitted) or {"usage": {}})
        text, image = given[-1]["messages"][-1]["content"][0]["toolResult"]["content"]
        assert len(text["text"]) < 100_000 and image["image"]["source"]["bytes"] == png.getvalue()


def test_an_answer_that_cannot_be_read_is_still_returned(client, caplog):
    answer = object()
    assert small_session(client).send(chat("hello"), lambda _: answer) is answer
    assert "cannot record" in caplog.text


def test_the_embedded_client_fits_with_no_server_and_agrees_with_one(client, provider):
    request = long_request()
    with Client.embedded() as embedded:
        here, there = (small_session(each).decide(request) for each in (embedded, client))
        assert (here.measurement, here.plan) == (there.measurement, there.plan)
        provider.window = 12_000
        assert sdk_agents.chat_agent(provider.url, embedded.http_client(), "model") == ANSWER
        with pytest.raises(ServiceError) as refused:
            embedded.inspect(pb.InspectRequest(session_id="nobody"))
        assert refused.value.code is StatusCode.NOT_FOUND
    with pytest.raises(RuntimeError, match="closed"):
        embedded.list_sessions(pb.ListSessionsRequest())


async def test_the_embedded_client_takes_a_config_under_asyncio_too(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("policies: {early: {extends: default, threshold_ratio: 0.5}}")
    async with AsyncClient.embedded(config=config) as client:
        decision = await small_session(client, policy="early").decide(chat("hello"))
        assert decision.budget.compact_at == 6000
        with pytest.raises(ServiceError, match="policy"):
            await small_session(client, policy="late").decide(chat("hello"))
    with pytest.raises(ValueError, match="choose one of"):
        AsyncClient.embedded(config=config, tenant="nobody")


def test_a_client_that_is_dropped_leaves_no_thread_behind():
    before = set(threading.enumerate())
    session = small_session(Client.embedded())
    session.send(chat("hello"), lambda _: {"choices": [{"text": "hi"}], **USAGE})
    started = set(threading.enumerate()) - before
    del session

    def all_have_ended():
        gc.collect()  # again and again, as a report under way still holds the client
        return not any(thread.is_alive() for thread in started)

    assert started
    wait_until(all_have_ended, "its threads end")


def test_closing_flushes_and_the_backlog_is_bounded(tap, caplog):
    released = threading.Event()
    with Client(address=tap.address, api_key=KEY, timeout=10 * PATIENCE) as client:
        session = small_session(client)
        session.decide(chat("hello"))
        tap.before = lambda _: released.wait(PATIENCE)
        for _ in range(30):
            session.record(USAGE | {"padding": "x" * 3 * 2**20}, background=True)
        released.set()
    assert len(tap.take()) == 1 + 64 // 3
    assert caplog.text.count("reports are waiting") == 1


def test_a_program_that_ends_without_closing_still_reports(tap):
    script = """
from ctxbudget_client import Client, Format
session = Client(timeout=60).session("ending", format=Format.OPENAI_CHAT)
session.decide({"model": "gpt-4o", "messages": [{"role": "user", "content": "hello"}]})
session.record({"usage": {"prompt_tokens": 9}}, background=True)
"""
    run(sys.executable, "-c", script, CTXBUDGET_ADDRESS=tap.address, CTXBUDGET_API_KEY=KEY)
    assert isinstance(tap.requests[-1], pb.RecordUsageRequest)


async def test_calls_join_the_current_trace_even_in_the_background(client, async_client, tap):
    answer = {"choices": [{"text": "hi"}], **USAGE}
    with TracerProvider().get_tracer("test").start_as_current_span("step") as span:
        small_session(client).send(chat("hello"), lambda _: answer)
        await small_session(async_client).send(chat("hello"), lambda _: asyncio.sleep(0, answer))
    client.flush()
    await async_client.flush()
    ids = span.get_span_context()
    parents = [each["traceparent"].rpartition("-")[0] for each in tap.metadata]
    assert parents == [f"00-{ids.trace_id:032x}-{ids.span_id:016x}"] * 4
    small_session(client).decide(chat("hello"))
    assert "traceparent" not in tap.metadata[-1]


def test_a_summary_under_way_is_waited_for_at_exit_and_not_by_a_forked_child(tap, provider):
    script = """
import os, sys, threading
from ctxbudget_client import Client
from tests.clients.histories import long_chat
client = Client(timeout=60)
http = client.http_client(context_window=16_000)
for turns in range(1, 15):
    http.post(sys.argv[1], json=long_chat(sys.argv[2], turns))
assert any(thread.name == "ctxbudget-job" for thread in threading.enumerate())
if not (child := os.fork()):
    client.close()
    os._exit(0)
os.waitpid(child, 0)
http.post(sys.argv[1], json={"model": "gpt-4o", "messages": [{"role": "user", "content": "bye"}]})
"""
    command = (sys.executable, "-c", script, f"{provider.url}/v1/chat/completions", unique("model"))
    env = {"CTXBUDGET_ADDRESS": tap.address, "CTXBUDGET_API_KEY": KEY}
    provider.summaries_may_end.clear()
    with ThreadPoolExecutor(1) as pool:
        program = pool.submit(run, *command, cwd=HERE.parents[1], **env)
        try:
            wait_until(
                lambda: program.done() or any(b'"bye"' in call.raw for call in provider.received),
                "the program comes to its end",
            )
        finally:
            provider.summaries_may_end.set()
    program.result()
    (answered,) = [rpc for rpc in tap.requests if getattr(rpc, "summary_answers", None)]
    assert answered.summary_answers[0].HasField("response")


def test_the_end_of_an_event_loop_gives_up_a_summary_and_says_so(tap, provider):
    http = AsyncClient(address=tap.address, api_key=KEY, timeout=PATIENCE).http_client(
        compact_at_tokens=9000
    )

    async def begin_a_step():
        step = asyncio.create_task(http.post(f"{provider.url}/v1/chat/completions", json=request))
        await asyncio.to_thread(wait_until, provider.summaries, "the summary is asked for")
        return step

    request = long_request()
    provider.summaries_may_end.clear()
    assert asyncio.run(begin_a_step()).cancelled()
    assert list(tap.requests[-1].summary_answers) == [pb.SummaryAnswer()]
