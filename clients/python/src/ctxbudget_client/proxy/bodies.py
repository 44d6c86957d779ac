"""A model call's body, read into memory and decompressed, within bounds."""

import asyncio
from collections.abc import AsyncIterator

import httpx2

from ctxbudget_client.proxy.caller import Caller
from ctxbudget_client.proxy.errors import RefusedError

_READABLE_ENCODINGS = ("gzip", "deflate", "br", "zstd", "identity")
# A caller that has stalled must not keep its part of the allowance.
_UPLOAD_SECONDS = 300


class Allowance:
    """The bytes that one body may take, and that all may take together."""

    def __init__(self, *, each: int, together: int) -> None:
        self.each, self.together, self.held = each, together, 0


class Body:
    def __init__(self, caller: Caller, allowance: Allowance) -> None:
        self._caller, self._allowance = caller, allowance
        self._chunks: list[bytes] = []
        self._held = 0
        self.headers = caller.headers
        self.encoding = caller.headers.get("content-encoding", "")

    async def read(self) -> bytes | None:
        """The decompressed body. None if it is too large, or if we cannot decompress it.

        Raises RefusedError if it stalls, or while others hold all the memory that bodies may take.
        """
        size = 0
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in self._caller.body():
                    self._chunks.append(chunk)
                    self._hold(len(chunk))
                    size += len(chunk)
                    if size > self._allowance.each:
                        return None
        except TimeoutError:
            raise RefusedError(408, "the request's body came too slowly") from None
        self._chunks = [b"".join(self._chunks)]
        return await self._decompressed() if self.encoding else self.as_it_came

    @property
    def as_it_came(self) -> bytes:
        """Once `read` has given a body."""
        return self._chunks[0]

    async def passing(self) -> AsyncIterator[bytes]:
        """All of it as it came, the part that `read` took included."""
        for chunk in self._chunks:
            yield chunk
        async for chunk in self._caller.body():
            yield chunk

    def release(self) -> None:
        self._allowance.held -= self._held
        self._held = 0

    def _hold(self, size: int) -> None:
        if self._allowance.held + size > self._allowance.together:
            raise RefusedError(503, "too many large requests are under way; try again")
        self._allowance.held += size
        self._held += size

    async def _decompressed(self) -> bytes | None:
        if self.encoding.lower() not in _READABLE_ENCODINGS:
            return None
        # httpx2 decompresses only responses, and does so a bounded piece at a time.
        reader = httpx2.Response(
            200,
            headers={"content-encoding": self.encoding},
            stream=httpx2.ByteStream(self.as_it_came),
        )
        pieces, size = [], 0
        try:
            for piece in reader.iter_bytes():
                self._hold(len(piece))
                pieces.append(piece)
                size += len(piece)
                if size > self._allowance.each:
                    return None
                await asyncio.sleep(0)  # other callers' streams go on meanwhile
        except httpx2.DecodingError:
            return None
        return b"".join(pieces)
