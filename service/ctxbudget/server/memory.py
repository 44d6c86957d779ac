"""How a replica divides `--memory-limit-mb`, and what each call is charged.

The code and the tokenizers, the caches, the unread calls and a margin are set aside first.
The rest is split in two:

- The *shared* part. gRPC tells a body's size only once it has been read, so a call reserves the
  largest possible body here before it is read, and afterwards what it really needs.
- The *large* part, for calls that need more than their tenant's share of the first. They take
  turns, and one that needs more than the whole part runs alone.

A call in the large part never waits for the shared one, so the two cannot deadlock.
"""

import asyncio
import ctypes
import math
import platform
from collections import OrderedDict
from typing import NamedTuple

from ctxbudget.server.settings import MAX_REQUEST_BYTES, Settings
from ctxbudget.server.wire import Contents

MIB = 2**20
READ_BYTES = MAX_REQUEST_BYTES
# Even the smallest call is charged this much, which bounds how many one tenant has in hand.
LEAST_BYTES = 256 * 1024

_LEAST_BASE_BYTES = 200 * MIB
# For tokenizers that load at their first use, and for the metrics of many tenants.
_LOADED_LATER_BYTES = 80 * MIB
# An unread call holds at most its first flow-control window.
_UNREAD_CALL_BYTES = 64 * 1024
# For the PDF readers, the copies made while a body is read, and the allocator's waste.
_MARGIN = 0.15

# A body is held twice, and its text may be decoded at four bytes a character, since one emoji
# widens a whole Python string. The rest is for the copies that decoding and mending it make.
BODY_COPIES = 10
# Fit also holds a second such string, or the rewritten body and its copies in the response.
_FIT_BODY_COPIES = 14
# For each message, Fit holds digests, an entry, an outline and its places in the plans for a cut.
_FIT_BYTES_PER_MESSAGE = 3_000
_BYTES_PER_JSON_VALUE = 100
_BYTES_PER_PROTOBUF_FIELD = 250

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class MemoryPlan(NamedTuple):
    shared_bytes: int
    large_bytes: int
    # The lowest `--memory-limit-mb` that leaves room for the largest legal request.
    needed_mb: int = 0


def plan_memory(settings: Settings, resident_bytes: int = 0) -> MemoryPlan:
    """`resident_bytes` is what the replica holds once its config and tokenizers are loaded."""
    limit = settings.memory_limit_mb * MIB
    base = max(_LEAST_BASE_BYTES, resident_bytes + _LOADED_LATER_BYTES)
    set_aside = base + settings.cache_mb * MIB + settings.max_in_flight * _UNREAD_CALL_BYTES
    left = int(limit * (1 - _MARGIN)) - set_aside
    # With less, a few slow uploads would keep out all other calls.
    shared = max(6 * READ_BYTES, left // 2)
    # The largest Fit runs, and two more bodies wait behind it.
    worst = set_aside + (_FIT_BODY_COPIES + 2) * MAX_REQUEST_BYTES
    return MemoryPlan(shared, max(0, left - shared), needed_mb=math.ceil(worst / MIB))


def bytes_needed(method: str, size: int, contents: Contents) -> int:
    """The most that handling a request of `size` bytes can take."""
    copies = _FIT_BODY_COPIES if method == "Fit" else BODY_COPIES
    values = contents.json_values * _BYTES_PER_JSON_VALUE
    fields = contents.protobuf_fields * _BYTES_PER_PROTOBUF_FIELD
    messages = contents.messages * _FIT_BYTES_PER_MESSAGE
    return LEAST_BYTES + copies * size + values + fields + messages


class LargeCalls:
    """The large part. Calls are served in order, so that the largest is not passed for ever."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.reserved = 0
        self.waiting: OrderedDict[asyncio.Future[None], int] = OrderedDict()

    def request(self, need: int) -> asyncio.Future[None]:
        """The future is done once `need` bytes are reserved. Cancel it to give up waiting."""
        granted = asyncio.get_running_loop().create_future()
        self.waiting[granted] = need
        self.release(0)
        return granted

    def release(self, size: int) -> None:
        self.reserved -= size
        while self.waiting:
            granted, need = next(iter(self.waiting.items()))
            if not granted.done():
                if self.reserved and self.reserved + need > self._size:
                    return
                self.reserved += need
                granted.set_result(None)
            del self.waiting[granted]


def return_freed_memory() -> None:
    """Have glibc give large blocks back to the system as soon as they are freed.

    By default it learns to keep blocks of up to 32 MiB, in a separate heap for each thread, so
    resident memory would be the sum of every thread's worst moment.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 16 * MIB)
        mallopt(_M_ARENA_MAX, 4)
