"""The answers with which a round of Fit ends. Only here is a decision committed."""

import asyncio
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.fitting.edits import Remedy, RemedyKind
from ctxbudget.core.fitting.kept import Recalled, Remembered
from ctxbudget.core.fitting.measured import worth_sending
from ctxbudget.core.priced import Notice
from ctxbudget.core.stored.ticket import Outlook
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict
from ctxbudget.core.verdicts.output import send
from ctxbudget.core.views.view import Need
from ctxbudget.engine.deciding import Decider
from ctxbudget.engine.events import Events, ViewUse
from ctxbudget.engine.fitting.candidates import Candidate
from ctxbudget.engine.fitting.messages import FitStatus, Fitted
from ctxbudget.engine.fitting.progress import Progress
from ctxbudget.engine.fitting.recalling import recall
from ctxbudget.engine.fitting.remedies import State
from ctxbudget.engine.fitting.setting import Setting
from ctxbudget.engine.keys import session_keys
from ctxbudget.engine.spend import claims
from ctxbudget.engine.spend.reserving import ALLOWED, Ruling

# For calls under way to give back what they have reserved.
BUDGET_WAIT_MS = 500
_PROVISIONAL = (RemedyKind.RESULTS_BLANKED, RemedyKind.TURNS_DROPPED)


class Ending(Struct):
    setting: Setting
    decider: Decider
    events: Events
    # Of the views that were found and are still needed, by how many messages they cover.
    first_needs: dict[int, Need] = {}

    async def finish(self, state: State, outlook: Outlook) -> Fitted:
        """Answers with the request under the edits so far, if that can be sent."""
        setting, (progress, now) = self.setting, state
        sendable = worth_sending(now.measured)
        truncation = (
            setting.request().editor.truncation if not sendable and setting.prompt.chained else None
        )
        if not (sendable or truncation):
            return await self.cannot_fit(state, now.measured.verdict)

        remembered, searches = None, tuple[Recalled, ...]()
        if sendable and progress.edits.covered and not setting.subject.observing:
            (progress, now), searches, remembered = await setting.aside(
                partial(recall, setting.remedies, state)
            )
        now = now.with_outlook(outlook)
        remedies, verdict, facts = _in_effect(progress), now.measured.verdict, now.measured.facts
        if verdict.action > Action.REDUCE_OUTPUT:
            why = f"{verdict.explanation} It goes as it is, as no cut would help."
            verdict = send(facts, Cause.COMPACTION_WOULD_NOT_HELP, why)
        output = None
        if truncation:
            remedies += (Remedy(RemedyKind.TURNS_DROPPED, now.measured.verdict.cause, 0, 0),)
            why = "The provider is asked to drop the oldest of the history that it holds."
            verdict = replace(verdict, explanation=why, max_output=facts.max_output or 0)
        elif verdict.action is Action.REDUCE_OUTPUT and facts.max_output:
            own = setting.prompt.max_output_tokens
            if own is None or own > verdict.max_output:
                output, lowered_by = verdict.max_output, facts.max_output - verdict.max_output
                remedies += (Remedy(RemedyKind.OUTPUT_LOWERED, verdict.cause, lowered_by, 0),)
            why = (
                f"{facts.measurement.tokens:,} tokens fit beside {verdict.max_output:,} of output."
            )
            verdict = replace(verdict, cause=Cause.WITHIN_BUDGET, explanation=why)
        verdict = replace(
            verdict, action=Action.CONTINUE, notices=(*verdict.notices, *_notices(progress))
        )
        if setting.subject.observing:
            return await self._observed(progress, remedies)

        def write() -> bytes:
            request = setting.request()
            fields = request.fields()
            if output:
                request.set_output(fields, output)
            if truncation:
                fields.set(*truncation)
            return (request.draft(now.rendered.messages, fields) if now.rendered else fields).body()

        body = await setting.aside(write) if now.rendered or output or truncation else None
        fitted, _ = await asyncio.gather(
            self._commit(progress, now, verdict, remedies, remembered), self._keep(progress)
        )
        if remembered and (progress.changed or searches):
            window = facts.budget.context_window
            self.events.remembered(setting.tenant.name, remembered, window, searches)
        if fitted.status is not FitStatus.FITS or body is None:
            return fitted
        origins = now.rendered.origins if now.rendered else range(setting.prompt.message_count)
        return replace(fitted, body=body, origins=origins, remedies=remedies)

    async def cannot_fit(self, state: State, verdict: Verdict) -> Fitted:
        """The request goes as it came, so that the provider has the last word."""
        notices = (*verdict.notices, *_notices(state.progress))
        verdict = replace(verdict, action=Action.CANNOT_FIT, plan=None, shrink=(), notices=notices)
        if state.progress.edits.holds_summary:  # it is paid for, and the next request may use it
            await self._keep(state.progress)
        fitted = await self._commit(state.progress, self.setting.whole, verdict, ())
        return (
            replace(fitted, status=FitStatus.CANNOT_FIT)
            if fitted.status is FitStatus.FITS
            else fitted
        )

    def without_body(self, state: State, status: FitStatus) -> Fitted:
        """For a round after which nothing is sent."""
        progress, now = state
        verdict = now.measured.verdict
        return Fitted(
            status=status,
            session_id=progress.session_id,
            generation=self.setting.whole.subject.query.generation,
            estimated=now.estimated,
            verdict=replace(verdict, plan=None, notices=(*verdict.notices, *progress.notices)),
        )

    def over_budget(self, state: State, ruling: Ruling) -> Fitted:
        """For a round whose summary calls the budgets have no room for."""
        fitted = self.without_body(state, FitStatus.OVER_BUDGET)
        return _as_ruled(replace(fitted, verdict=claims.ruled(fitted.verdict, ruling)), ruling)

    async def _observed(self, progress: Progress, remedies: tuple[Remedy, ...]) -> Fitted:
        setting, whole = self.setting, self.setting.whole
        fitted = await self._commit(progress, whole, whole.measured.verdict, ())
        if remedies:
            self.events.observed(setting.tenant.name, whole.estimated.model, remedies)
        return replace(fitted, observed=remedies)

    async def _commit(
        self,
        progress: Progress,
        sent: Candidate,
        verdict: Verdict,
        remedies: tuple[Remedy, ...],
        remembered: Remembered | None = None,
    ) -> Fitted:
        subject = replace(
            sent.subject, query=replace(sent.subject.query, session_id=progress.session_id)
        )
        news, ruling = tuple(each for each in remedies if not each.reused), ALLOWED
        if subject.tenant.spend.budgets:
            keys = session_keys(subject.tenant.name, progress.session_id)
            claim = claims.claim_of(subject, sent.estimated, verdict, keys)
            can_wait = bool(self.setting.options.abilities.caller_id)
            ruling = await self.decider.repository.budgets.reserve(
                claim._replace(can_wait=can_wait)
            )
            verdict = claims.ruled(verdict, ruling)
        decided = await self.decider.commit(
            subject, sent.estimated, verdict, remedies=news, remembered=remembered
        )
        if news:
            self.events.fitted(subject.tenant.name, decided.model, news)
        if any(each.reused for each in remedies):
            self.events.view_used(subject.tenant.name, ViewUse.REUSED)
        fitted = Fitted(
            status=FitStatus.FITS,
            session_id=progress.session_id,
            generation=subject.query.generation,
            estimated=decided,
            verdict=decided.verdict,
        )
        return _as_ruled(fitted, ruling)

    async def _keep(self, progress: Progress) -> None:
        edits, origin, standing = progress.edits, progress.origin, progress.standing
        # A view that was made before the conversation had shown any proof gets one when it can.
        gains_proof = edits.holds_text and origin.proof is None and standing.proof is not None
        if (
            self.setting.prompt.chained
            or not edits.covered
            or not (progress.changed or gains_proof)
        ):
            return
        origin = replace(
            origin, session_id=progress.session_id, proof=standing.proof or origin.proof
        )
        progress = replace(progress, revision=progress.revision + 1)
        view = self.setting.view_of(progress, edits.covered, origin)
        # A later edit does not change when its cut was needed, which matters after a step back.
        need = self.first_needs.get(edits.covered, view.need)
        view = replace(view, need=need, edits=edits, remedies=_in_effect(progress))
        await self.setting.keep(progress, view)


def _as_ruled(fitted: Fitted, ruling: Ruling) -> Fitted:
    if ruling.wait:
        return replace(fitted, status=FitStatus.WAIT, wait_ms=BUDGET_WAIT_MS)
    return replace(fitted, status=FitStatus.OVER_BUDGET) if ruling.denial else fitted


def _in_effect(progress: Progress) -> tuple[Remedy, ...]:
    """An earlier request's remedy is no longer told of once a cut has taken its messages away."""
    kinds = progress.edits.remedies
    return tuple(each for each in progress.remedies if each.kind in kinds or not each.reused)


def _notices(progress: Progress) -> tuple[Notice, ...]:
    lost = any(each.kind in _PROVISIONAL and not each.reused for each in progress.remedies)
    if progress.no_summaries and lost:
        return (*progress.notices, progress.no_summaries)
    return progress.notices
