"""`http_client()` and `transport()` under the providers' own SDKs. fitting.yaml has the rest."""

import asyncio
import json
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import openai
import pytest
from grpc import StatusCode

from ctxbudget_client import AsyncClient, Client, Memory, named_session
from ctxbudget_client.v1 import budget_pb2 as pb
from tests.clients import sdk_agents
from tests.clients.harness import KEY, PATIENCE, chat, run, unique
from tests.clients.histories import long_chat
from tests.clients.sdk_agents import AGENTS, ANSWER, PROVIDER_KEY, chat_agent, openai_sdk


def decisions(tap):
    return [call for call in tap.requests if isinstance(call, pb.DecideRequest | pb.FitRequest)]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_survives_and_no_key_reaches_the_service(agent, stream, client, tap, provider):
    provider.window = 12_000
    assert agent(provider.url, client.http_client(), unique("model"), stream) == ANSWER
    client.flush()
    calls = provider.take()
    assert 2 <= sum(call.is_summary for call in calls) <= 8
    assert sum('"type": "error"' in call.reply for call in calls) == 1
    keys = [set(re.findall(rf"{PROVIDER_KEY}-\d", str(call))) for call in calls]
    assert keys[0] and all(found >= keys[0] - {sdk_agents.MCP_KEY} for found in keys)
    assert all(
        found == keys[0] for found, call in zip(keys, calls, strict=True) if not call.is_summary
    )
    assert PROVIDER_KEY not in str(tap.metadata)
    assert not any(PROVIDER_KEY.encode() in call.SerializeToString() for call in tap.requests)
    assert len({call.session_id for call in tap.requests}) == 1
    assert all(call.prompt.after_ticket for call in tap.requests if type(call) is pb.DecideRequest)


def test_twenty_agents_on_one_http_client_never_get_each_others_history(client, tap, provider):
    answer, all_have_begun = provider.answer, threading.Barrier(20, timeout=60)

    def naming_its_readers(received):
        # A first request that came after its twin had been answered would look like a retry.
        if b"reader-" not in received.raw:
            all_have_begun.wait()
        status, content_type, body = answer(received)
        readers = " ".join(sorted(set(re.findall(r"reader-\d+", received.raw.decode()))))
        return status, content_type, body.replace("one grain ship a day", f"noted by {readers}")

    provider.answer = naming_its_readers
    http_client, model = client.http_client(context_window=14_000), unique("model")
    with ThreadPoolExecutor(20) as pool:
        running = [
            pool.submit(
                chat_agent, provider.url, http_client, model, number % 2, f"reader-{number}"
            )
            for number in range(20)
        ]
    assert [each.result() for each in running] == [ANSWER] * 20
    calls = provider.take()
    assert all(len(set(re.findall(rb"reader-\d+", call.raw))) <= 1 for call in calls)
    summarised = {
        name for call in calls for name in re.findall(rb"noted by (reader-\d+)", call.raw)
    }
    assert len(summarised) == 20
    readers_by_session = {}
    for call in decisions(tap):
        found = re.findall(rb"reader-\d+", call.prompt.provider_request.body)
        readers_by_session.setdefault(call.session_id, set()).update(found)
    assert sorted(len(each) for each in readers_by_session.values() if each) == [1] * 20


@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
@pytest.mark.parametrize("agent", AGENTS)
def test_with_the_service_down_requests_go_out_as_without_us(
    agent, silent, own_port, provider, caplog, monkeypatch
):
    held, address = own_port
    if silent:
        held.listen()
    monkeypatch.setattr("clients.stand_in_provider.DAYS", 3)

    def requests_through(http_client):
        for stream in (False, True):
            assert agent(provider.url, http_client, "gpt-4o", stream).startswith("In 3 days")
        # Each call's id is random.
        return [re.sub(r"[0-9a-f]{32}", "ID", str(call)) for call in provider.take()]

    with Client(address=address, timeout=0.5) as client:
        assert requests_through(client.http_client()) == requests_through(
            httpx2.Client(timeout=httpx2.Timeout(600, connect=5))
        )
    lines = [each.getMessage() for each in caplog.records if each.name == "ctxbudget_client"]
    assert {line.partition(":")[0] for line in lines} == {
        "going on unchecked",
        "usage not recorded",
    }
    assert len(lines) == len(set(lines)) <= 4  # another kind of failure gets a line of its own
    assert address in lines[0]


def test_a_service_that_hangs_is_waited_for_once(tap, provider):
    released = threading.Event()
    with Client(address=tap.address, api_key=KEY, timeout=3) as client:
        sdk = openai_sdk(provider.url, client.http_client())
        tap.before = lambda _: released.wait(PATIENCE)
        for text in ("first", "second", "third"):
            sdk.chat.completions.create(**chat(text))
        released.set()
    assert {b"first" in call.prompt.provider_request.body for call in decisions(tap)} == {True}


def test_the_sdk_raises_its_own_errors(client, provider, own_port):
    provider.script = [(429, {"error": {"message": "Slow down."}})]
    with pytest.raises(openai.RateLimitError, match="Slow down"):
        openai_sdk(provider.url, client.http_client()).chat.completions.create(**chat("hello"))
    nobody = openai_sdk(f"http://{own_port[1]}", client.http_client())
    with pytest.raises(openai.APIConnectionError):
        nobody.chat.completions.create(**chat("hello"))


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_either_library_serves_as_a_client_or_under_a_transport(library, client, provider):
    own = library.Client(transport=client.transport(library.HTTPTransport(), context_window=14_000))
    made = client.http_client(library=library.__name__, context_window=14_000)
    assert type(made) is library.Client
    for http_client in (own, made):
        assert chat_agent(provider.url, http_client, unique("model"), stream=True) == ANSWER
    with pytest.raises(TypeError, match="HTTPTransport"):
        client.transport(library.AsyncHTTPTransport())


@pytest.mark.parametrize(
    ("requires", "expected"),
    [
        ({}, "httpx2"),
        ({"openai": "httpx2>=2"}, "httpx2"),
        ({"openai": "httpx<1,>=0.23"}, "httpx"),
        ({"openai": "httpx2>=2", "anthropic": "httpx<1"}, "httpx"),
        ({"groq": "httpx<1", "anthropic": "httpx2>=2"}, "httpx2"),
    ],
)
def test_the_library_is_the_one_that_the_imported_sdks_need(requires, expected, tmp_path):
    for name, requirement in requires.items():
        (tmp_path / f"{name}.py").touch()
        (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nRequires-Dist: {requirement}\n")
    script = "".join(f"import {name}\n" for name in requires)
    script += "from ctxbudget_client import Client\nprint(type(Client().http_client()).__module__)"
    assert run(sys.executable, "-c", script, PYTHONPATH=str(tmp_path)).strip() == expected


def test_a_proxy_in_the_environment_is_still_used(client, tap, provider, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sdk = openai_sdk("http://user:provider-secret@provider.invalid:81", client.http_client())
    sdk.chat.completions.create(**chat("hello"))
    assert provider.take()[0].path.startswith("http://provider.invalid:81/v1/chat/completions")
    assert tap.requests[0].host == "provider.invalid:81"


async def test_a_block_names_the_session_of_each_task(async_client, tap, provider):
    sdk = openai_sdk(provider.url, async_client.http_client(), openai.AsyncOpenAI)

    async def ask(name):
        with named_session(name):
            await sdk.chat.completions.create(**chat("hello"))

    names = {unique("first"), unique("second")}
    await asyncio.gather(*map(ask, names))
    assert {call.session_id for call in tap.requests} == names


def test_one_async_client_serves_one_event_loop_after_another(tap, provider):
    http_client = AsyncClient(address=tap.address, api_key=KEY, timeout=PATIENCE).http_client()
    for text in ("hello", "goodbye"):
        asyncio.run(http_client.post(f"{provider.url}/v1/chat/completions", json=chat(text)))
    # A report that the end of its loop interrupts is sent again.
    assert len({call.ticket for call in tap.requests if type(call) is pb.RecordUsageRequest}) == 2
    assert len(decisions(tap)) == 2


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_its_sockets_are_kept_alive(library, client, provider):
    provider.script = [(200, "fine")]
    with client.http_client(library=library).stream("POST", provider.url, json={}) as response:
        connected = response.extensions["network_stream"].get_extra_info("socket")
        assert connected.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_a_callback_that_raises_breaks_no_request(client, provider, caplog):
    sdk = openai_sdk(provider.url, client.http_client(on_event=lambda event: 1 / 0))
    assert sdk.chat.completions.create(**chat("hello")).choices
    assert "ZeroDivisionError" in caplog.text


def test_an_idempotency_key_is_used_for_one_body_only(client, provider):
    provider.window = 12_000
    url, headers = f"{provider.url}/v1/chat/completions", {"idempotency-key": "once"}
    client.http_client().post(url, json=long_chat(unique("model"), 14), headers=headers)
    first, *later = (call.headers.get("idempotency-key") for call in provider.take())
    assert (first, set(later)) == ("once", {None})


@pytest.mark.parametrize("body", [b"", b"[]", b'{"messages": [', b'{"text": "hi"}', b"\xff\xfe"])
def test_a_body_that_is_no_model_call_passes_untouched(body, client, tap, provider):
    provider.script = [(200, "fine")]
    assert client.http_client().post(f"{provider.url}/v1/messages", content=body).text == "fine"
    assert (provider.take()[0].raw, tap.take()) == (body, [])


@pytest.mark.parametrize("bound", [{"max_conversations": 2}, {"max_bytes": 30_000}])
def test_the_memory_forgets_the_longest_idle_conversation_first(bound, client, tap, provider):
    memory, model = Memory(**bound), unique("model")
    http = client.http_client(memory=memory, context_window=12_000)

    def is_remembered(agent):
        texts = [f"{agent} {number}" for number in range(101)]
        client.flush()
        tap.take()
        http.post(f"{provider.url}/v1/chat/completions", json=chat(*texts, model=model))
        return isinstance(tap.requests[0], pb.DecideRequest)

    agents = ["first", "first", "second", "second", "first", "third", "first", "second"]
    assert list(map(is_remembered, agents)) == [False, True, False, True, True, False, True, False]
    assert len(json.loads(memory.save())["conversations"]) == 2


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ("{", "damaged"),
        ('{"version": 1}', "damaged"),
        ('{"version": 1, "conversations": [{}]}', "damaged"),
        ('{"version": 3}', "upgrade the client"),
    ],
)
def test_a_bad_saved_memory_is_refused_with_advice(state, advice):
    with pytest.raises(ValueError, match=advice):
        Memory(state=state)


def test_each_kind_of_cause_for_going_unchecked_is_logged_once(client, provider, caplog):
    for options in ({"policy": "nope"}, {"policy": "nor this"}, {"model": "m" * 5000}) * 2:
        sdk = openai_sdk(provider.url, client.http_client(**options))
        sdk.chat.completions.create(**chat("hello"))
    lines = [line for line in caplog.messages if line.startswith("going on unchecked")]
    assert ["unknown policy" in line for line in lines] == [True, False]


def test_a_wrong_key_for_the_service_stops_no_agent_and_is_logged(tap, provider, caplog):
    with Client(address=tap.address, api_key="wrong", timeout=PATIENCE) as client:
        openai_sdk(provider.url, client.http_client()).chat.completions.create(**chat("hello"))
    assert StatusCode.UNAUTHENTICATED.name in caplog.text


def test_a_view_made_for_a_small_window_is_not_sent_under_a_large_one(client, provider):
    url, body = f"{provider.url}/v1/chat/completions", long_chat(unique("model"), 12)
    for window in (12_000, 12_000, 200_000):
        client.http_client(context_window=window).post(url, json=body)
    *summaries, fitted, again, whole = provider.take()
    assert {call.is_summary for call in summaries} == {True}
    assert again.raw == fitted.raw
    assert json.loads(whole.raw) == body


def test_history_that_is_dropped_for_want_of_a_summary_is_logged(client, provider, caplog):
    provider.summary_script = [(200, {"choices": [{"message": {"content": ""}}]})] * 9
    url, body = f"{provider.url}/v1/chat/completions", long_chat(unique("model"), 12)
    assert client.http_client(context_window=12_000).post(url, json=body).is_success
    assert "The summary calls kept failing" in caplog.text


def test_a_requests_short_timeout_is_not_put_on_its_summary_call(client, provider):
    timeouts, inner = [], httpx2.HTTPTransport()

    def noting(request):
        timeouts.append(request.extensions["timeout"]["read"])
        return inner.handle_request(request)

    transport = client.transport(httpx2.MockTransport(noting), context_window=12_000)
    with httpx2.Client(transport=transport, timeout=20) as http:
        http.post(f"{provider.url}/v1/chat/completions", json=long_chat(unique("model"), 12))
    assert (set(timeouts[:-1]), timeouts[-1]) == ({300}, 20)
