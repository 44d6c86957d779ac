"""A slice of tests/benchmarks/simulation.py, through gRPC."""

import grpc
import pytest

from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.support.closed_loop import HARMLESS, MOST_COMPACTIONS, TROUBLES, run_agent
from tests.support.replicas import CHANNEL_OPTIONS, Replica

STEPS = 100
# Its window is 65,536, the smallest in which every trouble can occur.
SEED = 3


@pytest.fixture(scope="module")
def replica():
    with Replica() as running:
        yield running


async def run(replica, seed, trouble):
    async with grpc.aio.insecure_channel(replica.address, CHANNEL_OPTIONS) as channel:
        tally = await run_agent(BudgetServiceStub(channel), seed, trouble, STEPS)
    assert (tally["steps"], tally["loops"], tally["stopped"]) == (STEPS, 0, 0)
    assert tally["compacted"] > 0
    return tally


async def test_troubles_that_change_no_limit_cost_little_history(replica):
    honest = await run(replica, SEED, "none")
    assert honest["refused"] == 0
    for trouble in HARMLESS:
        tally = await run(replica, SEED, trouble)
        assert tally["compacted"] <= MOST_COMPACTIONS * honest["compacted"], trouble


@pytest.mark.parametrize("trouble", [each for each in TROUBLES if each not in ("none", *HARMLESS)])
async def test_an_agent_that_obeys_neither_loops_nor_stops(replica, trouble):
    tally = await run(replica, SEED, trouble)
    assert tally["refused"] + tally["truncated"] <= 5
