"""Many sessions that keep stepping while servers fail, and a count of what was lost."""

import asyncio
import json
import random
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache

import grpc
from grpc import StatusCode

from ctxbudget.core.conversation import Format
from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.v1 import budget_pb2 as pb
from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.engine.fitting.histories import CHAT, Calls, User, words, write_body
from tests.engine.fitting.rounds import SUMMARY, answered
from tests.engine.fitting.validators import validate
from tests.server.calls import bearer, decide_request
from tests.support.agent import as_prompt
from tests.support.bodies import code
from tests.support.replicas import CHANNEL_OPTIONS

LARGE_BYTES, SMALL_BYTES = 500_000, 5_000
FIT_WINDOW = 16_000
RETRYABLE = (StatusCode.UNAVAILABLE, StatusCode.CANCELLED)
QUICK_RECONNECT = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
]


@dataclass
class _Session:
    id: str
    key: str
    opening: bytes
    acknowledged: int = 0
    reported: int = 0

    def request(self):
        step = b',{"role":"assistant","content":"Next."},{"role":"user","content":"Go on."}'
        body = b'{"messages":[%b%b]}' % (self.opening, step * self.acknowledged)
        return decide_request((Format.OPENAI_CHAT, body), self.id, "gpt-4.1")


def _opening(size):
    rng = random.Random(size)
    messages = [{"role": "user", "content": code(rng, 2_500)} for _ in range(size // 2_500)]
    return json.dumps(messages).encode()[1:-1]


@cache
def _long_history():
    rng = random.Random(0)
    turns = [User(words(rng, 50), 0), *(Calls([words(rng, 800)], 0, False, "") for _ in range(24))]
    return json.dumps(write_body(CHAT, turns)).encode()


class Crowd:
    """A call goes to any replica, and on a retryable failure to the next. Other failures raise."""

    def __init__(self, replicas, keys, *, sessions, large, pause, fit_share=0):
        """After `fit_share` of its steps, a session also takes a long history through Fit."""
        self.fits, self._fit_share = 0, fit_share
        self.retried, self.degraded, self.seconds = Counter(), 0, []
        self._addresses, self._pause = [replica.address for replica in replicas], pause
        self._rng, self._stepping = random.Random(0), True
        big, small = _opening(LARGE_BYTES), _opening(SMALL_BYTES)
        self._sessions = [
            _Session(f"s{n // len(keys)}", keys[n % len(keys)], big if n < large else small)
            for n in range(sessions)
        ]

    async def __aenter__(self):
        options = CHANNEL_OPTIONS + QUICK_RECONNECT
        self._channels = [grpc.aio.insecure_channel(each, options) for each in self._addresses]
        self._stubs = [BudgetServiceStub(channel) for channel in self._channels]
        self._running = asyncio.gather(*map(self._run, self._sessions))
        return self

    async def __aexit__(self, *_):
        self._running.cancel()
        await asyncio.gather(self._running, return_exceptions=True)
        for channel in self._channels:
            await channel.close()

    @property
    def acknowledged(self):
        return sum(session.acknowledged for session in self._sessions)

    async def progress(self, reports):
        goal = self.acknowledged + reports
        async with asyncio.timeout(120):
            while self.acknowledged < goal:
                if (await asyncio.wait([self._running], timeout=0.02))[0]:
                    self._running.result()

    async def count_lost(self):
        """Stop, and count the acknowledged reports that the store does not hold."""
        self._stepping = False
        await self._running
        return sum([await self._lost_of(session) for session in self._sessions])

    async def _lost_of(self, session):
        decided = await self._call("Decide", session, session.request())
        if decided.measurement.degraded:
            await asyncio.sleep(0.05)
            return await self._lost_of(session)
        # A later anchor would hide a lost one, but the version counts every report applied.
        missing = session.acknowledged - open_ticket(decided.ticket, "ticket").version
        assert missing >= 0, "a repeated report was applied twice"
        if session.acknowledged and not missing:
            found = await self._call("Inspect", session, pb.InspectRequest(session_id=session.id))
            return int([each.prompt_tokens for each in found.anchors] != [session.reported])
        return missing

    async def _run(self, session):
        await asyncio.sleep(self._rng.uniform(0, self._pause))
        while self._stepping:
            started = time.perf_counter()
            decided = await self._call("Decide", session, session.request())
            self.seconds.append(time.perf_counter() - started)
            self.degraded += decided.measurement.degraded
            await asyncio.sleep(self._rng.uniform(0.5, 1.5) * self._pause)  # the provider's turn
            tokens = decided.measurement.local_tokens + 7
            report = pb.RecordUsageRequest(
                session_id=session.id, ticket=decided.ticket, usage={"cache_read_tokens": tokens}
            )
            recorded = await self._call("RecordUsage", session, report)
            assert recorded.anchored, pb.AnchorRejection.Name(recorded.anchor_rejection)
            session.acknowledged, session.reported = session.acknowledged + 1, tokens
            if self._rng.random() < self._fit_share:
                await self._fit(session)

    async def _fit(self, session):
        """Its rounds go to any replica. It has an id of its own, to stay out of the count."""
        request = pb.FitRequest(
            session_id=f"{session.id}-fit-{session.acknowledged}",
            model="gpt-4.1",
            context_window=FIT_WINDOW,
            prompt=as_prompt((CHAT, _long_history())),
        )
        while (reply := await self._call("Fit", session, request)).summary_request:
            await asyncio.sleep(self._rng.uniform(0.5, 1.5) * self._pause)
            request.MergeFrom(
                pb.FitRequest(continuation=reply.continuation, **answered(CHAT, SUMMARY))
            )
        assert reply.status == pb.FIT_STATUS_FITS and SUMMARY.encode() in reply.body, reply.status
        assert reply.decision.measurement.upper_bound < FIT_WINDOW
        validate(CHAT, reply.body)
        self.fits += 1

    async def _call(self, method, session, request):
        first = self._rng.randrange(len(self._stubs))
        for attempt in range(200):
            call = getattr(self._stubs[(first + attempt) % len(self._stubs)], method)
            try:
                return await call(request, metadata=bearer(session.key), timeout=60)
            except grpc.RpcError as error:
                if error.code() not in RETRYABLE:
                    raise
                self.retried[error.code().name] += 1
            await asyncio.sleep(min(attempt * 0.05, 0.5))
        raise TimeoutError(f"{method} kept failing")
