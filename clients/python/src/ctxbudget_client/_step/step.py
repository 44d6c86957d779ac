"""One model call, made to fit. `session.send` and the HTTP layer both run this.

Theory of operation

1. A request that only adds messages to the last one gets the last body plus those messages (see
   shortcut.py). An appended Decide prices that, and unless it asks for Fit, it is sent.
2. Any other request goes to Fit, with the harness's whole history (see fitting.py). Fit may first
   ask for summaries, which go to the provider the way the request itself will.
3. An answer is reported in the background. A failure is reported at once, and if the service says
   that deciding again may cure it, the step starts over, a few times at most.

The harness gets the provider's last reply as it came, error or not. If the service fails, at any
point, the request goes out as step 1 left it.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from ctxbudget_client._errors import ServiceError
from ctxbudget_client._recall import recall_history
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._step.fitting import Fitted, Fitting
from ctxbudget_client._step.provider import Provider, Reply, StreamWatch
from ctxbudget_client._step.reporter import Reporter
from ctxbudget_client._step.shared import Shared
from ctxbudget_client._step.shortcut import Fingerprint, Shortcut
from ctxbudget_client._types import Format, decision_of, unchecked_decision
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.draft import Draft
from ctxbudget_client._wire.json import encode
from ctxbudget_client._wire.outcomes import holds_an_answer, stopped_for_length
from ctxbudget_client._wire.requests import Request
from ctxbudget_client.v1 import budget_pb2 as pb

_MAX_RESENDS = 4
_BAD_REQUEST = (400, 422)
_LEFT_UNCURED = pb.DecideResponse(
    action=pb.ACTION_COMPACT,
    cause=pb.CAUSE_PROVIDER_REFUSED,
    explanation="The provider refused the request, which would have been fitted and sent again.",
)


@dataclass(frozen=True, kw_only=True)
class _Ready:
    """A request to send."""

    draft: Draft
    decided: pb.DecideResponse  # it has no ticket if the service did not price the request
    fits: bool  # as far as the service could tell
    remedies: tuple[str, ...] = ()
    is_priced_whole: bool = True


@dataclass(kw_only=True)
class Step:
    shared: Shared
    calls: Calls
    request: Request
    fingerprint: Fingerprint | None
    provider: Provider
    signed: bool = False  # any change would void the signature, so it is only measured
    only_charged: bool = False  # it goes unpriced and unchanged, unless a budget is spent
    # For a harness that keeps a copy of the history that the provider holds: makes the reply on
    # which it sends that copy, which can be summarised.
    ask_for_history: Callable[[], Reply] | None = None

    def run(self) -> Steps[Reply]:
        reply = cut_off = None
        for _ in range(1 + _MAX_RESENDS):
            ready = yield from self._prepare()
            if isinstance(ready, Reply):
                return cut_off or ready
            if reply is not None and not ready.fits:
                break  # sending it again would only draw the same refusal
            reply, decide_again = yield from self._send(ready)
            if decide_again and ready.decided.observing:
                yield from self.calls.tell(decision=decision_of(_LEFT_UNCURED), observed=True)
            if self.signed or ready.decided.observing or not decide_again:
                break
            if reply.outcome is not None and holds_an_answer(reply.outcome):
                cut_off = reply  # it is better than an error, should a smaller request fail
        assert reply is not None
        return cut_off if cut_off and reply.refusal else reply

    def _prepare(self) -> Steps[_Ready | Reply]:
        """The request to send, or a reply in its place, such as a summary call's failure."""
        if self.only_charged:
            return (yield from self._prepare_unpriced())
        yield from self.calls.begin()
        if self.ask_for_history and self._answers_a_recall():
            self.calls.conversation.awaits_history = True
            return self.ask_for_history()
        shortcut = None if self.signed else self.calls.conversation.shortcut_for(self.fingerprint)
        decided = None
        try:
            decided = yield from self._decide(shortcut)
            if decided is None:
                return (yield from self._fit(shortcut, announced=False))
            is_news = decided.action != pb.ACTION_CONTINUE
            if is_news or not decided.fit_needed:
                yield from self.calls.tell(decision=decision_of(decided))
            if decided.action == pb.ACTION_OVER_BUDGET and not decided.observing:
                return self.provider.refuse(decided.refusal)
            if self.signed or not decided.fit_needed:
                return self._by_shortcut(shortcut, decided, fits=True)
            if self.ask_for_history and decided.action in (pb.ACTION_COMPACT, pb.ACTION_CANNOT_FIT):
                self.calls.conversation.awaits_history = True
                return self.ask_for_history()
            return (yield from self._fit(shortcut, announced=is_news))
        except ServiceError as error:
            consequence = "sending the request unfitted" if decided else "going on unchecked"
            self.calls.service.health.warn_once("Fit" if decided else "Decide", consequence, error)
            if decided is None:
                yield from self.calls.tell(decision=unchecked_decision(error))
            return self._by_shortcut(shortcut, decided or pb.DecideResponse(), fits=False)

    def _prepare_unpriced(self) -> Steps[_Ready | Reply]:
        """The service refuses it where a budget is spent, and otherwise answers with an error."""
        with suppress(ServiceError):
            decided = yield from self.calls.decide_unread()
            if decided.action == pb.ACTION_OVER_BUDGET:
                yield from self.calls.tell(decision=decision_of(decided))
                return self.provider.refuse(decided.refusal)
        return _Ready(draft=self.request.draft, decided=pb.DecideResponse(), fits=False)

    def _answers_a_recall(self) -> bool:
        """Fit can answer one only from the whole history, and has nothing to say before a cut."""
        if not self.calls.conversation.state.generation:
            return False
        placeholder = recall_history().encode()
        return any(placeholder in message.raw for message in self.request.draft.messages or ())

    def _decide(self, shortcut: Shortcut | None) -> Steps[pb.DecideResponse | None]:
        """None where the request goes straight to Fit."""
        calls, draft = self.calls, self.request.draft
        if self.fingerprint is None:
            return (yield from calls.decide(draft))
        if self.signed:
            return (yield from calls.decide_unchanged(draft, self.fingerprint, needs_plan=False))
        if not (shortcut and shortcut.ticket) or calls.conversation.has_new_summary:
            return None
        decided = yield from calls.decide_appended(draft, shortcut)
        # A tenant that has just begun to observe must get no more rewritten requests.
        return None if decided and decided.observing and shortcut.entries else decided

    def _by_shortcut(
        self, shortcut: Shortcut | None, decided: pb.DecideResponse, *, fits: bool
    ) -> _Ready:
        if shortcut is None or self.fingerprint is None:
            return _Ready(draft=self.request.draft, decided=decided, fits=fits)
        self.calls.conversation.shortcut = replace(
            shortcut, fingerprint=self.fingerprint, ticket=decided.ticket
        )
        draft = shortcut.applied_to(self.request.draft)
        return _Ready(draft=draft, decided=decided, fits=fits, remedies=shortcut.remedies)

    def _fit(self, shortcut: Shortcut | None, *, announced: bool) -> Steps[_Ready | Reply]:
        fitted = yield from Fitting(
            calls=self.calls,
            summaries=self.shared.summaries,
            request=self.request,
            provider=self.provider,
            announced=announced,
        ).run(shortcut)
        status, decided = fitted.answer.status, fitted.answer.decision
        if fitted.failure:
            return fitted.failure
        yield from self.calls.tell(decision=decision_of(decided))
        if status == pb.FIT_STATUS_OVER_BUDGET:
            return self.provider.refuse(decided.refusal)
        self.calls.conversation.state.ticket = decided.ticket
        if fitted.draft.follows:
            # Fit's ticket leaves out the history that the provider keeps.
            with suppress(ServiceError):
                decided = yield from self.calls.decide(fitted.draft)
        elif status == pb.FIT_STATUS_FITS:
            self._remember(fitted)
        return _Ready(
            draft=fitted.draft,
            decided=decided,
            fits=status == pb.FIT_STATUS_FITS,
            remedies=fitted.remedies,
            is_priced_whole=fitted.is_priced_whole,
        )

    def _remember(self, fitted: Fitted) -> None:
        if self.fingerprint is not None:
            self.calls.conversation.shortcut = Shortcut(
                fingerprint=self.fingerprint,
                ticket=fitted.answer.decision.ticket if fitted.is_priced_whole else b"",
                entries=fitted.entries,
                covered=self.fingerprint.length if fitted.entries else 0,
                # The next request goes under the harness's own settings again.
                remedies=tuple(name for name in fitted.remedies if name != "OUTPUT_LOWERED"),
            )

    def _send(self, ready: _Ready) -> Steps[tuple[Reply, bool]]:
        """Gives the reply, and whether to decide again."""
        options, known, decided = self.calls.options, self.shared.takes_usage_option, ready.decided
        server = (options.host, options.model or ready.draft.model)
        hands_off = self.signed or decided.observing or decided.streams_usage or not decided.ticket
        with_usage = None
        if known.get(server, True) and not hands_off:
            with_usage = _asking_for_usage(ready.draft)
        reply = yield from self._ask(ready, with_usage or ready.draft)
        refusal = reply.refusal
        if with_usage and not refusal:
            known[server] = True
        if not (with_usage and refusal):
            return reply, (yield from self._report(reply, ready))

        if not (b"stream_options" in refusal.body or b"include_usage" in refusal.body):
            decide_again = yield from self._report(reply, ready)
            if decide_again or server in known or refusal.status not in _BAD_REQUEST:
                return reply, decide_again
        # The refusal names our option, or has no cause that we know at a server new to it.
        reply = yield from self._ask(ready, ready.draft)
        if not reply.refusal:
            known[server] = False
        return reply, (yield from self._report(reply, ready))

    def _ask(self, ready: _Ready, draft: Draft) -> Steps[Reply]:
        reporter = self._reporter(ready)
        watch = StreamWatch(report=reporter.record_later, hide_usage=draft is not ready.draft)
        try:
            reply = yield from self.provider.ask(self.request.rewritten(draft), watch)
        except BaseException:  # it was cancelled, but the provider may charge for it all the same
            reporter.record_later(b"")
            raise
        reply.remedies = ready.remedies
        return reply

    def _report(self, reply: Reply, ready: _Ready) -> Steps[bool]:
        """Gives whether the service says to decide again."""
        outcome, reporter = reply.outcome, self._reporter(ready)
        if outcome is None:
            return False
        if not reporter.ticket or (holds_an_answer(outcome) and not stopped_for_length(outcome)):
            reporter.record_later(outcome)
            return False
        try:
            return (yield from reporter.record(outcome)).decide_again
        except ServiceError as error:
            self.calls.service.health.warn_once("RecordUsage", "a reply went unjudged", error)
            return False

    def _reporter(self, ready: _Ready) -> Reporter:
        return Reporter(
            calls=self.calls,
            ticket=ready.decided.ticket,
            model=ready.draft.model,
            text_bytes=0 if ready.decided.ticket else ready.draft.text_bytes(),
            secrets=self.request.secrets,
            can_be_followed=ready.draft.can_be_followed,
            is_priced_whole=ready.is_priced_whole,
        )


def _asking_for_usage(draft: Draft) -> Draft | None:
    """A Chat Completions stream has no usage unless it is asked for. None if there is no need."""
    if draft.format is not Format.OPENAI_CHAT or not draft.streams:
        return None
    options = json.loads(draft.settings.get("stream_options", b"{}"))
    if not isinstance(options, dict) or options.get("include_usage"):
        return None
    asking = {"stream_options": encode(options | {"include_usage": True})}
    return replace(draft, settings={**draft.settings, **asking})
