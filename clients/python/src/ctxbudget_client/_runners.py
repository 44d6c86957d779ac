"""Runs steps beside the agent: on threads for the blocking client, and as tasks under asyncio."""

import asyncio
import contextvars
import os
import threading
import weakref
from concurrent import futures
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from ctxbudget_client._waiting import Steps, run, run_async

# Either kind has `done`, `result` and `cancel`.
Job = futures.Future[Any] | asyncio.Task[Any]
# Under asyncio, how many lines of jobs that take turns run side by side.
_LANES = 16


class _ThreadJob(futures.Future[Any]):
    def __init__(self, steps: Steps[Any]) -> None:
        super().__init__()
        self.pid, self._steps = os.getpid(), steps
        self._context = contextvars.copy_context()  # it holds the caller's trace
        self.set_running_or_notify_cancel()

    def run(self) -> None:
        try:
            self.set_result(self._context.run(run, self._steps))
        except Exception as error:
            self.set_exception(error)


class _Worker:
    """A thread that runs jobs in turn, until it is stopped or dropped."""

    def __init__(self) -> None:
        # Unlike other queues, this one may be filled by a stream that the collector is closing.
        self.jobs: SimpleQueue[_ThreadJob | None] = SimpleQueue()
        self.thread = threading.Thread(
            target=_work, args=(self.jobs,), name="ctxbudget-reports", daemon=True
        )
        self.thread.start()
        self.stop = weakref.finalize(self, self.jobs.put, None)
        self.stop.atexit = False


def _work(jobs: SimpleQueue[_ThreadJob | None]) -> None:
    while job := jobs.get():
        job.run()
        del job  # it may refer to the client, which must be free to go


class Threads:
    asynchronous = False

    def __init__(self) -> None:
        self._workers: dict[int, _Worker] = {}  # by process: a forked child has no threads
        self._closed = threading.Event()

    def start(self, steps: Steps[Any]) -> Job:
        job = _ThreadJob(steps)
        threading.Thread(target=job.run, name="ctxbudget-job", daemon=True).start()
        return job

    def start_in_turn(self, steps: Steps[Any], line: str) -> Job:
        """Runs them after those that were started in the same line."""
        pid, job = os.getpid(), _ThreadJob(steps)
        worker = self._workers.get(pid) or self._workers.setdefault(pid, _Worker())
        worker.jobs.put(job)
        return job

    def is_running(self, job: Job | None) -> bool:
        """False for one that cannot be waited for here, such as a parent process's."""
        return isinstance(job, _ThreadJob) and job.pid == os.getpid() and not job.done()

    def is_ending(self) -> bool:
        """The job that asks has been told to stop."""
        return self._closed.is_set()

    def wait(self, jobs: list[Any], seconds: float | None) -> Any:
        return futures.wait(jobs, seconds)

    def sleep(self, seconds: float) -> Any:
        return self._closed.wait(seconds)

    def close(self) -> Any:
        self._closed.set()
        if worker := self._workers.pop(os.getpid(), None):
            worker.stop()
            worker.thread.join()


class Tasks:
    """Each method has the contract of its twin in Threads."""

    asynchronous = True

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()  # the event loop itself holds them weakly
        self._last_in_lane: dict[int, asyncio.Task[Any]] = {}

    def start(self, steps: Steps[Any]) -> "asyncio.Task[Any]":
        task = asyncio.get_running_loop().create_task(run_async(steps))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # whoever started it may be gone, which asyncio would log

    def start_in_turn(self, steps: Steps[Any], line: str) -> Job:
        lane = hash(line) % _LANES
        task = self._last_in_lane[lane] = self.start(
            self._after(self._last_in_lane.get(lane), steps)
        )
        return task

    def _after(self, earlier: Job | None, steps: Steps[Any]) -> Steps[Any]:
        if self.is_running(earlier):
            with suppress(asyncio.CancelledError):  # the steps see it, by `is_ending`
                yield self.wait([earlier], None)
        return (yield from steps)

    def is_running(self, job: Job | None) -> bool:
        if not isinstance(job, asyncio.Task) or job.done():
            return False
        return job.get_loop() is asyncio.get_running_loop()

    def is_ending(self) -> bool:
        task = asyncio.current_task()
        return task is not None and task.cancelling() > 0

    async def wait(self, jobs: list[Any], seconds: float | None) -> None:
        if jobs:
            await asyncio.wait(jobs, timeout=seconds)

    def sleep(self, seconds: float) -> Any:
        return asyncio.sleep(seconds)

    async def close(self) -> None:
        tasks = [task for task in self._tasks if self.is_running(task)]
        for task in tasks:
            task.cancel()
        await self.wait(tasks, None)


Runner = Threads | Tasks
