"""What a run through the real client leaves in Redis, and who can use it."""

import random
import re
from base64 import urlsafe_b64decode
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ctxbudget.core.views import sealing
from ctxbudget.core.views.history import History
from ctxbudget.engine.keys import shelf_key
from ctxbudget.server.replica import running
from ctxbudget.server.settings import Settings
from ctxbudget.simulation import survivor
from ctxbudget.simulation.corpus import passage
from ctxbudget.tenants import key_digest
from ctxbudget_client import AsyncClient
from tests.support.redis_servers import RedisServer

STEPS = 12
SYSTEM = "You maintain the harbour's billing system, whose password is marzipan."
TENANTS = {name: {"api_keys": [key_digest(name)]} for name in ("acme", "globex")}


def history(steps):
    rng = random.Random(1)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": survivor.TASK}]
    for step in range(1, steps + 1):
        said, result = (
            passage(rng, kind, tokens, survivor.PROVIDER.tokenizer)[0]
            for kind, tokens in (("prose", 40), ("code", 2_000))
        )
        function = {"name": "read_file", "arguments": '{"path": "src/quayside.py"}'}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": said, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return messages


@pytest.fixture
def redis():
    """Its append-only file holds every byte that was ever written, as it was written."""
    with RedisServer("appendonly yes", "appendfsync no", "rdbcompression no") as server:
        yield server


@pytest.fixture
async def run(redis, tmp_path):
    """Sends histories of these lengths from a new client, and gives the number of summary calls."""
    calls = []

    async def run(lengths, tenant="acme"):
        calls.clear()
        async with AsyncClient(address=bound.listen, api_key=tenant, timeout=60) as client:
            http_client = client.http_client(context_window=survivor.PROVIDER.window)
            async with http_client:
                for steps in lengths:
                    body = {"model": "gpt-4o", "messages": history(steps), "max_tokens": 500}
                    answer = await http_client.post(f"{url}/chat/completions", json=body)
                    assert answer.status_code == 200
        assert "summarized" in answer.headers["x-ctxbudget-fitted"]
        return sum(call.step is None for call in calls)

    config = tmp_path / "config.yaml"
    config.write_text(yaml.safe_dump({"tenants": TENANTS}))
    places = {"listen": "127.0.0.1:0", "metrics_listen": "", "config": (config,)}
    settings = Settings(**places, redis_url=redis.url, redis_timeout_ms=10_000)
    with survivor.serving_provider(calls.append) as url:
        async with running(settings) as bound:
            yield run


def every_byte(redis):
    """What was written, what is held now, and the keys' parts that are in base64."""
    client = redis.client()
    client.save()
    folder = Path(client.config_get("dir")["dir"])
    found = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    for part in re.findall(rb"\{([\w=-]+)\}", b"".join(found)):
        with suppress(ValueError):
            found.append(urlsafe_b64decode(part))
    return b"".join(found)


def pieces(data, length):
    return {data[at : at + length] for at in range(len(data) - length + 1)}


async def test_redis_holds_no_prompt_text_and_nothing_that_opens_a_view(redis, run, monkeypatch):
    secrets = set()

    class Watched:
        generate_key = AESGCM.generate_key

        def __new__(cls, key):
            secrets.add(key)
            return AESGCM(key)

    def watch(self, scope, settings, messages, begin=History.__init__):
        secrets.update(digest for each in messages for digest in (each.secret, each.gist))
        begin(self, scope, settings, messages)

    monkeypatch.setattr(sealing, "AESGCM", Watched)
    monkeypatch.setattr(History, "__init__", watch)
    assert await run(range(STEPS + 1)) > 0
    assert await run([STEPS]) == 0  # so the view is in Redis

    stored = every_byte(redis)
    assert shelf_key("acme").encode() in stored
    # The summaries are made of the same words as the assistant's messages.
    texts = [message["content"] for message in history(STEPS)] + ["src/quayside.py"]
    written = pieces("\n".join(texts).encode(), 14)
    assert not written & pieces(stored, 14)
    assert secrets
    assert not {piece for key in secrets for piece in pieces(key, 8)} & pieces(stored, 8)


async def test_another_tenant_with_the_same_history_gets_nothing(redis, run):
    bought, client = await run([STEPS]), redis.client()
    # Not even if the first tenant's shelf were its own.
    for key in client.scan_iter(f"{shelf_key('acme')}*"):
        client.copy(key, key.replace(b"acme", b"globex"))
    assert await run([STEPS], tenant="globex") == bought > 0
    assert await run([STEPS]) == 0


def flip_a_bit(value):
    return value[:-20] + bytes([value[-20] ^ 1]) + value[-19:]


def cut_short(value):
    return value[: len(value) // 2]


def overwrite(value):
    return random.Random(1).randbytes(len(value))


@pytest.mark.parametrize("damage", [flip_a_bit, cut_short, overwrite])
async def test_a_damaged_view_costs_a_summary_and_is_replaced(redis, run, damage):
    bought, client, key = await run([STEPS]), redis.client(), shelf_key("acme")
    for address, value in client.hgetall(key).items():
        if address.startswith(b"@"):
            client.hset(key, address, damage(value))
    assert [await run([STEPS]), await run([STEPS])] == [bought, 0]


async def test_an_expired_view_costs_a_summary(redis, run):
    bought, client = await run([STEPS]), redis.client()
    for tier in (f"{shelf_key('acme')}:{name}" for name in ("lasting", "expendable")):
        for address in client.zrange(tier, 0, -1):
            client.zincrby(tier, -86_400e6, address)  # last used a day earlier
    assert [await run([STEPS]), await run([STEPS])] == [bought, 0]
