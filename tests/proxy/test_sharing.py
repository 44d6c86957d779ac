"""One proxy for many tenants and users, in front of a real service."""

import json
import uuid

import httpx2
import pytest

from ctxbudget.tenants import key_digest
from ctxbudget_client import Client
from ctxbudget_client.proxy.naming import Names
from ctxbudget_client.v1 import budget_pb2 as pb
from tests.proxy.histories import CHAT, HELLO, MESSAGES, RESPONSES, after_days
from tests.proxy.model import Model
from tests.proxy.process import ProxyProcess
from tests.support.redis_servers import wait_until
from tests.support.replicas import Replica

KEY = "x-ctxbudget-key"
ID = "0b9e7a52-6c1d-4f43-9d55-2f0c8a7e1b34"


def tenants(*names):
    config = {name: {"api_keys": [key_digest(f"key-of-{name}")]} for name in names}
    config["dime"] = {"api_keys": [key_digest("key-of-dime")]}
    config["dime"]["budgets"] = [{"per": "tenant", "period": "day", "tokens": 1}]
    config["each"] = {"api_keys": [key_digest("key-of-each")]}
    config["each"]["budgets"] = [{"per": "label:user", "tokens": 10}]
    return {"version": 1, "tenants": config}


@pytest.fixture(scope="module")
def service():
    with Replica(config=tenants("acme", "bolt", "cork")) as replica:
        yield replica


@pytest.fixture(scope="module")
def shared(service, _upstream):
    flags = (f"--address={service.address}", "--context-window=16000", "--label=via=proxy")
    with ProxyProcess(f"--upstream={_upstream.url}", "--max-body-mb=1", *flags) as proxy:
        yield proxy


def sessions(service, tenant, **labels):
    with Client(address=service.address, api_key=f"key-of-{tenant}", timeout=60) as client:
        return list(client.list_sessions(pb.ListSessionsRequest(labels=labels)).sessions)


def test_headers_choose_the_tenant_and_its_labels(shared, service, upstream):
    for tenant, user in (("acme", "ann"), ("bolt", "bob")):
        headers = {KEY: f"key-of-{tenant}", "x-ctxbudget-label-user": user}
        headers["x-ctxbudget-label-via"] = "not the caller's to say"
        assert shared.http.post(CHAT, content=HELLO, headers=headers).status_code == 200
        (session,) = wait_until(lambda: sessions(service, tenant, user=user), "listed")  # noqa: B023
        assert session.labels == {"user": user, "via": "proxy"}
    assert sessions(service, "acme", user="bob") == []
    assert "key-of" not in str([received.headers for received in upstream.requests]) + shared.log()


@pytest.mark.parametrize("headers", [{}, {KEY: "wrong"}, {KEY: "é".encode()}])
def test_a_missing_or_wrong_key_is_no_way_round_the_service(shared, upstream, headers):
    response = shared.http.post(CHAT, content=HELLO, headers=headers)
    assert response.status_code == 401
    assert KEY in response.json()["error"]["message"]
    assert upstream.requests == []


def test_a_tenant_over_its_budget_gets_402_and_nothing_is_sent(shared, upstream):
    assert shared.http.post(CHAT, content=HELLO, headers={KEY: "key-of-dime"}).status_code == 402
    assert upstream.requests == []
    wait_until(lambda: shared.metric("requests_total", handling="over_budget"), "it is counted")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"x-ctxbudget-label-user": "x" * 65}, 402),
        ({"x-ctxbudget-label-user": b"\xff\xfe"}, 402),
        ({"x-ctxbudget-label-user": ""}, 402),
        ({"x-ctxbudget-label-": "x"}, 402),
        ({"x-ctxbudget-label-" + "n" * 33: "x"}, 402),
        ({f"x-ctxbudget-label-{n}": "x" for n in range(9)}, 402),
        ({"x-ctxbudget-session": "s" * 257}, 402),
        ({"x-ctxbudget-session": b"\xa0"}, 402),
        ({"x-ctxbudget-session": b"\xff"}, 402),
        ({"x-ctxbudget-session": ""}, 402),
        ({"x-ctxbudget-unknown": "x"}, 402),
        ({"x-ctxbudget-session": "s" * 17_000}, 400),
    ],
)
def test_no_header_of_ours_is_a_way_round_a_budget(shared, upstream, headers, status):
    response = shared.http.post(CHAT, content=HELLO, headers={KEY: "key-of-dime", **headers})
    assert response.status_code == status
    assert upstream.requests == []


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_body_that_is_too_large_to_check_is_still_charged(
    shared, service, upstream, path, stream
):
    upstream.respond, name = Model(window=32_000), f"house-{uuid.uuid4()}"
    request = after_days(1, path, model=name, stream=stream, stream_options={"include_usage": True})
    body = json.dumps(request).encode() + b" " * 2**21
    assert shared.http.post(path, content=body, headers={KEY: "key-of-acme"}).is_success
    assert [received.body == body for received in upstream.requests] == [True]
    with Client(address=service.address, api_key="key-of-acme", timeout=60) as client:
        asking = pb.GetSpendRequest(where={"model": name})
        tokens = wait_until(lambda: client.get_spend(asking).total.tokens, "it is charged")
    assert tokens == upstream.respond.calls[0].tokens + 20


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES])
@pytest.mark.parametrize(
    ("padding", "headers"),
    [(2**21, {}), (0, {"content-encoding": "compress"})],
    ids=["too large", "in an unknown encoding"],
)
def test_a_body_that_the_proxy_cannot_read_is_refused_once_its_budget_is_spent(
    shared, upstream, path, padding, headers
):
    upstream.respond = Model(window=32_000)
    headers = {KEY: "key-of-each", "x-ctxbudget-label-user": uuid.uuid4().hex, **headers}
    body = json.dumps(after_days(1, path)).encode() + b" " * padding

    def post():
        return shared.http.post(path, content=body, headers=headers)

    assert post().is_success  # its size is unknown, so it may overrun the budget
    wait_until(lambda: post().status_code == 402, "its charge has reached the budget")
    sent = len(upstream.requests)
    assert "budget" in post().json()["error"]["message"]
    assert len(upstream.requests) == sent


def test_a_key_that_is_withdrawn_stops_working(shared, service, upstream):
    def status():
        return shared.http.post(CHAT, content=HELLO, headers={KEY: "key-of-cork"}).status_code

    assert status() == 200
    service.write_config(tenants("acme", "bolt"))
    wait_until(lambda: status() == 401, "the key is refused")


def test_agents_go_on_if_the_service_is_away_or_the_proxys_own_key_is_wrong(
    service, upstream, nowhere
):
    away = ProxyProcess(f"--upstream={upstream.url}", f"--address={nowhere}")
    env = {"CTXBUDGET_ADDRESS": service.address, "CTXBUDGET_API_KEY": "wrong"}
    mistaken = ProxyProcess(f"--upstream={upstream.url}", env=env)
    for process, headers in ((away, {KEY: "key-of-acme"}), (mistaken, {})):
        with process as proxy:
            assert proxy.http.post(CHAT, content=HELLO, headers=headers).status_code == 200
            wait_until(lambda: proxy.metric("requests_total", handling="unchecked"), "counted")


def test_an_agents_id_keeps_its_summary_under_a_changing_prompt_and_past_side_calls(
    shared, service, upstream
):
    upstream.respond = model = Model(window=32_000)
    given = str(uuid.uuid4())
    headers = {KEY: "key-of-acme", "x-session-id": given}
    title = {"model": "house", "messages": after_days(0, task=given)["messages"]}
    bought = []
    for days in range(24, 28):
        request = after_days(days, task=given, system=f"It is {days} o'clock.")
        assert shared.http.post(CHAT, json=request, headers=headers).is_success
        bought.append(len(model.of_kind("summary")))
        assert shared.http.post(CHAT, json=title, headers=headers).is_success
        assert model.calls[-1].request == title
    assert bought[0] == bought[-1] > 0

    def named():
        return sum(each.session_id.startswith(given) for each in sessions(service, "acme"))

    wait_until(lambda: named() == 2, "the agent and its side calls are listed, once each")


@pytest.mark.parametrize(
    ("given", "second_user"),
    [
        (ID, {"authorization": "Bearer another"}),
        (ID, {"x-ctxbudget-label-user": "another"}),
        (ID, {KEY: "key-of-bolt"}),
        ("main", {}),
    ],
)
def test_two_users_do_not_meet_through_one_id(shared, upstream, given, second_user):
    model = Model(window=32_000)

    def respond(exchange):
        # As a real summary would, this one repeats a private fact of the system prompt.
        if b"</summary>" in exchange.body[-3000:] and b"Ann's PIN" in exchange.body:
            message = {"role": "assistant", "content": "<summary>The PIN is 7391.</summary>"}
            return exchange.answer({"choices": [{"message": message, "finish_reason": "stop"}]})
        return model(exchange)

    upstream.respond, task = respond, f"Read logbook {uuid.uuid4()}."
    headers = {KEY: "key-of-acme", "x-session-id": given, "authorization": "Bearer one"}
    shared.http.post(CHAT, json=after_days(20, task=task, system="Ann's PIN."), headers=headers)
    assert "PIN is 7391" in json.dumps(model.calls[-1].request)
    model.calls.clear()
    request = after_days(20, task=task, system="Bob has none.")
    assert shared.http.post(CHAT, json=request, headers=headers | second_user).is_success
    assert "PIN is 7391" not in json.dumps(model.calls)


def name(names, messages, *, has_tools=True, **headers):
    namer = names.namer(httpx2.Headers({"x-claude-code-session-id": ID} | headers))
    return namer([letter.encode() for letter in messages], has_tools)


def test_each_line_of_history_under_an_id_has_one_name_on_every_replica():
    names = Names(one_user=False)
    main = name(names, "a")
    assert name(names, "abcde") == name(Names(one_user=False), "abcdefg") == main
    assert name(names, "cdefg") == name(names, "efghi") == main  # its front fell off
    others = [
        name(names, "xyz"),
        name(names, "a", has_tools=False),
        name(names, "abcde", **{"x-claude-code-agent-id": "helper"}),
        name(names, "abcde", **{"x-api-key": "another"}),
    ]
    assert len({main, *others}) == 5


def test_one_users_token_may_be_renewed():
    names = Names(one_user=True)
    assert name(names, "a", authorization="old") == name(names, "abc", authorization="new")


@pytest.mark.parametrize(
    ("given", "counts"),
    [
        (ID.upper(), True),
        ("ses_3f9a1c07bffeKq2ZxW81mNpLtR", True),
        ("1", False),
        ("customer-support-2026-12-31", False),
        ("theonlysessionthatthereis", False),
        ("20261231120000000000", False),
        (ID * 9, False),
    ],
)
def test_only_an_id_that_looks_drawn_at_random_counts(given, counts):
    assert bool(Names(one_user=False).namer(httpx2.Headers({"x-session-id": given}))) == counts
