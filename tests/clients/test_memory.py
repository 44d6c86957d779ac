"""What every client's HTTP layer remembers, and a history that is too large for one call."""

import json
import re

import pytest
from grpc import StatusCode

from ctxbudget.v1 import budget_pb2 as pb
from tests.clients.caller import Caller
from tests.clients.harness import HERE, LANGUAGES, chat
from tests.clients.histories import long_chat


@pytest.mark.parametrize("turns", [2, 12], ids=["unchanged", "summarised"])
def test_one_line_calls_do_not_evict_an_agent(turns, driver, tap, provider):
    caller = Caller(driver, tap.address, provider, context_window=12_000)
    caller.start(max_conversations=8)
    caller.step(turns - 1)
    caller.step(turns)
    for number in range(20):
        caller.post(chat(f"Give ship {number} a name.", model=caller.model))
    assert len(json.loads(driver.http_save()["state"])["conversations"]) == 8
    driver.flush()
    tap.take()
    caller.step(turns + 1)
    assert tap.requests[0].prompt.after_ticket


def test_a_memory_full_of_finished_agents_still_takes_in_new_ones(driver, tap, provider):
    caller = Caller(driver, tap.address, provider)
    caller.start(max_conversations=8)

    def two_steps(*agents):
        for texts in ([], ["Done.", "Thanks."]):
            for agent in agents:
                caller.post(chat(f"Task {agent}", *texts, model=caller.model))
        driver.flush()
        return {rpc.session_id for rpc in tap.take()}

    for agent in range(8):
        two_steps(agent)
    assert len(two_steps("a", "b")) == 2


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_memory_of_the_first_release_opens_whole(language, drivers, tap, provider):
    written_by = "python" if language == "asyncio" else language
    sample = (HERE / f"saved-memory-v1-{written_by}.json").read_text()
    sample = re.sub(r"127\.0\.0\.1:\d+", provider.host, sample)  # the provider has another port now
    caller = Caller(drivers(language), tap.address, provider, context_window=12_000)
    caller.start(state=sample)
    # It must also outlive being saved again before its conversation comes back.
    caller.start(**caller.driver.http_save())
    request = long_chat("gpt-4o", 13)
    assert caller.post(request)["fitted"] == "summarized"
    (call,) = provider.take()
    assert b"one grain ship a day" in call.raw and b"result 2 of" not in call.raw
    assert call.messages[-1] == request["messages"][-1]
    caller.driver.flush()
    assert f'"{tap.requests[-1].session_id}"' in sample


def test_a_saved_memory_holds_no_readable_text(driver, tap, provider):
    caller = Caller(driver, tap.address, provider, context_window=12_000)
    caller.step(12)
    saved = driver.http_save()["state"]
    assert json.loads(saved)["version"] == 2
    assert "grain" not in saved and "harbour" not in saved


def test_a_history_past_the_request_limit_gets_its_answer(driver, tap, provider):
    provider.window = 200_000
    caller = Caller(driver, tap.address, provider, context_window=50_000, summaries=False)

    def history(turns):
        request = caller.history(turns)
        for day, result in enumerate(request["messages"][3::2][:34], 1):
            result["content"] = f"Day {day}:" + " harbourmasters" * 70_000
        return request

    assert len(json.dumps(history(35))) > 2**25
    assert caller.post(history(35))["status"] == 200
    fits = [rpc for rpc in tap.take() if isinstance(rpc, pb.FitRequest)]
    assert fits[0].withheld_bytes and not fits[-1].withheld_bytes
    # Once it has been cut, a Fit is shown the last body in the whole history's place.
    tap.broken = {"Decide": StatusCode.FAILED_PRECONDITION}
    assert caller.post(history(36))["status"] == 200
    assert max(rpc.ByteSize() for rpc in tap.take()) < 2**20
    first, second = provider.take()
    assert second.messages[:-2] == first.messages
    assert second.messages[-1] == history(36)["messages"][-1]


def test_agents_that_start_alike_get_a_session_each(driver, tap, provider):
    """Two requests are twins, and no retry, if the first one's response can be followed."""
    caller = Caller(driver, tap.address, provider)
    caller.url = f"{provider.url}/v1/responses"
    opening = {"model": caller.model, "input": chat("ship " * 500)["messages"]}
    answers = []
    for _ in range(2):
        answers.append(json.loads(caller.post(opening)["body"]))
        driver.flush()
    for answer in answers:
        caller.post({"model": caller.model, "input": "go on", "previous_response_id": answer["id"]})
    asked = [rpc for rpc in tap.take() if not isinstance(rpc, pb.RecordUsageRequest)]
    first, second, *followers = (rpc.session_id for rpc in asked)
    assert first != second and followers == [first, second]
    assert all(rpc.prompt.after_ticket for rpc in asked[2:])
