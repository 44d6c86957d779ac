"""In every client, a summary is paid for once, keeps nobody waiting, and ends cleanly."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.clients.caller import Caller, prefix_changes
from tests.clients.harness import LANGUAGES, PATIENCE, unique
from tests.support.redis_servers import wait_until

SMALL = {"context_window": 16_000}
# A history of 16 turns then needs one summary call, and no more.
ROOMY = {"context_window": 100_000, "compact_at_tokens": 12_000}
STEPS = range(1, 41)
RATE_LIMIT = (429, {"error": {"message": "Rate limit reached."}})


@pytest.fixture
def caller(driver, tap, provider):
    return Caller(driver, tap.address, provider, **SMALL)


def answered_rounds(tap):
    return [rpc for rpc in tap.answered if isinstance(rpc, pb.FitRequest) and rpc.continuation]


def fittings(tap):
    """How many have had an answer. All the rounds and repeats of one have the same id."""
    return len({rpc.abilities.caller_id for rpc in tap.answered if isinstance(rpc, pb.FitRequest)})


def cost_of_one_process(driver, address, provider):
    """Summary calls, and changes to the cached prefix."""
    caller = Caller(driver, address, provider, **SMALL)
    for turns in STEPS:
        caller.step(turns)
        driver.flush()
    cost = len(provider.summaries()), prefix_changes(provider)
    provider.take()
    assert min(cost) >= 2
    return cost


def test_a_new_process_for_each_request_pays_as_one_process_does(driver, tap, provider):
    summaries, changes = cost_of_one_process(driver, tap.address, provider)
    caller = Caller(driver, tap.address, provider, **SMALL)
    for turns in STEPS:
        caller.start()
        caller.step(turns)
        driver.close()
    assert len(provider.summaries()) <= summaries + 1
    assert prefix_changes(provider) <= changes


def test_languages_that_take_turns_on_one_history_pay_as_one_process_does(drivers, tap, provider):
    summaries, changes = cost_of_one_process(drivers(LANGUAGES[0]), tap.address, provider)
    model = unique("model")
    callers = [
        Caller(drivers(each), tap.address, provider, model=model, **SMALL) for each in LANGUAGES
    ]
    for turns, caller in zip(STEPS, itertools.cycle(callers)):
        caller.step(turns)
        caller.driver.flush()
    assert len(provider.summaries()) <= summaries + 1
    assert prefix_changes(provider) <= changes


def clear_old_results(messages):
    results = [message for message in messages if message["role"] == "tool"]
    for result in results[:-20]:
        result["content"] = "[cleared]"


def keep_the_last_messages(messages):
    del messages[2:-40]


@pytest.mark.parametrize(("habit", "most"), [(clear_old_results, 5), (keep_the_last_messages, 9)])
def test_a_harness_that_trims_its_history_does_not_pay_at_every_step(habit, most, caller, provider):
    for turns in STEPS:
        request = caller.history(turns)
        habit(request["messages"])
        assert caller.post(request)["status"] == 200
        caller.driver.flush()
    assert 1 <= len(provider.summaries()) <= most


def test_processes_that_send_one_history_at_once_buy_one_summary(drivers, tap, provider):
    if len(LANGUAGES) < 2:
        pytest.skip("it needs two drivers")
    model = unique("model")
    callers = [
        Caller(drivers(each), tap.address, provider, model=model, **ROOMY) for each in LANGUAGES
    ]

    provider.summaries_may_end.clear()
    with ThreadPoolExecutor(len(callers)) as pool:
        steps = [pool.submit(caller.step, 16) for caller in callers]
        try:
            wait_until(lambda: fittings(tap) == len(callers), "every process has called Fit")
        finally:
            provider.summaries_may_end.set()
    assert [step.result()["fitted"] for step in steps] == ["summarized"] * len(callers)
    assert len(provider.summaries()) == 1
    assert prefix_changes(provider) == 0


def test_a_long_summary_that_meets_rate_limits_goes_on_where_it_stopped(caller, provider):
    provider.summary_script = [None, None, RATE_LIMIT] * 30
    for _ in range(15):
        if (answer := caller.post(caller.history(110)))["status"] == 200:
            break
        assert answer["status"] == 429
    assert answer["fitted"] == "summarized"
    paid_for = [call.raw for call in provider.summaries() if "<summary>" in call.reply]
    assert 8 <= len(paid_for) == len(set(paid_for))


def test_the_parts_of_a_cold_history_are_summarised_side_by_side(caller, provider):
    provider.summaries_may_end.clear()
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(caller.step, 70)
        try:
            wait_until(lambda: len(provider.summaries()) >= 4, "four parts are under way")
        finally:
            provider.summaries_may_end.set()
    assert step.result()["fitted"] == "summarized"


def test_a_summary_outlives_the_timeout_of_the_request_that_began_it(driver, tap, provider):
    caller = Caller(driver, tap.address, provider, **ROOMY)
    driver.decide(request=caller.history(16))  # so that the short timeout is not spent connecting
    provider.summaries_may_end.clear()
    with ThreadPoolExecutor(1) as pool:
        # A blocking SDK's timeout is for each read, so there the first request may get its answer.
        first = pool.submit(caller.post, caller.history(16), timeout=3)
        try:
            wait_until(provider.summaries, "the summary is asked for")
            time.sleep(3.5)
        finally:
            provider.summaries_may_end.set()
    assert first.result()["status"] in (0, 200)
    assert caller.step(16)["fitted"] == "summarized"
    assert len(provider.summaries()) == 1


def test_a_summary_has_a_timeout_of_its_own(driver, tap, provider):
    caller = Caller(driver, tap.address, provider, compact_at_tokens=9000, summary_timeout=0.3)
    provider.summaries_may_end.clear()
    answer = caller.step(12)
    assert answer["fitted"] is None
    assert "failed" in [event.get("summary") for event in answer["events"]]


def grow_until_a_summary_is_prepared(caller, tap, provider):
    """Gives the number of turns. The summary is left under way."""
    provider.summaries_may_end.clear()
    for turns in range(1, 15):
        assert caller.post(caller.history(turns), timeout=PATIENCE)["fitted"] is None
        if fittings(tap) > 1:
            wait_until(provider.summaries, "the summary is asked for")
            return turns
    pytest.fail("no summary was prepared")


def test_in_steady_growth_no_step_waits_for_a_summary(caller, tap, provider):
    turns = grow_until_a_summary_is_prepared(caller, tap, provider)
    assert caller.step(turns + 1)["fitted"] is None
    provider.summaries_may_end.set()
    caller.driver.flush()
    assert [event.get("summary") for event in caller.driver.events()["events"]] == ["prepared"]
    provider.summaries_may_end.clear()  # a step that asked for another would now hang
    answers = [caller.step(more) for more in range(turns + 2, 17)]
    provider.summaries_may_end.set()
    assert answers[-1]["fitted"] == "summarized"


def test_closing_waits_for_a_summary_under_way_so_that_the_next_process_has_it(
    caller, tap, provider
):
    grow_until_a_summary_is_prepared(caller, tap, provider)
    with ThreadPoolExecutor(1) as pool:
        closing = pool.submit(caller.driver.close)
        time.sleep(0.3)
        was_waiting = not closing.done()
        provider.summaries_may_end.set()
    assert was_waiting
    caller.start()
    assert caller.step(16)["fitted"] == "summarized"
    assert len(provider.summaries()) == 1


def test_closing_gives_up_a_summary_that_takes_too_long_and_says_so(driver, tap, provider):
    caller = Caller(driver, tap.address, provider, patience=5, **SMALL)
    grow_until_a_summary_is_prepared(caller, tap, provider)
    driver.close()
    wait_until(lambda: answered_rounds(tap), "Fit is told")
    provider.summaries_may_end.set()
    assert list(answered_rounds(tap)[0].summary_answers) == [pb.SummaryAnswer()]
    # Nobody waits for the summary that was given up.
    successor = Caller(driver, tap.address, provider, model=caller.model, **SMALL)
    tap.take()
    assert successor.step(16)["fitted"] == "summarized"
    fits = [rpc for rpc in tap.requests if isinstance(rpc, pb.FitRequest)]
    assert sum(not rpc.continuation for rpc in fits) == 1  # after a WAIT there would be another
