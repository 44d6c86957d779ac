"""All of a session but its waiting, which _sync.py and _aio.py add."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ctxbudget_client._errors import RateLimitError, ServiceError, UnavailableError
from ctxbudget_client._service.attempts import log
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._step.function import FunctionProvider
from ctxbudget_client._step.reporter import Reporter
from ctxbudget_client._step.shared import Shared
from ctxbudget_client._step.shortcut import fingerprint_of
from ctxbudget_client._step.step import Step
from ctxbudget_client._types import Decision, Format, Purpose, decision_of, unchecked_decision
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.outcomes import Outcome
from ctxbudget_client._wire.requests import ArgumentsRequest, JsonRequest, MessageCache, Request
from ctxbudget_client.v1 import budget_pb2 as pb


class Reporting(NamedTuple):
    """How a reply is to be reported. It is fixed before a stream begins, as others may overlap."""

    reporter: Reporter | None  # None where no request has been decided
    background: bool


class BaseSession:
    def __init__(self, shared: Shared, calls: Calls) -> None:
        self._shared, self._calls, self._state = shared, calls, calls.conversation.state
        self._cache = MessageCache()
        # Both are of the last request that was decided.
        self._unchecked = False
        self._reporter = Reporter(
            calls=calls,
            ticket=b"",
            model="",
            secrets=[],
            can_be_followed=calls.format is Format.OPENAI_RESPONSES,
        )

    @property
    def id(self) -> str:
        """The id that the service knows this session by."""
        return self._state.session_id

    @property
    def generation(self) -> int:
        """Goes up by one with each compaction, the harness's own or one that `send` made."""
        return self._state.generation

    def compacted(self) -> None:
        """Call once you have replaced part of the history with a summary of your own.

        Pruning tool results needs no call, and neither does anything that `send` does.
        """
        self._calls.conversation.compacted()

    def save(self) -> str:
        """JSON for `client.session(..., state=)`, in any of the three clients.

        It holds no options. Its summaries are sealed, and only their own history opens them. Call
        `client.flush()` first, to have it include what is under way in the background.
        """
        return self._state.dump()

    def _read(self, request: object) -> Request:
        if isinstance(request, Mapping):
            return ArgumentsRequest(self._calls.format, request, self._cache)
        if isinstance(request, str | bytes) and request.lstrip()[:1] not in ("[", b"["):
            return JsonRequest(self._calls.format, request, self._shared.scanner)
        raise TypeError("the request must be a dict of the SDK call's arguments, or a JSON object")

    def _sending(self, request: object, call: Callable[[Any], Any]) -> Steps[Any]:
        parsed, options = self._read(request), self._calls.options
        provider = FunctionProvider(
            call,
            asynchronous=self._shared.service.runner.asynchronous,
            overlaps=bool(options.background_summaries),
        )
        step = Step(
            shared=self._shared,
            calls=replace(self._calls, will_fit=True),
            request=parsed,
            fingerprint=fingerprint_of(parsed.draft, options),
            provider=provider,
        )
        return (yield from step.run()).deliver()

    def _deciding(self, request: object) -> Steps[Decision]:
        # This comes first, so that a request that cannot be read leaves nothing to record against.
        self._unchecked = False
        yield from self._calls.begin()
        parsed = self._read(request)
        draft = parsed.draft
        self._reporter = replace(
            self._reporter,
            model=draft.model,
            secrets=parsed.secrets,
            can_be_followed=draft.can_be_followed,
        )
        fingerprint = fingerprint_of(draft, self._calls.options)
        try:
            reply = yield from self._calls.decide_unchanged(draft, fingerprint, needs_plan=True)
            decision = decision_of(reply)
        except ServiceError as error:
            self._raise_unless_failing_open(error, "going on unchecked")
            decision, self._unchecked = unchecked_decision(error), True
            self._reporter = replace(self._reporter, text_bytes=draft.text_bytes())
        yield from self._calls.tell(decision=decision)
        return decision

    def _reporting(
        self, decision: Decision | None, purpose: Purpose, background: bool
    ) -> Reporting:
        ticket = decision.ticket if decision else self._state.ticket
        unchecked = decision.unchecked if decision else self._unchecked
        if not (ticket or unchecked):
            return Reporting(None, background)
        reporter = replace(self._reporter, ticket=ticket, purpose=purpose)
        return Reporting(reporter, background or not ticket)

    def _recording(self, outcome: Outcome, how: Reporting) -> Steps[pb.RecordUsageResponse | None]:
        if how.reporter is None:
            return None
        if how.background:
            how.reporter.record_later(outcome)
            return None
        try:
            return (yield from how.reporter.record(outcome))
        except ServiceError as error:
            self._raise_unless_failing_open(error, "usage will be recorded later")
            return None

    def _raise_unless_failing_open(self, error: ServiceError, consequence: str) -> None:
        passing = isinstance(error, UnavailableError | RateLimitError)
        if not (passing and self._calls.service.health.fail_open):
            raise error
        log.warning("%s: %s", consequence, error)
