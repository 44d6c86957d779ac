"""Fit beside the ledger: summaries are charged and held to budgets, and leave a timeline."""

import json

import grpc
import pytest

from ctxbudget.engine.keys import session_keys
from ctxbudget.v1 import budget_pb2 as pb
from tests.conftest import PATIENT
from tests.engine.fitting.histories import CHAT, write_body, write_response
from tests.engine.fitting.rounds import SUMMARY, fit
from tests.engine.fitting.test_remedies import TASK, long_history
from tests.engine.spend.ledgers import agent_of, call, config_of, is_refused, spend, tokens_by
from tests.support.agent import Agent, as_bytes, as_prompt, codes, refusal
from tests.support.replicas import Replica
from tests.support.steps import chat_usage, too_long

SHORT, LONG = write_body(CHAT, long_history(2)), write_body(CHAT, long_history(40))
CONFIG = config_of(
    billed={"ledger": {"labels": ["team"]}},
    cheaper={},
    told={},
    spent={"budgets": [{"per": "tenant", "tokens": 30_000}]},
    parallel={"budgets": [{"per": "tenant", "tokens": 15_000}]},
    ample={"budgets": [{"per": "tenant", "tokens": 100_000}]},
    crowded={"budgets": [{"per": "tenant", "tokens": 20_000}]},
    unread={"budgets": [{"per": "session", "usd": 1}]},
    capped={"max_sessions": 1},
)
ABLE = pb.Abilities(caller_id="caller", parallel=True)


@pytest.fixture(scope="module")
def one(module_redis):
    with Replica(*PATIENT, redis_url=module_redis.url, config=CONFIG) as replica:
        yield [replica]


def fitter(one, tenant, **fields):
    return Agent(*one, key=tenant, **{"model": "gpt-4o", "context_window": 8_000, **fields})


def first_round(agent, body, **fields):
    prompt = as_prompt((CHAT, body))
    return agent.call("Fit", session_id=agent.session_id, prompt=prompt, **agent.fields, **fields)


class Provider:
    """It counts a token for every four bytes, and keeps a bill."""

    def __init__(self, window=10**6):
        self.window, self.bill = window, {"agent": 0, "summary": 0}

    def answer(self, body, purpose, text="Done."):
        prompt = len(body) // 4
        if prompt > self.window:
            return pb.ProviderError(status=400, body=too_long(self.window, prompt).encode())
        self.bill[purpose] += prompt + 30
        return write_response(CHAT, text) | {"usage": chat_usage(prompt, 30)[1]["usage"]}

    def summarize(self, body):
        return self.answer(body, "summary", f"<summary>{SUMMARY}</summary>")

    def step(self, agent, turns, summarize=None):
        for _ in range(4):
            reply = fit(agent, CHAT, write_body(CHAT, turns), summarize or self.summarize).reply
            assert reply.status == pb.FIT_STATUS_FITS, reply.decision.explanation
            answer = self.answer(reply.body, "agent")
            if not isinstance(answer, pb.ProviderError):
                return agent.record_response(reply.decision, CHAT, answer)
            assert agent.record(reply.decision, provider_error=answer).decide_again
        raise AssertionError("the step never ended")


def test_a_run_s_ledger_equals_its_provider_s_bill_summaries_included(one):
    agent, provider = fitter(one, "billed", labels={"team": "a"}), Provider(window=7_000)
    for steps in range(1, 36):
        provider.step(agent, long_history(steps))
    assert provider.bill["summary"] > 5_000
    assert tokens_by(one, "billed", "purpose") == provider.bill
    assert tokens_by(one, "billed", "label:team") == {"a": sum(provider.bill.values())}
    assert agent.inspect().spend.summary_tokens == provider.bill["summary"]


def test_a_summary_is_charged_at_its_own_model_s_price_and_once_though_fit_is_repeated(one):
    agent, provider = fitter(one, "cheaper", summary_model="gpt-4o-mini"), Provider()
    asked = first_round(agent, LONG)
    body = as_bytes(provider.summarize(asked.summary_request))
    answer = {
        "continuation": asked.continuation,
        "summary_response": pb.ProviderResponse(body=body),
    }
    for _ in range(2):
        assert first_round(agent, LONG, **answer).status == pb.FIT_STATUS_FITS
    [row] = spend(one, "cheaper", "model").rows
    assert (row.group["model"], row.spend.tokens) == ("gpt-4o-mini", provider.bill["summary"])
    assert row.spend.usd == pytest.approx(((row.spend.tokens - 30) * 0.15 + 30 * 0.6) / 1e6)


def test_a_tenant_that_is_over_budget_buys_no_summary_and_loses_no_history(one):
    call(agent_of(one, "spent"), 25_000)
    agent = fitter(one, "spent")
    reply = first_round(agent, LONG)
    assert reply.status == pb.FIT_STATUS_OVER_BUDGET and reply.decision.refusal.error.status == 402
    assert not (reply.summary_request or reply.body or reply.remedies)
    assert agent.decide((CHAT, LONG)).action == pb.ACTION_OVER_BUDGET  # nor one of its own
    assert agent.decide((CHAT, LONG), will_fit=True).fit_needed  # a cut may cost nothing


def test_summary_calls_that_go_side_by_side_need_room_together(one):
    refused = first_round(fitter(one, "parallel"), LONG, abilities=ABLE)
    assert refused.status == pb.FIT_STATUS_OVER_BUDGET and not refused.decision.refusal.temporary
    assert not is_refused(agent_of(one, "parallel"), 10_000)

    agent, other = fitter(one, "ample"), agent_of(one, "ample")
    asked = first_round(agent, LONG, abilities=ABLE)
    assert len(asked.summary_calls) > 1 and is_refused(other, 70_000)
    failed = [pb.SummaryAnswer(error=pb.ProviderError(status=401))] * len(asked.summary_calls)
    answers = {"continuation": asked.continuation, "summary_answers": failed}
    assert first_round(agent, LONG, abilities=ABLE, **answers).status != pb.FIT_STATUS_FITS
    assert not is_refused(other, 70_000)


def test_a_caller_that_can_wait_is_not_refused_for_what_others_have_only_reserved(one):
    agent, other = fitter(one, "crowded"), agent_of(one, "crowded")
    ticket = first_round(agent, SHORT, abilities=ABLE).decision
    agent.record(ticket, ticket.measurement.tokens)
    room = 20_000 - ticket.measurement.tokens
    under_way = other.decide(100, max_output_tokens=room - 1_000)

    more = (CHAT, {"messages": [{"role": "user", "content": "Go on."}]})
    decided = agent.decide(more, after=ticket.ticket, will_fit=True)
    assert (decided.action, decided.fit_needed) == (pb.ACTION_CONTINUE, True)
    waiting = first_round(agent, SHORT, abilities=ABLE)
    assert waiting.status == pb.FIT_STATUS_WAIT and waiting.wait_ms
    assert first_round(agent, SHORT).decision.refusal.temporary  # this one cannot
    other.record(under_way, 100)
    assert first_round(agent, SHORT, abilities=ABLE).status == pb.FIT_STATUS_FITS


def test_a_session_past_max_sessions_is_fitted_cured_and_charged(one, module_redis):
    fitter(one, "capped").decide(100)
    agent, provider = fitter(one, "capped", context_window=50_000), Provider(window=7_000)
    assert "MAX_SESSIONS" in codes(agent.decide(100))
    provider.step(agent, long_history(20))
    assert tokens_by(one, "capped", "purpose") == provider.bill
    keys = session_keys("capped", agent.session_id)
    assert agent.inspect().timeline
    kept = (keys.state_key, keys.decision_key, keys.timeline_key)
    assert all(0 < module_redis.client().ttl(key) <= 600 for key in kept)


def test_the_timeline_tells_a_session_s_story_without_its_words(one):
    agent, provider = fitter(one, "told", context_window=50_000), Provider(window=7_000)
    answers = [write_response(CHAT, "Sure.")]

    def summarize(body):
        return answers.pop() if answers else provider.summarize(body)

    for steps in (1, 5, 14, 15):
        provider.step(agent, long_history(steps), summarize)
    timeline = agent.inspect().timeline
    kinds = [event.kind for event in timeline if event.kind != "output_lowered"]
    assert list(dict.fromkeys(kinds)) == [
        "started",
        "grew",
        "refused",
        "limit_learned",
        "summary_failed",
        "summary",
        "summarized",
    ]
    assert kinds[-1] == "grew"
    told = " ".join(event.explanation for event in timeline)
    assert "7,000 (stated)" in told and "no_summary" in told
    assert TASK not in told and SUMMARY not in told

    agent.call("DeleteSession", session_id=agent.session_id)
    agent.decide(100)
    assert [event.kind for event in agent.inspect().timeline] == ["started"]


def test_a_timeline_keeps_its_last_fifty_events(one):
    agent = fitter(one, "told")
    for tokens in range(1_000, 1_060):
        agent.record_error(agent.decide(tokens), json.dumps({"error": "Overloaded"}), status=529)
    timeline = agent.inspect().timeline
    assert (len(timeline), timeline[-1].kind, timeline[-1].tokens) == (50, "refused", 1_059)


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({"messages": [{"role": "narrator", "content": "Hi"}]}, {}),
        (b"{not JSON", {}),
        (SHORT, {"model": "m" * 300}),
        (SHORT, {"policy": "unheard-of"}),
    ],
)
def test_a_spent_budget_refuses_a_request_that_cannot_be_read(one, body, fields):
    spender = agent_of(one, "unread")
    agent = fitter(one, "unread", session_id=spender.session_id, **fields)
    invalid = grpc.StatusCode.INVALID_ARGUMENT
    assert refusal(invalid, first_round, agent, body)

    spender.record(spender.decide(100), 1_001)
    fitted = first_round(agent, body)
    assert (fitted.status, fitted.session_id) == (pb.FIT_STATUS_OVER_BUDGET, agent.session_id)
    assert fitted.decision.refusal.error.status == 402
    assert agent.decide((CHAT, body), will_fit=True).action == pb.ACTION_OVER_BUDGET
    # These two send the request whatever we say, or are told of the fault themselves.
    assert refusal(invalid, first_round, agent, body, observe=True)
    assert refusal(invalid, agent.decide, (CHAT, body))


def test_a_budget_in_dollars_refuses_an_unreadable_request_to_a_model_with_no_price(one):
    body = {"model": "unlisted", "messages": [{"role": "narrator", "content": "Hi"}]}
    fitted = first_round(fitter(one, "unread", model=""), body)
    assert fitted.status == pb.FIT_STATUS_OVER_BUDGET
    assert "no known price" in fitted.decision.explanation
