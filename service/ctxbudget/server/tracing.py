"""An OpenTelemetry span for each call, inside the caller's trace.

It is off, and the library is not even imported, unless the standard variables name an exporter or
its endpoint. A span holds numbers and fixed words only: none of the caller's text, and no error's.
"""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from google.protobuf.message import Message
from grpc import StatusCode

from ctxbudget.server.logs import log
from ctxbudget.v1 import budget_pb2 as pb

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_SERVICE = pb.DESCRIPTOR.services_by_name["BudgetService"].full_name
_OTLP_MODULES = {"grpc": "grpc", "http/protobuf": "http"}
# By OpenTelemetry's conventions, the other statuses are the caller's errors and not the server's.
_SERVER_ERRORS = (StatusCode.INTERNAL, StatusCode.UNAVAILABLE)

Attribute = tuple[str, str | int | float | bool]


def start_tracing() -> "Spans | None":
    """None where tracing is not asked for, or cannot be had.

    The latter is only a warning, since a platform may set these variables for all of its pods.
    """
    names = {name.strip() for name in _variable("TRACES_EXPORTER").split(",")} - {""}
    if not names and _otlp_variable("ENDPOINT"):
        names = {"otlp"}
    if names <= {"none"} or _variable("SDK_DISABLED") == "true":
        return None
    try:
        return Spans([_exporter(name) for name in sorted(names - {"none"})])
    except ImportError:
        log(logging.WARNING, "tracing is off", problem="install ctxbudget's `otel` extra")
    except _UnknownExporterError as error:
        log(logging.WARNING, "tracing is off", problem=str(error))
    except (OSError, ValueError) as error:  # its words could quote a header, which may be a key
        log(logging.WARNING, "tracing is off", problem="an OTEL_ variable is wrong", error=error)
    return None


class _UnknownExporterError(Exception):
    pass


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp_variable(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _exporter(name: str) -> "SpanExporter":
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter

    if name == "console":
        return ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\n")
    if name != "otlp":
        raise _UnknownExporterError("OTEL_TRACES_EXPORTER must be otlp, console or none")
    module = _OTLP_MODULES.get(_otlp_variable("PROTOCOL") or "http/protobuf")
    if module is None:
        raise _UnknownExporterError("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf")
    library = import_module(f"opentelemetry.exporter.otlp.proto.{module}.trace_exporter")
    exporter: SpanExporter = library.OTLPSpanExporter()
    return exporter


class Spans:
    """Exports in the background, and drops spans rather than wait for a collector."""

    def __init__(self, exporters: list["SpanExporter"]) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "ctxbudget"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("ctxbudget")
        self._extract, self._trace = propagate.extract, trace

    def add(
        self,
        *,
        method: str,
        metadata: Iterable[tuple[str, str | bytes]],
        tenant: str,
        key: str,
        code: StatusCode,
        seconds: float,
        queue_seconds: float,
        response: Message | None,
    ) -> None:
        """Record a call that has just ended."""
        now = time.time_ns()
        span = self._tracer.start_span(
            f"{_SERVICE}/{method}",
            self._extract(dict(metadata)),
            self._trace.SpanKind.SERVER,
            start_time=now - round(seconds * 1e9),
        )
        if span.is_recording():
            span.set_attributes(
                {
                    "rpc.system.name": "grpc",
                    "rpc.method": f"{_SERVICE}/{method}",
                    "rpc.response.status_code": code.name,
                    "ctxbudget.tenant": tenant,
                    "ctxbudget.key": key,
                    "ctxbudget.queue_seconds": float(queue_seconds),
                    **{f"ctxbudget.{name}": value for name, value in _outcome(response)},
                }
            )
            if code in _SERVER_ERRORS:
                span.set_attribute("error.type", code.name)
                span.set_status(self._trace.StatusCode.ERROR)
        span.end(now)

    def close(self) -> None:
        """Export what is left. It blocks."""
        self._provider.shutdown()


def _outcome(response: Message | None) -> Iterator[Attribute]:
    if isinstance(response, pb.FitResponse):
        yield "fit_status", pb.FitStatus.Name(response.status)
        yield "remedies", ",".join(pb.RemedyKind.Name(each.kind) for each in response.remedies)
        response = response.decision
    if isinstance(response, pb.DecideResponse):
        yield "action", pb.Action.Name(response.action)
        yield "cause", pb.Cause.Name(response.cause)
    if isinstance(response, pb.DecideResponse | pb.EstimateResponse):
        yield "tokens", response.measurement.tokens
        yield "source", pb.Source.Name(response.measurement.source)
        yield "degraded", response.measurement.degraded
        yield "context_window", response.budget.context_window
        yield "pressure", response.budget.pressure
    if isinstance(response, pb.RecordUsageResponse):
        yield "prompt_tokens", response.prompt_tokens
        yield "anchored", response.anchored
        yield "decide_again", response.decide_again
