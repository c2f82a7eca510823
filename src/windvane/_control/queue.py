"""Which key runs next.

A key is in at most one of the two lanes and never runs twice at once. A key added while it runs is held, and joins
a lane when that run ends, so no add is ever lost. Real changes go ahead of the backlog, but cannot starve it.
"""

import time
from collections import OrderedDict
from typing import Generic

import msgspec

from windvane._cache.tracking import Change, K

Cause = Change | str

_CAUSES_KEPT = 4
_BACKLOG_EVERY = 4
_SHORT = 100  # behind so many keys, a change lets go of its old and new state


class Ticket(msgspec.Struct, eq=False, gc=False):
    """Why a key is waiting: the first few causes, and how many there were."""

    causes: tuple[Cause, ...]
    urgent: bool
    count: int = 1
    since: float = msgspec.field(default_factory=time.monotonic)

    def merge(self, cause: Cause, urgent: bool) -> None:
        self.urgent |= urgent
        if cause is not self.causes[-1]:  # one change may reach a key by several of its reads
            self.count += 1
            if len(self.causes) < _CAUSES_KEPT:
                self.causes += (cause,)


class Queue(Generic[K]):
    """Every `take` is followed by a `done` for that key. A ticket gathers all the causes of one run."""

    def __init__(self) -> None:
        self._urgent: OrderedDict[K, Ticket] = OrderedDict()
        self._backlog: OrderedDict[K, Ticket] = OrderedDict()
        self._running: dict[K, Ticket | None] = {}  # with the ticket for the next run, if one is due
        self._taken = 0
        self.adds = 0

    def __len__(self) -> int:
        return len(self._urgent) + len(self._backlog)

    def __contains__(self, key: K) -> bool:
        return key in self._urgent or key in self._backlog

    def add(self, key: K, cause: Cause, *, urgent: bool) -> None:
        running = key in self._running
        ticket = self._running[key] if running else self._urgent.get(key) or self._backlog.get(key)
        if ticket is None:
            self.adds += 1
            ticket = Ticket((cause,), urgent)
            (self._running if running else self._urgent if urgent else self._backlog)[key] = ticket
        else:
            ticket.merge(cause, urgent)
            if not running:
                self._place(key, ticket)
        if len(self._urgent) > _SHORT and cause is ticket.causes[-1] and isinstance(cause, Change):
            cause.will_wait()

    def take(self) -> tuple[K, Ticket]:
        """The next key, which is running until `done`. The queue must not be empty."""
        self._taken += 1
        backlog_turn = not self._urgent or (self._backlog and self._taken % _BACKLOG_EVERY == 0)
        key, ticket = (self._backlog if backlog_turn else self._urgent).popitem(last=False)
        self._running[key] = None
        return key, ticket

    def done(self, key: K, *, again: bool = True) -> None:
        """With `again` false, what was added during the run is dropped: the caller has a retry of its own in hand."""
        ticket = self._running.pop(key)
        if ticket is not None and again:
            self._place(key, ticket)

    def _place(self, key: K, ticket: Ticket) -> None:
        if ticket.urgent:
            self._backlog.pop(key, None)
            self._urgent[key] = ticket
        else:
            self._backlog[key] = ticket
