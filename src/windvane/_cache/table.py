"""State that does not come from Kubernetes, read and tracked as a cache is."""

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar, final, overload

from windvane._base.slices import Backlog
from windvane._cache.tracking import Change, K, Keys, Readers, Source

V = TypeVar("V")
T = TypeVar("T", bound=Hashable)


_EVERYTHING = object()
_ABSENT: Any = object()


class _RowChange(Change):
    before: Any = None

    @property
    def old(self) -> Any:
        return self.before

    def delivered(self) -> None:
        self.before = self._new = None


class _Rows(Source):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.rows: dict[Any, Any] = {}
        self.readers = Readers(name, lambda key: "everything" if key is _EVERYTHING else str(key))
        self.unannounced: Backlog[Any, Any] = Backlog(self.announce)  # each key's value as the listeners know it

    def names(self) -> Iterable[Any]:
        return (key for key, _ in self.values())

    def values(self) -> Iterator[tuple[Any, Any]]:
        return (row for row in (self.rows | self.unannounced.items).items() if row[1] is not _ABSENT)

    def announce(self, key: Any, old: Any) -> None:
        old, new = self.unannounced.items.pop(key, old), self.rows.get(key, _ABSENT)
        existed, exists = old is not _ABSENT, new is not _ABSENT
        if existed != exists or (exists and old != new):
            change = _RowChange(self.name, key, existed, exists, new if exists else None)
            change.before = old if existed else None
            for listener in self.listeners:
                listener(change)
            self.readers.wake(key, change)
            self.readers.wake(_EVERYTHING, change)
            change.delivered()


@final
class Table(Generic[K, V]):
    """A mapping that your code fills, and whose readers run again when it changes. `Manager.table` makes one.

    Reads wait for the first `reset`, so that an unfilled table is never mistaken for an empty one. Values
    are compared with `==` and are not copied: replace one, never change it in place. Use it on the event loop only.
    """

    def __init__(self, name: str) -> None:
        self._source = _Rows(name)
        self._rows: dict[K, V] = self._source.rows

    def reset(self, rows: Mapping[K, V]) -> None:
        """Replaces the whole content. Only the readers of what differs are woken."""
        source, gone = self._source, {key: value for key, value in self._rows.items() if key not in rows}
        if source.listeners or source.readers.asked:
            source.unannounced.items = gone | dict.fromkeys(rows, _ABSENT) | self._rows | source.unannounced.items
        for key in gone:
            del self._rows[key]
        self._rows.update(rows)
        source.unannounced.work()
        source.synced.set()

    def put(self, key: K, value: V) -> None:
        """Sets a row, and wakes its readers if the value is new."""
        old, self._rows[key] = self._rows.get(key, _ABSENT), value
        self._source.announce(key, old)

    def remove(self, key: K) -> None:
        """Does nothing if the key is absent."""
        self._source.announce(key, self._rows.pop(key, _ABSENT))

    async def get(self, key: K) -> V | None:
        """The row, or None. A reconciler that asks runs again when the row changes."""
        await self._read(key)
        return self._rows.get(key)

    async def list(self) -> builtins.list[V]:
        """Every value. A reconciler that asks runs again when any row changes."""
        await self._read(_EVERYTHING)
        return [*self._rows.values()]

    async def items(self) -> builtins.list[tuple[K, V]]:
        """As `list`, with the keys."""
        await self._read(_EVERYTHING)
        return [*self._rows.items()]

    @overload
    def keys(self) -> Keys[K]: ...
    @overload
    def keys(self, function: Callable[[K, V], Iterable[T]]) -> Keys[T]: ...
    def keys(self, function: Callable[[K, V], Iterable[Any]] | None = None) -> Keys[Any]:
        """The table's own keys, or those that a pure `function` of each key and value returns."""
        return Keys(self._source, function)

    async def _read(self, question: Hashable) -> None:
        if not self._source.synced.is_set():
            await self._source.synced.wait()
        self._source.readers.track(question)
