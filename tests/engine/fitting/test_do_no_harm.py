"""A request that the provider would take goes as it came, and a user's new message is never cut."""

import base64
import json
import random
import uuid

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    FORMATS,
    MODELS,
    RESPONSES,
    Answer,
    Calls,
    User,
    messages_of,
    write_body,
)
from tests.engine.fitting.rounds import SUMMARY, fit
from tests.engine.fitting.test_any_history import SEEDS, random_turns
from tests.engine.fitting.test_remedies import TASK, long_history, text
from tests.engine.fitting.validators import validate
from tests.engine.fitting.worker import Worker
from tests.pricing import media_files


@pytest.mark.parametrize("format", FORMATS)
def test_whatever_fits_by_the_count_goes_byte_for_byte(caller, format):
    for seed in SEEDS:
        rng = random.Random(f"fits {format.name} {seed}")
        output = rng.choice([1, 300, 1_000])
        body = write_body(format, random_turns(rng, 3_000), output)
        sent = json.dumps(body, indent=rng.choice([None, 1]), ensure_ascii=seed % 2).encode()
        agent = caller(model=MODELS[format])
        tokens = agent.estimate((format, sent)).measurement.tokens
        if seed % 4 == 0:  # a view of this very history is waiting
            fit(agent, format, sent, context_window=max(2_000, tokens // 2))
        agent.fields["context_window"] = tokens + output + rng.choice([0, 0, 1, tokens // 20])

        result = fit(agent, format, sent)
        assert (result.reply.status, result.reply.body) == (pb.FIT_STATUS_FITS, sent), seed
        assert (result.kinds, result.summary_requests) == ([], []), seed
        decided = agent.decide((format, sent), will_fit=True, generation=result.reply.generation)
        assert (decided.action, decided.fit_needed) == (pb.ACTION_CONTINUE, False), seed


def test_a_harness_that_compacts_by_hand_is_still_told_at_the_line(caller):
    agent, body = caller(10_500, model="gpt-4o"), write_body(CHAT, long_history())
    assert agent.decide((CHAT, body)).action == pb.ACTION_COMPACT
    assert fit(agent, CHAT, body).kinds == []


def test_pressure_passes_one_only_where_history_is_to_be_cut(caller):
    agent, body = caller(10_500, model="gpt-4o"), write_body(CHAT, long_history())
    assert agent.decide((CHAT, body)).budget.pressure > 1
    assert 0.8 < agent.decide((CHAT, body), will_fit=True).budget.pressure < 1
    agent.fields["context_window"] = 8_000
    assert agent.decide((CHAT, body), will_fit=True).budget.pressure > 1


@pytest.mark.parametrize(
    "asked",
    [{"compact_at_tokens": 6_000}, {"policy": "tight"}, {"policy": "rind"}, {"policy": "dsh"}],
)
def test_a_line_that_somebody_asked_for_still_cuts(caller, asked):
    body = write_body(CHAT, long_history(), max_output=100)
    agent = caller(model="gpt-4o", **asked)
    agent.fields["context_window"] = agent.estimate((CHAT, body)).measurement.tokens + 200
    assert agent.decide((CHAT, body), will_fit=True).fit_needed
    assert fit(agent, CHAT, body).kinds == ["SUMMARIZED"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("before", [[], [*long_history(3), Answer("Done.")]])
def test_a_new_message_that_cannot_fit_is_left_to_the_provider(caller, format, before):
    sent = json.dumps(write_body(format, [*before, User(text(9_000))])).encode()
    result = fit(caller(), format, sent)
    reply = result.reply
    assert (reply.status, reply.body, result.summary_requests) == (
        pb.FIT_STATUS_CANNOT_FIT,
        sent,
        [],
    )
    assert reply.decision.cause == pb.CAUSE_TAIL_TOO_LARGE
    opted_in = fit(caller(), format, sent, shorten_user_messages=True)
    assert (opted_in.reply.status, opted_in.kinds) == (pb.FIT_STATUS_FITS, ["SHORTENED"])


def test_a_document_and_its_question_are_both_what_the_user_has_just_sent(caller):
    data = base64.b64encode(media_files.pdf(30, "words")).decode()
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    body = write_body(ANTHROPIC, [User("Here it is."), User("Is anything risky?")])
    body["messages"][0]["content"].append({"type": "document", "source": source})
    result = fit(caller(), ANTHROPIC, body)
    assert (result.reply.status, result.body) == (pb.FIT_STATUS_CANNOT_FIT, body)


@pytest.mark.parametrize("format", FORMATS)
def test_history_makes_way_for_a_new_message_that_nearly_fills_the_window(caller, format):
    contract = text(5_600, 77)
    body = write_body(format, [*long_history(6), Answer("Done."), User(contract)], max_output=200)
    result = fit(caller(), format, body)
    validate(format, result.reply.body)
    assert messages_of(format, result.reply.body)[-1] == messages_of(format, body)[-1]
    assert (result.kinds, TASK.encode() in result.reply.body) == (["SUMMARIZED"], True)


def test_the_output_gets_all_that_is_free_or_room_is_made(caller):
    alone = write_body(CHAT, [User(text(14_000))], max_output=4_000)
    agent = caller(16_000, model="gpt-4o")
    free = 16_000 - agent.estimate((CHAT, alone)).measurement.tokens
    assert fit(agent, CHAT, alone).body == alone | {"max_completion_tokens": free}
    roomy = fit(caller(9_500), CHAT, write_body(CHAT, long_history(), max_output=2_000))
    assert (roomy.kinds, roomy.body["max_completion_tokens"]) == (["SUMMARIZED"], 2_000)


def test_a_window_that_is_only_our_guess_cuts_nothing_until_the_provider_refuses(caller):
    agent = caller(model=f"alias-{uuid.uuid4().hex}")
    del agent.fields["context_window"]
    body = write_body(CHAT, [User(TASK), *[Calls([text(10_000)])] * 30])
    result = fit(agent, CHAT, body)
    assert (result.kinds, result.body) == ([], body)
    assert result.reply.decision.measurement.tokens > result.reply.decision.budget.context_window
    agent.record_error(result.reply.decision, "prompt is too long: 320000 tokens > 300000 maximum")
    assert fit(agent, CHAT, body).kinds == ["SUMMARIZED"]


def test_a_cut_for_a_small_model_does_not_serve_a_large_one(caller):
    worker = Worker(caller(), CHAT, keeps_views=True)
    large = {"model": "gpt-4.1", "context_window": 30_000}
    assert worker.send(write_body(CHAT, long_history(30))).kinds == ["SUMMARIZED"]
    assert worker.send(write_body(CHAT, long_history(31)), **large).kinds == []
    # Once the large one is full too, it gets a cut of its own, and keeps that past a side call.
    own = worker.send(write_body(CHAT, long_history(55)), **large)
    side = worker.send(write_body(CHAT, long_history(61)))
    again = worker.send(write_body(CHAT, long_history(62)), **large)
    assert len(side.body["messages"]) < len(own.body["messages"])
    assert again.body["messages"][:-14] == own.body["messages"]


def test_observing_changes_nothing_buys_nothing_and_says_what_would_have_been_done(caller):
    sent = json.dumps(write_body(CHAT, long_history(30))).encode()
    reply = fit(caller(), CHAT, sent, observe=True).reply
    assert (reply.status, reply.body, list(reply.remedies)) == (pb.FIT_STATUS_FITS, sent, [])
    assert (reply.decision.observing, reply.generation) == (True, 0)
    assert [each.kind for each in reply.observed] == [pb.REMEDY_KIND_SUMMARIZED]


def test_decides_plan_pins_the_task_that_fit_keeps(caller):
    task = text(2_100, 99)
    body = write_body(CHAT, [User(task), *long_history(26)[1:]])
    assert list(caller(16_000, model="gpt-4o").decide((CHAT, body)).plan.pinned) == [1]
    assert task.encode() in fit(caller(16_000), CHAT, body).reply.body


def test_a_task_that_begins_with_our_marker_is_still_the_users(caller):
    task = "[Earlier messages were removed to fit the context window.] Explain this line."
    result = fit(caller(), CHAT, write_body(CHAT, [User(task), *long_history()[1:]]))
    assert task.encode() in result.reply.body


@pytest.mark.parametrize("format", [ANTHROPIC, BEDROCK])
def test_a_cut_takes_the_citations_whose_documents_may_be_gone(caller, format):
    body = write_body(format, [*long_history(), Answer("x"), User("Thanks.")])
    cited = {"type": "text", "text": "It says so.", "citations": [{"document_index": 0}]}
    if format is BEDROCK:
        cited = {"citationsContent": {"content": [{"text": "It says so."}], "citations": [{}]}}
    body["messages"][-2]["content"] = [cited]
    result = fit(caller(), format, body)
    validate(format, result.reply.body)
    assert b"It says so." in result.reply.body
    assert b"citations" not in result.reply.body


def test_no_item_keeps_the_id_that_leads_to_reasoning_which_was_stripped(caller):
    body = write_body(RESPONSES, [User(TASK)])
    for kind in ("custom_tool_call", "web_search_call"):
        body["input"] += [
            {"type": "reasoning", "id": f"rs_{kind}", "summary": [], "encrypted_content": "c2ln"},
            {"type": kind, "id": f"old_{kind}", "call_id": "c", "name": "patch", "input": ""},
        ]
    body["input"].append({"type": "custom_tool_call_output", "call_id": "c", "output": "ok"})
    agent = caller(model="gpt-5")
    refused = "The encrypted content for item rs_1 could not be verified."
    assert agent.record_error(agent.decide((RESPONSES, body)), refused).decide_again
    custom, search = fit(agent, RESPONSES, body).body["input"][1:3]
    assert "id" not in custom
    assert search["id"] != "old_web_search_call"  # the API requires one


def test_the_bridge_has_the_reasoning_field_that_the_hosts_answers_have(caller):
    body = write_body(CHAT, [*long_history(6), Answer("Done."), User(text(5_600, 77))], 200)
    for message in body["messages"]:
        if message["role"] == "assistant":
            message["reasoning_content"] = "Hm."
    result = fit(caller(), CHAT, body)
    assert SUMMARY.encode() in result.reply.body
    for sent in (result.reply.body, *result.summary_requests):
        answers = [each for each in messages_of(CHAT, sent) if each["role"] == "assistant"]
        assert answers and all(each.get("reasoning_content") for each in answers)
