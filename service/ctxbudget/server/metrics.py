"""Prometheus metrics. Every label value is lower case and comes from a bounded set."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import TypeVar

import prometheus_client as prometheus
from prometheus_client import Counter, Gauge, Histogram

from ctxbudget.core.errors import OverloadedError
from ctxbudget.core.fitting.edits import Remedy
from ctxbudget.core.fitting.kept import Recalled, Remembered
from ctxbudget.core.priced import Breakdown
from ctxbudget.core.spend.budgets import Standing
from ctxbudget.core.spend.denials import Denial
from ctxbudget.core.spend.figures import Figures, Purpose
from ctxbudget.core.stored.state import Rejection, Source
from ctxbudget.core.usage import FailureKind
from ctxbudget.core.verdicts.answers import Action
from ctxbudget.engine.events import ViewUse
from ctxbudget.engine.results import Decided, Recorded, SummaryCost
from ctxbudget.server.event_log import OTHER_MODEL, EventLog
from ctxbudget.server.fit_metrics import FitMetrics
from ctxbudget.server.gate import Gate, ShedError
from ctxbudget.server.rates import RateLimitError
from ctxbudget.server.spend_metrics import SpendMetrics
from ctxbudget.tenants import TenantModel

MAX_MODELS_PER_TENANT = 32
FILL_BUCKETS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0, 1.1, 1.25, 1.5)
ERROR_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
SECONDS_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
PRESSURE_BOUNDS = (0.5, 0.8, 1.0)
PRESSURE_BANDS = ("low", "medium", "high", "over")
USAGE_KINDS = ("uncached_input", "cache_read", "cache_write", "output", "reasoning")
REFUSAL_REASONS = ("overload", "rate", "sessions")
SHED_REASONS = ("queue_full", "queue_timeout", "memory", "work")

E = TypeVar("E", bound=IntEnum)
M = TypeVar("M", Counter, Histogram)


def _by_name(metric: M, labels: Sequence[str], members: Iterable[E]) -> dict[E, M]:
    return {member: metric.labels(*labels, member.name.lower()) for member in members}


class _ModelSeries:
    """All series exist from the first call, so that `increase()` sees a first rare event."""

    def __init__(self, metrics: "Metrics", *labels: str) -> None:
        self.label = labels[-1]
        metrics.spend.expect_model(*labels)
        metrics.fit.expect_model(*labels)
        self.occupancy = metrics.occupancy.labels(*labels)
        self.pressure = metrics.pressure.labels(*labels)
        self.decisions = _by_name(metrics.decisions, labels, Action)
        self.measurements = _by_name(metrics.measurements, labels, Source)
        self.failures = _by_name(metrics.failures, labels, FailureKind)
        self.errors = _by_name(metrics.estimate_error, labels, Source)
        self.bound_exceeded = _by_name(metrics.bound_exceeded, labels, Source)
        self.partitions = [metrics.partitions.labels(*labels, name) for name in Breakdown._fields]
        self.usage = [metrics.reported.labels(*labels, kind) for kind in USAGE_KINDS]


class _TenantSeries:
    def __init__(self, metrics: "Metrics", label: str) -> None:
        self.label = label
        self.models: dict[str, _ModelSeries] = {}
        metrics.spend.expect_tenant(label)
        metrics.fit.expect_tenant(label)
        self.rejections = _by_name(metrics.rejections, [label], filter(None, Rejection))
        self.degraded = metrics.degraded.labels(label)
        self.refused = {why: metrics.refused.labels(label, why) for why in REFUSAL_REASONS}
        self.shed = {why: metrics.shed.labels(label, why) for why in SHED_REASONS}
        self.queue_seconds = metrics.queue_seconds.labels(label)
        self.thread_seconds = metrics.thread_seconds.labels(label)
        self.rpc_seconds = metrics.tenant_rpc_seconds.labels(label)


class Metrics(EventLog):
    """The engine's observer in a server: it counts events, and logs those that EventLog does."""

    def __init__(self) -> None:
        super().__init__()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"ctxbudget_{name}_total", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"ctxbudget_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(f"ctxbudget_{name}", text, labels, registry=registry, buckets=buckets)

        self.spend, self.fit = SpendMetrics(registry), FitMetrics(registry)
        both = ("tenant", "model")
        self.occupancy = histogram(
            "window_occupancy_ratio", "Tokens over the window, per Decide.", FILL_BUCKETS, *both
        )
        self.pressure = histogram(
            "pressure_ratio", "Tokens over the count at which history is cut.", FILL_BUCKETS, *both
        )
        self.decisions = counter("decisions", "Verdicts.", *both, "action")
        self.measurements = counter("measurements", "Verdicts by their basis.", *both, "source")
        self.partitions = counter(
            "partition_tokens", "Tokens of the prompts decided on.", *both, "partition"
        )
        self.rejections = counter(
            "anchor_rejections", "Anchors not read and reports not anchored.", "tenant", "reason"
        )
        self.reported = counter(
            "reported_tokens", "Usage reported; reasoning is part of output.", *both, "kind"
        )
        self.failures = counter("provider_failures", "Provider errors reported.", *both, "kind")
        self.estimate_error = histogram(
            "estimate_error_ratio",
            "Distance of the prediction from the report, over the report.",
            ERROR_BUCKETS,
            *both,
            "source",
        )
        self.bound_exceeded = counter(
            "upper_bound_exceeded", "Reports above the predicted upper bound.", *both, "source"
        )
        self.live_sessions = gauge(
            "live_sessions",
            "Sessions in the store by pressure. Every replica reports the same: do not sum them.",
            "tenant",
            "pressure",
        )
        self.rpcs = counter("rpcs", "Finished calls.", "method", "code")
        self.rpc_seconds = histogram(
            "rpc_duration_seconds", "Time in the handler.", SECONDS_BUCKETS, "method"
        )
        self.in_flight = gauge("rpcs_in_flight", "Calls queued or being handled.")
        self.refused = counter("refused_calls", "Calls shed or over a limit.", "tenant", "reason")
        self.shed = counter("shed_calls", "Calls refused for overload.", "tenant", "reason")
        self.queued = gauge("queued_calls", "Calls that wait for their turn, unread.", "tenant")
        self.queue_seconds = histogram(
            "queue_wait_seconds",
            "A call's wait for its turn and memory.",
            SECONDS_BUCKETS,
            "tenant",
        )
        self.thread_seconds = histogram(
            "thread_wait_seconds", "A job's wait for a pricing thread.", SECONDS_BUCKETS, "tenant"
        )
        self.tenant_rpc_seconds = histogram(
            "tenant_rpc_duration_seconds", "Time from arrival to reply.", SECONDS_BUCKETS, "tenant"
        )
        self.memory_limit = gauge("memory_limit_bytes", "The value of --memory-limit-mb.")
        self.request_memory = gauge("request_memory_bytes", "Memory reserved for calls now.")
        self.request_memory_budget = gauge(
            "request_memory_budget_bytes", "Memory that may be reserved for calls."
        )
        self.reader_memory = gauge(
            "reader_resident_memory_bytes", "Resident memory of the PDF reader processes."
        )
        self.reader_failures = counter("reader_failures", "PDFs that ended their reader process.")
        self.degraded = counter("degraded_answers", "Verdicts without a sound store.", "tenant")
        self.store_errors = counter("store_errors", "Failed store operations.", "operation")
        self.unreadable = counter("unreadable_records", "Stored records that could not be read.")
        self.reloads = counter("config_reloads", "Changes of mounted files.", "file", "result")
        self.reload_ok = gauge(
            "config_last_reload_successful", "0 while a changed file is being ignored.", "file"
        )
        lookups = counter("price_cache_lookups", "Messages looked up in the price cache.", "result")
        self._cache_hits, self._cache_misses = lookups.labels("hit"), lookups.labels("miss")
        self.cache_bytes = gauge("price_cache_bytes", "Size of the price cache.")
        for operation in ("read", "write"):
            self.store_errors.labels(operation)
        self._tenants: dict[str, _TenantSeries] = {}
        self._count_queued: Callable[[str], int] = lambda _: 0

    def watch(self, gate: Gate) -> None:
        """Read the gate's gauges at each scrape."""
        self._count_queued = gate.queued
        self.in_flight.set_function(lambda: gate.in_flight)
        self.request_memory.set_function(lambda: gate.reserved_bytes)

    def decided(self, tenant: str, decided: Decided) -> None:
        own, assessment = self.tenant(tenant), decided.assessment
        series = self._model(own, decided.model)
        measurement, budget = assessment.measurement, assessment.budget
        series.occupancy.observe(measurement.tokens / budget.context_window)
        series.pressure.observe(assessment.pressure)
        series.decisions[decided.verdict.action].inc()
        series.measurements[measurement.source].inc()
        _add(series.partitions, assessment.breakdown)
        priced = decided.priced
        _add((self._cache_hits, self._cache_misses), (priced.cache_hits, priced.cache_misses))
        if measurement.rejection:
            own.rejections[measurement.rejection].inc()
        if assessment.degraded:
            own.degraded.inc()

    def recorded(self, tenant: str, recorded: Recorded) -> None:
        ticket, outcome, report = recorded.ticket, recorded.outcome, recorded.report
        own, usage = self.tenant(tenant), report.usage
        series = self._model(own, recorded.model)
        if outcome.rejection:
            own.rejections[outcome.rejection].inc()
        if report.failure:
            series.failures[report.failure.kind].inc()
        if usage is None:
            return
        inputs = (usage.uncached_input_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
        _add(series.usage, (*inputs, usage.output_tokens, usage.reasoning_tokens))
        if outcome.rejection in (Rejection.NONE, Rejection.SUPERSEDED):
            reported = usage.prompt_tokens
            series.errors[ticket.source].observe(abs(ticket.tokens - reported) / reported)
            if reported > ticket.upper_bound:
                series.bound_exceeded[ticket.source].inc()

    def fitted(self, tenant: str, model: TenantModel, remedies: Sequence[Remedy]) -> None:
        self.fit.fitted(*self._labels(tenant, model), remedies)

    def observed(self, tenant: str, model: TenantModel, remedies: Sequence[Remedy]) -> None:
        self.fit.observed(self.tenant(tenant).label, remedies)

    def summary_called(self, tenant: str, model: TenantModel, cost: SummaryCost) -> None:
        self.fit.summary_called(*self._labels(tenant, model), cost.failure)

    def view_used(self, tenant: str, outcome: ViewUse) -> None:
        self.fit.view_used(self.tenant(tenant).label, outcome)

    def remembered(
        self, tenant: str, remembered: Remembered, window: int, searches: Sequence[Recalled]
    ) -> None:
        self.fit.remembered(self.tenant(tenant).label, remembered, window, searches)

    def call_ended(self, tenant: str, seconds: float, queue_seconds: float) -> None:
        own = self.tenant(tenant)
        own.rpc_seconds.observe(seconds)
        own.queue_seconds.observe(queue_seconds)

    def call_refused(self, tenant: str, error: Exception) -> None:
        own = self.tenant(tenant)
        if isinstance(error, OverloadedError):
            own.refused["overload"].inc()
            own.shed[error.reason if isinstance(error, ShedError) else "work"].inc()
        elif isinstance(error, RateLimitError):
            own.refused["rate"].inc()

    def past_max_sessions(self, tenant: str) -> None:
        self.tenant(tenant).refused["sessions"].inc()

    def charged(
        self, tenant: str, model: TenantModel, purpose: Purpose, call: Figures, session: Figures
    ) -> None:
        self.spend.charged(*self._labels(tenant, model), purpose, call, session)

    def budgets_seen(self, tenant: str, standings: Sequence[Standing]) -> None:
        self.spend.budgets_seen(self.tenant(tenant).label, standings)

    def budget_denied(self, tenant: str, denial: Denial, *, refused: bool) -> None:
        super().budget_denied(tenant, denial, refused=refused)
        self.spend.denied(self.tenant(tenant).label, denial, refused=refused)

    def reservations_expired(self, tenant: str, count: int) -> None:
        self.spend.expired.labels(self.tenant(tenant).label).inc(count)

    def reports_dropped(self, tenant: str, count: int, *, by: str) -> None:
        super().reports_dropped(tenant, count, by=by)
        self.spend.dropped.labels(self.tenant(tenant).label, by).inc(count)

    def waited_for_thread(self, tenant: str, seconds: float) -> None:
        self.tenant(tenant).thread_seconds.observe(seconds)

    def reader_failed(self, tenant: str, files: int) -> None:
        super().reader_failed(tenant, files)
        self.reader_failures.inc(files)

    def store_failed(self, operation: str) -> None:
        super().store_failed(operation)
        self.store_errors.labels(operation).inc()

    def record_unreadable(self) -> None:
        self.unreadable.inc()

    def tenant(self, name: str) -> _TenantSeries:
        if name not in self._tenants:
            self._tenants[name] = _TenantSeries(self, name.lower())
            self.queued.labels(name.lower()).set_function(lambda: self._count_queued(name))
        return self._tenants[name]

    def _labels(self, tenant: str, model: TenantModel) -> tuple[str, str]:
        own = self.tenant(tenant)
        return own.label, self._model(own, model).label

    def _model(self, own: _TenantSeries, model: TenantModel) -> _ModelSeries:
        name = model.name
        if not model.listed or (
            name not in own.models and len(own.models) >= MAX_MODELS_PER_TENANT
        ):
            name = OTHER_MODEL
        if name not in own.models:
            own.models[name] = _ModelSeries(self, own.label, name)
        return own.models[name]


def _add(counters: Sequence[Counter], amounts: Sequence[int]) -> None:
    for counter, amount in zip(counters, amounts, strict=True):
        if amount:
            counter.inc(amount)
