"""The next summary requests of a job, each of a size that its model takes.

The first choice continues the agent's own conversation with one instruction, so that the provider
reads nearly all of it from its cache. Otherwise the history is quoted. What does not fit one call
is read in parts, the newest first, and their summaries are then merged.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting import summary_texts
from ctxbudget.core.fitting.edits import Edits, MessageEdit
from ctxbudget.core.fitting.forms import Form, Shape
from ctxbudget.core.fitting.job import (
    MAX_READING_CALLS,
    Call,
    Job,
    Part,
    Position,
    first_parts,
    without_parts,
)
from ctxbudget.core.fitting.shortening import SHORTEST_TEXT
from ctxbudget.core.stored.state import Source
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.core.verdicts.plan import history_start
from ctxbudget.core.views.comparing import CONTEXT
from ctxbudget.engine.fitting.messages import SummaryCall
from ctxbudget.engine.results import Estimated
from ctxbudget.formats.edited_request import Draft, EditedRequest
from ctxbudget.formats.summary_requests import Asking, continuing_request, quoting_request
from ctxbudget.pricing.effort import checkpoint

# The output that a summary needs, for each token that it is asked to have.
OUTPUT_PER_SUMMARY_TOKEN = 2
# Once an answer has run out of room, the model is taken to reason, and gets this many times more.
MORE_OUTPUT = 8
# Anthropic's SDKs refuse to ask for much more without streaming.
MOST_UNSTREAMED_OUTPUT = 20_000
# A system prompt that takes more than this share of a call is not sent with every part.
SYSTEM_PROMPT_SHARE = 1 / 8
# The provider has counted the agent's own messages, and a refusal costs less than quoting them
# uncached, so their count is trusted to within this.
CONTINUING_MARGIN = 1.05
SIZING_TRIES = 8


class _Sized(NamedTuple):
    draft: Draft
    estimated: Estimated
    tokens: int  # with an allowance for our error
    excess: float  # its size over the tightest limit: above 1, it does not fit


class Planned(NamedTuple):
    job: Job  # with its parts split as the calls take them
    calls: tuple[Call, ...]
    requests: list[SummaryCall]


class SummaryCalls(Struct, kw_only=True):
    request: EditedRequest
    edits: Edits
    left_out: Sequence[int]  # the parts that keep changing
    form: Form
    model: str  # where it is not the agent's
    instruction: str
    asks_for_usage: bool
    at_once: int
    measure: Callable[[Draft, bool], Estimated]  # it is told whether it quotes its history

    def plan(self, job: Job) -> Planned:
        """It has no calls where none is small enough."""
        return _Planning(self, job).run()


class _Planning:
    def __init__(self, given: SummaryCalls, job: Job) -> None:
        self._given, self._job, self._request = given, job, given.request
        self._own_limit = given.request.prompt.max_output_tokens if given.form.own_limit else None
        length = min(job.summary_tokens, (self._own_limit or MAX_TOKENS) * 3 // 4)
        self._instruction = summary_texts.instruction_text(given.instruction, length)
        self._transcripts: dict[int, list[tuple[str, str]]] = {}
        # A request with nothing in it shows the model's limits, and what the system prompt costs.
        bare = Asking(given.form, given.model, None, given.asks_for_usage)
        empty = given.measure(quoting_request(self._request, self._instruction, bare), True)
        self._budget, self._output_cap = empty.assessment.budget, empty.assessment.facts.output_cap
        self._room = min(self._budget.hard_limit, job.largest_call or self._budget.hard_limit)
        keeps_system = (
            given.form.shape is not Shape.PLAIN
            and CONTEXT not in given.left_out
            and empty.assessment.breakdown.system <= self._room * SYSTEM_PROMPT_SHARE
        )
        self._asking = bare._replace(keeps_system_prompt=keeps_system)

    def run(self) -> Planned:
        job = self._job
        if job.summaries >= MAX_READING_CALLS:
            job = without_parts(job, [n for n, part in enumerate(job.parts) if not part.summary])
        if job.summary:
            return Planned(job, (), [])
        if whole := self._continuing() or self._quoting_all(job.parts):
            return self._planned(job, [(0, len(job.parts), whole)])
        if all(part.summary for part in job.parts):
            return self._planned(job, self._merging(job.parts))
        return self._reading(job)

    def _continuing(self) -> _Sized | None:
        given, job = self._given, self._job
        start, replacement = history_start(self._request.entries), given.edits.replacement
        # The agent's own messages must show all that the summary is to cover, and nothing else.
        hidden = any(edit.blanked for edit in given.edits.messages.values())
        if given.form.shape is not Shape.CONTINUING or given.left_out or hidden:
            return None
        if (replacement and replacement.gaps) or job.parts != first_parts(
            given.edits, start, job.keep_from
        ):
            return None
        if self._has_more_text_than(job.parts, 8 * self._room):
            return None

        def sized(output: int) -> _Sized:
            asking = self._asking_for(output)
            draft = continuing_request(
                self._request, given.edits, job.keep_from, self._instruction, asking
            )
            return self._sized(draft, output, quoted=False)

        # Another thinking budget would void the cache, so the output must leave room for this one.
        thinking = self._request.prompt.thinking_budget or 0
        least = max(job.summary_tokens + thinking, thinking * 4 // 3 + 1)
        wanted = self._wanted_output(least + job.summary_tokens)
        first = sized(wanted)
        if first.excess <= 1:
            return first
        free = self._budget.total_limit - first.tokens
        lower = sized(free) if least <= free < wanted else None
        return lower if lower and lower.excess <= 1 else None

    def _quoting_all(self, parts: Sequence[Part]) -> _Sized | None:
        most = int(self._room * summary_texts.CHARACTERS_PER_TOKEN * 2)
        if self._has_more_text_than(parts, most):
            return None
        sized = self._quoting(parts)
        return sized if sized.excess <= 1 else None

    def _reading(self, job: Job) -> Planned:
        """For each call of a round, splits off as much of the newest unread text as it takes."""
        most_calls = min(
            self._given.at_once, job.at_once, max(1, MAX_READING_CALLS - job.summaries)
        )
        earlier, later = list(job.parts), list[tuple[Part, _Sized | None]]()
        characters = int(self._room * summary_texts.CHARACTERS_PER_TOKEN)
        while earlier and sum(sized is not None for _, sized in later) < most_calls:
            part = earlier.pop()
            if part.summary:
                later.insert(0, (part, None))
                continue
            for _ in range(SIZING_TRIES):
                newest, length = self._newest(part, characters)
                if (sized := self._quoting([newest])).excess <= 1:
                    break
                characters = int(min(characters, length) / sized.excess * 0.9)
            if sized.excess > 1 or characters < SHORTEST_TEXT:
                return Planned(job, (), [])
            later.insert(0, (newest, sized))
            if newest.start > part.start:
                earlier.append(Part(part.start, newest.start))
        runs = [(n, n + 1, sized) for n, (_, sized) in enumerate(later, len(earlier)) if sized]
        return self._planned(replace(job, parts=(*earlier, *(part for part, _ in later))), runs)

    def _merging(self, parts: Sequence[Part]) -> list[tuple[int, int, _Sized]]:
        """Runs of summaries, each as long as one call takes."""
        runs: list[tuple[int, int, _Sized]] = []
        first = 0
        while first < len(parts) - 1 and len(runs) < min(self._given.at_once, self._job.at_once):
            end = len(parts)
            while (sized := self._quoting(parts[first:end])).excess > 1 and end > first + 2:
                end = first + max(2, min(end - first - 1, int((end - first) / sized.excess)))
            if sized.excess > 1:
                break
            runs.append((first, end, sized))
            first = end
        return runs

    def _planned(self, job: Job, runs: list[tuple[int, int, _Sized]]) -> Planned:
        given, calls = self._given, []
        for first, end, sized in runs:
            assessment, model = sized.estimated.assessment, sized.estimated.request.spelling
            calls.append(Call(first, end, assessment.measurement.tokens, assessment.ticket, model))
        bodies = (sized.draft.body() for *_, sized in runs)
        requests = [SummaryCall(body, given.form.streamed, given.model) for body in bodies]
        return Planned(
            replace(job, form=given.form, calls=job.calls + len(runs)), tuple(calls), requests
        )

    def _quoting(self, parts: Sequence[Part]) -> _Sized:
        sections = (summary_texts.quoted(*said) for part in parts for said in self._said_in(part))
        text = summary_texts.quoting_text(self._instruction, sections)
        share = 2 if self._job.more_output else 4
        wanted = self._wanted_output(self._job.summary_tokens * OUTPUT_PER_SUMMARY_TOKEN)
        output = min(wanted, self._budget.total_limit // share)
        return self._sized(
            quoting_request(self._request, text, self._asking_for(output)), output, quoted=True
        )

    def _wanted_output(self, least: int) -> int:
        if self._own_limit:
            return self._own_limit
        wanted = max(least, self._request.prompt.max_output_tokens or 0)
        if self._job.more_output:
            wanted *= MORE_OUTPUT
        if not self._given.form.streamed:
            wanted = min(wanted, max(least, MOST_UNSTREAMED_OUTPUT))
        largest = self._job.largest_call
        return max(16, min(wanted, self._output_cap or wanted, largest // 2 if largest else wanted))

    def _asking_for(self, output: int) -> Asking:
        """An agent that sets no limit shows that the host needs none, and may take none."""
        own = self._request.prompt.max_output_tokens
        sets_one = own is not None or self._job.more_output
        return self._asking._replace(output=output if sets_one and output != own else None)

    def _sized(self, draft: Draft, output: int, *, quoted: bool) -> _Sized:
        estimated, budget = self._given.measure(draft, quoted), self._budget
        totals, measurement = estimated.priced.totals, estimated.assessment.measurement
        tokens = measurement.upper_bound
        if not quoted and measurement.source is not Source.ESTIMATED:
            tokens = min(tokens, int(measurement.tokens * CONTINUING_MARGIN))
        sizes = (
            (tokens, max(1, min(self._room, budget.total_limit - output))),
            (tokens, budget.summary_limit),
            (totals.body_bytes, budget.max_body_bytes),
            (totals.images, budget.max_images),
        )
        return _Sized(draft, estimated, tokens, max(size / limit for size, limit in sizes if limit))

    def _has_more_text_than(self, parts: Sequence[Part], characters: int) -> bool:
        """It spares the pricing of a request that is far too large."""
        entries = self._request.entries
        most_sizes = (
            len(part.summary) or sum(entries[index].size_bytes for index in range(*part.span))
            for part in parts
        )
        if sum(most_sizes) <= characters:
            return False
        lengths = (len(text) for part in parts for _, text in self._said_in(part))
        return any(count > characters for count in accumulate(lengths))

    def _newest(self, part: Part, characters: int) -> tuple[Part, int]:
        """The end of an unread part, and its length. Only a message too large alone is split."""
        start, length = part.end, 0
        for index in reversed(range(*part.span)):
            first, end = self._bounds(part, index)
            if length + end - first > characters:
                if length < characters // 4:
                    return Part(Position(index, end - characters + length), part.end), characters
                break
            start, length = Position(index, first), length + end - first
        return Part(start, part.end), length

    def _said_in(self, part: Part) -> Iterator[tuple[str, str]]:
        if part.summary:
            yield "summary of earlier messages", part.summary
            return
        for index in range(*part.span):
            first, end = self._bounds(part, index)
            for speaker, text in self._transcript(index):
                if piece := text[max(0, first) : max(0, end)]:
                    yield speaker, piece
                first, end = first - len(text), end - len(text)

    def _bounds(self, part: Part, index: int) -> tuple[int, int]:
        """The characters of this message's transcript that are in the part."""
        length = sum(len(text) for _, text in self._transcript(index))
        first = part.start.character if index == part.start.message else 0
        end = part.end.character if index == part.end.message else length
        return min(first, length), min(end, length)

    def _transcript(self, index: int) -> list[tuple[str, str]]:
        if index not in self._transcripts:
            checkpoint()
            said: list[tuple[str, str]] = []
            entry = self._request.entries[index]
            is_context = entry.role is Role.SYSTEM and CONTEXT in self._given.left_out
            if not (entry.superseded or index in self._given.left_out or is_context):
                # A result that was blanked is read in full. One too large to send is not.
                edit = MessageEdit(longest_result=self._given.edits.of(index).longest_result)
                said = summary_texts.transcript_of(self._request.message(index, edit))
            self._transcripts[index] = said
        return self._transcripts[index]
