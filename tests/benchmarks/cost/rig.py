"""A replica on Redis, an echo server, and agents that check every reply."""

import asyncio
import itertools
import json
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import grpc
import psutil

from ctxbudget.core.conversation import Format
from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.benchmarks.cost import echo, prompts
from tests.support.agent import as_prompt
from tests.support.redis_servers import RedisServer
from tests.support.replicas import CHANNEL_OPTIONS, Replica

KEY = "bench-key"
METADATA = [("authorization", f"Bearer {KEY}")]
# So large that no agent is told to compact, however long it runs.
WINDOW = 10**9

_ids = itertools.count()


class Cost(NamedTuple):
    server_ms: float
    redis_ms: float
    per_second: float


class Agent:
    """Its provider counts a few tokens more than the local estimate."""

    allowed = (pb.ACTION_CONTINUE,)

    def __init__(
        self, stub, model="gpt-4o", format=Format.OPENAI_CHAT, context_window=WINDOW, will_fit=False
    ):
        self._stub, self._format, self._will_fit = stub, format, will_fit
        self._id = f"{next(_ids):036}"
        self._fields = {
            "session_id": self._id,
            "model": model,
            "context_window": context_window,
            "labels": {"team": "search", "harness": "bench"},
        }
        self.last, self._anchor, self._views = None, None, {}

    def request(self, body, after=b""):
        prompt = as_prompt((self._format, body), after)
        return pb.DecideRequest(**self._fields, prompt=prompt, will_fit=self._will_fit)

    async def fit(self, body, **fields):
        """One round, as the clients ask for it."""
        request = pb.FitRequest(
            **self._fields,
            **fields,
            prompt=as_prompt((self._format, body)),
            views=self._views.values(),
            abilities={"caller_id": self._id, "parallel": True, "background": True},
        )
        reply = await self._stub.Fit(request, metadata=METADATA)
        assert not reply.decision.measurement.degraded, reply.decision
        self._views.update((view.name, view) for view in reply.views)
        self.last, self._fields["generation"] = reply.decision, reply.generation
        return reply

    async def decide(self, body, after=b""):
        self.last = await self._stub.Decide(self.request(body, after), metadata=METADATA)
        measured = self.last.measurement
        assert self.last.action in self.allowed and not measured.degraded, self.last
        assert measured.local_tokens > len(body) // 8, self.last
        if self._anchor and measured.local_tokens >= self._anchor:
            assert measured.source == pb.SOURCE_ANCHORED, self.last
            assert abs(measured.tokens / self._true_count() - 1) < 0.05, self.last

    async def append(self, body):
        await self.decide(body, self.last.ticket)

    async def step(self):
        await self.append(prompts.one_message())
        await self.record()

    def report(self):
        count = self._true_count()
        response = {
            "object": "chat.completion",
            "choices": [{"message": {"role": "assistant", "content": "word " * 150}}],
            "usage": {
                "prompt_tokens": count,
                "completion_tokens": 150,
                "prompt_tokens_details": {"cached_tokens": count // 2},
            },
        }
        body = json.dumps(response).encode()
        return pb.RecordUsageRequest(
            session_id=self._id,
            ticket=self.last.ticket,
            provider_response=pb.ProviderResponse(format=pb.FORMAT_OPENAI_CHAT, body=body),
        )

    async def record(self):
        recorded = await self._stub.RecordUsage(self.report(), metadata=METADATA)
        assert recorded.anchored and recorded.prompt_tokens == self._true_count(), recorded
        self._anchor = self.last.measurement.local_tokens

    def _true_count(self):
        return self.last.measurement.local_tokens + 7


async def each_of(items, call, at_once):
    waiting = iter(items)

    async def work():
        for item in waiting:
            await call(item)

    await asyncio.gather(*(work() for _ in range(at_once)))


def _cpu_seconds(process):
    """From Linux's CPU clock for the process, as /proc counts only in steps of 10 ms."""
    return time.clock_gettime(~process.pid << 3 | 2)


def status_megabytes(process, field):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(field + ":")[2].split()[0]) / 1024


def reset_peak(process):
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")


class Rig(NamedTuple):
    address: str
    stub: BudgetServiceStub
    server: psutil.Process
    redis: RedisServer
    echo: object
    echo_server: psutil.Process

    async def cost(self, items, call, at_once, server=None):
        redis = psutil.Process(self.redis.client().info("server")["process_id"])
        watched = (server or self.server, redis)
        before, started = [_cpu_seconds(each) for each in watched], time.perf_counter()
        await each_of(items, call, at_once)
        rate = len(items) / (time.perf_counter() - started)
        await asyncio.sleep(0.1)  # what is written behind the replies counts too
        spent = (_cpu_seconds(each) - old for each, old in zip(watched, before, strict=True))
        return Cost(*(seconds * 1000 / len(items) for seconds in spent), rate)

    async def echo_cost(self, request, calls, at_once):
        data = request.SerializeToString()

        async def call(_):
            assert len(await self.echo(data, metadata=METADATA)) == len(data)

        return await self.cost(range(calls), call, at_once, self.echo_server)

    async def agents(self, count, first_body, **settings):
        """Anchored ones."""
        agents = [Agent(self.stub, **settings) for _ in range(count)]
        await each_of(agents, lambda agent: agent.decide(first_body()), 8)
        await each_of(agents, Agent.record, 8)
        return agents


@asynccontextmanager
async def running_rig(tokenizer="tiktoken", *, tenant=None, replica_type=Replica):
    config = {"tenants": {"bench": {"api_keys": [key_digest(KEY)], **(tenant or {})}}}
    async with AsyncExitStack() as stack:
        redis = stack.enter_context(RedisServer())
        replica = replica_type(
            *("--redis-timeout-ms", 5_000),
            redis_url=redis.url,
            config=config,
            env={"CTXBUDGET_TOKENIZER": tokenizer},
        )
        stack.enter_context(replica)
        assert f'"{tokenizer}"' in replica.log(), f"the replica does not count with {tokenizer}"
        command = [sys.executable, "-m", echo.__name__]
        echoing = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))  # noqa: ASYNC220
        stack.callback(echoing.kill)
        channels = [
            await stack.enter_async_context(grpc.aio.insecure_channel(address, CHANNEL_OPTIONS))
            for address in (replica.address, f"127.0.0.1:{int(echoing.stdout.readline())}")
        ]
        yield Rig(
            replica.address,
            BudgetServiceStub(channels[0]),
            psutil.Process(replica.process.pid),
            redis,
            channels[1].unary_unary(echo.METHOD),
            psutil.Process(echoing.pid),
        )
