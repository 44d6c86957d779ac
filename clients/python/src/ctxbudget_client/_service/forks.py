"""Keeps forks and calls apart. A child forked amid a gRPC call crashes, or hangs for good."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ctxbudget_client._errors import UnusableClientError


class _Traffic:
    """A fork waits for the blocking calls under way, and new ones wait for the fork."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.callers: list[int] = []
        self.forks = 0


_traffic = _Traffic()
_asyncio_used = False
_obstacle = ""


def _before_fork() -> None:
    with _traffic.changed:
        _traffic.forks += 1
        # A signal handler that forks cannot wait for the call that it interrupted.
        _traffic.changed.wait_for(lambda: set(_traffic.callers) <= {threading.get_ident()})


def _after_fork_in_parent() -> None:
    with _traffic.changed:
        _traffic.forks -= 1
        _traffic.changed.notify_all()


def _after_fork_in_child() -> None:
    global _obstacle, _traffic
    if _asyncio_used:
        _obstacle = "had used an AsyncClient"
    elif _traffic.callers:
        _obstacle = "was in the middle of a call"
    _traffic = _Traffic()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )


def usable() -> bool:
    return not _obstacle


def _check_usable() -> None:
    if _obstacle:
        raise UnusableClientError(
            f"gRPC cannot work in this process, which was forked from one that {_obstacle}; "
            "fork before the first call, or use multiprocessing's 'spawn' or 'forkserver' method"
        )


@contextmanager
def calling(*, asynchronous: bool) -> Iterator[None]:
    global _asyncio_used
    _check_usable()
    if asynchronous:
        _asyncio_used = True
        yield
        return
    traffic, caller = _traffic, threading.get_ident()
    with traffic.changed:
        traffic.changed.wait_for(lambda: not traffic.forks)
        traffic.callers.append(caller)
    try:
        yield
    finally:
        with traffic.changed:
            traffic.callers.remove(caller)
            traffic.changed.notify_all()
