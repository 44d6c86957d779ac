"""Dashboards, alerts and the metric reference, against two replicas under the simulated fleet."""

import re
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ctxbudget.tenants import key_digest
from tests.conftest import PATIENT
from tests.deploy import traffic
from tests.deploy.alerts import ALERTS
from tests.deploy.dashboards import DASHBOARDS, PANELS, interpolated, queries, variables
from tests.deploy.prometheus import Prometheus, fetch, scraping
from tests.deploy.tools import ROOT, daemon, run, tool
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.replicas import Replica, clean_environment

MANUAL = ROOT / "docs" / "monitoring.md"
CONFIG = {
    "tenants": {
        "acme": {"api_keys": [key_digest("acme-key")], "budgets": traffic.BUDGETS},
        "globex": {"api_keys": [key_digest("globex-key")], "max_sessions": 2},
    }
}
# The scenario need not bring these above zero.
MAY_BE_ZERO = {
    "Calls in flight",
    "Queued calls",
    "Request memory in use",
    "Reader failures",
    "Unreadable records",
    "Counts above the upper bound",
    "Calls never reported",
    "Tokens with no price",
}
FLAGS = (*PATIENT, "--max-in-flight", traffic.MAX_IN_FLIGHT)


class Watched(NamedTuple):
    prometheus: Prometheus
    replicas: list[Replica]


def fleet(replicas, key, agents):
    address = "ipv4:" + ",".join(replica.address for replica in replicas)
    options = [f"--address={address}", f"--api-key={key}", f"--agents={agents}", "--pace=0.1"]
    return daemon(sys.executable, "-m", "ctxbudget", "demo", *options, env=clean_environment())


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """After a Redis outage, overflows, a tenant over its limit, a flood and a bad config."""
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer())
        replicas = [
            stack.enter_context(Replica(*FLAGS, redis_url=redis.url, config=CONFIG))
            for _ in range(2)
        ]
        targets = [replica.metrics_address for replica in replicas]
        prometheus = stack.enter_context(scraping(targets, tmp_path_factory.mktemp("prometheus")))

        def until(condition):
            wait_until(lambda: prometheus.values(condition), condition, timeout=180)

        def until_rising(series):
            until(f"rate(ctxbudget_{series}[30m]) > 0")

        def repeat_until_rising(series, send):
            def has_risen():
                send(replicas[0], "acme-key")
                return prometheus.values(f"rate(ctxbudget_{series}[30m]) > 0")

            wait_until(has_risen, series, timeout=180)

        with fleet(replicas, "acme-key", 15), fleet(replicas, "globex-key", 3):
            until("ctxbudget_decisions_total > 0")
            redis.stop()
            until_rising("degraded_answers_total")
            until_rising('rpcs_total{code="unavailable"}')
            redis.start()
            replicas[0].write_config("tenants: [")
            until_rising('config_reloads_total{result="error"}')
            until_rising('refused_calls_total{reason="sessions"}')
            until_rising('decisions_total{action="compact"}')
            until_rising('price_cache_lookups_total{result="hit"}')
            until_rising('provider_failures_total{kind="context_overflow"}')
            until_rising('provider_failures_total{kind="rate_limit"}')
            until('count(ctxbudget_live_sessions{pressure="low", tenant="acme"}) == 2')
        repeat_until_rising('remedies_total{kind="turns_dropped"}', traffic.fit_without_summaries)
        repeat_until_rising('views_total{outcome="reused"}', traffic.observe_and_summarise)
        repeat_until_rising("thread_wait_seconds_count", traffic.send_a_pdf)
        repeat_until_rising("budget_refusals_total", traffic.overspend)
        repeat_until_rising("shed_calls_total", traffic.flood)
        until("ctxbudget_reader_resident_memory_bytes > 0")
        until("sum(ctxbudget_live_sessions) > 0")
        yield Watched(prometheus, replicas)


@pytest.mark.parametrize("title", [panel["title"] for panel in PANELS])
def test_every_query_of_the_panel_returns_data(watched, title):
    for query in queries(title):
        values = watched.prometheus.values(interpolated(query))
        assert values, query
        assert title in MAY_BE_ZERO or max(values) > 0, query


@pytest.mark.parametrize("variable", ["namespace", "tenant", "model"])
def test_a_variable_narrows_every_query_that_names_it(watched, variable):
    every = [target["expr"] for panel in PANELS for target in panel["targets"]]
    naming = [query for query in every if f"${variable}" in query]
    assert naming
    assert variable != "namespace" or naming == every
    for query in naming:
        assert not watched.prometheus.values(interpolated(query, **{variable: "none"})), query


@pytest.mark.parametrize("board", DASHBOARDS)
def test_the_variables_offer_what_is_there(watched, board):
    offered = {}
    for name, variable in variables(DASHBOARDS[board]).items():
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            match = {"match[]": interpolated(series)}
            offered[name] = watched.prometheus.api(f"label/{label}/values", **match)
    assert offered == {
        "namespace": ["prod"],
        "tenant": ["acme", "globex"],
        "model": ["claude-sonnet-4-5", "gemini-2.5-flash", "gpt-4o"],
    }


@pytest.mark.parametrize("title", ["Live sessions", "Live sessions by pressure"])
def test_live_sessions_are_counted_once_though_both_replicas_report_them(watched, title):
    (query,) = queries(title)

    def all_agree():
        counts = {replica.metric("ctxbudget_live_sessions") for replica in watched.replicas}
        return counts == {sum(watched.prometheus.values(interpolated(query)))} != {0}

    assert wait_until(all_agree, "the panel shows what each replica counts")


@pytest.mark.parametrize("title", ["CPU", "Memory", "Memory against the limit", "Calls by replica"])
def test_panels_by_replica_show_both_and_no_other_program(watched, title):
    for query in queries(title):
        assert len(watched.prometheus.values(interpolated(query))) == 2


@pytest.mark.parametrize("alert", ALERTS)
def test_every_series_that_the_alert_reads_exists(watched, alert):
    selectors = re.findall(
        r"\b(?:ctxbudget_\w+|process_\w+|up)\b(?:\{.*?\})?", ALERTS[alert]["expr"]
    )
    assert selectors
    for selector in selectors:
        assert watched.prometheus.values(selector), selector


def test_prometheus_evaluates_every_rule_and_notices_the_bad_config(watched):
    def rules():
        groups = watched.prometheus.api("rules")["groups"]
        return {rule["name"]: rule for group in groups for rule in group["rules"]}

    (alert,) = wait_until(lambda: rules()["CtxbudgetReloadFailed"]["alerts"], "it is noticed")
    assert "the config files" in alert["annotations"]["summary"]
    assert {name: rule["health"] for name, rule in rules().items()} == dict.fromkeys(ALERTS, "ok")


def test_promtool_finds_no_fault_in_the_metrics(watched):
    for replica in watched.replicas:
        exposed = fetch(replica.metrics_address, "/metrics")
        assert "ctxbudget_pressure_ratio_bucket" in exposed
        run(tool("promtool"), "check", "metrics", input=exposed)


def test_the_manual_lists_every_metric_with_its_type_and_labels(watched):
    exported = {}
    exposed = fetch(watched.replicas[0].metrics_address, "/metrics")
    for family in text_string_to_metric_families(exposed):
        name = family.name + ("_total" if family.type == "counter" else "")
        labels = {label for sample in family.samples for label in sample.labels} - {"le"}
        exported[name] = (family.type, labels)
    rows = re.findall(r"^\| `(\w+_\w+)` \| (\w+) \|(.*?)\|", MANUAL.read_text(), re.MULTILINE)
    assert {
        name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows
    } == exported


def test_the_manual_has_a_runbook_entry_for_each_alert():
    assert re.findall(r"^### (Ctxbudget\w+)$", MANUAL.read_text(), re.MULTILINE) == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{name.lower()}"
