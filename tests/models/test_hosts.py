import pytest

from ctxbudget.models import lookup


@pytest.mark.parametrize(
    ("name", "given", "host"),
    [
        ("groq/openai/gpt-oss-120b", "", "groq"),
        ("openai/gpt-oss-120b", "API.Groq.com", "groq"),
        ("openai/gpt-oss-120b", "api.groq.com:443", "groq"),
        ("openai/gpt-oss-120b", "https://api.groq.com/openai/v1", "groq"),
        ("github-copilot/gpt-4.1", "", "github_copilot"),
        ("gpt-4.1", "api.business.githubcopilot.com", "github_copilot"),
        ("claude-sonnet-4-5", "us-east5-aiplatform.googleapis.com", "vertex_ai"),
        ("claude-sonnet-4-5", "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock"),
        ("ollama_chat/qwen3:8b", "", "ollama"),
        ("gpt-4o", "", ""),
        ("models/gemini-2.5-pro", "", ""),
        ("house-proxy/gpt-4o", "", "house-proxy"),
        ("groq/qwen3-32b", "LLM.Internal:8000", "llm.internal:8000"),
        ("gpt-4o", "api.groq.com.example.org", "api.groq.com.example.org"),
        ("gpt-4o", "api.groq.com/openai", "groq"),
        ("gpt-4o", "https://api.openai.com/v1/", "openai"),
        ("gpt-4o", "gw.example.com/team-a", "gw.example.com/team-a"),
        ("gpt-4o", "gw.example.com/api.groq.com", "gw.example.com/api.groq.com"),
        ("d", "x.openai.azure.com/openai/deployments/d", "x.openai.azure.com/openai/deployments/d"),
    ],
)
def test_a_host_has_one_name(name, given, host):
    assert lookup(name, given).host == host


def test_a_deployment_has_the_listed_limits_of_its_authority():
    assert lookup("llama-4-scout", "api.groq.com/team-a").context_window == 131_072
    vertex = "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/l/publishers/anthropic"
    assert lookup("claude-opus-4-6", vertex).max_body_bytes == 30 * 10**6


def test_only_a_host_itself_is_known_to_stream_its_usage_unasked():
    hosts = ["api.together.xyz", "api.xiaomimimo.com/team", "api.openai.com", "gateway.internal"]
    found = [lookup("together_ai/qwen3-32b", host).streams_usage for host in hosts]
    assert found == [True, True, False, False]


def test_any_host_can_be_stored():
    hosts = {lookup("gpt-4o", given).host for given in ("\ud800", "h" * 9000, "h" * 9001)}
    assert len(hosts) == 3
    assert all(len(host.encode()) < 64 for host in hosts)


@pytest.mark.parametrize(
    ("name", "host", "megabytes", "images"),
    [
        ("claude-sonnet-4-5", "", 32, 100),
        ("claude-opus-4-6", "gateway.internal", 32, 600),
        ("vertex_ai/claude-opus-4-6", "gateway.internal", 30, 600),
        ("claude-sonnet-4-5@20250929", "", 30, 100),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "", 20, 100),
    ],
)
def test_byte_and_image_limits_are_the_hosts_and_then_the_makers(name, host, megabytes, images):
    model = lookup(name, host)
    assert (model.max_body_bytes, model.max_images) == (megabytes * 10**6, images)


def test_only_recent_claude_models_check_what_comes_before_their_thinking():
    checking = ["claude-fable-5-1", "anthropic/claude-opus-5.5", "claude-sonnet-6"]
    others = ["claude-fable-5", "claude-opus-5-20260701", "claude-3-7-sonnet", "gpt-5.5"]
    found = [name for name in checking + others if lookup(name).checks_thinking_prefix]
    assert found == checking
