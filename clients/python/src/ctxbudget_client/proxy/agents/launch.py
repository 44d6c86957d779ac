"""A command that is about to run, with its variables and the upstreams that it will need."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ctxbudget_client.proxy.upstreams import Upstreams, base_url

MCP_SERVER_NAME = "ctxbudget"


class Launch:
    def __init__(
        self, command: Sequence[str], *, proxy_url: str, upstream: str | None, recall: bool
    ) -> None:
        self.command, self.env, self.upstreams = list(command), dict(os.environ), Upstreams()
        self._proxy_url = proxy_url
        self.chosen_upstream = base_url(upstream) if upstream else None
        # With -P, no module in the agent's working folder is taken for one of ours.
        mcp_command = [sys.executable, "-P", "-m", "ctxbudget_client.proxy", "mcp"]
        self.mcp_command = mcp_command if recall else None
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._bypass_forward_proxies()

    def through(self, url: str, *, versioned: bool = True) -> str:
        """The base URL that leads through the proxy to where `url` does, or to `--upstream`.

        `versioned` is whether such a base URL ends in the API's version, as OpenAI's SDKs expect,
        or leaves it to the SDK, as Anthropic's do.
        """
        real = base_url(url)
        if chosen := self.chosen_upstream:
            path = chosen.path.rstrip("/")
            if not versioned:
                path = path.removesuffix("/v1")
            elif not path:
                path = "/v1beta" if real.path.rstrip("/").endswith("/v1beta") else "/v1"
            real = chosen.copy_with(path=path)
        # Agents look for a provider's name in a base URL, and for a last /v1, so both stay in it.
        prefix = f"/{real.netloc.decode()}{real.raw_path.decode().rstrip('/')}"
        self.upstreams.add(prefix, str(real))
        return self._proxy_url + prefix

    def prefix_of(self, url: str) -> str:
        """For a URL that `through` gave."""
        return url.removeprefix(self._proxy_url)

    @property
    def options(self) -> list[str]:
        """The command's arguments, up to a `--`."""
        return self.command[1 : self._end_of_options]

    def values_of(self, *flags: str) -> list[str]:
        """What was given as `--flag VALUE`, `--flag=VALUE` or `-fVALUE`, in order."""
        values, options = [], self.options
        for option, following in zip(options, [*options[1:], ""], strict=False):
            for flag in flags:
                if option == flag:
                    values.append(following)
                elif option.startswith(f"{flag}=" if flag.startswith("--") else flag):
                    values.append(option.removeprefix(flag).removeprefix("="))
        return values

    def add_options(self, *options: str) -> None:
        """After the user's own, so that these win."""
        self.command[self._end_of_options : self._end_of_options] = options

    def write(self, name: str, text: str) -> str:
        """Gives the path of a file that only this user can read, and that goes when we do."""
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="ctxbudget-")
        path = Path(self._folder.name, name)
        path.write_text(text, encoding="utf-8")
        return str(path)

    def clean_up(self) -> None:
        if self._folder:
            self._folder.cleanup()

    @property
    def _end_of_options(self) -> int:
        return self.command.index("--") if "--" in self.command else len(self.command)

    def _bypass_forward_proxies(self) -> None:
        """A company's HTTP_PROXY cannot reach our port. We go through it in the agent's place."""
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in self.env):
            listed = self.env.get("no_proxy") or self.env.get("NO_PROXY")
            if listed != "*":
                with_ours = f"{listed},127.0.0.1" if listed else "127.0.0.1"
                self.env |= {"no_proxy": with_ours, "NO_PROXY": with_ours}


def read_settings(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    """One of an agent's files. Empty if there is none. Raises ValueError if it is damaged."""
    if not path.is_file():
        return {}
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = parse(text) if text.strip() else {}
    except ValueError:
        settings = None  # the parser's message may quote a key
    if not isinstance(settings, dict):
        raise ValueError(f"{path} may name the agent's provider, but it is not valid")
    return settings


def tell(text: str) -> None:
    print(f"ctxbudget: {text}", file=sys.stderr)
