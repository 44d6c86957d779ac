"""Waiting for gRPC to hand over the next call that it holds, if it holds one.

gRPC does not say how many calls are in its queue. But all that it tells the event loop comes
through one completion queue, in order. So once the answer to a fresh question has come through, so
has the call that was next. A timer would not do, as on a busy host gRPC's thread may be late.

From there to its handler, a call takes some turns of the event loop. How many is gRPC's own affair,
so they are counted at the start, on an empty server that lives for a few milliseconds.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Self

import grpc

# The first question may be asked just before gRPC is asked for the next call.
_QUESTIONS = 2
# While turns are counted, each waits this long for gRPC's threads. One that is later still makes
# the count too high, which is safe, and the least of several counts is taken.
_PAUSE_SECONDS = 0.002
_COUNTS, _MOST_TURNS = 5, 100


class Handovers:
    def __init__(self) -> None:
        # No call is made on it, so it stays idle and never connects.
        self._channel = grpc.aio.insecure_channel("127.0.0.1:0")
        self._open = True
        self._turns = _MOST_TURNS

    async def __aenter__(self) -> Self:
        self._turns = await turns_to_handler()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        await self._channel.close(None)

    async def next(self, has_come: Callable[[], bool]) -> bool:
        """True as soon as `has_come` says so, and False if gRPC holds no call."""
        for questions_left in range(_QUESTIONS, -1, -1):
            for _ in range(self._turns):
                await asyncio.sleep(0)
                if has_come():
                    return True
            if questions_left and self._open:
                # An idle channel already differs from READY, so the answer is sent at once.
                await self._channel.wait_for_state_change(grpc.ChannelConnectivity.READY)
        return False


async def turns_to_handler() -> int:
    """The turns of the event loop from a call's arrival in gRPC to its handler's first line."""
    reached = asyncio.Event()

    async def handle(requests: object, context: object) -> bytes:
        reached.set()
        return b""

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]]
    methods = {"Count": grpc.stream_unary_rpc_method_handler(handle)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Turns", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    counts = []
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        count: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/Turns/Count")
        for _ in range(_COUNTS):
            reached.clear()
            call, turns = count.future(b"", timeout=1), 0
            while not reached.is_set() and turns < _MOST_TURNS:
                time.sleep(_PAUSE_SECONDS)  # noqa: ASYNC251
                await asyncio.sleep(0)
                turns += 1
            await asyncio.to_thread(call.exception)
            counts.append(turns)
    await server.stop(None)
    return min(counts)
