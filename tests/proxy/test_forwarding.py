"""What passes the proxy, where it goes, and what never does."""

import gzip
import json
import ssl
import sys
import zlib
from contextlib import ExitStack

import anthropic
import brotli
import httpx2
import openai
import pytest
import trustme

from tests.proxy.histories import CHAT, HELLO, MESSAGES, RESPONSES
from tests.proxy.process import ProxyProcess
from tests.proxy.upstream import CHAT_ANSWER, Upstream
from tests.support.redis_servers import Certificates, wait_until

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

GEMINI = "/v1beta/models/gemini-2.5-pro:generateContent"
PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            CHAT,
            '{ "model":"gpt-4o",\n"top_p":1.0,"messages":[{"content":"\\u00e9é","role":"user"}]}',
        ),
        (MESSAGES, '{"max_tokens":9,  "model":"m","messages":[{"role":"user","content":"a"}]}'),
        (RESPONSES, '{"input":  "a", "model":"gpt-5"}'),
        (GEMINI, '{"contents":  [{"parts":[{"text":"a"}]}]}'),
        ("/model/m/converse", '{"messages":  [{"role":"user","content":[{"text":"a"}]}]}'),
    ],
)
def test_a_call_that_fits_and_its_answer_pass_byte_for_byte(proxy, upstream, path, body):
    upstream.respond = lambda exchange: exchange.answer(b'{ "odd" :  1.50 }')
    before = proxy.metric("requests_total", handling="unchanged")
    response = proxy.http.post(f"{path}?beta=true", content=body)
    (received,) = upstream.requests
    assert (received.target, received.body) == (f"{path}?beta=true", body.encode())
    assert response.content == b'{ "odd" :  1.50 }'
    assert "x-ctxbudget-fitted" not in response.headers
    wait_until(lambda: proxy.metric("requests_total", handling="unchanged") > before, "counted")


@pytest.mark.parametrize(
    ("method", "target", "body"),
    [
        ("GET", "/v1/models?b=%2f&a=1+2&a=|", b""),
        ("HEAD", "/", b""),
        ("DELETE", "/v1/files/a%2Fb//c", b""),
        ("PUT", CHAT, b"\x00\xff"),
        ("POST", "/v1/messages/count_tokens", HELLO),
        ("POST", "/v1/files", bytes(range(256)) * 20_000),
        ("POST", CHAT, b"not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_any_other_request_passes_untouched(proxy, upstream, method, target, body):
    upstream.respond = lambda exchange: exchange.answer(b"teapot", 418, {"x-why": "tea"})
    answer = proxy.raw(f"{method} {target}", f"Content-Length: {len(body)}", body=body)
    (received,) = upstream.requests
    assert (received.method, received.target, received.body) == (method, target, body)
    assert answer.startswith(b"HTTP/1.1 418")
    assert answer.endswith(b"\r\n\r\n" if method == "HEAD" else b"teapot")


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
def test_headers_pass_both_ways_but_for_one_hops_and_ours(proxy, upstream, path):
    back = [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("server", "theirs"), ("request-id", "7")]
    hop = [("keep-alive", "timeout=5"), ("connection", "x-hop"), ("x-hop", "1")]
    upstream.respond = lambda exchange: exchange.answer(b"{}", 200, back + hop)
    sent = [("authorization", "Bearer k"), ("anthropic-beta", "a,b"), ("anthropic-beta", "c")]
    ours = [("x-ctxbudget-key", "k"), ("X-Ctxbudget-Label-Team", "t"), ("x-ctxbudget-session", "s")]
    for _ in range(2):  # a cookie that the proxy kept would show in the second
        proxy.http.cookies.clear()
        headers = [*sent, *ours, *hop, ("proxy-authorization", "Basic a")]
        response = proxy.http.post(path, content=HELLO, headers=headers)
        own = [("host", upstream.url.removeprefix("http://")), ("content-length", str(len(HELLO)))]
        assert sorted(upstream.requests[-1].headers) == sorted(sent + own)
        assert response.headers.multi_items() == [*back, ("content-length", "2")]
    proxy.http.cookies.clear()


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
def test_a_header_in_utf_8_passes_both_ways_and_any_other_comes_back(proxy, upstream, path):
    headers = [(b"x-latin", b"caf\xe9"), (b"x-utf-8", "café".encode())]
    as_text = [(name.decode(), value.decode("latin-1")) for name, value in headers]
    upstream.respond = lambda exchange: exchange.answer(b"{}", 200, as_text)
    response = proxy.http.post(path, content=HELLO, headers=headers)
    assert as_text[1] in upstream.requests[-1].headers
    assert response.headers.raw[:2] == headers


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_a_chunked_body_arrives_whole_though_it_offers_an_upgrade(proxy, upstream, path):
    headers = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AA"}
    proxy.http.post(path, content=iter([HELLO[:9], HELLO[9:]]), headers=headers)
    assert [received.body for received in upstream.requests] == [HELLO]


def test_a_websocket_is_told_to_use_http(proxy, upstream):
    answer = proxy.raw(f"GET {RESPONSES}", "Upgrade: websocket", "Connection: Upgrade")
    assert answer.startswith(b"HTTP/1.1 426")
    assert upstream.requests == []


@pytest.mark.parametrize(
    ("path", "arrives_at"),
    [
        ("/team/v1/x", "/deployments/team/v1/x"),
        ("/team", "/deployments/team"),
        ("/team/other/x", "/other/x"),
        ("/teams/x", "/teams/x"),
    ],
)
def test_the_longest_prefix_of_whole_segments_wins(proxy, upstream, path, arrives_at):
    proxy.http.get(path)
    assert [received.target for received in upstream.requests] == [arrives_at]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_no_host_url_or_path_leads_anywhere_else(proxy, upstream, method):
    with Upstream() as other:
        there = other.url.removeprefix("http://")
        refused = [f"{other.url}{CHAT}", f"@{there}{CHAT}", there, "*", "/team/..#"]
        dots = ("..", "%2e%2E", ".%2e", "%252e%252e", "..;a", "a/..%2f..", "..\\a", "a%5c..")
        for target in (*refused, *(f"/team/{each}{CHAT}" for each in dots)):
            assert proxy.raw(f"{method} {target}").startswith(b"HTTP/1.1 400"), target
        assert proxy.raw(f"CONNECT {there}").startswith(b"HTTP/1.1 400")
        assert upstream.requests == []
        for target in (f"//{there}{CHAT}", f"/@{there}{CHAT}", CHAT):
            proxy.raw(f"{method} {target}", f"Host: {there}", f"X-Forwarded-Host: {there}")
            assert upstream.requests[-1].target == target
        assert other.requests == []


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
def test_a_redirect_is_passed_back_and_not_followed(proxy, upstream, path):
    with Upstream() as other:
        upstream.respond = lambda exchange: exchange.answer(b"", 307, {"location": other.url})
        response = proxy.http.post(path, content=HELLO)
        assert (response.status_code, response.headers["location"]) == (307, other.url)
        assert other.requests == []


@pytest.mark.parametrize("encoding", PACKERS)
def test_compressed_bodies_are_checked_and_pass_as_they_came(proxy, upstream, encoding):
    asked, answer = PACKERS[encoding](HELLO), PACKERS[encoding](json.dumps(CHAT_ANSWER).encode())
    headers = {"content-type": "application/json", "content-encoding": encoding}
    upstream.respond = lambda exchange: exchange.answer(answer, 200, headers)
    before = proxy.metric("requests_total", handling="unchanged")
    with proxy.http.stream("POST", CHAT, content=asked, headers=headers) as response:
        assert b"".join(response.iter_raw()) == answer
    assert response.headers["content-encoding"] == encoding
    (received,) = upstream.requests
    assert (received.body, received.header("content-encoding")) == (asked, encoding)
    wait_until(lambda: proxy.metric("requests_total", handling="unchanged") > before, "counted")


@pytest.mark.parametrize(
    ("encoding", "make"),
    [
        ("identity", lambda: HELLO + b" " * 5 * 2**20),
        ("zstd", lambda: zstd.compress(HELLO + b" " * 2**28)),
        ("gzip", lambda: gzip.compress(HELLO)[:-9]),
        ("unheard-of", lambda: HELLO),
    ],
)
def test_a_body_that_cannot_be_held_or_read_passes_unchecked(proxy, upstream, encoding, make):
    body, before = make(), len(proxy.events("sent unchecked"))
    response = proxy.http.post(CHAT, content=body, headers={"content-encoding": encoding})
    assert response.json() == CHAT_ANSWER
    assert [received.body == body for received in upstream.requests] == [True]
    assert len(proxy.events("sent unchecked")) == before + 1
    assert proxy.metric("held_bytes") == 0


def test_an_answer_that_is_too_large_to_hold_is_a_502(proxy, upstream):
    answer = gzip.compress(b" " * 2**22)
    upstream.respond = lambda exchange: exchange.answer(answer, 200, {"content-encoding": "gzip"})
    response = proxy.http.post(CHAT, content=HELLO)
    assert response.status_code == 502
    assert "--max-body-mb" in response.json()["error"]["message"]
    assert len(proxy.http.post("/v1/audio/speech", content=b"{}").content) == 2**22


def test_bodies_are_bounded_together_and_half_of_one_is_never_sent(proxy, upstream):
    head = f"POST {CHAT} HTTP/1.1\r\nHost: a\r\nContent-Length: {2**20}\r\n\r\n".encode()
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(proxy.connect()).sendall(head + b" " * (2**20 - 1))
        wait_until(lambda: proxy.metric("held_bytes") == 4 * 2**20 - 4, "all four are held")
        response = proxy.http.post(CHAT, content=HELLO)
        assert response.status_code == 503
        assert "try again" in response.json()["error"]["message"]
    wait_until(lambda: proxy.metric("held_bytes") == 0, "they are let go")
    assert upstream.requests == []
    assert proxy.http.post(CHAT, content=HELLO).status_code == 200


def test_an_upstream_that_is_down_is_a_502_that_each_sdk_can_read(proxy):
    options = {"base_url": f"{proxy.url}/down", "api_key": "k", "max_retries": 0}
    hello = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "a"}]}
    with pytest.raises(openai.InternalServerError, match="Connection refused") as raised:
        openai.OpenAI(**options).chat.completions.create(**hello)
    assert (raised.value.status_code, raised.value.type) == (502, "server_error")
    claude = anthropic.Anthropic(**options)
    for call in (lambda: claude.messages.create(**hello), claude.models.list):
        with pytest.raises(anthropic.InternalServerError) as raised:
            call()
        assert (raised.value.body["type"], raised.value.body["error"]["type"]) == (
            "error",
            "api_error",
        )
    gemini = proxy.http.post(f"/down{GEMINI}", json={"contents": []}).json()["error"]
    assert (gemini["code"], gemini["status"]) == (502, "UNAVAILABLE")
    assert list(proxy.http.post("/down/model/m/converse", json={"messages": []}).json()) == [
        "message"
    ]


def test_no_key_or_prompt_is_logged_or_put_in_an_error(proxy, upstream):
    body = HELLO.replace(b"hello", b"SECRET")
    headers = {"authorization": "Bearer SECRET-1", "x-ctxbudget-key": "SECRET-2"}
    upstream.respond = lambda exchange: exchange.wfile.write(b"SECRET is no status line\r\n\r\n")
    for path in (f"/down/SECRET{CHAT}", f"/SECRET{CHAT}", "/SECRET"):
        response = proxy.http.post(f"{path}?key=SECRET", content=body, headers=headers)
        assert response.status_code == 502
        assert "SECRET" not in response.text
    proxy.raw("GET /SECRET", "SECRET is no header")
    assert proxy.events("upstream failed")
    assert "SECRET" not in proxy.log() + proxy.http.get(f"{proxy.monitor_url}/metrics").text


def test_an_upstreams_certificate_is_verified_and_a_forward_proxy_is_used(tmp_path, upstream):
    trusted, stranger = trustme.CA(), trustme.CA()
    trusted.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ExitStack() as stack:
        flags = ["--upstream=/far=http://provider.invalid"]
        for name, authority in (("trusted", trusted), ("stranger", stranger)):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            flags.append(f"--upstream=/{name}={stack.enter_context(Upstream(tls=context)).url}")
        env = {"SSL_CERT_FILE": str(tmp_path / "ca.pem"), "HTTP_PROXY": upstream.url}
        proxy = stack.enter_context(ProxyProcess(*flags, env=env))
        assert proxy.http.get("/trusted/").json() == CHAT_ANSWER
        assert "TLS certificate" in proxy.http.get("/stranger/").json()["error"]["message"]
        assert proxy.http.get("/far/a").json() == CHAT_ANSWER
        assert [received.target for received in upstream.requests] == ["http://provider.invalid/a"]
        assert proxy.http.get("/elsewhere").status_code == 404


def test_it_serves_https_when_given_a_certificate(tmp_path, upstream):
    files = Certificates(tmp_path)
    flags = (f"--tls-cert={files.pem_file}", f"--tls-key={files.pem_file}")
    trust = ssl.create_default_context(cafile=files.ca_file)
    with ProxyProcess(f"--upstream={upstream.url}", *flags) as proxy:
        url = f"https://{proxy.address}{CHAT}"
        assert httpx2.post(url, content=HELLO, verify=trust, trust_env=False).json() == CHAT_ANSWER
