from pathlib import Path

import yaml

from ctxbudget.config import parse


def tenant_with(models):
    text = yaml.safe_dump({"tenants": {"default": {"models": models}}})
    return parse({Path("config.yaml"): text.encode()}).tenants["default"]


def test_a_setting_leaves_the_other_limits_to_the_spelling_and_the_host():
    tenant = tenant_with(
        {"claude-sonnet-4-5": {"output_cap": 9}, "llama-4-scout": {"input_cap": 7}}
    )
    marked = tenant.model("claude-sonnet-4-5[1m]").window
    assert (marked.size, marked.output_cap) == (200_000, 9)
    hosted = tenant.model("llama-4-scout", "api.groq.com").window
    assert (hosted.size, hosted.input_cap) == (131_072, 7)


def test_a_deployment_is_on_its_own_host_whatever_it_is_like():
    model = tenant_with({"groq/house": {"like": "llama-4-scout"}}).model("groq/house")
    assert (model.name, model.profile.host, model.window.size) == ("groq/house", "groq", 131_072)
