"""What Fit did, and what became of its summaries. Their tokens are in `spend_metrics`."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter

from ctxbudget.core.fitting.edits import Remedy, RemedyKind
from ctxbudget.core.fitting.setbacks import Setback
from ctxbudget.engine.events import ViewUse

TAKEN = "taken"
# A forged view may hold a remedy of any number.
_KINDS = {kind.value: kind.name.lower() for kind in RemedyKind}


class FitMetrics:
    """It takes tenants and models as the labels that `Metrics` has bounded."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"ctxbudget_{name}_total", text, ("tenant", *labels), registry=registry)

        self._remedies = counter("remedies", "Remedies that Fit applied.", "model", "kind")
        self._freed = counter("freed_tokens", "Tokens that Fit's remedies freed.", "model", "kind")
        self._observed = counter("observed_remedies", "Remedies held back to observe.", "kind")
        self._calls = counter("summary_calls", "Summary calls, by their end.", "model", "result")
        self._views = counter("views", "What became of views.", "outcome")

    def expect_tenant(self, tenant: str) -> None:
        """Make the series now, so that `increase()` sees a first rare event."""
        for outcome in ViewUse:
            self._views.labels(tenant, outcome.value)
        for kind in _KINDS.values():
            self._observed.labels(tenant, kind)

    def expect_model(self, tenant: str, model: str) -> None:
        for kind in _KINDS.values():
            self._remedies.labels(tenant, model, kind)
            self._freed.labels(tenant, model, kind)
        for result in (TAKEN, *Setback):
            self._calls.labels(tenant, model, result)

    def fitted(self, tenant: str, model: str, remedies: Sequence[Remedy]) -> None:
        for remedy in remedies:
            if kind := _KINDS.get(remedy.kind):
                self._remedies.labels(tenant, model, kind).inc()
                self._freed.labels(tenant, model, kind).inc(remedy.tokens_freed)

    def observed(self, tenant: str, remedies: Sequence[Remedy]) -> None:
        for remedy in remedies:
            if kind := _KINDS.get(remedy.kind):
                self._observed.labels(tenant, kind).inc()

    def summary_called(self, tenant: str, model: str, failure: Setback | None) -> None:
        self._calls.labels(tenant, model, failure or TAKEN).inc()

    def view_used(self, tenant: str, outcome: ViewUse) -> None:
        self._views.labels(tenant, outcome.value).inc()
