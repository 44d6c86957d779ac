import json
from base64 import b64decode

import pytest

from tests.clients.harness import HERE, LANGUAGES, chat, unique
from tests.clients.histories import long_chat
from tests.support.replicas import Replica

# Written by the first release. Every later one must read it.
SAMPLE = (HERE / "saved-state-v1.json").read_text().strip()
SAVED = json.loads(SAMPLE)
SAVED_NOW = SAVED | {"version": 2, "views": []}


def restore(driver, state, session_id=SAVED["session_id"]):
    options = {"state": state}
    return driver.attempt("open", id=session_id, format="OPENAI_RESPONSES", options=options)


def saved_by(driver):
    return {"views": [], **json.loads(driver.save()["state"])}


def test_the_stored_sample_opens_whole_and_its_tickets_work(driver, tap):
    driver.start(tap.address)
    assert restore(driver, SAMPLE) is None
    assert saved_by(driver) == SAVED_NOW
    assert driver.record_usage(tokens=1500)["prompt_tokens"] == 1500
    driver.decide(request={"model": "gpt-4o", "previous_response_id": "resp_1", "input": "go on"})
    _, decide, *_ = tap.take()
    assert decide.generation == SAVED["generation"] == 2
    assert decide.prompt.after_ticket


def test_a_session_moves_from_client_to_client_and_saves_no_text(drivers, tap):
    session_id, state = drivers(LANGUAGES[-1]).start(tap.address), None
    for generation, driver in enumerate(map(drivers, LANGUAGES)):
        driver.start(tap.address)
        driver.open(id=session_id, format="OPENAI_CHAT", options={"state": state})
        if state:
            assert driver.record_usage(tokens=12)["anchored"]
        assert driver.compacted() == {"generation": generation + 1}
        driver.decide(request=chat("confidential"))
        state = driver.save()["state"]
        assert saved_by(driver).keys() == SAVED_NOW.keys()
        assert "confidential" not in state


def test_the_stored_view_opens_whole_and_still_applies(driver, tap, provider):
    sample = (HERE / "saved-state-v1-views.json").read_text().strip()
    driver.start(tap.address)
    # In a window that takes the whole history, no view would be applied.
    options = {"state": sample, "context_window": 12_000}
    driver.open(id=json.loads(sample)["session_id"], format="OPENAI_CHAT", options=options)
    (view,) = saved_by(driver)["views"]
    assert [json.loads(b64decode(view["sealed"]))] == json.loads(sample)["views"]
    request = long_chat("gpt-4o", 13)
    driver.send(url=f"{provider.url}/v1/chat/completions", request=request)
    (call,) = provider.take()
    assert b"one grain ship a day" in call.raw and b"result 2 of" not in call.raw
    assert call.messages[-1] == request["messages"][-1]


def test_a_summary_moves_from_client_to_client_sealed_in_the_state(drivers, provider):
    session_id, state = unique("session"), None
    for turns, driver in enumerate(map(drivers, LANGUAGES), 12):
        with Replica() as forgetful:
            driver.start(forgetful.address)
            options = {"state": state, "context_window": 12_000}
            driver.open(id=session_id, format="OPENAI_CHAT", options=options)
            driver.send(url=f"{provider.url}/v1/chat/completions", request=long_chat("m", turns))
            state, views = driver.save()["state"], saved_by(driver)["views"]
            driver.close()
        assert views and not any(b"grain" in b64decode(view["sealed"]) for view in views)
        assert b"one grain ship a day" in provider.received[-1].raw
        if turns == 12:
            provider.take()
    assert provider.summaries() == []


def test_the_state_stays_small_along_a_chain(driver, tap):
    driver.start(tap.address)
    restore(driver, None, "chain")
    for number in range(7):
        driver.decide(request={"model": "gpt-4o", "input": "hello"})
        driver.record(response={"id": f"resp_{number}", "usage": {"input_tokens": 9}})
    kept = [each["id"] for each in json.loads(driver.save()["state"])["responses"]]
    assert kept == ["resp_3", "resp_4", "resp_5", "resp_6"]


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        (SAMPLE[:-9], "damaged"),
        ("[]", "damaged"),
        ('{"version": 1}', "damaged"),
        (json.dumps(SAVED | {"generation": -1}), "damaged"),
        (json.dumps(SAVED | {"ticket": "not base64!"}), "damaged"),
        (json.dumps(SAVED | {"responses": [7]}), "damaged"),
        (json.dumps(SAVED | {"views": [7]}), "damaged"),
        (json.dumps(SAVED_NOW | {"views": [{"name": "a", "sealed": "not base64!"}]}), "damaged"),
        ('{"version": 3, "generation": {}}', "upgrade the client"),
        (json.dumps(SAVED | {"session_id": "another"}), "belongs to session"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_state_is_refused_with_advice(driver, replicas, state, advice):
    driver.start(replicas[0].address)
    assert advice in restore(driver, state)["error"]
