"""Prompts that no cache has seen."""

from statistics import median

from ctxbudget.core.conversation import Format
from ctxbudget.server.memory import BODY_COPIES
from tests.benchmarks.cost import peers, prompts
from tests.benchmarks.cost.rig import Agent, reset_peak, running_rig, status_megabytes
from tests.benchmarks.cost.table import Most, ratio_row
from tests.support.bodies import MODELS

ROUNDS = 5
CALLS = 6
# The peers only count text that is already parsed. A call also pays for gRPC, JSON and some Python
# for each message, which with `fast` is more than the counting itself.
BESIDE_TIKTOKEN = Most(1.2, guard=1.7)
BESIDE_LITELLM = Most(0.2, guard=0.5)
TENFOLD = Most(12)
_PAGE_MB = 0.004


def _fresh(format=Format.OPENAI_CHAT, scale=1, calls=CALLS):
    return [prompts.never_seen(prompts.whole(format, seed, scale)) for seed in range(calls)]


async def _server_ms(rig, format, bodies):
    def decide(body):
        return Agent(rig.stub, MODELS[format], format).decide(body)

    return (await rig.cost(bodies, decide, 1)).server_ms


async def _beside(rig, format, peer):
    rounds = [
        (await _server_ms(rig, format, _fresh(format)), peer(_fresh(format))) for _ in range(ROUNDS)
    ]
    return map(median, zip(*rounds, strict=True))


async def never_seen():
    cases = {"GPT-4o": Format.OPENAI_CHAT, "Claude": Format.ANTHROPIC_MESSAGES}
    async with running_rig() as rig:
        for name, format in cases.items():
            ours, theirs = await _beside(rig, format, peers.tiktoken_ms)
            yield ratio_row(
                f"460 KB never seen, {name}", ours, "tiktoken alone", theirs, BESIDE_TIKTOKEN
            )
    async with running_rig("toktok") as rig:
        ours, theirs = await _beside(rig, Format.OPENAI_CHAT, peers.litellm_ms)
        yield ratio_row("GPT-4o with `fast`", ours, "LiteLLM's first count", theirs, BESIDE_LITELLM)


async def _time_and_peak(scale):
    """In a new process, whose heap no larger call has stretched."""
    async with running_rig() as rig:
        await rig.agents(8, prompts.one_message)
        reset_peak(rig.server)
        before = status_megabytes(rig.server, "VmRSS")
        await _server_ms(rig, Format.OPENAI_CHAT, _fresh(scale=scale, calls=1))
        peak = status_megabytes(rig.server, "VmHWM") - before
        rounds = [_fresh(scale=scale, calls=max(1, CALLS // scale)) for _ in range(3)]
        times = [await _server_ms(rig, Format.OPENAI_CHAT, bodies) for bodies in rounds]
        return median(times), peak * 2**20 / 10**6


async def tenfold():
    """Much of a small prompt fits in heap that the process already holds, which makes the ratio
    of the peaks erratic. So the guard on memory is what the gate reserves for the call."""
    for scale in (1, 6):
        small_mb, large_mb = (prompts.BODY_BYTES * each / 10**6 for each in (scale, 10 * scale))
        small_ms, small_rise = await _time_and_peak(scale)
        large_ms, rise = await _time_and_peak(10 * scale)
        small = f"{small_mb:g} MB"
        yield ratio_row(f"{large_mb:g} MB never seen", large_ms, small, small_ms, TENFOLD)
        work = "the same, rise in peak memory"
        row = ratio_row(work, rise, small, max(small_rise, _PAGE_MB), TENFOLD, unit="MB")
        guard = f"{BODY_COPIES} x the body"
        yield row._replace(guard=guard, guard_held=rise <= BODY_COPIES * large_mb)
