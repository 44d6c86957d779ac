"""No cut parts items that refer to one another."""

import pytest

from ctxbudget.core.verdicts.plan import find_cuts
from tests.formats.messages import (
    ANTHROPIC,
    BEDROCK,
    CHAT,
    GEMINI,
    RESPONSES,
    assistant,
    body_of,
    from_code,
    item,
    server_call,
    server_result,
    system,
    tool_result,
    tool_use,
    user,
)
from tests.pricing.prices import price


def entries_of(format, messages):
    return price(format, body_of(format, messages)).entries()


def cuts_in(format, messages):
    return [cut.keep_from for cut in find_cuts(entries_of(format, messages), lambda n: n)]


def gemini(role, *parts):
    return {"role": role, "parts": list(parts)}


@pytest.mark.parametrize(
    ("format", "first", "last"),
    [
        (ANTHROPIC, assistant(server_call("s")), assistant(server_result("s"))),
        (ANTHROPIC, assistant(item("plan", id="p")), assistant(item("step", of={"plan_id": "p"}))),
        (
            RESPONSES,
            item("mcp_approval_request", id="r"),
            item("mcp_call", approval_request_id="r"),
        ),
        (RESPONSES, item("program", call_id="p"), item("program_output", call_id="p")),
        (RESPONSES, item("dance_call", call_id="d"), item("dance_call_output", call_id="d")),
        (RESPONSES, item("reasoning", id="r"), item("footnote", item_ids=["r"])),
        (RESPONSES, item("tool_search_call", call_id="t"), item("tool_search_output", call_id="t")),
        (CHAT, assistant(item("plan", id="p")), assistant(item("step", plan_id="p"))),
        (
            BEDROCK,
            assistant({"toolUse": {"toolUseId": "s", "type": "server_tool_use"}}),
            assistant({"toolResult": {"toolUseId": "s", "type": "search_result"}}),
        ),
        (
            GEMINI,
            gemini("model", {"toolCall": {"id": "a"}}),
            gemini("model", {"toolResponse": {"id": "a"}}),
        ),
        (
            GEMINI,
            gemini("model", {"danceCall": {"id": "a"}}),
            gemini("model", {"danceResponse": {"id": "a"}}),
        ),
    ],
)
def test_an_item_stays_with_the_one_that_it_refers_to(format, first, last):
    said = gemini("user", "Go on.") if format is GEMINI else user("Go on.")
    assert cuts_in(format, [said, first, said, last, said]) == [1, 4]


def test_an_id_that_nothing_bears_ties_nothing():
    ran = item("code_interpreter_call", id="a", container_id="shared")
    assert cuts_in(RESPONSES, [user("Go."), ran, user("Go."), ran, user("Go.")]) == [1, 2, 3, 4]


def test_code_that_is_still_running_keeps_all_its_calls():
    messages = [user("Go."), assistant(server_call("s"), tool_use("a", caller=from_code("s")))]
    messages += [user(tool_result("a")), assistant(tool_use("b", caller=from_code("s")))]
    messages += [user(tool_result("b"))]
    assert cuts_in(ANTHROPIC, messages) == [1]
    assert cuts_in(ANTHROPIC, [*messages, assistant(server_result("s")), user("Thanks.")]) == [1, 6]


def test_a_call_that_is_still_running_is_kept_until_it_ends():
    messages = [user("Go."), assistant(tool_use("a")), user(tool_result("a", status="running"))]
    messages += [assistant("Waiting."), user("And now?"), assistant("Still waiting.")]
    assert cuts_in(ANTHROPIC, messages) == [1]
    assert cuts_in(ANTHROPIC, [*messages, user(tool_result("a")), assistant("Done.")]) == [1, 7]


def test_a_provider_run_call_that_was_given_up_holds_nothing_back():
    messages = [user("Go."), assistant(server_call("s")), user("Never mind."), assistant("Fine.")]
    assert cuts_in(ANTHROPIC, messages) == [1, 2, 3]


def change(kind, name):
    return system(item(f"tool_{kind}", tool=item("tool_reference", name=name)))


def test_only_the_last_addition_of_a_tool_that_is_still_on_offer_is_pinned():
    changes = [change("addition", name) for name in "abca"] + [change("removal", "b")]
    entries = entries_of(ANTHROPIC, [user("Go."), *changes])
    assert [index for index, entry in enumerate(entries) if entry.pinned] == [3, 4]
    assert entries[2].tied_ahead == 3


@pytest.mark.parametrize(
    ("format", "message"),
    [
        (RESPONSES, item("additional_tools", tools=[item("function", name="a")])),
        (
            RESPONSES,
            item(
                "configuration_update", tools={"add": [{"definition": item("function", name="a")}]}
            ),
        ),
        (BEDROCK, system({"toolAddition": {"tool": {"name": "a"}}})),
    ],
)
def test_a_message_that_alone_declares_a_tool_is_pinned(format, message):
    assert [entry.pinned for entry in entries_of(format, [user("Go."), message])] == [False, True]
