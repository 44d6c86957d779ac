"""How each agent is pointed at the proxy, with flags and variables alone: no file of its is edited.

The rule for all is that a request ends up where it would have gone without us. Where we cannot be
sure where that is, the agent is left to go there directly.
"""

from collections.abc import Sequence
from pathlib import Path

from ctxbudget_client.proxy.agents import aider, claude_code, codex, opencode, pi, variables
from ctxbudget_client.proxy.agents.launch import Launch

_BY_COMMAND = {
    "aider": aider.prepare,
    "claude": claude_code.prepare,
    "codex": codex.prepare,
    "mini": variables.prepare_mini,
    "mini-swe-agent": variables.prepare_mini,
    "opencode": opencode.prepare,
    "pi": pi.prepare,
}


def prepare(
    command: Sequence[str], *, proxy_url: str, upstream: str | None, recall: bool
) -> Launch:
    """Raises ValueError or OSError where a URL or one of the agent's files cannot be read."""
    launch = Launch(command, proxy_url=proxy_url, upstream=upstream, recall=recall)
    _BY_COMMAND.get(Path(command[0]).name, variables.prepare)(launch)
    return launch
