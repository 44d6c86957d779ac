"""Settings, TLS, retries and outages, in every client."""

import json
import threading

import pytest
import trustme
from grpc import StatusCode

from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from tests.clients.harness import KEY, PATIENCE, chat, unique
from tests.support.replicas import Replica

HELLO = chat("hello")
ANSWER = {"usage": {"prompt_tokens": 9}}


def assert_failed(answer, code, text, *, unavailable=False):
    assert (answer["code"], answer["unavailable"]) == (code.value[0], unavailable), answer
    assert text in answer["error"]


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("pems"), trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("agent")
    blobs = {"ca": authority.cert_pem, "other_ca": trustme.CA().cert_pem}
    for name, issued in (("server", server), ("client", client)):
        blobs |= {f"{name}_cert": issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return {name: str(folder / name) for name in blobs}


@pytest.fixture(scope="module")
def mutual_tls_address(pems):
    flags = ("--tls-cert", pems["server_cert"], "--tls-key", pems["server_key"])
    with Replica(*flags, "--tls-client-ca", pems["ca"]) as replica:
        yield replica.address


def test_variables_give_the_address_and_key_and_options_win(driver, service_env):
    driver.start(None, env=service_env, api_key=None)
    assert driver.decide(request=HELLO)["action"] == "ACTION_CONTINUE"
    driver.start(None, env=service_env, api_key="wrong", fail_open=True)
    answer = driver.attempt("decide", request=HELLO)
    assert_failed(answer, StatusCode.UNAUTHENTICATED, "CTXBUDGET_API_KEY")


@pytest.mark.parametrize(
    ("env", "options", "advice"),
    [
        ({"CTXBUDGET_API_KEY": "secret\n"}, {}, "line break"),
        ({"CTXBUDGET_PLAINTEXT": "maybe"}, {}, "CTXBUDGET_PLAINTEXT must be true or false"),
        ({"CTXBUDGET_TLS_CA": "no/such/secret"}, {}, "CTXBUDGET_TLS_CA must name a PEM file"),
        ({"CTXBUDGET_TLS_CA": "/dev/null"}, {}, "CTXBUDGET_TLS_CA must name a PEM file"),
        ({}, {"timeout": -1}, "above 0"),
    ],
)
def test_bad_settings_are_refused_at_once_and_not_quoted(driver, env, options, advice):
    error = driver.attempt("connect", env=env, options=options)["error"]
    assert advice in error
    assert "secret" not in error


def test_a_client_certificate_needs_its_key(driver, pems):
    answer = driver.attempt("connect", env={}, options={"client_cert": pems["client_cert"]})
    assert "go together" in answer["error"]


def test_mutual_tls(driver, pems, mutual_tls_address):
    options = {"tls_ca": pems["ca"]} | {key: pems[key] for key in ("client_cert", "client_key")}
    env = {f"CTXBUDGET_{name.upper()}": path for name, path in options.items()}
    driver.start(mutual_tls_address, env=env)
    assert driver.decide(request=HELLO)["action"] == "ACTION_CONTINUE"
    driver.start(mutual_tls_address, **options)
    assert driver.decide(request=HELLO)["action"] == "ACTION_CONTINUE"
    for wrong in (options | {"tls_ca": pems["other_ca"]}, {"tls_ca": pems["ca"]}):
        driver.start(mutual_tls_address, timeout=0.3, **wrong)
        assert driver.attempt("decide", request=HELLO)["unavailable"]


def test_a_name_that_is_not_loopback_gets_tls_unless_plaintext_is_set(driver, tap, name_server):
    name_server.hosts = ["127.0.0.1"]
    address = name_server.address(tap.address.partition(":")[2])
    driver.start(address, timeout=0.5)
    assert driver.attempt("decide", request=HELLO)["unavailable"]
    driver.start(address, env={"CTXBUDGET_PLAINTEXT": "1"}, plaintext=False, timeout=0.5)
    assert driver.attempt("decide", request=HELLO)["unavailable"]
    assert tap.take() == []
    driver.start(address, env={"CTXBUDGET_PLAINTEXT": "True"})
    assert driver.decide(request=HELLO)["action"] == "ACTION_CONTINUE"


def test_a_large_prompt_is_retried_past_five_attempts(driver, tap):
    driver.start(tap.address)
    tap.faults += [StatusCode.UNAVAILABLE] * 4 + [StatusCode.CANCELLED]
    decided = driver.decide(request=chat("word " * 1_200_000))
    assert decided["action"] == "ACTION_CANNOT_FIT"
    assert [call.ByteSize() > 6_000_000 for call in tap.take()] == [True] * 6


def test_plain_rpcs_are_retried_and_refusals_are_not(driver, tap):
    driver.start(tap.address, fail_open=True)
    tap.faults += [StatusCode.UNAVAILABLE]
    assert driver.rpc(method="delete_session", request={"session_id": unique("session")}) == {}
    assert len(tap.take()) == 2
    tap.faults += [StatusCode.RESOURCE_EXHAUSTED]
    assert_failed(driver.attempt("decide", request=HELLO), StatusCode.RESOURCE_EXHAUSTED, "a fault")
    assert len(tap.take()) == 1


def test_a_request_past_the_limit_is_not_sent_and_the_limit_is_named(driver, tap):
    driver.start(tap.address)
    answer = driver.attempt("decide", request=chat("x" * 2**25))
    assert_failed(answer, StatusCode.RESOURCE_EXHAUSTED, str(2**25))
    assert tap.take() == []


@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
def test_an_outage_is_a_typed_error_or_an_unchecked_continue(driver, own_port, silent):
    held, address = own_port
    if silent:
        held.listen()
    driver.start(address, timeout=0.3)
    answer = driver.attempt("decide", request=HELLO)
    assert answer["unavailable"]
    assert address in answer["error"]

    driver.start(address, timeout=0.3, fail_open=True)
    decided = driver.decide(request=HELLO)
    assert (decided["action"], decided["unchecked"]) == ("ACTION_CONTINUE", True)
    assert address in decided["explanation"]
    assert driver.record(response=ANSWER) is None


def test_failing_open_waits_for_an_outage_once_and_then_recovers(driver, tap):
    driver.start(tap.address, timeout=6, fail_open=True)
    assert not driver.decide(request=HELLO)["unchecked"]
    tap.faults += [StatusCode.UNAVAILABLE] * 1000
    assert driver.decide()["unchecked"]
    assert len(tap.take()) > 2
    del tap.faults[3:]  # a call that waited again would outlast these
    assert driver.decide()["unchecked"]
    assert driver.record(response=ANSWER) is None

    tap.faults.clear()
    driver.flush()
    reports = [rpc for rpc in tap.take() if isinstance(rpc, pb.RecordUsageRequest)]
    assert {report.unchecked.model for report in reports} == {HELLO["model"]}
    assert not driver.decide()["unchecked"]
    tap.faults += [StatusCode.UNAVAILABLE]
    assert not driver.decide()["unchecked"]


def test_a_report_that_finds_no_service_fails_or_fails_open(driver, tap):
    driver.start(tap.address)
    driver.decide(request=HELLO)
    tap.faults += [StatusCode.DEADLINE_EXCEEDED]
    assert driver.attempt("record", response=ANSWER)["unavailable"]
    assert driver.record(response=ANSWER)["anchored"]

    driver.start(tap.address, fail_open=True)
    driver.decide(request=HELLO)
    tap.faults += [StatusCode.DEADLINE_EXCEEDED]
    assert driver.record(response=ANSWER) is None


OVER_RATE = (
    StatusCode.RESOURCE_EXHAUSTED,
    "requests_per_second: the tenant is over its rate",
    (("retry-after-ms", "20"),),
)


def test_a_rate_refusal_is_waited_out(driver, tap):
    driver.start(tap.address)
    tap.faults += [OVER_RATE] * 3
    assert not driver.decide(request=HELLO)["unchecked"]
    tap.faults += [OVER_RATE]
    assert driver.record(response=ANSWER)["anchored"]
    assert len(tap.take()) == 6


def test_a_rate_refusal_that_outlasts_the_timeout_fails_or_fails_open(driver, tap):
    tap.broken["Decide"] = (*OVER_RATE[:2], (("retry-after-ms", "600000"),))
    driver.start(tap.address)
    answer = driver.attempt("decide", request=HELLO)
    assert answer["code"] == StatusCode.RESOURCE_EXHAUSTED.value[0]
    driver.start(tap.address, fail_open=True)
    assert driver.decide(request=HELLO)["unchecked"]


def test_an_agent_over_a_real_rate_is_only_slowed(driver):
    tenant = {"api_keys": [key_digest(KEY)], "requests_per_second": 1, "burst": 1}
    with Replica(config={"tenants": {"acme": tenant}}) as replica:
        driver.start(replica.address)
        for _ in range(100):
            assert not driver.decide(request=HELLO)["unchecked"]
            if replica.metric("ctxbudget_refused_calls_total", reason="rate"):
                return
    pytest.fail("the rate was never passed")


def test_reports_in_the_background_never_wait_and_arrive_in_order(driver, tap):
    driver.start(tap.address)
    driver.decide(request=HELLO)
    tap.take()
    released = threading.Event()
    tap.before = lambda _: released.wait(PATIENCE)
    tap.faults += [StatusCode.UNAVAILABLE]
    for tokens in (11, 12, 13):
        assert driver.record(response={"usage": {"prompt_tokens": tokens}}, background=True) is None
    assert len(tap.requests) <= 1
    released.set()
    driver.flush()
    bodies = [json.loads(call.provider_response.body) for call in tap.take()]
    assert [body["usage"]["prompt_tokens"] for body in bodies] == [11, 11, 12, 13]


def test_a_decision_sees_the_report_that_went_in_the_background(driver, tap):
    driver.start(tap.address)
    driver.decide(request=HELLO)
    tap.faults += [StatusCode.UNAVAILABLE]
    driver.record(response=ANSWER, background=True)
    assert driver.decide()["measurement"]["source"] == "SOURCE_ANCHORED"


def test_a_report_in_the_background_that_fails_is_only_dropped(driver, tap):
    driver.start(tap.address)
    driver.decide(request=HELLO)
    tap.faults += [StatusCode.INTERNAL]
    driver.record(response=ANSWER, background=True)
    driver.flush()
    assert driver.decide()["measurement"]["source"] != "SOURCE_ANCHORED"
