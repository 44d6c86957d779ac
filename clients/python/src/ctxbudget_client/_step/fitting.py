"""Has Fit make a request fit: waits for summaries, and feeds it a history past its size limit."""

import time
import uuid
from dataclasses import dataclass, replace
from typing import NamedTuple

from grpc import StatusCode

from ctxbudget_client._errors import ServiceError
from ctxbudget_client._runners import Job
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._step.provider import Provider, Reply
from ctxbudget_client._step.shortcut import Entry, Shortcut, with_entries
from ctxbudget_client._step.summaries import Rounds, Summaries, warn_of_trouble
from ctxbudget_client._types import decision_of, remedy_name
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.draft import Draft
from ctxbudget_client._wire.messages import read_message, unmarked
from ctxbudget_client._wire.requests import Request, read_returned
from ctxbudget_client.v1 import budget_pb2 as pb

# The service takes 32 MiB in a call, which also carries the answers to summary calls.
_MAX_PROMPT_BYTES = 28 * 2**20
_MAX_WAIT_SECONDS = 600


class Fitted(NamedTuple):
    """How a fitting ended. Without FITS, `draft` is the request as it came."""

    answer: pb.FitResponse  # the last
    draft: Draft
    entries: tuple[Entry, ...] = ()  # the draft's messages, if they are not the history's own
    remedies: tuple[str, ...] = ()
    is_priced_whole: bool = True  # if not, the answer is about its first messages only
    failure: Reply | None = None  # of a summary call that the request cannot do without


@dataclass(kw_only=True)
class Fitting:
    calls: Calls
    summaries: Summaries
    request: Request
    provider: Provider
    announced: bool  # the harness has been told why this request needs fitting
    _failure: Reply | None = None

    def run(self, shortcut: Shortcut | None) -> Steps[Fitted]:
        """`shortcut` is the one that the request extends, if any."""
        draft = self.request.draft
        history: list[Entry] = list(range(len(draft.messages or ())))
        entries, remedies = history, list[str]()
        if shortcut and self._count_that_can_be_sent(draft) < len(history):
            entries, remedies = shortcut.entries_for(draft), list(shortcut.remedies)
        while True:
            sending = draft if entries == history else with_entries(draft, entries)
            count = self._count_that_can_be_sent(sending)
            rest = (sending.messages or [])[count:]
            piece = with_entries(draft, entries[:count]) if rest else sending
            withheld = sum(len(message.shown) for message in rest)
            answer = yield from self._fit(piece.whole(), withheld)
            if answer.status != pb.FIT_STATUS_FITS:
                return Fitted(answer, draft, is_priced_whole=not rest, failure=self._failure)
            remedies += map(remedy_name, answer.remedies)
            if answer.body:
                sending = read_returned(answer.body, piece)
                if draft.is_whole_history:
                    entries = _entries_of(sending, answer, entries) + entries[count:]
                    sending = replace(sending, messages=[*(sending.messages or ()), *rest])
            # Go on only where the piece shrank, so that the next one takes in more of the rest.
            if not rest or len(entries) - self._count_that_can_be_sent(sending) >= len(rest):
                changed = () if entries == history else tuple(entries)
                return Fitted(answer, sending, changed, tuple(dict.fromkeys(remedies)), not rest)

    def _count_that_can_be_sent(self, draft: Draft) -> int:
        """How many of the first messages go into one call. At least one, which may be refused."""
        messages = draft.messages or []
        room = _MAX_PROMPT_BYTES - sum(map(len, draft.settings.values()))
        room -= sum(len(view.sealed) for view in self.calls.conversation.views_to_offer())
        for index, message in enumerate(messages):
            room -= len(message.shown) + 1
            if room < 0 and draft.is_whole_history:
                return max(index, 1)
        return len(messages)

    def _fit(self, body: bytes, withheld_bytes: int) -> Steps[pb.FitResponse]:
        abilities = self.provider.abilities()
        abilities.caller_id = uuid.uuid4().hex
        give_up_at = time.monotonic() + _MAX_WAIT_SECONDS
        while time.monotonic() < give_up_at:
            # In this order, so that a summary which ends meanwhile is not missed.
            under_way = self._summaries_under_way()
            self.calls.conversation.has_new_summary = False
            fitting = self.calls.fit_request(body)
            abilities.summary_under_way = bool(under_way)
            fitting.abilities.CopyFrom(abilities)
            fitting.withheld_bytes = withheld_bytes
            answer = yield from self.calls.fit(fitting)
            if answer.status in (pb.FIT_STATUS_SUMMARY_NEEDED, pb.FIT_STATUS_WAIT):
                yield from self._announce(answer)
            if answer.status == pb.FIT_STATUS_SUMMARY_NEEDED:
                rounds = Rounds(self.calls, self.request, self.provider, fitting)
                answer = yield from self.summaries.run(rounds, answer)
                if answer.status == pb.FIT_STATUS_SUMMARY_UNAVAILABLE:
                    self._failure = rounds.failure
            if answer.status != pb.FIT_STATUS_WAIT:
                yield from self._conclude(fitting, answer)
                return answer
            runner, seconds = self.calls.service.runner, answer.wait_ms / 1000
            yield runner.wait(under_way, seconds) if under_way else runner.sleep(seconds)
        raise ServiceError(StatusCode.DEADLINE_EXCEEDED, "another caller's summary never came")

    def _summaries_under_way(self) -> list[Job]:
        jobs = (each.summary for each in self.calls.conversation.with_best_relative())
        return [job for job in jobs if job and self.calls.service.runner.is_running(job)]

    def _announce(self, answer: pb.FitResponse) -> Steps[None]:
        self.provider.waits_for_summary()
        if not self.announced and answer.decision.action:
            self.announced = True
            yield from self.calls.tell(decision=decision_of(answer.decision))

    def _conclude(self, fitting: pb.FitRequest, answer: pb.FitResponse) -> Steps[None]:
        if answer.status == pb.FIT_STATUS_FITS:
            self.calls.conversation.state.generation = answer.generation
            if answer.summary_calls and not self._summaries_under_way():
                rounds = Rounds(self.calls, self.request, self.provider, fitting)
                self.summaries.prepare(rounds, answer)
        for remedy in answer.remedies:
            if not remedy.reused:
                yield from self.calls.tell(remedy=remedy)
        for remedy in answer.observed:
            yield from self.calls.tell(remedy=remedy, observed=True)
        warn_of_trouble(answer)


def _entries_of(returned: Draft, answer: pb.FitResponse, sent: list[Entry]) -> list[Entry]:
    return [
        sent[origin] if origin >= 0 else read_message(unmarked(message.raw))
        for origin, message in zip(answer.origins, returned.messages or (), strict=True)
    ]
