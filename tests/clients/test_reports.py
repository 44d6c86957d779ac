"""In every client, each call is reported once, and a spent budget stops the next."""

import json
import time
from contextlib import suppress

import pytest
from grpc import RpcError, StatusCode

from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from ctxbudget_client import Client, Format
from tests.clients.caller import Caller
from tests.clients.harness import KEY, PATIENCE, chat, unique
from tests.conftest import PATIENT
from tests.support.agent import Agent
from tests.support.redis_servers import RedisServer, wait_until
from tests.support.replicas import Replica

EVERYTHING_DOWN = dict.fromkeys(("Decide", "Fit", "RecordUsage"), StatusCode.UNAVAILABLE)


def reports(tap):
    return [rpc for rpc in tap.requests if isinstance(rpc, pb.RecordUsageRequest)]


def charged_calls(driver, model):
    spent = driver.rpc(method="get_spend", request={"where": {"model": model}})
    return int(spent.get("total", {}).get("calls", 0))


def test_reports_are_delivered_after_an_outage_that_outlasts_the_timeout(driver, tap, provider):
    caller = Caller(driver, tap.address, provider, patience=5)
    tap.broken = {"RecordUsage": StatusCode.UNAVAILABLE}
    caller.step(1)
    tap.broken = EVERYTHING_DOWN
    caller.step(2)
    caller.step(3)
    time.sleep(5)
    tap.take()
    tap.broken = {}
    wait_until(lambda: len({rpc.unchecked.id for rpc in reports(tap)}) == 3, "all three arrive")
    driver.flush()
    checked, *_, last = sorted(reports(tap), key=lambda rpc: rpc.unchecked.id)
    assert checked.ticket and not last.ticket
    assert (last.unchecked.model, last.unchecked.host) == (caller.model, provider.host)
    wait_until(lambda: charged_calls(driver, caller.model) == 3, "each is charged once")


def test_a_client_that_closes_while_redis_is_away_has_every_call_charged(driver, provider):
    config = {"tenants": {"acme": {"api_keys": [key_digest(KEY)]}}}
    with RedisServer() as redis, Replica(*PATIENT, redis_url=redis.url, config=config) as replica:
        # Closing waits for this long, which is more than any pause between two tries of a report.
        caller = Caller(driver, replica.address, provider, patience=8)
        caller.step(1)
        driver.flush()
        redis.stop()
        for turns in range(2, 6):
            caller.step(turns)
        driver.close()
        redis.start()  # empty, so the first call is forgotten

        def calls():
            with suppress(RpcError):  # until the replica has found Redis again
                return Agent(replica, key=KEY).call("GetSpend").total.calls

        wait_until(lambda: calls() == 4, "each call of the outage is charged once")


def test_python_tells_of_no_loss_where_a_replica_holds_the_charges(caplog):
    with RedisServer() as redis, Replica(*PATIENT, redis_url=redis.url) as replica:
        redis.stop()
        with Client(address=replica.address, timeout=8) as client:
            session = client.session("closing", format=Format.OPENAI_CHAT)
            for _ in range(3):
                session.send(chat("hello"), lambda _: {"usage": {"prompt_tokens": 9}})
    assert "usage not recorded" not in caplog.text


def test_reports_that_wait_for_the_service_do_not_slow_the_agent(driver, tap, provider):
    # A step that waited for its last report would wait for a tenth of this.
    caller = Caller(driver, tap.address, provider, patience=10 * PATIENCE)
    tap.broken = {"RecordUsage": StatusCode.UNAVAILABLE}
    began = time.monotonic()
    for turns in range(1, 4):
        caller.step(turns)
    tap.broken = {}
    assert time.monotonic() - began < PATIENCE


def test_a_report_that_is_dropped_is_owned_up_to_in_the_next(driver, tap, provider):
    caller = Caller(driver, tap.address, provider)
    for turns, broken in enumerate(({"RecordUsage": StatusCode.INTERNAL}, {}, {}), 1):
        tap.broken = broken
        caller.step(turns)
        driver.flush()
    assert [report.reports_dropped for report in reports(tap)] == [0, 1, 0]


def test_a_stream_that_is_never_read_is_reported(driver, tap, provider):
    caller = Caller(driver, tap.address, provider)
    assert caller.post(chat("hello") | {"stream": True}, read=False)["status"] == 200
    wait_until(lambda: reports(tap), "it is reported")
    driver.flush()
    (report,) = reports(tap)
    assert report.ticket and report.HasField("provider_response")


def test_a_call_that_never_reaches_the_provider_is_reported(driver, tap, provider, own_port):
    caller = Caller(driver, tap.address, provider)
    caller.url = f"http://{own_port[1]}/v1/chat/completions"
    assert caller.post(chat("hello"))["status"] == 0
    driver.flush()
    assert reports(tap)[0].HasField("provider_error")


def test_python_logs_once_that_a_budget_which_only_warns_is_passed(caplog):
    budget = {"per": "tenant", "tokens": 1, "warn_only": True}
    config = {"tenants": {"acme": {"api_keys": [key_digest(KEY)], "budgets": [budget]}}}
    with (
        Replica(config=config) as replica,
        Client(address=replica.address, api_key=KEY, timeout=PATIENCE) as client,
    ):
        for name in ("a", "b"):
            client.session(name, format=Format.OPENAI_CHAT).decide(chat("hello"))
    assert caplog.text.count("It only warns.") == 1


@pytest.fixture(scope="module")
def frugal_address():
    tenant = {"api_keys": [key_digest(KEY)], "budgets": [{"per": "session", "tokens": 6000}]}
    with Replica(config={"tenants": {"acme": tenant}}) as replica:
        yield replica.address


@pytest.mark.parametrize("via", ["send", "http"])
def test_a_spent_budget_is_a_402_in_the_providers_place(via, driver, frugal_address, provider):
    caller = Caller(driver, frugal_address, provider)

    def ask(turns):
        request = caller.history(turns)
        return (
            caller.post(request) if via == "http" else driver.send(url=caller.url, request=request)
        )

    assert [ask(1)["status"], ask(2)["status"]] == [200, 200]
    # One is refused by an appended Decide, and one that starts a session by Fit.
    by_decide = ask(4)
    caller.start()
    for refused in (by_decide, ask(7)):
        assert refused["status"] == 402
        assert "6,000 tokens" in json.loads(refused["body"])["error"]["message"]
        assert via == "http" or "6,000 tokens" in refused["budget"]
        assert refused["events"][-1]["action"] == "ACTION_OVER_BUDGET"
    assert len(provider.take()) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_requests_that_the_service_cannot_read_are_refused_once_they_have_spent_a_budget(
    driver, frugal_address, provider, stream
):
    """Such a stream is not asked for its usage, so it is charged by its size."""
    caller = Caller(driver, frugal_address, provider)
    request = caller.history(3) | {"max_tokens": "many", "stream": stream}
    headers = {"content-type": "application/json", "x-ctxbudget-session": unique("session")}

    def status():
        return driver.http(url=caller.url, headers=headers, body=json.dumps(request))["status"]

    assert status() == 200
    wait_until(lambda: status() == 402, "its reports have spent the budget")


def test_the_providers_own_compaction_goes_as_it_came_and_is_held_to_a_budget(
    driver, frugal_address, provider, monkeypatch
):
    usage = {"input_tokens": 9_000, "output_tokens": 500}
    answer = json.dumps({"object": "response.compaction", "output": [], "usage": usage})
    monkeypatch.setattr(provider, "answer", lambda _: (200, "application/json", answer))
    caller = Caller(driver, frugal_address, provider, context_window=1_000)
    body = json.dumps({"model": caller.model, "input": "Far too long. " * 1_000})
    headers = {"content-type": "application/json", "x-ctxbudget-session": unique("session")}

    def status():
        url = f"{provider.url}/v1/responses/compact"
        return driver.http(url=url, headers=headers, body=body)["status"]

    assert status() == 200
    wait_until(lambda: charged_calls(driver, caller.model) == 1, "it is charged")
    assert status() == 402
    assert [received.raw for received in provider.take()] == [body.encode()]


def test_an_unchecked_calls_size_leaves_out_its_encoded_files(driver, tap, provider):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A/" * 50_000}}
    tap.broken = {"Fit": StatusCode.INTERNAL}
    request = chat([{"type": "text", "text": "word " * 1_000}, picture])
    Caller(driver, tap.address, provider).post(request)
    wait_until(lambda: reports(tap), "it is reported")
    assert 5_000 < reports(tap)[0].unchecked.text_bytes < 5_200
