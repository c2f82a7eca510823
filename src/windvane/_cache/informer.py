"""A store, the reflector that fills it, and the rule for when it may be read."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Generic, Literal

from windvane._base.errors import ApiError, Error
from windvane._cache.barrier import Barriers, number
from windvane._cache.health import State
from windvane._cache.reflector import Reflector
from windvane._cache.statistics import CacheStatistics
from windvane._cache.store import Store, version_of
from windvane._client import watch
from windvane._client.handle import Handle
from windvane._model import codec
from windvane._model.base import Model
from windvane._model.meta import Key, Meta, R


class _Stamp(Model):
    resource_version: str = ""
    name: str = ""
    namespace: str = ""


class _Stamped(Model):
    metadata: _Stamp


class Informer(Generic[R]):
    """The running half of a `Cache`: what the manager starts, probes and measures.

    The store may be read only while `readable` holds, or in the step in which `wait` returns. It then shows a whole
    list or a later state, and every write that this process finished before the read began.
    """

    def __init__(self, handle: Handle[R], store: Store[R], optional: bool | Literal["unserved"]) -> None:
        self.scope = handle.scope
        self.store = store
        self.barriers = Barriers(store)
        self.reflector = Reflector(handle, store, self.barriers, optional)
        self._cluster = handle.cluster
        self._page_size = handle.page_size
        self._running = False
        self._invalidations = self._caught_up = 0
        self._catching_up = asyncio.Lock()

    def start(self) -> asyncio.Task[None]:
        self._running = True
        self._cluster.observers(self.scope.kind).append(self)
        task = asyncio.create_task(self.reflector.run(), name=f"cache {self.scope}")
        task.add_done_callback(self._stopped)
        return task

    def _stopped(self, _: object) -> None:
        self._running = False
        self._cluster.observers(self.scope.kind).remove(self)
        self.barriers.drop()

    def statistics(self) -> CacheStatistics:
        """Any thread may ask."""
        store, reflector, invalid = self.store, self.reflector, list(self.store.broken)
        return CacheStatistics(
            name=store.name,
            objects=len(store),
            invalid=len(invalid),
            invalid_keys=tuple(map(str, invalid[:20])),
            decode_errors=store.decode_errors,
            lists=reflector.lists,
            tried=reflector.tried(),
            absent=reflector.state is State.ABSENT,
            problem=reflector.problem(),
        )

    async def until_tried(self) -> None:
        """Returns once the first list and watch have worked, or have failed."""
        await self.barriers.until(self.reflector.tried)

    def expect_version(self, meta: Meta, raw: bytes | None) -> None:
        if self.scope.namespace not in (None, meta.namespace) or self.scope.name not in (None, meta.name):
            return
        if self.reflector.state is State.ABSENT:
            self.invalidate()  # the kind may have appeared since we last looked
            return
        # A write outside the selector brings this watch no event, unless it is what took the object out.
        inside = raw is not None and self.scope.holds(meta, raw)
        version = number(meta.resource_version)
        self.barriers.add(Key(meta.namespace, meta.name), version, None if inside else "")
        if math.isnan(version):
            self.reflector.relist()

    def expect_removal(self, key: Key, uid: str) -> None:
        if not uid or self.reflector.state is State.ABSENT:
            self.invalidate()
        elif self.scope.namespace in (None, key.namespace):
            self.barriers.add(key, math.nan, uid)

    def invalidate(self) -> None:
        """Makes the next read catch up with the server first."""
        self._invalidations += 1

    def readable(self, key: Key | None) -> bool:
        """Whether `wait` would return at once; on nearly every read it would."""
        return (
            self._running
            and self._invalidations == self._caught_up
            and self.store.synced.is_set()
            and self.reflector.state is not State.REFUSED
            and not (self.barriers.open and (key is None or key in self.barriers.open))
        )

    async def wait(self, key: Key | None) -> None:
        """Returns when one key, or all of them, may be read. Raises `Error` if that cannot be soon."""
        await self.barriers.until(lambda: self.store.synced.is_set() or self._unavailable())
        self._check()
        if self._invalidations != self._caught_up:
            await self._catch_up(self._invalidations)
        began, waiting = time.monotonic(), self.barriers.blocking(key)

        def passed() -> bool:
            while waiting and waiting[-1].passed:
                waiting.pop()
            if not waiting:  # a dormant barrier may have closed again while we waited
                waiting.extend(self.barriers.blocking(key, began))
            return not waiting

        await self._wait_or_relist(passed, "this process's own write")

    def _unavailable(self) -> bool:
        return not self._running or self.reflector.state is State.REFUSED

    def _check(self) -> None:
        if not self._running:
            raise Error(f"the cache of {self.scope} is not running: before caches start, read through its `live`")
        self.reflector.raise_if_refused()

    async def _wait_or_relist(self, met: Callable[[], bool], what: str) -> None:
        patience, lists = self._cluster.timeouts.own_write, self.reflector.lists
        try:
            async with asyncio.timeout(patience):
                await self.barriers.until(lambda: met() or self._unavailable())
        except TimeoutError:
            # If a slow list is what we waited for, another would keep the next readers waiting too, without end.
            if lists == self.reflector.lists and not self.barriers.is_listing:
                self.reflector.relist()
            raise ApiError(f"the cache of {self.scope} has not seen {what} in {patience:g} s; listing again") from None
        self._check()

    async def _catch_up(self, invalidations: int) -> None:
        """Waits until the store shows all that the server holds now.

        The list's own version is no target: that counter is shared by all kinds, and a quiet watch never reaches it.
        """
        async with self._catching_up:
            if self._caught_up >= invalidations:
                return
            invalidations = self._invalidations
            if self.reflector.state is State.ABSENT or math.isnan(self.barriers.position):
                await self._wait_or_relist(self.reflector.look_again(), "a new list")
            else:
                listed, newest, taken = await self._stamps()
                await self._wait_or_relist(lambda: not listed or self.barriers.position >= newest, "the latest changes")
                store = self.store
                extra = [key for key in store.names() if key not in listed]

                def dropped() -> bool:
                    while extra and ((entry := store.entry(extra[-1])) is None or number(version_of(entry)) > taken):
                        extra.pop()
                    return not extra

                await self._wait_or_relist(dropped, "the latest deletions")
            self._caught_up = invalidations

    async def _stamps(self) -> tuple[set[Key], float, float]:
        """The keys on the server, the newest version among them, and the version of that list."""
        listed, newest, taken = set(), 0.0, 0.0
        async for page in watch.pages(self._cluster.transport, self.scope, size=self._page_size, metadata_only=True):
            taken = number(page.metadata.resource_version)
            for raw in page.items or ():
                stamp = codec.decode(raw, _Stamped).metadata
                listed.add(Key(stamp.namespace, stamp.name))
                newest = max(newest, number(stamp.resource_version))
        return listed, newest, taken
