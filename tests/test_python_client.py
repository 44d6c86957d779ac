"""The README's one line, end to end. `make test-clients` has the rest of the clients' tests."""

import asyncio
import json

import openai
import pytest

from ctxbudget_client import AsyncClient, Client
from tests.clients.harness import KEY, PATIENCE, unique
from tests.clients.histories import TASK, long_chat
from tests.clients.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        provider.window = 12_000  # which it tells only by refusing a request
        yield provider


@pytest.fixture
def service(replicas):
    return {"address": replicas[0].address, "api_key": KEY, "timeout": PATIENCE}


def test_an_agent_outlives_its_window_and_what_fits_is_not_changed(service, provider):
    model, headers = unique("model"), []
    with Client(**service) as client:
        sdk = openai.OpenAI(base_url=provider.url, api_key="k", http_client=client.http_client())
        for turns in range(25):
            answer = sdk.chat.completions.with_raw_response.create(**long_chat(model, turns))
            headers.append(answer.headers.get("x-ctxbudget-fitted"))
    steps = [call for call in provider.received if not call.is_summary]
    answered = [call for call in steps if "error" not in json.loads(call.reply)]
    assert len(steps) - len(answered) == 1
    assert [call.body for call in answered[:13]] == [long_chat(model, n) for n in range(13)]
    assert (set(headers[:13]), set(headers[13:])) == ({None}, {"summarized"})
    assert all(TASK.encode() in call.raw for call in answered)
    assert 2 <= len(provider.summaries()) <= 6


def test_a_new_process_streams_with_the_summary_that_the_last_one_bought(service, provider):
    model = unique("model")

    async def one_request(turns):
        async with AsyncClient(**service) as client:
            http = client.http_client(context_window=12_000)
            async with openai.AsyncOpenAI(
                base_url=provider.url, api_key="k", http_client=http
            ) as sdk:
                stream = await sdk.chat.completions.create(**long_chat(model, turns), stream=True)
                assert [len(chunk.choices) async for chunk in stream] == [1, 1]

    asyncio.run(one_request(12))
    *summaries, first = provider.take()
    asyncio.run(one_request(13))
    (second,) = provider.take()
    assert summaries and second.messages[:-2] == first.messages
