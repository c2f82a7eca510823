"""`prune=` for one cache: deletes the children that a run no longer wanted."""

import logging
from collections.abc import Awaitable, Callable
from typing import Generic

from windvane._cache.cache import Cache, informer_of, need_whole
from windvane._client import deleting
from windvane._client.api import handle_of
from windvane._client.ownership import controller_of
from windvane._client.touched import Touched
from windvane._model.meta import R, Resource

log = logging.getLogger("windvane.controller")

# All that a reconciler knows of a handle that it prunes. One over several kinds calls a `Pruner` for each of them.
Prune = Callable[[Resource, Touched], Awaitable[None]]


class Pruner(Generic[R]):
    """Owner references are the only record of who made what, so a restart loses nothing."""

    def __init__(self, cache: Cache[R]) -> None:
        need_whole(cache, "prune=")
        self._handle, self._store = handle_of(cache), informer_of(cache).store
        self._by_controller = cache.index(_controller_uid, skip_invalid=True)

    async def __call__(self, owner: Resource, touched: Touched) -> None:
        """The read is tracked, so a child that turns up later runs its owner again."""
        uid = owner.metadata.uid
        children: list[Resource] = [*await self._by_controller.get(uid)]
        children += (Resource(metadata=each.meta) for each in self._store.broken.values())
        for child in children:
            # A reference cannot cross namespaces: an object elsewhere that has one is a copy, and somebody else's.
            if uid in _controller_uid(child) and owner.metadata.namespace in ("", child.metadata.namespace):
                await self.drop(child, touched)

    async def drop(self, child: Resource, touched: Touched) -> None:
        """The version is named because the child may just have been given to another owner, or set free."""
        wanted = child.deleting or touched.has(self._handle, child.key)
        if not wanted and await deleting.delete(self._handle, child, if_unchanged=True):
            log.info("pruned %s %s", self._handle.resource, child.key)


def _controller_uid(obj: Resource) -> list[str]:
    controller = controller_of(obj.metadata)
    return [] if controller is None else [controller.uid]
