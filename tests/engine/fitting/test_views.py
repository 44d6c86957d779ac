"""Which requests a view serves. Each request comes from a process that remembers nothing."""

import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import (
    ANTHROPIC,
    CHAT,
    FORMATS,
    MODELS,
    Answer,
    Calls,
    User,
    messages_of,
    write_body,
)
from tests.engine.fitting.rounds import SUMMARY, fit
from tests.engine.fitting.test_any_history import SEEDS
from tests.engine.fitting.test_remedies import TASK, long_history, text
from tests.engine.fitting.validators import validate
from tests.engine.fitting.worker import Worker, with_drawn_ids
from tests.support.agent import Agent, codes
from tests.support.replicas import Replica

STEPS = 40
SECRET = re.compile(rb"secret-\d+-\d+")


def steps_of(change=lambda body, step: body, steps=STEPS, drawn=True, format=CHAT):
    for step in range(1, steps + 1):
        body = write_body(format, long_history(step))
        yield change(with_drawn_ids(body, "own") if drawn else body, step)


def clearing_old_results(body, step):
    for message in body["messages"][:-32]:
        if message["role"] == "tool":
            message["content"] = "[cleared]"
    return body


def keeping_the_last_messages(body, step):
    body["messages"][2:] = body["messages"][2:][-44:]
    return body


def dating_the_system_prompt(body, step):
    body["messages"][0]["content"] += f" It is {step} o'clock."
    return body


def dating_the_task(body, step):
    body["messages"][1]["content"] += f" It is {step} o'clock."
    return body


@pytest.mark.parametrize("format", FORMATS)
def test_a_summary_is_bought_once_and_every_process_sends_the_same_prefix(caller, format):
    worker, sent = Worker(caller(), format), []
    for body in steps_of(format=format, steps=24, drawn=False):
        sent.append(worker.send(body).reply)
        validate(format, sent[-1].body)
    prefixes = [messages_of(format, each.body) for each in sent]
    changes = sum(now[: len(was)] != was for was, now in pairwise(prefixes))
    assert changes == len(worker.asked) == sent[-1].generation <= 3
    assert len({each.session_id for each in sent}) == 1
    assert sum(not remedy.reused for each in sent for remedy in each.remedies) == changes


@pytest.mark.parametrize(
    "change",
    [clearing_old_results, keeping_the_last_messages, dating_the_system_prompt, dating_the_task],
)
def test_a_history_that_keeps_changing_buys_no_more_summaries(caller, change):
    worker = Worker(caller(), CHAT)
    for body in steps_of(change):
        result = worker.send(body)
        assert body["messages"][1]["content"].encode() in result.reply.body
    assert len(worker.asked) <= 4
    assert result.kinds == ["SUMMARIZED"]


@pytest.mark.parametrize("change", [dating_the_system_prompt, dating_the_task])
def test_with_no_proof_a_summary_is_written_without_the_part_that_changes(caller, change):
    worker = Worker(caller(), CHAT)
    results = [worker.send(body) for body in steps_of(change, drawn=False)]
    assert (len(worker.asked) <= 4, results[-1].kinds) == (True, ["SUMMARIZED"])
    assert not any(b"o'clock" in asked for asked in worker.asked)


@pytest.mark.parametrize("change", [clearing_old_results, keeping_the_last_messages])
def test_with_no_proof_summaries_stop_and_a_warning_names_the_message(caller, change):
    worker, warnings = Worker(caller(), CHAT), []
    for body in steps_of(change, drawn=False):
        reply = worker.send(body).reply
        assert reply.status == pb.FIT_STATUS_FITS
        warnings += [
            w.message for w in reply.decision.measurement.warnings if w.code == "HISTORY_UNSTABLE"
        ]
    assert len(worker.asked) <= 6  # the first change costs one more summary, in parts
    assert re.match(r"Message \d+ keeps changing", warnings[0])


@pytest.mark.parametrize("change", [clearing_old_results, keeping_the_last_messages])
def test_a_sessions_name_is_proof(caller, change):
    agent = caller()
    worker = Worker(agent, CHAT, name=agent.session_id)
    results = [worker.send(body) for body in steps_of(change, drawn=False)]
    assert (len(worker.asked) <= 6, results[-1].kinds) == (True, ["SUMMARIZED"])


def editing(messages):
    messages[5]["content"] = text(550, 999)


def deleting(messages):
    del messages[6:8]


def editing_the_task(messages):
    messages[1]["content"] = "Fix the weekly build."


@pytest.mark.parametrize("change", [editing, deleting, editing_the_task])
def test_no_summary_outlives_the_edit_of_a_message_that_it_covers(caller, change):
    agent, summaries = caller(), iter(["FIRST", *["SECOND"] * 9])
    worker = Worker(agent, CHAT, lambda _: next(summaries), name=agent.session_id)
    assert b"FIRST" in worker.send(write_body(CHAT, long_history(13))).reply.body
    body = write_body(CHAT, long_history(15))
    change(body["messages"])
    result = worker.send(body)
    assert b"FIRST" not in b"".join([result.reply.body, *result.summary_requests])


def test_a_new_system_prompt_takes_an_answer_that_the_conversation_was_seen_to_gain(caller):
    worker = Worker(caller(), CHAT)
    *earlier, last = steps_of(steps=16)
    for body in earlier:
        worker.send(body)
    last["messages"][0]["content"] = "It is a new day."
    result = worker.send(last)
    assert (result.summary_requests, SUMMARY.encode() in result.reply.body) == ([], True)


def test_moved_cache_markers_and_the_order_of_keys_are_no_change(caller):
    worker = Worker(caller(), ANTHROPIC)
    body = write_body(ANTHROPIC, long_history())
    body["messages"][2]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    assert worker.send(body).summary_requests
    later = json.dumps(write_body(ANTHROPIC, long_history(15)), sort_keys=True, indent=1)
    assert worker.send(later).summary_requests == []


def test_thinking_that_was_given_behind_the_view_stays(caller):
    worker = Worker(caller(model="claude-opus-5-5"), ANTHROPIC)
    worker.send(write_body(ANTHROPIC, long_history(14, thinking=True)))
    later = worker.send(write_body(ANTHROPIC, long_history(16, thinking=True)))
    assert later.reply.body.count(b"signature") == 2


def test_with_stored_views_off_the_callers_own_are_enough():
    with Replica(config={"tenants": {"default": {"store_views": False}}}) as replica:
        agent = Agent(replica, model="gpt-4o", context_window=8_000)
        holding, forgetting = Worker(agent, CHAT, keeps_views=True), Worker(agent, CHAT)
        for body in list(steps_of(steps=17))[12:]:
            holding.send(body)
            forgetting.send(body)
        assert (len(holding.asked), len(forgetting.asked) >= 5) == (1, True)


def test_a_view_that_release_0_1_0_saved_still_serves(caller):
    saved = json.loads((Path(__file__).parent / "view-v1.json").read_text())
    view = pb.View(name="v1-0", sealed=json.dumps(saved).encode())
    result = fit(caller(), CHAT, write_body(CHAT, long_history(15)), views=[view])
    assert (result.summary_requests, b"SAVED BY 0.1.0" in result.reply.body) == ([], True)
    assert text(550, 12).encode() in result.reply.body
    other = write_body(CHAT, [User("Another task."), *long_history(15)[1:]])
    assert b"SAVED BY" not in fit(caller(), CHAT, other, views=[view]).reply.body


class Customer:
    """One user of a shared service. Whatever is private to it has its number."""

    def __init__(self, number, rng, format, opening):
        self.number, self.rng, self.format = number, rng, format
        self.private_system = rng.random() < 0.6
        self.turns = opening[: rng.choice([1, len(opening) - 2, len(opening), len(opening)])]
        if rng.random() < 0.3:
            self.turns[0] = User(f"{TASK} secret-{number}-0")
        if rng.random() < 0.3 and len(self.turns) > 2:
            self.turns[2] = Calls([f"secret-{number}-1 {text(300)}"])
        self.shared = len(self.turns)
        self.habit = rng.choice([None, None, "dates", "clears", "forgets"])
        self.draws_ids = rng.random() < 0.5

    def next_body(self):
        secret = f"secret-{self.number}-{len(self.turns)}"
        if self.rng.random() < 0.2:
            self.turns += [Answer("Anything else?"), User(secret)]
        else:
            self.turns.append(Calls([f"{secret} {text(300)}"]))
        turns, system = list(self.turns), "You help."
        if self.private_system:
            system += f" The account is secret-{self.number}-999."
        if self.habit == "dates":
            system += f" It is {len(turns)} o'clock."
        if self.habit == "clears":
            turns[:-12] = [Calls(["[cleared]"]) if isinstance(t, Calls) else t for t in turns[:-12]]
        sent = json.dumps(write_body(self.format, turns, 200, system))

        def drawn(found):
            # The canned examples have ids that look drawn, and are the same for everybody.
            own = int(found[1]) >= self.shared
            salt = self.number if own else "canned"
            return found[0] if own and not self.draws_ids else with_drawn_ids(found[0], salt)

        body = json.loads(re.sub(r"call_(\d+)_\d+", drawn, sent))
        messages = messages_of(self.format, body)
        if self.habit == "forgets" and len(turns) > 14 and isinstance(turns[1], Calls):
            first = 1 + (self.format is CHAT)
            del messages[first : first + 2 * min(3, self.shared - 1)]
        return body


@pytest.mark.parametrize("format", FORMATS)
def test_no_text_of_one_conversation_reaches_another(caller, format):
    """The summariser repeats every secret that it sees. Each user is handed everyone's views."""

    def summarize(asked):
        return "Seen: " + " ".join(sorted({each.decode() for each in SECRET.findall(asked)}))

    summarised = 0
    for seed in SEEDS[: max(1, len(SEEDS) // 8)]:
        rng = random.Random(f"leaks {format.name} {seed}")
        opening = [User(TASK), *(Calls([text(300, step)]) for step in range(rng.choice([9, 13])))]
        users = [Customer(number, rng, format, list(opening)) for number in range(4)]
        worker = Worker(caller(4_000), format, summarize, keeps_views=True, background=True)
        hosts = [worker.agent.fields["host"], f"other.{worker.agent.fields['host']}"]
        for _ in range(28):
            user = rng.choice(users)
            host, model = (
                rng.choice([hosts[0]] * 5 + hosts),
                rng.choice([MODELS[format]] * 5 + ["other"]),
            )
            result = worker.send(user.next_body(), host=host, model=model)
            seen = SECRET.findall(b" ".join([result.reply.body, *result.summary_requests]))
            assert {int(each.split(b"-")[1]) for each in seen} <= {user.number}, seed
            summarised += b"Seen: secret" in result.reply.body
    assert summarised


@pytest.mark.parametrize(
    "fields",
    [
        '{"data_sources": [{"type": "azure_search", "parameters": {"role_information": "%s"}}]}',
        '{"chat_template_kwargs": {"enable_thinking": false, "user_name": "%s"}}',
        '{"a_field_of_our_gateway": {"profile": "%s"}}',
        '{"preamble": "The password is %s."}',
        pytest.param('{"preamble": "%s' + " and so on" * 150 + '"}', id="large enough to price"),
    ],
)
def test_private_text_in_any_field_beside_the_messages_keeps_summaries_apart(caller, fields):
    worker = Worker(caller(), CHAT, lambda asked: b" ".join(SECRET.findall(asked)).decode())
    for secret in ("secret-1-1", "secret-2-2"):
        body = write_body(CHAT, long_history(13)) | json.loads(fields % secret)
        note = json.dumps(worker.send(body).body["messages"]).encode()
        assert set(SECRET.findall(note)) == {secret.encode()}


def test_metadata_and_ids_that_change_with_every_request_cost_no_summary(caller):
    worker, body = Worker(caller(), CHAT), write_body(CHAT, long_history(13))
    results = [
        worker.send(body | {"our_metadata": {"at": n}, "trace": {"id": n * 32}, "call": f"c{n}"})
        for n in "12"
    ]
    assert [bool(each.summary_requests) for each in results] == [True, False]


def test_two_agents_that_make_the_same_calls_with_no_drawn_ids_have_a_session_each(caller):
    def session_after(task, steps):
        turns = [User(task), *(Calls([f"{task} {text(20, step)}"]) for step in range(steps))]
        return worker.send(write_body(CHAT, turns)).reply.session_id

    worker = Worker(caller(), CHAT)
    first = session_after("Read the logs.", 20)
    assert session_after("Read the logs.", 21) == first != session_after("Mend the roof.", 22)


def test_two_users_with_one_opening_and_private_system_prompts_share_no_summary(caller):
    worker = Worker(
        caller(), CHAT, lambda asked: SECRET.findall(asked)[0].decode(), keeps_views=True
    )
    for user in (1, 2):
        body = with_drawn_ids(
            write_body(CHAT, long_history(13), system=f"secret-{user}-0"), "canned"
        )
        sent = worker.send(body).reply
        assert SECRET.findall(sent.body) == [f"secret-{user}-0".encode()] * 2
        assert "HISTORY_UNSTABLE" not in codes(sent.decision)
