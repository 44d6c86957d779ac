"""A long chat with no recall tool: where it is cut, and the room that its questions get."""

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import CHAT, Answer, User, write_response
from tests.engine.fitting.named_calls import body_of, texts_in
from tests.engine.fitting.test_remedies import text
from tests.engine.fitting.worker import Worker
from tests.support.agent import Agent
from tests.support.replicas import Replica

FACT, QUESTION = "Your locker is number 214.", "Which locker is mine?"
LIMIT = 7_000


def talk(first, end):
    return [
        turn for n in range(first, end) for turn in (User(text(30, n)), Answer(text(70, -n - 1)))
    ]


OPENING = [User("Hello."), Answer(FACT), *talk(0, 75)]


def send(worker, turns, tool="", max_output=1_000, **fields):
    result = worker.send(body_of(CHAT, turns, tool, max_output=max_output), **fields)
    assert result.reply.status == pb.FIT_STATUS_FITS
    return result


def tokens_of(result):
    return result.reply.decision.measurement.tokens


def cut_and_filled(caller, room, tool="", **fields):
    """A worker, and a history that was cut once and has since grown to leave about this room."""
    agent = caller(model="gpt-4o")
    worker = Worker(agent, CHAT, name=agent.session_id)
    turns = [*OPENING, User("Go on.")]
    used = tokens_of(send(worker, turns, tool, **fields))
    return worker, [*turns, Answer(" a" * (LIMIT - used - room - 20))]


@pytest.mark.parametrize("no_summaries", [False, True])
@pytest.mark.parametrize(("room", "cuts"), [(10, True), (400, True), (900, False)])
def test_a_question_gets_its_passages_however_full_the_window(caller, room, cuts, no_summaries):
    worker, turns = cut_and_filled(caller, room, no_summaries=no_summaries)
    asked, again = (
        send(worker, [*turns, User(QUESTION)], no_summaries=no_summaries) for _ in range(2)
    )
    assert FACT in texts_in(asked.body["messages"][-1])
    assert asked.reply.generation == 1 + cuts
    assert (again.body, again.summary_requests) == (asked.body, [])


def test_no_room_is_held_free_where_the_tool_is_listed(caller):
    worker, turns = cut_and_filled(caller, 100, "recall_history")
    assert send(worker, [*turns, User(QUESTION)], "recall_history").reply.generation == 1


def test_a_chat_that_was_never_cut_may_fill_its_window(caller):
    result = send(
        Worker(caller(model="gpt-4o"), CHAT), [User("Hi."), Answer(" a" * 6_900), User("?")]
    )
    assert (list(result.reply.remedies), tokens_of(result) > LIMIT - 100) == ([], True)


def test_a_summary_that_fails_costs_such_a_question_no_history(caller):
    worker, turns = cut_and_filled(caller, 400)
    worker.summarize = lambda _: write_response(CHAT, "No.")
    asked = send(worker, [*turns, User(QUESTION)])
    assert (asked.reply.generation, bool(asked.summary_requests)) == (1, True)
    assert FACT in texts_in(asked.body["messages"][-1])


def test_the_summary_is_ready_by_the_time_that_passages_need_the_room(caller):
    agent = caller(model="gpt-4o")
    worker = Worker(agent, CHAT, name=agent.session_id, background=True)
    turns = [*OPENING, *talk(75, 125)]
    steps = [send(worker, turns[: end + 1]) for end in range(len(OPENING), len(turns), 2)]
    assert (steps[-1].reply.generation, worker.waited_for) == (2, 1)


def test_the_users_words_count_as_retained_history_unless_a_policy_names_its_size():
    with Replica(config={"policies": {"named": {"retain_tokens": 1_280}}}) as replica:
        kept = {}
        for policy in ("default", "named"):
            agent = Agent(replica, model="gpt-4o", context_window=8_000)
            worker = Worker(agent, CHAT, name=agent.session_id)
            kept[policy] = tokens_of(send(worker, [*OPENING, User("Go on.")], policy=policy))
    assert 300 < kept["named"] - kept["default"] < 750
