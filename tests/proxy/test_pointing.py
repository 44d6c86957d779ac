"""Where each agent's requests would go, given its user's settings. Nothing is started or sent."""

import json
import os
from pathlib import Path

import pytest

from ctxbudget_client.proxy import agents

PROXY, OWN = "http://127.0.0.1:1", "https://llm.example.com"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": os.defpath})
    return tmp_path


def prepare(*command, upstream=None, recall=True, **env):
    os.environ.update(env)
    return agents.prepare(command, proxy_url=PROXY, upstream=upstream, recall=recall)


def destination(launch, base_url, path="", headers=()):
    assert base_url.startswith(PROXY)
    return launch.upstreams.url_for(base_url.removeprefix(PROXY) + path, "", headers)


def save(file, content):
    """With a byte-order mark and CRLF, as an editor on Windows would."""
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    Path(file).write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_any_command_is_given_each_sdks_variable():
    launch = prepare("agent")
    for name, path, expected in [
        ("OPENAI_BASE_URL", "/responses", "https://api.openai.com/v1/responses"),
        ("ANTHROPIC_BASE_URL", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/messages", "https://api.anthropic.com/v1/messages"),
        ("GOOGLE_GEMINI_BASE_URL", "/v1", "https://generativelanguage.googleapis.com/v1"),
    ]:
        assert destination(launch, launch.env[name], path) == expected
    assert launch.command == ["agent"]


@pytest.mark.parametrize(
    ("upstream", "for_openai", "for_anthropic"),
    [(OWN, "/v1", ""), (f"{OWN}/v1/", "/v1", ""), (f"{OWN}/paas/v4", "/paas/v4", "/paas/v4")],
)
def test_an_upstream_flag_stands_for_every_provider(upstream, for_openai, for_anthropic):
    launch = prepare("agent", upstream=upstream, OPENAI_BASE_URL="https://other.example.com/v1")
    assert destination(launch, launch.env["OPENAI_BASE_URL"]) == OWN + for_openai
    assert destination(launch, launch.env["ANTHROPIC_BASE_URL"]) == OWN + for_anthropic


def test_no_variable_of_ours_leads_away_from_a_url_that_the_user_set(home, capsys):
    save(home / ".env", f"ANTHROPIC_BASE_URL={OWN}\n")
    launch = prepare("agent", OPENAI_API_BASE=f"{OWN}/v1")
    assert destination(launch, launch.env["OPENAI_API_BASE"]) == f"{OWN}/v1"
    assert not {"OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"} & set(launch.env)
    assert "ANTHROPIC_BASE_URL" in capsys.readouterr().err


def test_a_variable_that_is_no_url_is_named():
    with pytest.raises(ValueError, match="OPENAI_BASE_URL: "):
        prepare("agent", OPENAI_BASE_URL="localhost:8000")


def test_the_agent_reaches_us_past_a_forward_proxy():
    launch = prepare("agent", HTTPS_PROXY="http://proxy.example.com", NO_PROXY=".internal")
    assert launch.env["NO_PROXY"] == launch.env["no_proxy"] == ".internal,127.0.0.1"


def claude_settings(launch):
    return json.loads(Path(launch.values_of("--settings")[-1]).read_text())


def test_claude_code_keeps_what_it_has_with_anthropic_and_the_users_settings():
    given = {"model": "opus", "env": {"ENABLE_TOOL_SEARCH": "auto"}}
    launch = prepare("/opt/bin/claude", "--settings", json.dumps(given), "--", "-a prompt")
    settings = claude_settings(launch)
    assert destination(launch, settings["env"]["ANTHROPIC_BASE_URL"]) == "https://api.anthropic.com"
    assert settings["env"]["_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"] == "1"
    assert (settings["model"], settings["env"]["ENABLE_TOOL_SEARCH"]) == ("opus", "auto")
    assert launch.command[-2:] == ["--", "-a prompt"]
    launch.clean_up()
    assert not Path(launch.values_of("--settings")[-1]).exists()


def test_claude_code_is_not_told_that_another_gateway_is_anthropic(home):
    save(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN}})
    launch = prepare("claude", recall=False, ANTHROPIC_BASE_URL="https://overruled.example.com")
    assert claude_settings(launch) == {"env": {"ANTHROPIC_BASE_URL": f"{PROXY}/llm.example.com"}}
    assert destination(launch, launch.env["ANTHROPIC_BASE_URL"]) == OWN
    assert "--mcp-config" not in launch.command


def test_a_projects_base_url_counts_only_once_claude_code_trusts_the_project(home):
    save(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": OWN}})
    launch = prepare("claude")
    assert (launch.command, launch.env.get("ANTHROPIC_BASE_URL")) == (["claude"], None)
    save(home / ".claude.json", {"projects": {str(Path.cwd()): {"hasTrustDialogAccepted": True}}})
    launch = prepare("claude")
    assert destination(launch, launch.env["ANTHROPIC_BASE_URL"]) == OWN


def test_a_damaged_settings_file_is_named_and_not_guessed_at(home):
    save(home / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": ')
    with pytest.raises(ValueError, match=r"settings\.json"):
        prepare("claude")


def test_codex_goes_to_the_api_or_to_chatgpt_as_each_request_is_logged_in():
    launch = prepare("codex", recall=False)
    key, _, url = launch.command[-1].partition("=")
    assert key == "openai_base_url"
    assert destination(launch, json.loads(url)) == "https://api.openai.com/v1"
    logged_in = destination(launch, json.loads(url), "/responses", {"chatgpt-account-id"})
    assert logged_in == "https://chatgpt.com/backend-api/codex/responses"


@pytest.mark.parametrize("choice", [["-p", "work"], ["-cmodel_provider=own"]])
def test_codex_keeps_a_provider_of_the_users_own(home, choice):
    save(home / ".codex/config.toml", f'[model_providers.own]\nbase_url = "{OWN}/v1"\n')
    save(home / ".codex/work.config.toml", 'model_provider = "own"\n')
    launch = prepare("codex", *choice, recall=False)
    key, _, url = launch.command[-1].partition("=")
    assert key == "model_providers.own.base_url"
    assert destination(launch, json.loads(url), headers={"chatgpt-account-id"}) == f"{OWN}/v1"


def test_opencode_has_only_the_providers_in_use_redirected(home):
    resolved = {"provider": {"own": {"options": {"baseURL": f"{OWN}/v1"}}}}
    (home / "opencode").write_text(f"#!/bin/sh\necho '{json.dumps(resolved)}'\n")
    (home / "opencode").chmod(0o755)
    save(home / ".local/share/opencode/auth.json", {"anthropic": {"type": "api"}})
    content = '{"theme": "dark", /* a comment */}'
    launch = prepare(str(home / "opencode"), OPENCODE_CONFIG_CONTENT=content)
    config = json.loads(launch.env["OPENCODE_CONFIG_CONTENT"])
    urls = {name: each["options"]["baseURL"] for name, each in config["provider"].items()}
    assert {name: destination(launch, url) for name, url in urls.items()} == {
        "anthropic": "https://api.anthropic.com/v1",
        "own": f"{OWN}/v1",
    }
    assert all(url.endswith("/v1") for url in urls.values())
    assert (config["theme"], list(config["mcp"])) == ("dark", ["ctxbudget"])


@pytest.mark.parametrize(
    ("file", "text"),
    [(".aider.conf.yml", f"openai-api-base: {OWN}\n"), (".env", f"OPENAI_API_BASE={OWN}\n")],
)
def test_aider_keeps_the_base_url_of_its_own_files(file, text):
    save(file, text)
    launch = prepare("aider")
    assert destination(launch, launch.values_of("--openai-api-base")[-1]) == OWN
    assert "OPENAI_BASE_URL" not in launch.env
