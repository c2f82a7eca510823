"""Asks the server what a watch cannot tell: whether a store shows all that was written."""

import asyncio
import contextvars
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from windvane._base.errors import ApiError, Error
from windvane._base.run import admitting, filling_cache
from windvane._base.slices import in_slices
from windvane._cache.barrier import Barriers, covers, number
from windvane._cache.health import State
from windvane._cache.reflector import Reflector
from windvane._cache.store import Store, version_of
from windvane._client.cluster import Stamped
from windvane._client.handle import Handle
from windvane._model import codec
from windvane._model.meta import Key

_LEAST_PAUSE = 1.0


class CatchUps:
    """A cache's catch-ups, each for one key, one namespace or everything.

    Each is a task of the cache's own: all the reads that need it share it, and it goes on when they give up. One that
    lists more than a key is followed by a pause as long as itself. Webhooks share tasks of their own, since the
    others wait for the rate limit behind the reconcilers' requests.
    """

    def __init__(self, handle: Handle[Any], store: Store[Any], barriers: Barriers, reflector: Reflector[Any]) -> None:
        self._handle, self._store, self._barriers, self._reflector = handle, store, barriers, reflector
        self.tasks: dict[tuple[Key, bool], asyncio.Task[Exception | None]] = {}
        self.paused_until = 0.0

    def start(self, part: Key) -> asyncio.Task[Exception | None]:
        """The task's result is what made it fail. One that was under way passes only the barriers older than itself."""
        if (which := (part, admitting.get())) not in self.tasks:
            self.tasks[which] = asyncio.create_task(self._run(*which), name="catch-up", context=contextvars.Context())
            self.tasks[which].add_done_callback(lambda _: self._barriers.notify())
        return self.tasks[which]

    async def wait_or_relist(self, met: Callable[[], bool], what: str) -> None:
        reflector, patience = self._reflector, self._handle.cluster.timeouts.own_write
        lists = reflector.lists
        if not await self._barriers.until(lambda: met() or not reflector.available, patience):
            # If a slow list is what we waited for, another would keep the next readers waiting too, without end.
            if lists == reflector.lists and not self._barriers.is_listing:
                reflector.relist()
            scope = self._handle.scope
            raise ApiError(f"the cache of {scope} has not seen {what} in {patience:g} s; listing again")

    async def _run(self, part: Key, for_webhooks: bool) -> Exception | None:
        filling_cache.set(True)
        admitting.set(for_webhooks)
        by_relist = self._reflector.state is State.ABSENT or math.isnan(self._barriers.position)
        paced = by_relist or not part.name
        await asyncio.sleep(self.paused_until - time.monotonic() if paced else 0)
        began = time.monotonic()
        try:
            await (self.wait_or_relist(self._reflector.look_again(), "a new list") if by_relist else self._match(part))
            if self._reflector.available:
                self._barriers.caught_up(part, began)
        except Error as error:
            if isinstance(error, ApiError) and error.code == 400:  # an aggregated API need not select by name
                self._reflector.relist()
            return error
        finally:
            del self.tasks[part, for_webhooks]
            if paced:
                now, timeouts = time.monotonic(), self._handle.cluster.timeouts
                self.paused_until = now + min(max(now - began, _LEAST_PAUSE), timeouts.retry_cap)
        return None

    async def _match(self, part: Key) -> None:
        """Waits until the store has the newest object of a metadata-only list, and none that the list lacks.

        The list's own version is no target: that counter is shared by all kinds, and a quiet watch never reaches it.
        """
        handle, store = self._handle, self._store
        scope = handle.scope
        scope = replace(scope, namespace=part.namespace or scope.namespace, name=part.name or scope.name)
        listed, newest, taken = set(), 0.0, 0.0
        async for page in handle.pages(scope, metadata_only=True):
            taken = number(page.metadata.resource_version)
            for raw in page.items or ():
                stamp = codec.decode(raw, Stamped).metadata
                listed.add((stamp.namespace, stamp.name))
                newest = max(newest, number(stamp.resource_version))
        await self.wait_or_relist(lambda: not listed or self._barriers.position >= newest, "the latest changes")
        stored = [part] if part.name else store.names()
        extra = [key async for key in in_slices(stored) if key not in listed and covers(part, key)]

        def dropped() -> bool:
            while extra and ((entry := store.entry(extra[-1])) is None or number(version_of(entry)) > taken):
                extra.pop()
            return not extra

        await self.wait_or_relist(dropped, "the latest deletions")
