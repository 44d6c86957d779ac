"""What a step costs the agent, through the Python client and a real replica."""

import json
import time
from collections import defaultdict
from statistics import median

import httpx

from ctxbudget_client import Action, Client, Format
from ctxbudget_client.v1 import budget_pb2 as pb
from tests.benchmarks.cost import peers, prompts
from tests.benchmarks.cost.rig import KEY, WINDOW, running_rig
from tests.benchmarks.cost.table import Most, Row, ratio_row

ROUNDS = 4
STEPS = 10  # in a round, each of which adds 2 KB to the history
CPU, WALL = Most(1), Most(1.5)
URL = "https://provider.invalid/v1/chat/completions"


def _growing(scale):
    """The requests of one agent: the same objects, with one more message each time."""
    request = json.loads(prompts.never_seen(prompts.whole(scale=scale)))
    for _ in range(1 + STEPS):
        yield request
        request["messages"] += json.loads(prompts.one_message())["messages"]


def _timed(work, argument):
    """Milliseconds of this process's CPU, in all its threads, and of wall time."""
    cpu, wall = time.process_time(), time.perf_counter()
    work(argument)
    return (time.process_time() - cpu) * 1000, (time.perf_counter() - wall) * 1000


def _litellm_count(request):
    assert peers._litellm().token_counter(**request) > 80_000


def _decide_round(client, scale, name):
    session = client.session(name, format=Format.OPENAI_CHAT, context_window=WINDOW)

    def decide(request):
        decision = session.decide(request)
        assert decision.action is Action.CONTINUE and decision.measurement.tokens > 80_000 * scale

    return [_timed(decide, request) for request in _growing(scale)][1:]


def _http_round(client, scale):
    """The provider answers at once, in memory. What the same post takes without us is taken off."""
    decisions = []

    def provider(_):
        tokens = decisions[-1].measurement.local_tokens
        choice = {"message": {"role": "assistant", "content": "word " * 150}}
        return httpx.Response(200, json={"choices": [choice], "usage": {"prompt_tokens": tokens}})

    transport = client.transport(
        httpx.MockTransport(provider),
        context_window=WINDOW,
        on_event=lambda event: decisions.append(event.decision),
    )
    ours, plain = (httpx.Client(transport=t) for t in (transport, httpx.MockTransport(provider)))
    added = []
    for request in _growing(scale):
        body = json.dumps(request).encode()
        with_us = _timed(lambda body: ours.post(URL, content=body), body)[1]
        client.flush()  # an agent would be running its tool meanwhile
        added.append(with_us - _timed(lambda body: plain.post(URL, content=body), body)[1])
    assert all(each.measurement.source == pb.SOURCE_ANCHORED for each in decisions[1:])
    return added[1:]


def _samples(client, scale, samples):
    for number in range(ROUNDS):
        for cpu, wall in _decide_round(client, scale, f"client-{scale}-{number}"):
            samples["cpu", scale].append(cpu)
            samples["decide", scale].append(wall)
        samples["http", scale] += _http_round(client, scale)
        samples["dumps", scale] += [_timed(json.dumps, each)[0] for each in _growing(scale)]
        if scale == 1:
            # It is given the same objects at each step too, which is the case that suits it best.
            samples["litellm"] += [_timed(_litellm_count, each)[1] for each in _growing(scale)][1:]


async def client():
    samples = defaultdict(list)
    async with running_rig() as rig:
        with Client(address=rig.address, api_key=KEY, timeout=60) as connected:
            for scale in (1, 6):
                _samples(connected, scale, samples)
    ms = {name: median(values) for name, values in samples.items()}
    step = "Python `decide`, 2 KB added to 460 KB"
    for work, scale in ((f"{step}: client CPU", 1), ("the same, added to 2.8 MB", 6)):
        yield ratio_row(work, ms["cpu", scale], "`json.dumps`", ms["dumps", scale], CPU)
    yield ratio_row(f"{step}: wall time", ms["decide", 1], "LiteLLM memoised", ms["litellm"], WALL)
    through = "the same, through `http_client()`"
    yield ratio_row(through, ms["http", 1], "LiteLLM memoised", ms["litellm"], WALL)
    yield Row("the same, added to 2.8 MB", f"{ms['http', 6]:.3g} ms")
