"""The ledger beside real providers' own figures, and beside genai-prices' reading of them."""

import json
import re

import pytest
from genai_prices import Usage, calc_price

from ctxbudget.engine import Engine, ProviderResponse
from ctxbudget.engine.keys import session_keys
from ctxbudget.engine.spend.calls import UncheckedCall
from ctxbudget.tenants import Tenant
from tests.support.recordings import format_of, read_recordings

# Our name for a host, and the library's.
HOSTS = {
    "anthropic": "anthropic",
    "cerebras": "cerebras",
    "deepseek": "deepseek",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
    "openai": "openai",
    "openrouter": "openrouter",
    "xai": "x-ai",
}


def last(pattern, body):
    found = re.findall(pattern, body)
    return found[-1] if found else None


def last_number(name, body):
    return int(last(rf'"{name}":\s*(\d+)', body) or 0)


def providers_total(row):
    """The sum of Claude's calls, the stated total where that is more, or else the two counts."""
    body = row["body"]
    if "iterations" in row["traits"]:
        start = body.rindex("[", 0, body.index("{", body.rindex('"iterations"')))
        calls, _ = json.JSONDecoder().raw_decode(body, start)
        return sum(count for call in calls for key, count in call.items() if key.endswith("tokens"))
    stated = last_number("(?:total_tokens|totalTokenCount|totalTokens)", body)
    return max(stated, row["input_tokens"] + row["output_tokens"])


@pytest.fixture(scope="module")
def rows():
    return read_recordings("responses")


async def charged(engine, row, model="", host=""):
    tenant, answer = Tenant(), ProviderResponse(format_of(row), row["body"].encode())
    session_id = str(id(row))
    await engine.record_unchecked(tenant, session_id, UncheckedCall("1", model, host, {}), answer)
    member = session_keys(tenant.name, session_id).member
    return (await engine.statements.of_sessions(tenant, [member]))[0]


async def test_tokens_are_the_providers_own(rows):
    async with Engine() as engine:
        for row in rows:
            assert (await charged(engine, row)).tokens == providers_total(row), row["id"]


async def test_dollars_are_the_library_s(rows):
    compared = 0
    async with Engine() as engine:
        for row in rows:
            body, host = row["body"], row["provider"].replace("google", "gemini")
            model = re.search(r'"(?:model|modelVersion)":\s*"([^"]+)"', body)
            if host not in HOSTS or not model:
                continue
            spent = await charged(engine, row, model[1], host)
            usage = Usage(
                input_tokens=spent.tokens - spent.output_tokens,
                cache_read_tokens=spent.cache_read_tokens,
                cache_write_tokens=spent.cache_write_tokens,
                cache_write_1h_tokens=last_number("ephemeral_1h_input_tokens", body),
                input_audio_tokens=audio_in("prompt", body),
                cache_audio_read_tokens=audio_in("cache", body),
                output_tokens=spent.output_tokens,
                web_searches=searches_in(body),
            )
            context = {"service_tier": last(r'"service_tier":\s*"(\w+)"', body) or ""}
            try:
                theirs = calc_price(usage, model[1], provider_id=HOSTS[host], price_context=context)
            except LookupError:
                continue
            assert spent.usd == pytest.approx(float(theirs.total_price), rel=1e-9), row["id"]
            compared += 1
    assert compared > 120


def audio_in(part, body):
    pattern = rf'"{part}TokensDetails":[^]]*"AUDIO",\s*"tokenCount":\s*(\d+)'
    return int(last(pattern, body) or 0)


def searches_in(body):
    calls = set(re.findall(r'"id":\s*"(ws_\w+)"', body))
    return last_number("web_search_requests", body) or len(calls)
