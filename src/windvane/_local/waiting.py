"""Waiting on a condition."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

T = TypeVar("T")


@overload
async def until(predicate: Callable[[], Awaitable[T | None]], *, timeout: float = 60) -> T: ...
@overload
async def until(predicate: Callable[[], T | None], *, timeout: float = 60) -> T: ...
async def until(predicate: Callable[[], Any], *, timeout: float = 60) -> Any:
    """Calls `predicate`, which may be async, until it gives a true value, and returns that value.

    A failed `assert` inside it counts as "not yet"; any other exception is passed on. Raises `TimeoutError`, with
    the last value or failed assertion, after `timeout` seconds.
    """
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, 0.005
    while True:
        late = time.monotonic() > deadline  # read first: a starved process still gets one more look
        try:
            value = predicate()
            if inspect.isawaitable(value):
                value = await value
        except AssertionError as failure:
            if late:
                raise TimeoutError(f"still failing after {timeout:g} s: {failure}") from failure
        else:
            if value:
                return value
            if late:
                raise TimeoutError(f"{_source(predicate)} still gave {value!r} after {timeout:g} s")
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def _source(predicate: Callable[[], object]) -> str:
    if code := getattr(predicate, "__code__", None):
        return f"{code.co_name} at {code.co_filename}:{code.co_firstlineno}"
    return repr(predicate)
