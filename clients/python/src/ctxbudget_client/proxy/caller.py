"""The agent's side of one request, over ASGI."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import httpx2

from ctxbudget_client.proxy.headers import Headers, end_to_end

Message = Mapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Caller:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode("ascii")
        self.query: str = scope["query_string"].decode("ascii")
        self.headers = httpx2.Headers(end_to_end(scope["headers"]))
        sent = dict(scope["headers"])
        self.wants_websocket = sent.get(b"upgrade", b"").lower() == b"websocket"
        self.has_body = b"transfer-encoding" in sent or int(sent.get(b"content-length", 0)) > 0
        self.status = 0  # until the answer has begun
        self.answered = False
        self._read_all = asyncio.Event()
        if not self.has_body:
            self._read_all.set()

    async def body(self) -> AsyncIterator[bytes]:
        """What has not been read yet. If the caller hangs up, the reader waits to be cancelled."""
        while not self._read_all.is_set():
            message = await self._receive()
            if not message.get("more_body"):
                self._read_all.set()
            if message["type"] == "http.disconnect":
                await asyncio.Future()  # to end here would pass half a body off as whole
            yield message["body"]

    async def hung_up(self) -> None:
        """Returns once the caller has gone, or has its whole answer."""
        await self._read_all.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def begin(self, status: int, headers: Headers) -> None:
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, chunk: bytes) -> None:
        """Waits while the caller is behind, which holds the upstream back in turn."""
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self, last: bytes = b"") -> None:
        self.answered = True
        await self._send({"type": "http.response.body", "body": last})

    async def answer(self, status: int, content: object) -> None:
        body = json.dumps(content).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await self.begin(status, headers)
        await self.end(body)
