"""Read your own writes: what a cache must have seen before it may answer.

Nothing is ever laid over the store, as that brings deleted objects back. A write leaves a barrier, the watch
passes it, and reads wait in between.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any

import msgspec

from windvane._cache.store import Store, uid_of
from windvane._model.meta import Key

EVERYTHING = Key("", "")  # likewise, a key with no name stands for its namespace
REMOVAL_WAIT = 1.0  # for the watch to show a deletion, before the server is asked
_MOST_OPEN = 500
_RECENT_SECONDS, _RECENT_WRITES = 120.0, 10_000


def number(version: str) -> float:
    """A resourceVersion as something to compare. NaN, which no comparison meets, if it is not an integer."""
    return int(version) if version.isascii() and version.isdigit() else math.nan


class Barrier(msgspec.Struct, eq=False):
    """Passed once the watch reaches `version`, the uid in `absent` (`""` for any) is not stored, or a list shows it."""

    key: Key
    version: float = math.nan
    absent: str | None = None
    ask_after: float = math.inf  # the watch may never pass it, so at this age a read asks the server
    own: bool = True  # a finished write of this process, which even a webhook waits for
    reopened: bool = False  # the write is older than `born`, and so may be older than any read
    born: float = msgspec.field(default_factory=time.monotonic)
    passed: bool = False


class RecentWrites:
    """Writes that a cache may take as seen because it lacks the object, though its watch has yet to show an old state.

    All the caches of a kind share one. It maps a key to its version, and the uid of a removed object to infinity.
    """

    def __init__(self) -> None:
        self.latest: object = None
        self.any = False
        self._newer: dict[str, float] = {}
        self._older: dict[str, float] = {}
        self._turned = time.monotonic()

    def add(self, name: str, version: float) -> None:
        if version > self.get(name):
            if len(self._newer) >= _RECENT_WRITES or time.monotonic() - self._turned > _RECENT_SECONDS:
                self._newer, self._older, self._turned = {}, self._newer, time.monotonic()
            self._newer[name], self.any = version, True

    def get(self, name: str) -> float:
        return self._newer.get(name) or self._older.get(name, 0)


class Barriers:
    """One cache's open barriers, and the reads that wait for them."""

    def __init__(self, store: Store[Any], recent: RecentWrites) -> None:
        self._store = store
        self.recent = recent
        self.position: float = math.nan  # the newest version that the watch has shown
        self.open: dict[Key, list[Barrier]] = {}
        self.readers = 0  # while there are any, the barriers that they wait for must stay as they are
        self._size = 0
        self._waiters: list[tuple[Callable[[], bool], float, asyncio.Future[None]]] = []
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_due = math.inf
        self._listing_since: float | None = None

    def add(self, barrier: Barrier) -> None:
        if self._met(barrier):
            return
        merged = EVERYTHING in self.open and any(each.own for each in self.open[EVERYTHING])
        self.open.setdefault(barrier.key, []).append(barrier)
        self._size += 1
        if not self.readers and (self._size > _MOST_OPEN or (merged and barrier.ask_after < math.inf)):
            groups = [[each for each in self.blocking(None) if each.own is own] for own in (False, True)]
            self.open = {EVERYTHING: [_merged(group) for group in groups if group]}
            self._size = len(self.open[EVERYTHING])

    def saw(self, key: Key | None, version: str, uid: str = "") -> None:
        """The store has taken an event, or a bookmark (`key` is None)."""
        self.position = number(version)
        if key is not None and self.recent.any:
            if (written := self.recent.get(str(key))) > self.position:
                self.add(Barrier(key, written, "", reopened=True))
            if self.recent.get(uid):
                self.add(Barrier(key, absent=uid, ask_after=REMOVAL_WAIT, reopened=True))
        if self.open:
            self._check([*self.open] if key is None else [key, EVERYTHING])
        if self._waiters:
            self.notify()

    def listing(self) -> None:
        self._listing_since = time.monotonic()

    def listed(self, version: str | None) -> None:
        """A list has ended; `version` is None if the store does not show it."""
        began, self._listing_since = self._listing_since, None
        assert began is not None
        if version is not None:
            self.position = number(version)
        self.caught_up(EVERYTHING, -math.inf if version is None else began)

    def caught_up(self, part: Key, began: float) -> None:
        """The store shows all that the server held at `began`, for one key, one namespace or everything."""
        self._check([key for key in self.open if covers(part, key)], began)
        self.notify()

    def drop(self) -> None:
        """There is no watch, and the next one starts with a list. A call to catch up still stands."""
        self._check([key for key in self.open if key != EVERYTHING], math.inf)
        self.notify()

    @property
    def is_listing(self) -> bool:
        return self._listing_since is not None

    def blocking(self, key: Key | None, began: float = math.inf) -> list[Barrier]:
        """What a read of one key, or of everything, must wait for: the writes that ended before it `began`."""
        keys = [*self.open] if key is None else [*{key, EVERYTHING}]
        self._check(keys)
        return [each for key in keys for each in self.open.get(key, ()) if each.reopened or each.born <= began]

    async def until(self, met: Callable[[], bool], patience: float = math.inf) -> bool:
        """Returns False if `met` is still false after so many seconds."""
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + patience
        while not met():
            if time.monotonic() >= deadline:
                return False
            self._waiters.append((met, deadline, waiter := loop.create_future()))
            if deadline < self._alarm_due:
                self._set_alarm(deadline)
            try:
                await waiter
            except asyncio.CancelledError:
                self.notify()  # or a quiet cache would keep every read that gave up
                raise
        return True

    def notify(self, now: float = -math.inf) -> None:
        """Wakes only those whose wait is over: every worker may be waiting, and most events are for another."""
        for met, deadline, waiter in self._waiters:
            if not waiter.done() and (deadline <= now or met()):
                waiter.set_result(None)
        self._waiters = [each for each in self._waiters if not each[2].done()]

    def _set_alarm(self, due: float) -> None:
        """One timer serves all the waits, since nearly all end long before it."""
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self._alarm_due = None, due
        if due < math.inf:
            self._alarm = asyncio.get_running_loop().call_later(due - time.monotonic(), self._ring, context=Context())

    def _ring(self) -> None:
        self.notify(time.monotonic())
        self._set_alarm(min((deadline for _, deadline, _ in self._waiters), default=math.inf))

    def _check(self, keys: list[Key], shown_before: float = -math.inf) -> None:
        for key in keys:
            for barrier in self.open.pop(key, ()):
                barrier.passed = barrier.born < shown_before or self._met(barrier)
                if barrier.passed:
                    self._size -= 1
                else:
                    self.open.setdefault(key, []).append(barrier)

    def _met(self, barrier: Barrier) -> bool:
        if self.position >= barrier.version:
            return True
        if barrier.absent is None or self.is_listing:  # a list on its way may yet bring an older state of the object
            return False
        entry = self._store.entry(barrier.key)
        return entry is None or barrier.absent not in ("", uid_of(entry))


def covers(part: Key, key: Key) -> bool:
    return part.namespace in ("", key.namespace) and part.name in ("", key.name)


def _merged(barriers: list[Barrier]) -> Barrier:
    """One barrier for many, so that a cache which nobody reads does not grow with the writes."""
    versions = [each.version for each in barriers]
    version = math.nan if any(map(math.isnan, versions)) else max(versions)
    ask_after = min(each.ask_after if each.absent is None else REMOVAL_WAIT for each in barriers)
    return Barrier(EVERYTHING, version, ask_after=ask_after, own=barriers[0].own)
