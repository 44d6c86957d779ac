"""The asyncio client. Each method has the contract of its twin in the blocking one."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, TypeVar, cast

from ctxbudget_client._client import BaseClient
from ctxbudget_client._errors import ServiceError
from ctxbudget_client._runners import Tasks
from ctxbudget_client._session import BaseSession, Reporting
from ctxbudget_client._types import Decision, Purpose
from ctxbudget_client._waiting import run_async
from ctxbudget_client._wire.outcomes import Events, outcome_of
from ctxbudget_client.v1 import budget_pb2 as pb

T = TypeVar("T")


class AsyncSession(BaseSession):
    """As Session, made by `AsyncClient.session`."""

    async def send(self, request: Any, call: Callable[[Any], Awaitable[T]]) -> T:
        """As `Session.send`, with the same errors. What `call` returns is awaited."""
        return cast(T, await run_async(self._sending(request, call)))

    async def decide(self, request: object) -> Decision:
        """As `Session.decide`, with the same errors."""
        return await run_async(self._deciding(request))

    async def record(
        self,
        response: object,
        *,
        decision: Decision | None = None,
        purpose: Purpose = Purpose.ASSISTANT,
        background: bool = False,
    ) -> pb.RecordUsageResponse | None:
        """As `Session.record`. If the event loop ends, a report that waits gets one more try."""
        how = self._reporting(decision, purpose, background)
        return await run_async(self._recording(outcome_of(response), how))

    async def record_error(
        self,
        error: BaseException | pb.ProviderError,
        *,
        decision: Decision | None = None,
        purpose: Purpose = Purpose.ASSISTANT,
    ) -> pb.RecordUsageResponse | None:
        """As `record`, for what the SDK raised. If the answer has `decide_again`, do so."""
        return await self.record(error, decision=decision, purpose=purpose)

    def record_stream(
        self,
        stream: AsyncIterable[T],
        *,
        decision: Decision | None = None,
        purpose: Purpose = Purpose.ASSISTANT,
        background: bool = False,
    ) -> AsyncGenerator[T, None]:
        """As `Session.record_stream`. To leave it early, wrap it in `contextlib.aclosing`."""
        return self._passing_on(stream, self._reporting(decision, purpose, background))

    async def _passing_on(
        self, stream: AsyncIterable[T], how: Reporting
    ) -> AsyncGenerator[T, None]:
        events = Events()
        try:
            async for event in stream:
                events.add(event)
                yield event
        except (Exception, GeneratorExit):
            # A failure to record must not hide why the stream ended.
            with suppress(ServiceError, RuntimeError):
                if events:
                    await run_async(self._recording(events.outcome(), how))
            raise
        await run_async(self._recording(events.outcome(), how))


class AsyncClient(BaseClient[AsyncSession]):
    """As Client, with the same options and errors, for one event loop at a time.

    A call raises RuntimeError in a second loop while the first is open, and in a process that was
    forked after any AsyncClient had made a call.
    """

    _runner_class = Tasks
    _session_class = AsyncSession

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def flush(self) -> None:
        """As `Client.flush`."""
        await run_async(self._shared.flush())

    async def close(self) -> None:
        """As `Client.close`. An event loop that ends without it gives up summaries at once."""
        await run_async(self._shared.close())

    async def decide(self, request: pb.DecideRequest) -> pb.DecideResponse:
        """As `Client.decide`."""
        return cast(pb.DecideResponse, await self._call(request))

    async def fit(self, request: pb.FitRequest) -> pb.FitResponse:
        """As `Client.fit`."""
        return cast(pb.FitResponse, await self._call(request))

    async def estimate(self, request: pb.EstimateRequest) -> pb.EstimateResponse:
        """As `Client.estimate`."""
        return cast(pb.EstimateResponse, await self._call(request))

    async def record_usage(self, request: pb.RecordUsageRequest) -> pb.RecordUsageResponse:
        """As `Client.record_usage`."""
        return cast(pb.RecordUsageResponse, await self._call(request))

    async def inspect(self, request: pb.InspectRequest) -> pb.InspectResponse:
        """As `Client.inspect`."""
        return cast(pb.InspectResponse, await self._call(request))

    async def list_sessions(self, request: pb.ListSessionsRequest) -> pb.ListSessionsResponse:
        """As `Client.list_sessions`."""
        return cast(pb.ListSessionsResponse, await self._call(request))

    async def get_spend(self, request: pb.GetSpendRequest) -> pb.GetSpendResponse:
        """As `Client.get_spend`."""
        return cast(pb.GetSpendResponse, await self._call(request))

    async def delete_session(self, request: pb.DeleteSessionRequest) -> pb.DeleteSessionResponse:
        """As `Client.delete_session`."""
        return cast(pb.DeleteSessionResponse, await self._call(request))

    async def reset_learned(self, request: pb.ResetLearnedRequest) -> pb.ResetLearnedResponse:
        """As `Client.reset_learned`."""
        return cast(pb.ResetLearnedResponse, await self._call(request))

    async def _call(self, request: object) -> Any:
        return await run_async(self._shared.service.call(request))
