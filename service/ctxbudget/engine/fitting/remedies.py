"""Choosing a view to start from, and applying remedies one by one. Nothing here waits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.fitting.choices import Chooser, Terms, just_sent
from ctxbudget.core.fitting.edits import Edits, Remedy, RemedyKind, Step, with_remedy
from ctxbudget.core.fitting.job import Job
from ctxbudget.core.fitting.measured import needs_room
from ctxbudget.core.fitting.passages import held_for_a_message, room_left
from ctxbudget.core.fitting.summary_texts import with_earlier
from ctxbudget.core.priced import Notice, opens_tail
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.core.verdicts.answers import Cause, Verdict
from ctxbudget.core.verdicts.plan import history_start
from ctxbudget.core.verdicts.sending import input_limit
from ctxbudget.core.views.comparing import CONTEXT
from ctxbudget.core.views.view import Need, Serving, View
from ctxbudget.engine.fitting.candidates import Candidate, Candidates
from ctxbudget.engine.fitting.memory import Memory
from ctxbudget.engine.fitting.progress import Progress
from ctxbudget.formats.edited_request import EditedRequest

# Far more than any request needs; it bounds the work of one call.
MAX_STEPS = 24
# A view that was made for another model serves one whose limit is at most this many times as high.
LARGER_MODEL = 1.5


class State(NamedTuple):
    """A fitting, and the request under its edits."""

    progress: Progress
    now: Candidate


class Advanced(NamedTuple):
    state: State
    cut_at: int | None = None  # the next remedy is a summary of the history before this
    hopeless: Verdict | None = None


def need_of(whole: Candidate) -> Need:
    facts = whole.measured.facts
    limits = (
        input_limit(facts),
        facts.budget.max_body_bytes or MAX_TOKENS,
        facts.budget.max_images or MAX_TOKENS,
    )
    return Need(whole.subject.model.name, limits, facts.measurement.local)


def is_for(view: View, need: Need) -> bool:
    """Whether this model may be given the view. A much larger one deserves more of the history."""
    return view.need.model == need.model or need.limits[0] <= view.need.limits[0] * LARGER_MODEL


class Remedies(Struct):
    candidates: Candidates
    request: Callable[[], EditedRequest]
    memory: Memory
    terms: Terms
    checks_thinking_prefix: bool
    observing: bool

    def start(self, state: State, need: Need, serving: Sequence[Serving]) -> State:
        """The request under the shallowest view with which it fits, or else under the deepest."""
        views = [each for each in serving if each.view.job is None]
        views = [
            each for each in views if is_for(each.view, need) and self._leaves_whole(each.view)
        ]
        # What made a view necessary is not always seen in a count, as with a part that was refused.
        needed = [place for place, each in enumerate(views) if is_still_needed(each, need)]
        for place, served in enumerate(views[max(needed, default=0) :]):
            if (needed and place == 0) or needs_room(state.now.measured) or self._is_crowded(state):
                state = self.measured(_under(state.progress, served))
        return state

    def measured(self, progress: Progress) -> State:
        edits, generation = progress.edits, progress.generation
        return State(
            progress, self.candidates.measure(edits, generation, compacted=progress.compacted)
        )

    def advance(self, state: State) -> Advanced:
        """Applies every remedy that needs no model, until the request fits or a summary is next."""
        blanked = False
        for _ in range(MAX_STEPS):
            if not (needs_room(state.now.measured) or blanked or self._is_crowded(state)):
                break
            chooser = self.chooser(state)
            if hopeless := chooser.hopeless():
                return Advanced(state, hopeless=hopeless)
            if blanked and not needs_room(state.now.measured):
                step = chooser.after_blanking()
            else:
                step = chooser.next_step()
            if step is None:
                break
            if step.kind is RemedyKind.SUMMARIZED and not self.observing:
                return Advanced(state, cut_at=step.edits.covered)
            blanked = step.kind is RemedyKind.RESULTS_BLANKED
            state = self.take(state, step, state.now.measured.verdict.cause)
        return Advanced(state)

    def conclude(self, state: State, job: Job) -> State:
        """Puts a finished summary in."""
        progress, gaps = state.progress, job.gaps
        chooser, earlier = self.chooser(state), progress.edits.replacement
        most = chooser.summary_tokens(job.keep_from)
        summary = with_earlier(job.summary, earlier.summary if earlier else "", most)
        edits = chooser.replacing(job.keep_from, summary, gaps)
        start = history_start(self.request().entries)
        left_out = sum(end - first for first, end in gaps)
        progress = replace(progress, job=None, calls=(), origin=progress.job_origin)
        if left_out:
            dropped = Remedy(RemedyKind.TURNS_DROPPED, job.cause, 0, left_out)
            notice = Notice(
                "SUMMARY_INCOMPLETE",
                f"{left_out:,} old messages are in no summary yet, as the history was too long for "
                "one go or the model would not read them. The next summary takes them in.",
            )
            progress = replace(
                progress,
                remedies=with_remedy(progress.remedies, dropped),
                notices=(*progress.notices, notice)[-4:],
            )
        step = Step(RemedyKind.SUMMARIZED, edits, job.keep_from - start - left_out)
        cause = state.now.measured.verdict.cause
        return self.take(State(progress, state.now), step, cause)

    def chooser(self, state: State) -> Chooser:
        progress = state.progress
        left_out = (*progress.origin.left_out, *progress.job_origin.left_out)
        volatile = {*progress.standing.volatile, *left_out} - {CONTEXT}
        terms = replace(
            self.terms,
            may_summarize=self.terms.may_summarize and progress.no_summaries is None,
            volatile=sorted(volatile),
        )
        return Chooser(state.now.measured, self.request(), self.memory, terms)

    def may_cut_at(self, keep_from: int) -> bool:
        """Whether a cut that was chosen for an earlier request is valid in this one."""
        entries = self.request().entries
        if not 0 < keep_from <= min(just_sent(entries), default=len(entries)):
            return False
        return keep_from == len(entries) or opens_tail(entries[keep_from - 1], entries[keep_from])

    def held_free(self, state: State) -> int:
        """The tokens below the limit that are kept for the passages of typed messages."""
        if state.progress.edits.replacement is None or not self.memory.reminds():
            return 0
        return held_for_a_message(state.now.measured.facts, self.terms.policy)

    def _is_crowded(self, state: State) -> bool:
        """Whether to cut for the sake of passages. Once summaries have failed, that is not done."""
        progress = state.progress
        if progress.compacted or progress.no_summaries:
            return False
        too_little = room_left(state.now.measured.facts) < self.held_free(state)
        return too_little and not self.memory.is_answered(progress.edits)

    def _leaves_whole(self, view: View) -> bool:
        """After a step back, what the view has edited may be what the user has just sent."""
        if view.edits.replacement and not self.may_cut_at(view.covered):
            return False
        latest = [] if self.terms.shortens_user_messages else just_sent(self.request().entries)
        return not any(view.edits.of(index).remedies - {RemedyKind.RECALLED} for index in latest)

    def take(self, state: State, step: Step, cause: Cause) -> State:
        progress, before = state
        edits = self.request().after_change(
            progress.edits, step.edits, checks_prefix=self.checks_thinking_prefix
        )
        cuts = edits.replacement != progress.edits.replacement and not progress.compacted
        progress = replace(
            progress,
            edits=edits,
            changed=True,
            compacted=progress.compacted or cuts,
            generation=min(progress.generation + cuts, 2**64 - 1),
        )
        after = self.measured(progress).now
        freed = before.measured.facts.measurement.tokens - after.measured.facts.measurement.tokens
        stripped = after.rendered.stripped if after.rendered else 0
        remedies = progress.remedies
        if step.kind is not RemedyKind.THINKING_STRIPPED:
            remedies = with_remedy(remedies, Remedy(step.kind, cause, max(0, freed), step.messages))
        is_a_cut = step.kind in (RemedyKind.SUMMARIZED, RemedyKind.TURNS_DROPPED)
        if is_a_cut and (count := _requests_shortened(edits)):
            remedies = with_remedy(remedies, Remedy(RemedyKind.SHORTENED, cause, 0, count))
        if stripped and _stripped(edits) - _stripped(state.progress.edits):
            remedies = with_remedy(
                remedies, Remedy(RemedyKind.THINKING_STRIPPED, cause, 0, stripped)
            )
        return State(replace(progress, remedies=remedies), after)


def is_still_needed(served: Serving, need: Need) -> bool:
    """The history has only grown since the view was made, and no limit has risen."""
    made_for = served.view.need
    return (
        made_for.model == need.model
        and all(now <= then for now, then in zip(need.limits, made_for.limits, strict=True))
        and need.local >= made_for.local
    )


def _under(progress: Progress, served: Serving) -> Progress:
    view = served.view
    return replace(
        progress,
        edits=view.edits,
        remedies=tuple(replace(each, reused=True) for each in view.remedies),
        origin=served.origin,
    )


def _requests_shortened(edits: Edits) -> int:
    """How many messages of the request under way the note holds only a part of."""
    note = edits.replacement
    under_way = note.pinned[len(note.pinned) - note.under_way :] if note else ()
    return sum(edits.of(index).longest_text is not None for index in under_way)


def _stripped(edits: Edits) -> set[int]:
    return {index for index, edit in edits.messages.items() if edit.without_thinking}
