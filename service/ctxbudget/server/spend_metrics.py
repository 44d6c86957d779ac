"""The ledger's and the budgets' Prometheus metrics. No label holds a caller's text."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily

from ctxbudget.core.spend.budgets import TENANT, SpendBudget, Standing
from ctxbudget.core.spend.denials import Denial, Reason
from ctxbudget.core.spend.figures import Figures, Purpose, weight

PEAK_SECONDS = 120
TOKEN_KINDS = ("uncached_input", "cache_read", "cache_write", "output")
DROPPERS = ("client", "service")

Labels = tuple[str, ...]


@lru_cache(maxsize=4096)
def budget_label(budget: SpendBudget) -> str:
    """Such as "tenant/day/tokens/50000000"."""
    return f"{budget.per}/{budget.period}/{budget.unit}/{budget.limit:.15g}".lower()


class RecentPeaks:
    """A gauge of the highest value seen lately, for what has too many instances to be a label.

    A value counts for between one and two times PEAK_SECONDS, and then its series goes.
    """

    def __init__(self, name: str, text: str, labels: Labels) -> None:
        self._family = (name, text, labels)
        # For each series: the number of the span that it was last seen in, that span's peak, and
        # the peak of the span before it.
        self._peaks: dict[Labels, tuple[int, float, float]] = {}
        self._shown: frozenset[Labels] | None = None

    def show_only(self, series: Iterable[Labels]) -> None:
        """The others go at once, and stay away even if a call under way still sees them."""
        self._shown = frozenset(series)

    def see(self, labels: Labels, value: float) -> None:
        span = _span()
        seen_in, peak, earlier = self._peaks.get(labels, (span, 0.0, 0.0))
        if seen_in != span:
            peak, earlier = 0.0, peak if seen_in == span - 1 else 0.0
        self._peaks[labels] = (span, max(peak, value), earlier)

    def set(self, labels: Labels, value: float) -> None:
        """For a series with one instance, whose latest value is the true one."""
        self._peaks[labels] = (_span(), value, 0.0)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        name, text, label_names = self._family
        family, span = GaugeMetricFamily(name, text, labels=label_names), _span()
        for labels, (seen_in, peak, earlier) in list(self._peaks.items()):
            if seen_in >= span - 1 and (self._shown is None or labels in self._shown):
                family.add_metric(labels, max(peak, earlier) if seen_in == span else peak)
        yield family


def _span() -> int:
    return int(time.monotonic() // PEAK_SECONDS)


class _Series:
    def __init__(self, metrics: "SpendMetrics", *labels: str) -> None:
        self.tokens = [metrics.tokens.labels(*labels, kind) for kind in TOKEN_KINDS]
        self.usd = metrics.usd.labels(*labels)


class SpendMetrics:
    """`tenant` and `model` are label values."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"ctxbudget_{name}_total", text, labels, registry=registry)

        call = ("tenant", "model", "purpose")
        self.tokens = counter("spent_tokens", "Tokens charged to the ledger.", *call, "kind")
        self.usd = counter("spent_usd", "Dollars charged to the ledger.", *call)
        self.estimated = counter(
            "estimated_tokens", "Tokens charged by our count, for want of usage.", "tenant"
        )
        self.unpriced = counter("unpriced_tokens", "Tokens of models with no price.", "tenant")
        self.refusals = counter(
            "budget_refusals", "Calls that a budget refused.", "tenant", "budget", "reason"
        )
        self.warnings = counter(
            "budget_warnings", "Calls that passed a budget which only warns.", "tenant", "budget"
        )
        self.expired = counter("expired_reservations", "Calls never reported.", "tenant")
        self.dropped = counter("dropped_reports", "Reports lost to the ledger.", "tenant", "by")
        self.used = RecentPeaks(
            "ctxbudget_budget_used_ratio",
            "Spent over the limit; for sessions and labels, the highest of the last minutes.",
            ("tenant", "budget"),
        )
        self.top_session = RecentPeaks(
            "ctxbudget_top_session_usd",
            "The most that any session which was charged in the last minutes has spent in all.",
            ("tenant",),
        )
        registry.register(self.used)
        registry.register(self.top_session)
        self._series: dict[Labels, _Series] = {}

    def expect_tenant(self, tenant: str, budgets: Iterable[SpendBudget] = ()) -> None:
        """Make the series of rare events exist, so that `increase()` sees a first one."""
        for counter in (self.estimated, self.unpriced, self.expired):
            counter.labels(tenant)
        for by in DROPPERS:
            self.dropped.labels(tenant, by)
        for budget in budgets:
            self.warnings.labels(tenant, budget_label(budget))
            for reason in Reason:
                self.refusals.labels(tenant, budget_label(budget), reason)

    def budgets_changed(self, budgets: Mapping[str, Iterable[SpendBudget]]) -> None:
        """`budgets` are all that are now set, by tenant. One that has gone must raise no alert."""
        self.used.show_only(
            (tenant, budget_label(budget)) for tenant, own in budgets.items() for budget in own
        )

    def expect_model(self, tenant: str, model: str) -> None:
        for purpose in Purpose:
            self._series[tenant, model, purpose] = _Series(self, tenant, model, purpose)

    def charged(
        self, tenant: str, model: str, purpose: Purpose, figures: Figures, session: Figures
    ) -> None:
        series = self._series[tenant, model, purpose]
        inputs = (
            figures.uncached_input_tokens,
            figures.cache_read_tokens,
            figures.cache_write_tokens,
        )
        for counter, tokens in zip(series.tokens, (*inputs, figures.output_tokens), strict=True):
            if tokens:
                counter.inc(tokens)
        series.usd.inc(figures.usd)
        if figures.estimated_tokens:
            self.estimated.labels(tenant).inc(figures.estimated_tokens)
        if figures.unpriced_tokens:
            self.unpriced.labels(tenant).inc(figures.unpriced_tokens)
        self.top_session.see((tenant,), weight(session))

    def budgets_seen(self, tenant: str, standings: Sequence[Standing]) -> None:
        for each in standings:
            note = self.used.set if each.budget.per == TENANT else self.used.see
            note((tenant, budget_label(each.budget)), each.used)

    def denied(self, tenant: str, denial: Denial, *, refused: bool) -> None:
        if refused:
            self.refusals.labels(tenant, budget_label(denial.budget), denial.reason).inc()
        else:
            self.warnings.labels(tenant, budget_label(denial.budget)).inc()
