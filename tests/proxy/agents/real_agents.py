"""Other people's agents, each set up as its user would set it up for a provider at some URL."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.integrations.offline import OFFLINE
from tests.proxy.model import TASK, entry
from tests.proxy.process import COMMAND

INSTALLED = Path(__file__).parents[3] / ".tools" / "agents"
_PROGRAMS = ("node/bin", "npm/node_modules/.bin", "aider/bin", "mini/bin")
# No telemetry, update check or download.
_QUIET = OFFLINE | {
    "AIDER_ANALYTICS": "false",
    "AIDER_CHECK_UPDATE": "false",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "npm_config_offline": "true",
}


class Agent:
    """`set_up` writes the user's own settings, and gives the command and its variables."""

    takes_mcp = True
    # Its tokens in a request that holds only the task, rounded up.
    opening_tokens = 5_000
    # The model's last tool call, for an agent that does not stop without one.
    last_call = None

    def __init__(self, folder, days):
        self.home, self.project, self.days = folder / "home", folder / "project", days
        self.own_files = {}

    def run(self, url, *proxy_flags):
        """In a new home. With `proxy_flags` it runs through `ctxbudget-proxy run`."""
        for folder in (self.home, self.project):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for day in range(1, self.days + 1):
            (self.project / f"day{day}.txt").write_text(entry(day))
        command, variables = self.set_up(url)
        path = [*(str(INSTALLED / each) for each in _PROGRAMS), os.environ["PATH"]]
        env = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        env |= {"HOME": str(self.home), "PATH": os.pathsep.join(path)} | _QUIET | variables
        return subprocess.run(
            [*COMMAND, "run", *proxy_flags, "--", *command] if proxy_flags else command,
            input=self.typed(),
            cwd=self.project,
            env=env,
            capture_output=True,
            text=True,
            timeout=500,
        )

    def typed(self):
        return ""

    def shell(self, day):
        return "bash", {"command": f"cat day{day}.txt"}

    def write(self, name, content):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        self.own_files[file] = content if isinstance(content, str) else json.dumps(content)
        file.write_text(self.own_files[file])


class ClaudeCode(Agent):
    """On Anthropic's API."""

    opening_tokens = 12_000

    def set_up(self, url):
        self.write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": url}})
        flags = ["--model=house", "--tools=Bash", "--allowedTools=Bash(cat:*)"]
        return ["claude", "-p", TASK, *flags], {"ANTHROPIC_API_KEY": "none"}

    def shell(self, day):
        return "Bash", {"command": f"cat day{day}.txt"}


class Codex(Agent):
    """On Responses, which it first tries over a WebSocket."""

    opening_tokens = 12_000

    def set_up(self, url):
        config = f"""
            model = "house"
            openai_base_url = "{url}/v1"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            otel.metrics_exporter = "none"
            features.plugins = false
            features.apps = false
        """
        self.write(".codex/config.toml", config)
        # Its sandbox needs kernel features that containers lack. The model only ever runs `cat`.
        flags = ["--skip-git-repo-check", "--sandbox=danger-full-access"]
        return ["codex", "-c", "web_search=disabled", "exec", *flags, TASK], {
            "CODEX_API_KEY": "none"
        }

    def shell(self, day):
        return "exec_command", {"cmd": f"cat day{day}.txt", "login": False}


class Opencode(Agent):
    """On Chat Completions."""

    opening_tokens = 10_000

    def set_up(self, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "none"},
            "models": {"house": {}},
        }
        config = {"$schema": "https://opencode.ai/config.json", "share": "disabled"}
        config |= {"provider": {"own": provider}, "enabled_providers": ["own"]}
        self.write(".config/opencode/opencode.json", config)
        return ["opencode", "run", "--model=own/house", TASK], {}

    def shell(self, day):
        return "bash", {"command": f"cat day{day}.txt", "description": "Read a day"}


class Pi(Agent):
    """On Anthropic's API, from a provider whose models have two base URLs."""

    def set_up(self, url):
        other = {"id": "other", "api": "openai-completions", "baseUrl": f"{url}/v1"}
        models = [{"id": "house", "contextWindow": 200_000}, other]
        provider = {"baseUrl": url, "api": "anthropic-messages", "apiKey": "none", "models": models}
        self.write(".pi/agent/models.json", {"providers": {"own": provider}})
        return ["pi", "--print", "--model", "own/house", TASK], {}


class PiOnResponses(Agent):
    """With one of its built-in providers."""

    def set_up(self, url):
        self.write(".pi/agent/models.json", {"providers": {"openai": {"baseUrl": f"{url}/v1"}}})
        return ["pi", "--print", "--model", "openai/gpt-4.1", TASK], {"OPENAI_API_KEY": "none"}


class Aider(Agent):
    """On Chat Completions. It has no tools, so its user pastes each day in."""

    takes_mcp = False
    shell = None

    def set_up(self, url):
        self.write(".aider.conf.yml", f"openai-api-base: {url}/v1\nopenai-api-key: none\n")
        # It would download LiteLLM's list of models if it had no copy.
        self.write(".aider/caches/model_prices_and_context_window.json", {"none": {}})
        flags = ["--no-git", "--no-pretty", "--no-fancy-input", "--no-show-model-warnings"]
        flags += ["--no-show-release-notes", "--max-chat-history-tokens=1000000"]
        return ["aider", "--model=openai/house", *flags], {}

    def typed(self):
        return "".join(entry(day).replace("\n", " ") + "\n" for day in range(1, self.days + 1))


class MiniSweAgent(Agent):
    """On Chat Completions, not streamed."""

    takes_mcp = False

    def set_up(self, url):
        settings = f"MSWEA_CONFIGURED=true\nOPENAI_API_BASE={url}/v1\nOPENAI_API_KEY=none\n"
        self.write(".config/mini-swe-agent/.env", settings)
        command = ["mini", "--model=openai/house", "--yolo", "--exit-immediately", "--task", TASK]
        return command, {"MSWEA_COST_TRACKING": "ignore_errors"}

    def last_call(self, _):
        return "bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}


AGENTS = [ClaudeCode, Codex, Opencode, Pi, PiOnResponses, Aider, MiniSweAgent]
