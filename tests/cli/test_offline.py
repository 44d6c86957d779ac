"""estimate, config check and keygen."""

import json

import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.tenants import key_digest
from tests.support.bodies import MODELS, PROVIDER_FORMATS, encode, make_body

CHAT = make_body(Format.OPENAI_CHAT)
PLAIN = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.mark.parametrize("format", PROVIDER_FORMATS)
def test_estimate_finds_the_format_and_agrees_with_the_server(run, new_agent, format):
    body, model = make_body(format), MODELS[format]
    printed = json.loads(run("estimate", "--json", "--model", model, input=encode(body)))
    served = new_agent(model=model).estimate((format, body), session_id="").measurement
    assert printed["format"] == format.name.lower().replace("_", "-")
    assert printed["measurement"]["tokens"] == served.tokens
    assert sum(printed["measurement"]["breakdown"].values()) == served.tokens


def test_estimate_prints_a_breakdown_of_a_file_as_windows_saves_it(run, tmp_path):
    path = tmp_path / "request.json"
    path.write_text(json.dumps(CHAT, indent=2), encoding="utf-8-sig", newline="\r\n")
    tokens = json.loads(run("estimate", "--json", input=encode(CHAT)))["measurement"]["tokens"]
    output = run("estimate", path)
    assert f"{tokens:,}, at most" in output
    assert "tool traffic" in output
    assert max(map(len, output.splitlines())) <= 80


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        (b"", [], "not JSON"),
        (b'{"messages": [', [], "JSON"),
        (encode(make_body(Format.GEMINI)), [], "--model: missing"),
        (encode(CHAT), ["--policy", "nope"], "--policy: unknown"),
        (encode(CHAT), ["--format", "gemini"], "OPENAI_CHAT"),
        (encode(PLAIN | {"max_tokens": "n/a"}), [], "max_tokens must be a number"),
        (encode(CHAT), ["--tenant", "nobody"], "--tenant"),
    ],
    ids=range(7),
)
def test_estimate_names_the_cause_of_a_refusal(run, tmp_path, body, options, cause):
    path = tmp_path / "request.json"
    path.write_bytes(body)
    assert cause in run("estimate", path, *options, status=1).removeprefix(f"Error: {path}")


def test_a_new_key_passes_the_config_check_and_its_mapping_prices(run, tmp_path):
    made = json.loads(run("keygen", "--json"))
    assert made["digest"] == key_digest(made["key"])
    assert made["key"] not in run("keygen")
    path = tmp_path / "config.yaml"
    settings = {"api_keys": [made["digest"]], "models": {"mine": {"context_window": 9_000}}}
    settings["budgets"] = [{"per": "label:user", "usd": 5}]
    path.write_text(json.dumps({"tenants": {"acme": settings}}))
    checked = run("config", "check", path)
    assert "tenant acme: keys 1" in checked and "budget: $5.00 for each user" in checked
    assert "9,000 (config)" in run(
        "estimate", "--config", path, "--model", "Mine", input=encode(CHAT)
    )


def test_config_check_shows_a_bad_key_as_text(run, tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text('"\\e[2Jtenants": {}')
    assert r"\x1b[2Jtenants: unknown key" in run("config", "check", path, status=1)
