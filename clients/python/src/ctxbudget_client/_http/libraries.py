"""httpx2 and httpx have one interface and different classes, and each SDK checks for its own."""

import importlib
import importlib.metadata
import importlib.util
import re
import socket
import sys
from collections.abc import Callable
from typing import Any, Literal

Library = Literal["httpx2", "httpx"]

_LIBRARIES: tuple[Library, ...] = ("httpx2", "httpx")
# SDKs that take an HTTP client, as module and distribution.
_SDKS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "google.genai": "google-genai",
    "groq": "groq",
    "cerebras.cloud.sdk": "cerebras-cloud-sdk",
    "together": "together",
    "mistralai": "mistralai",
}


def new_client(library: Library | None, wrap: Callable[[Any], Any], asynchronous: bool) -> Any:
    """A client with the settings that the providers' SDKs choose, and each transport wrapped."""
    module = _load(library)
    client = (module.AsyncClient if asynchronous else module.Client)(
        timeout=module.Timeout(600, connect=5),
        limits=module.Limits(max_connections=1000, max_keepalive_connections=100),
        follow_redirects=True,
    )
    # A client that is given a transport ignores HTTPS_PROXY, and neither library has a public way
    # to the transports that it makes from that variable.
    for inner in (client._transport, *client._mounts.values()):
        if inner is not None:
            inner._pool._socket_options = _keep_alive()
    client._transport = wrap(client._transport)
    client._mounts = {urls: inner and wrap(inner) for urls, inner in client._mounts.items()}
    return client


def _keep_alive() -> list[tuple[int, int, int]]:
    """Without TCP keep-alive, a NAT drops the connection of a call that thinks for minutes."""
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    # Each system has some of these. TCP_KEEPALIVE is macOS's name for TCP_KEEPIDLE.
    timings = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
    for name, value in timings.items():
        if hasattr(socket, name):
            options.append((socket.IPPROTO_TCP, getattr(socket, name), value))
    return options


def _load(library: Library | None) -> Any:
    """The named module, or else the one that the program's SDKs need."""
    if library not in (None, *_LIBRARIES):
        raise ValueError('library must be "httpx2" or "httpx"')
    for name in [library] if library else [*_needed_by_sdks(), *_LIBRARIES]:
        if importlib.util.find_spec(name):
            return importlib.import_module(name)
    raise ImportError(
        f"http_client() needs {library or 'httpx2 or httpx'}, which comes with a provider's SDK; "
        "install the SDK, or that package"
    )


def _needed_by_sdks() -> list[Library]:
    """An SDK built on httpx takes nothing else. Of those on httpx2, only Anthropic's is strict."""
    needed: list[Library] = []
    for module, distribution in _SDKS.items():
        if module in sys.modules:
            required = _requirements(distribution)
            if "httpx2" in required:
                needed += ["httpx2"] if module == "anthropic" else []
            elif "httpx" in required:
                needed.append("httpx")
    return needed


def _requirements(distribution: str) -> set[str]:
    try:
        lines = importlib.metadata.requires(distribution) or []
    except importlib.metadata.PackageNotFoundError:
        return set()
    return {re.split(r"[^\w.-]", line)[0] for line in lines if "extra ==" not in line}


def of(message: object) -> Any:
    """The module that a request or a response belongs to."""
    names = (each.__module__.partition(".")[0] for each in type(message).__mro__)
    return sys.modules[next(name for name in names if name in _LIBRARIES)]
