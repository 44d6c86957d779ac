"""What a loud tenant costs a quiet one, and the replica's memory."""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from select import select
from statistics import quantiles

import psutil
from grpc import StatusCode

from ctxbudget.v1 import budget_pb2 as pb
from tests.benchmarks.cost import loads, prompts
from tests.benchmarks.cost.rig import reset_peak, status_megabytes
from tests.benchmarks.cost.table import Row
from tests.server.calls import PATIENT, bearer, decide_request, status_of
from tests.server.crowd import RETRYABLE
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica

PAUSE_SECONDS = 0.02
IDLE_CALLS = 60
MOST_MS, MOST_TIMES_IDLE = 100, 20
MOST_MIB = 768
STATUSES = {"OK", "UNAVAILABLE", "CANCELLED", "RESOURCE_EXHAUSTED"}

BESIDE = {
    "flood": "A quiet tenant's p90, beside 1,500 calls of 20 KB on 8 connections",
    "limited flood": "the same, where the flood is past its rate",
    "pdfs": "beside 4 agents that send 8-page PDFs of tables",
    "many pdfs": "beside 2 tenants with 2 requests of 10 such PDFs each",
    "messages": "beside a request of 100,000 messages",
}
PEAKS = {
    ("text",): "Peak memory, 6 prompts of 30 MB with one emoji",
    ("screenshots",): "40 screenshot histories of 30 MB",
    ("text", "screenshots"): "both at once",
    ("dense",): "6 prompts of 1,900,000 JSON values",
    ("fit",): "Fit on 4 prompts of 30 MB with one emoji",
    ("long fit",): "Fit on 2 histories of 50,000 messages",
}


@contextmanager
def _replica():
    with (
        RedisServer() as redis,
        Replica(*PATIENT, redis_url=redis.url, config=loads.CONFIG) as replica,
    ):
        yield replica


def _quiet_call_ms(replica):
    request = decide_request((pb.FORMAT_OPENAI_CHAT, prompts.one_message()))
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    call = partial(status_of, replica.stub.Decide, request, metadata=bearer("quiet"), timeout=60)
    while (status := call()) in RETRYABLE:  # as the clients do; the time counts
        time.sleep(PAUSE_SECONDS)
    assert status == StatusCode.OK, status
    return (time.perf_counter() - started) * 1000


def during(replica, names):
    """The times of a quiet tenant's calls while the loads run, and how the loads' calls ended."""
    with ExitStack() as stack:
        running = []
        for name in names:
            command = [sys.executable, "-m", loads.__name__, name, replica.address]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            running.append(stack.enter_context(subprocess.Popen(command, **pipes)))
            stack.callback(running[-1].kill)
        assert all(each.stdout.readline() for each in running), "a load did not start"
        for each in running:
            each.stdin.close()
        times = []
        while not all(select([each.stdout], [], [], 0)[0] for each in running):
            times.append(_quiet_call_ms(replica))
        ended = sum((Counter(json.load(each.stdout)) for each in running), Counter())
    assert ended["OK"] and ended.keys() <= STATUSES, ended
    return times, ended


def _p90(times):
    return quantiles(times, n=10, method="inclusive")[-1]


async def quiet():
    with _replica() as replica:
        idle = _p90([_quiet_call_ms(replica) for _ in range(IDLE_CALLS)])
        for name, work in BESIDE.items():
            busy = _p90(during(replica, [name])[0])
            yield Row(
                work,
                f"{busy:.3g} ms",
                f"{busy / idle:.1f} x idle ({idle:.3g} ms)",
                f"{MOST_MS} ms, {MOST_TIMES_IDLE} x",
                busy <= min(MOST_MS, MOST_TIMES_IDLE * idle),
            )


async def memory():
    """One replica takes all the loads in turn, so what one leaves behind counts for the next."""
    with _replica() as replica:
        process = psutil.Process(replica.process.pid)
        for names, work in PEAKS.items():
            reset_peak(process)
            times, ended = during(replica, names)
            peak = status_megabytes(process, "VmHWM")
            beside = (
                f"{ended['OK']} of {ended.total()} answered; a quiet p90 of {_p90(times):.0f} ms"
            )
            yield Row(work, f"{peak:,.0f} MiB", beside, f"{MOST_MIB} MiB", peak <= MOST_MIB)
