"""Requests that do not fit, through the proxy."""

import gzip
import json
import threading
import time
import uuid

import anthropic
import openai
import pytest

from tests.proxy.histories import CHAT, MESSAGES, RESPONSES, after_days
from tests.proxy.model import DONE, SUMMARY, Model
from tests.proxy.process import ProxyProcess
from tests.support.redis_servers import wait_until

WINDOW = 16_000
EACH_API = pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])


@pytest.fixture(scope="module")
def told(_upstream):
    """A proxy that is told the window."""
    flags = (f"--context-window={WINDOW}", "--keep-alive-seconds=0.1")
    with ProxyProcess(f"--upstream={_upstream.url}", *flags) as proxy:
        yield proxy


@pytest.fixture
def model(upstream):
    # Its tokens are smaller than ours, so this leaves room for whatever we take to fit.
    upstream.respond = Model(window=2 * WINDOW)
    return upstream.respond


def too_long(path, **settings):
    """A history that no other test has had summarised."""
    return after_days(40, path, task=f"Read logbook {uuid.uuid4()}.", **settings)


def streamed_text(proxy, path, request):
    """Through the provider's own SDK, by its strictest way of reading a stream."""
    options = {"api_key": "k", "max_retries": 0}
    if path == MESSAGES:
        with anthropic.Anthropic(base_url=proxy.url, **options).messages.stream(
            **request
        ) as stream:
            return stream.get_final_text()
    sdk = openai.OpenAI(base_url=f"{proxy.url}/v1", **options)
    if path == RESPONSES:
        with sdk.responses.stream(**request) as stream:
            return stream.get_final_response().output_text
    chunks = sdk.chat.completions.create(**request, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


@EACH_API
def test_a_refusal_is_cured_and_the_answer_says_how(proxy, upstream, path):
    upstream.respond = model = Model(window=WINDOW)
    response = proxy.http.post(path, json=too_long(path, model=f"house-{uuid.uuid4()}"))
    assert (response.status_code, DONE in response.text) == (200, True)
    assert "summarized" in response.headers["x-ctxbudget-fitted"]
    assert model.calls[0].kind == "too long"
    assert SUMMARY in json.dumps(model.calls[-1].request)
    assert proxy.metric("remedies_total", kind="summarized", observed="false")
    assert proxy.metric("summary_calls_total", outcome="ok")
    assert "harbour" not in proxy.log()


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded"])
def test_a_model_call_is_fitted_whatever_its_content_type(told, model, upstream, kind):
    body = json.dumps(too_long(CHAT))
    response = told.http.post(CHAT, content=body, headers={"content-type": kind})
    assert "summarized" in response.headers["x-ctxbudget-fitted"]
    assert upstream.requests[-1].header("content-type") == kind


def test_a_form_on_the_path_of_a_model_call_passes_as_it_came(told, upstream):
    assert told.http.post(MESSAGES, data={"to": "a b"}).is_success
    assert [received.body for received in upstream.requests] == [b"to=a+b"]


def test_a_compressed_request_that_is_changed_is_sent_plain(told, model, upstream):
    body = gzip.compress(json.dumps(too_long(CHAT)).encode())
    assert told.http.post(CHAT, content=body, headers={"content-encoding": "gzip"}).is_success
    assert model.of_kind("summary")
    assert {received.header("content-encoding") for received in upstream.requests} == {None}


@EACH_API
def test_a_stream_is_pinged_for_as_long_as_a_summary_takes(told, model, path):
    pinged = threading.Event()
    model.before_summary = lambda: pinged.wait(60)
    with told.http.stream("POST", path, json=too_long(path, stream=True)) as response:
        arriving = response.iter_raw()
        pings = b"".join(next(arriving) for _ in range(3))
        pinged.set()
        assert DONE.encode() in b"".join(arriving)
    assert pings.startswith(b"event: ping\n" if path == MESSAGES else b":")
    assert response.headers["x-ctxbudget-fitted"] == "pending"


@EACH_API
def test_the_sdks_read_past_the_pings(told, model, path):
    model.before_summary = lambda: time.sleep(0.3)
    assert streamed_text(told, path, too_long(path)) == DONE


@EACH_API
def test_an_error_that_follows_pings_is_raised_by_the_sdk(told, model, upstream, path):
    def respond(exchange):
        if SUMMARY.encode() in exchange.body and b"</summary>" not in exchange.body[-3000:]:
            return exchange.answer({"error": {"type": "overloaded", "message": "Too busy."}}, 529)
        return model(exchange)

    model.before_summary, upstream.respond = lambda: time.sleep(0.3), respond
    with pytest.raises((openai.APIError, anthropic.APIError), match="Too busy") as raised:
        streamed_text(told, path, too_long(path))
    assert getattr(raised.value, "status_code", 200) == 200


def test_by_default_pings_wait_until_the_caller_would_time_out(model, upstream):
    def respond(exchange):
        if SUMMARY.encode() in exchange.body and b"</summary>" not in exchange.body[-3000:]:
            time.sleep(2.5)
            return exchange.answer({"error": {"message": "Slow down."}}, 429)
        return model(exchange)

    upstream.respond = respond
    with ProxyProcess(f"--upstream={upstream.url}", f"--context-window={WINDOW}") as proxy:
        for timeout, status in (("600", 429), ("1", 200)):
            headers = {"x-stainless-read-timeout": timeout}
            response = proxy.http.post(CHAT, json=too_long(CHAT, stream=True), headers=headers)
            assert (response.status_code, "Slow down." in response.text) == (status, True)


def test_a_slow_provider_is_no_reason_to_ping(told, upstream):
    def respond(exchange):
        time.sleep(0.5)
        exchange.answer({"error": {"message": "Slow down."}}, 429)

    upstream.respond = respond
    assert told.http.post(CHAT, json=after_days(1, stream=True)).status_code == 429


def test_a_caller_that_cannot_be_pinged_finds_the_summary_when_it_retries(told, model, upstream):
    told.http.post(CHAT, json=too_long(CHAT))
    for_one_caller = len(model.of_kind("summary"))
    model.calls.clear()
    upstream.requests.clear()
    gave_up, request = threading.Event(), too_long(CHAT)
    model.before_summary = lambda: gave_up.wait(60)
    with told.posting(CHAT, request):
        wait_until(lambda: upstream.requests, "the summary is asked for")
    wait_until(lambda: told.metric("requests_under_way") == 0, "the caller is seen to have gone")
    gave_up.set()
    assert DONE in told.http.post(CHAT, json=request).text
    assert len(model.of_kind("summary")) == for_one_caller


def test_observing_counts_a_refusal_for_length_as_a_call_that_would_have_been_fitted(upstream):
    upstream.respond = Model(window=WINDOW)
    with ProxyProcess(f"--upstream={upstream.url}", "--observe") as proxy:
        for path in (CHAT, MESSAGES, RESPONSES):
            assert proxy.http.post(path, json=too_long(path)).status_code == 400
        assert len(upstream.requests) == len(proxy.events("observed refusal")) == 3
        upstream.respond = lambda exchange: exchange.answer({"error": {"message": "No."}}, 400)
        proxy.http.post(CHAT, json=after_days(1))
        wait_until(lambda: proxy.metric("requests_total") == 4, "all are counted")
        assert proxy.metric("requests_total", handling="observed") == 3


def test_observing_changes_no_byte_buys_nothing_and_records_what_it_would_do(upstream):
    upstream.respond = Model(window=2 * WINDOW)
    flags = (f"--context-window={WINDOW}", "--observe")
    bodies = [json.dumps(after_days(days, stream=True)).encode() for days in (1, 24, 40)]
    with ProxyProcess(f"--upstream={upstream.url}", *flags) as proxy:
        responses = [proxy.http.post(CHAT, content=body) for body in bodies]
        assert [response.status_code for response in responses] == [200, 200, 400]
        assert not any("x-ctxbudget-fitted" in response.headers for response in responses)
        assert [received.body for received in upstream.requests] == bodies
        assert proxy.events("observed")[0]["remedy"] == "summarized"
        assert proxy.events("observed")[0]["explanation"].startswith("Nothing was changed.")
        assert proxy.metric("remedies_total", observed="true")
        assert not proxy.metric("remedies_total", observed="false")
