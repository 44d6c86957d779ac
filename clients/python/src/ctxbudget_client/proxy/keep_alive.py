"""Keeps a caller from timing out while its request waits for a summary.

Only an event stream has bytes that mean nothing. To send them the proxy must say 200 before the
provider has said anything, so a later error can only be an event, which no SDK retries. That is
why they begin only once a summary is awaited, and as late as timeouts allow. Any other caller that
times out loses nothing: the summary goes on, and its retry finds it.
"""

import asyncio
import json
import time
from contextlib import suppress
from urllib.parse import parse_qs

from ctxbudget_client._types import Format
from ctxbudget_client.proxy.caller import Caller

_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-ctxbudget-fitted", b"pending"),
]
_PINGS = {
    Format.ANTHROPIC_MESSAGES: b'event: ping\ndata: {"type": "ping"}\n\n',
    # Google's Python SDK takes a comment for the start of an error.
    Format.GEMINI: b"\n\n",
}
_COMMENT = b": keep-alive\n\n"
# In these, OpenAI's and Anthropic's SDKs say how many seconds they will wait.
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")
_SHARE_OF_TIMEOUT = 0.75
_SHORTEST_TIMEOUT = 0.1


class KeepAlive:
    def __init__(self, caller: Caller, format: Format, body: bytes, seconds: float) -> None:
        self._caller, self._format, self._body = caller, format, body
        self._seconds = _silence_allowed(caller, seconds)
        self._first_at = time.monotonic() + self._seconds  # the caller's clock is running already
        self._task: asyncio.Task[None] | None = None
        self._stopped = False

    def start(self) -> None:
        if self._seconds and not self._task and not self._stopped:
            self._task = asyncio.create_task(self._ping())

    def stop(self) -> None:
        self._stopped = True
        if self._task:
            self._task.cancel()

    async def _ping(self) -> None:
        await asyncio.sleep(self._first_at - time.monotonic())
        if not self._expects_events():
            return
        await self._caller.begin(200, _HEADERS)
        while True:
            await self._caller.write(_PINGS.get(self._format, _COMMENT))
            await asyncio.sleep(self._seconds)

    def _expects_events(self) -> bool:
        if self._format is Format.GEMINI:
            asks_for_events = parse_qs(self._caller.query).get("alt") == ["sse"]
            return asks_for_events and "streamGenerateContent" in self._caller.path
        # Bedrock's streams are binary, and are asked for by the URL alone.
        return json.loads(self._body).get("stream") is True


def _silence_allowed(caller: Caller, seconds: float) -> float:
    for name in _TIMEOUT_HEADERS:
        with suppress(ValueError):
            if (timeout := float(caller.headers.get(name, ""))) >= _SHORTEST_TIMEOUT:
                seconds = min(seconds, timeout * _SHARE_OF_TIMEOUT)
    return seconds
