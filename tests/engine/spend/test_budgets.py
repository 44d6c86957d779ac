"""Budgets, on two replicas that share a Redis."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.core.usage import FailureKind
from ctxbudget.failures import read_failure
from ctxbudget.v1 import budget_pb2 as pb
from tests.conftest import PATIENT
from tests.engine.spend.ledgers import OUTPUT, agent_of, call, config_of, is_refused, spend
from tests.support.agent import as_prompt, codes, history
from tests.support.bodies import make_body
from tests.support.redis_servers import wait_until
from tests.support.replicas import Replica
from tests.support.steps import chat_usage


def budgets(*each, **more):
    return {"budgets": list(each), **more}


DAILY = {"per": "tenant", "period": "day", "tokens": 10_000}
SETTINGS = {
    "daily": budgets(DAILY),
    "exact": budgets(DAILY),
    "racing": budgets(DAILY),
    "hedged": budgets(DAILY),
    **dict.fromkeys(("Decide", "Fit", "sampled"), budgets(DAILY)),
    "unsent": budgets({"per": "tenant", "tokens": 400_000}),
    "detoured": budgets({"per": "tenant", "tokens": 20_000}),
    "failing": budgets(DAILY),
    "observed": budgets(DAILY),
    "crashed": budgets(DAILY, ledger={"reservation_seconds": 1}),
    "warned": budgets(DAILY | {"warn_only": True}),
    "closed": budgets({"per": "tenant", "period": "month", "tokens": 0}),
    "sessions": budgets({"per": "session", "usd": 5}),
    "users": budgets({"per": "label:user", "period": "month", "usd": 5}),
    "several": budgets(DAILY, {"per": "session", "tokens": 9_000}),
    "reloaded": {},
    "raised": budgets(DAILY, {"per": "session", "tokens": 10_000}),
}


@pytest.fixture(scope="module")
def pair(module_redis):
    config = config_of(**SETTINGS)
    with (
        Replica(*PATIENT, redis_url=module_redis.url, config=config) as first,
        Replica(*PATIENT, redis_url=module_redis.url, config=config) as second,
    ):
        yield first, second


def test_a_spent_budget_says_which_it_is_and_when_it_resets(pair):
    call(agent_of(pair, "daily"), 8_000)
    decided = agent_of(pair, "daily").decide(3_000)
    assert (decided.action, decided.cause) == (pb.ACTION_OVER_BUDGET, pb.CAUSE_BUDGET_SPENT)
    refusal = decided.refusal
    assert (refusal.budget, refusal.temporary) == ("10,000 tokens a day for the tenant", False)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(1)
    assert refusal.resets_at_unix_ms == midnight.timestamp() * 1000
    assert "8,000 tokens spent" in decided.explanation
    call(agent_of(pair, "daily"), 1_000)  # a smaller call still has room
    [standing] = spend(pair, "daily").budgets
    assert (standing.spent, standing.limit) == (9_000, 10_000)

    def metric(name):
        return [each.metric(f"ctxbudget_{name}", tenant="daily") for each in pair]

    assert (max(metric("budget_used_ratio")), sum(metric("budget_refusals_total"))) == (0.9, 1)


def test_a_call_is_allowed_up_to_its_last_token(pair):
    agent = agent_of(pair, "exact")
    room = 10_000 - agent.estimate(5_000).measurement.upper_bound
    assert is_refused(agent, 5_000, max_output_tokens=room + 1)
    assert not is_refused(agent, 5_000, max_output_tokens=room)


def test_racing_agents_share_the_room_and_are_told_that_it_may_come_back(pair):
    agents = [agent_of(pair[number % 2 :], "racing") for number in range(24)]
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda agent: agent.decide(1_000), agents))
    allowed = [each for each in answers if each.action == pb.ACTION_CONTINUE]
    most = 10_000 // (answers[0].measurement.upper_bound + OUTPUT)
    assert most - 2 <= len(allowed) <= most
    assert all(each.refusal.temporary for each in answers if each not in allowed)


def test_a_call_that_is_asked_about_again_reserves_once(pair):
    agent = agent_of(pair, "hedged")
    assert not any(is_refused(agent, 6_000) for _ in range(4))
    assert is_refused(agent_of(pair, "hedged"), 6_000)


@pytest.mark.parametrize("method", ["Decide", "Fit"])
def test_a_sessions_parallel_calls_of_one_size_overrun_by_one_call_at_most(pair, method):
    agent = agent_of(pair, method, max_output_tokens=2_500)  # three such calls have room
    prompt = as_prompt((pb.FORMAT_OPENAI_CHAT, {"messages": [{"role": "user", "content": "Hi"}]}))

    def ask(number):
        fields = {"session_id": agent.session_id, "prompt": prompt, **agent.fields}
        if method == "Decide":
            return agent.call("Decide", will_fit=True, **fields)
        return agent.call("Fit", abilities={"caller_id": str(number)}, **fields).decision

    answers = [ask(number) for number in range(8)]
    allowed = [
        each
        for each in answers
        if each.action == pb.ACTION_CONTINUE and "reserved" not in each.explanation
    ]
    assert allowed == answers[:4]
    for each in allowed:
        agent.record(each, 10)
    assert not is_refused(agent_of(pair, method), 9_000)  # each report ended its own reservation


def test_each_answer_that_a_request_asks_for_is_reserved_for(pair):
    hello = {"role": "user", "content": "Hi"}

    def decide(format, body, after=b""):
        prompt = as_prompt((format, body), after)
        return agent.call("Decide", session_id=agent.session_id, prompt=prompt, **agent.fields)

    agent = agent_of(pair, "sampled", max_output_tokens=2_000)
    gemini = {"contents": [{"parts": [{"text": "Hi"}]}], "generationConfig": {"candidateCount": 5}}
    assert decide(pb.FORMAT_GEMINI, gemini).action == pb.ACTION_OVER_BUDGET
    assert decide(pb.FORMAT_OPENAI_CHAT, {"messages": [hello], "n": 5}).refusal.budget
    first = decide(pb.FORMAT_OPENAI_CHAT, {"messages": [hello], "n": 4})
    assert first.action == pb.ACTION_CONTINUE
    agent.record_response(first, *chat_usage(10, output=3_000))
    assert decide(pb.FORMAT_OPENAI_CHAT, {"messages": [hello]}, first.ticket).refusal.budget


def test_nothing_stays_reserved_for_a_request_that_is_not_to_be_sent(pair):
    agent = agent_of(pair, "unsent")
    assert agent.decide(250_000).action == pb.ACTION_COMPACT
    agent.estimate(150_000)
    other = agent_of(pair, "unsent", context_window=10**6)
    wait_until(lambda: not is_refused(other, 300_000), "the forecast is withdrawn")


def test_nothing_stays_reserved_for_a_request_that_goes_to_fit_first(pair):
    agent = agent_of(pair, "detoured", context_window=8_000, max_output_tokens=3_000)
    decided = agent.decide(6_000, will_fit=True)
    assert (decided.action, decided.fit_needed) == (pb.ACTION_REDUCE_OUTPUT, True)
    wait_until(lambda: not is_refused(agent_of(pair, "detoured"), 15_000), "it is withdrawn", 10)


def test_an_error_gives_the_room_back(pair):
    agent, other = agent_of(pair, "failing"), agent_of(pair, "failing")
    decided = agent.decide(6_000)
    assert is_refused(other, 6_000)
    agent.record_error(decided, "Overloaded", status=529)
    assert not is_refused(other, 6_000)


def test_the_room_of_a_client_that_crashed_comes_back(pair):
    agent_of(pair, "crashed").decide(6_000)
    time.sleep(1.05)
    assert not is_refused(agent_of(pair, "crashed"), 6_000)
    assert spend(pair, "crashed").total.calls == 0
    expired = "ctxbudget_expired_reservations_total"
    assert sum(each.metric(expired, tenant="crashed") for each in pair) == 1


@pytest.mark.parametrize(("tenant", "fields"), [("warned", {}), ("observed", {"observe": True})])
def test_a_budget_that_only_warns_or_is_only_observed_refuses_nothing(pair, tenant, fields):
    agent = agent_of(pair, tenant, **fields)
    assert "OVER_BUDGET" not in codes(call(agent, 6_000))
    assert "OVER_BUDGET" in codes(call(agent, 6_001))
    assert spend(pair, tenant).total.tokens == 12_001


def test_each_session_has_its_own_dollars_and_deleting_it_gives_none_back(pair):
    agent = agent_of(pair, "sessions")
    call(agent, 3_000)
    agent.call("DeleteSession", session_id=agent.session_id)
    refusal = agent.decide(3_000).refusal
    assert (refusal.budget, refusal.resets_at_unix_ms) == ("$5.00 for each session", 0)
    call(agent_of(pair, "sessions"), 3_000)


def test_a_model_with_no_price_cannot_slip_past_a_budget_in_dollars(pair):
    decided = agent_of(pair, "sessions", model="home-made").decide(10)
    assert decided.action == pb.ACTION_OVER_BUDGET and "`price`" in decided.explanation


def test_each_value_of_a_label_has_its_own_budget(pair):
    def of(**labels):
        return agent_of(pair, "users", labels=labels)

    call(of(user="ann"), 3_000)
    assert of(user="ann", team="b").decide(3_000).refusal.budget == "$5.00 a month for each user"
    call(of(user="bob"), 3_000)
    call(of(), 30_000)


def test_a_label_s_refusal_names_the_value_as_text(pair):
    decided = agent_of(pair, "users", labels={"user": 'Zoë "\x1b[2J\n'}).decide(6_000)
    message = json.loads(decided.refusal.error.body)["error"]["message"]
    assert """$5.00 a month for user 'Zoë "\\x1b[2J\\n' has no room""" in message


def test_of_two_spent_budgets_the_one_that_lasts_longer_is_named(pair):
    agent = agent_of(pair, "several")
    call(agent, 7_000)
    assert agent.decide(7_001).refusal.budget == "9,000 tokens for each session"


def test_an_appended_request_is_held_to_the_budget_as_a_whole(pair):
    agent = agent_of(pair, "sessions")
    first = call(agent, 2_400)
    assert is_refused(agent, history(300, count=2), after=first.ticket)


@pytest.mark.parametrize("format", [each for each in Format if each])
def test_the_refusal_comes_with_a_402_in_the_format_s_own_shape(pair, format):
    agent = agent_of(pair, "closed")
    prompt = (format, make_body(format, steps=2))
    fitted = agent.call("Fit", session_id="s", model="house", prompt=as_prompt(prompt))
    assert (fitted.status, fitted.body) == (pb.FIT_STATUS_OVER_BUDGET, b"")
    error = fitted.decision.refusal.error
    assert error == agent.decide(prompt, max_output_tokens=None).refusal.error
    body = json.loads(error.body)
    message = body["message"] if format is Format.BEDROCK_CONVERSE else body["error"]["message"]
    assert error.status == 402 and "0 tokens a month for the tenant" in message
    assert (body.get("type") == "error") == (format is Format.ANTHROPIC_MESSAGES)
    # A harness must not take it for an overflow, and compact.
    assert read_failure(error.status, error.body).kind in (
        FailureKind.OTHER,
        FailureKind.RATE_LIMIT,
    )


def test_a_budget_comes_and_goes_with_the_config_and_counts_what_was_spent_before(pair):
    agent = agent_of(pair[:1], "reloaded")
    call(agent, 20_000)
    for settings, expected in ((budgets(DAILY), True), (budgets(DAILY | {"tokens": 10**6}), False)):
        pair[0].write_config(config_of(**SETTINGS | {"reloaded": settings}))
        wait_until(lambda expected=expected: is_refused(agent, 10) == expected, "it is reloaded")


def test_a_changed_budget_s_old_share_is_no_longer_shown(pair):
    def used(budget):
        return pair[0].metric("ctxbudget_budget_used_ratio", tenant="raised", budget=budget)

    old = ("tenant/day/tokens/10000", "session/lifetime/tokens/10000")
    agent = agent_of(pair[:1], "raised")
    call(agent, 9_000)
    assert [used(each) for each in old] == [0.9, 0.9]
    raised = budgets(DAILY | {"tokens": 100_000})
    pair[0].write_config(config_of(**SETTINGS | {"raised": raised}))
    wait_until(lambda: not is_refused(agent, 5_000), "it is reloaded")
    assert [used(each) for each in old] == [0, 0]
    assert used("tenant/day/tokens/100000") == 0.09
