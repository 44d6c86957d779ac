"""What the HTTP layer sends one model call by, with its resends and its summary calls.

The layer reads and writes bodies that are not compressed. Where it changed nothing, this puts the
compressed bytes back, in both directions.
"""

from collections.abc import AsyncGenerator, AsyncIterator

import httpx2

from ctxbudget_client.proxy.bodies import Body
from ctxbudget_client.proxy.outbound import Outbound


class ModelTransport:
    def __init__(
        self, outbound: Outbound, body: Body, decompressed: bytes | None, limit: int
    ) -> None:
        """Without `decompressed`, the layer was given a stand-in, and the caller's body goes."""
        self._outbound, self._body, self._decompressed = outbound, body, decompressed
        self._limit = limit

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = request.headers
        content: bytes | AsyncIterator[bytes] = await request.aread()
        if self._decompressed is None:
            headers, content = self._body.headers, self._body.passing()
        elif self._body.encoding and content == self._decompressed:
            headers, content = headers.copy(), self._body.as_it_came
            headers["content-encoding"] = self._body.encoding
            headers["content-length"] = str(len(content))
        read_seconds = request.extensions.get("timeout", {}).get("read")
        response = await self._outbound.send(
            request.method, str(request.url), headers, content, read_seconds=read_seconds
        )
        if response.is_success and "stream" in response.headers.get("content-type", ""):
            return response
        return _WholeAnswer(response, self._limit)


def as_it_came(response: httpx2.Response) -> httpx2.Response:
    """The layer's response, compressed again if the layer had read the upstream's to its end."""
    was_read = isinstance(response.stream, httpx2.ByteStream)
    if not (was_read and "compressed" in response.extensions):
        return response
    encoding, chunks = response.extensions["compressed"]
    body, headers = b"".join(chunks), response.headers.copy()
    headers.update({"content-encoding": encoding, "content-length": str(len(body))})
    return httpx2.Response(response.status_code, headers=headers, stream=httpx2.ByteStream(body))


class _WholeAnswer(httpx2.Response):
    """One that the layer may read into memory. It is bounded, and keeps its compressed bytes."""

    def __init__(self, answer: httpx2.Response, limit: int) -> None:
        super().__init__(answer.status_code, headers=answer.headers, stream=answer.stream)
        self._limit = limit

    async def aiter_bytes(self, chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        if encoding := self.headers.get("content-encoding"):
            assert isinstance(self.stream, httpx2.AsyncByteStream)
            self.stream = kept = _Kept(self.stream)
            self.extensions["compressed"] = (encoding, kept.chunks)
        size = 0
        async for chunk in super().aiter_bytes(chunk_size):
            size += len(chunk)
            if size > self._limit:
                raise httpx2.ReadError("the upstream's answer is larger than --max-body-mb")
            yield chunk


class _Kept(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream
        self.chunks: list[bytes] = []

    async def __aiter__(self) -> AsyncGenerator[bytes, None]:
        async for chunk in self._stream:
            self.chunks.append(chunk)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
