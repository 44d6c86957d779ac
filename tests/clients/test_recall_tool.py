import pytest

from ctxbudget_client import Format, recall_history, recall_tool
from tests.clients.caller import Caller


@pytest.mark.parametrize("format", Format, ids=lambda format: format.name)
def test_every_client_defines_the_same_tool(format, driver):
    expected = {"tool": recall_tool(format), "result": recall_history()}
    assert driver.recall_tool(format=format.name) == expected


def test_the_tool_reads_a_result_that_was_summarised_away(driver, tap, provider):
    caller = Caller(driver, tap.address, provider, context_window=12_000)
    offered = driver.recall_tool(format="OPENAI_CHAT")
    request = caller.history(12)
    request["tools"].append(offered["tool"])
    request["messages"][5]["content"] += " The lighthouse code is 7431."
    caller.post(request)
    assert b"7431" not in provider.take()[-1].raw
    function = {"name": "recall_history", "arguments": '{"query": "lighthouse code"}'}
    call = {"id": "call_recall", "type": "function", "function": function}
    request["messages"].append({"role": "assistant", "content": None, "tool_calls": [call]})
    result = {"role": "tool", "tool_call_id": call["id"], "content": offered["result"]}
    request["messages"].append(result)
    assert "recalled" in caller.post(request)["fitted"]
    (turn,) = [call for call in provider.take() if not call.is_summary]
    assert "7431" in turn.messages[-1]["content"]
