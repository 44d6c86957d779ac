"""What the ledger holds after calls of every kind."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from grpc import StatusCode

from ctxbudget.v1 import budget_pb2 as pb
from tests.conftest import PATIENT
from tests.engine.spend.ledgers import OUTPUT, agent_of, call, config_of, spend, tokens_by
from tests.support.agent import Agent, refusal
from tests.support.replicas import Replica
from tests.support.steps import chat_usage

CONFIG = config_of(
    parts={},
    repeats={},
    outcomes={},
    uncounted={},
    unchecked={},
    unpriced={},
    beside={},
    guessed={},
    filtered={"ledger": {"labels": ["user"], "max_rows": 1, "max_session_rows": 1}},
    deleting={},
    dated={},
    ranked={},
    other={},
    labelled={"ledger": {"labels": ["team", "user"]}},
    bounded={"ledger": {"labels": ["user"], "max_rows": 3, "max_session_rows": 2}},
)


@pytest.fixture(scope="module")
def pair(module_redis):
    with (
        Replica(*PATIENT, redis_url=module_redis.url, config=CONFIG) as first,
        Replica(*PATIENT, redis_url=module_redis.url, config=CONFIG) as second,
    ):
        yield first, second


def test_each_part_of_a_call_is_charged_at_its_own_rate_and_summaries_are_told_apart(pair):
    agent = agent_of(pair, "parts")
    usage = pb.TokenUsage(
        uncached_input_tokens=1_000,
        cache_read_tokens=8_000,
        cache_write_tokens=500,
        output_tokens=50,
    )
    agent.record(agent.decide(9_500), usage=usage)
    agent.record(agent.estimate(700), 700, purpose=pb.PURPOSE_COMPACTION)
    agent.record(agent.estimate(20), 20, purpose=pb.PURPOSE_OTHER)
    expected = pb.Spend(
        tokens=10_270,
        uncached_input_tokens=1_720,
        cache_read_tokens=8_000,
        cache_write_tokens=500,
        output_tokens=50,
        usd=3.12,
        calls=3,
        summary_tokens=700,
        summary_usd=0.7,
        summary_calls=1,
    )
    assert spend(pair, "parts").total == agent.inspect().spend == expected
    assert tokens_by(pair, "parts", "purpose") == {"agent": 9_550, "summary": 700, "other": 20}

    def metric(name, **labels):
        return sum(each.metric(f"ctxbudget_{name}", tenant="parts", **labels) for each in pair)

    assert metric("spent_tokens_total", model="house", kind="cache_read") == 8_000
    assert metric("spent_usd_total", purpose="summary") == pytest.approx(0.7)


def test_reports_that_race_and_repeat_on_two_replicas_are_charged_once(pair):
    agent = agent_of(pair, "repeats")
    steps = [(agent.decide(tokens), tokens) for tokens in range(1_000, 1_040)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda step: agent.record(*step), steps * 3))
    total = spend(pair, "repeats").total
    assert (total.calls, total.tokens) == (40, sum(range(1_000, 1_040)))
    assert sum(each.metric("ctxbudget_spent_tokens_total", tenant="repeats") for each in pair) == (
        total.tokens
    )


def test_an_error_is_free_and_an_answer_with_no_usage_costs_its_estimate(pair):
    def charged(*reports):
        agent = agent_of(pair, "outcomes")
        decided = agent.decide(5_000)
        for report in reports:
            report(agent, decided)
        spent = agent.inspect().spend
        return spent.calls, spent.tokens, spent.estimated_tokens

    def error(agent, decided):
        agent.record_error(decided, "Overloaded", status=529)

    def unread(agent, decided):
        agent.record_response(decided, pb.FORMAT_OPENAI_CHAT, b"")

    def answer(agent, decided):
        agent.record_response(decided, *chat_usage(5_100, output=10))

    def broken(agent, decided):
        start = {"type": "message_start", "message": {"usage": {"input_tokens": 5_100}}}
        stream = f'data: {json.dumps(start)}\n\ndata: {{"type":"content_block_del'
        agent.record_response(decided, pb.FORMAT_ANTHROPIC_MESSAGES, stream)

    assert charged(error) == (0, 0, 0)
    assert charged(unread, unread) == (1, 5_000, 5_000)
    assert charged(error, answer) == charged(answer, error, unread) == (1, 5_110, 0)
    assert charged(broken, broken) == (1, 5_100, 0)
    assert charged(broken, answer) == (2, 10_210, 0)  # it was sent again, and billed again


WORDS = 'say "so" ' * 4  # 44 bytes as JSON, and so 11 tokens
CHAT_PIECES = [{"choices": [{"delta": {"content": WORDS}}]}] * 100
OPENED = {
    "type": "message_start",
    "message": {"usage": {"input_tokens": 5_000, "output_tokens": 1}},
}
CLAUDE_PIECES = [OPENED, *[{"type": "content_block_delta", "delta": {"text": WORDS}}] * 100]
GEMINI_PIECE = {
    "candidates": [{"content": {"parts": [{"text": WORDS}]}}],
    "usageMetadata": {"promptTokenCount": 5_000},
}
STREAMS = {
    "Chat, cut": (pb.FORMAT_OPENAI_CHAT, CHAT_PIECES, 1_100, 6_100),
    "Chat, failed": (pb.FORMAT_OPENAI_CHAT, [*CHAT_PIECES, {"error": "Oops"}], 1_100, 6_100),
    "Chat, whole": (
        pb.FORMAT_OPENAI_CHAT,
        [*CHAT_PIECES, {"choices": [], "usage": {"prompt_tokens": 5_000, "completion_tokens": 9}}],
        9,
        0,
    ),
    "Claude, cut": (pb.FORMAT_ANTHROPIC_MESSAGES, CLAUDE_PIECES, 1_100, 1_099),
    "Claude, whole": (
        pb.FORMAT_ANTHROPIC_MESSAGES,
        [*CLAUDE_PIECES, {"type": "message_delta", "usage": {"output_tokens": 9}}],
        9,
        0,
    ),
    "Gemini, cut": (pb.FORMAT_GEMINI, [GEMINI_PIECE] * 100, 1_100, 1_100),
    "Bedrock, cut": (
        pb.FORMAT_BEDROCK_CONVERSE,
        [{"contentBlockDelta": {"delta": {"text": WORDS}}}] * 100,
        1_100,
        6_100,
    ),
    "Responses, cut after its text was repeated": (
        pb.FORMAT_OPENAI_RESPONSES,
        [
            *[{"type": "response.output_text.delta", "delta": WORDS}] * 100,
            {"type": "response.output_text.done", "text": WORDS * 100},
        ],
        1_100,
        6_100,
    ),
    "Responses, in the background and left": (
        pb.FORMAT_OPENAI_RESPONSES,
        [{"type": "response.created", "response": {"background": True, "status": "queued"}}],
        OUTPUT,
        5_000 + OUTPUT,
    ),
    "Responses, in the background": (
        pb.FORMAT_OPENAI_RESPONSES,
        [{"object": "response", "status": "queued", "output": [], "usage": None}],
        OUTPUT,
        5_000 + OUTPUT,
    ),
}


@pytest.mark.parametrize(("format", "events", "output", "estimated"), STREAMS.values(), ids=STREAMS)
def test_output_that_no_usage_counts_is_charged_its_estimate(
    pair, format, events, output, estimated
):
    agent = agent_of(pair, "uncounted")
    agent.record_response(agent.decide(5_000), format, "\n".join(map(json.dumps, events)))
    spent = agent.inspect().spend
    assert (spent.tokens, spent.output_tokens) == (5_000 + output, output)
    assert spent.estimated_tokens == estimated


def test_a_call_that_was_sent_unchecked_is_charged_once_and_lost_reports_are_counted(pair):
    agent = agent_of(pair, "unchecked")

    def report(call_id, **fields):
        sent = pb.UncheckedCall(id=call_id, model="house")
        usage = pb.TokenUsage(uncached_input_tokens=400)
        fields |= {"session_id": agent.session_id, "unchecked": sent, "usage": usage}
        return agent.call("RecordUsage", **fields)

    assert report("one").prompt_tokens == report("one").prompt_tokens == 400
    report("two", reports_dropped=7)
    assert "unchecked.id" in refusal(StatusCode.INVALID_ARGUMENT, report, "")
    assert "not both" in refusal(StatusCode.INVALID_ARGUMENT, report, "three", ticket=b"ticket")
    assert spend(pair, "unchecked").total.usd == 0.8
    dropped = (each.metric("ctxbudget_dropped_reports_total", by="client") for each in pair)
    assert sum(dropped) == 7


def test_a_model_with_no_price_is_not_shown_as_free(pair):
    call(agent_of(pair, "unpriced", model="home-made"), 3_000)
    assert not spend(pair, "unpriced").total.HasField("usd")
    call(agent_of(pair, "unpriced"), 1_000)
    total = spend(pair, "unpriced").total
    assert (total.tokens, total.unpriced_tokens, total.usd) == (4_000, 3_000, 1)


def test_a_host_that_counts_its_cache_beside_the_prompt_is_charged_for_both(pair):
    agent = agent_of(pair, "beside")
    call(agent, 10_000)
    cached = {"prompt_tokens_details": {"cached_tokens": 5_000}, "total_tokens": 11_010}
    agent.record_response(agent.decide(11_000), *chat_usage(6_000, **cached))
    total = spend(pair, "beside").total
    assert (total.tokens, total.cache_read_tokens, total.output_tokens) == (21_010, 5_000, 10)


@pytest.mark.parametrize("estimate", [5_004, 10_007, 15_010])
@pytest.mark.parametrize("total", [{}, {"total_tokens": 10_027}], ids=["no total", "total"])
def test_the_provider_s_figures_are_charged_whatever_we_estimated(pair, estimate, total):
    agent = agent_of(pair, "guessed")
    answer = chat_usage(10_007, output=20, prompt_tokens_details={"cached_tokens": 5_003}, **total)
    agent.record_response(agent.decide(estimate), *answer)
    spent = agent.inspect().spend
    assert (spent.tokens, spent.cache_read_tokens) == (10_027, 5_003)
    assert spent.usd == pytest.approx(5.004 + 0.5003 + 0.04)


def test_deleting_a_session_leaves_what_it_spent(pair):
    agent = agent_of(pair, "deleting", session_id="gone")
    reported, late = call(agent, 1_000), agent.decide(2_000)
    agent.call("DeleteSession", session_id="gone")
    agent.record(reported, 1_000)
    agent.record(late, 2_000)
    assert tokens_by(pair, "deleting", "session") == {"gone": 3_000}


def test_spend_is_kept_by_the_labels_that_the_config_names(pair):
    for tokens, team, user in [(100, "a", "ann"), (200, "a", "bob"), (400, "b", "ann")]:
        labels = {"team": team, "user": user, "run": str(tokens)}
        call(agent_of(pair, "labelled", labels=labels, session_id=user), tokens)
    call(agent_of(pair, "labelled", session_id="bare"), 800)
    assert tokens_by(pair, "labelled", "label:team") == {"": 800, "b": 400, "a": 300}
    only_a = {"label:team": "a"}
    assert tokens_by(pair, "labelled", "session", where=only_a) == {"bob": 200, "ann": 100}
    details = refusal(StatusCode.INVALID_ARGUMENT, spend, pair, "labelled", "label:run")
    assert "ledger.labels" in details


def test_past_a_day_s_rows_the_rest_share_one_and_the_total_holds(pair):
    for number in range(6):
        call(agent_of(pair, "bounded", labels={"user": f"u{number}"}), 100)
    for name, own_rows in (("label:user", 3), ("session", 2)):
        found = spend(pair, "bounded", name)
        assert sum(not row.overflow for row in found.rows) == own_rows
        assert [row.spend.calls for row in found.rows if row.overflow] == [6 - own_rows]
    [whole] = spend(pair, "bounded", "day").rows
    assert (whole.spend.tokens, whole.overflow) == (600, False)


def test_a_filtered_total_holds_only_what_is_known_to_match(pair):
    for user in ("ann", "bob", "cy"):
        call(agent_of(pair, "filtered", session_id=user, labels={"user": user}), 100)
    for name in ("session", "label:user"):
        for value, calls in (("ann", 1), ("nobody", 0)):
            found = spend(pair, "filtered", where={name: value})
            assert found.total.calls == calls
            assert [row.spend.calls for row in found.rows if row.overflow] == [2]
    assert spend(pair, "filtered", "session", where={"tenant": "filtered"}).total.calls == 3


def test_a_period_is_held_to_what_is_kept(pair):
    call(agent_of(pair, "dated"), 100)
    today = datetime.now(UTC).date()
    [day] = tokens_by(pair, "dated", "day")
    assert spend(pair, "dated", since=day, until=day).total.tokens == 100
    assert not spend(pair, "dated", until=str(today - timedelta(2))).rows
    assert spend(pair, "dated", since="2001-01-01").since == str(today - timedelta(91))
    assert spend(pair, "dated", "session").since == str(today - timedelta(6))
    for wrong in ({"since": "last week"}, {"since": day, "until": "2001-01-01"}, {"limit": 10**6}):
        refusal(StatusCode.INVALID_ARGUMENT, spend, pair, "dated", **wrong)


def test_an_operator_sees_every_tenant_and_a_tenant_only_its_own(pair):
    heavy = agent_of(pair, "ranked", session_id="heavy")
    for tokens in (150_001, 150_002, 10):  # it ends under the least pressure
        call(heavy, tokens, context_window=10**6)
    call(agent_of(pair, "ranked", session_id="light"), 100_000)
    call(agent_of(pair, "other", session_id="middle"), 120_000)
    seen = tokens_by(pair, "operator", "tenant")
    assert (seen["ranked"], seen["other"]) == (400_013, 120_000)
    assert tokens_by(pair, "operator", "tenant", tenant="other") == {"other": 120_000}
    assert tokens_by(pair, "other", "tenant", where={"tenant": "ranked"}) == {}
    refusal(StatusCode.PERMISSION_DENIED, spend, pair, "other", tenant="ranked")

    def top(key, **fields):
        for replica in pair:  # each first writes the decisions that it holds back
            listed = Agent(replica, key=key).call("ListSessions", by_spend=True, **fields)
        return [(each.tenant, each.session_id) for each in listed.sessions]

    assert top("operator", limit=3) == [
        ("ranked", "heavy"),
        ("other", "middle"),
        ("ranked", "light"),
    ]
    assert top("other") == [("other", "middle")]
