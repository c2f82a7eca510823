"""Look-up of cached objects by terms of the author's choosing."""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import Generic, final

from windvane._base.errors import Undecodable
from windvane._base.slices import Job, in_slices
from windvane._base.stacks import crash
from windvane._cache.spread import AnyInformer
from windvane._cache.store import Name
from windvane._cache.tracking import Change, Groups, K, Readers, distinct
from windvane._model.meta import Key, R

log = logging.getLogger("windvane.cache")


@final
class Index(Generic[K, R]):
    """A cache's objects by term. `Cache.index` makes one."""

    def __init__(self, informer: AnyInformer[R], function: Callable[[R], Iterable[K]], skip_invalid: bool) -> None:
        self._informer = informer
        self._store = informer.store
        self._function = function
        self._skip_invalid = skip_invalid
        self._keys: Groups[K, Name] = Groups()
        self._unindexed: dict[Key, str] = {}
        self._readers = Readers(self._store.name, lambda term: f"index {term}")
        self._refused_readers = Readers(self._store.name, lambda _: "invalid objects")
        # A mount may index a full cache. Each object is taken as it is when its turn comes, so no change is undone.
        self._building = Job(self._add(key, self._store.value(key)) for key in self._store.names())

    async def get(self, term: K) -> list[R]:
        """The objects that have this term, in order of key. The running key is woken when that changes.

        Raises `Terminal` while any object of the cache is invalid, since it might have the term.
        """
        entries = list(map(self._store.entry, sorted(await self._find(term))))
        return [self._store.decode(entry) async for entry in in_slices(entries) if isinstance(entry, bytes)]

    async def count(self, term: K) -> int:
        """How many objects `get` would return, at a cost that does not grow with them. It wakes and raises alike."""
        return len(await self._find(term))

    async def _find(self, term: K) -> Collection[Name]:
        if not self._building.done:
            await self._building.wait()
        if not self._informer.readable(None):
            await self._informer.wait(None)
        self._readers.track(term)
        store = self._store
        if not self._skip_invalid and (store.broken or self._unindexed):
            self._refused_readers.track(None)
            key = next(iter(store.broken or self._unindexed))
            problem = store.broken[key].problem if store.broken else self._unindexed[key]
            raise Undecodable(f"{store.name}: {key} {problem}")
        return self._keys.get(term, ())

    def _terms(self, key: Key, obj: R) -> tuple[K, ...]:
        try:
            return distinct(self._function(obj))
        except Exception as error:
            self._unindexed[key] = f"cannot be indexed: {crash(error)}"
            return ()

    def _add(self, key: Key, obj: R | None) -> tuple[K, ...]:
        terms = () if obj is None else self._terms(key, obj)
        name = key[:]
        for term in terms:
            self._keys.add(term, name)
        if key in self._unindexed:
            log.warning("%s: %s %s", self._store.name, key, self._unindexed[key])
        return terms

    def _changed(self, key: Key, change: Change, broke: bool) -> None:
        """`broke`: the object is invalid, or was."""
        broke = broke or key in self._unindexed
        old = () if change.old is None else self._terms(key, change.old)
        self._unindexed.pop(key, None)
        new = self._add(key, change.new)
        for term in set(old).difference(new):
            self._keys.discard(term, key)
        if not self._skip_invalid and (broke or key in self._unindexed):
            self._refused_readers.wake(None, change)
            self._readers.wake_each(self._readers.asked, change)
        else:
            self._readers.wake_each(dict.fromkeys(old + new), change)
