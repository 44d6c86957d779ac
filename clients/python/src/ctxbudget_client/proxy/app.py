"""One request through the proxy, as an ASGI application.

A model call is read whole and given to the client's HTTP layer, which does all the fitting. Any
other request is streamed to its upstream as it comes. So is a model call that is too large to hold,
for which the layer gets a stand-in, so that its usage is still charged.
Every answer is streamed back. If the caller hangs up, the work is cancelled wherever it stands.
"""

import asyncio
import json
import logging
from contextlib import aclosing

import httpx2

from ctxbudget_client._http.routes import route_of
from ctxbudget_client._types import Format
from ctxbudget_client.proxy.bodies import Allowance, Body
from ctxbudget_client.proxy.caller import Caller, Message, Receive, Send
from ctxbudget_client.proxy.errors import RefusedError, error_body, error_event
from ctxbudget_client.proxy.headers import OURS
from ctxbudget_client.proxy.keep_alive import KeepAlive
from ctxbudget_client.proxy.logs import log
from ctxbudget_client.proxy.model_transport import ModelTransport, as_it_came
from ctxbudget_client.proxy.outbound import Outbound
from ctxbudget_client.proxy.settings import Settings
from ctxbudget_client.proxy.tally import Call, Tally
from ctxbudget_client.proxy.tenants import KEY_HEADER, Tenant, Tenants
from ctxbudget_client.proxy.upstreams import Upstreams

_MOST_BYTES_OF_OUR_HEADERS = 16_384
# The layer takes this for a model call in any format. It is never sent.
_STAND_IN = b'{"model": "", "messages": [], "contents": []}'


class Proxy:
    def __init__(self, settings: Settings, upstreams: Upstreams) -> None:
        """Needs a running event loop. Raises ValueError or ImportError, as a client does."""
        self._settings, self._upstreams = settings, upstreams
        self._tenants = Tenants(settings)
        self._outbound = Outbound()
        self._allowance = Allowance(
            each=settings.max_body_mb * 2**20, together=settings.max_held_mb * 2**20
        )
        self.tally = Tally(self._allowance)

    async def close(self) -> None:
        if not self._settings.address:
            # A summary under way would be forgotten with this process, so it is not waited for.
            await self._outbound.close()
        await self._tenants.close()
        await self._outbound.close()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        caller = Caller(scope, receive, send)
        route = route_of(caller.path) if caller.method == "POST" else None
        format = route.format if route else None
        with self.tally.counting(caller, format) as call:
            work = asyncio.create_task(self._answer(caller, format, call))
            hang_up = asyncio.create_task(caller.hung_up())
            try:
                await asyncio.wait((work, hang_up), return_when=asyncio.FIRST_COMPLETED)
            finally:
                hang_up.cancel()
                if not caller.answered:
                    work.cancel()
                await asyncio.wait([work])

    async def _answer(self, caller: Caller, format: Format | None, call: Call) -> None:
        try:
            await self._forward(caller, format, call)
            return
        except RefusedError as error:
            status, message = error.status, str(error)
        except httpx2.RequestError as error:
            status, message = 502, str(error)
            log(logging.WARNING, "upstream failed", cause=message)
        except Exception as error:
            status, message = 500, "an internal error, which its log shows"
            log(logging.ERROR, "request failed", error=error)
        call.failed_with = status
        if format is None and "anthropic-version" in caller.headers:
            format = Format.ANTHROPIC_MESSAGES
        body = error_body(format, status, message)
        if not caller.status:
            await caller.answer(status, body)
        elif format and not call.relaying:
            await caller.end(error_event(format, status, json.dumps(body).encode()))
        # Otherwise the answer is left unfinished, so the caller sees it break, as it did.

    async def _forward(self, caller: Caller, format: Format | None, call: Call) -> None:
        if caller.wants_websocket:
            # On this status Codex goes over to HTTP at once.
            raise RefusedError(426, "WebSockets are not carried; use HTTP")
        url = self._upstreams.url_for(caller.path, caller.query, caller.headers)
        if format is None:
            chunks = caller.body() if caller.has_body else None
            response = await self._outbound.send(caller.method, url, caller.headers, chunks)
            await _relay(response, caller, call)
            return
        async with self._tenants.admitting(caller.headers.get(KEY_HEADER, "")) as tenant:
            response = await self._call_model(caller, url, format, tenant, call)
            if caller.status and not _is_event_stream(response):
                async with aclosing(response):
                    await caller.end(
                        error_event(format, response.status_code, await response.aread())
                    )
            else:
                await _relay(response, caller, call)

    async def _call_model(
        self, caller: Caller, url: str, format: Format, tenant: Tenant, call: Call
    ) -> httpx2.Response:
        body = Body(caller, self._allowance)
        try:
            content = await body.read()
            transport = tenant.client.transport(
                ModelTransport(self._outbound, body, content, self._allowance.each),
                memory=tenant.memory,
                on_event=call.note,
                **self._settings.options,
            )
            shown = _STAND_IN if content is None else content
            keep_alive = KeepAlive(caller, format, shown, self._settings.keep_alive_seconds)
            request = _request(caller, url, shown, self._settings)
            if content is None:
                request.extensions["ctxbudget_unread"] = True
            request.extensions["ctxbudget_on_wait"] = keep_alive.start
            if namer := tenant.names.namer(caller.headers):
                request.extensions["ctxbudget_namer"] = namer
            try:
                return as_it_came(await transport.handle_async_request(request))
            finally:
                keep_alive.stop()
                if content is None and call.verdict != "over_budget":
                    call.pass_unchecked("its body is too large, or cannot be decompressed")
        finally:
            body.release()


def _request(caller: Caller, url: str, content: bytes, settings: Settings) -> httpx2.Request:
    headers = caller.headers.copy()
    ours = (name + value for name, value in headers.raw if name.lower().startswith(OURS))
    if sum(map(len, ours)) > _MOST_BYTES_OF_OUR_HEADERS:
        # The service might refuse so much, and the call would then go unchecked.
        limit = f"{_MOST_BYTES_OF_OUR_HEADERS:,} bytes"
        raise RefusedError(400, f"the x-ctxbudget-* headers are longer than the limit of {limit}")
    for name in (KEY_HEADER, "content-encoding", "content-length"):
        headers.pop(name, None)
    for label in settings.options["labels"]:  # a budget may go by it, so the operator's stands
        headers.pop(f"x-ctxbudget-label-{label}", None)
    try:
        return httpx2.Request("POST", url, headers=headers, content=content)
    except httpx2.InvalidURL:
        raise RefusedError(400, "the request's target is not a valid URL") from None


def _is_event_stream(response: httpx2.Response) -> bool:
    """Some servers give their streams no content type."""
    return response.is_success and "json" not in response.headers.get("content-type", "")


async def _relay(response: httpx2.Response, caller: Caller, call: Call) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    call.relaying, call.fitted = True, "x-ctxbudget-fitted" in response.headers
    try:
        if not caller.status:  # keep-alives may have begun the answer
            await caller.begin(response.status_code, response.headers.raw)
        async for chunk in response.stream:
            await caller.write(chunk)
    finally:
        await response.stream.aclose()
    await caller.end()
