"""A limit on the requests in flight."""

import asyncio
from collections import deque


class Slots:
    """A semaphore that is taken without a coroutine while it has room, which is nearly always."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiters: deque[asyncio.Future[None]] = deque()

    def take(self) -> bool:
        """False if none is free: `wait` for one then. A freed slot goes to a waiter first, so nobody is overtaken."""
        if self._free:
            self._free -= 1
            return True
        return False

    async def wait(self) -> None:
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():  # it was given the slot, and cancelled before it ran
                self.release()
            raise

    def release(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_result(None)
                return
        self._free += 1
