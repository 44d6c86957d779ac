"""A Chat Completions provider that counts, keeps the bill, and writes summaries with no names."""

import threading
from functools import lru_cache

from ctxbudget.pricing.tokenizers import lazy_counter
from tests.integrations.replies import Reply, chat
from tests.integrations.retention.runs import text_of

CACHED_PRICE, OUTPUT_PRICE = 0.1, 5
MAX_OUTPUT = 1_000
SUMMARY = "The agent read the code, ran the tests and noted what is left to do. " * 25
_MESSAGE_TOKENS = 4

count = lru_cache(maxsize=50_000)(lazy_counter("o200k_base"))


class Provider:
    def __init__(self, window):
        self.window, self.last = window, []
        self.bill = 0.0  # in uncached input tokens
        self.prefix_changes = self.summaries = 0
        self._cached = set()
        self._lock = threading.Lock()  # summaries come side by side

    def step(self, messages, answer=""):
        self.prefix_changes += messages[: len(self.last)] != self.last
        self.last = messages
        self._charge(messages, answer)

    def summarise(self, messages):
        self.summaries += 1
        self._charge(messages, SUMMARY)
        return SUMMARY

    def respond(self, request, answer):
        """The status and the body of the response, where the agent's own request gets `answer`."""
        messages, output = request["messages"], request.get("max_completion_tokens", 0)
        tokens = sum(map(_tokens, messages))
        if tokens + output > self.window:
            refusal = (
                f"This model's maximum context length is {self.window} tokens. However, you "
                f"requested {tokens + output} tokens ({tokens} in the messages, {output} in the "
                "completion)."
            )
            return 400, {"error": {"message": refusal, "code": "context_length_exceeded"}}
        with self._lock:
            if text_of(messages[-1]).endswith("Call no tool."):
                answer = f"<summary>{self.summarise(messages)}</summary>"
            else:
                self.step(messages, answer)
        usage = {"prompt_tokens": tokens, "completion_tokens": count(answer)}
        return 200, chat(Reply("reply", request["model"], usage, answer or "Done."), request)[0]

    def _charge(self, messages, answer):
        """A run of whole messages with which an earlier request began is cached."""
        prefix = None
        for message in messages:
            prefix = hash((prefix, message["role"], message.get("tool_call_id"), *_texts(message)))
            self.bill += _tokens(message) * (CACHED_PRICE if prefix in self._cached else 1)
            self._cached.add(prefix)
        self.bill += count(answer) * OUTPUT_PRICE


def _texts(message):
    calls = (call["function"]["arguments"] for call in message.get("tool_calls") or ())
    return message.get("content") or "", *calls


def _tokens(message):
    return sum(map(count, _texts(message))) + _MESSAGE_TOKENS
