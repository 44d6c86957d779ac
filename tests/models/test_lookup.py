import csv
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxbudget.models import lookup
from ctxbudget.models.tables import MODELS

SPELLINGS = {
    "claude-sonnet-4-5": [
        "Claude-Sonnet-4-5-20250929",
        "anthropic.claude-sonnet-4-5-20250929-v1:0",
        "US.ANTHROPIC.CLAUDE-SONNET-4-5-20250929-V1:0",
        "bedrock/converse/global.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock/arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-sonnet-4-5-20250929-v1:0",
        "us.anthropic.claude-sonnet-4-5-20250929-v1%3A0",
        "vertex_ai/claude-sonnet-4-5@20250929",
        "projects/p/locations/global/publishers/anthropic/models/claude-sonnet-4-5@20250929",
        "openrouter/anthropic/claude-sonnet-4.5",
        "anthropic/claude-4.5-sonnet:thinking",
        " claude-sonnet-4-5-latest ",
    ],
    "claude-sonnet-4": ["claude-sonnet-4-0", "claude-sonnet-4-20250514", "claude-4-sonnet"],
    "claude-3-5-sonnet": ["claude-3-5-sonnet-v2@20241022", "anthropic/claude-3.5-sonnet"],
    "gpt-4o": ["azure/gpt-4o", "gpt-4o-2024-08-06", "ft:gpt-4o-2024-08-06:acme:support:a1B2"],
    "gpt-4.1": ["openai/gpt-4-1", "gpt-4.1-2025-04-14.ft-0e208cf3"],
    "gpt-3.5-turbo": ["azure/gpt-35-turbo", "gpt-3.5-turbo-0125"],
    "gpt-oss-120b": ["openai.gpt-oss-120b-1:0", "gpt-oss:120b", "groq/openai/gpt-oss-120b"],
    "gemini-2.5-pro": ["models/gemini-2.5-pro", "gemini/gemini-2.5-pro-preview-05-06"],
    "gemini-2.0-flash": ["gemini-2.0-flash-001", "google/gemini-2.0-flash-exp:free"],
    "deepseek-r1": ["us.deepseek.r1-v1:0", "deepseek-ai/DeepSeek-R1"],
    "llama-3.3-70b": [
        "meta-llama/Llama-3.3-70B-Instruct-Turbo",
        "us.meta.llama3-3-70b-instruct-v1:0",
        "accounts/fireworks/models/llama-v3p3-70b-instruct",
        "llama-3.3-70b-versatile",
        "llama3.3:70b-instruct-q4_K_M",
    ],
    "qwen3-32b": ["qwen.qwen3-32b-v1:0", "Qwen/Qwen3-32B-FP8", "qwen-3-32b"],
    "nova-pro": ["us.amazon.nova-pro-v1:0", "amazon/nova-pro-v1"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_model(name):
    assert (lookup(name).name, lookup(name).listed) == (name, True)
    assert {lookup(spelling).name for spelling in SPELLINGS[name]} == {name}


def limits(name, host=""):
    model = lookup(name, host)
    return model.context_window, model.input_cap, model.output_cap


def test_a_listed_model_has_its_makers_limits():
    assert limits("gpt-5") == (400_000, 272_000, 128_000)
    assert limits("claude-sonnet-4-5") == (200_000, None, 64_000)


def test_the_long_context_mark_is_no_part_of_the_name():
    model = lookup("us.anthropic.claude-sonnet-4-5-20250929-v1:0[1M]")
    assert (model.name, model.context_window) == ("claude-sonnet-4-5", 200_000)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("gpt-4o", "gpt-4o-2024-05-13"),
        ("gpt-4", "gpt-4-1106-preview"),
        ("gpt-5", "gpt-5-chat-latest"),
        ("gemini-pro", "gemini-pro-latest"),
        ("mistral-small", "mistral-small-latest"),
    ],
)
def test_similar_names_with_other_limits_stay_apart(one, other):
    one, other = lookup(one), lookup(other)
    assert one.name != other.name
    assert (one.context_window, one.output_cap) != (other.context_window, other.output_cap)


UNLISTED = {
    "arn:aws:bedrock:us-east-1:1:application-inference-profile/glm4x": "unknown",
    "arn:aws:bedrock:us-east-1:2:application-inference-profile/glm4x": "unknown",
    "bedrock/arn:aws:bedrock:us-east-1:1:provisioned-model/gpt-4o": "unknown",
    "projects/p/locations/us/endpoints/123": "unknown",
    "azure/prod-chat": "unknown",
    "prod-chat": "unknown",
    "mistral": "mistral",
    "ollama/house-model": "unknown",
    "azure/gpt-4o-prod-001": "openai",
    "azure/gpt-4o-prod-002": "openai",
    "gpt-5-imaginary": "openai",
    "claude-sonnet": "claude",
    "acme/DeepSeek-R1-Distill-Qwen-3B": "qwen",
    "acme/DeepSeek-R1-Distill-Llama-3B": "llama",
    "x" * 300: "unknown",
    "x" * 301: "unknown",
}


def test_unlisted_names_borrow_no_limits_and_stay_distinct():
    models = [lookup(name) for name in UNLISTED]
    assert [model.family for model in models] == list(UNLISTED.values())
    assert not any(model.listed or model.context_window for model in models)
    assert len({model.name for model in models}) == len(UNLISTED)


def test_a_release_newer_than_the_table_has_one_name():
    spellings = ["anthropic/claude-opus-9.5", "us.anthropic.claude-opus-9-5-20300101-v1:0"]
    assert {lookup(spelling).name for spelling in spellings} == {"claude-opus-9-5"}


def test_every_row_is_reachable_and_consistent():
    by_host = files("ctxbudget.models").joinpath("data/host_models.csv").read_text("utf-8")
    rows = [(row["host"], row["name"]) for row in csv.DictReader(by_host.splitlines())]
    for host, name in [*rows, *(("", name) for name in MODELS)]:
        model = lookup(name, host)
        assert (model.name, model.host, model.listed) == (name, host, True)
        assert max(model.input_cap or 0, model.output_cap or 0) < model.context_window


@pytest.mark.parametrize(
    ("name", "host", "expected"),
    [
        ("groq/meta-llama/llama-4-scout-17b-16e-instruct", "", (131_072, None, None)),
        ("meta-llama/llama-4-scout-17b-16e-instruct", "api.groq.com", (131_072, None, None)),
        ("groq/llama-4-scout", "gateway.internal:4000", (131_072, None, None)),
        ("claude-haiku-4.5", "api.githubcopilot.com", (144_000, 128_000, 16_000)),
        ("cerebras/gpt-oss-120b", "", (131_072, None, 32_768)),
        ("deepseek/deepseek-chat", "", (131_072, None, 8_192)),
        ("MiniMax-M2.5", "", (204_800, None, None)),
        ("glm-4.7", "api.z.ai", (200_000, None, 128_000)),
        ("glm-4.7", "vllm.internal:8000", (200_000, None, None)),
        ("claude-sonnet-4-5", "gateway.internal", (200_000, None, 64_000)),
    ],
)
def test_a_hosts_own_limits_win_over_the_makers(name, host, expected):
    assert limits(name, host) == expected


@pytest.mark.parametrize("name", ["claude-opus-5-6", "deepseek-v4", "deepseek-v4.1", "deepseek-v5"])
def test_an_unlisted_name_follows_the_newest_models_of_its_line(name):
    assert lookup(name).context_window >= 1_000_000


def test_a_stale_low_window_does_not_win():
    assert lookup("deepseek-chat").context_window >= 131_072


@pytest.mark.parametrize(
    ("tag", "name", "window"),
    [
        ("llama3.1", "llama-3.1", 128_000),
        ("qwen3-coder:30b", "qwen3-coder-30b-a3b", 262_144),
        ("qwen3.5:cloud", "qwen3.5", 262_144),
        ("gpt-oss:120b-cloud", "gpt-oss-120b", 131_072),
        ("gemma3:27b-it-qat", "gemma-3-27b", 131_072),
        ("gemma4:26b", "gemma-4-26b", 262_144),
        ("phi4:14b", "phi-4", 16_384),
        ("mistral-small3.2:24b", "mistral-small-3.2-24b-2506", 128_000),
        ("llama3.2-vision:11b", "llama-3.2-11b-vision", 131_072),
        ("ollama/mistral", "mistral", 32_000),
    ],
)
def test_ollamas_tags_name_listed_models(tag, name, window):
    model = lookup(tag)
    assert (model.name, model.context_window, model.listed) == (name, window, True)


@pytest.mark.parametrize(
    ("name", "relative"),
    [
        ("claude-opus-4-9", "claude-opus-4-8"),
        ("us.anthropic.claude-haiku-4-6-20300101-v1:0", "claude-haiku-4-5"),
        ("github_copilot/claude-haiku-4.6", "claude-haiku-4-5"),
        ("gpt-5.10-nano", "gpt-5.4-nano"),
        ("gemini-3.2-pro-preview", "gemini-3.1-pro"),
        ("grok-4.8", "grok-4.7"),
        ("o5-mini", "o4-mini"),
        ("mistral-small-2604", "mistral-small-2603"),
        ("phi3:mini", "phi-3-mini-128k"),
        ("qwen3.5:0.8b", "qwen3.5-4b"),
        ("deepseek-r1:14b", "deepseek-r1-distill-qwen-14b"),
    ],
)
def test_a_new_version_or_size_borrows_from_its_nearest_relative(name, relative):
    model = lookup(name)
    assert (model.limits_from, model.listed) == (relative, False)
    assert model.name != relative
    assert limits(name) == limits(relative, model.host)


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("gpt-4o[1m]", 128_000),
        ("qwen3.5:cloud[1m]", 262_144),
        ("claude-haiku-4-5[1m]", 200_000),
        ("gemini-2.5-pro[1m]", 1_048_576),
        ("claude-sonnet-4-5[1m]", 200_000),
        ("openrouter/anthropic/claude-sonnet-4.5", 200_000),
        ("gemini-2.5-flash-image", 65_536),
        ("gemini-3.1-flash-image-preview", 131_072),
        ("github_copilot/claude-opus-4.8[1m]", 264_000),
        ("github_copilot/claude-opus-5.5", 1_000_000),
        ("github_copilot/gemini-2.5-pro", None),
        ("opus[1m]", 1_000_000),
        ("house-model[1m]", None),
    ],
)
def test_a_window_of_a_million_goes_only_to_a_model_that_has_one(name, window):
    assert lookup(name).context_window == window


PIECES = ["claude", "gpt", "4", "5", "-", ".", "/", ":", "@", "v1", "[1m]", "ft", "arn:", "\ud800"]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.binary().map(lambda raw: raw.decode("latin-1"))
    | st.lists(st.sampled_from(PIECES), max_size=80).map("".join)
)
def test_any_string_gives_a_name_that_can_be_stored(name):
    model = lookup(name)
    assert model.name.encode().decode() == model.name.lower()
