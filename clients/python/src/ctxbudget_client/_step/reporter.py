"""Tells the service how one call to the provider ended."""

import re
import uuid
from dataclasses import dataclass

from ctxbudget_client._errors import RateLimitError, UnavailableError
from ctxbudget_client._service.reports import OnReply
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._types import Format, Purpose
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.outcomes import Outcome, without_keys
from ctxbudget_client.v1 import budget_pb2 as pb

_OPENAI_RESPONSE_ID = re.compile(rb'"id"\s*:\s*"(resp_[\w=+/-]+)"')
_ANTHROPIC_RESPONSE_ID = re.compile(rb'"id"\s*:\s*"(msg_[\w=+/-]+)"')
_MODEL = re.compile(rb'"model"\s*:\s*"([\w.:@/-]{1,200})"')


@dataclass(frozen=True, kw_only=True)
class Reporter:
    """It holds no prompt, since a long stream keeps it alive."""

    calls: Calls
    ticket: bytes  # empty for a call that went unchecked
    model: str  # the one in the request's body
    secrets: list[str]
    can_be_followed: bool
    purpose: Purpose = Purpose.ASSISTANT
    text_bytes: int = 0  # of a call that went unchecked
    is_priced_whole: bool = True  # if not, the ticket is of the request's first messages only

    def record(self, outcome: Outcome) -> Steps[pb.RecordUsageResponse]:
        """Raises ServiceError. If the caller will go on regardless, an outage loses no report."""
        calls, report = self.calls, self._report(outcome)
        on_reply = self._expecting(report)
        yield from calls.reports.wait_for(calls.conversation.pending_report)
        try:
            reply: pb.RecordUsageResponse = yield from calls.call(report)
        except (UnavailableError, RateLimitError):
            if calls.will_fit or calls.service.health.fail_open:
                calls.reports.queue(report, on_reply)
            raise
        on_reply(reply)
        return reply

    def record_later(self, outcome: Outcome) -> None:
        """Never waits and never raises."""
        report = self._report(outcome)
        job = self.calls.reports.queue(report, self._expecting(report))
        if self.ticket:  # one without teaches nothing, so no decision waits for it
            self.calls.conversation.pending_report = job

    def _report(self, outcome: Outcome) -> pb.RecordUsageRequest:
        options, outcome = self.calls.options, without_keys(outcome, self.secrets)
        report = pb.RecordUsageRequest(
            session_id=self.calls.conversation.state.session_id,
            ticket=self.ticket,
            purpose=pb.Purpose.ValueType(self.purpose),
            lesson=self.calls.conversation.lesson,
        )
        if not self.ticket:
            report.unchecked.id = uuid.uuid4().hex
            model = options.model or self.model or _model_that_answered(outcome)
            report.unchecked.model = model.encode(errors="replace").decode()
            report.unchecked.text_bytes = self.text_bytes
            report.unchecked.host = options.host or ""
            report.unchecked.labels.update(options.labels or {})
        if isinstance(outcome, pb.ProviderError):
            report.provider_error.CopyFrom(outcome)
            return report
        if not self.is_priced_whole:
            report.purpose = pb.PURPOSE_OTHER  # its count is not that of the ticket's prompt
        if isinstance(outcome, pb.TokenUsage):
            report.usage.CopyFrom(outcome)
        else:
            report.provider_response.format = pb.Format.ValueType(self.calls.format)
            report.provider_response.body = outcome
        return report

    def _expecting(self, report: pb.RecordUsageRequest) -> OnReply:
        """Notes the id of a response that the provider keeps, and gives what stores its ticket."""
        conversation = self.calls.conversation
        generation, response_id = conversation.state.generation, ""
        is_openai = self.calls.format is Format.OPENAI_RESPONSES
        pattern = _OPENAI_RESPONSE_ID if is_openai else _ANTHROPIC_RESPONSE_ID
        if self.can_be_followed and (found := pattern.search(report.provider_response.body)):
            response_id = found[1].decode()
            conversation.note_response(response_id)

        def on_reply(reply: pb.RecordUsageResponse) -> None:
            conversation.lesson = reply.lesson
            if response_id and reply.next_ticket and conversation.state.generation == generation:
                conversation.keep_next_ticket(response_id, reply.next_ticket)

        return on_reply


def _model_that_answered(outcome: Outcome) -> str:
    found = _MODEL.search(outcome) if isinstance(outcome, bytes) else None
    return found[1].decode() if found else ""
