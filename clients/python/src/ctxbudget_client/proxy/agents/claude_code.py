"""Claude Code. Its settings files overrule the environment, and `--settings` overrules them."""

import json
from pathlib import Path
from typing import Any

from ctxbudget_client.proxy.agents.launch import MCP_SERVER_NAME, Launch, read_settings, tell
from ctxbudget_client.proxy.agents.variables import ANTHROPIC

_BASE_URL = "ANTHROPIC_BASE_URL"
# Behind any base URL it gives up tool search and the 1M window, unless it is told these.
_AS_WITH_ANTHROPIC = {
    "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
    "ENABLE_TOOL_SEARCH": "true",
}


def prepare(launch: Launch) -> None:
    settings = _given_settings(launch)
    sources = (launch.values_of("--setting-sources") or ["user,project,local"])[-1]
    folder = Path(launch.env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    of_user = _env_in(folder / "settings.json") if "user" in sources else {}
    of_project: dict[str, str] = {}
    for source, name in (("project", "settings.json"), ("local", "settings.local.json")):
        if source in sources and Path.cwd() != Path.home():
            of_project |= _env_in(Path(".claude", name))
    if _BASE_URL in of_project and not (launch.chosen_upstream or _trusts_this_folder(launch)):
        tell("this project sets a base URL, so the proxy is not used until Claude Code trusts it")
        return

    env = launch.env | of_user | of_project | settings.get("env", {})
    real = env.get(_BASE_URL) or ANTHROPIC
    ours = {_BASE_URL: launch.through(real, versioned=False)}
    if launch.prefix_of(ours[_BASE_URL]) == "/api.anthropic.com":
        ours |= {name: value for name, value in _AS_WITH_ANTHROPIC.items() if name not in env}
    launch.env |= ours
    settings["env"] = settings.get("env", {}) | ours
    if launch.mcp_command and "--strict-mcp-config" not in launch.options:
        program, *arguments = launch.mcp_command
        # Without alwaysLoad, tool search would hide it from the model.
        server = {"command": program, "args": arguments, "alwaysLoad": True}
        launch.add_options("--mcp-config", json.dumps({"mcpServers": {MCP_SERVER_NAME: server}}))
        allowed = settings.setdefault("permissions", {}).setdefault("allow", [])
        allowed.append(f"mcp__{MCP_SERVER_NAME}__recall_history")
    launch.add_options("--settings", launch.write("settings.json", json.dumps(settings)))


def _given_settings(launch: Launch) -> dict[str, Any]:
    """Only the last `--settings` counts, so ours must hold the user's."""
    given = (launch.values_of("--settings") or ["{}"])[-1]
    if given.lstrip().startswith("{"):
        return dict(json.loads(given))
    return read_settings(Path(given).resolve(strict=True), json.loads)


def _env_in(path: Path) -> dict[str, str]:
    return dict(read_settings(path, json.loads).get("env") or {})


def _trusts_this_folder(launch: Launch) -> bool:
    """A stranger's repository must not get the user's key through us before the user is asked."""
    if "-p" in launch.options or "--print" in launch.options:
        return True  # it asks nothing then
    state = Path(launch.env.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    project = read_settings(state, json.loads).get("projects", {}).get(str(Path.cwd()), {})
    return bool(project.get("hasTrustDialogAccepted"))
