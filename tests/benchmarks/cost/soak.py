"""Many live sessions, stepped as fast as they go."""

import time

from ctxbudget.server.settings import Settings
from tests.benchmarks.cost import prompts
from tests.benchmarks.cost.rig import Agent, each_of, running_rig
from tests.benchmarks.cost.table import Most, Row

SESSIONS = 10_000
SECONDS = 600
MB = 10**6
STORED = Most(2_000, guard=3_000)
LEAST_ENTRY_BYTES = 400
MESSAGES_PER_FILL = 2_000


async def _fill_price_cache(rig):
    """Its growth to a set size would hide a leak."""
    agent = Agent(rig.stub)
    for _ in range(Settings().cache_mb * 2**20 // (LEAST_ENTRY_BYTES * MESSAGES_PER_FILL) + 1):
        await agent.decide(prompts.short_messages(MESSAGES_PER_FILL))


def _key_bytes(rig, pattern):
    redis = rig.redis.client()
    sizes = redis.pipeline(transaction=False)
    for key in redis.keys(pattern):
        sizes.memory_usage(key)
    return sum(filter(None, sizes.execute()))


async def soak():
    async with running_rig() as rig:
        started_mb = rig.server.memory_info().rss / MB
        await _fill_price_cache(rig)

        def redis_bytes():
            return rig.redis.client().info("memory")["used_memory"]

        empty = redis_bytes()
        agents = await rig.agents(SESSIONS, prompts.one_message)
        resident, stored, ends = [], [], time.monotonic() + SECONDS
        while time.monotonic() < ends:
            await each_of(agents, Agent.step, 32)
            resident.append(rig.server.memory_info().rss / MB)
            stored.append((redis_bytes() - empty) / SESSIONS)
        ledger, timelines = (_key_bytes(rig, each) / SESSIONS for each in ("*:spend:*", "*:events"))
    steps, halfway, peak = len(resident), resident[len(resident) // 2], max(resident)
    work = f"{SESSIONS:,} sessions, {steps} steps each in {SECONDS // 60} minutes"
    yield Row(work, f"{peak:.0f} MB", f"{started_mb:.0f} MB at the start", "400 MB", peak < 400)
    yield Row(
        "the same, growth in the second half",
        f"{peak - halfway:.1f} MB",
        "",
        "2%",
        peak < halfway * 1.02,
    )
    most = max(stored)
    yield Row(
        "the same, all of Redis's memory for a session",
        f"{most:,.0f} B",
        f"{ledger:,.0f} B in the ledger, {timelines:,.0f} B in the timeline",
        f"{STORED.target:,} B",
        most <= STORED.target,
        f"{STORED.guard:,} B",
        most <= STORED.guard,
    )
