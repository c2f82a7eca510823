"""The objects that a run has asked for by name or tried to write, which `prune=` spares.

A write counts from the attempt, so that a child is not deleted because the reconciler caught its write's error.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from windvane._client.cluster import Cluster
from windvane._client.handle import Handle
from windvane._model.meta import Key, Resource


class Touched:
    """Any handle on a kind speaks for all the handles on it."""

    def __init__(self) -> None:
        self._objects: set[tuple[Cluster, str, Key]] = set()

    def add(self, handle: Handle[Any], key: Key) -> None:
        self._objects.add((handle.cluster, handle.resource, key))

    def has(self, handle: Handle[Any], key: Key) -> bool:
        return (handle.cluster, handle.resource, key) in self._objects


_current: ContextVar[Touched | None] = ContextVar("windvane.touched", default=None)


@contextmanager
def recording() -> Iterator[Touched]:
    """Collects what the block touches, with the tasks that it starts."""
    token = _current.set(touched := Touched())
    try:
        yield touched
    finally:
        _current.reset(token)


def note(handle: Handle[Any], named: Resource | Key | str) -> None:
    if (touched := _current.get()) is not None:
        touched.add(handle, handle.scope.key(named.key if isinstance(named, Resource) else named))
