"""One store, filled by a watch in each of the watched namespaces."""

import asyncio
import contextvars
from contextlib import suppress
from typing import Generic, Literal, TypeAlias

from windvane._base.errors import Error
from windvane._cache.health import State
from windvane._cache.informer import Informer
from windvane._cache.presence import Presence
from windvane._cache.share import Share
from windvane._cache.store import CacheStatistics, Entry, Store
from windvane._client.cluster import Stamp
from windvane._client.handle import Handle
from windvane._client.watched import Watched
from windvane._model.meta import Key, R


class _Section(Store[R]):
    """One namespace of a store, as its reflector sees it. The objects, and the listeners, are the whole store's."""

    def __init__(self, name: str, whole: Store[R], namespace: str) -> None:
        super().__init__(name, whole.model, whole.trim)
        self._whole, self._namespace = whole, namespace
        self.on_listed = whole.on_listed

    def put(self, key: Key, entry: Entry, obj: R | None = None) -> None:
        self._whole.put(key, entry, obj)
        self._link()

    def remove(self, key: Key, *, unwatched: bool = False) -> None:
        self._whole.remove(key, unwatched=unwatched)
        self._link()

    def _link(self) -> None:
        names = self._whole.namespaces.get(self._namespace)
        self.namespaces = {} if names is None else {self._namespace: names}


class Spread(Generic[R]):
    """Stands in for an `Informer`, and has one of those for each namespace.

    Versions and barriers belong to one watch, so a read of a key waits only for its own namespace. One namespace that
    the server refuses holds back neither the controllers nor the others' keys; a read across them all raises.
    """

    def __init__(
        self,
        handle: Handle[R],
        store: Store[R],
        optional: bool | Literal["unserved"],
        watched: Watched,
        share: Share | None,
    ) -> None:
        self.scope, self.store = handle.scope, store
        self.presence = Presence(store.name)
        self.running = False
        self._handle, self._optional, self._watched, self._share = handle, optional, watched, share
        self._parts: dict[str, Informer[R]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._open = False  # it has a part for each watched namespace
        self._changed = asyncio.Event()
        self._context = contextvars.Context()
        self._lists = 0  # by parts that have left
        self._failure: asyncio.Future[None]

    def start(self) -> asyncio.Task[None]:
        self.running, self._context = True, contextvars.copy_context()
        self._failure = asyncio.get_running_loop().create_future()
        self._handle.observers.append(self)
        task = asyncio.create_task(self._run(), name=f"cache {self.scope}")
        task.add_done_callback(self._stopped)
        return task

    def _stopped(self, _: object) -> None:
        self.running = self._open = False
        self._handle.observers.remove(self)
        self._changed.set()

    async def _run(self) -> None:
        await self._watched.known.wait()
        self._watched.listeners.append(self._follow)
        try:
            for namespace in sorted(self._watched.names):
                self._follow(namespace)
            self._open = True
            self._changed.set()
            for part in list(self._parts.values()):
                with suppress(Error):  # refused, or it has left
                    await part.wait(None)
            self.store.synced.set()
            await self._failure
        finally:
            self._watched.listeners.remove(self._follow)
            if tasks := [*self._tasks.values(), *self._stopping]:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

    def _follow(self, namespace: str) -> None:
        """A namespace leaves every cache in one step of the loop, so no key runs on half of its objects."""
        if namespace in self._watched.names and namespace not in self._parts:
            handle = self._handle.within(namespace)
            part = Informer(handle, _Section(str(handle.scope), self.store, namespace), self._optional, self._share)
            part.reflector.presence = self.presence
            self._parts[namespace] = part
            self._tasks[namespace] = self._context.run(part.start, observing=False)
            self._tasks[namespace].add_done_callback(self._ended)
        elif namespace not in self._watched.names and namespace in self._parts:
            self._lists += self._parts.pop(namespace).reflector.lists
            self._stopping.add(task := self._tasks.pop(namespace))
            task.cancel()
            for key, _ in self.store.entries(namespace):
                self.store.remove(key, unwatched=namespace not in self._watched.deleted)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._stopping.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None and not self._failure.done():
            self._failure.set_exception(error)

    def statistics(self) -> CacheStatistics:
        """Any thread may ask."""
        reflectors = [part.reflector for part in list(self._parts.values())]
        problems = [problem for each in reflectors if (problem := each.problem())]
        if len(problems) > 1:
            problems[0] += f" (and {len(problems) - 1} more namespaces)"
        if not self._open:
            problems = ["the namespaces to watch are not known yet"]
        return self.store.statistics(
            lists=self._lists + sum(each.lists for each in reflectors),
            tried=all(each.tried() for each in reflectors) if self._open else not self._watched.known.is_set(),
            absent=bool(reflectors) and all(each.state is State.ABSENT for each in reflectors),
            problem=problems[0] if problems else None,
        )

    async def until_tried(self) -> None:
        """While the namespaces are unknown there is nothing to try: their own cache comes first, and has failed."""
        if self._watched.known.is_set():
            await self._until_open()
        for namespace, part in list(self._parts.items()):
            if self._parts.get(namespace) is part:
                await part.until_tried()

    def expect_version(self, key: Key, meta: Stamp, whole: bool) -> None:
        if (part := self._parts.get(key.namespace)) is not None:
            part.expect_version(key, meta, whole)

    def expect_removal(self, key: Key, uid: str) -> None:
        if (part := self._parts.get(key.namespace)) is not None:
            part.expect_removal(key, uid)

    def expect_change(self, key: Key, *, certain: bool = True) -> None:
        if (part := self._parts.get(key.namespace)) is not None:
            part.expect_change(key, certain=certain)

    def invalidate(self) -> None:
        for part in self._parts.values():
            part.invalidate()

    def readable(self, key: Key | None, namespace: str | None = None) -> bool:
        """As `Informer.readable`. With no key, a `namespace` says that only its objects will be read."""
        if (namespace := namespace if key is None else key.namespace) is None:
            return self._open and all(part.readable(None) for part in self._parts.values())
        part = self._parts.get(namespace)
        return self._open and (part is None or part.readable(key))

    async def wait(self, key: Key | None, namespace: str | None = None) -> None:
        """Each part is waited for once, for the writes before this read, and again only if it is taking a list."""
        await self._until_open()
        namespace = namespace if key is None else key.namespace
        seen: set[Informer[R]] = set()
        while True:
            chosen = self._parts.keys() if namespace is None else self._parts.keys() & {namespace}
            parts = [self._parts[each] for each in chosen]
            waiting = [part for part in parts if not (part.whole(key) if part in seen else part.readable(key))]
            if not waiting:
                break
            seen.update(parts)
            results = await asyncio.gather(*(part.wait(key) for part in waiting), return_exceptions=True)
            for part, result in zip(waiting, results, strict=True):
                if result is not None and self._parts.get(part.scope.namespace or "") is part:
                    raise result
        if namespace is not None:
            self._watched.check(namespace)

    async def _until_open(self) -> None:
        if self.running:
            await self._changed.wait()
        if not self.running:
            raise Error(f"the cache of {self.scope} is not running: before caches start, read through its `live`")


AnyInformer: TypeAlias = Informer[R] | Spread[R]
