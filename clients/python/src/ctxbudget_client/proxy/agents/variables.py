"""Any command: the variables from which the providers' SDKs and LiteLLM take a base URL."""

from collections.abc import Collection, Mapping
from pathlib import Path

import click
from dotenv import dotenv_values, find_dotenv

from ctxbudget_client.proxy.agents.launch import Launch, tell

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com"

# For each provider, its variables and what each stands for when it is not set.
PROVIDERS: list[Mapping[str, str]] = [
    {"OPENAI_BASE_URL": OPENAI, "OPENAI_API_BASE": OPENAI},
    {"ANTHROPIC_BASE_URL": ANTHROPIC, "ANTHROPIC_API_BASE": ANTHROPIC},
    {"GOOGLE_GEMINI_BASE_URL": GEMINI, "GEMINI_API_BASE": f"{GEMINI}/v1beta"},
    {"OPENROUTER_API_BASE": "https://openrouter.ai/api/v1"},
    {"DEEPSEEK_API_BASE": "https://api.deepseek.com/beta"},
]
# These have no default that we could know.
_ONLY_WHERE_SET = {
    "AZURE_OPENAI_ENDPOINT": False,
    "AZURE_API_BASE": False,
    "HOSTED_VLLM_API_BASE": True,
    "LM_STUDIO_API_BASE": True,
}


def prepare(launch: Launch) -> None:
    # Most programs prefer a variable to their .env, so ours would lead them away from its URL. Nor
    # can that be our upstream: this program may not read the file, which may be a stranger's.
    file = find_dotenv(usecwd=True)
    in_file = set(read_dotenv(Path(file))) if file else set()
    for name in point(launch, left_alone=in_file):
        tell(f"calls to the {name} of {file} will not pass the proxy, unless you export it")


def prepare_mini(launch: Launch) -> None:
    """mini-swe-agent has a .env of its own, which it is sure to read."""
    folder = launch.env.get("MSWEA_GLOBAL_CONFIG_DIR") or click.get_app_dir("mini-swe-agent")
    known = {name for provider in (*PROVIDERS, _ONLY_WHERE_SET) for name in provider}
    for name, url in read_dotenv(Path(folder, ".env")).items():
        if name in known:
            launch.env.setdefault(name, url)
    prepare(launch)


def point(
    launch: Launch, *, left_alone: Collection[str] = (), never_added: Collection[str] = ()
) -> list[str]:
    """Sets the variables. Gives those of `left_alone` for whose sake a provider was skipped."""
    env, skipped = launch.env, []
    for provider in PROVIDERS:
        # Where the user set one, to add another might lead the program to the public API instead.
        names = [name for name in provider if env.get(name)]
        if launch.chosen_upstream or not names:
            names += [name for name in provider if name not in (*names, *never_added)]
        elsewhere = [name for name in provider if name in left_alone and not env.get(name)]
        if elsewhere and not launch.chosen_upstream:
            skipped += elsewhere
            names = [name for name in names if env.get(name)]
        for name in names:
            _point(
                launch, name, provider[name], versioned=provider[name] not in (ANTHROPIC, GEMINI)
            )
    for name, versioned in _ONLY_WHERE_SET.items():
        if env.get(name):
            _point(launch, name, "", versioned=versioned)
    return skipped


def _point(launch: Launch, name: str, default: str, *, versioned: bool) -> None:
    own = launch.env.get(name)
    try:
        launch.env[name] = url = launch.through(own or default, versioned=versioned)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if name == "ANTHROPIC_BASE_URL" and not own:
        # Vercel's AI SDK reads this variable too, and takes it to end in /v1.
        prefix, upstreams = launch.prefix_of(url), launch.upstreams
        upstreams.add(f"{prefix}/messages", upstreams.url_for(f"{prefix}/v1/messages", "", ()))


def read_dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    values = dotenv_values(path, encoding="utf-8-sig")
    return {name: value for name, value in values.items() if value}
