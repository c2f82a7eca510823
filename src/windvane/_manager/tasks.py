"""Long-running and periodic work, restarted when it fails."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from windvane._base.backoff import at_most, backoff
from windvane._base.errors import Error, describe, is_fatal

log = logging.getLogger("windvane.task")

_FIRST_RETRY = 0.25
_LONGEST_RETRY = 30.0


class Task:
    def __init__(self, name: str, function: Callable[[], Awaitable[object]], every: float | None) -> None:
        if every is not None and not every > 0:
            raise Error(f"task {name}: every must be more than 0 seconds")
        self.name = name
        self.failures = 0
        self.problem: str | None = None  # why it is waiting to be restarted
        self._function = function
        self._every = every
        self._round: asyncio.Task[object] | None = None
        self._closed = False
        self._due = asyncio.Event()

    async def supervise(self, fail: Callable[[Error], None]) -> None:
        streak, said = 0, ""
        while not self._closed:
            began, self.problem = time.monotonic(), None
            # A task of its own, so that a stray CancelledError in it cannot pass for our own cancellation.
            self._round = asyncio.create_task(self._call(), name=self.name)
            await asyncio.wait([self._round])
            error = Error("it was cancelled") if self._round.cancelled() else self._round.exception()
            if self._closed or (error is None and self._every is None):
                return
            if error is None:
                streak, said = 0, ""
                await self._sleep(self._every or 0)
                continue
            if is_fatal(error):
                fail(error)
                return
            streak = 1 if time.monotonic() - began > 2 * _LONGEST_RETRY else streak + 1
            delay = backoff(streak, _FIRST_RETRY, min(self._every or _LONGEST_RETRY, _LONGEST_RETRY))
            self.failures += 1
            self.problem = describe(error)
            news = self.problem != said
            log.log(
                logging.WARNING if news or (streak.bit_count() == 1 and streak >= 8) else logging.DEBUG,
                "task %s: %s; trying again in %.2g s",
                *(self.name, self.problem, delay),
                exc_info=error if news and not isinstance(error, Error | OSError) else None,
            )
            said = self.problem
            await self._sleep(delay)

    async def _sleep(self, seconds: float) -> None:
        self._due.clear()
        await at_most(seconds, self._due.wait())

    def advance(self, seconds: float) -> None:
        """Brings forward a retry, or a round that is due within that time."""
        if self.problem is not None or (self._every or 0) <= seconds:
            self._due.set()

    @property
    def periodic(self) -> bool:
        return self._every is not None

    async def _call(self) -> object:
        return await self._function()

    def close(self) -> list[asyncio.Task[object]]:
        """Starts no more rounds. Returns a periodic round that is under way: only that is worth waiting for."""
        self._closed = True
        return self.unfinished() if self._every is not None else []

    def unfinished(self) -> list[asyncio.Task[object]]:
        return [self._round] if self._round is not None and not self._round.done() else []
