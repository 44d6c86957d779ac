"""How closely a budget holds: python -m tests.benchmarks.budgets

64 agents on two replicas spend one budget. The provider counts a fifth more than the service
expects, fails now and then, and breaks streams; some requests and reports are sent twice.
It counts tokens and not time, so it needs no idle machine.
"""

import asyncio
import random
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

import grpc

from ctxbudget.v1 import budget_pb2 as pb
from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.server.calls import PATIENT, bearer, tenants
from tests.support.agent import as_prompt, history
from tests.support.redis_servers import RedisServer
from tests.support.replicas import CHANNEL_OPTIONS, Replica

AGENTS = 64
MAX_OUTPUT = 4_096
MOST_SPENT, LEAST_BEFORE_REFUSAL = 1.02, 0.9
# Claude Sonnet 4.5's list prices, for a token.
USD = {"uncached_input": 3e-6, "cache_read": 0.3e-6, "cache_write": 3.75e-6, "output": 15e-6}
CASES = {
    "small": ("tokens", 2_000_000),
    "large": ("tokens", 30_000_000),
    "dollars": ("usd", 25),
}


@dataclass
class Bill:
    """The provider's own."""

    unit: str
    spent: float = 0
    calls: int = 0
    # What had been spent at the first refusal of each kind.
    first_refusals: dict = field(default_factory=dict)

    def add(self, usage):
        parts = {name: getattr(usage, f"{name}_tokens") for name in USD}
        in_dollars = sum(USD[name] * tokens for name, tokens in parts.items())
        self.spent += in_dollars if self.unit == "usd" else sum(parts.values())
        self.calls += 1


async def agent(number, stubs, tenant, bill):
    """It goes on until a refusal that is not temporary."""
    rng, session = random.Random(number), f"agent-{number}"
    tokens, cached = rng.randrange(2_000, 12_000), 0

    async def call(method, request):
        sent = [getattr(stub, method) for stub in rng.sample(stubs, 2 if rng.random() < 0.1 else 1)]
        answers = await asyncio.gather(*(each(request, metadata=bearer(tenant)) for each in sent))
        return answers[0]

    while True:
        fields = {"model": "claude-sonnet-4-5", "max_output_tokens": MAX_OUTPUT}
        request = pb.DecideRequest(
            session_id=session, prompt=as_prompt(history(tokens, 4)), **fields
        )
        decided = await call("Decide", request)
        if decided.action == pb.ACTION_OVER_BUDGET:
            bill.first_refusals.setdefault(decided.refusal.temporary, bill.spent)
            if not decided.refusal.temporary:
                return
            await asyncio.sleep(rng.uniform(0.1, 0.3))
            continue
        await asyncio.sleep(rng.uniform(0.05, 0.5))
        report = pb.RecordUsageRequest(session_id=session, ticket=decided.ticket)
        if rng.random() < 0.05:
            report.provider_error.status, report.provider_error.body = 529, b"Overloaded"
        else:
            counted, is_broken = round(tokens * 1.2), rng.random() < 0.05
            report.usage.cache_read_tokens = cached if rng.random() < 0.8 else 0
            report.usage.cache_write_tokens = counted - report.usage.cache_read_tokens
            report.usage.output_tokens = (
                1 if is_broken else int(rng.triangular(20, MAX_OUTPUT, 200))
            )
            bill.add(report.usage)
            if not is_broken:
                tokens, cached = tokens + rng.randrange(200, 2_000), counted
        await call("RecordUsage", report)


async def main():
    budgets = {
        name: {"budgets": [{"per": "tenant", unit: limit}]} for name, (unit, limit) in CASES.items()
    }
    print("| Budget | Calls | Spent | At the first lasting refusal | At the first temporary one |")
    print("|---" * 5 + "|")
    missed = 0
    async with AsyncExitStack() as stack:
        redis, stubs = stack.enter_context(RedisServer()), []
        for _ in range(2):
            replica = Replica(*PATIENT, redis_url=redis.url, config=tenants(**budgets))
            channel = grpc.aio.insecure_channel(
                stack.enter_context(replica).address, CHANNEL_OPTIONS
            )
            stubs.append(BudgetServiceStub(await stack.enter_async_context(channel)))
        for tenant, (unit, limit) in CASES.items():
            bill = Bill(unit)
            await asyncio.gather(*(agent(number, stubs, tenant, bill) for number in range(AGENTS)))
            ledger = (await stubs[0].GetSpend(pb.GetSpendRequest(), metadata=bearer(tenant))).total
            assert ledger.calls == bill.calls, (ledger, bill)
            assert abs(getattr(ledger, unit) - bill.spent) < 1e-6, (ledger, bill)
            spent, lasting = bill.spent / limit, bill.first_refusals[False] / limit
            temporary = bill.first_refusals.get(True, bill.spent) / limit
            figures = f"{bill.calls:,} | {spent:.1%} | {lasting:.1%} | {temporary:.1%}"
            print(f"| {limit:,} {unit} | {figures} |", flush=True)
            missed += spent > MOST_SPENT or lasting < LEAST_BEFORE_REFUSAL
    return f"Budgets that missed a target: {missed}" if missed else None


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
