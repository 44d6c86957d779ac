"""The upstreams' side: aiohttp, answering in httpx2's terms, which the HTTP layer works in.

aiohttp costs less than httpx2's own transport for each request, chunk and open connection.
"""

import os
import socket
import urllib.request
from collections.abc import AsyncIterator
from functools import cache
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from ctxbudget_client.proxy.headers import end_to_end, without_ours

_CONNECT_SECONDS = 10
_LONGEST_HEADER = 2**16
_FAILURES = (aiohttp.ClientError, OSError)


class Outbound:
    """Sends what it is given and no more: no header of its own, no cookie, no redirect."""

    def __init__(self) -> None:
        connector = aiohttp.TCPConnector(
            limit=0, ssl=httpx2.create_ssl_context(), socket_factory=_probing_socket
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def send(
        self,
        method: str,
        url: str,
        headers: httpx2.Headers,
        body: bytes | AsyncIterator[bytes] | None,
        *,
        read_seconds: float | None = None,
    ) -> httpx2.Response:
        """Raises httpx2.TransportError. By default it waits as long as the caller does."""
        target = URL(url, encoded=True)
        passing = [
            (name.decode(), value.decode(errors="replace"))
            for name, value in without_ours(end_to_end(headers.raw))
        ]
        try:
            answer = await self._session.request(
                method,
                target,
                headers=passing,
                data=body,
                allow_redirects=False,
                proxy=_forward_proxy(target.scheme, target.raw_authority),
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=read_seconds),
            )
        except _FAILURES as error:
            raise _failure(target, error) from None
        return httpx2.Response(
            answer.status,
            headers=without_ours(end_to_end(answer.raw_headers)),
            stream=_Answer(answer),
        )

    async def close(self) -> None:
        await self._session.close()


class _Answer(httpx2.AsyncByteStream):
    def __init__(self, answer: aiohttp.ClientResponse) -> None:
        self._answer = answer

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._answer.content.iter_any():
                yield chunk
        except _FAILURES as error:
            raise _failure(self._answer.url, error) from None

    async def aclose(self) -> None:
        # A connection whose answer is whole has gone back to the pool. Any other is dropped, which
        # is how a provider learns to stop writing.
        self._answer.close()


def _failure(url: URL, error: Exception) -> httpx2.TransportError:
    """aiohttp's own message may quote the URL, whose path or query can hold a key."""
    cause = type(error).__name__
    if isinstance(error, aiohttp.ClientSSLError):
        cause = "its TLS certificate or handshake was not accepted"
    elif isinstance(error, OSError) and error.errno and error.errno > 0:
        cause = os.strerror(error.errno)
    kind = httpx2.TimeoutException if isinstance(error, TimeoutError) else httpx2.NetworkError
    return kind(f"the upstream {url.raw_authority} failed: {cause}")


@cache
def _forward_proxy(scheme: str, authority: str) -> str | None:
    """By HTTPS_PROXY and its kin. aiohttp's `trust_env` would also add passwords from .netrc."""
    if urllib.request.proxy_bypass(authority):
        return None
    proxy = urllib.request.getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _probing_socket(address: Any) -> socket.socket:
    """Routers forget a connection that is silent for minutes, as one is while a model thinks."""
    family, kind, protocol, *_ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, option):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), 60)
    return made
