"""What all the sessions and HTTP clients of one client share, and how their work is ended."""

import atexit
import time
import weakref

from ctxbudget_client._service.reports import Reports
from ctxbudget_client._service.service import Service
from ctxbudget_client._step.summaries import Summaries
from ctxbudget_client._waiting import Steps, run
from ctxbudget_client._wire.scanner import Scanner


class Shared:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.reports = Reports(service)
        self.summaries = Summaries(service.runner)
        self.scanner = Scanner()
        # Whether each host and model takes `stream_options`, where known.
        self.takes_usage_option: dict[object, bool] = {}
        if not service.runner.asynchronous:
            _blocking.add(self)

    def flush(self, owner: object = None) -> Steps[None]:
        """Waits for the reports, and for the summaries of one owner or of all."""
        deadline = time.monotonic() + self.service.health.timeout
        yield from self.summaries.flush(deadline, owner)
        yield from self.reports.flush(deadline)

    def finish(self, owner: object = None) -> Steps[None]:
        """Flushes, and gives up the summaries that have not ended by then."""
        yield from self.flush(owner)
        yield from self.summaries.give_up(owner)

    def close(self) -> Steps[None]:
        if not self.service.closed:
            yield from self.finish()
            yield from self.service.close()


_blocking: weakref.WeakSet[Shared] = weakref.WeakSet()


@atexit.register
def _finish_unclosed_clients() -> None:
    for shared in list(_blocking):
        run(shared.finish())
