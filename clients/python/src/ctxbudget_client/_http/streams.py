"""A streamed HTTP response, passed on as it arrives and reported when it ends."""

import json
import re
import time
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from ctxbudget_client._runners import Job, Runner
from ctxbudget_client._step.provider import StreamWatch
from ctxbudget_client._waiting import Steps, run, run_async
from ctxbudget_client._wire.openings import HOLD_SECONDS, is_preamble, refusal_in
from ctxbudget_client.v1 import budget_pb2 as pb

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
_DATA = re.compile(rb"(?m)^data:([^\r\n]*)[\r\n]")
_NO_CHOICES = re.compile(rb'"choices"\s*:\s*(\[\s*\]|null)')
# Usage comes at a stream's ends, so past the first size the middle goes, leaving the second.
_LONG_BYTES, _END_BYTES = 4 * 2**20, 2**18
# A stream that cannot be cut between events is reported without its body past this.
_MAX_BYTES = 30 * 2**20


class _Capture:
    """Keeps enough of a stream for its report, and takes out the usage chunk if we asked for it."""

    def __init__(self, watch: StreamWatch) -> None:
        self._watch = watch
        self._kept: bytearray | None = bytearray()
        self._cut_at = _LONG_BYTES
        self._unfinished = b""  # the start of an event, which no SDK could use yet

    def passing(self, chunk: bytes) -> bytes:
        self._keep(chunk)
        if not self._watch.hide_usage:
            return chunk
        data, start, passed = self._unfinished + chunk, 0, []
        for end in _EVENT_END.finditer(data):
            event, start = data[start : end.end()], end.end()
            if not _is_only_usage(event):
                passed.append(event)
        self._unfinished = data[start:]
        return b"".join(passed)

    def rest(self) -> bytes:
        rest, self._unfinished = self._unfinished, b""
        return b"" if _is_only_usage(rest) else rest

    def finish(self) -> None:
        kept, self._kept = self._kept, None
        if kept is not None:
            self._watch.report(bytes(kept))

    def __del__(self) -> None:
        self.finish()  # of a response that was neither read nor closed

    def _keep(self, chunk: bytes) -> None:
        if (kept := self._kept) is None:
            return
        kept += chunk
        if len(kept) > self._cut_at:
            ends = [end.end() for end in _EVENT_END.finditer(kept)]
            middle = [at for at in ends[:-1] if _END_BYTES <= at <= len(kept) - _END_BYTES]
            if middle and kept.lstrip().startswith(_FIELDS):
                del kept[middle[0] : middle[-1]]
            self._cut_at = len(kept) + _LONG_BYTES
        if len(kept) > _MAX_BYTES:
            kept.clear()
            self.finish()


def _is_only_usage(event: bytes) -> bool:
    if b'"choices"' in event and not _NO_CHOICES.search(event):
        return False
    chunk = _parsed(event.partition(b"data:")[2])
    if not isinstance(chunk, dict):
        return False
    return bool(chunk.get("usage")) and not (chunk.get("choices") or chunk.get("error"))


class Chunks:
    """A response's body as it arrives, decompressed. The wait for a chunk can be cut short."""

    def __init__(self, response: Any, runner: Runner) -> None:
        self._response, self._runner = response, runner
        self._chunks = response.aiter_bytes() if runner.asynchronous else response.iter_bytes()
        self._reading: Job | None = None

    def next(self) -> Steps[bytes | None]:
        """None at the end."""
        if self._reading is None:
            return (yield from self._read())
        yield self._runner.wait([self._reading], None)
        reading, self._reading = self._reading, None
        return reading.result()  # type: ignore[no-any-return]

    def arrives_within(self, seconds: float) -> Steps[bool]:
        """Either way, `next` gives that chunk."""
        self._reading = reading = self._runner.start(self._read())
        yield self._runner.wait([reading], seconds)
        return reading.done()

    def close(self) -> Steps[None]:
        if self._reading is not None and self._reading.cancel():
            yield self._runner.wait([self._reading], None)
        yield self._response.aclose() if self._runner.asynchronous else self._response.close()

    def _read(self) -> Steps[bytes | None]:
        chunks = self._chunks
        return (yield anext(chunks, None) if self._runner.asynchronous else next(chunks, None))  # type: ignore[no-any-return]


def read_opening(chunks: Chunks) -> Steps[bytes]:
    """Reads a stream up to its first event with content, or for as long as it may be held."""
    opening = (yield from chunks.next()) or b""
    hold_until = time.monotonic() + HOLD_SECONDS
    while opening and _is_all_preamble(opening) and len(opening) <= _END_BYTES:
        if not (yield from chunks.arrives_within(hold_until - time.monotonic())):
            break
        if (chunk := (yield from chunks.next())) is None:
            break
        opening += chunk
    return opening


def _is_all_preamble(opening: bytes) -> bool:
    text = opening.lstrip()
    if not any(field.startswith(text[: len(field)]) for field in _FIELDS):
        return False  # not server-sent events, so any bytes may be of use
    return all(is_preamble(_parsed(found[1])) for found in _DATA.finditer(opening))


def refusal_before_content(opening: bytes, status: int) -> pb.ProviderError | None:
    """The error, where a server sends one before any content, or in place of the stream."""
    for found in _DATA.finditer(opening):
        if not is_preamble(event := _parsed(found[1])):
            return refusal_in(event, status)
    return refusal_in(_parsed(opening), status)


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        return None


class _PassingStream:
    def __init__(self, opening: bytes, chunks: Chunks, watch: StreamWatch) -> None:
        self._chunks, self._capture = chunks, _Capture(watch)
        self._opening = self._capture.passing(opening)

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield self._opening
            while (chunk := run(self._chunks.next())) is not None:
                if passed := self._capture.passing(chunk):
                    yield passed
            yield self._capture.rest()
        finally:
            self._capture.finish()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            yield self._opening
            while (chunk := await run_async(self._chunks.next())) is not None:
                if passed := self._capture.passing(chunk):
                    yield passed
            yield self._capture.rest()
        finally:
            self._capture.finish()

    def close(self) -> None:
        self._capture.finish()
        run(self._chunks.close())

    async def aclose(self) -> None:
        self._capture.finish()
        await run_async(self._chunks.close())


@cache
def passing_stream_class(library: Any, *, asynchronous: bool) -> Any:
    """Each library takes only streams of its own base class."""
    base = library.AsyncByteStream if asynchronous else library.SyncByteStream
    return type("PassingStream", (_PassingStream, base), {})
