"""Codex, whose `-c` overrules its config files. It drops WebSockets when the proxy answers 426."""

import json
import tomllib
from pathlib import Path
from typing import Any

from ctxbudget_client.proxy.agents.launch import MCP_SERVER_NAME, Launch, read_settings, tell
from ctxbudget_client.proxy.agents.variables import OPENAI

_CHATGPT = "https://chatgpt.com/backend-api/codex"


def prepare(launch: Launch) -> None:
    config = _config(launch)
    provider = "oss" if "--oss" in launch.options else config.get("model_provider", "openai")
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    if provider != "openai" and key not in config:
        tell(f"Codex's provider {provider} has no base_url in its config, so the proxy is not used")
        return
    url = launch.through(config.get(key) or launch.env.get("OPENAI_BASE_URL") or OPENAI)
    if not (config.get(key) or launch.chosen_upstream):
        # The user may log in either way after we have started, so each request decides.
        launch.upstreams.add_alternative(launch.prefix_of(url), "chatgpt-account-id", _CHATGPT)
    _set(launch, key, url)
    if launch.mcp_command:
        program, *arguments = launch.mcp_command
        server = {
            "command": program,
            "args": arguments,
            "env_vars": ["PYTHONPATH"],  # Codex passes on only those that are named
            "required": True,  # or it does not wait, and a tool that comes later voids the cache
        }
        for name, value in server.items():
            _set(launch, f"mcp_servers.{MCP_SERVER_NAME}.{name}", value)


def _set(launch: Launch, key: str, value: object) -> None:
    launch.add_options("-c", f"{key}={json.dumps(value, ensure_ascii=False)}")


def _config(launch: Launch) -> dict[str, Any]:
    """By dotted key. A project's own file is not read, as Codex lets it name no provider."""
    home = Path(launch.env.get("CODEX_HOME") or Path.home() / ".codex")
    files = [Path("/etc/codex/config.toml")]
    if "--ignore-user-config" not in launch.options:
        files.append(home / "config.toml")
    files += [home / f"{name}.config.toml" for name in launch.values_of("--profile", "-p")]
    config: dict[str, Any] = {}
    for file in files:
        config |= _flat(read_settings(file, tomllib.loads))
    for override in launch.values_of("--config", "-c"):
        try:
            config |= _flat(tomllib.loads(override))
        except tomllib.TOMLDecodeError:
            key, _, text = override.partition("=")
            config[key.strip()] = text.strip()
    return config


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
        )
    return flat
