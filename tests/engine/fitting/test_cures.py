"""Fit and RecordUsage together, as a client drives them: each step has at most five sends."""

import json
import uuid

import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.rounds import fit
from tests.store.outages import OUTAGES
from tests.support.agent import Agent
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica
from tests.support.steps import NO_NUMBERS, chat_usage, too_long

GATEWAY = "Error from provider (Console): Upstream request failed"


def request_of(steps, task="Read the log.", **settings):
    """About 1,000 tokens a step."""
    messages = [{"role": "user", "content": task}]
    for step in range(steps):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "f", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        result = f"Day {step}: a ship came in with the tide. " * 84
        messages.append({"role": "tool", "tool_call_id": f"c{step}", "content": result})
    return {"messages": messages, **settings}


class Conversation:
    """It is fitted on the first replica and reported on the last. Our counts are the provider's."""

    def __init__(self, *replicas, **fields):
        fields = {"model": "gpt-4o", "host": f"{uuid.uuid4().hex}.test", **fields}
        self.fitter = Agent(replicas[0], **fields)
        self.reporter = Agent(replicas[-1], **fields, session_id=self.fitter.session_id)
        self.carried = {}

    def step(self, request, provider):
        """The sizes that were sent. `provider` gives an error, a response, or None for success."""
        sent = []
        while len(sent) < 5:
            reply = fit(self.fitter, Format.OPENAI_CHAT, request, **self.carried).reply
            self.carried |= {"views": reply.views, "generation": reply.generation}
            sent.append(reply.decision.measurement.tokens)
            answer = provider(sent[-1], json.loads(reply.body))
            if answer is None:
                return sent
            if isinstance(answer, str):
                lesson = self.carried.get("lesson", b"")
                recorded = self.reporter.record_error(reply.decision, answer, lesson=lesson)
            else:
                recorded = self.reporter.record_response(reply.decision, *answer)
            self.carried["lesson"] = recorded.lesson
            if not recorded.decide_again:
                return sent
        raise AssertionError(f"not cured: {sent}")


def refusing_above(limit, error):
    return lambda tokens, _: error if tokens > limit else None


@pytest.fixture
def conversation(replicas):
    return lambda **fields: Conversation(*replicas, key="acme-key", **fields)


def test_an_overflow_is_cured_across_two_replicas_while_redis_is_away():
    with (
        RedisServer() as redis,
        Replica(redis_url=redis.url) as first,
        Replica(redis_url=redis.url) as second,
    ):
        for outage in ("stopped", "frozen", "full"):
            with OUTAGES[outage](redis):
                for error in (too_long(30_000, 40_000), NO_NUMBERS, GATEWAY):
                    provider = refusing_above(30_000, error)
                    sent = Conversation(first, second).step(request_of(40), provider)
                    assert sent[0] > 30_000 >= sent[-1], (outage, error)


def test_the_history_is_whole_again_once_a_smaller_request_has_failed_too(conversation):
    agent = conversation()
    *whole, smaller = agent.step(request_of(40), refusing_above(0, GATEWAY))
    assert whole == [whole[0]] * 3 and smaller <= whole[0] // 2
    assert agent.step(request_of(40), refusing_above(0, GATEWAY)) == whole[:1]


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 2_000}, {"max_tokens": 8_000}])
def test_room_is_made_for_an_answer_that_the_window_cut_off(conversation, settings):
    def provider(tokens, body):
        output = min(window - tokens, body.get("max_tokens", window))
        return chat_usage(tokens, output, "length") if output < 1_900 else None

    request = request_of(14, **settings)
    window = conversation().step(request, lambda *_: None)[0] + 1_800
    sent = conversation(context_window=window).step(request, provider)
    assert len(sent) <= 2 and sent[-1] <= window - 1_900


def test_conversations_that_open_alike_are_one_witness(conversation):
    def window_after(task):
        agent = conversation(host=host)
        agent.step(request_of(12, task), refusing_above(8_192, too_long(8_192, 12_000)))
        return conversation(host=host).fitter.decide(100).budget.window_source

    host = f"{uuid.uuid4().hex}.test"
    learned = [window_after(task) == pb.WINDOW_SOURCE_LEARNED for task in ("A.", "A.", "B.")]
    assert learned == [False, False, True]
