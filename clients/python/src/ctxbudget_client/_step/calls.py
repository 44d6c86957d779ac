"""One conversation's calls to the service, and what they leave behind in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from grpc import StatusCode

from ctxbudget_client._errors import ServiceError, UnusableClientError
from ctxbudget_client._options import Options
from ctxbudget_client._service.attempts import log
from ctxbudget_client._service.reports import Reports
from ctxbudget_client._service.service import Service
from ctxbudget_client._step.conversation import Conversation
from ctxbudget_client._step.shortcut import Fingerprint, Shortcut
from ctxbudget_client._types import Event, Format
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.draft import Draft
from ctxbudget_client.v1 import budget_pb2 as pb


@dataclass(kw_only=True)
class Calls:
    service: Service
    reports: Reports
    conversation: Conversation
    format: Format
    options: Options
    # They serve a Step, which leaves every cut to Fit and goes on if the service fails.
    will_fit: bool
    # Gives the conversation to go on with, when Fit says that this one is an earlier session.
    resume: Callable[[str], Conversation] | None = None

    def begin(self) -> Steps[None]:
        """Comes before the calls for each request."""
        conversation = self.conversation
        # Should they fail, the next response must not be held against an older request.
        conversation.state.ticket, conversation.last_response_id = b"", ""
        for each in conversation.with_best_relative():
            yield from self.reports.wait_for(each.pending_report)

    def decide(self, draft: Draft) -> Steps[pb.DecideResponse]:
        """Prices all of a request, on top of the stored response that it follows, if any."""
        reply = None
        if ticket := dict(self.conversation.state.responses).get(draft.follows):
            reply = yield from self._decide_after(ticket, draft.whole())
        return reply or (yield from self._decide(draft.whole()))

    def decide_unchanged(
        self, draft: Draft, fingerprint: Fingerprint | None, *, needs_plan: bool
    ) -> Steps[pb.DecideResponse]:
        """Prices a request that goes as it is, by its new messages where that is enough."""
        shortcut, reply = self.conversation.shortcut_for(fingerprint), None
        if shortcut and shortcut.ticket and not shortcut.entries:
            reply = yield from self.decide_appended(draft, shortcut)
        # A plan, or the messages to shrink, comes only with the whole prompt.
        lacks_plan = reply and reply.action in (pb.ACTION_COMPACT, pb.ACTION_CANNOT_FIT)
        if reply is None or (needs_plan and lacks_plan):
            reply = yield from self.decide(draft)
        if fingerprint is not None:
            self.conversation.shortcut = Shortcut(fingerprint=fingerprint, ticket=reply.ticket)
        return reply

    def decide_appended(self, draft: Draft, shortcut: Shortcut) -> Steps[pb.DecideResponse | None]:
        """Sends only the new messages. None means that the whole prompt is needed."""
        return self._decide_after(shortcut.ticket, draft.appended(shortcut.fingerprint.length))

    def decide_unread(self) -> Steps[pb.DecideResponse]:
        """For a request that is not to be priced, the service gets a body that it cannot read."""
        return self._decide(b"unread")

    def _decide_after(self, ticket: bytes, body: bytes) -> Steps[pb.DecideResponse | None]:
        try:
            return (yield from self._decide(body, ticket))
        except ServiceError as error:
            if error.code is StatusCode.FAILED_PRECONDITION:
                return None
            raise

    def _decide(self, body: bytes, after_ticket: bytes = b"") -> Steps[pb.DecideResponse]:
        request = pb.DecideRequest(**self._asking(body, after_ticket), will_fit=self.will_fit)
        reply: pb.DecideResponse = yield from self.call(request)
        self.service.health.pass_on_warnings(reply)
        self.conversation.state.ticket = reply.ticket
        self._take_session_id(request.session_id)
        return reply

    def fit_request(self, body: bytes) -> pb.FitRequest:
        return pb.FitRequest(
            **self._asking(body),
            **self.options.for_fit_only(),
            views=self.conversation.views_to_offer(),
            naming=self.conversation.naming,
        )

    def fit(self, request: pb.FitRequest) -> Steps[pb.FitResponse]:
        """One round. Whatever its status, its views are kept."""
        # A round that brings summaries, which have been paid for, is worth the whole timeout.
        reply: pb.FitResponse = yield from self.call(request, patient=bool(request.continuation))
        self.service.health.pass_on_warnings(reply.decision)
        # The session of a twin that is buying this summary is known only once that is stored.
        if reply.status != pb.FIT_STATUS_WAIT or reply.session_id != request.session_id:
            self._take_session_id(reply.session_id)
        self.conversation.keep_views(reply.views)
        return reply

    def _take_session_id(self, session_id: str) -> None:
        if self.conversation.naming != pb.NAMING_PROPOSED:
            return
        if self.resume and session_id and session_id != self.conversation.state.session_id:
            self.conversation = self.resume(session_id)
        self.conversation.naming = pb.NAMING_MADE_UP

    def _asking(self, body: bytes, after_ticket: bytes = b"") -> dict[str, Any]:
        state = self.conversation.state
        content = pb.ProviderRequest(format=pb.Format.ValueType(self.format), body=body)
        return self.options.for_decide() | {
            "session_id": state.session_id,
            "generation": state.generation,
            "lesson": self.conversation.lesson,
            "prompt": pb.Prompt(provider_request=content, after_ticket=after_ticket),
        }

    def tell(self, **fields: Any) -> Steps[None]:
        """Gives `on_event` an Event with these fields."""
        if self.options.on_event is not None:
            event = Event(session_id=self.conversation.state.session_id, **fields)
            try:
                yield self.options.on_event(event)
            except Exception:
                log.exception("on_event raised; the request goes on")

    def call(self, request: object, *, patient: bool = False) -> Steps[Any]:
        try:
            return (yield from self.service.call(request, hurried=self.will_fit and not patient))
        except UnusableClientError as error:
            if not self.will_fit:
                raise
            raise ServiceError(StatusCode.UNAVAILABLE, str(error)) from None
