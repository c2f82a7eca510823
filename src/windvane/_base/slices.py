"""Long work on the event loop, cut into slices so that leases, probes and webhooks get their turn in between."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

SECONDS = 0.005
ITEMS = 500


class Slice:
    """What one step of the loop may do: `SECONDS` of work or `ITEMS` items, whichever is used up first."""

    __slots__ = ("_ends", "_left")

    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self._ends, self._left = time.monotonic() + SECONDS, ITEMS

    def spent(self) -> bool:
        """Counts one item as done, and tells whether it is time to yield."""
        self._left -= 1
        return self._left <= 0 or time.monotonic() >= self._ends

    async def pause(self) -> None:
        """Yields to the loop, and begins the next slice."""
        await asyncio.sleep(0)
        self._begin()


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """`items`, yielding to the loop after each slice. Anything may change in between, so pass a copy."""
    current = Slice()
    for item in items:
        yield item
        if current.spent():
            await current.pause()
