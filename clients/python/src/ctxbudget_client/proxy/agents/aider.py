"""aider: LiteLLM's variables, and a flag where its own files name a base URL. It takes no tools."""

from pathlib import Path
from typing import Any

import yaml

from ctxbudget_client.proxy.agents import variables
from ctxbudget_client.proxy.agents.launch import Launch, read_settings

_FLAG = "--openai-api-base"


def prepare(launch: Launch) -> None:
    own = _own_base_url(launch)
    # LiteLLM prefers these two to their twins, which aider's files may set in ways we do not see.
    variables.point(launch, never_added=("OPENAI_BASE_URL", "ANTHROPIC_API_BASE"))
    if own:
        launch.add_options(_FLAG, launch.through(own))


def _own_base_url(launch: Launch) -> str | None:
    """What aider would put in place of our OPENAI_API_BASE."""
    here = Path.cwd()
    root = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    folders = (Path.home(), root, here)  # the last wins
    dotenv: dict[str, str] = {}
    for file in [each / ".env" for each in folders] + _files(launch, "--env-file"):
        dotenv |= variables.read_dotenv(file)
    config: dict[str, Any] = {}
    for file in [each / ".aider.conf.yml" for each in folders] + _files(launch, "--config", "-c"):
        config |= read_settings(file, _parse_yaml)
    by_precedence = (
        *reversed(launch.values_of(_FLAG)),
        (launch.env | dotenv).get("AIDER_OPENAI_API_BASE"),
        config.get("openai-api-base"),
        dotenv.get("OPENAI_API_BASE"),
    )
    return next((str(url) for url in by_precedence if url), None)


def _files(launch: Launch, *flags: str) -> list[Path]:
    return [Path(name) for name in launch.values_of(*flags)]


def _parse_yaml(text: str) -> object:
    try:
        return yaml.safe_load(text) or {}
    except yaml.YAMLError:
        raise ValueError from None
