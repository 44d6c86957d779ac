"""A harness that obeys, with histories of its own counts, against a scripted provider."""

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import message

USER, ASSISTANT, TOOL, SYSTEM = pb.ROLE_USER, pb.ROLE_ASSISTANT, pb.ROLE_TOOL, pb.ROLE_SYSTEM
NO_NUMBERS = "Your input exceeds the context window of this model."


def exchange(name, result_tokens):
    return [message(ASSISTANT, 0, calls=[name]), message(TOOL, result_tokens, results=[name])]


def compacted(messages, plan, summary=500):
    return [*messages[: plan.summarize_from], message(USER, summary), *messages[plan.keep_from :]]


def too_long(limit, tokens):
    return f"prompt is too long: {tokens} tokens > {limit} maximum"


def window_of(agent, **fields):
    return agent.decide(1_000, **fields).budget.context_window


def chat_usage(prompt, output=10, finish="stop", **usage):
    usage = {"prompt_tokens": prompt, "completion_tokens": output, **usage}
    return pb.FORMAT_OPENAI_CHAT, {"choices": [{"finish_reason": finish}], "usage": usage}


class Harness:
    """`provider(harness, decided)` reports the call's outcome, and returns the service's answer."""

    def __init__(self, agent, provider, messages):
        self.agent, self.provider, self.messages = agent, provider, messages
        self.generation = self.compactions = self.refusals = self.steps = 0

    @property
    def tokens(self):
        return sum(each.tokens for each in self.messages)

    def run(self, growths):
        for growth in growths:
            self.call()
            self.steps += 1
            self.messages += exchange(f"call{self.steps}", growth)
        return self

    def call(self):
        for _ in range(12):
            decided = self.agent.decide(self.messages, generation=self.generation)
            assert decided.action != pb.ACTION_CANNOT_FIT, decided.explanation
            if decided.action == pb.ACTION_COMPACT:
                self.messages = compacted(self.messages, decided.plan, summary=200)
                self.generation, self.compactions = self.generation + 1, self.compactions + 1
            elif self.provider(self, decided).decide_again:
                self.refusals += 1
            else:
                return decided
        raise AssertionError("the step never ended")
