"""One body of logic for the blocking client and the asyncio one.

Whatever waits is written once, as a generator of steps: `reply = yield service.call(request)`.
Under the blocking client that call has already returned, and `run` hands its value straight back.
Under asyncio it returned an awaitable, which `run_async` awaits first. Either way an exception
surfaces at the `yield`, as it would at an `await`.
"""

from collections.abc import Generator
from inspect import isawaitable
from typing import Any, TypeVar, cast

T = TypeVar("T")
Steps = Generator[Any, Any, T]


def run(steps: Steps[T]) -> T:
    value = None
    try:
        while True:
            value = steps.send(value)
    except StopIteration as done:
        return cast(T, done.value)


async def run_async(steps: Steps[T]) -> T:
    try:
        pending = next(steps)
        while True:
            try:
                value = await pending if isawaitable(pending) else pending
            except BaseException as error:
                pending = steps.throw(error)
            else:
                pending = steps.send(value)
    except StopIteration as done:
        return cast(T, done.value)
