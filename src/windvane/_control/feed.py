"""Turns the changes of a controller's sources into keys, and knows which keys exist."""

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Generic

from windvane._base.slices import in_slices
from windvane._base.stacks import crash
from windvane._cache.tracking import Change, K, Keys, Source, distinct, parts_of

log = logging.getLogger("windvane.controller")


class Feed(Generic[K]):
    """A key is present for as long as any value of any source yields it. Each change wakes its old and new keys."""

    def __init__(self, sources: Sequence[Keys[K]], wake: Callable[[K, Change, bool], None]) -> None:
        """`wake` is also told whether the key is the changed value's own."""
        self._sources = [parts_of(keys) for keys in sources]
        self._wake = wake
        self._opening = True
        self._listening: list[tuple[Source, Callable[[Change], None]]] = []
        self.present: dict[K, int] = {}  # how many values yield each key

    def unsynced(self) -> list[str]:
        return [source.name for source, _ in self._sources if not source.synced.is_set()]

    async def open(self) -> None:
        """Waits for every source, since a key must not be judged on a part of them, and then fills `present`."""
        for source, _ in self._sources:
            await source.synced.wait()
        for source, function in self._sources:
            listener = self._own_changed if function is None else partial(self._mapped_changed, function)
            source.listeners.append(listener)
            self._listening.append((source, listener))
            if function is None:
                async for name in in_slices(source.names()):
                    self._count((name,), 1)
            else:
                async for name, value in in_slices(source.values()):
                    self._count(_apply(function, source.name, name, value), 1)
        self._opening = False

    def close(self) -> None:
        for source, listener in self._listening:
            source.listeners.remove(listener)
        self._listening.clear()

    def _own_changed(self, change: Change) -> None:
        key: Any = change.key
        if change.exists != change.existed:
            self._count((key,), 1 if change.exists else -1)
        if not self._opening:  # every key runs at the start
            self._wake(key, change, True)

    def _mapped_changed(self, function: Callable[[Any, Any], Iterable[K]], change: Change) -> None:
        old = _apply(function, change.source, change.key, change.old, quietly=True) if change.had_value else ()
        new = _apply(function, change.source, change.key, change.new) if change.has_value else ()
        self._count(new, 1)
        self._count(old, -1)
        for key in () if self._opening else dict.fromkeys(old + new):
            self._wake(key, change, False)

    def _count(self, keys: Iterable[K], step: int) -> None:
        for key in keys:
            count = self.present.get(key, 0) + step
            if count > 0 or (count and self._opening):  # a removal can overtake the counting of what it removes
                self.present[key] = count
            else:
                self.present.pop(key, None)


def _apply(
    function: Callable[[Any, Any], Iterable[K]], source: str, name: Hashable, value: Any, *, quietly: bool = False
) -> tuple[K, ...]:
    try:
        return distinct(function(name, value))
    except Exception as error:
        if not quietly:
            log.error("%s: the keys function failed on %s: %s", source, name, crash(error))
        return ()
