"""`Cache.list`: the objects that a selector matches, and the selectors that an object matches, both by index."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from windvane._base import slices
from windvane._cache.store import Entry, Name, ObjectChange, Store, labels_of
from windvane._cache.tracking import Groups, Reader, Readers
from windvane._model import selectors
from windvane._model.meta import Key

_SCANNED = 200  # up to so many objects, an index would not be worth its memory


class Listing(NamedTuple):
    namespace: str | None
    labels: selectors.Terms

    def __str__(self) -> str:
        chosen = selectors.format_labels(self.labels)
        return f"list{f' in {self.namespace}' if self.namespace else ''}{f' ({chosen})' if chosen else ''}"

    def needs(self) -> list[list[tuple[str, str | None]]]:
        """For each term that requires a label, the labels of which a match has one. A value of None is any."""
        terms = (term for term in self.labels if term.operator not in ("NotIn", "DoesNotExist"))
        return [[(key, value) for value in (values if op == "In" else (None,))] for key, op, values in terms]


class ListReaders(Readers):
    """Each selector is filed under its namespace and its least shared term. A change is tried on those filed for it."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._filed: Groups[tuple[str | None, object], Listing] = Groups()

    def add(self, question: Any, reader: Reader) -> None:
        if question not in self.asked:
            choices = [[(question.namespace, label) for label in labels] for labels in question.needs() or [[None]]]
            for place in min(choices, key=self._filed.count):
                self._filed.add(place, question)
        super().add(question, reader)

    def discard(self, question: Any, reader: Reader) -> None:
        super().discard(question, reader)
        if question not in self.asked:
            for labels in question.needs() or [[None]]:
                for label in labels:
                    self._filed.discard((question.namespace, label), question)

    def changed(self, key: Key, change: ObjectChange) -> None:
        matched = [
            question
            for labels in change.labels()
            for label in (None, *labels.items(), *((name, None) for name in labels))
            for namespace in (None, key.namespace)
            for question in self._filed.get((namespace, label), ())
            if selectors.matches(question.labels, labels)
        ]
        self.wake_each(matched, change)


class ByLabel:
    """A store's keys by label. It is built when a selector first meets more objects than are worth scanning."""

    def __init__(self, store: Store[Any]) -> None:
        self._store = store
        self._keys: Groups[tuple[str, str | None], Name] = Groups()
        self._building: slices.Job | None = None

    def building_for(self, question: Listing) -> slices.Job | None:
        """The work to wait for before asking for `candidates`, if any."""
        if self._building is None and self._choices(question):
            self._building = slices.Job(map(self._file, self._store.names()))
        return self._building if self._building and not self._building.done and self._choices(question) else None

    def candidates(self, question: Listing) -> Iterable[tuple[Key, Entry]]:
        """All that can match and perhaps more, in order of key. Later changes to the store do not show in it."""
        store, namespace = self._store, question.namespace
        labels = min(self._choices(question), key=self._keys.count, default=None)
        if labels is None or self._keys.count(labels) >= self._size(namespace):
            return store.entries(namespace)
        keys = sorted(key for label in set(labels) for key in self._keys.get(label, ()) if namespace in (None, key[0]))
        return zip(map(Key._make, keys), list(map(store.entry, keys)), strict=True)  # type: ignore[arg-type]

    def _choices(self, question: Listing) -> list[list[tuple[str, str | None]]]:
        choices = [labels for labels in question.needs() if labels[0][1] is not None]
        return choices if choices and self._size(question.namespace) > _SCANNED else []

    def _size(self, namespace: str | None) -> int:
        return len(self._store) if namespace is None else len(self._store.namespaces.get(namespace, ()))

    def changed(self, key: Key, change: ObjectChange) -> None:
        if self._building is not None:
            old: Mapping[str, str] = {} if change.before is None else labels_of(change.before)
            new: Mapping[str, str] = {} if change.after is None else labels_of(change.after)
            for label in old.items() - new.items():
                self._keys.discard(label, key)
            self._add(key[:], new)

    def _file(self, key: Key) -> None:
        if (entry := self._store.entry(key)) is not None:
            self._add(key[:], labels_of(entry))

    def _add(self, name: Name, labels: Mapping[str, str]) -> None:
        for label in labels.items():
            self._keys.add(label, name)
