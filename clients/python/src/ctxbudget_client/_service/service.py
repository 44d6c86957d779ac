"""A client's way to the service, blocking or under asyncio."""

import asyncio
import math
import os
import time
from contextlib import suppress
from typing import Any

import grpc

from ctxbudget_client._errors import UnusableClientError
from ctxbudget_client._runners import Runner
from ctxbudget_client._service import forks
from ctxbudget_client._service.attempts import Attempts, Health
from ctxbudget_client._service.connection import Connection
from ctxbudget_client._service.embedded import Embedded
from ctxbudget_client._waiting import Steps

_SECONDS_BETWEEN_NEW_CHANNELS = 1.0


class _Channel:
    def __init__(self, connection: Connection, *, asynchronous: bool) -> None:
        self.pid = os.getpid()
        self.loop = asyncio.get_running_loop() if asynchronous else None
        self.channel, self.stub = connection.open(grpc.aio if asynchronous else grpc)


class Service:
    def __init__(self, target: Connection | Embedded, health: Health, runner: Runner) -> None:
        self._target, self.health, self.runner = target, health, runner
        self.closed = False
        # By process id. A child leaves its parent's channel alone.
        self._channels: dict[int, _Channel] = {}
        # Channels that were replaced, each with the time by which its calls will have ended.
        self._retired: dict[_Channel, float] = {}
        self._replaced_at = -math.inf

    def call(self, request: Any, *, hurried: bool = False, once: bool = False) -> Steps[Any]:
        """`Attempts` explains the options."""
        self._check_open()
        if isinstance(target := self._target, Embedded):
            future = target.submit(request)
            if self.runner.asynchronous:
                with suppress(Exception):  # `reply` raises it, in the client's own terms
                    yield asyncio.wrap_future(future)
            return target.reply(request, future)
        if self._retired:
            yield from self._close_retired(time.monotonic())
        attempts = Attempts(self.health, request, hurried=hurried, once=once)
        while True:
            try:
                with forks.calling(asynchronous=self.runner.asynchronous):
                    channel = self._channel(target)
                    reply = yield getattr(channel.stub, attempts.method)(
                        request, timeout=attempts.begin(), metadata=target.metadata()
                    )
            except grpc.RpcError as error:
                if attempts.ran_out_of_patience(error):
                    self._replace(channel)
                else:
                    yield self.runner.sleep(attempts.pause_after(error))
            else:
                attempts.succeeded()
                return reply

    def close(self) -> Steps[None]:
        self.closed = True
        if channel := self._channels.pop(os.getpid(), None):
            self._retired[channel] = 0
        if forks.usable():
            yield from self._close_retired(math.inf)
        yield self.runner.close()
        if isinstance(target := self._target, Embedded):
            if self.runner.asynchronous:
                yield asyncio.to_thread(target.close)
            else:
                target.close()

    def _check_open(self) -> None:
        if self.closed:
            raise UnusableClientError("this client is closed; make another")

    def _channel(self, connection: Connection) -> _Channel:
        self._check_open()
        pid = os.getpid()
        channel = self._channels.get(pid)
        # Frameworks with a blocking front run each task in a new loop, once the last has closed.
        if channel is None or (channel.loop and channel.loop.is_closed()):
            channel = _Channel(connection, asynchronous=self.runner.asynchronous)
            self._channels[pid] = channel
        elif channel.loop and channel.loop is not asyncio.get_running_loop():
            raise UnusableClientError(
                "this client belongs to another event loop; make one for each"
            )
        return channel

    def _replace(self, channel: _Channel) -> None:
        """A frozen replica keeps its connections, but cannot finish a new channel's handshake."""
        now = time.monotonic()
        is_current = self._channels.get(channel.pid) is channel
        if is_current and now - self._replaced_at >= _SECONDS_BETWEEN_NEW_CHANNELS:
            self._replaced_at = now
            self._retired[channel] = now + self.health.timeout
            self._channels.pop(channel.pid, None)

    def _close_retired(self, now: float) -> Steps[None]:
        for channel, unused_from in list(self._retired.items()):
            if unused_from <= now and channel.pid == os.getpid():
                self._retired.pop(channel, None)
                yield channel.channel.close()
