"""Many live sessions, stepped as fast as they go."""

import time

from ctxbudget.server.settings import Settings
from tests.benchmarks.cost import prompts
from tests.benchmarks.cost.rig import Agent, each_of, running_rig
from tests.benchmarks.cost.table import Row

SESSIONS = 10_000
SECONDS = 600
MB = 10**6
LEAST_ENTRY_BYTES = 400
MESSAGES_PER_FILL = 2_000


async def _fill_price_cache(rig):
    """Its growth to a set size would hide a leak."""
    agent = Agent(rig.stub)
    for _ in range(Settings().cache_mb * 2**20 // (LEAST_ENTRY_BYTES * MESSAGES_PER_FILL) + 1):
        await agent.decide(prompts.short_messages(MESSAGES_PER_FILL))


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
    yield Row(
        "the same, Redis a session", f"{max(stored):,.0f} B", "", "2,000 B", max(stored) <= 2_000
    )
