"""What the ledger adds to a step: an appended Decide and its report."""

from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import mean

from ctxbudget.v1 import budget_pb2 as pb
from tests.benchmarks.cost import prompts, without_ledger
from tests.benchmarks.cost.rig import METADATA, Agent, running_rig
from tests.benchmarks.cost.table import Most, Row, ratio_row
from tests.support.replicas import Replica

# One round differs from the next by more than the ledger costs, so it takes many.
ROUNDS = 40
AGENTS = 256
AT_ONCE = 32
MOST = Most(1.15, guard=1.5)
LABELLED = {"ledger": {"labels": ["team"]}}
BUDGETS = [
    {"per": "tenant", "period": "day", "tokens": 10**14},
    {"per": "session", "usd": 10**6},
    {"per": "label:team", "period": "month", "usd": 10**9},
]


class _WithoutLedger(Replica):
    module = without_ledger.__name__


async def ledger():
    setups = {
        "without": {"replica_type": _WithoutLedger},
        "ledger": {"tenant": LABELLED},
        "budgets": {"tenant": {"budgets": BUDGETS}},
    }
    costs = defaultdict(list)
    async with AsyncExitStack() as stack:
        rigs = {n: await stack.enter_async_context(running_rig(**s)) for n, s in setups.items()}
        agents = {name: await rig.agents(AGENTS, prompts.one_message) for name, rig in rigs.items()}
        for _ in range(ROUNDS):
            for name, rig in rigs.items():
                costs[name].append(await rig.cost(agents[name], Agent.step, AT_ONCE))
        for name, rig in rigs.items():
            spent = await rig.stub.GetSpend(pb.GetSpendRequest(), metadata=METADATA)
            assert spent.total.calls == (0 if name == "without" else AGENTS * (ROUNDS + 1)), name
    ms = {name: mean(each.server_ms for each in own) for name, own in costs.items()}
    redis_ms = {name: mean(each.redis_ms for each in own) for name, own in costs.items()}
    yield ratio_row("A step, with the ledger", ms["ledger"], "without", ms["without"], MOST)
    beside = f"{ms['budgets'] / ms['without']:.2f} x without"
    yield Row("the same, with three budgets", f"{ms['budgets']:.2f} ms", beside)
    beside = f"{redis_ms['without']:.2f} ms without, {redis_ms['budgets']:.2f} ms with the budgets"
    yield Row("A step with the ledger, in Redis", f"{redis_ms['ledger']:.2f} ms", beside)
