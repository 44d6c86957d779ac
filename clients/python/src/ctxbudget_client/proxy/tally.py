"""What the proxy has done: its metrics, its log of remedies, and the line that `run` ends with."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import prometheus_client as prometheus

from ctxbudget_client._errors import kind_of
from ctxbudget_client._types import Action, Decision, Event, Format, remedy_name
from ctxbudget_client.proxy.bodies import Allowance
from ctxbudget_client.proxy.caller import Caller
from ctxbudget_client.proxy.logs import log
from ctxbudget_client.v1 import budget_pb2 as pb

_SECONDS = (0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
_CAUSES_NAMED = 3
_WORDS = {
    "calls": ("model call", "model calls"),
    "fitted": ("fitted", "fitted"),
    "observed": ("would have been fitted", "would have been fitted"),
    "summaries": ("summary call", "summary calls"),
    "unchecked": ("sent unchecked", "sent unchecked"),
    "over_budget": ("over budget", "over budget"),
    "failed": ("failed", "failed"),
}


@dataclass
class Call:
    """One request, while it is under way."""

    tally: "Tally"
    relaying: bool = False  # the upstream's answer has begun to pass
    fitted: bool = False
    observed: bool = False
    verdict: str = "passed"  # until the HTTP layer has taken it for a model call
    failed_with: int = 0  # the status of an error of the proxy's own

    def note(self, event: Event) -> None:
        """The HTTP layer's `on_event`. A background summary may call it after the request."""
        if event.decision is not None:
            self.verdict = _verdict(event.decision)
            if event.decision.unchecked:
                self.tally.note_cause(event.decision.explanation.removeprefix("Unchecked: "))
            if event.observed:
                why = event.decision.explanation
                log(logging.INFO, "observed refusal", session=event.session_id, explanation=why)
        self.observed |= event.observed
        if event.remedy is not None:
            self.tally.count_remedy(event.session_id, event.remedy, observed=event.observed)
        if event.summary is not None:
            self.tally.count_summary(event.session_id, event.summary)

    def pass_unchecked(self, cause: str) -> None:
        self.verdict = "unchecked"
        self.tally.note_cause(cause)
        log(logging.WARNING, "sent unchecked", cause=cause)


class Tally:
    """No label's value comes from a caller."""

    def __init__(self, allowance: Allowance) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self._totals: Counter[str] = Counter()
        self._causes: dict[str, str] = {}  # of unchecked calls: the first of each kind
        self._requests = self._counter(
            "requests", "Requests that have ended.", "format", "handling", "status"
        )
        self._remedies = self._counter(
            "remedies", "New remedies, applied or only observed.", "kind", "observed"
        )
        self._summaries = self._counter("summary_calls", "Calls for a summary.", "outcome")
        self._seconds = prometheus.Histogram(
            "ctxbudget_proxy_request_seconds",
            "From a request's headers to the end of its answer.",
            ["format"],
            buckets=_SECONDS,
            registry=self.registry,
        )
        self._under_way = self._gauge("requests_under_way", "Requests that have not ended.")
        held = self._gauge("held_bytes", "Bytes of request bodies that are held in memory.")
        held.set_function(lambda: allowance.held)

    @contextmanager
    def counting(self, caller: Caller, format: Format | None) -> Iterator[Call]:
        call, name = Call(self), format.name.lower() if format else "other"
        began = time.monotonic()
        try:
            with self._under_way.track_inprogress():
                yield call
        finally:
            status = call.failed_with or (caller.status if caller.answered else 0)
            handling = _handling(call, status)
            self._requests.labels(name, handling, str(status or "hung_up")).inc()
            self._seconds.labels(name).observe(time.monotonic() - began)
            if format and handling != "passed":
                self._totals.update(("calls", handling))

    def count_remedy(self, session_id: str, remedy: pb.Remedy, *, observed: bool) -> None:
        kind = remedy_name(remedy).lower()
        self._remedies.labels(kind, str(observed).lower()).inc()
        event, explanation = "fitted", remedy.explanation
        if observed:  # the service's own sentence tells of it as done
            event = "observed"
            explanation = f"Nothing was changed. This would free {remedy.tokens_freed:,} tokens."
        log(
            logging.INFO,
            event,
            session=session_id,
            remedy=kind,
            messages=remedy.messages,
            explanation=explanation,
        )

    def note_cause(self, cause: str) -> None:
        """Why a call went unchecked, for the closing line."""
        if len(self._causes) < _CAUSES_NAMED:
            printable = "".join(each if each.isprintable() else " " for each in cause)
            self._causes.setdefault(kind_of(cause), printable.rstrip(". "))

    def count_summary(self, session_id: str, cost: pb.SummaryCost) -> None:
        self._summaries.labels("failed" if cost.failure else "ok").inc()
        self._totals["summaries"] += 1
        log(logging.INFO, "summary call", session=session_id, explanation=cost.explanation)

    def in_a_line(self) -> str:
        """Such as "41 model calls, 12 fitted, 2 summary calls"."""
        if not self._totals["calls"]:
            return "no model call came through the proxy"
        parts = []
        for name, (one, many) in _WORDS.items():
            if count := self._totals[name]:
                why = f" ({'; '.join(self._causes.values())})" if name == "unchecked" else ""
                parts.append(f"{count:,} {one if count == 1 else many}{why}")
        return ", ".join(parts) if len(parts) > 1 else f"{parts[0]}, none changed"

    def _counter(self, name: str, text: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(f"ctxbudget_proxy_{name}", text, labels, registry=self.registry)

    def _gauge(self, name: str, text: str) -> prometheus.Gauge:
        return prometheus.Gauge(f"ctxbudget_proxy_{name}", text, registry=self.registry)


def _verdict(decision: Decision) -> str:
    if decision.unchecked:
        return "unchecked"  # the client logs why
    if decision.action is Action.OVER_BUDGET:
        return "over_budget"
    return "checked"


def _handling(call: Call, status: int) -> str:
    if call.failed_with:
        return "failed"
    if call.verdict == "over_budget" and status != 402:
        return "observed"
    if call.verdict != "checked":
        return call.verdict
    if call.fitted:
        return "fitted"
    return "observed" if call.observed else "unchanged"
