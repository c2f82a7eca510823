"""A store, the reflector that fills it, and the rule for when it may be read."""

import asyncio
import math
import time
from typing import Generic, Literal
from weakref import WeakValueDictionary

from windvane._base.errors import ApiError, Error
from windvane._base.run import admitting
from windvane._cache.barrier import EVERYTHING, REMOVAL_WAIT, Barrier, Barriers, RecentWrites, number
from windvane._cache.catch_up import CatchUps
from windvane._cache.health import State
from windvane._cache.presence import Presence
from windvane._cache.reflector import Reflector
from windvane._cache.share import Share
from windvane._cache.store import CacheStatistics, Store
from windvane._client.cluster import Cluster, Stamp
from windvane._client.handle import Handle
from windvane._model import selectors
from windvane._model.meta import Key, R

_EVENT_WAIT = 0.05  # for the event of a write that may be outside a field selector, before the server is asked
_ASKED_BY_NAME = 20  # for more keys than this, one list is cheaper

_recent: WeakValueDictionary[tuple[Cluster, str], RecentWrites] = WeakValueDictionary()


class Informer(Generic[R]):
    """The running half of a `Cache`: what the manager starts, probes and measures.

    The store may be read only while `readable` holds, or in the step in which `wait` returns. It then shows a whole
    list or a later state, and every write that this process finished before the read began.
    """

    def __init__(
        self, handle: Handle[R], store: Store[R], optional: bool | Literal["unserved"], share: Share | None = None
    ) -> None:
        self.scope = handle.scope
        self.store = store
        self.barriers = Barriers(store, _recent.setdefault((handle.cluster, handle.resource), RecentWrites()))
        self.reflector = Reflector(handle, store, self.barriers, optional, share)
        self._cluster = handle.cluster
        self._catch_ups = CatchUps(handle, store, self.barriers, self.reflector)

    @property
    def presence(self) -> Presence:
        return self.reflector.presence

    @property
    def running(self) -> bool:
        return self.reflector.running

    def start(self, *, observing: bool = True) -> asyncio.Task[None]:
        """Unless it is `observing`, its owner must tell it of writes."""
        self.reflector.running = True
        task = asyncio.create_task(self.reflector.run(), name=f"cache {self.scope}")
        task.add_done_callback(self._stopped)
        if observing:
            (observers := self._cluster.observers(self.scope.kind)).append(self)
            task.add_done_callback(lambda _: observers.remove(self))
        return task

    def _stopped(self, _: object) -> None:
        self.reflector.running = False
        for task in self._catch_ups.tasks.values():
            task.cancel()
        self.barriers.drop()

    def statistics(self) -> CacheStatistics:
        """Any thread may ask."""
        watch = self.reflector
        return self.store.statistics(watch.lists, watch.tried(), watch.state is State.ABSENT, watch.problem())

    async def until_tried(self) -> None:
        """Returns once the first list and watch have worked, or have failed."""
        await self.barriers.until(lambda: self.reflector.tried() or not self.running)

    def expect_version(self, key: Key, meta: Stamp, whole: bool) -> None:
        if not self._may_hold(key):
            return
        scope, barriers, version = self.scope, self.barriers, number(meta.resource_version)
        # A write outside the selector brings this watch no event, unless it is what took the object out.
        outside = whole and scope.labels and not selectors.matches(scope.labels, meta.labels)
        unsure = scope.fields or (scope.labels and not whole)  # only the server knows what a field selector means
        if (outside or unsure) and barriers.recent.latest is not meta:  # the first of many caches notes it for all
            barriers.recent.latest = meta
            barriers.recent.add(str(key), version)
        if math.isnan(version) or self.reflector.state is State.ABSENT:  # the kind may have appeared
            self.expect_change(key)
        elif not outside:
            barriers.add(Barrier(key, version, ask_after=_EVENT_WAIT if unsure else math.inf))
        elif barriers.is_listing or self.store.entry(key) is not None:
            barriers.add(Barrier(key, version, ""))

    def expect_removal(self, key: Key, uid: str) -> None:
        # A Namespace usually stays, for finalizers in its spec, so waiting for it to go would waste the time.
        if not uid or self.reflector.state is State.ABSENT or str(self.scope.kind) == "namespaces":
            self.expect_change(key)
        elif self._may_hold(key):
            self.barriers.recent.add(uid, math.inf)
            self.barriers.add(Barrier(key, absent=uid, ask_after=REMOVAL_WAIT))

    def expect_change(self, key: Key, *, certain: bool = True) -> None:
        if self._may_hold(key):
            part = EVERYTHING if self.reflector.state is State.ABSENT else key
            self.barriers.add(Barrier(part, ask_after=0, own=certain))

    def invalidate(self) -> None:
        """Makes the next read, unless it is a webhook's, catch up with the server first."""
        self._catch_ups.paused_until = 0
        self.barriers.add(Barrier(EVERYTHING, ask_after=0, own=False))

    def _may_hold(self, key: Key) -> bool:
        return self.scope.namespace in (None, key.namespace) and self.scope.name in (None, key.name)

    def readable(self, key: Key | None, namespace: str | None = None) -> bool:
        """Whether `wait` would return at once; on nearly every read it would."""
        barriers = self.barriers.open
        blocked = barriers and (key is None or key in barriers or EVERYTHING in barriers)
        reflector, store = self.reflector, self.store
        if reflector.state is State.WATCHING and reflector.sieve is None:  # which implies a first list
            return not blocked and reflector.running and not store.replacing
        return not blocked and reflector.available and self.whole(key)

    def whole(self, key: Key | None) -> bool:
        """Whether the store shows a complete list of the key's shard, or with no key, of every shard."""
        sieve = self.reflector.sieve
        return self.store.synced.is_set() and not self.store.replacing and not (sieve and sieve.awaits(key))

    async def wait(self, key: Key | None, namespace: str | None = None) -> None:
        """Returns when one key, or all of them, may be read. Raises `Error` if that cannot be soon."""
        began, barriers = time.monotonic(), self.barriers
        barriers.readers += 1
        try:
            while True:
                await barriers.until(lambda: self.whole(key) or not self.reflector.available)
                self.reflector.check()
                if key is not None and (sieve := self.reflector.sieve) and not sieve.keeps(key):
                    return  # it is another replica's, which the reader must find out from the share
                waiting = [each for each in barriers.blocking(key, began) if each.own or not admitting.get()]
                if not waiting:
                    return
                await self._pass(waiting)
        finally:
            barriers.readers -= 1

    async def _pass(self, waiting: list[Barrier]) -> None:
        """Waits for the watch until it is time to ask the server, or else for the server's answer."""

        def passed() -> bool:
            while waiting and waiting[-1].passed:
                waiting.pop()
            return not waiting or not self.reflector.available

        now = time.monotonic()
        left = min(each.born + each.ask_after for each in waiting) - now
        if left == math.inf:
            await self._catch_ups.wait_or_relist(passed, "this process's own write")
        elif left > 0:
            await self.barriers.until(passed, left)
        else:
            parts = {each.key for each in waiting if each.born + each.ask_after <= now}
            parts = {EVERYTHING} if EVERYTHING in parts or len(parts) > _ASKED_BY_NAME else parts
            tasks = [self._catch_ups.start(part) for part in parts]
            await self.barriers.until(lambda: passed() or all(task.done() for task in tasks))
            if not passed() and (error := next(filter(None, (task.result() for task in tasks)), None)):
                # Not the error itself, whose traceback would gather the frames of every read that shares it.
                if isinstance(error, ApiError):
                    raise ApiError(str(error), code=error.code, reason=error.reason, retry_after=error.retry_after)
                raise Error(str(error))
