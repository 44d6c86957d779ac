"""The provider as `session.send` meets it: a function that returns a reply or a stream."""

import json
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, Self

from ctxbudget_client._errors import OverBudgetError
from ctxbudget_client._service.attempts import log
from ctxbudget_client._step.provider import Reply, StreamWatch
from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.json import encode, is_object
from ctxbudget_client._wire.openings import HOLD_SECONDS, is_preamble, refusal_in
from ctxbudget_client._wire.outcomes import Events, outcome_of
from ctxbudget_client.v1 import budget_pb2 as pb

_END = object()


class FunctionProvider:
    def __init__(self, call: Callable[[Any], Any], *, asynchronous: bool, overlaps: bool) -> None:
        """With `overlaps`, `call` may be called while another call of it is under way."""
        self._call, self._asynchronous, self._overlaps = call, asynchronous, overlaps
        self.owner: object = self

    def abilities(self) -> pb.Abilities:
        return pb.Abilities(
            parallel=self._overlaps, background=self._overlaps, streaming=pb.STREAMING_IF_REFUSED
        )

    def refuse(self, refusal: pb.BudgetRefusal) -> Reply:
        return Reply(error=OverBudgetError(refusal))

    def waits_for_summary(self) -> None:
        pass

    def ask(self, request: Any, watch: StreamWatch) -> Steps[Reply]:
        try:
            value = yield self._call(request)
            if (stream := _stream_in(value)) is not None:
                watched = WatchedStream(stream, watch, asynchronous=self._is_async(stream))
                refusal = yield from watched._read_opening()
                value = watched if stream is value else {**value, "stream": watched}
                return Reply(value=value, outcome=refusal)
        except Exception as error:
            return Reply(error=error, outcome=outcome_of(error))
        try:
            return Reply(value=value, outcome=outcome_of(value))
        except TypeError as error:
            log.warning("usage not recorded: %s", error)  # the answer is paid for, so it goes on
            watch.report(b"")
            return Reply(value=value)

    def summarise(self, request: Any, call: pb.SummaryCall) -> Steps[Reply]:
        try:
            value = yield self._call(request)
            if (stream := _stream_in(value)) is None:
                return Reply(value=value, outcome=outcome_of(value))
            events = yield _collect(stream) if self._is_async(stream) else list(stream)
            captured = Events(whole=True)
            for event in events:
                captured.add(event)
        except Exception as error:
            return Reply(error=error, outcome=outcome_of(error))
        return Reply(value=events, outcome=captured.outcome())

    def _is_async(self, stream: object) -> bool:
        return self._asynchronous and hasattr(stream, "__aiter__")


async def _collect(stream: Any) -> list[Any]:
    return [event async for event in stream]


def _stream_in(value: Any) -> Any:
    """The value if it is a stream, or the stream in boto3's answer, or None."""
    value = value.get("stream") if isinstance(value, Mapping) else value
    if isinstance(value, Iterator | AsyncIterator):
        return value
    is_whole = is_object(value) or isinstance(value, str | bytes | bytearray | list | tuple)
    iterable = hasattr(value, "__iter__") or hasattr(value, "__aiter__")
    return value if iterable and not is_whole and not hasattr(value, "status_code") else None


class WatchedStream:
    """An SDK's stream, blocking or not, which is reported when it ends, breaks or is closed.

    Its other attributes are the stream's own.
    """

    def __init__(self, stream: Any, watch: StreamWatch, *, asynchronous: bool) -> None:
        self._stream, self._watch, self._asynchronous = stream, watch, asynchronous
        self._events: Events | None = None  # None while there is nothing for it to report
        self._read_ahead: deque[Any] = deque()
        self._iterator: Any = aiter(stream) if asynchronous else iter(stream)

    def _read_opening(self) -> Steps[pb.ProviderError | None]:
        """Reads up to the first event with content. Gives the refusal, if one comes before it."""
        opening, refusal, hold_until = [], None, None
        while (event := (yield self._next())) is not _END:
            opening.append(event)
            fields = _as_json(event)
            refusal = refusal or refusal_in(fields)
            # The caller's stream is read on no other thread, so only an event can end the hold.
            hold_until = hold_until or time.monotonic() + HOLD_SECONDS
            if not refusal and (not is_preamble(fields) or time.monotonic() > hold_until):
                break
        self._events = None if refusal else Events()
        self._read_ahead.extend(filter(self._passes, opening))
        return refusal

    def _next(self) -> Any:
        return anext(self._iterator, _END) if self._asynchronous else next(self._iterator, _END)

    def __del__(self) -> None:
        self._finish()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that leaving a `for` loop early is noticed too.
        try:
            while True:
                yield next(self)
        except StopIteration:
            return
        except GeneratorExit:
            self._finish()
            raise

    def __next__(self) -> Any:
        if self._read_ahead:
            return self._read_ahead.popleft()
        try:
            while not self._passes(event := next(self._iterator)):
                pass
        except Exception as error:
            self._finish(None if isinstance(error, StopIteration) else error)
            raise
        return event

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._read_ahead:
            return self._read_ahead.popleft()
        try:
            while not self._passes(event := await anext(self._iterator)):
                pass
        except Exception as error:
            self._finish(None if isinstance(error, StopAsyncIteration) else error)
            raise
        return event

    def close(self) -> Any:
        """Await it where the stream's own must be awaited."""
        self._finish()
        closing = getattr(self._stream, "close", None) or getattr(self._stream, "aclose", None)
        return closing() if closing else None

    async def aclose(self) -> None:
        if (closing := self.close()) is not None:
            await closing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _passes(self, event: Any) -> bool:
        if self._events is not None:
            try:
                self._events.add(event)
            except TypeError as error:
                log.warning("usage not recorded: %s", error)
                self._finish()
        if not (self._watch.hide_usage and is_object(event)):
            return True
        fields = dict(event)
        return bool(fields.get("choices") or not fields.get("usage"))

    def _finish(self, error: Exception | None = None) -> None:
        events, self._events = self._events, None
        if events is not None:
            self._watch.report(events.outcome())
            if error is not None:
                self._watch.report(outcome_of(error))


def _as_json(event: Any) -> Any:
    try:
        return json.loads(encode(event)) if is_object(event) else None
    except TypeError:
        return None
