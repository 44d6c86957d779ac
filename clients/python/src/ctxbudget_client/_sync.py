"""The blocking client."""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

from ctxbudget_client._client import BaseClient
from ctxbudget_client._errors import ServiceError
from ctxbudget_client._runners import Threads
from ctxbudget_client._session import BaseSession, Reporting
from ctxbudget_client._types import Decision, Purpose
from ctxbudget_client._waiting import run
from ctxbudget_client._wire.outcomes import Events, outcome_of
from ctxbudget_client.v1 import budget_pb2 as pb

T = TypeVar("T")


class Session(BaseSession):
    """One line of history, made by `Client.session`.

    Either let `send` do everything, or call `decide` before each model call and `record` after it.
    """

    def send(self, request: Any, call: Callable[[Any], T]) -> T:
        """Makes `request` fit, sends it with `call`, and gives what that returned.

            response = session.send(request, lambda fitted: openai.responses.create(**fitted))

        Keep your full history and pass it at every step. It is never changed: the session
        remembers what stands for its older part, so a summary is made once.

        Args:
            request: The SDK call's arguments as a dict, or the request's JSON.
            call: Sends a request of that same kind to the provider. It is also given any summary
                requests, and after a refusal that fitting can cure, a smaller request. If it
                returns a stream, you get one like it, which is reported when it ends.

        Raises:
            Exception: Whatever `call` raised, if fitting could not cure it. A failure of the
                service is logged and never raised: the request then goes out unchecked.
            OverBudgetError: One of the tenant's budgets has no room, so no call was made.
            TypeError: `request` holds something that has no JSON.
            ValueError: `request` is text that is not JSON.
        """
        return cast(T, run(self._sending(request, call)))

    def decide(self, request: object) -> Decision:
        """Says whether `request` fits, and what to do if it does not.

        Args:
            request: The SDK call's arguments as a dict, or the request's JSON. Keys and headers
                among them are left out. Only what was added since the last call is sent.

        Raises:
            UnavailableError: The service gave no answer in time, and `fail_open` is off.
            RateLimitError: The tenant stayed over its rate, and `fail_open` is off.
            ServiceError: The service refused the request or our key. The message says why.
            TypeError: `request` holds something that has no JSON.
            ValueError: `request` is text that is not JSON.
        """
        return run(self._deciding(request))

    def record(
        self,
        response: object,
        *,
        decision: Decision | None = None,
        purpose: Purpose = Purpose.ASSISTANT,
        background: bool = False,
    ) -> pb.RecordUsageResponse | None:
        """Reports the provider's answer, so that the next decision starts from its true count.

        Args:
            response: The SDK's response, its usage, a list of stream events, an HTTP body, a
                TokenUsage, or the message that LangChain or Pydantic AI made of the response.
            decision: The one that this answers. The default is the session's last.
            purpose: COMPACTION or OTHER for a call that was not the conversation's next turn.
            background: Return at once, and deliver the report behind the agent's back. A failure
                to deliver it is logged.

        Returns:
            The service's reading. None in the background, and where the report has to wait for
            the service: the decision was unchecked, or `fail_open` hid an outage.

        Raises:
            ServiceError: As for `decide`, but never in the background.
            TypeError: `response` is none of the above.
        """
        how = self._reporting(decision, purpose, background)
        return run(self._recording(outcome_of(response), how))

    def record_error(
        self,
        error: BaseException | pb.ProviderError,
        *,
        decision: Decision | None = None,
        purpose: Purpose = Purpose.ASSISTANT,
    ) -> pb.RecordUsageResponse | None:
        """As `record`, for what the SDK raised. If the answer has `decide_again`, do so."""
        return self.record(error, decision=decision, purpose=purpose)

    def record_stream(
        self,
        stream: Iterable[T],
        *,
        decision: Decision | None = None,
        purpose: Purpose = Purpose.ASSISTANT,
        background: bool = False,
    ) -> Generator[T, None, None]:
        """Yields the stream's events, and records them when it ends, breaks or is left.

        The options are those of `record`. What the stream raises is passed on. A failure to record
        is raised only after a stream that ended well.
        """
        return self._passing_on(stream, self._reporting(decision, purpose, background))

    def _passing_on(self, stream: Iterable[T], how: Reporting) -> Generator[T, None, None]:
        events = Events()
        try:
            for event in stream:
                events.add(event)
                yield event
        except (Exception, GeneratorExit):
            # A failure to record must not hide why the stream ended.
            with suppress(ServiceError, RuntimeError):
                if events:
                    run(self._recording(events.outcome(), how))
            raise
        run(self._recording(events.outcome(), how))


class Client(BaseClient[Session]):
    """One per process is enough: threads may share it, and a forked child reconnects.

    Start from `http_client` or `session`. The methods that take a protobuf request are the plain
    RPCs of budget.proto. They never fail open, and raise UnavailableError if the service gives no
    answer in time, ServiceError if it refuses, and RuntimeError once the client is closed.
    """

    _runner_class = Threads
    _session_class = Session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def flush(self) -> None:
        """Waits for the reports and summaries in the background, for one timeout at most."""
        run(self._shared.flush())

    def close(self) -> None:
        """Flushes, gives up what has not ended, and disconnects. Closing again does nothing."""
        run(self._shared.close())

    def decide(self, request: pb.DecideRequest) -> pb.DecideResponse:
        """Prices a request, and says what to do with it."""
        return cast(pb.DecideResponse, self._call(request))

    def fit(self, request: pb.FitRequest) -> pb.FitResponse:
        """One round of rewriting a request so that it fits."""
        return cast(pb.FitResponse, self._call(request))

    def estimate(self, request: pb.EstimateRequest) -> pb.EstimateResponse:
        """Prices a request, and changes nothing."""
        return cast(pb.EstimateResponse, self._call(request))

    def record_usage(self, request: pb.RecordUsageRequest) -> pb.RecordUsageResponse:
        """Reports how the provider answered."""
        return cast(pb.RecordUsageResponse, self._call(request))

    def inspect(self, request: pb.InspectRequest) -> pb.InspectResponse:
        """Shows what is known of one session. An unknown one is a ServiceError, NOT_FOUND."""
        return cast(pb.InspectResponse, self._call(request))

    def list_sessions(self, request: pb.ListSessionsRequest) -> pb.ListSessionsResponse:
        """Lists the live sessions under most pressure."""
        return cast(pb.ListSessionsResponse, self._call(request))

    def get_spend(self, request: pb.GetSpendRequest) -> pb.GetSpendResponse:
        """Adds up what was used, and what it cost."""
        return cast(pb.GetSpendResponse, self._call(request))

    def delete_session(self, request: pb.DeleteSessionRequest) -> pb.DeleteSessionResponse:
        """Forgets a session. Deleting an unknown one succeeds."""
        return cast(pb.DeleteSessionResponse, self._call(request))

    def reset_learned(self, request: pb.ResetLearnedRequest) -> pb.ResetLearnedResponse:
        """Forgets the limits and the calibration that the tenant has learned for a model."""
        return cast(pb.ResetLearnedResponse, self._call(request))

    def _call(self, request: object) -> Any:
        return run(self._shared.service.call(request))
