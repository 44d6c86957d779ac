"""Dollars are those of genai-prices, and tokens those that the provider bills."""

import json
import random
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from ctxbudget.config import parse
from ctxbudget.core.conversation import Format
from ctxbudget.core.usage import Extras, TokenUsage
from ctxbudget.formats import read_response
from ctxbudget.models import prices
from ctxbudget.models.prices import list_price

NOW = time.time_ns()
WHEN = datetime.fromtimestamp(NOW / 1e9, UTC)
USAGE = TokenUsage(uncached_input_tokens=100_000, output_tokens=10_000)


def their_usage(usage, **more):
    return Usage(
        input_tokens=usage.prompt_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        **more,
    )


def theirs(usage, model, provider, context=None, **more):
    found = calc_price(
        their_usage(usage, **more),
        model,
        provider_id=provider,
        genai_request_timestamp=WHEN,
        price_context=context,
    )
    return pytest.approx(float(found.total_price), rel=1e-12)


def test_every_listed_price_gives_the_library_s_own_sum_on_both_sides_of_each_tier():
    rng, tiered = random.Random(0), 0
    for provider in providers:
        for model in provider.models:
            listed = model.get_prices(WHEN)
            price = prices._as_price(listed)
            if price is None:
                assert not (listed.input_mtok or listed.output_mtok)
                continue
            tiered += bool(price.tiers)
            for prompt in (9_000, *(start + by for start, _ in price.tiers for by in (0, 1))):
                read, write = rng.randrange(prompt // 2), rng.randrange(prompt // 2)
                usage = TokenUsage(prompt - read - write, read, write, 700, 300)
                expected = listed.calc_price(their_usage(usage, output_reasoning_tokens=300))
                assert price.cost(usage) == pytest.approx(float(expected["total_price"])), model.id
    assert tiered > 50


@pytest.mark.parametrize(
    ("spelling", "host", "model", "provider"),
    [
        ("gpt-4o", "", "gpt-4o", "openai"),
        ("gpt-4o-2024-05-13", "api.openai.com", "gpt-4o-2024-05-13", "openai"),
        ("OpenAI/GPT-4o", "gateway.internal:8080", "gpt-4o", "openai"),
        ("claude-sonnet-4-5[1m]", "localhost:1", "claude-sonnet-4-5", "anthropic"),
        ("models/gemini-2.5-pro", "", "gemini-2.5-pro", "google"),
        ("groq/openai/gpt-oss-120b", "", "openai/gpt-oss-120b", "groq"),
        ("gpt-oss-120b", "api.cerebras.ai", "gpt-oss-120b", "cerebras"),
        ("deepseek/deepseek-chat", "openrouter.ai", "deepseek/deepseek-chat", "openrouter"),
        ("us.amazon.nova-pro-v1:0", "", "us.amazon.nova-pro-v1:0", "aws"),
        ("grok-4", "api.x.ai", "grok-4", "x-ai"),
    ],
)
def test_a_model_costs_what_its_host_asks(spelling, host, model, provider):
    assert list_price(spelling, host, NOW).cost(USAGE) == theirs(USAGE, model, provider)


def test_a_model_that_nobody_lists_has_no_price():
    assert list_price("house-model", "", NOW) is None
    assert list_price("house-model", "api.openai.com", NOW) is None


def test_the_config_s_price_wins_and_a_deployment_costs_what_it_is_like():
    text = """
    tenants:
      default:
        models:
          gpt-4o: {price: {input: 1, output: 2, cache_read: 0.5}}
          prod-chat: {like: gpt-4.1}
          own: {price: {input: 0, output: 0}}
    """
    tenant = parse({Path(): text.encode()}).tenants["default"]
    usage = TokenUsage(1_000_000, 2_000_000, 4_000_000, 8_000_000)
    assert tenant.price("openai/GPT-4o", "", NOW).cost(usage) == 1 + 1 + 4 + 16
    assert tenant.price("prod-chat", "", NOW).cost(USAGE) == theirs(USAGE, "gpt-4.1", "openai")
    assert tenant.price("own", "", NOW).cost(usage) == 0


def cost_of(format, response, model):
    report = read_response(format, json.dumps(response).encode())
    extras = report.extras or Extras()
    price = list_price(model, "", NOW, extras.service_tier, extras.speed)
    return price.cost(extras.billed or report.usage, extras)


def test_an_hour_s_cache_and_web_searches_cost_more():
    usage = {
        "input_tokens": 10,
        "cache_creation_input_tokens": 9_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1_000, "ephemeral_1h_input_tokens": 8_000},
        "output_tokens": 50,
        "server_tool_use": {"web_search_requests": 2},
    }
    model, more = "claude-sonnet-4-5", {"cache_write_1h_tokens": 8_000, "web_searches": 2}
    expected = theirs(TokenUsage(10, 0, 9_000, 50), model, "anthropic", **more)
    assert (
        cost_of(Format.ANTHROPIC_MESSAGES, {"type": "message", "usage": usage}, model) == expected
    )


@pytest.mark.parametrize("tier", ["flex", "priority", "default"])
def test_a_service_tier_has_its_own_rates(tier):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
    response = {"choices": [], "service_tier": tier, "usage": usage}
    expected = theirs(USAGE, "gpt-5", "openai", {"service_tier": tier})
    assert cost_of(Format.OPENAI_CHAT, response, "gpt-5") == expected


def test_audio_and_what_gemini_s_own_tools_read_are_charged():
    usage = {
        "promptTokenCount": 5_000,
        "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 4_000}],
        "toolUsePromptTokenCount": 700,
        "candidatesTokenCount": 90,
    }
    model = "gemini-2.5-flash"
    expected = theirs(TokenUsage(5_700, 0, 0, 90), model, "google", input_audio_tokens=4_000)
    assert cost_of(Format.GEMINI, {"usageMetadata": usage}, model) == expected


def test_claude_s_own_compaction_is_charged_though_the_context_no_longer_holds_it():
    calls = [
        {"type": "compaction", "input_tokens": 150_000, "output_tokens": 3_000},
        {"type": "message", "input_tokens": 4_000, "output_tokens": 100},
    ]
    usage = {"input_tokens": 4_000, "output_tokens": 100, "iterations": calls}
    report = read_response(Format.ANTHROPIC_MESSAGES, json.dumps({"usage": usage}).encode())
    assert report.usage.prompt_tokens == 4_000
    assert report.extras.billed == TokenUsage(154_000, 0, 0, 3_100)
