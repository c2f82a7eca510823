"""The client's own limit on how fast it sends."""

import asyncio
import time
from typing import final


@final
class RateLimiter:
    """A token bucket that serves its callers in order. A `qps` of 0 or less means no limit."""

    def __init__(self, qps: float, burst: int) -> None:
        self._qps = qps
        self._burst = max(burst, 1)
        self._tokens = float(self._burst)
        self._counted = time.monotonic()
        # Waiters hold no reservation, so one that is cancelled costs those behind it nothing.
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        """Returns when one more request may leave."""
        if self._qps <= 0:
            return
        async with self._turn:
            self._refill()
            if self._tokens < 1:
                await asyncio.sleep((1 - self._tokens) / self._qps)
                self._refill()
            self._tokens -= 1

    def _refill(self) -> None:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted) * self._qps)
        self._counted = now
