"""Budgets as the config gives them, and their periods."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec.structs import fields

from ctxbudget.config import ConfigError, parse
from ctxbudget.core.spend.budgets import Balance, dollars, standing, today_at
from ctxbudget.core.spend.figures import Amount, Figures
from ctxbudget.core.spend.settings import BudgetSpec, LedgerSpec

MANUAL = (Path(__file__).parents[2] / "docs" / "spend.md").read_text()


def tenant(settings):
    return parse({Path(): f"tenants: {{acme: {settings}}}".encode()}).tenants["acme"]


def ns(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 10**9


def test_the_manual_s_example_loads_and_its_tables_have_every_key():
    example = re.search("```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    spend = parse({Path(): example.encode()}).tenants["acme"].spend
    assert spend.labels == ("team", "user")
    assert [budget.name for budget in spend.budgets] == [
        "50,000,000 tokens a day for the tenant",
        "$20.00 for each session",
        "$100.00 a month for each user",
    ]
    listed = dict(re.findall(r"^\| `(\w+)` \| ?(.*?) ?\|", MANUAL, re.MULTILINE))
    assert list(listed) == [each.name for each in (*fields(LedgerSpec), *fields(BudgetSpec))]
    numbers = [each for each in fields(LedgerSpec) if isinstance(each.default, int)]
    assert all(listed[each.name] == f"{each.default:,}" for each in numbers)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            "{budgets: [{per: team, usd: 1}]}",
            r"budgets\[0\]: `per` must be tenant, session or label",
        ),
        ("{budgets: [{per: 'label:', usd: 1}]}", r"budgets\[0\]: a label's name"),
        ("{budgets: [{per: tenant}]}", "either `tokens` or `usd`"),
        ("{budgets: [{per: tenant, usd: 1, tokens: 1}]}", "either `tokens` or `usd`"),
        ("{budgets: [{per: tenant, usd: -1}]}", r"budgets\[0\].usd"),
        ("{budgets: [{per: tenant, usd: .nan}]}", r"budgets\[0\].usd"),
        ("{budgets: [{per: tenant, usd: 1, period: Daily}]}", "must be day, month or lifetime"),
        (
            "{budgets: [{per: tenant, dollars: 1}]}",
            r"budgets\[0\].dollars: unknown key; use one of per",
        ),
        ("{ledger: {days: 0}}", "acme.ledger.days"),
        ("{models: {m: {price: {input: 1}}}}", "models.m.price.*`output`"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        tenant(settings)


@pytest.mark.parametrize(
    ("period", "now", "resets"),
    [
        ("day", "2028-02-28T23:59:59", "2028-02-29"),
        ("day", "2028-02-29T00:00:00", "2028-03-01"),
        ("month", "2028-01-31T12:00:00", "2028-02-01"),
        ("month", "2028-02-01T00:00:00", "2028-03-01"),
        ("month", "2028-12-31T23:59:59", "2029-01-01"),
    ],
)
def test_a_budget_is_whole_again_at_the_moment_that_it_names(period, now, resets):
    [budget] = tenant(f"{{budgets: [{{per: tenant, period: {period}, tokens: 9}}]}}").spend.budgets
    today = today_at(ns(now))
    assert budget.resets_ns(today) == ns(resets)
    balance = Balance(today, Amount(9), Amount(9), Figures(9))
    assert standing(budget, balance.on(today_at(ns(resets) - 1))).spent == 9
    assert standing(budget, balance.on(today_at(ns(resets)))).spent == 0


def test_a_small_sum_is_not_shown_as_nothing():
    shown = [dollars(usd) for usd in (0, 1234.5, 0.05, 0.000123)]
    assert shown == ["$0.00", "$1,234.50", "$0.050", "$0.00012"]
