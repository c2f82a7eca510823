"""State that does not come from Kubernetes, read and tracked as a cache is."""

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar, final, overload

from windvane._cache.statistics import TableStatistics
from windvane._cache.tracking import Change, K, Keys, Readers, Source

V = TypeVar("V")
T = TypeVar("T", bound=Hashable)


class _Everything:
    def __str__(self) -> str:
        return "everything"


_EVERYTHING = _Everything()


class _RowChange(Change):
    __slots__ = ("before",)
    before: Any

    @property
    def old(self) -> Any:
        return self.before

    def delivered(self) -> None:
        self.before = self.new = None


class _Rows(Source):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.rows: dict[Any, Any] = {}

    def names(self) -> Iterable[Any]:
        return self.rows

    def values(self) -> Iterator[tuple[Any, Any]]:
        return iter(self.rows.items())


@final
class Table(Generic[K, V]):
    """A mapping that your code fills, and whose readers run again when it changes. `Manager.table` makes one.

    Reads wait for the first `reset`, so that a table that is not filled yet never passes for an empty one. Values
    are compared with `==` and are not copied: replace one, never change it in place. Use it on the event loop only.
    """

    def __init__(self, name: str) -> None:
        self._source = _Rows(name)
        self._rows: dict[K, V] = self._source.rows
        self._readers = Readers(name)

    def reset(self, rows: Mapping[K, V]) -> None:
        """Replaces the whole content. Only the readers of what differs are woken."""
        for key in [key for key in self._rows if key not in rows]:
            self.remove(key)
        for key, value in rows.items():
            self.put(key, value)
        self._source.synced.set()

    def put(self, key: K, value: V) -> None:
        existed, old = key in self._rows, self._rows.get(key)
        if not existed or old != value:
            self._rows[key] = value
            self._changed(_RowChange(self._source.name, key, existed, True, value), old)

    def remove(self, key: K) -> None:
        """Does nothing if the key is absent."""
        if key in self._rows:
            self._changed(_RowChange(self._source.name, key, True, False, None), self._rows.pop(key))

    async def get(self, key: K) -> V | None:
        await self._read(key)
        return self._rows.get(key)

    async def list(self) -> builtins.list[V]:
        await self._read(_EVERYTHING)
        return [*self._rows.values()]

    async def items(self) -> builtins.list[tuple[K, V]]:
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
        self._readers.track(question)

    def _changed(self, change: _RowChange, old: V | None) -> None:
        change.before = old
        for listener in self._source.listeners:
            listener(change)
        self._readers.wake(change.key, change)
        self._readers.wake(_EVERYTHING, change)
        change.delivered()


def statistics_of(table: Table[Any, Any]) -> TableStatistics:
    source = table._source
    return TableStatistics(name=source.name, rows=len(source.rows), synced=source.synced.is_set())
