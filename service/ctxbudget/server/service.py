"""BudgetService on gRPC: the one wrapper that admits, reads, times and fails every call."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import Message
from grpc import StatusCode

from ctxbudget.core import errors
from ctxbudget.engine import Engine
from ctxbudget.engine.workers import Work, limit_work
from ctxbudget.server import wire
from ctxbudget.server.callers import NO_TENANT, Caller, identify
from ctxbudget.server.event_log import caller_role
from ctxbudget.server.gate import Gate, Place, ShedError
from ctxbudget.server.handlers import Handlers, can_span_tenants
from ctxbudget.server.logs import log
from ctxbudget.server.memory import LEAST_BYTES, bytes_needed
from ctxbudget.server.metrics import Metrics
from ctxbudget.server.rates import RateLimitError
from ctxbudget.server.statuses import status_of
from ctxbudget.server.tracing import Spans
from ctxbudget.tenants import Config, Tenant
from ctxbudget.v1 import budget_pb2 as pb

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["BudgetService"].full_name
# The CPU time that one request may take in threads.
MAX_WORK_SECONDS = 10

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"


class _Call:
    """What is known of one call so far."""

    __slots__ = ("caller", "code", "context", "interruption", "place", "response", "tenant")

    def __init__(self, context: Context) -> None:
        self.context, self.code = context, StatusCode.OK
        self.caller: Caller | None = None
        self.tenant: str | None = None  # whom it is about; an operator's or admin's call names one
        self.place: Place | None = None
        self.response: Message | None = None
        self.interruption: ShedError | None = None


class _Method:
    def __init__(self, name: str, metrics: Metrics) -> None:
        self.name = name
        self.handle: Callable[[Handlers, Any], Awaitable[Message]] = getattr(Handlers, name)
        self.request_type: type[Message] = getattr(pb, f"{name}Request")
        self.seconds = metrics.rpc_seconds.labels(name.lower())
        self.calls = cache(lambda code: metrics.rpcs.labels(name.lower(), code.name.lower()))
        for code in (StatusCode.OK, StatusCode.UNAVAILABLE, StatusCode.INTERNAL):
            self.calls(code)


class BudgetService:
    """`config` may be replaced at any time, and applies from the next call."""

    def __init__(
        self,
        engine: Engine,
        config: Config,
        metrics: Metrics,
        gate: Gate,
        spans: Spans | None = None,
    ) -> None:
        self.config = config
        self._engine, self._metrics, self._gate, self._spans = engine, metrics, gate, spans
        self._listing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._aborts: set[asyncio.Task[None]] = set()

    def handlers(self) -> grpc.GenericRpcHandler:
        methods = {name: self._wrap(name) for name in vars(Handlers) if name[0].isupper()}
        return grpc.method_handlers_generic_handler(SERVICE_NAME, methods)

    def _wrap(self, name: str) -> "grpc.RpcMethodHandler[Any, Any]":
        method = _Method(name, self._metrics)

        # On the wire a unary call is a stream of one. Taken as such, its body is read only when
        # the gate allows; taken as bytes, a broken one is INVALID_ARGUMENT.
        async def serve(_: object, context: Context) -> bytes:
            started, call, reply = time.perf_counter(), _Call(context), b""
            try:
                reply = await self._answer(method, call)
            except asyncio.CancelledError:
                call.code = StatusCode.CANCELLED
                raise
            except Exception as error:
                self._fail(method, call, error)
            finally:
                self._finish(method, call, time.perf_counter() - started, len(reply))
            return reply

        return grpc.stream_unary_rpc_method_handler(serve)

    async def _answer(self, method: _Method, call: _Call) -> bytes:
        config, context = self.config, call.context
        metadata = context.invocation_metadata() if config.has_keys else None
        call.caller = caller = identify(config, metadata or ())
        call.tenant = caller.own.name if caller.own else None
        caller_role.set(caller.role)
        caller.check_method(method.name)
        call.place = place = self._gate.arrive(caller, partial(self._interrupt, call))
        await self._gate.admit(place, caller, context.time_remaining)
        limit_work(MAX_WORK_SECONDS)
        request = await self._read(method, call, place, caller.name)
        named = getattr(request, "tenant", "")
        if caller.own is None and not named and can_span_tenants(request):
            handlers = Handlers(self._engine, Tenant(NO_TENANT), list(config.tenants.values()))
        else:
            handlers = Handlers(self._engine, caller.tenant(named))
            call.tenant = handlers.tenant.name
        if method.name in ("ListSessions", "GetSpend"):
            # They decode 500 records in one turn of the loop, so many at once would stall it.
            async with self._listing[caller.name]:
                call.response = await method.handle(handlers, request)
        else:
            call.response = await method.handle(handlers, request)
        return call.response.SerializeToString()

    async def _read(self, method: _Method, call: _Call, place: Place, tenant: str) -> Message:
        try:
            data = await call.context.read()
        finally:
            self._gate.body_read(place)
            if call.interruption:  # gRPC ends the read of an aborted call by cancelling it
                raise call.interruption
        if not isinstance(data, bytes):
            # The caller has gone, or gRPC has already refused the request's size.
            raise errors.InvalidInputError("request", "missing")
        size, request_type = len(data), method.request_type
        if size <= wire.UNCOUNTED_BYTES:
            self._gate.shrink(place, LEAST_BYTES)
            return wire.parse(request_type, data)
        run = partial(self._engine.workers.run_if_slow, tenant, Work.PARSE, size)
        contents = await run(partial(wire.count_contents, request_type, data))
        await self._gate.resize(place, size, bytes_needed(method.name, size, contents))
        return await run(partial(wire.parse, request_type, data))

    def _interrupt(self, call: _Call, error: ShedError) -> None:
        """End a call whose body is still arriving. Sending its status stops the transfer."""

        async def abort() -> None:
            with suppress(grpc.aio.BaseError):
                await call.context.abort(*status_of(error))

        call.interruption = error
        self._aborts.add(task := asyncio.create_task(abort()))
        task.add_done_callback(self._aborts.discard)

    def _fail(self, method: _Method, call: _Call, error: Exception) -> None:
        call.code, details = status_of(error)
        if not call.interruption:  # its status has been sent
            call.context.set_code(call.code)
            call.context.set_details(details)
        key = call.caller.role if call.caller else None
        about: dict[str, Any] = {"method": method.name, "tenant": call.tenant, "key": key}
        if call.code is StatusCode.INTERNAL:
            log(logging.ERROR, "call failed", error=error, **about)
            return
        if isinstance(error, RateLimitError):
            call.context.set_trailing_metadata((("retry-after-ms", str(error.retry_after_ms)),))
        elif isinstance(error, errors.StoreUnavailableError):
            call.context.set_trailing_metadata((("store-away", "true"),))
        if call.caller:
            self._metrics.call_refused(call.caller.name, error)
        log(logging.DEBUG, "call refused", code=call.code.name, **about)

    def _finish(self, method: _Method, call: _Call, seconds: float, reply_bytes: int) -> None:
        place, call.place = call.place, None  # each holds the other
        if place and reply_bytes > LEAST_BYTES and (sending := asyncio.current_task()):
            # gRPC keeps a copy beside this one until the caller has taken it.
            self._gate.shrink(place, 2 * reply_bytes)
            sending.add_done_callback(lambda _: self._gate.leave(place))
        elif place:
            self._gate.leave(place)
        method.seconds.observe(seconds)
        method.calls(call.code).inc()
        if call.caller:
            waited = place.waited if place else 0
            self._metrics.call_ended(call.caller.name, seconds, waited)
            if self._spans:
                self._spans.add(
                    method=method.name,
                    metadata=call.context.invocation_metadata() or (),
                    tenant=call.tenant or "",
                    key=call.caller.role,
                    code=call.code,
                    seconds=seconds,
                    queue_seconds=waited,
                    response=call.response,
                )
        call.response = call.interruption = None
