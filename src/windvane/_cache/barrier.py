"""Read your own writes: what a cache must have seen before it may answer.

Nothing is ever laid over the store, as that brings deleted objects back. A write leaves a barrier, the watch
passes it, and reads wait in between.
"""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from windvane._cache.store import Store, uid_of
from windvane._model.meta import Key

_DORMANT_FOR = 120.0
_MOST_DORMANT = 10_000  # every write outside a selector leaves one, so time alone would not bound them


def number(version: str) -> float:
    """A resourceVersion as something to compare. NaN, which no comparison meets, if it is not an integer."""
    return int(version) if version.isascii() and version.isdigit() else math.nan


class Barrier:
    """Passed once the watch reaches `version`, or once the uid in `absent` (`""` for any) is not stored."""

    __slots__ = ("absent", "born", "passed", "version")

    def __init__(self, version: float, absent: str | None) -> None:
        self.version = version
        self.absent = absent
        self.born = time.monotonic()
        self.passed = False


class Barriers:
    """One cache's open barriers, and the reads that wait for them. Those of one key pass in order."""

    def __init__(self, store: Store[Any]) -> None:
        self._store = store
        self.position: float = math.nan  # the newest version that the watch has shown
        self.open: dict[Key, list[Barrier]] = {}
        # A barrier passed by an absence may have been passed early, by a watch that had yet to show the object.
        self._dormant: OrderedDict[tuple[Key, str | None], Barrier] = OrderedDict()
        self._waiters: list[tuple[Callable[[], bool], asyncio.Future[None]]] = []
        self._listing_since: float | None = None

    def add(self, key: Key, version: float, absent: str | None = None) -> None:
        self.open.setdefault(key, []).append(Barrier(version, absent))
        self._check(key)

    def saw(self, key: Key | None, version: str) -> None:
        """The store has taken an event, or a bookmark (`key` is None)."""
        self.position = number(version)
        if key is not None and self._dormant:
            self._rearm(key)
        if self.open:
            for each in [*self.open] if key is None else (key,):
                self._check(each)
        if self._waiters:
            self.notify()

    def listing(self) -> None:
        self._listing_since = time.monotonic()

    def listed(self, version: str | None) -> None:
        """A list has ended; `version` is None if it failed. It shows all that was written before it began."""
        began, self._listing_since = self._listing_since, None
        if version is not None:
            assert began is not None
            self.position = number(version)
            for key, _ in [*self._dormant]:
                self._rearm(key)
            for barriers in self.open.values():
                for barrier in barriers:
                    barrier.passed = barrier.born < began
        for key in [*self.open]:
            self._check(key)
        self.notify()

    def drop(self) -> None:
        """There is no watch, and the next one starts with a list."""
        for barriers in self.open.values():
            for barrier in barriers:
                barrier.passed = True
        self.open.clear()
        self.notify()

    @property
    def is_listing(self) -> bool:
        return self._listing_since is not None

    def blocking(self, key: Key | None, began: float = math.inf) -> list[Barrier]:
        """What a read of one key, or of everything, must wait for: the writes that ended before it `began`."""
        chosen = self.open.values() if key is None else [self.open.get(key, [])]
        return [barrier for barriers in chosen for barrier in barriers if barrier.born <= began]

    async def until(self, met: Callable[[], bool]) -> None:
        while not met():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append((met, waiter))
            await waiter

    def notify(self) -> None:
        """Wakes only those whose wait is over: every worker may be waiting, and most events are for another."""
        for met, waiter in self._waiters:
            if not waiter.done() and met():
                waiter.set_result(None)
        self._waiters = [each for each in self._waiters if not each[1].done()]

    def _check(self, key: Key) -> None:
        barriers = self.open.get(key)
        if barriers is None:
            return
        while barriers:
            barrier = barriers[0]
            if not barrier.passed and not self.position >= barrier.version:
                # While a list is on its way, it may yet bring an older state of the object.
                if barrier.absent is None or self._listing_since is not None or self._stored(key, barrier.absent):
                    return
                self._make_dormant(key, barrier)
            barriers.pop(0).passed = True
        del self.open[key]

    def _stored(self, key: Key, uid: str) -> bool:
        entry = self._store.entry(key)
        return entry is not None and uid in ("", uid_of(entry))

    def _make_dormant(self, key: Key, barrier: Barrier) -> None:
        self._dormant.pop((key, barrier.absent), None)
        self._dormant[key, barrier.absent] = barrier
        oldest = time.monotonic() - _DORMANT_FOR
        while len(self._dormant) > _MOST_DORMANT or (
            self._dormant and next(iter(self._dormant.values())).born < oldest
        ):
            self._dormant.popitem(last=False)

    def _rearm(self, key: Key) -> None:
        entry = self._store.entry(key)
        for uid in () if entry is None else ("", uid_of(entry)):
            if (barrier := self._dormant.pop((key, uid), None)) is not None:
                barrier.passed = False
                self.open.setdefault(key, []).insert(0, barrier)
