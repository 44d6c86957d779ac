"""The next summary request of a fitting, at a size that the same model takes.

The first choice continues the agent's own conversation with one instruction, so that the provider
reads nearly all of it from its cache. Where that is too large or has failed, the history is quoted
as text, as much of it at a time as fits, each call with the summary so far.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.fitting import texts
from ctxbudget.core.fitting.continuation import Pending, Position, Progress
from ctxbudget.core.fitting.edits import Edits
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.plan import history_start
from ctxbudget.engine.results import Estimated
from ctxbudget.formats.edited_request import EditedRequest

# A model may reason before it writes, and that counts as output too.
OUTPUT_PER_SUMMARY_TOKEN = 4
# Anthropic's SDKs refuse to ask for much more without streaming.
MOST_OUTPUT = 20_000
# A summary may run this far over the length that was asked for; the rest is cut from its middle.
LONGEST_SUMMARY = 2.5
CHARACTERS_PER_TOKEN = 3.5
SIZING_TRIES = 8


class SummaryCalls(Struct):
    request: EditedRequest
    as_sent: Estimated
    entries: Sequence[PricedMessage]
    summary_tokens: int
    estimate: Callable[[bytes], Awaitable[Estimated]]
    aside: Callable[[Callable[[], Any]], Awaitable[Any]]  # runs slow work off the event loop

    async def next_call(self, progress: Progress, pending: Pending) -> tuple[bytes, Pending] | None:
        """The request, and `pending` with what it covers. None if no request is small enough."""
        policy, end = self.as_sent.request.policy, pending.replacement.keep_from
        instruction = texts.instruction_text(
            policy.summary_instruction or texts.DEFAULT_INSTRUCTION, self.summary_tokens
        )
        output = self._output(progress)
        if not progress.quoting and pending.summarized_to == Position(history_start(self.entries)):
            continuing = partial(self.request.continuing_request, progress.edits, end, instruction)
            thinking = self.as_sent.request.thinking_budget or 0
            # Another thinking budget would void the cache, so the output leaves room for this one.
            for limit in dict.fromkeys((self._output(progress, thinking), output, output // 2)):
                body = await self.aside(partial(continuing, limit))
                estimated = await self.estimate(body)
                if _excess(estimated, limit, progress) <= 1:
                    return body, _asking(pending, Position(end), estimated)

        budget = self.as_sent.assessment.budget
        room = min(budget.hard_limit, progress.largest_call or budget.hard_limit)
        characters = int(room * CHARACTERS_PER_TOKEN)
        for _ in range(SIZING_TRIES):
            transcript, reached = await self.aside(
                partial(self._quote, progress.edits, pending, characters)
            )
            text = texts.transcript_request(instruction, pending.replacement.summary, transcript)
            body = await self.aside(partial(self.request.quoting_request, text, output))
            estimated = await self.estimate(body)
            if (excess := _excess(estimated, output, progress)) <= 1:
                return body, _asking(pending, reached, estimated)
            characters = int(min(characters, len(transcript)) / excess * 0.9)
            if characters < texts.SHORTEST_TEXT:
                break
        return None

    def read(self, response: bytes) -> str:
        """The summary in a response, within its bound. Empty if it holds none."""
        # One that ran out of room is still of use if it reached about half the length asked for.
        summary = self.request.read_summary(response, shortest_cut_off=2 * self.summary_tokens)
        if not summary:
            return ""
        # Bytes follow tokens more closely than characters do, across scripts.
        most_bytes = self.summary_tokens * LONGEST_SUMMARY * CHARACTERS_PER_TOKEN
        return texts.head_and_tail(summary, int(len(summary) * most_bytes / len(summary.encode())))

    def _output(self, progress: Progress, thinking: int = 0) -> int:
        facts = self.as_sent.assessment.facts
        limits = (
            self.summary_tokens * OUTPUT_PER_SUMMARY_TOKEN + thinking * 4 // 3,
            MOST_OUTPUT,
            facts.budget.total_limit // 4,
            facts.output_cap,
            progress.largest_call and progress.largest_call // 2,
        )
        return max(16, min(limit for limit in limits if limit))

    def _quote(self, edits: Edits, pending: Pending, characters: int) -> tuple[str, Position]:
        """The next `characters` of the history as text, and where that ends."""
        parts, start = list[str](), pending.summarized_to
        for index in range(start.message, pending.replacement.keep_from):
            if self.entries[index].superseded:
                continue
            skipped = start.character if index == start.message else 0
            text = texts.transcript_of(self.request.message(index, edits))[skipped:]
            if len(text) > characters:
                # A message is split only where it is too large for a call of its own.
                if not parts:
                    return text[:characters], Position(index, skipped + characters)
                return "".join(parts), Position(index)
            parts.append(text)
            characters -= len(text)
        return "".join(parts), Position(pending.replacement.keep_from)


def _excess(estimated: Estimated, output: int, progress: Progress) -> float:
    """The request's size over the tightest limit: above 1, it does not fit."""
    budget, totals = estimated.assessment.budget, estimated.priced.totals
    tokens = estimated.assessment.measurement.upper_bound
    sizes = (
        (tokens, max(1, min(budget.hard_limit, budget.total_limit - output))),
        (tokens, progress.largest_call),
        (tokens, budget.summary_limit),
        (totals.body_bytes, budget.max_body_bytes),
        (totals.images, budget.max_images),
    )
    return max(size / limit for size, limit in sizes if limit)


def _asking(pending: Pending, reached: Position, estimated: Estimated) -> Pending:
    assessment = estimated.assessment
    return replace(
        pending,
        asked_to=reached,
        asked_tokens=assessment.measurement.tokens,
        ticket=assessment.ticket,
    )
