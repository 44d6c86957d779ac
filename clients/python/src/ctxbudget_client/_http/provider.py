"""The provider as the HTTP layer meets it: the transport that the SDK's request was to go by."""

import time
from dataclasses import dataclass
from typing import Any

from ctxbudget_client._http import libraries
from ctxbudget_client._http.routes import Route
from ctxbudget_client._http.streams import (
    Chunks,
    passing_stream_class,
    read_opening,
    refusal_before_content,
)
from ctxbudget_client._options import Options
from ctxbudget_client._runners import Runner
from ctxbudget_client._step.provider import Reply, StreamWatch
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.outcomes import http_outcome, outcome_of
from ctxbudget_client.v1 import budget_pb2 as pb

# These describe one particular body.
_BODY_HEADERS = ("content-length", "transfer-encoding", "content-md5", "content-digest")


@dataclass(kw_only=True)
class HttpProvider:
    """Sends bodies the way that the SDK's own request was to go."""

    request: Any
    route: Route
    streams: bool
    send: Any
    runner: Runner
    options: Options
    owner: object
    asked: bool = False

    def abilities(self) -> pb.Abilities:
        return pb.Abilities(
            parallel=True,
            background=self.options.background_summaries is not False,
            streaming=pb.STREAMING_BY_URL if self.route.streams else pb.STREAMING_AS_THE_AGENT,
        )

    def ask(self, body: bytes, watch: StreamWatch) -> Steps[Reply]:
        request = self.request
        if self.asked or body is not request.content:
            request = self._with(body, request.url, keep_idempotency_key=not self.asked)
        self.asked = True
        return self._exchange(request, watch, None)

    def summarise(self, body: bytes, call: pb.SummaryCall) -> Steps[Reply]:
        query = self.request.url.query.decode("ascii")
        target = self.route.target_for(query, streamed=call.streamed, model=call.model)
        url = self.request.url.copy_with(raw_path=target.encode())
        request = self._with(body, url, keep_idempotency_key=False)
        if not call.streamed and "stream" in request.headers.get("accept", ""):
            request.headers["accept"] = "application/json"
        seconds = self.options.summary_timeout
        timeouts = dict.fromkeys(("connect", "pool", "write", "read"), seconds)
        request.extensions = {**request.extensions, "timeout": timeouts}
        return self._exchange(request, None, time.monotonic() + seconds)

    def refuse(self, refusal: pb.BudgetRefusal) -> Reply:
        response = libraries.of(self.request).Response(
            refusal.error.status,
            headers={"content-type": "application/json"},
            content=refusal.error.body,
        )
        return Reply(value=response)

    def waits_for_summary(self) -> None:
        # The proxy keeps its caller's connection alive meanwhile.
        if on_wait := self.request.extensions.get("ctxbudget_on_wait"):
            on_wait()

    def thread_lost(self) -> Reply:
        """The error on which Anthropic's SDK starts a new thread with the whole history."""
        error = {
            "type": "invalid_request_error",
            "message": "ctxbudget: this thread is full; send its whole history as a new thread.",
            "details": {"error_code": "thread_not_found"},
        }
        body = {"type": "error", "error": error}
        return Reply(value=libraries.of(self.request).Response(400, json=body))

    def _with(self, body: bytes, url: Any, *, keep_idempotency_key: bool) -> Any:
        headers = self.request.headers.copy()
        for name in _BODY_HEADERS:
            headers.pop(name, None)
        if not keep_idempotency_key:
            # With it, a provider would answer another body with the first one's reply.
            headers.pop("idempotency-key", None)
        return libraries.of(self.request).Request(
            "POST", url, headers=headers, content=body, extensions=self.request.extensions
        )

    def _exchange(
        self, request: Any, watch: StreamWatch | None, deadline: float | None
    ) -> Steps[Reply]:
        """Without `watch`, a stream is read to its end."""
        chunks = None
        try:
            response = yield self.send(request)
            chunks, body = Chunks(response, self.runner), b""
            streams = self.streams or "stream" in response.headers.get("content-type", "")
            if watch and streams and response.is_success:
                body = yield from read_opening(chunks)
                if not refusal_before_content(body, response.status_code):
                    library, asynchronous = libraries.of(response), self.runner.asynchronous
                    kind = passing_stream_class(library, asynchronous=asynchronous)
                    return Reply(value=_decoded(response, kind(body, chunks, watch), None))
            body += yield from self._read_rest(chunks, deadline)
        except BaseException as error:
            if chunks is not None and not isinstance(error, GeneratorExit):
                yield from chunks.close()
            if not isinstance(error, Exception):
                raise
            return Reply(error=error, outcome=outcome_of(error))
        # The SDK has seen nothing yet, so a refusal inside a 200 can be cured like any other.
        refusal = None
        if response.is_success and (streams or not watch):
            refusal = refusal_before_content(body, response.status_code)
        whole = _decoded(response, libraries.of(response).ByteStream(body), len(body))
        return Reply(value=whole, outcome=refusal or http_outcome(response.status_code, body))

    def _read_rest(self, chunks: Chunks, deadline: float | None) -> Steps[bytes]:
        parts = []
        while (chunk := (yield from chunks.next())) is not None:
            parts.append(chunk)
            # The library's own timeouts are for each read, and a stream may trickle for ever.
            if deadline is not None and time.monotonic() > deadline:
                raise libraries.of(self.request).ReadTimeout("summary_timeout has passed")
        return b"".join(parts)


def _decoded(response: Any, stream: Any, length: int | None) -> Any:
    """The response again, around a body that is no longer compressed."""
    headers = response.headers.copy()
    headers.pop("content-encoding", None)
    if headers.pop("content-length", None) and length is not None:
        headers["content-length"] = str(length)
    return libraries.of(response).Response(
        response.status_code, headers=headers, stream=stream, extensions=response.extensions
    )
