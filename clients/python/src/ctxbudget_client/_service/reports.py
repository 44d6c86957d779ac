"""Reports that are delivered while the agent goes on: bounded, in order, and through an outage."""

import asyncio
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress

from ctxbudget_client._errors import (
    RateLimitError,
    ServiceError,
    StoreAwayError,
    UnavailableError,
    UnusableClientError,
)
from ctxbudget_client._runners import Job
from ctxbudget_client._service.attempts import log, pauses
from ctxbudget_client._service.service import Service
from ctxbudget_client._waiting import Steps
from ctxbudget_client.v1 import budget_pb2 as pb

_MAX_REPORTS = 1000
_MAX_BYTES = 64 * 2**20
_RETRY_SECONDS = 600
# A decision waits for its conversation's last report for at most this share of the timeout.
_DECISION_WAIT_SHARE = 0.1
# A program must not hang at its exit because the service has been down all along.
_FLUSH_SECONDS_IN_OUTAGE = 2.0
_GLANCE_SECONDS = 0.05

OnReply = Callable[[pb.RecordUsageResponse], None]


class Reports:
    def __init__(self, service: Service) -> None:
        self._service, self._runner, self._pid = service, service.runner, os.getpid()
        self._sizes: dict[Job, int] = {}  # of those that wait
        self._unsent: dict[int, pb.RecordUsageRequest] = {}  # those that no replica has seen, by id
        self._held: set[int] = set()  # those whose charge a replica holds, by id
        self._stalled = False  # the service is taking none, so nobody waits for one
        self._last_checked_at = -math.inf  # when the last one with a ticket was queued
        self._dropped = 0  # since the service was last told
        self._drop_logged = False

    def queue(self, report: pb.RecordUsageRequest, on_reply: OnReply) -> Job | None:
        """Never waits and never raises. A report that cannot be kept is counted as dropped."""
        if self._pid != os.getpid():  # a forked child leaves its parent's reports to the parent
            self._pid, self._sizes, self._unsent, self._dropped = os.getpid(), {}, {}, 0
        sizes, size, now = list(self._sizes.values()), report.ByteSize(), time.monotonic()
        if self._service.closed:
            return None
        if len(sizes) >= _MAX_REPORTS or sum(sizes) + size > _MAX_BYTES:
            self._drop(f"{len(sizes)} reports are waiting for the service")
            return None
        if report.ticket:
            self._last_checked_at = now
        else:
            self._stalled = True
        self._unsent[id(report)] = report
        delivery = self._deliver(report, on_reply, until=now + _RETRY_SECONDS)
        try:
            job = self._runner.start_in_turn(delivery, report.session_id)
        except RuntimeError as error:  # the event loop or the interpreter has ended
            self._unsent.pop(id(report), None)
            self._drop(error)
            return None
        self._sizes[job] = size
        job.add_done_callback(self._forget)
        return job

    def wait_for(self, job: Job | None) -> Steps[None]:
        """Lets a decision see the last report, if the service is quick about it."""
        until = time.monotonic() + self._service.health.timeout * _DECISION_WAIT_SHARE
        while self._runner.is_running(job) and not self._stalled:
            yield self._runner.wait([job], _GLANCE_SECONDS)
            if time.monotonic() > until and self._runner.is_running(job):
                self._stalled = True

    def flush(self, deadline: float) -> Steps[None]:
        outage_deadline = max(
            time.monotonic() + _FLUSH_SECONDS_IN_OUTAGE,
            self._last_checked_at + self._service.health.timeout,
        )
        jobs = list(self._sizes)
        while jobs := [job for job in jobs if self._runner.is_running(job)]:
            now = time.monotonic()
            if now > deadline or (self._stalled and now > outage_deadline):
                return
            yield self._runner.wait(jobs, _GLANCE_SECONDS)

    def _forget(self, job: Job) -> None:
        self._sizes.pop(job, None)

    def _deliver(
        self, report: pb.RecordUsageRequest, on_reply: OnReply, *, until: float
    ) -> Steps[None]:
        self._unsent.pop(id(report), None)
        report.reports_dropped, self._dropped = self._dropped, 0
        try:
            reply = yield from self._keep_trying(report, until)
        except (ServiceError, UnusableClientError) as error:
            self._dropped += report.reports_dropped
            if not (self._runner.is_ending() and id(report) in self._held):
                self._drop(error)
        else:
            self._stalled = self._drop_logged = False
            on_reply(reply)
        finally:
            self._held.discard(id(report))

    def _keep_trying(
        self, report: pb.RecordUsageRequest, until: float
    ) -> Steps[pb.RecordUsageResponse]:
        waits, failures = pauses(), 0
        while True:
            if self._stalled and self._runner.is_ending():
                raise UnusableClientError("the client ended while the service was away")
            # An event loop that ends cancels its tasks, and then waits: time for one more try.
            with suppress(asyncio.CancelledError):
                try:
                    return (yield from self._service.call(report, once=True))  # type: ignore[no-any-return]
                except (UnavailableError, RateLimitError) as error:
                    failures += 1
                    if failures > 1:
                        self._stalled = True
                    if time.monotonic() > until:
                        raise
                    if isinstance(error, StoreAwayError):
                        self._held.add(id(report))
                        yield from self._hand_over()
                yield self._runner.sleep(next(waits))

    def _hand_over(self) -> Steps[None]:
        """Gives a replica the reports in line, so that they are charged even if this client ends.

        They keep their places, as the replica may end first. A repeat is not charged again.
        """
        for key in list(self._unsent):
            if (report := self._unsent.pop(key, None)) is None:
                continue
            try:
                yield from self._service.call(report, once=True)
            except StoreAwayError:
                self._held.add(key)
            except (UnavailableError, RateLimitError):
                self._unsent[key] = report
                return
            except ServiceError:
                continue  # it is counted as dropped when its turn comes

    def _drop(self, reason: object) -> None:
        self._dropped += 1
        if not self._drop_logged:
            self._drop_logged = True
            log.warning("usage not recorded: %s", reason)
