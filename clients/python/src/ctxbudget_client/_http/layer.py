"""A transport that finds each model call's conversation, and runs a Step for it."""

from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import parse_qsl

from ctxbudget_client._http import libraries
from ctxbudget_client._http.memory import Memory, session_name
from ctxbudget_client._http.provider import HttpProvider
from ctxbudget_client._http.routes import Route, route_of
from ctxbudget_client._options import Options
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._step.shared import Shared
from ctxbudget_client._step.shortcut import Fingerprint, fingerprint_of
from ctxbudget_client._step.step import Step
from ctxbudget_client._types import Format
from ctxbudget_client._waiting import Steps, run, run_async
from ctxbudget_client._wire.draft import Draft, messages_key
from ctxbudget_client._wire.requests import JsonRequest
from ctxbudget_client._wire.secrets import is_secret

_OUR_HEADERS = "x-ctxbudget-"
_SESSION_HEADER = "x-ctxbudget-session"
_LABEL_HEADERS = "x-ctxbudget-label-"
_FITTED_HEADER = "x-ctxbudget-fitted"


@dataclass(kw_only=True, eq=False)
class Layer:
    """What the blocking transport and the asyncio one share."""

    shared: Shared
    options: Options
    memory: Memory
    inner: Any

    def handle(self, original: Any) -> Steps[Any]:
        runner = self.shared.service.runner
        send = self.inner.handle_async_request if runner.asynchronous else self.inner.handle_request
        request = _without_our_headers(original)
        route = _route_of(request)
        if route is None:
            return (yield send(request))
        body = yield request.aread() if runner.asynchronous else request.read()
        try:
            parsed = JsonRequest(route.format, body, self.shared.scanner)
        except (ValueError, RecursionError):
            return (yield send(request))  # the provider's own answer says what is wrong with it
        draft = parsed.draft
        if not _is_model_call(draft, route):
            return (yield send(request))

        named_values = (*request.headers.items(), *parse_qsl(request.url.query.decode("ascii")))
        parsed.secrets += [value for name, value in named_values if is_secret(name)]
        options = self._options_for(original, draft, route)
        provider = HttpProvider(
            request=request,
            route=route,
            streams=route.streams or draft.streams,
            send=send,
            runner=runner,
            options=options,
            owner=self,
        )
        fingerprint = fingerprint_of(draft, options)
        name = _name_of(original, draft, fingerprint)
        with self.memory._visit(draft, fingerprint, name) as (conversation, resume):
            calls = Calls(
                service=self.shared.service,
                reports=self.shared.reports,
                conversation=conversation,
                format=route.format,
                options=options,
                will_fit=True,
                resume=resume,
            )
            reply = yield from Step(
                shared=self.shared,
                calls=calls,
                request=parsed,
                fingerprint=fingerprint,
                provider=provider,
                signed=request.headers.get("authorization", "").startswith("AWS4-"),
                # The extension is the proxy's word for a body that it could not read.
                only_charged=route.is_only_charged or "ctxbudget_unread" in request.extensions,
                ask_for_history=provider.thread_lost if _can_replay(request, draft) else None,
            ).run()
        response = reply.deliver()
        if reply.remedies:
            response.headers[_FITTED_HEADER] = ", ".join(reply.remedies).lower()
        return response

    def _options_for(self, request: Any, draft: Draft, route: Route) -> Options:
        labels = dict(self.options.labels or {})
        for name, value in request.headers.items():
            if name.startswith(_LABEL_HEADERS):
                labels[name.removeprefix(_LABEL_HEADERS)] = value
        model = route.model or ("" if draft.model else route.deployment)
        return replace(
            self.options,
            model=self.options.model or model,
            host=self.options.host or route.host(request.url.netloc.decode("ascii")),
            labels=labels,
        )


def _route_of(request: Any) -> Route | None:
    """The content type has no say, as many providers read JSON under any."""
    if request.method != "POST" or "content-encoding" in request.headers:
        return None
    return route_of(request.url.raw_path.decode("ascii").partition("?")[0])


def _is_model_call(draft: Draft, route: Route) -> bool:
    """Other APIs have paths that end in /messages or /responses too."""
    if draft.format is Format.OPENAI_RESPONSES:
        return "model" in draft.settings or "prompt" in draft.settings
    has_prompt = draft.messages is not None or messages_key(draft.format) in draft.settings
    if draft.format is Format.ANTHROPIC_MESSAGES:
        return has_prompt and (bool(route.model) or "model" in draft.settings)
    return has_prompt


def _name_of(request: Any, draft: Draft, fingerprint: Fingerprint | None) -> str:
    name: str = request.headers.get(_SESSION_HEADER) or session_name.get()
    # The proxy knows how agents name their conversations, and tells their side calls apart.
    namer = request.extensions.get("ctxbudget_namer")
    if namer and fingerprint and not name:
        has_tools = "tools" in draft.settings or "toolConfig" in draft.settings
        name = namer(fingerprint.digests, has_tools)
    return name


def _can_replay(request: Any, draft: Draft) -> bool:
    """Anthropic's tool runner and thread helper keep the history, and replay it on request."""
    return bool(draft.follows) and "message-thread" in request.headers.get("x-stainless-helper", "")


def _without_our_headers(request: Any) -> Any:
    """A copy, since the SDK may send its own object again. A header that was signed stays."""
    signature = request.headers.get("authorization", "")
    ours = [n for n in request.headers if n.startswith(_OUR_HEADERS) and n not in signature]
    if not ours:
        return request
    headers = request.headers.copy()
    for name in ours:
        del headers[name]
    library = libraries.of(request)
    copy = library.Request(
        request.method,
        request.url,
        headers=headers,
        stream=request.stream,
        extensions=request.extensions,
    )
    if isinstance(request.stream, library.ByteStream):
        copy.read()  # so that `content` is there, as it was
    return copy


class Transport:
    """For a blocking client of httpx2 or httpx. Neither checks a transport's class."""

    def __init__(self, layer: Layer) -> None:
        self._layer, self._inner = layer, layer.inner

    def handle_request(self, request: Any) -> Any:
        return run(self._layer.handle(request))

    def close(self) -> None:
        run(self._layer.shared.finish(self._layer))
        self._inner.close()

    def __enter__(self) -> Self:
        self._inner.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        run(self._layer.shared.finish(self._layer))
        self._inner.__exit__(*exception)


class AsyncTransport:
    def __init__(self, layer: Layer) -> None:
        self._layer, self._inner = layer, layer.inner

    async def handle_async_request(self, request: Any) -> Any:
        return await run_async(self._layer.handle(request))

    async def aclose(self) -> None:
        await run_async(self._layer.shared.finish(self._layer))
        await self._inner.aclose()

    async def __aenter__(self) -> Self:
        await self._inner.__aenter__()
        return self

    async def __aexit__(self, *exception: Any) -> None:
        await run_async(self._layer.shared.finish(self._layer))
        await self._inner.__aexit__(*exception)
