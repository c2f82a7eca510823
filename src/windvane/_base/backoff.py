"""Waits: how long before trying again, and for something that may never come."""

import asyncio
import random
from collections.abc import Awaitable
from contextlib import suppress


def backoff(failures: int, first: float, cap: float) -> float:
    """The seconds to wait after `failures` failures in a row: doubling from `first` up to `cap`.

    Jitter only shortens it, so `cap` is a promise, and clients that failed together do not return together.
    """
    return min(cap, first * 2.0 ** min(failures - 1, 60)) * random.uniform(0.8, 1.0)


async def at_most(seconds: float, wait: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wait
