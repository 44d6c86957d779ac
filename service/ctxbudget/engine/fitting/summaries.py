"""Starting a summary, going on with it, and putting it off. Its job is stored at every round, so
that a twin waits for it, and a caller that comes back goes on where it stopped."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from ctxbudget.core.fitting import forms, setbacks
from ctxbudget.core.fitting.forms import Form
from ctxbudget.core.fitting.job import MOST_AT_ONCE, Call, Job, Part, Position, first_parts
from ctxbudget.core.fitting.setbacks import Prospect, Setback
from ctxbudget.core.fitting.summary_texts import DEFAULT_INSTRUCTION
from ctxbudget.core.stored.envelope import UnreadableError, unwrap, wrap
from ctxbudget.core.views.view import Origin, Serving
from ctxbudget.engine.fitting.messages import SummaryCall
from ctxbudget.engine.fitting.progress import Progress
from ctxbudget.engine.fitting.remedies import State, is_for
from ctxbudget.engine.fitting.setting import Setting
from ctxbudget.engine.fitting.summary_calls import OUTPUT_PER_SUMMARY_TOKEN, SummaryCalls
from ctxbudget.engine.fitting.version_1 import read_saved_view
from ctxbudget.engine.keys import session_keys
from ctxbudget.engine.measuring import Subject
from ctxbudget.engine.spend.claims import summary_claims
from ctxbudget.engine.spend.reserving import ALLOWED, Ruling

# A twin waits this long at most for a caller that has gone without a word.
LEASE_SECONDS = 30
# A finished summary's lease lasts until its view is stored, and a twin that has just looked for
# that view has looked again. If the view is lost, nobody waits longer than this.
FINISHED_LEASE_SECONDS = 2
# A host that has refused a form is offered the first one again after this long.
FORM_LIFETIME_SECONDS = 6 * 3600


class _WorkingForm(Struct, frozen=True, array_like=True):
    form: Form
    learned_at: float


_WORKING_FORM = Decoder(_WorkingForm)


class Asked(NamedTuple):
    progress: Progress
    calls: Sequence[SummaryCall]  # empty where the job needs none, or none is small enough
    ruling: Ruling = ALLOWED  # with a denial, the budgets have no room for its calls


class Summaries:
    def __init__(self, setting: Setting) -> None:
        self._setting, abilities = setting, setting.options.abilities
        self._caller = abilities.caller_id
        self._other_model = (
            setting.options.summary_model or setting.subject.policy.summary_model or ""
        )
        most_output = setting.subject.policy.summary_tokens * OUTPUT_PER_SUMMARY_TOKEN
        self._ladder = forms.ladder(
            abilities.streaming,
            agent_streams=setting.prompt.fields.get("stream") is True,
            has_other_model=self._other_model not in ("", setting.subject.spelling),
            has_low_limit=0 < (setting.prompt.max_output_tokens or 0) < most_output,
        )

    def stored_job(self, state: State, serving: Sequence[Serving]) -> Serving | None:
        """A summary that reaches past the cut in use: finished, under way or put off."""
        setting, replacement = self._setting, state.progress.edits.replacement
        ahead = [
            each
            for each in serving
            if each.view.job
            and each.view.covered > (replacement.keep_from if replacement else 0)
            and is_for(each.view, setting.need)
            and setting.remedies.may_cut_at(each.view.covered)
        ]
        return max(
            ahead, key=lambda each: bool(each.view.job and each.view.job.summary), default=None
        )

    def saved_job(self, state: State) -> Job | None:
        """The deepest summary among the caller's views of version 1, as a finished job."""
        setting, replacement = self._setting, state.progress.edits.replacement
        saved = (each.sealed for each in setting.options.views if each.name.startswith("v1-"))
        found = filter(None, (read_saved_view(each, setting.prompt) for each in saved))
        usable = [each for each in found if setting.remedies.may_cut_at(each.keep_from)]
        keep_from, summary = max(usable, default=(0, ""))
        if keep_from <= (replacement.keep_from if replacement else 0):
            return None
        part = Part(Position(), Position(keep_from), summary)
        return Job(keep_from, state.now.measured.verdict.cause, 1, (part,))

    def begin(self, state: State, keep_from: int, stored: Serving | None) -> Progress:
        """Takes up the stored job, unless that was put off with nothing to show."""
        progress, earlier = state.progress, stored.view.job if stored else None
        if stored and earlier and (earlier.summaries or earlier.summary or not earlier.pauses):
            return replace(progress, job=earlier, job_origin=stored.origin)
        job = Job(
            keep_from=keep_from,
            cause=state.now.measured.verdict.cause,
            summary_tokens=self._setting.remedies.chooser(state).summary_tokens(keep_from),
            parts=first_parts(progress.edits, self._setting.views.history.start, keep_from),
            pauses=earlier.pauses if earlier else 0,
        )
        return replace(progress, job=job, job_origin=_origin(progress))

    async def is_ours(self, job: Job) -> bool:
        """Takes the job's lease. A caller that cannot wait buys a summary whoever else does."""
        if not self._caller:
            return True
        if self._setting.options.abilities.summary_under_way:
            return False
        return await self._setting.views.lease(job.keep_from, self._caller, LEASE_SECONDS)

    async def ask(self, state: State, *, in_place_of: int | None = None) -> Asked:
        """The job's next calls."""
        setting, progress = self._setting, state.progress
        job = progress.job
        assert job is not None
        form = job.form if job.form in self._ladder else await self._working_form()
        assert form is not None
        subject, snapshot = state.now.subject, state.now.estimated.snapshot
        if form.other_model:
            subject = subject.for_model(self._other_model)
            snapshot = await setting.snapshot_of(subject, progress.session_id)
        calls = SummaryCalls(
            request=setting.request(),
            edits=progress.edits,
            left_out=progress.job_origin.left_out,
            form=form,
            model=self._other_model if form.other_model else "",
            instruction=subject.policy.summary_instruction or DEFAULT_INSTRUCTION,
            asks_for_usage=not subject.model.profile.streams_usage,
            at_once=MOST_AT_ONCE if setting.options.abilities.parallel else 1,
            measure=partial(setting.remedies.candidates.measure_summary_request, subject, snapshot),
        )
        planned = await setting.aside(lambda: calls.plan(job))
        ruling = await self._reserve(subject, progress, planned.calls)
        if ruling.denial:
            await setting.views.release(job.keep_from, self._caller)
            return Asked(progress, (), ruling)
        progress = replace(progress, job=planned.job, calls=planned.calls)
        if planned.calls:
            progress = await self.store(progress, in_place_of=in_place_of)
        elif planned.job.summary:
            await self._renew_lease(planned.job)
        return Asked(progress, planned.requests)

    async def take_answers(
        self, state: State, outcomes: Sequence[str | Setback]
    ) -> tuple[Progress, Prospect]:
        progress, setting = state.progress, self._setting
        assert progress.job is not None
        job, prospect = setbacks.after_round(
            progress.job,
            list(zip(progress.calls, outcomes, strict=True)),
            self._ladder,
            host_is_up=state.now.measured.facts.refused,
        )
        if job.form and job.form_was_refused and job.summaries:
            working = {self._form_address(): wrap(_WorkingForm(job.form, time.time()))}
            await setting.shelf.keep(setting.tenant, None, working)
            job = replace(job, form_was_refused=False)
        if prospect is Prospect.GO_ON:
            await self._renew_lease(job)
        return replace(progress, job=job, calls=()), prospect

    async def put_off(self, progress: Progress) -> Progress:
        """Stores the job for later, and leaves the fitting without one."""
        assert progress.job is not None
        views = self._setting.views
        job = setbacks.put_off(progress.job, len(views.history))
        progress, _ = await asyncio.gather(
            self.store(replace(progress, job=job)), views.release(job.keep_from, self._caller)
        )
        return replace(
            progress, job=None, calls=(), quiet_messages=job.retry_from - len(views.history)
        )

    async def store(self, progress: Progress, *, in_place_of: int | None = None) -> Progress:
        progress = replace(progress, revision=progress.revision + 1)
        assert progress.job is not None
        view = self._setting.view_of(progress, progress.job.keep_from, progress.job_origin)
        await self._setting.keep(progress, replace(view, job=progress.job), in_place_of)
        return progress

    async def _renew_lease(self, job: Job) -> None:
        if self._caller:
            seconds = FINISHED_LEASE_SECONDS if job.summary else LEASE_SECONDS
            await self._setting.views.lease(job.keep_from, self._caller, seconds)

    async def _reserve(self, subject: Subject, progress: Progress, calls: Sequence[Call]) -> Ruling:
        if not (calls and subject.tenant.spend.budgets):
            return ALLOWED
        keys = session_keys(subject.tenant.name, progress.session_id)
        claims = summary_claims(subject, [call.ticket for call in calls], keys)
        can_wait = bool(self._caller) and not progress.preparing
        return await self._setting.budgets.reserve_all(claims, can_wait=can_wait)

    async def _working_form(self) -> Form:
        setting = self._setting
        for stored in await setting.shelf.find(setting.tenant, [self._form_address()], most=1):
            try:
                working = unwrap(stored, _WORKING_FORM)
            except UnreadableError:
                break
            is_current = time.time() < working.learned_at + FORM_LIFETIME_SECONDS
            if is_current and working.form in self._ladder:
                return working.form
        return self._ladder[0]

    def _form_address(self) -> bytes:
        subject = self._setting.subject
        server = (subject.model.profile.host, subject.model.name, int(subject.prompt.format))
        named = ascii((server, self._other_model, self._ladder)).encode()
        return blake2b(named, digest_size=16).digest() + b"f"


def _origin(progress: Progress) -> Origin:
    """Of a new summary, which takes in the one in use and so all that that one was made from."""
    standing, earlier = progress.standing, progress.origin
    if not progress.edits.holds_summary:
        return Origin(progress.session_id, standing.proof, standing.volatile)
    unread = (index for index in standing.volatile if index >= progress.edits.covered)
    left_out = (*earlier.left_out, *unread)[: Origin.MOST_LEFT_OUT]
    return Origin(progress.session_id, standing.proof or earlier.proof, left_out, earlier.inherited)
