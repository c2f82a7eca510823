"""Connections kept between requests."""

import time
from collections import deque

from windvane._http.wire import Wire

# Below the minute after which load balancers commonly close an idle connection: a write that met the close halfway
# could not be repeated.
_MAX_IDLE = 25.0


class Pool:
    """Hands out the connection used last, so that the others age and are closed."""

    def __init__(self) -> None:
        self._idle: deque[tuple[Wire, float]] = deque()
        self.epoch = 0
        """Moves on at each `drop`. A connection taken or opened in an earlier epoch is not kept."""

    def take(self) -> Wire | None:
        idle, oldest = self._idle, time.monotonic() - _MAX_IDLE
        while idle and idle[0][1] < oldest:
            idle.popleft()[0].close()
        while idle:
            wire = idle.pop()[0]
            if wire.open:
                return wire
        return None

    def give(self, wire: Wire, epoch: int) -> None:
        if wire.open and epoch == self.epoch:
            self._idle.append((wire, time.monotonic()))
        else:
            wire.close()

    def drop(self) -> None:
        """Closes the idle connections now, and the busy ones once they are given back."""
        self.epoch += 1
        while self._idle:
            self._idle.pop()[0].close()
