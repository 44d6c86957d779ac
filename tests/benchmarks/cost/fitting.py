"""The rounds of Fit, each beside a whole Decide of the same history."""

import json
from collections import defaultdict
from statistics import median

from ctxbudget.core.conversation import Format
from ctxbudget.v1 import budget_pb2 as pb
from tests.benchmarks.cost import prompts
from tests.benchmarks.cost.rig import Agent, each_of, running_rig
from tests.benchmarks.cost.table import Most, ratio_row
from tests.engine.fitting.histories import write_response

ROUNDS = 7
AT_ONCE = 4
AGENTS = {1: 32, 10: 4}  # for each scale of the history
# 460 KB is about 100,000 tokens, so the history has just outgrown this. It is scaled alike.
SMALL_WINDOW = 98_000
TENFOLD = Most(12, guard=20)


class _Conversation:
    """Its history has been priced before, but for the step that each request adds."""

    def __init__(self, rig, scale, **fields):
        self.agent, self._body = Agent(rig.stub, **fields), prompts.whole(scale=scale)
        self._stub, self._asked = rig.stub, None

    def _next_request(self, grow=prompts.with_a_step):
        self._body = grow(self._body)
        return self._body

    async def decide(self):
        await self.agent.decide(self._next_request())

    async def change_nothing(self):
        reply = await self.agent.fit(self._next_request())
        assert reply.status == pb.FIT_STATUS_FITS and not reply.body, reply.status

    async def ask(self):
        self._asked = await self.agent.fit(self._next_request())
        assert self._asked.status == pb.FIT_STATUS_SUMMARY_NEEDED, self._asked.decision.explanation

    async def answer(self):
        summary = prompts.summary()
        response = write_response(Format.OPENAI_CHAT, f"<summary>{summary}</summary>")
        answer = {"response": {"body": json.dumps(response).encode()}}
        reply = await self.agent.fit(
            self._body,
            continuation=self._asked.continuation,
            summary_answers=[answer] * len(self._asked.summary_calls),
        )
        assert _summary_remedy(reply).reused is False

    async def reuse(self):
        assert _summary_remedy(await self.agent.fit(self._next_request())).reused

    async def reuse_and_search(self):
        reply = await self.agent.fit(self._next_request(prompts.with_a_question))
        assert _summary_remedy(reply).reused

    async def start_afresh(self):
        """With messages that no cache has seen, and that another session's Decide then prices."""
        self._body = prompts.never_seen(self._body)
        await Agent(self._stub).decide(self._body)


def _summary_remedy(reply):
    assert reply.status == pb.FIT_STATUS_FITS and reply.body, reply.status
    return next(each for each in reply.remedies if each.kind == pb.REMEDY_KIND_SUMMARIZED)


# A guard stands where the work cannot be done within the target. A cut reads all the text that it
# takes away for the index of names, and a search ranks all that was said.
ROUND_KINDS = {
    _Conversation.change_nothing: ("Fit on 460 KB, a round that changes nothing", Most(3)),
    _Conversation.reuse: ("a round that reuses a view", Most(3, guard=5)),
    _Conversation.reuse_and_search: (
        "a round that also searches for a question",
        Most(3, guard=14),
    ),
    _Conversation.ask: ("a round that asks for a summary", Most(3, guard=6)),
    _Conversation.answer: ("a round that takes its answer", Most(3, guard=32)),
}
FIRST_READING = Most(3, guard=20)


async def _round(rig, scale):
    """The cost of each kind of call, for conversations that are new to the store."""
    deciding, fitting, outgrown = (
        [_Conversation(rig, scale, **fields) for _ in range(AGENTS[scale])]
        for fields in ({}, {}, {"context_window": SMALL_WINDOW * scale})
    )
    await each_of(fitting, _Conversation.change_nothing, AT_ONCE)  # so that each has a past
    calls = {
        _Conversation.decide: deciding,
        _Conversation.change_nothing: fitting,
        _Conversation.ask: outgrown,
        _Conversation.answer: outgrown,
        _Conversation.reuse: outgrown,
        _Conversation.reuse_and_search: outgrown,
    }
    return {call: (await rig.cost(own, call, AT_ONCE)).server_ms for call, own in calls.items()}


async def _first_reading_ms(rig):
    """Fit reads each message once on each replica. The other rows find that done."""
    outgrown = [_Conversation(rig, 1, context_window=SMALL_WINDOW) for _ in range(AT_ONCE)]
    await each_of(outgrown, _Conversation.start_afresh, AT_ONCE)
    return (await rig.cost(outgrown, _Conversation.ask, AT_ONCE)).server_ms


async def fit():
    samples = defaultdict(list)
    async with running_rig() as rig:
        for scale in AGENTS:
            await _Conversation(rig, scale, context_window=SMALL_WINDOW * scale).ask()
        for _ in range(ROUNDS):
            samples["first"].append(await _first_reading_ms(rig))
            for scale in AGENTS:
                for call, cost in (await _round(rig, scale)).items():
                    samples[call, scale].append(cost)
    ms = {name: median(values) for name, values in samples.items()}
    whole = ms[_Conversation.decide, 1]
    for call, (work, most) in ROUND_KINDS.items():
        yield ratio_row(work, ms[call, 1], "a whole Decide", whole, most)
        yield ratio_row("the same, on 4.6 MB", ms[call, 10], "460 KB", ms[call, 1], TENFOLD)
    work = "a round that asks, on 460 KB that only Decide has seen"
    yield ratio_row(work, ms["first"], "a whole Decide", whole, FIRST_READING)
