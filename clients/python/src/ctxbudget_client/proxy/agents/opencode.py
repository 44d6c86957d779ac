"""opencode, whose OPENCODE_CONFIG_CONTENT is laid over its config files."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import json5

from ctxbudget_client.proxy.agents.launch import MCP_SERVER_NAME, Launch, read_settings
from ctxbudget_client.proxy.agents.variables import ANTHROPIC, GEMINI, OPENAI

_CONTENT = "OPENCODE_CONFIG_CONTENT"
# Providers that need no config: the variable that turns each on, and its base URL.
_BUILT_IN = {
    "anthropic": ("ANTHROPIC_API_KEY", f"{ANTHROPIC}/v1"),
    "openai": ("OPENAI_API_KEY", OPENAI),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", f"{GEMINI}/v1beta"),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "deepseek": ("DEEPSEEK_API_KEY", "https://api.deepseek.com"),
    "groq": ("GROQ_API_KEY", "https://api.groq.com/openai/v1"),
    "mistral": ("MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
    "xai": ("XAI_API_KEY", "https://api.x.ai/v1"),
}
_BASE_URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}


def prepare(launch: Launch) -> None:
    if not shutil.which(launch.command[0]):
        return  # which is reported when it is run
    content = json5.loads(launch.env.get(_CONTENT) or "{}")
    for name, url in _base_urls(launch).items():
        provider = content.setdefault("provider", {}).setdefault(name, {})
        provider.setdefault("options", {})["baseURL"] = launch.through(url)
    if launch.mcp_command:
        server = {"type": "local", "command": launch.mcp_command}
        content.setdefault("mcp", {})[MCP_SERVER_NAME] = server
    launch.env[_CONTENT] = json.dumps(content)


def _base_urls(launch: Launch) -> dict[str, str]:
    """Only of providers that are in use, since to name one in the config turns it on."""
    env, configured = launch.env, _config(launch).get("provider", {})
    data = Path(env.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    logins = read_settings(data / "opencode/auth.json", json.loads)
    urls = {}
    for name, (key_variable, default) in _BUILT_IN.items():
        if env.get(key_variable) or name in logins or name in configured:
            urls[name] = env.get(_BASE_URL_VARIABLES.get(name, "")) or default
    for name, provider in configured.items():
        own = provider.get("options", {}).get("baseURL")
        if not own and any("provider" in each for each in provider.get("models", {}).values()):
            urls.pop(name, None)  # its models may each have a URL, which ours would overrule
        elif own := own or provider.get("api"):
            urls[name] = own
    # opencode fills in a ${VARIABLE} later.
    return {name: url for name, url in urls.items() if "${" not in url}


def _config(launch: Launch) -> dict[str, Any]:
    """It comes from half a dozen places, so opencode is asked."""
    named = [*launch.values_of("--dir"), *launch.options[:1]]
    project = next((each for each in named if each != "run" and Path(each).is_dir()), None)
    # A file, because it exits before a pipe has taken a long answer.
    with tempfile.TemporaryFile() as output:
        subprocess.run(
            [str(Path(shutil.which(launch.command[0]) or "").absolute()), "debug", "config"],
            cwd=project,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        output.seek(0)
        try:
            return dict(json.load(output))
        except ValueError:
            raise ValueError("`opencode debug config` failed; run it to see why") from None
