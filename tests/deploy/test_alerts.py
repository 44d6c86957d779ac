"""`promtool test rules` on made-up series: each alert fires, and stays quiet on near misses."""

from itertools import accumulate
from typing import NamedTuple

import pytest
import yaml

from tests.deploy.alerts import ALERTS, RULE_FILE
from tests.deploy.tools import run, tool

MINUTES = 180
TENANT = {"tenant": "acme"}
MODEL = TENANT | {"model": "gpt-4o"}
DAILY = "tenant/day/tokens/50000000"


class Case(NamedTuple):
    name: str
    series: list
    fires_with: dict | None = None  # the alert's labels beside namespace and severity


def gauge(name, value, *, before=None, since=MINUTES, **labels):
    """`value` for the last `since` minutes, and `before` until then."""
    return _series(name, [before] * (MINUTES - since) + [value] * (since + 1), labels)


def counter(name, per_minute, *, before=0, since=MINUTES, **labels):
    steps = [before] * (MINUTES - since) + [per_minute] * since
    return _series(f"ctxbudget_{name}", accumulate(steps, initial=0), labels)


def _series(name, values, labels):
    matchers = ", ".join(f'{k}="{v}"' for k, v in {"namespace": "prod", **labels}.items())
    return {"series": f"{name}{{{matchers}}}", "values": " ".join(map(str, values))}


def decisions(per_minute=100):
    return counter("decisions_total", per_minute, action="continue", **MODEL)


def histogram(name, bound, above, total=100, since=MINUTES, **labels):
    """`above` of `total` observations a minute pass `bound`, for the last `since` minutes."""
    return [
        counter(f"{name}_bucket", total - above, before=total, since=since, le=bound, **labels),
        counter(f"{name}_count", total, **labels),
    ]


def pressure(above, **options):
    return histogram("pressure_ratio", "1.0", above, **options, **MODEL)


def errors(above, source="anchored", **options):
    return histogram("estimate_error_ratio", "0.05", above, source=source, **options, **MODEL)


def latency(above, method="decide", **options):
    return histogram("rpc_duration_seconds", "0.25", above, method=method, **options)


def failures(per_minute, kind="context_overflow"):
    return counter("provider_failures_total", per_minute, kind=kind, **MODEL)


def rejections(per_minute, before, reason="estimate_shrank"):
    options = {"before": before, "since": 40, "reason": reason}
    return counter("anchor_rejections_total", per_minute, **options, **TENANT)


def exceeded(per_minute):
    return counter("upper_bound_exceeded_total", per_minute, source="anchored", **MODEL)


def summary_calls(per_minute, result="taken"):
    return counter("summarizing_calls_total", per_minute, result=result, **MODEL)


def views(thrown_away, summaries, **options):
    return [
        counter("views_total", thrown_away, outcome="thrown_away", **options, **TENANT),
        counter("views_total", 100, outcome="reused", **TENANT),
        counter("remedies_total", summaries, kind="summarized", **MODEL),
    ]


def degraded(per_minute, **options):
    return counter("degraded_answers_total", per_minute, **options, **TENANT)


def calls(code, per_minute, ok=100):
    return [
        counter("rpcs_total", per_minute, method="decide", code=code),
        counter("rpcs_total", ok, method="decide", code="ok"),
    ]


def up(instance, value, **options):
    return gauge("up", value, before=1, job="ctxbudget", instance=instance, **options)


def refused(reason="rate", **options):
    return counter("refused_calls_total", 60, reason=reason, **options, **TENANT)


def shed(per_minute, **options):
    return counter("shed_calls_total", per_minute, reason="queue_full", **options, **TENANT)


def waits(name, bound):
    """The cases of an alert on the share of a tenant's calls that take longer than `bound`."""
    busy_neighbour = histogram(name, bound, 0, total=10_000, tenant="globex")
    return [
        Case("a fifth", [*histogram(name, bound, 20, **TENANT), *busy_neighbour], TENANT),
        Case("one in twenty", histogram(name, bound, 5, **TENANT)),
        Case("a burst", histogram(name, bound, 100, since=3, **TENANT)),
        Case("a trickle", histogram(name, bound, 2, total=2, **TENANT)),
    ]


def used(share, instance="a", budget=DAILY, **options):
    labels = {"instance": instance, "budget": budget, **TENANT}
    return gauge("ctxbudget_budget_used_ratio", share, **options, **labels)


def top_session(usd, **options):
    return gauge("ctxbudget_top_session_usd", usd, **options, **TENANT)


def memory(server, readers=0, instance="a", **options):
    """In mebibytes, of a limit of 1,024."""
    return [
        gauge(
            "process_resident_memory_bytes", server * 2**20, before=0, instance=instance, **options
        ),
        gauge("ctxbudget_reader_resident_memory_bytes", readers * 2**20, instance=instance),
        gauge("ctxbudget_memory_limit_bytes", 2**30, instance=instance),
    ]


def reloaded(instance, value, **options):
    name = "ctxbudget_config_last_reload_successful"
    return gauge(name, value, before=1, file="config", instance=instance, **options)


CASES = {
    "CtxbudgetSustainedPressure": [
        Case("a third of prompts are over the line", pressure(33), MODEL),
        Case("ordinary compactions", pressure(15)),
        Case("a ten-minute spike", pressure(100, since=10)),
        Case("a trickle", pressure(2, total=2)),
    ],
    "CtxbudgetProviderOverflows": [
        Case("one a minute", [failures(1), decisions()], MODEL),
        Case("a few", [failures(0.2), decisions()]),
        Case("rare in a large fleet", [failures(1), decisions(10_000)]),
        Case("rate limits", [failures(10, "rate_limit"), decisions()]),
    ],
    "CtxbudgetAnchorRejectionSurge": [
        Case("a surge", [rejections(40, 5), decisions()], TENANT | {"reason": "estimate_shrank"}),
        Case(
            "a new reason", [rejections(40, 0), decisions()], TENANT | {"reason": "estimate_shrank"}
        ),
        Case("always high", [rejections(45, 35), decisions()]),
        Case("tripled but rare", [rejections(9, 3), decisions()]),
        Case("side calls", [rejections(40, 0, "not_assistant"), decisions()]),
        Case("a trickle", [rejections(1, 0), decisions(1)]),
    ],
    "CtxbudgetEstimateDrift": [
        Case("a third of estimates miss", errors(33), MODEL),
        Case("a tenth miss", errors(10)),
        Case("first estimates miss", errors(90, "estimated")),
        Case("a trickle", errors(1, total=1)),
    ],
    "CtxbudgetUpperBoundExceeded": [
        Case("one in ten", [exceeded(10), *errors(0)], MODEL),
        Case("one in a hundred", [exceeded(1), *errors(0)]),
        Case("a trickle", [exceeded(1), *errors(0, total=1)]),
    ],
    "CtxbudgetSummariesFailing": [
        Case("none works", [summary_calls(0), summary_calls(2, "refused")], MODEL),
        Case("each works at the second try", [summary_calls(5), summary_calls(5, "no_summary")]),
        Case("clients close", [summary_calls(1), summary_calls(5, "abandoned")]),
        Case("a trickle", [summary_calls(0.2, "outage")]),
    ],
    "CtxbudgetViewsThrownAway": [
        Case("every other summary is bought again", views(5, 10), TENANT),
        Case("users edit a message now and then", views(1, 20)),
        Case("a burst", views(20, 20, since=3)),
        Case("a trickle", views(0.2, 0.2)),
    ],
    "CtxbudgetDown": [
        Case("no replica answers", [up("a", 0), up("b", 0)], {}),
        Case("another deployment is up", [up("a", 0), up("b", 1, namespace="staging")], {}),
        Case("no target is left", [], {"namespace": "", "job": "ctxbudget"}),
        Case("one of two answers", [up("a", 0), up("b", 1)]),
        Case("a restart", [up("a", 0, since=2)]),
    ],
    "CtxbudgetRedisDegraded": [
        Case("an outage", [degraded(100, since=15), decisions()], {}),
        Case("a failover", [degraded(100, since=2), decisions()]),
        Case("odd timeouts", [degraded(3), decisions()]),
        Case("a trickle", [degraded(1), decisions(1)]),
    ],
    "CtxbudgetRedisErrors": [
        Case(
            "one idle replica fails to count sessions",
            [counter("store_errors_total", 12, operation="read")],
            {"operation": "read"},
        ),
        Case("odd timeouts", [counter("store_errors_total", 2, operation="read")]),
    ],
    "CtxbudgetErrors": [
        Case("internal errors", calls("internal", 5), {"method": "decide"}),
        Case("shed load", calls("unavailable", 5), {"method": "decide"}),
        Case("callers' mistakes", calls("invalid_argument", 50)),
        Case("rare errors", calls("internal", 5, ok=1000)),
        Case("a trickle", calls("internal", 1, ok=1)),
    ],
    "CtxbudgetSlow": [
        Case("one in twenty is slow", latency(5), {}),
        Case("one in a thousand is slow", latency(1, total=1000)),
        Case("slow listings", latency(50, "listsessions")),
        Case("a trickle", latency(1, total=2)),
    ],
    "CtxbudgetTenantSlow": waits("tenant_rpc_duration_seconds", "1.0"),
    "CtxbudgetQueueWait": waits("queue_wait_seconds", "0.25"),
    "CtxbudgetThreadWait": waits("thread_wait_seconds", "1.0"),
    "CtxbudgetCallsShed": [
        Case("a tenant's queue stays full", [shed(60)], TENANT | {"reason": "queue_full"}),
        Case("a burst", [shed(600, since=3)]),
        Case("a few", [shed(2)]),
    ],
    "CtxbudgetMemoryHigh": [
        Case("one replica of two", [*memory(950), *memory(300, instance="b")], {"instance": "a"}),
        Case("only with its readers", memory(800, readers=150), {"instance": "a"}),
        Case("three quarters", memory(700, readers=68)),
        Case("a peak", memory(1000, since=2)),
        Case("another program", [gauge("process_resident_memory_bytes", 2**33, instance="c")]),
    ],
    "CtxbudgetCallsRefused": [
        Case("shed calls have their own alert", [refused("overload")]),
        Case("a tenant stays over its rate", [refused()], TENANT | {"reason": "rate"}),
        Case("a burst", [refused(since=3)]),
    ],
    "CtxbudgetReloadFailed": [
        Case("one replica ignores it", [reloaded("a", 0), reloaded("b", 1)], {"file": "config"}),
        Case("all is loaded", [reloaded("a", 1)]),
        Case("there is time to fix it", [reloaded("a", 0, since=2)]),
    ],
    "CtxbudgetBudgetNearlyUsed": [
        Case("one replica has seen it", [used(0.85), used(0.4, "b")], TENANT | {"budget": DAILY}),
        Case("two replicas are not added up", [used(0.6), used(0.6, "b")]),
        Case("it has been reset", [used(0.01, before=1, since=10)]),
        Case("a session ends at its own", [used(1, budget="session/lifetime/usd/20")]),
    ],
    "CtxbudgetRunawaySession": [
        Case("it goes on", [top_session(80, before=40, since=15)], TENANT),
        Case("it has only just passed the line", [top_session(51, before=40, since=4)]),
        Case("it has ended", [top_session(2, before=80, since=5)]),
    ],
    "CtxbudgetReportsDropped": [
        Case("one", [counter("dropped_reports_total", 1, since=1, **TENANT)], TENANT),
        Case("long ago", [counter("dropped_reports_total", 0, before=5, since=30, **TENANT)]),
    ],
}


def expectation(alert, case):
    samples = []
    if case.fires_with is not None:
        labels = {"namespace": "prod", **ALERTS[alert]["labels"], **case.fires_with}
        matchers = ", ".join(f'{name}="{value}"' for name, value in labels.items() if value)
        samples = [{"labels": f"{{{matchers}}}", "value": 1}]
    firing = (
        f'sum without (alertname, alertstate) (ALERTS{{alertname="{alert}", alertstate="firing"}})'
    )
    return {
        "name": case.name,
        "interval": "1m",
        "input_series": case.series,
        "promql_expr_test": [{"expr": firing, "eval_time": f"{MINUTES}m", "exp_samples": samples}],
    }


@pytest.mark.parametrize("alert", ALERTS)
def test_the_alert_fires_and_stays_quiet(alert, tmp_path):
    assert {case.fires_with is None for case in CASES[alert]} == {True, False}
    tests = [expectation(alert, case) for case in CASES[alert]]
    file = tmp_path / "cases.yaml"
    file.write_text(yaml.safe_dump({"rule_files": [str(RULE_FILE)], "tests": tests}))
    assert "SUCCESS" in run(tool("promtool"), "test", "rules", file)


@pytest.mark.parametrize("name", ["monitoring", "production"])
def test_the_overlay_ships_these_rules(overlays, name):
    assert overlays[name].one("PrometheusRule")["spec"] == yaml.safe_load(RULE_FILE.read_text())
