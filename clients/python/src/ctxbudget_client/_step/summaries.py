"""Runs the summary calls that Fit asks for, and hands their answers back to it."""

import asyncio
import time
from contextlib import suppress

from grpc import StatusCode

from ctxbudget_client._errors import ServiceError
from ctxbudget_client._runners import Job, Runner
from ctxbudget_client._service.attempts import log
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._step.provider import Provider, Reply
from ctxbudget_client._types import decision_of
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.outcomes import without_keys
from ctxbudget_client._wire.requests import Request
from ctxbudget_client.v1 import budget_pb2 as pb

_MAX_ROUNDS = 200
# How long closing waits for Fit to hear that summaries were given up.
_FAREWELL_SECONDS = 1.0
# A server that answers one call at a time should get the agent's own request first.
_HEAD_START_SECONDS = 0.05


class Rounds:
    """The rounds of one fitting, from the answer that first asked for summary calls."""

    def __init__(
        self, calls: Calls, request: Request, provider: Provider, fitting: pb.FitRequest
    ) -> None:
        self.calls, self.provider = calls, provider
        self._request, self._fitting, self._runner = request, fitting, calls.service.runner
        self._replies: list[Reply | None] = []  # of the round under way
        self._given_up = False

    @property
    def failure(self) -> Reply | None:
        """The first call of the last round that failed."""
        return next((reply for reply in self._replies if reply and reply.refusal), None)

    def run(self, fitted: pb.FitResponse) -> Steps[pb.FitResponse]:
        decision = decision_of(fitted.decision)
        for _ in range(_MAX_ROUNDS):
            self._fitting.continuation = fitted.continuation
            self._replies = [None] * len(fitted.summary_calls)
            try:
                if fitted.status == pb.FIT_STATUS_FITS:
                    yield self._runner.sleep(_HEAD_START_SECONDS)
                yield from self._ask_all(list(fitted.summary_calls))
            except (asyncio.CancelledError, KeyboardInterrupt):
                yield from self.give_up()
                raise
            if self._given_up:
                raise ServiceError(StatusCode.CANCELLED, "the client closed during a summary")
            fitted = yield from self.calls.fit(self._with_answers())
            for cost in fitted.summary_costs:
                yield from self.calls.tell(summary=cost, decision=decision)
            if fitted.status != pb.FIT_STATUS_SUMMARY_NEEDED:
                return fitted
        raise ServiceError(StatusCode.INTERNAL, f"Fit took over {_MAX_ROUNDS} rounds")

    def give_up(self) -> Steps[None]:
        """Hands over the answers that have come, so that nobody waits for the others."""
        if not self._given_up and self._replies:
            self._given_up = True
            with suppress(ServiceError, RuntimeError):
                yield from self.calls.service.call(self._with_answers(), hurried=True, once=True)
        self._given_up = True

    def _ask_all(self, summary_calls: list[pb.SummaryCall]) -> Steps[None]:
        first, *others = (self._ask(index, call) for index, call in enumerate(summary_calls))
        jobs = [self._runner.start(steps) for steps in others]
        try:
            yield from first
            yield self._runner.wait(jobs, None)
        finally:
            for job in jobs:
                job.cancel()

    def _ask(self, index: int, call: pb.SummaryCall) -> Steps[None]:
        if not self._given_up:
            request = self._request.for_summary(call.body)
            self._replies[index] = yield from self.provider.summarise(request, call)

    def _with_answers(self) -> pb.FitRequest:
        fitting = pb.FitRequest()
        fitting.CopyFrom(self._fitting)
        for reply in self._replies:
            answer = fitting.summary_answers.add()
            if reply is None:
                continue
            outcome = without_keys(reply.outcome or b"", self._request.secrets)
            if isinstance(outcome, pb.ProviderError):
                answer.error.CopyFrom(outcome)
            else:
                answer.response.format = fitting.prompt.provider_request.format
                answer.response.body = outcome if isinstance(outcome, bytes) else b""
        return fitting


class Summaries:
    """One client's rounds that run apart from the step that began them."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._under_way: dict[Job, Rounds] = {}

    def run(self, rounds: Rounds, fitted: pb.FitResponse) -> Steps[pb.FitResponse]:
        """For a summary that is needed now. If the step is cancelled, the rounds go on."""
        if not self._runner.asynchronous:  # nothing cancels a blocking step
            return (yield from rounds.run(fitted))
        job = self._start(rounds, rounds.run(fitted))
        yield self._runner.wait([job], None)
        if job.cancelled():
            raise ServiceError(StatusCode.CANCELLED, "the client closed during a summary")
        return job.result()  # type: ignore[no-any-return]

    def prepare(self, rounds: Rounds, fitted: pb.FitResponse) -> None:
        """Starts a summary that will be needed soon."""
        self._start(rounds, _preparing(rounds, fitted))

    def flush(self, deadline: float, owner: object = None) -> Steps[None]:
        """Waits for those of one owner, or for all."""
        yield self._runner.wait(list(self._of(owner)), max(0, deadline - time.monotonic()))

    def give_up(self, owner: object = None) -> Steps[None]:
        under_way = self._of(owner)
        farewells = [self._runner.start(rounds.give_up()) for rounds in under_way.values()]
        yield self._runner.wait(farewells, _FAREWELL_SECONDS)
        # A thread cannot be stopped. It ends with its call to the provider, and does no more.
        cancelled = [job for job in (*under_way, *farewells) if job.cancel()]
        yield self._runner.wait(cancelled, _FAREWELL_SECONDS)

    def _start(self, rounds: Rounds, steps: Steps[object]) -> Job:
        job = rounds.calls.conversation.summary = self._runner.start(steps)
        self._under_way[job] = rounds
        job.add_done_callback(self._under_way.pop)
        return job

    def _of(self, owner: object) -> dict[Job, Rounds]:
        return {
            job: rounds
            for job, rounds in list(self._under_way.items())
            if self._runner.is_running(job) and owner in (None, rounds.provider.owner)
        }


def _preparing(rounds: Rounds, fitted: pb.FitResponse) -> Steps[None]:
    try:
        warn_of_trouble((yield from rounds.run(fitted)))
    except ServiceError as error:
        rounds.calls.service.health.warn_once("Fit", "a summary was not prepared", error)
    except Exception:
        log.exception("a summary was not prepared")
    finally:
        rounds.calls.conversation.has_new_summary = True


def warn_of_trouble(fitted: pb.FitResponse) -> None:
    for warning in fitted.decision.measurement.warnings:
        if warning.code in ("SUMMARY_FAILED", "HISTORY_UNSTABLE"):
            log.warning("%s", warning.message)
