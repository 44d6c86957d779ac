"""A strict provider that plays a script, keeps the bill and notes any loss.

Every passage of a script has a mark, and so has every summary that the provider writes. A summary
*covers* the marks that its writer was shown. A passage is lost when a request holds neither its
mark nor that of a summary which covers it, so a summary that was never used covers nothing.
"""

import json
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from tokenizers import Tokenizer

from tests.integrations.replies import Reply, server_sent
from tests.integrations.survival.apis import Chat
from tests.integrations.survival.scripts import MARK, step_of
from tests.support.llama_model import tokenizer_folder

DONE = "The work is done."
CACHED_PRICE, OUTPUT_PRICE = 0.1, 5
SUMMARY_TOKENS = 400
# A result above this share of the window may lose its middle unseen.
OVERSIZED_SHARE = 1 / 3

_SUMMARY_SENTENCE = "The agent read the code, ran the tests and noted what is left to do. "
_NO_NUMBERS = "Your input exceeds the context window of this model. Please adjust your input."
_NUMBERS = (
    "This model's maximum context length is {window} tokens. However, you requested {total} tokens "
    "({input} in the messages, {output} in the completion). Please reduce the length of the "
    "messages or completion."
)


@cache
def _tokenizer():
    return Tokenizer.from_file(str(tokenizer_folder() / "tokenizer.json"))


@lru_cache(maxsize=20_000)
def count(text):
    return len(_tokenizer().encode(text))


@dataclass
class Outcome:
    finished: bool = False
    cause_of_death: str = ""
    requests: int = 0  # the agent's own, accepted
    without_task: int = 0
    refusals: int = 0
    prefix_changes: int = 0  # requests that did not begin with the one before
    summary_calls: int = 0  # refused ones too
    summaries: int = 0  # the calls that were given a good one
    summaries_unused: int = 0
    summary_input: int = 0
    summary_input_cached: int = 0
    dropped: int = 0  # marks that left the window, the middles of oversized results aside
    dropped_unseen: int = 0  # marks that were then, or later, left with no summary to cover them
    bill: float = 0  # in uncached input tokens


class RefusedError(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


class Call(NamedTuple):
    request: dict
    streamed: bool
    step: int | None  # which the agent asks for. Any other request is taken as for a summary
    pieces: list[str]  # the prompt, by message
    tokens: int
    limit: int | None


class ScriptedProvider:
    """A plain host. Subclasses are unkind in `check`, `settings_shown`, `summary` or `wait`."""

    api = Chat()

    def __init__(self, script):
        self.outcome, self.script = Outcome(), script
        self.step = 0  # the latest that was asked for
        self.known = set()  # the marks that the latest request held or covered
        self._lock = threading.Lock()
        self._passing_overflow_at = script.passing_overflow_at
        self._cached_prefixes, self._last_pieces = set(), []
        self._in_window, self._covers, self._used = set(), {}, set()

    def answer(self, _, request):
        call = self._read(request)
        try:
            with self._lock:
                reply = self._reply(call)
        except RefusedError as refusal:
            self.outcome.refusals += 1
            error = {"message": str(refusal), "type": "invalid_request_error"}
            return refusal.status, "application/json", json.dumps({"error": error})
        self.wait(call)
        whole, events = self.api.written(reply, request)
        if call.streamed:
            return 200, "text/event-stream", server_sent(events)
        return 200, "application/json", json.dumps(whole)

    def check(self, call):
        """Raise RefusedError for a request that this host does not take."""

    def settings_shown(self, request):
        return [request.get(key, "") for key in self.api.settings_shown]

    def wait(self, call):
        """Take the time that the model takes."""

    def summary(self, call):
        """A good one, in the frame that the instruction asks for, if it asks for one."""
        self.outcome.summaries += 1
        label = f"s{self.outcome.summaries}"
        self._covers[f"[#{label}]"] = self._held_or_covered("".join(call.pieces))
        length = min(SUMMARY_TOKENS, call.tokens // 4, call.limit or SUMMARY_TOKENS)
        text = f"[#{label}] " + _SUMMARY_SENTENCE * max(1, length // count(_SUMMARY_SENTENCE))
        if "</summary>" in call.pieces[-1]:
            text = f"<summary>\n{text}\n</summary>"
        return Reply(label, "", {}, text)

    def _read(self, request):
        api, messages = self.api, request[self.api.history_key]
        pieces = [*map(json.dumps, self.settings_shown(request)), *map(api.rendered, messages)]
        step = None
        if api.ends_with_result(messages[-1]):
            step = step_of(MARK.findall(pieces[-1])[-1]) + 1
        elif pieces[-1] == api.rendered(api.opening(self.script, "")[api.history_key][-1]):
            step = 0
        streamed = bool(request.get("stream"))
        tokens = sum(map(count, pieces))
        return Call(request, streamed, step, pieces, tokens, api.output_limit(request))

    def _reply(self, call):
        self.outcome.summary_calls += call.step is None
        if fault := self.api.fault_of_order(call.request[self.api.history_key]):
            raise RefusedError(fault)
        self.check(call)
        self._check_size(call)
        reply = self.summary(call) if call.step is None else self._next_step(call)
        cached = self._use_cache(call.pieces)
        output = count(reply.text + json.dumps(reply.arguments or "")) + reply.reasoning_tokens
        self.outcome.bill += call.tokens - cached + cached * CACHED_PRICE + output * OUTPUT_PRICE
        self.outcome.summaries_unused = len(self._covers.keys() - self._used)
        if call.step is None:
            self.outcome.summary_input += call.tokens
            self.outcome.summary_input_cached += cached
        usage = self.api.usage(call.tokens, cached, output)
        return reply._replace(model=call.request.get("model", ""), usage=usage)

    def _check_size(self, call):
        if call.step is not None and call.step == self._passing_overflow_at:
            self._passing_overflow_at = None
            raise RefusedError("Context size has been exceeded.")
        window, output = self.script.window, call.limit or 0
        if (total := call.tokens + output) > window:
            wording = _NUMBERS if self.script.errors_have_numbers else _NO_NUMBERS
            numbers = {"window": window, "input": call.tokens, "output": output, "total": total}
            raise RefusedError(wording.format(**numbers))

    def _next_step(self, call):
        outcome, prompt, self.step = self.outcome, "".join(call.pieces), call.step
        outcome.requests += 1
        outcome.without_task += self.script.task not in prompt
        outcome.prefix_changes += call.pieces[: len(self._last_pieces)] != self._last_pieces
        # A summary may go, as long as the passages that it covered are covered again.
        present = set(MARK.findall(prompt)) - self._covers.keys()
        passages = (self._in_window | self.known) - self._covers.keys()
        self.known = self._held_or_covered(prompt)
        outcome.dropped += len(self._in_window - present)
        outcome.dropped_unseen += len(passages - self.known)
        self._in_window, self._last_pieces = present, call.pieces
        self._used |= self.known
        if call.step == len(self.script.steps):
            return Reply("end", "", {}, DONE)

        step = self.script.steps[call.step]
        marks = MARK.findall(step.result)
        if count(step.result) > self.script.window * OVERSIZED_SHARE:
            marks = [marks[0], marks[-1]]
        self._in_window |= {*MARK.findall(step.text), *marks}
        arguments = {"step": step.number, "command": step.command}
        return Reply(step.id, "", {}, step.text, arguments, tool="shell")

    def _held_or_covered(self, prompt):
        marks = set(MARK.findall(prompt))
        return marks.union(*(self._covers.get(mark, ()) for mark in marks))

    def _use_cache(self, pieces):
        """The tokens of the longest run of whole messages that an earlier request began with."""
        prefix, cached = None, 0
        for piece in pieces:
            prefix = hash((prefix, piece))
            cached += count(piece) if prefix in self._cached_prefixes else 0
            self._cached_prefixes.add(prefix)
        return cached
