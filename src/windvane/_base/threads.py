"""The runtime's own threads. The loop's default executor will not do, since a program's blocking calls can fill it."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cache
from typing import TypeVar

from windvane._base.run import admitting

T = TypeVar("T")

_MANY_VALUES = 2000  # walking so many takes about one slice


@cache
def _pool(name: str, size: int) -> Executor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(size, thread_name_prefix=name)


async def blocking(call: Callable[[], T]) -> T:
    """For a call that waits, such as for a name or a file."""
    return await asyncio.get_running_loop().run_in_executor(_pool("blocking", 8), contextvars.copy_context().run, call)


async def computing(call: Callable[[], T]) -> T:
    """For long work in Python that cannot be sliced. The interpreter lets the loop run every 5 ms meanwhile.

    Each further thread would take a share of the loop's time, so there is one, and one more for webhooks.
    """
    pool = _pool("admitting" if admitting.get() else "computing", 1)
    return await asyncio.get_running_loop().run_in_executor(pool, call)


def is_large(document: bytes) -> bool:
    """Whether this JSON may hold too many values to walk in one step of the loop."""
    return len(document) > _MANY_VALUES and document.count(b",") > _MANY_VALUES


async def walking(large: bool, call: Callable[[], T]) -> T:
    """For work on one object. Unless that is `large`, it is done at once and without yielding."""
    return await computing(call) if large else call()
