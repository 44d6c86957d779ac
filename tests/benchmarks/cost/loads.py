"""A loud tenant, in a process of its own: python -m tests.benchmarks.cost.loads NAME ADDRESS

It prints a line when its requests are built, and begins when it reads one. At the end it prints how
its calls ended.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import grpc
import uvloop

from ctxbudget.server.service import SERVICE_NAME
from ctxbudget.v1 import budget_pb2 as pb
from tests.server import heavy
from tests.server.calls import bearer, tenants
from tests.support.agent import as_prompt
from tests.support.replicas import CHANNEL_OPTIONS

SECONDS = 4
MB = 10**6
_OPTIONS = [*CHANNEL_OPTIONS, ("grpc.max_receive_message_length", -1)]
CONFIG = tenants(quiet={}, loud={}, louder={}, limited={"requests_per_second": 100})


class Load(NamedTuple):
    prompt: Callable
    calls: int  # outstanding, for each tenant
    keys: tuple[str, ...] = ("loud",)
    connections: int = 1
    repeated: bool = True  # for SECONDS; otherwise each call is made once
    method: str = "Decide"
    alike: bool = False  # one request is sent every time, as thousands would fill the memory


def _pdfs(count):
    return heavy.documents(*(heavy.table_pdf() for _ in range(count)))


_WIDE_TEXT = partial(heavy.text, 30 * MB, "\N{ROCKET}")
_BURST = Load(partial(heavy.text, 20_000), 10_000, repeated=False, alike=True)
_TWO = ("loud", "louder")
LOADS = {
    "flood": Load(partial(heavy.text, 20_000), 1_500, connections=8),
    "limited flood": Load(partial(heavy.text, 20_000), 1_500, ("limited",), connections=8),
    "burst on one": _BURST,
    "burst on eight": _BURST._replace(connections=8),
    "large burst": _BURST._replace(prompt=partial(heavy.text, 500_000), calls=2_000, connections=8),
    "pdfs": Load(partial(_pdfs, 1), 4),
    "many pdfs": Load(partial(_pdfs, 10), 2, _TWO),
    "messages": Load(partial(heavy.short_messages, 100_000), 1, repeated=False),
    "text": Load(_WIDE_TEXT, 3, _TWO, connections=3, repeated=False),
    "screenshots": Load(partial(heavy.screenshots, 30), 20, _TWO, connections=8, repeated=False),
    "dense": Load(partial(heavy.dense_json, 1_900_000), 3, _TWO, repeated=False),
    "fit": Load(_WIDE_TEXT, 2, _TWO, repeated=False, method="Fit"),
    "long fit": Load(partial(heavy.short_messages, 50_000), 1, _TWO, repeated=False, method="Fit"),
}


async def _run(load, address):
    channels = [grpc.aio.insecure_channel(address, _OPTIONS) for _ in range(load.connections)]
    methods = [channel.unary_unary(f"/{SERVICE_NAME}/{load.method}") for channel in channels]
    fields = {"no_summaries": True} if load.method == "Fit" else {}
    request_type, ended = getattr(pb, f"{load.method}Request"), Counter()

    def request(number):
        fields.update(session_id=f"s{number}", model="gpt-4o", prompt=as_prompt(load.prompt()))
        return request_type(**fields).SerializeToString()

    async def agent(number, key, data):
        while True:
            call = methods[number % len(methods)](data, metadata=bearer(key), timeout=120)
            ended[(await call.code()).name] += 1
            if not load.repeated or time.monotonic() > until:
                return
            data = request(number)

    same = load.alike and request(0)
    agents = [agent(n, key, same or request(n)) for n, key in enumerate(load.keys * load.calls)]
    print("ready", flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    until = time.monotonic() + SECONDS
    await asyncio.gather(*agents)
    print(json.dumps(ended), flush=True)


if __name__ == "__main__":
    uvloop.run(_run(LOADS[sys.argv[1]], sys.argv[2]))
