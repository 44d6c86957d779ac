"""Passages of the history that was cut, for the recall tool and for a typed message."""

import json
import re
from itertools import pairwise

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import (
    CHAT,
    FORMATS,
    MESSAGES_KEY,
    MODELS,
    RESPONSES,
    Answer,
    Calls,
    User,
    messages_of,
)
from tests.engine.fitting.named_calls import PLACEHOLDER, Call, body_of, recall, texts_in
from tests.engine.fitting.rounds import fit
from tests.engine.fitting.test_remedies import TASK, long_history, text
from tests.engine.fitting.validators import validate
from tests.engine.fitting.worker import Worker, with_drawn_ids
from tests.support.agent import Agent
from tests.support.replicas import Replica

TOOL = "recall_history"
VALUE = "The harbour ceiling is 88127."
WORK = long_history()[1:]
HISTORY = [User(TASK), Calls([f"{text(200)}\n{VALUE}"]), Calls(["The pilot is Ingrid."]), *WORK]
LOG = "".join(f"entry {number}: all is well\n" for number in range(1, 9_001))
CHAT_HISTORY = [User(TASK), Answer("Your locker is number 214."), User("Thanks.")]
CHAT_HISTORY += [Calls(["The locker code is 9999."]), *WORK, Answer("Done.")]


def send(worker, turns, tool=TOOL, **fields):
    """The messages that the provider gets, each as one text."""
    result = worker.send(body_of(worker.format, turns, tool), **fields)
    assert result.reply.status == pb.FIT_STATUS_FITS
    validate(worker.format, result.reply.body)
    return [texts_in(message) for message in messages_of(worker.format, result.body)]


@pytest.mark.parametrize("format", FORMATS)
def test_one_call_brings_a_value_back_and_it_stays_in_every_process(caller, format):
    worker = Worker(caller(), format)
    before = send(worker, HISTORY)
    assert VALUE not in "".join(before)
    asking = [*HISTORY, recall({"query": "harbour ceiling"})]
    recalled = send(worker, asking)
    assert VALUE in recalled[-1]
    assert 'from="result of read"' in recalled[-1]
    later = [send(worker, asking), send(worker, [*asking, Calls(["ok"])])]
    for was, now in pairwise([before, recalled, *later]):
        assert now[: len(was)] == was


@pytest.mark.parametrize("format", FORMATS)
def test_calls_side_by_side_each_get_their_own_answer(caller, format):
    sent = send(Worker(caller(), format), [*HISTORY, recall({"query": "Ingrid"}, {"ref": "x"})])
    assert re.search("pilot is Ingrid.*That ref names nothing", "".join(sent[-2:]), re.DOTALL)


@pytest.mark.parametrize("format", FORMATS)
def test_a_recall_with_nothing_cut_changes_no_byte(caller, format):
    sent = json.dumps(body_of(format, [*HISTORY[:3], recall({"query": "harbour"})], TOOL)).encode()
    reply = fit(caller(), format, sent).reply
    assert (reply.body, list(reply.remedies)) == (sent, [])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("result", "no_summaries"), [(LOG, False), (LOG[:9_000], True)], ids=["shortened", "blanked"]
)
def test_a_notes_ref_and_a_query_both_reach_what_it_stands_for(
    caller, format, result, no_summaries
):
    worker = Worker(caller(), format)
    turns = [User(TASK), Calls([result]), *(WORK[:8] if no_summaries else [])]
    note = "".join(send(worker, turns, no_summaries=no_summaries))
    assert "entry 300:" not in note
    ref = re.search(r"ref (\w+-\d+)", note)[1]
    shown = re.findall(r"entry (\d+):", note.partition(ref)[0])
    read_on = send(worker, [*turns, recall({"ref": ref})], no_summaries=no_summaries)[-1]
    assert f"entry {int(shown[-1]) + 2 if shown else 1}:" in read_on
    found = send(worker, [*turns, recall({"query": "entry 300"})], no_summaries=no_summaries)[-1]
    assert "entry 300:" in found


@pytest.mark.parametrize("format", FORMATS)
def test_a_shortened_json_result_is_still_json_with_its_keys(caller, format):
    page = {"items": [{"id": n, "title": text(20, n)} for n in range(900)], "next_page": "c-77"}
    body = body_of(format, [User(TASK), Calls(["HERE"])])
    # Gemini and Bedrock hold JSON as it is, and the others as a text.
    sent = json.dumps(body).replace('{"text": "HERE"}}', f"{json.dumps(page)}}}")
    sent = sent.replace('[{"text": "HERE"}]', json.dumps([{"json": page}]))
    native = "HERE" not in sent
    result = fit(caller(), format, sent.replace('"HERE"', json.dumps(json.dumps(page))))
    validate(format, result.reply.body)
    last = messages_of(format, result.body)[-1]
    written = json.dumps(last) if native else texts_in(last)
    short, _ = json.JSONDecoder().raw_decode(written, written.index('{"items"'))
    assert (short["next_page"], short["items"][0]) == ("c-77", page["items"][0])
    assert "items left out; ref" in short["items"][-2]


@pytest.mark.parametrize("tool", ["", TOOL, f"mcp__ctxbudget__{TOOL}", f"ctxbudget_{TOOL}"])
def test_the_note_mentions_the_tool_only_where_it_is_listed(caller, tool):
    worker = Worker(caller(), CHAT)
    note = send(worker, HISTORY, tool)[1]
    assert re.findall(r"\w*recall\w*", note) == ([tool] if tool else [])
    if tool:
        assert TASK in send(worker, [*HISTORY, recall({"ref": "start"}, tool=tool)], tool)[-1]


@pytest.mark.parametrize(
    ("argument", "form"), [("ref", "{}"), ("ref", "Note {}."), ("query", "{}")]
)
def test_the_id_in_the_notes_heading_reads_from_the_start(caller, argument, form):
    worker = Worker(caller(), CHAT)
    note_id = re.search(r"Note (\w+)", send(worker, HISTORY)[1])[1]
    assert TASK in send(worker, [*HISTORY, recall({argument: form.format(note_id)})])[-1]
    assert "names nothing" in send(worker, [*HISTORY, recall({"ref": "0123abcd"})])[-1]


def test_the_tool_may_be_listed_in_a_namespace(caller):
    body = body_of(RESPONSES, HISTORY, TOOL)
    body["tools"] = [{"type": "namespace", "name": "mcp__ctxbudget", "tools": body["tools"]}]
    assert f"call {TOOL}".encode() in fit(caller(), RESPONSES, body).reply.body


def test_an_answer_is_never_given_to_another_question(caller):
    """Both branches have the same result, with the same id, at the same place."""
    worker = Worker(caller(), CHAT)
    assert VALUE in send(worker, [*HISTORY, recall({"query": "88127"})])[-1]
    other = send(worker, [*HISTORY, recall({"query": "xylophone"})])[-1]
    assert "Nothing in the removed history matches" in other


def test_two_branches_each_keep_their_own_passages(caller):
    workers = [Worker(agent := caller(), CHAT, keeps_views=True), Worker(agent, CHAT)]
    asking = [*HISTORY, recall({"query": "88127"})]
    send(workers[0], asking)
    send(workers[1], [*HISTORY, recall({"query": "xylophone"})])
    assert VALUE in send(workers[0], [*asking, Calls(["ok"])])[-3]


def test_a_ref_and_its_passage_outlast_the_loss_of_the_front(caller):
    agent = caller()
    worker = Worker(agent, CHAT, name=agent.session_id)
    turns = [User(TASK), *WORK[:4], Calls([LOG[:3_000]]), *WORK[4:], recall({"query": "entry 5"})]
    answer = send(worker, turns)[-1]
    body = body_of(CHAT, [*turns, recall({"ref": re.search(r'ref="(.*?)"', answer)[1]})], TOOL)
    del body["messages"][2:8]
    *_, kept, _, read_on = map(texts_in, worker.send(body).body["messages"])
    assert kept == answer
    assert "all is well" in read_on


@pytest.mark.parametrize("max_output", [1_000, None])
@pytest.mark.parametrize("room", [5, 150, 400, 3_000])
def test_a_recall_is_bounded_and_never_causes_a_cut(caller, room, max_output):
    agent = caller(model="gpt-4o")
    worker = Worker(agent, CHAT, name=agent.session_id)

    def step(turns):
        return worker.send(body_of(CHAT, turns, TOOL, max_output=max_output))

    used = step(HISTORY).reply.decision.measurement.tokens + (max_output or 0)
    filling = Calls([" a" * (8_000 - used - room - 60)])
    asked = step([*HISTORY, filling, recall({"query": "harbour parser error"})])
    assert (asked.reply.status, asked.summary_requests) == (pb.FIT_STATUS_FITS, [])
    answer = asked.body["messages"][-1]["content"]
    assert "88127" in answer or (room == 5 and "Call again" in answer)
    assert agent.inspect().remembered.recalled_tokens <= max(130, min(room // 2, 0.08 * 8_000))


@pytest.mark.parametrize("format", FORMATS)
def test_with_no_tool_a_question_gets_what_was_said_and_no_tool_output(caller, format):
    worker, question = Worker(caller(), format), "Which locker is mine?"
    asked = send(worker, [*CHAT_HISTORY, User(question)], tool="")
    assert re.search(
        rf"{re.escape(question)}.*assistant: Your locker is number 214", asked[-1], re.S
    )
    assert "9999" not in "".join(asked)
    later = send(worker, [*CHAT_HISTORY, User(question), Answer("214."), User("Good.")], tool="")
    assert later[: len(asked)] == asked
    assert "recalled" not in later[-1]
    assert "214" not in send(worker, [*CHAT_HISTORY, User(question)])[-1]


@pytest.mark.parametrize("format", FORMATS)
def test_an_appended_decide_asks_for_fit_only_for_a_recall_or_a_typed_message(caller, format):
    def needs_fit(history, *turns):
        agent = caller(model=MODELS[format])
        reply = fit(agent, format, body_of(format, history, TOOL)).reply
        key, added = MESSAGES_KEY.get(format, "messages"), body_of(format, turns)
        prompt = (format, {key: added[key][format is CHAT :]})
        fields = {"will_fit": True, "generation": reply.generation}
        return agent.decide(prompt, reply.decision.ticket, **fields).fit_needed

    assert needs_fit(HISTORY, recall({"query": "x"}))
    assert needs_fit(HISTORY, Answer("Done."), User("And the locker?"))
    assert not needs_fit(HISTORY, Call("grep", [{"for": TOOL}], TOOL), User("<note>Hm.</note>"))
    assert not needs_fit(HISTORY[:3], recall({"query": "x"}), User("And the locker?"))


def test_inspect_and_the_metrics_tell_what_is_kept_and_how_often_recall_finds():
    config = {"policies": {"off": {"recall_ratio": 0}}}
    with Replica(config=config) as replica:
        agent = Agent(replica, model="gpt-4o", context_window=8_000)
        worker = Worker(agent, CHAT, name=agent.session_id)
        turns = [User(TASK), Call("update_plan", [{"plan": ["Ship it"]}], "tax_rates.py")]
        turns += [*HISTORY[1:], recall({"query": "harbour"}, {"query": "xylophone"})]
        body = with_drawn_ids(body_of(CHAT, turns, TOOL), "own")
        assert [worker.send(body).kinds[-1] for _ in range(2)] == ["RECALLED"] * 2
        kept = agent.inspect().remembered
        assert (kept.recalls, kept.recalls_found) == (2, 1)
        for kind in ("user_words", "plans", "names", "recalled"):
            share = replica.metric("ctxbudget_remembered_ratio_sum", kind=kind)
            assert share == pytest.approx(getattr(kept, f"{kind}_tokens") / 8_000)
            assert share > 0
        for outcome in ("found", "nothing"):
            assert replica.metric("ctxbudget_recalls_total", asked_by="tool", outcome=outcome) == 1
        assert PLACEHOLDER.encode() in Worker(agent, CHAT).send(body, policy="off").reply.body


def test_a_recall_that_is_taken_back_leaves_the_latest_cut_in_place(caller):
    """The step back starts a new session, which has yet to learn that this provider counts high."""
    worker, steps = Worker(caller(), CHAT), 0
    while len(worker.asked) < 2:
        steps += 1
        reply = worker.send(body_of(CHAT, long_history(steps), TOOL)).reply
        worker.agent.session_id = reply.session_id
        worker.agent.record(reply.decision, reply.decision.measurement.local_tokens * 3 // 2)
    turns = long_history(steps)
    before = send(worker, turns)
    assert "<passage" in send(worker, [*turns, recall({"ref": "start"})])[-1]
    assert send(worker, [*turns, recall({})])[: len(before)] == before
