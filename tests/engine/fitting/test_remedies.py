"""Each remedy, and what it must leave alone."""

import json
import random
from functools import cache

import pytest

from ctxbudget.core.fitting import notes, texts
from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    FORMATS,
    GEMINI,
    RESPONSES,
    Answer,
    Calls,
    User,
    messages_of,
    words,
    write_body,
)
from tests.engine.fitting.rounds import SUMMARY, fit
from tests.engine.fitting.validators import validate

TASK = "Fix the nightly build."


@cache
def text(tokens, seed=0):
    return words(random.Random(seed), tokens)


def long_history(steps=14, **calls):
    return [User(TASK), *(Calls([text(550, step)], **calls) for step in range(steps))]


@pytest.mark.parametrize("format", FORMATS)
def test_a_request_that_fits_comes_back_byte_for_byte(caller, format):
    sent = json.dumps(write_body(format, long_history(2)), indent=3).encode()
    reply = fit(caller(), format, sent, generation=7).reply
    assert (reply.body, list(reply.remedies), reply.generation) == (sent, [], 7)
    assert list(reply.origins) == list(range(len(messages_of(format, sent))))


@pytest.mark.parametrize("format", FORMATS)
def test_only_the_output_is_lowered_where_that_is_enough(caller, format):
    result = fit(caller(), format, write_body(format, long_history(4), max_output=7_000))
    allowed = result.reply.decision.max_output_tokens
    assert result.kinds == ["OUTPUT_LOWERED"]
    assert result.body == write_body(format, long_history(4), max_output=allowed)
    assert result.reply.decision.measurement.upper_bound + allowed == 8_000


@pytest.mark.parametrize(("window", "budget"), [(8_000, 3_000), (3_400, None)])
def test_the_thinking_budget_stays_below_the_lowered_output(caller, window, budget):
    body = write_body(ANTHROPIC, [User(text(2_100))], max_output=9_000)
    body["thinking"] = {"type": "enabled", "budget_tokens": 8_000}
    result = fit(caller(window), ANTHROPIC, body)
    validate(ANTHROPIC, result.reply.body)
    assert ("thinking" in result.body) == bool(budget)
    assert not budget or result.body["thinking"]["budget_tokens"] > budget


@pytest.mark.parametrize("format", FORMATS)
def test_an_oversized_result_keeps_its_head_and_tail_and_its_neighbour(caller, format):
    huge, small = f"HEAD {text(40_000)} TAIL", text(100, 1)
    result = fit(caller(), format, write_body(format, [User(TASK), Calls([huge, small])]))
    assert (result.kinds, result.reply.generation) == (["SHORTENED"], 0)
    for kept in ("HEAD", "TAIL", "characters were left out", small):
        assert kept in result.reply.body.decode()
    assert 1_500 < result.reply.decision.measurement.tokens < 4_000


@pytest.mark.parametrize("format", FORMATS)
def test_the_oldest_images_go_where_their_number_is_the_limit(caller, format):
    turns = [User(TASK)]
    for step in range(60):
        turns += [Answer("Next."), User(f"Screen {step}", images=2)]
    agent = caller(200_000, model="claude-sonnet-4-5")
    agent.fields["host"] = "api.anthropic.com"
    result = fit(agent, format, write_body(format, turns))
    validate(format, result.reply.body)
    assert (result.kinds, result.summary_requests) == (["MEDIA_REMOVED"], [])
    screens = [
        json.dumps(each) for each in messages_of(format, result.reply.body) if "Screen" in str(each)
    ]
    assert texts.REMOVED_MEDIA in screens[0]
    assert texts.REMOVED_MEDIA not in screens[-1]
    assert len(screens) == 60


@pytest.mark.parametrize("format", FORMATS)
def test_a_summary_replaces_the_old_history_and_keeps_what_the_user_said(caller, format):
    turns = long_history()
    turns[3:3] = [Answer("Which?"), User("An older remark."), Answer("And?"), User("Use Python 3.")]
    sent = json.dumps(write_body(format, turns), indent=1).encode()
    result = fit(caller(), format, sent, generation=3)
    validate(format, result.reply.body)
    assert (result.kinds, result.reply.generation) == (["SUMMARIZED"], 4)
    said = result.reply.body.decode()
    in_order = (TASK, "An older remark.", "Use Python 3.", SUMMARY)
    assert sorted(in_order, key=said.index) == list(in_order)
    (summary,) = (each for each in messages_of(format, result.reply.body) if SUMMARY in str(each))
    assert summary["role"] == "user"
    assert notes.MARK in str(summary)
    # The last message, indented as it was sent.
    assert json.dumps(messages_of(format, sent)[-1], indent=1).replace("\n", "\n  ") in said


@pytest.mark.parametrize("format", [ANTHROPIC, GEMINI, BEDROCK])
def test_a_remark_beside_a_tool_result_survives_without_the_result(caller, format):
    turns = long_history()
    turns[2] = Calls([text(550, 99)], aside="Stop using sudo.")
    result = fit(caller(), format, write_body(format, turns))
    validate(format, result.reply.body)
    assert "Stop using sudo." in result.reply.body.decode()
    assert text(550, 99) not in result.reply.body.decode()


def test_developer_messages_inside_the_history_survive(caller):
    body = write_body(CHAT, long_history())
    body["messages"].insert(4, {"role": "developer", "content": "Answer in French."})
    result = fit(caller(), CHAT, body)
    validate(CHAT, result.reply.body)
    assert body["messages"][4] in result.body["messages"]


def test_a_second_summary_takes_in_the_first_and_keeps_the_task(caller):
    agent = caller()
    first = fit(agent, CHAT, write_body(CHAT, long_history()), lambda _: "FIRST")
    body = first.body
    body["messages"] += write_body(CHAT, long_history(9))["messages"][2:]
    second = fit(agent, CHAT, body, lambda _: "SECOND", generation=1)
    assert b"FIRST" in second.summary_requests[0]
    said = second.reply.body.decode()
    assert [said.count(each) for each in (TASK, "FIRST", "SECOND", texts.BRIDGE)] == [1, 0, 1, 0]


@pytest.mark.parametrize("format", FORMATS)
def test_without_summaries_results_are_blanked_before_turns_are_dropped(caller, format):
    blanked = fit(caller(), format, write_body(format, long_history()), no_summaries=True)
    assert (blanked.kinds, blanked.reply.generation) == (["RESULTS_BLANKED"], 0)
    talk = [turn for step in range(12) for turn in (Answer(text(550, step)), User(f"Go on {step}"))]
    dropped = fit(caller(), format, write_body(format, [User(TASK), *talk]), no_summaries=True)
    assert dropped.kinds == ["TURNS_DROPPED"]
    for result in (blanked, dropped):
        validate(format, result.reply.body)
        assert TASK.encode() in result.reply.body
    assert text(550, 13).encode() in blanked.reply.body
    assert text(550, 11).encode() in dropped.reply.body


def test_dropping_turns_keeps_an_earlier_summary(caller):
    agent = caller()
    body = fit(agent, CHAT, write_body(CHAT, long_history())).body
    for step in range(12):
        body["messages"] += [
            {"role": "assistant", "content": text(550, step)},
            {"role": "user", "content": "On."},
        ]
    result = fit(agent, CHAT, body, generation=1, no_summaries=True)
    assert "TURNS_DROPPED" in result.kinds
    assert result.reply.body.count(SUMMARY.encode()) == 1


@pytest.mark.parametrize("format", [ANTHROPIC, BEDROCK])
@pytest.mark.parametrize(
    ("model", "kept"), [("claude-opus-5-5", False), ("claude-sonnet-4-5", True)]
)
def test_signed_thinking_goes_only_where_the_model_checks_its_prefix(caller, format, model, kept):
    result = fit(caller(model=model), format, write_body(format, long_history(thinking=True)))
    validate(format, result.reply.body)
    assert (b"signature" in result.reply.body, "THINKING_STRIPPED" in result.kinds) == (
        kept,
        not kept,
    )


def test_thinking_before_the_first_change_stays(caller):
    turns = [*long_history(2, thinking=True), Calls([text(40_000)]), Calls(["ok"], thinking=True)]
    result = fit(caller(12_000, model="claude-opus-5-5"), ANTHROPIC, write_body(ANTHROPIC, turns))
    assert result.kinds == ["SHORTENED", "THINKING_STRIPPED"]
    signed = [
        index for index, each in enumerate(result.body["messages"]) if "signature" in str(each)
    ]
    assert signed == [1, 3]


def test_thinking_that_the_provider_refused_is_stripped(caller):
    agent, body = (
        caller(model="claude-sonnet-4-5"),
        write_body(ANTHROPIC, long_history(2, thinking=True)),
    )
    error = "messages.1.content.0: Invalid `signature` in `thinking` block"
    assert agent.record_error(agent.decide((ANTHROPIC, body)), error).decide_again
    result = fit(agent, ANTHROPIC, body)
    assert (result.reply.status, result.kinds) == (pb.FIT_STATUS_FITS, ["THINKING_STRIPPED"])
    assert b"signature" not in result.reply.body


@pytest.mark.parametrize("format", FORMATS)
def test_a_system_prompt_that_fills_the_window_cannot_fit(caller, format):
    sent = json.dumps(write_body(format, long_history(), system=text(9_000))).encode()
    result = fit(caller(), format, sent)
    reply, decision = result.reply, result.reply.decision
    assert (reply.status, reply.body, result.summary_requests) == (
        pb.FIT_STATUS_CANNOT_FIT,
        sent,
        [],
    )
    assert (decision.action, decision.cause) == (
        pb.ACTION_CANNOT_FIT,
        pb.CAUSE_SYSTEM_AND_TOOLS_TOO_LARGE,
    )


def test_a_history_at_the_provider_is_truncated_there(caller):
    agent = caller(model="gpt-5")
    agent.anchor(7_000, (RESPONSES, write_body(RESPONSES, [User(text(6_000))])))
    body = write_body(RESPONSES, [User(text(2_000))]) | {"previous_response_id": "resp_1"}
    result = fit(agent, RESPONSES, body)
    assert (result.reply.status, result.body) == (pb.FIT_STATUS_FITS, body | {"truncation": "auto"})


def test_remedies_are_counted_and_shown(replicas, caller):
    def counted(name):
        return sum(
            each.metric(name, tenant="acme", model="gpt-4.1", kind="summarized")
            for each in replicas
        )

    names, agent = (
        ("ctxbudget_remedies_total", "ctxbudget_freed_tokens_total"),
        caller(model="gpt-4.1"),
    )
    before = [counted(name) for name in names]
    reply = fit(agent, CHAT, write_body(CHAT, long_history())).reply
    assert [counted(name) - was for name, was in zip(names, before, strict=True)] == [
        1,
        reply.remedies[0].tokens_freed,
    ]
    agent.decide((CHAT, reply.body), generation=reply.generation)
    assert agent.inspect().last_remedies == reply.remedies
    assert reply.remedies[0].tokens_freed > 4_000
