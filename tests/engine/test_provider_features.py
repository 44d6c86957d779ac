"""Providers' features, followed through several calls of one session."""

from ctxbudget.v1 import budget_pb2 as pb
from tests.formats.messages import (
    ANTHROPIC,
    CHAT,
    LONG,
    assistant,
    from_code,
    item,
    server_call,
    server_result,
    tool_result,
    tool_use,
    user,
)
from tests.support.agent import codes


def answer(input_tokens, output_tokens=50):
    return {
        "type": "message",
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }


def test_a_thread_is_followed_without_being_given_tickets(agent):
    start = {"messages": [user(LONG * 10)], "system": LONG, "thread": item("create")}
    first = agent.decide((ANTHROPIC, start))
    reported = first.measurement.tokens + 500
    assert agent.record_response(first, ANTHROPIC, answer(reported)).anchored

    more = {"messages": [user("More.")], "thread": item("continue", previous_message_id="m")}
    measured = agent.decide((ANTHROPIC, more)).measurement
    assert (measured.source, codes(measured)) == (pb.SOURCE_ANCHORED, set())
    assert reported + 50 < measured.tokens < reported + 80


def test_results_for_the_providers_code_do_not_look_like_truncation(agent):
    messages = [user(LONG), assistant(server_call("s"))]
    for step in range(4):
        messages += [assistant(tool_use(f"c{step}", caller=from_code("s")))]
        messages += [user(tool_result(f"c{step}", LONG * 20))]
        decided = agent.decide((ANTHROPIC, {"messages": messages}))
        assert (decided.action, decided.budget.context_window) == (pb.ACTION_CONTINUE, 200_000)
        assert agent.record_response(decided, ANTHROPIC, answer(5_400)).anchored


def test_a_plan_keeps_a_provider_run_call_with_its_result(agent):
    messages = [
        user(LONG * 4),
        assistant(server_call("s"), tool_use("a")),
        user(tool_result("a", LONG)),
    ]
    messages += [assistant(server_result("s"), "Done."), user("Thanks.")]
    decided = agent.decide((ANTHROPIC, {"messages": messages}), context_window=30_000)
    assert (decided.action, decided.plan.keep_from) == (pb.ACTION_COMPACT, 1)


def test_the_count_falls_with_a_providers_compaction_and_anchors_again(agent):
    messages = [user(LONG * 25)]
    first = agent.decide((ANTHROPIC, {"messages": messages}))
    assert agent.record_response(first, ANTHROPIC, answer(first.measurement.tokens + 300)).anchored
    messages += [assistant(item("compaction", content="Foxes."), "Go on."), user("Next.")]
    second = agent.decide((ANTHROPIC, {"messages": messages}))
    assert second.measurement.tokens < 1_000
    assert agent.record_response(second, ANTHROPIC, answer(330)).anchored


def test_ollamas_window_is_the_one_in_its_request(agent):
    body = {
        "messages": [user(LONG), assistant("Yes."), user("And?")],
        "options": {"num_ctx": 4_096},
    }
    decided = agent.decide((CHAT, body), model="llama3.1", context_window=None)
    assert (decided.budget.context_window, decided.action) == (4_096, pb.ACTION_COMPACT)
