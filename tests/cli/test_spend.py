import csv
import io
import json

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.spend.ledgers import agent_of, call, config_of
from tests.support.replicas import Replica

AWKWARD = ["=1+1", " @SUM(A1)", '[red]a,"b"\x1b[2J', "Zoë\n日本"]
BUDGET = {"per": "tenant", "period": "month", "tokens": 100_000}


@pytest.fixture(scope="module")
def replica():
    config = config_of(
        acme={"budgets": [BUDGET]},
        odd={"ledger": {"labels": ["user"]}},
        idle={},
        full={"ledger": {"max_session_rows": 1}},
    )
    with Replica(config=config) as replica:
        heavy = agent_of([replica], "acme", session_id="heavy")
        usage = pb.TokenUsage(uncached_input_tokens=5_000, cache_read_tokens=15_000)
        heavy.record(heavy.decide(20_000), usage=usage)
        heavy.record(heavy.estimate(3_000), 3_000, purpose=pb.PURPOSE_COMPACTION)
        call(agent_of([replica], "acme", session_id="home", model="home-made"), 2_000)
        for user in AWKWARD:
            call(agent_of([replica], "odd", labels={"user": user}), 10)
        yield replica


@pytest.fixture
def ask(run, replica):
    def ask(key, *arguments, **options):
        return run(*arguments, "--address", replica.address, "--api-key", key, **options)

    return ask


def lines(output):
    return [" ".join(line.split()) for line in output.splitlines()]


def test_the_table_has_a_total_the_budgets_and_what_the_dollars_leave_out(ask):
    assert lines(ask("acme", "spend", "--period", "today"))[1:] == [
        "Tenant Model Calls Tokens Cached Output Summaries Cost",
        "acme house 2 23,000 65% 0 3,000 $9.50",
        "acme home-made 1 2,000 0% 0 0 no price",
        "Total 3 25,000 60% 0 3,000 $9.50+",
        "acme: 25% used of 100,000 tokens a month for the tenant",
        "The dollars leave out 2,000 tokens of models with no known price. Give those a `price` in "
        "the config.",
    ]
    assert ask("idle", "spend").startswith("Nothing was spent")
    assert ask("acme", "spend", "--period", "last-month").startswith("Nothing was spent")


def test_json_holds_numbers_and_nothing_but_json(ask):
    rows = json.loads(ask("operator", "spend", "--json", "--by", "tenant,session"))["rows"]
    shown = [
        (row["session"], row["tokens"], row["summary_tokens"], row["usd"])
        for row in rows
        if row["tenant"] == "acme"
    ]
    assert shown == [("heavy", 23_000, 3_000, 9.5), ("home", 2_000, 0, None)]
    only = json.loads(ask("odd", "spend", "--json", "--label", f"user={AWKWARD[0]}"))
    assert only["total"]["calls"] == 1


def test_a_label_s_text_stays_text(ask):
    by_user = ("odd", "spend", "--by", "label:user")
    rows = json.loads(ask(*by_user, "--json"))["rows"]
    assert {row["label:user"] for row in rows} == set(AWKWARD)
    cells = [row["label:user"] for row in csv.DictReader(io.StringIO(ask(*by_user, "--csv")))]
    assert set(cells) == {"'=1+1", "' @SUM(A1)", '[red]a,"b"\\x1b[2J', "Zoë\\n日本"}
    table = ask(*by_user)
    assert '[red]a,"b"\\x1b[2J' in table and "\x1b" not in table


def test_an_overflow_row_stands_below_a_filtered_total(ask, replica):
    for _ in range(3):
        call(agent_of([replica], "full"), 10)
    shown = lines(ask("full", "spend", "--session", "never-existed"))
    assert shown[2].startswith("Total 0 0 ") and shown[3].startswith("full (overflow) 2 20 ")
    assert "the total leaves them out" in shown[-1]


def test_a_wrong_grouping_or_period_is_named(ask):
    assert "'team' is none of tenant, model" in ask("acme", "spend", "--by", "team", status=1)
    assert "excludes" in ask("acme", "spend", "--period", "week", "--since", "2026-01-01", status=2)


def test_top_ranks_by_spend_across_tenants_and_inspect_shows_the_session_s_own(ask):
    first = lines(ask("operator", "top", "--by", "spend"))[1]
    assert first.startswith("heavy house acme 2 23,000 $9.50 continue")
    shown = lines(ask("acme", "inspect", "heavy"))
    assert "Spent 23,000 tokens in 2 calls, $9.50" in shown
    assert "Summaries of that, 3,000 tokens in 1 call" in shown
