"""When a failed call to the service is tried again, and what a client remembers of an outage."""

import logging
import math
import random
import time
from collections.abc import Iterator
from typing import Any

import grpc
from grpc import StatusCode

from ctxbudget_client._errors import RateLimitError, ServiceError, failure, kind_of
from ctxbudget_client.v1 import budget_pb2 as pb

log = logging.getLogger("ctxbudget_client")

# A replica that stops cancels the calls that it has not yet begun.
_RETRIED = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)
# An outage is retried for this share of the timeout. A later try would look like a service hanging.
_RETRIED_SHARE = 0.9
# Where a model call waits on us, an outage is retried for only this share,
_HURRIED_SHARE = 0.2
# and a service that hung is left alone for this many timeouts.
_REST_TIMEOUTS = 3
# A replica is taken for frozen after this share of the timeout, and more for a large request.
_PATIENCE_SHARE = 0.1
_BYTES_A_SECOND = 1_000_000
_MOST_KINDS_LOGGED = 50
_LOGGED_WARNINGS = ("OVER_BUDGET", "NAMES_SHORTENED")


class Health:
    """What one client has seen of the service lately."""

    def __init__(self, *, address: str, timeout: float, fail_open: bool) -> None:
        if not 0 < timeout < math.inf:
            raise ValueError("timeout must be a number of seconds above 0")
        self.address, self.timeout, self.fail_open = address, timeout, fail_open
        self.failing: set[str] = set()  # methods whose last call used up its retries
        self.resting_until: dict[str, float] = {}  # by method
        self._logged: dict[str, object] = {}
        self._refusals_logged: set[str] = set()

    def warn_once(self, method: str, consequence: str, error: ServiceError) -> None:
        """Logs a failure that the caller will not see, unless it only repeats the last one."""
        if error.code is StatusCode.INVALID_ARGUMENT:
            # This one status has many causes, each with a cure of its own.
            kind, logged = kind_of(str(error)), self._refusals_logged
            if kind not in logged and len(logged) < _MOST_KINDS_LOGGED:
                logged.add(kind)
                log.warning("%s: %s", consequence, error)
        elif self._logged.get(method) != error.code:
            self._logged[method] = error.code
            log.warning("%s: %s", consequence, error)

    def pass_on_warnings(self, decided: pb.DecideResponse) -> None:
        """Logs the first of each kind that would otherwise go unseen, as its calls succeed."""
        for warning in decided.measurement.warnings:
            if warning.code in _LOGGED_WARNINGS and warning.code not in self._logged:
                self._logged[warning.code] = True
                log.warning("%s", warning.message)

    def succeeded(self, method: str) -> None:
        self.failing.discard(method)
        self._logged.pop(method, None)


class Attempts:
    """The tries of one call. gRPC's own retries end after five, too soon for a Redis failover.

    `hurried` is for calls that fail open whatever the client's setting, and `once` for a caller
    that does its own retrying.
    """

    def __init__(self, health: Health, request: Any, *, hurried: bool, once: bool) -> None:
        self.method = type(request).__name__.removesuffix("Request")
        self._health, now = health, time.monotonic()
        self._deadline = now + health.timeout
        self._pauses, self._allowed, self._begun = pauses(), 0.0, now
        self._patience = health.timeout * _PATIENCE_SHARE + request.ByteSize() / _BYTES_A_SECOND
        self._retry_until = now + health.timeout * (_HURRIED_SHARE if hurried else _RETRIED_SHARE)
        if once or ((hurried or health.fail_open) and self.method in health.failing):
            # An agent that may go on unchecked waits for an outage once, not at every step.
            self._retry_until = now
        if hurried and now < health.resting_until.get(self.method, 0):
            raise failure(health.address, StatusCode.DEADLINE_EXCEEDED, "it is answering too late")

    def _time_left(self) -> float:
        return self._deadline - time.monotonic()

    def begin(self) -> float:
        """Starts a try, and gives the seconds that it may take."""
        self._begun, self._allowed = time.monotonic(), self._time_left()
        if self._patience < self._allowed / 2:
            self._allowed = self._patience
        return self._allowed

    def ran_out_of_patience(self, error: grpc.RpcError) -> bool:
        """The try was cut short, in case its replica is frozen. That happens once in a call."""
        cut_short = (
            error.code() is StatusCode.DEADLINE_EXCEEDED
            and self._allowed == self._patience
            and time.monotonic() - self._begun > self._allowed / 2
        )
        if cut_short:
            self._patience = math.inf
        return cut_short

    def succeeded(self) -> None:
        self._health.succeeded(self.method)

    def pause_after(self, error: grpc.RpcError) -> float:
        """Seconds until the next try. Raises a ServiceError where there is none."""
        health, code, pause = self._health, error.code(), next(self._pauses)
        sent: Any = error.trailing_metadata() or ()
        trailers = dict(list(sent))
        milliseconds = trailers.get("retry-after-ms", "")
        if code is StatusCode.RESOURCE_EXHAUSTED and milliseconds.isdecimal():
            asked = int(milliseconds) / 1000
            # The random part keeps refused agents from all coming back at once.
            if asked + pause < self._time_left():
                return asked + pause
            message = str(failure(health.address, code, error.details()))
            raise RateLimitError(code, message) from None
        if code in _RETRIED:
            if time.monotonic() + pause < self._retry_until:
                return pause
            health.failing.add(self.method)
        # A try that had only the end of the timeout does not show that the service hangs.
        elif code is StatusCode.DEADLINE_EXCEEDED and self._allowed > health.timeout / 2:
            health.resting_until[self.method] = time.monotonic() + _REST_TIMEOUTS * health.timeout
        store_away = "store-away" in trailers
        raise failure(health.address, code, error.details(), store_away=store_away) from None


def pauses() -> Iterator[float]:
    longest = 0.05
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(longest * 2, 1.0)
