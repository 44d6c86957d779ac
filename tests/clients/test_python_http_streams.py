"""Streams through the Python HTTP layer."""

import asyncio
import json
import threading

import anthropic
import httpx2
import openai
import pytest

from tests.clients.harness import PATIENCE, chat, unique
from tests.clients.histories import long_chat
from tests.clients.sdk_agents import openai_sdk
from tests.support.redis_servers import wait_until


def pause_after(provider, events):
    """The provider sends no more events until the result is set. `waits` says whether it was."""
    seen = threading.Event()
    seen.waits = []

    def after_event(number):
        if number == events:
            seen.waits.append(seen.wait(PATIENCE / 2))

    provider.after_event = after_event
    return seen


def test_a_streams_first_content_is_not_held_back(client, provider, monkeypatch):
    monkeypatch.setattr("ctxbudget_client._http.streams.HOLD_SECONDS", PATIENCE)
    sdk, seen = openai_sdk(provider.url, client.http_client()), pause_after(provider, 1)
    for _ in sdk.chat.completions.create(**chat("hello"), stream=True):
        seen.set()
    assert seen.waits == [True]


def test_an_opening_is_not_held_for_a_slow_first_token(client, tap, provider, monkeypatch):
    monkeypatch.setattr("ctxbudget_client._http.streams.HOLD_SECONDS", 0.1)
    sdk, seen = openai_sdk(provider.url, client.http_client()), pause_after(provider, 1)
    kinds = []
    for event in sdk.responses.create(model="gpt-4o", input="hello", stream=True):
        seen.set()
        kinds.append(event.type.removeprefix("response."))
    assert (seen.waits, kinds) == (
        [True],
        ["created", "output_item.added", "output_item.done", "completed"],
    )


async def test_nor_is_it_under_asyncio(async_client, tap, provider, monkeypatch):
    monkeypatch.setattr("ctxbudget_client._http.streams.HOLD_SECONDS", 0.1)
    seen = pause_after(provider, 1)
    sdk = anthropic.AsyncAnthropic(
        base_url=provider.url, api_key="none", http_client=async_client.http_client()
    )
    async with sdk:
        async for _ in await sdk.messages.create(**chat("hello"), max_tokens=9, stream=True):
            seen.set()
    assert seen.waits == [True]
    assert tap.requests[-1].provider_response.body.count(b"data:") == 6


async def test_a_request_that_is_cancelled_is_closed_and_reported(
    async_client, tap, provider, monkeypatch
):
    monkeypatch.setattr("ctxbudget_client._http.streams.HOLD_SECONDS", PATIENCE)
    seen, tasks = pause_after(provider, 1), asyncio.all_tasks()
    sdk = openai_sdk(provider.url, async_client.http_client(), openai.AsyncOpenAI)
    asking = asyncio.create_task(sdk.responses.create(model="gpt-4o", input="hello", stream=True))
    await asyncio.to_thread(wait_until, lambda: provider.received, "the provider is asked")
    asking.cancel()
    await asyncio.wait([asking])
    await async_client.close()
    seen.set()
    assert tap.requests[-1].HasField("provider_response")
    assert asyncio.all_tasks() == tasks


def test_usage_that_a_host_sends_unasked_is_not_hidden(client, provider):
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    provider.script = [(200, [{"choices": [{"delta": {"content": "hi"}}]}, usage])]
    api = openai_sdk(provider.url, client.http_client(host="api.together.xyz")).chat.completions
    assert list(api.create(**chat("hello"), stream=True))[-1].usage.prompt_tokens == 9
    assert "stream_options" not in provider.take()[0].body


@pytest.mark.parametrize(
    "opening", [": waiting\n\ndata: %s\n\n", "event: error\r\ndata:%s\r\n\r\n", "%s"]
)
def test_an_overflow_in_place_of_the_first_event_is_cured(opening, client, provider):
    api, model = openai_sdk(provider.url, client.http_client()).chat.completions, unique("model")
    refusal = {"error": {"message": "prompt is too long: 14000 tokens > 12000 maximum"}}
    provider.script = [(200, opening % json.dumps(refusal))]
    assert len(list(api.create(**long_chat(model, 12), stream=True))) == 2
    assert any(call.is_summary for call in provider.take())
    provider.script = [(200, 'data: {"error": {"message": "Out of credit."}}\n\n')]
    with pytest.raises(openai.APIError, match="Out of credit"):
        list(api.create(**long_chat(model, 1), stream=True))


def test_a_stream_that_is_left_is_reported_as_far_as_it_came(client, tap, provider):
    seen = pause_after(provider, 2)
    sdk = anthropic.Anthropic(base_url=provider.url, api_key="k", http_client=client.http_client())
    with sdk.messages.create(**chat("hello"), max_tokens=9, stream=True) as stream:
        next(stream)
    seen.set()
    client.flush()
    assert tap.requests[-1].provider_response.body.count(b"data:") == 2


def test_a_very_long_stream_passes_whole_and_is_reported_by_its_ends(client, tap):
    delta = b'data: {"choices":[{"delta":{"content":"%b"}}]}\r\n\r\n' % (b"x" * 1000)
    usage = b'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":7}}\r\n\r\n'
    sent = delta * 9000 + usage + b"data: [DONE]"
    chunks = (sent[at : at + 7001] for at in range(0, len(sent), 7001))
    inner = httpx2.MockTransport(lambda _: httpx2.Response(200, content=chunks))
    with httpx2.Client(transport=client.transport(inner)) as http:
        url, request = "https://provider.invalid/chat/completions", chat("hello") | {"stream": True}
        assert http.post(url, json=request).content == sent.replace(usage, b"")
    assert tap.requests[-1].ByteSize() < len(sent) / 2
    assert client.record_usage(tap.requests[-1]).usage.output_tokens == 7


def test_a_bare_refusal_of_a_stream_is_tried_without_our_option_only_until_it_is_known(
    client, provider
):
    api = openai_sdk(provider.url, client.http_client()).chat.completions
    provider.script = [(400, "Bad request")] * 2
    with pytest.raises(openai.BadRequestError):
        api.create(**chat("hello"), stream=True)
    assert ["stream_options" in call.body for call in provider.take()] == [True, False]
    list(api.create(**chat("hello"), stream=True))
    provider.script = [(400, "Bad request")]
    with pytest.raises(openai.BadRequestError):
        api.create(**chat("hello"), stream=True)
    assert ["stream_options" in call.body for call in provider.take()] == [True, True]
