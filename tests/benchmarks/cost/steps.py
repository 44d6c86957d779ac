"""The steps of a running agent: whole, appended and reported."""

import asyncio
import gc
import random
import time
from collections import defaultdict
from statistics import median, quantiles

from tests.benchmarks.cost import peers, prompts
from tests.benchmarks.cost.rig import Agent, running_rig
from tests.benchmarks.cost.table import Most, Row, ratio_row

ROUNDS = 5
AT_ONCE = 32
AGENTS = 400
LATENCY_SECONDS = 10
# Server CPU over the echo's. A lone call finds cold CPU caches, and shares no round trip.
WHOLE, WHOLE_ALONE = Most(2.8, guard=4.5), Most(3.5, guard=6)
APPENDED, APPENDED_ALONE = Most(2.5, guard=6), Most(3.5, guard=7)
APPENDED_WITH_FAST = Most(2.5, guard=5)
REPORT, REPORT_ALONE = Most(4, guard=5), Most(4, guard=5.5)
# The load shares the cores with the server, and its own waits count.
P99 = Most(5, guard=15)


def _medians(samples):
    return {name: median(values) for name, values in samples.items()}


async def whole():
    samples = defaultdict(list)
    async with running_rig() as rig:
        bodies = {Agent(rig.stub): prompts.whole(seed=seed) for seed in range(AT_ONCE)}
        for agent, body in bodies.items():
            await agent.decide(body)
            await agent.record()
        agent, body = next(iter(bodies.items()))
        peers.litellm_ms([body])
        calls = list(bodies) * 4

        def decide(agent):
            return agent.decide(prompts.last_is_new(bodies[agent]))

        for _ in range(ROUNDS):
            samples["litellm"].append(peers.litellm_ms([prompts.last_is_new(body) for _ in calls]))
            for at_once in (AT_ONCE, 1):
                cost = await rig.echo_cost(agent.request(body), len(calls), at_once)
                samples["echo", at_once].append(cost.server_ms)
                samples[at_once].append((await rig.cost(calls, decide, at_once)).server_ms)
    ms = _medians(samples)
    work = "Decide, whole 460 KB, one message new"
    yield ratio_row(work, ms[AT_ONCE], "the echo", ms["echo", AT_ONCE], WHOLE)
    yield ratio_row("the same", ms[AT_ONCE], "LiteLLM memoised", ms["litellm"], Most(1))
    alone = "the same, one call at a time"
    yield ratio_row(alone, ms[1], "the echo", ms["echo", 1], WHOLE_ALONE)


def _append(agent):
    return agent.append(prompts.one_message())


async def appended():
    samples = defaultdict(list)
    async with running_rig() as rig, running_rig("toktok") as fast:
        fast_agents = await fast.agents(AGENTS, prompts.one_message)
        agents = await rig.agents(AGENTS, prompts.one_message)
        first = agents[0]
        works = {
            "Decide, 2 KB appended": (
                _append,
                first.request(prompts.one_message(), first.last.ticket),
            ),
            "RecordUsage": (Agent.record, first.report()),
        }
        for _ in range(ROUNDS):
            for at_once in (AT_ONCE, 1):
                for work, (call, request) in works.items():
                    cost = await rig.echo_cost(request, AGENTS, at_once)
                    samples["echo", work, at_once].append(cost.server_ms)
                    cost = await rig.cost(agents, call, at_once)
                    samples[work, at_once].append(cost.server_ms)
                    samples["redis", work, at_once].append(cost.redis_ms)
            samples["fast"].append((await fast.cost(fast_agents, _append, AT_ONCE)).server_ms)
    ms = _medians(samples)
    limits = ((APPENDED, APPENDED_ALONE), (REPORT, REPORT_ALONE))
    for work, (most, most_alone) in zip(works, limits, strict=True):
        yield ratio_row(work, ms[work, AT_ONCE], "the echo", ms["echo", work, AT_ONCE], most)
        yield ratio_row(
            "the same, one call at a time", ms[work, 1], "the echo", ms["echo", work, 1], most_alone
        )
        shared, alone = ms["redis", work, AT_ONCE], ms["redis", work, 1]
        yield Row("the same, in Redis", f"{shared:.2f} ms", f"{alone:.2f} ms one call at a time")
    echo_ms = ms["echo", "Decide, 2 KB appended", AT_ONCE]
    yield ratio_row(
        "Decide, 2 KB appended, with `fast`", ms["fast"], "the echo", echo_ms, APPENDED_WITH_FAST
    )


async def history():
    samples = defaultdict(list)
    async with running_rig() as rig:
        groups = {}
        for tokens in (10_000, 1_000_000):
            body = prompts.history_of(tokens)
            agents = await rig.agents(AT_ONCE, lambda body=body: body)
            assert 0.9 < agents[0].last.measurement.local_tokens / tokens < 1.2, agents[0].last
            groups[tokens] = [(agent, agent.last.ticket) for agent in agents] * 12

        def decide(pair):
            return pair[0].decide(prompts.one_message(), after=pair[1])

        for _ in range(ROUNDS):
            for tokens, calls in groups.items():
                samples[tokens].append((await rig.cost(calls, decide, AT_ONCE)).server_ms)
    ms = _medians(samples)
    yield ratio_row(
        "Appended to 1,000,000 tokens", ms[1_000_000], "at 10,000", ms[10_000], Most(1.2)
    )


async def latency():
    """Calls arrive at random, whether or not earlier ones have been answered."""
    async with running_rig() as rig:
        agents = await rig.agents(AGENTS, prompts.one_message)
        highest = (await rig.cost(agents * 5, _append, 2 * AT_ONCE)).per_second
        seconds, rng = [], random.Random(0)

        async def timed(agent):
            started = time.perf_counter()
            await _append(agent)
            seconds.append(time.perf_counter() - started)

        gc.disable()  # the load's own pauses are not the server's
        due = time.perf_counter()
        async with asyncio.TaskGroup() as calls:
            for index in range(round(highest / 2 * LATENCY_SECONDS)):
                due += rng.expovariate(highest / 2)
                await asyncio.sleep(max(0, due - time.perf_counter()))
                calls.create_task(timed(agents[index % AGENTS]))
        gc.enable()
    work = f"p99 of appended calls at half of {highest:,.0f} a second"
    yield ratio_row(
        work, quantiles(seconds, n=100)[-1] * 1000, "the median", median(seconds) * 1000, P99
    )
