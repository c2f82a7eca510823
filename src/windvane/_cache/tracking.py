"""Who asked what, and the changes that wake them. Caches and tables share this."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, ClassVar, Generic, Protocol, TypeVar, final

import msgspec

from windvane._base.errors import Error
from windvane._base.run import current_run
from windvane._base.slices import Backlog

K = TypeVar("K", bound=Hashable)
K_co = TypeVar("K_co", bound=Hashable, covariant=True)
V = TypeVar("V", bound=Hashable)

_WOKEN_AT_ONCE = 100


class Change(msgspec.Struct, eq=False, gc=False):
    """One value of a source came, went or changed. `old` and `new` may be read only while it is being delivered.

    A pass of Python's cycle collector cannot be sliced, so what exists once for each key is kept out of it
    (`gc=False`). Such an object must be in no lasting cycle.
    """

    source: str
    key: Hashable
    existed: bool
    exists: bool
    _new: Any
    mark: str = ""  # what a write would know its own echo by
    unwatched: ClassVar[bool] = False

    @property
    def new(self) -> Any:
        return self._new

    @property
    def old(self) -> Any:
        return None

    @property
    def had_value(self) -> bool:
        """Whether there is an `old`: an object can exist and have no readable state."""
        return self.existed

    @property
    def has_value(self) -> bool:
        return self.exists

    @property
    def replaced(self) -> bool:
        """Whether the value that was there has gone, though another may have its key."""
        return self.existed and not self.exists

    def paths(self) -> list[str]:
        return []

    def delivered(self) -> None:
        """Lets go of the values: histories keep a change for long."""
        self._new = None

    def take(self) -> Any:
        """The new value as it is stored and as a copy that is the caller's alone, if such a copy is there already."""

    def will_wait(self) -> None:
        """It stands in a backlog, which must not keep values alive."""

    def shrink(self) -> None:
        """Keeps no more than a history shows, whatever it costs to work that out now."""


class Groups(dict[K, dict[V, None]]):
    """Members by group, in the order of their coming. No group is empty."""

    def add(self, group: K, member: V) -> None:
        self.setdefault(group, {})[member] = None

    def discard(self, group: K, member: V) -> None:
        if (members := self.get(group)) is not None:
            members.pop(member, None)
            if not members:
                del self[group]

    def count(self, groups: Iterable[K]) -> int:
        return sum(len(self.get(group, ())) for group in groups)


class Reader(Protocol):
    def wake(self, change: Change) -> None: ...


class Readers:
    """The keys that have asked each question of one source, whatever the answer was."""

    def __init__(self, source: str, describe: Callable[[Any], str] = str) -> None:
        self.source = source
        self.describe = describe
        # Most questions have one reader, and a set is four times the size of a tuple that holds it.
        self.asked: dict[Hashable, tuple[Reader] | set[Reader]] = {}
        self._to_wake: Backlog[Reader, Change] = Backlog(lambda reader, change: reader.wake(change))

    def track(self, question: Hashable) -> None:
        if (run := current_run.get()) is not None:
            run.read(self, question)

    def add(self, question: Hashable, reader: Reader) -> None:
        readers = self.asked.get(question)
        if readers is None:
            self.asked[question] = (reader,)
        elif isinstance(readers, set):
            readers.add(reader)
        elif reader not in readers:
            self.asked[question] = {*readers, reader}

    def discard(self, question: Hashable, reader: Reader) -> None:
        readers = self.asked[question]
        if len(readers) == 1 and reader in readers:
            del self.asked[question]
        elif isinstance(readers, set):
            readers.discard(reader)

    def wake(self, question: Hashable, change: Change) -> None:
        if readers := self.asked.get(question):
            self._wake(readers, change)

    def wake_each(self, questions: Iterable[Hashable], change: Change) -> None:
        self._wake([reader for question in questions for reader in self.asked.get(question, ())], change)

    def _wake(self, readers: Collection[Reader], change: Change) -> None:
        if len(readers) <= _WOKEN_AT_ONCE:
            for reader in readers:
                reader.wake(change)
            return
        waiting = self._to_wake.items
        # One wake will stand for two changes, so it bears no mark: it must not be dropped as the echo of one.
        unmarked = Change(change.source, change.key, change.existed, change.exists, None)
        again = dict.fromkeys(filter(waiting.__contains__, readers), unmarked)
        waiting.update(dict.fromkeys(readers, change) | again)
        self._to_wake.work()


class Source(ABC):
    """Something that controllers can take keys from. Later changes do not show in `names` or `values`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.synced = asyncio.Event()
        self.listeners: list[Callable[[Change], None]] = []

    @abstractmethod
    def names(self) -> Iterable[Any]: ...

    @abstractmethod
    def values(self) -> Iterator[tuple[Any, Any]]: ...


@final
class Keys(Generic[K_co]):
    """A source of keys, such as those of a cache or a table. Give it to `Manager.controller`."""

    def __init__(self, source: Source, function: Callable[[Any, Any], Iterable[K_co]] | None) -> None:
        self._source = source
        self._function = function

    @staticmethod
    def of(*keys: K) -> "Keys[K]":
        """Keys that always exist. Each runs at start, and then whenever something that it read changes."""
        return Keys(_Fixed(keys), None)


def parts_of(keys: Keys[K]) -> tuple[Source, Callable[[Any, Any], Iterable[K]] | None]:
    """The source, and the function of its names and values that gives the keys, if they are not its own."""
    return keys._source, keys._function


class _Fixed(Source):
    def __init__(self, keys: tuple[Hashable, ...]) -> None:
        super().__init__("fixed keys")
        self._keys = keys
        self.synced.set()

    def names(self) -> Iterable[Hashable]:
        return self._keys

    def values(self) -> Iterator[tuple[Hashable, None]]:
        return ((key, None) for key in self._keys)


def distinct(terms: Iterable[K]) -> tuple[K, ...]:
    """What a key or index function returned, each once. A string or a `Key` would pass for several terms."""
    if isinstance(terms, str | bytes) or hasattr(terms, "_fields"):
        raise Error(f"return a list of terms, not a bare {type(terms).__name__}")
    return tuple(dict.fromkeys(terms))
