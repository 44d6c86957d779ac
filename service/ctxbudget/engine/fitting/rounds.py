"""One call of Fit: find what is known, apply remedies, and either ask for a summary or answer."""

import asyncio
import zlib
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting.measured import worth_sending
from ctxbudget.core.fitting.passages import room_left
from ctxbudget.core.fitting.setbacks import LONGEST_PAUSE, Prospect, Setback
from ctxbudget.core.priced import Notice, PricedMessage
from ctxbudget.core.stored.ticket import Outlook
from ctxbudget.core.verdicts.answers import Cause
from ctxbudget.core.verdicts.sending import is_summary_due
from ctxbudget.core.views.comparing import CONTEXT
from ctxbudget.core.views.history import History, Kind
from ctxbudget.core.views.sealing import Lock
from ctxbudget.core.views.trail import Standing
from ctxbudget.core.views.view import Origin
from ctxbudget.engine.deciding import Decider
from ctxbudget.engine.events import Events, ViewUse
from ctxbudget.engine.fitting.answers import Answers
from ctxbudget.engine.fitting.ending import Ending
from ctxbudget.engine.fitting.messages import FitOptions, FitStatus, Fitted, Naming
from ctxbudget.engine.fitting.progress import (
    Progress,
    as_continuation,
    open_continuation,
    request_lock,
)
from ctxbudget.engine.fitting.remedies import State, is_still_needed
from ctxbudget.engine.fitting.setting import Setting
from ctxbudget.engine.fitting.summaries import Asked, Summaries
from ctxbudget.engine.fitting.views import Known
from ctxbudget.engine.keys import check_id, check_labels, session_keys
from ctxbudget.engine.queries import ProviderRequest, Query
from ctxbudget.engine.results import SummaryCost
from ctxbudget.engine.shelf import Shelf
from ctxbudget.formats.digests import Digester
from ctxbudget.recall.history import SkimCache
from ctxbudget.tenants import Tenant

MAX_HELD_VIEWS = 24
MAX_CALLER_ID_BYTES = 64
# A fitting needs a second summary only where the first fell short. This bounds one call's work.
MAX_SUMMARIES = 4
WAIT_MS = 200
# Where nothing was worth cutting or preparing, the next look waits for this many messages.
QUIET_MESSAGES = 2

SUMMARY_PUT_OFF = Notice(
    "SUMMARY_FAILED", "The summary call failed for a reason that may pass, so no history was cut."
)
SUMMARIES_GAVE_OUT = Notice(
    "SUMMARY_FAILED",
    "The summary calls kept failing, so the oldest history was blanked or dropped. The next "
    "summary that works takes it in.",
)


class Fitter(Struct):
    decider: Decider
    answers: Answers
    shelf: Shelf
    digester: Digester
    skims: SkimCache
    events: Events

    async def fit(self, tenant: Tenant, query: Query, options: FitOptions | None = None) -> Fitted:
        """Give the request to send for a whole history, or ask for the summary that this takes.

        After SUMMARY_NEEDED, call again with the same `query`, the continuation, and the answers
        to the summary calls. Only a round that ends a fitting changes the session's decision.
        Raises as `decide` does, and InvalidInputError for a continuation that is garbled or
        belongs to another request.
        """
        options, sent = options or FitOptions(), query.prompt
        if not isinstance(sent, ProviderRequest) or query.after_ticket:
            raise InvalidInputError(
                "prompt", "Fit needs a whole provider_request, with no after_ticket"
            )
        _check(query, options)
        keys, measurer = session_keys(tenant.name, query.session_id), self.decider.measurer
        # A caller keeps its id through the rounds of one fitting, and when it repeats one.
        call_mark = zlib.crc32(options.abilities.caller_id.encode())
        query = replace(query, will_fit=True, call_mark=call_mark)
        subject = await measurer.open(tenant, keys, query)
        priced = await measurer.price(subject)
        setting = Setting(self.decider, self.shelf, self.skims, subject, priced, sent.body, options)
        await setting.read_history(self.digester)
        this_round = _Round(self, setting)
        fitted = await (this_round.resume() if options.continuation else this_round.begin())
        return replace(fitted, views=setting.views.for_the_caller(), summary_costs=this_round.costs)


class _Round:
    def __init__(self, fitter: Fitter, setting: Setting) -> None:
        self._fitter, self._setting, self._summaries = fitter, setting, Summaries(setting)
        self._ending = Ending(setting, fitter.decider, fitter.events)
        self._known = Known(standing=Standing(), serving=[])
        self.costs: list[SummaryCost] = []

    async def begin(self) -> Fitted:
        setting, views, query = self._setting, self._setting.views, self._setting.subject.query
        await setting.aside(views.make_locks)
        stored, options = await views.fetch(), setting.options
        known = await setting.aside(
            lambda: views.read(stored, options.views, query.session_id, options.naming)
        )
        if any(each.view.job and each.view.job.abandoned for each in known.serving):
            known = replace(known, standing=replace(known.standing, abandons=True))
        self._known = replace(known, serving=[]) if setting.subject.observing else known
        session_id = known.standing.session_id
        in_use = (each.view.generation for each in self._known.serving if not each.view.job)
        generation = max([query.generation, *in_use])
        await asyncio.gather(
            setting.read_session(session_id, generation),
            views.keep_trail(session_keys(setting.tenant.name, session_id), known),
        )
        progress = Progress(session_id, generation, known.standing, revision=known.revision)
        whole, serving = State(progress, setting.whole), self._known.serving
        self._ending.first_needs = {
            each.view.covered: each.view.need
            for each in serving
            if not each.view.job and is_still_needed(each, setting.need)
        }
        state = await setting.aside(lambda: setting.remedies.start(whole, setting.need, serving))
        if state.progress.edits.covered:
            views.hand_back(state.progress.edits.covered)
        return await self._go_on(state)

    async def resume(self) -> Fitted:
        setting, options = self._setting, self._setting.options
        counts = {"messages": setting.prompt.message_count, "answers": len(options.answers)}
        progress = await setting.aside(
            lambda: open_continuation(options.continuation, self._lock(), **counts)
        )
        # The calls are reported first, so that a limit which one of them met is known from here on.
        outcomes = await self._read_answers(progress)
        await setting.read_session(progress.session_id, progress.generation - progress.compacted)
        setting.note_summaries(progress.session_id, self.costs)
        state = await setting.aside(lambda: setting.remedies.measured(progress))
        progress, prospect = await self._summaries.take_answers(state, outcomes)
        if progress.preparing:
            return await self._go_on_preparing(State(progress, state.now), prospect)
        if prospect is Prospect.GO_ON:
            return await self._go_on(State(progress, state.now))

        progress = await self._summaries.put_off(progress)
        if prospect is Prospect.GIVE_UP:
            return await self._go_on(
                _without_summaries(State(progress, state.now), SUMMARIES_GAVE_OUT)
            )
        state = State(replace(progress, notices=(SUMMARY_PUT_OFF,)), state.now)
        if prospect is Prospect.WAIT_FOR_KEY and not worth_sending(state.now.measured):
            return self._ending.without_body(state, FitStatus.SUMMARY_UNAVAILABLE)
        return await self._ending.finish(state, self._outlook(state))

    async def _read_answers(self, progress: Progress) -> list[str | Setback]:
        setting, outcomes = self._setting, []
        editor = (await setting.aside(setting.request)).editor
        for call, answer in zip(progress.calls, setting.options.answers, strict=True):
            outcome, cost = await self._fitter.answers.read(
                setting.tenant, editor, progress, call, answer
            )
            outcomes.append(outcome)
            self.costs.append(cost)
            model = setting.tenant.model(call.model, setting.subject.model.profile.host)
            self._fitter.events.summary_called(setting.tenant.name, model, cost)
        return outcomes

    async def _go_on(self, state: State) -> Fitted:
        setting = self._setting
        for _ in range(2 * MAX_SUMMARIES):
            job = state.progress.job
            if job is None:
                state, cut_at, hopeless = await setting.aside(
                    partial(setting.remedies.advance, state)
                )
                if hopeless:
                    return await self._ending.cannot_fit(state, hopeless)
                if cut_at is None:
                    break
                state, fitted = await self._start_summary(state, cut_at)
            elif job.summary:
                state, fitted = (
                    await setting.aside(partial(setting.remedies.conclude, state, job)),
                    None,
                )
            else:
                state, fitted = await self._ask(state)
            if fitted:
                return fitted
        return await self._finish(state)

    async def _start_summary(self, state: State, cut_at: int) -> tuple[State, Fitted | None]:
        """Gives the state to go on from, or the answer that ends this round."""
        setting, summaries, progress = self._setting, self._summaries, state.progress
        stored = summaries.stored_job(state, self._known.serving)
        earlier = stored.view.job if stored else None
        if earlier is None and (saved := await setting.aside(partial(summaries.saved_job, state))):
            origin = Origin(progress.session_id, progress.standing.proof)
            return State(replace(progress, job=saved, job_origin=origin), state.now), None
        if earlier and earlier.summary:
            self._tell(ViewUse.APPLIED)
            return State(summaries.begin(state, cut_at, stored), state.now), None
        if self._known.refused:
            self._tell(ViewUse.THROWN_AWAY)
        if progress.standing.is_unsettled_before(cut_at):
            return _without_summaries(state, _unstable(progress.standing)), None
        quiet = earlier.retry_from - len(setting.views.history) if earlier else 0
        if quiet > 0 and worth_sending(state.now.measured):
            state = State(replace(progress, quiet_messages=min(quiet, LONGEST_PAUSE)), state.now)
            return state, await self._ending.finish(state, self._outlook(state))

        progress = await setting.aside(partial(summaries.begin, state, cut_at, stored))
        assert progress.job is not None
        if not await summaries.is_ours(progress.job):
            return state, replace(self._ending.without_body(state, FitStatus.WAIT), wait_ms=WAIT_MS)
        return await self._ask(State(progress, state.now), stored.view.covered if stored else None)

    async def _ask(
        self, state: State, in_place_of: int | None = None
    ) -> tuple[State, Fitted | None]:
        asked = await self._summaries.ask(state, in_place_of=in_place_of)
        state = State(asked.progress, state.now)
        if asked.calls:
            return state, self._with_calls(
                self._ending.without_body(state, FitStatus.SUMMARY_NEEDED), asked
            )
        if asked.ruling.denial and not worth_sending(state.now.measured):
            return state, self._ending.over_budget(state, asked.ruling)
        if asked.ruling.denial:  # no history is given up for want of money
            state = State(await self._summaries.put_off(asked.progress), state.now)
            return state, await self._ending.finish(state, self._outlook(state))
        if asked.progress.job and asked.progress.job.summary:
            return state, None
        progress = await self._summaries.put_off(asked.progress)
        return _without_summaries(State(progress, state.now), SUMMARIES_GAVE_OUT), None

    async def _finish(self, state: State) -> Fitted:
        """Answers with the body, and with the first calls of a summary that will soon be needed."""
        setting, summaries = self._setting, self._summaries
        outlook, facts = self._outlook(state), state.now.measured.facts
        assert facts.sending is not None
        sending = replace(facts.sending, outlook=outlook)
        if not (is_summary_due(facts, sending) and worth_sending(state.now.measured)):
            return await self._ending.finish(state, outlook)

        growth_left = max(0, room_left(facts) - outlook.held_free)
        cut_at = await setting.aside(
            lambda: setting.remedies.chooser(state).cut_to_prepare(growth_left)
        )
        if cut_at is None:
            return await self._ending.finish(state, replace(outlook, quiet_messages=QUIET_MESSAGES))
        stored = summaries.stored_job(state, self._known.serving)
        preparing = await setting.aside(partial(summaries.begin, state, cut_at, stored))
        assert preparing.job is not None
        fitted = await self._ending.finish(state, replace(outlook, prepares=False))
        if fitted.status is not FitStatus.FITS or not await summaries.is_ours(preparing.job):
            return fitted
        preparing = replace(preparing, preparing=True, revision=preparing.revision + 1)
        replaced = stored.view.covered if stored else None
        asked = await summaries.ask(State(preparing, state.now), in_place_of=replaced)
        return self._with_calls(fitted, asked) if asked.calls else fitted

    async def _go_on_preparing(self, state: State, prospect: Prospect) -> Fitted:
        progress = state.progress
        if prospect is Prospect.GO_ON and progress.job and not progress.job.summary:
            asked = await self._summaries.ask(state)
            if asked.calls:
                return self._with_calls(
                    self._ending.without_body(state, FitStatus.SUMMARY_NEEDED), asked
                )
            progress = asked.progress
        if progress.job and progress.job.summary:
            await self._summaries.store(progress)
            self._tell(ViewUse.PREPARED)
        else:
            progress = replace(await self._summaries.put_off(progress), notices=(SUMMARY_PUT_OFF,))
        return self._ending.without_body(State(progress, state.now), FitStatus.PREPARED)

    def _outlook(self, state: State) -> Outlook:
        """What the appended Decides that follow this request must know."""
        setting, progress = self._setting, state.progress
        abilities, terms = setting.options.abilities, setting.remedies.terms
        prepares = abilities.background and terms.may_summarize and not abilities.summary_under_way
        if terms.chained or setting.subject.observing or progress.standing.abandons:
            prepares = False
        quiet = progress.quiet_messages
        stored = self._summaries.stored_job(state, self._known.serving)
        if stored and (job := stored.view.job):
            self._setting.views.hand_back(job.keep_from)
            if job.summary or not job.pauses:
                prepares = False  # it is ready, or under way
            else:
                quiet = max(quiet, job.retry_from - len(setting.views.history))
        if state.now.measured.verdict.cause is Cause.THRESHOLD_REACHED:
            quiet = max(quiet, QUIET_MESSAGES)
        steps: tuple[int, ...] = ()
        if prepares and progress.standing.appended:
            steps = _recent_steps(setting.views.history, setting.request().entries)
        return Outlook(
            steps,
            prepares,
            min(quiet, LONGEST_PAUSE),
            is_cut=bool(progress.edits.covered),
            held_free=setting.remedies.held_free(state),
        )

    def _with_calls(self, fitted: Fitted, asked: Asked) -> Fitted:
        continuation = as_continuation(asked.progress, self._lock())
        return replace(fitted, summary_calls=asked.calls, continuation=continuation)

    def _lock(self) -> Lock:
        setting, query = self._setting, self._setting.subject.query
        # A caller that made its session's id up may have been given another since the first round.
        named = (
            (query.session_id, query.generation) if setting.options.naming is Naming.GIVEN else ()
        )
        return request_lock((setting.tenant.name, named), setting.body)

    def _tell(self, use: ViewUse) -> None:
        self._fitter.events.view_used(self._setting.tenant.name, use)


def _check(query: Query, options: FitOptions) -> None:
    check_id("session_id", query.session_id)
    check_labels(query.labels)
    if bool(options.continuation) != bool(options.answers):
        raise InvalidInputError("continuation", "goes together with the answers to summary calls")
    if len(options.views) > MAX_HELD_VIEWS:
        raise InvalidInputError("views", f"more than the limit of {MAX_HELD_VIEWS}")
    if len(options.abilities.caller_id.encode()) > MAX_CALLER_ID_BYTES:
        cause = f"longer than the limit of {MAX_CALLER_ID_BYTES} bytes"
        raise InvalidInputError("abilities.caller_id", cause)
    if options.summary_model:
        check_id("summary_model", options.summary_model)
        if not options.summary_model.isprintable():
            raise InvalidInputError("summary_model", "holds characters that cannot be printed")


def _without_summaries(state: State, why: Notice) -> State:
    return State(replace(state.progress, job=None, no_summaries=why), state.now)


def _unstable(standing: Standing) -> Notice:
    at = standing.unsettled_at
    part = "The system prompt or the tools keep" if at == CONTEXT else f"Message {at} keeps"
    return Notice(
        "HISTORY_UNSTABLE",
        f"{part} changing, or going missing, so no summary would outlast a step, and the oldest "
        "history was blanked or dropped. Name the session, or leave old messages as they are.",
    )


def _recent_steps(history: History, entries: Sequence[PricedMessage]) -> tuple[int, ...]:
    """The local tokens that each of the last few answers, and what followed it, added."""
    steps: list[int] = []
    tokens, answering = 0, (Kind.ANSWER, Kind.THOUGHT)
    for index in reversed(range(history.start + 1, len(history))):
        tokens += entries[index].tokens
        if (
            history.marks[index].kind in answering
            and history.marks[index - 1].kind not in answering
        ):
            steps, tokens = [tokens, *steps], 0
            if len(steps) == Outlook.STEPS_KEPT:
                break
    return tuple(steps)
