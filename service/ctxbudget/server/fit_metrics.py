"""What Fit did, and what became of its summaries. Their tokens are in `spend_metrics`."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram

from ctxbudget.core.fitting.edits import Remedy, RemedyKind
from ctxbudget.core.fitting.kept import Outcome, Recalled, Remembered
from ctxbudget.core.fitting.setbacks import Setback
from ctxbudget.engine.events import ViewUse

TAKEN = "taken"
SHARE_BUCKETS = (0, 0.02, 0.05, 0.1, 0.2, 0.4)
_BY_TOOL, _BY_MESSAGE = "tool", "message"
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
        self._calls = counter(
            "summarizing_calls", "Summary calls, by their end.", "model", "result"
        )
        self._views = counter("views", "What became of views.", "outcome")
        self._recalls = counter("recalls", "Searches of cut history.", "asked_by", "outcome")
        self._remembered = Histogram(
            "ctxbudget_remembered_ratio",
            "What is kept of cut history, over the window, at each cut and each recall.",
            ("tenant", "kind"),
            registry=registry,
            buckets=SHARE_BUCKETS,
        )

    def expect_tenant(self, tenant: str) -> None:
        """Make the series now, so that `increase()` sees a first rare event."""
        for outcome in ViewUse:
            self._views.labels(tenant, outcome.value)
        for kind in _KINDS.values():
            self._observed.labels(tenant, kind)
        for end in Outcome:
            self._recalls.labels(tenant, _BY_TOOL, end.name.lower())
        for end in (Outcome.FOUND, Outcome.NOTHING, Outcome.NO_ROOM):
            self._recalls.labels(tenant, _BY_MESSAGE, end.name.lower())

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

    def remembered(
        self, tenant: str, remembered: Remembered, window: int, searches: Sequence[Recalled]
    ) -> None:
        takes = {
            "user_words": remembered.user_words_tokens,
            "plans": remembered.plans_tokens,
            "names": remembered.names_tokens,
            "recalled": remembered.recalled_tokens,
        }
        for kind, tokens in takes.items():
            self._remembered.labels(tenant, kind).observe(tokens / window)
        for search in searches:
            asked_by = _BY_TOOL if search.answering else _BY_MESSAGE
            self._recalls.labels(tenant, asked_by, search.outcome.name.lower()).inc()
