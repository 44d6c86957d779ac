"""A step that needs no Fit, beside the same step on the last release's server."""

from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import mean

from ctxbudget.v1 import budget_pb2 as pb
from tests.benchmarks.cost import prompts
from tests.benchmarks.cost.rig import Agent, each_of, running_rig
from tests.benchmarks.cost.table import Most, ratio_row
from tests.compatibility import release

ROUNDS = 18
AGENTS, AT_ONCE = 256, 32
WINDOW = 128_000
MOST = Most(1, guard=1.25)
# The tokens that the histories begin with. All their steps add about 9,000.
BELOW, PAST = 50_000, 104_000
PLACES = {
    BELOW: "A step with no Fit, below the compaction line",
    PAST: "the same, between that line and the limit",
}


class _TodaysAgent(Agent):
    """As in the clients: Fit takes its first request, and its Decides say `will_fit`."""

    async def begin(self, body):
        await self.fit(body)

    async def decide(self, body, after=b""):
        await super().decide(body, after)
        assert not self.last.fit_needed, self.last


class _ReleasesAgent(Agent):
    """Past the line it is told to compact. The Fit that would follow is not counted."""

    allowed = (pb.ACTION_CONTINUE, pb.ACTION_COMPACT)

    async def begin(self, body):
        await self.decide(body)


async def _agents(rig, tokens, kind, **fields):
    body = prompts.history_of(tokens)
    agents = [kind(rig.stub, context_window=WINDOW, **fields) for _ in range(AGENTS)]
    await each_of(agents, lambda agent: agent.begin(body), 8)
    await each_of(agents, Agent.record, 8)
    return agents


def _check_place(agents, tokens):
    for agent in agents:
        count, budget = agent.last.measurement.tokens, agent.last.budget
        assert count < budget.hard_limit, agent.last
        assert (count >= budget.compact_at) == (tokens == PAST), agent.last


async def since_release():
    assert release.is_in_history(), (
        f"this clone lacks {release.COMMIT}; run `git fetch --unshallow`"
    )
    release.install()
    samples, groups = defaultdict(list), {}
    async with AsyncExitStack() as stack:
        ours = await stack.enter_async_context(running_rig())
        theirs = await stack.enter_async_context(running_rig(replica_type=release.ReleasedReplica))
        for tokens in PLACES:
            groups["ours", tokens] = ours, await _agents(ours, tokens, _TodaysAgent, will_fit=True)
            groups["theirs", tokens] = theirs, await _agents(theirs, tokens, _ReleasesAgent)
        for _ in range(ROUNDS):
            for (side, tokens), (rig, agents) in groups.items():
                cost = await rig.cost(agents, Agent.step, AT_ONCE)
                samples[side, tokens].append(cost.server_ms)
                _check_place(agents, tokens)
    for tokens, work in PLACES.items():
        now, then = (mean(samples[side, tokens]) for side in ("ours", "theirs"))
        yield ratio_row(work, now, "the last release", then, MOST)
