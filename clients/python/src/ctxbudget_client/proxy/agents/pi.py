"""pi, which takes base URLs and MCP servers from an extension that a flag names."""

import json
from importlib.resources import files
from pathlib import Path

import json5

from ctxbudget_client.proxy.agents.launch import MCP_SERVER_NAME, Launch, read_settings
from ctxbudget_client.proxy.agents.variables import ANTHROPIC, GEMINI, OPENAI

# As pi spells them, and whether each ends in the API's version. The extension redirects only a
# model whose base URL is one of these, so one that has gone out of date does no harm.
_BUILT_IN = {
    ANTHROPIC: False,
    OPENAI: True,
    f"{GEMINI}/v1beta": True,
    "https://chatgpt.com/backend-api": False,
    "https://openrouter.ai/api": False,
    "https://openrouter.ai/api/v1": True,
    "https://api.deepseek.com": True,
    "https://api.groq.com/openai/v1": True,
    "https://api.mistral.ai": False,
    "https://api.x.ai/v1": True,
}


def prepare(launch: Launch) -> None:
    urls = _BUILT_IN | _own_base_urls(launch)
    plan: dict[str, object] = {
        "routes": {url: launch.through(url, versioned=each) for url, each in urls.items()}
    }
    if launch.mcp_command:
        program, *arguments = launch.mcp_command
        server = {"command": program, "args": arguments, "exposure": "direct"}
        plan["mcpServers"] = {MCP_SERVER_NAME: server}
    launch.env["CTXBUDGET_PI_PLAN"] = json.dumps(plan)
    launch.add_options("--extension", str(files(__package__) / "pi_extension.js"))


def _own_base_urls(launch: Launch) -> dict[str, bool]:
    named = [launch.env.get("PI_CODING_AGENT_DIR"), *launch.values_of("--agent-dir")]
    folder = Path(named[-1] or "~/.pi/agent").expanduser()
    urls = {}
    for provider in (
        read_settings(folder / "models.json", json5.loads).get("providers", {}).values()
    ):
        for each in (provider, *provider.get("models", ())):
            url = each.get("baseUrl", "")
            if url.startswith("http") and "{" not in url:  # pi fills in a {VARIABLE} later
                urls[url] = each.get("api", provider.get("api")) != "anthropic-messages"
    return urls
