"""Ties the work to the Leases: the leader's, and the shards'."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any

from windvane._base.errors import Error
from windvane._base.run import Fence
from windvane._control.engine import Engine
from windvane._lease.elector import Elector
from windvane._lease.shards import Shards, shard_of
from windvane._manager.executor import threads
from windvane._manager.plan import Root
from windvane._manager.work import cancel, spawn

log = logging.getLogger("windvane.manager")


class Leadership:
    def __init__(self, root: Root) -> None:
        self._root = root
        self._election: list[asyncio.Task[None]] = []
        self._sharing: list[asyncio.Task[None]] = []
        self._taking: set[asyncio.Task[None]] = set()
        if root.election is not None:
            threads()
            transport = root.plan.cluster.transport
            root.elector = Elector(transport, root.election)
            if root.election.shards:
                root.shards = Shards(transport, root.election, root.election.shards, root.elector.identity)
                root.owner = partial(_owner, root.shards)

    def start(self) -> None:
        root = self._root
        if root.elector is None:
            root.leading.set()
            return
        self._election.append(spawn(self._guarded(partial(self._lead, root.elector)), "election", None))
        if root.shards is not None:
            share = partial(root.shards.run, self._taken, self._drain)
            self._sharing.append(spawn(self._guarded(share), "shards", None))

    async def withdraw(self) -> None:
        """Seeks nothing more. What is held is still renewed, since draining work needs it."""
        root = self._root
        if root.elector is not None and not root.elector.leader:
            await cancel(self._election)
        if root.shards is not None and self._sharing:
            await root.shards.leave()

    async def release(self, work_ended: bool) -> None:
        root = self._root
        await cancel([*self._election, *self._sharing, *self._taking])
        electors = root.electors()
        free = [each for each in electors if work_ended and not threads().busy(each.fence)]
        if any(each.leader and each not in free for each in electors):
            log.warning("leader work is still running, so the lease is left to expire")
        await asyncio.gather(*(each.release() for each in free))

    async def _guarded(self, contest: Callable[[], Awaitable[None]]) -> None:
        root = self._root
        # A cold replica would hold a lease and do nothing, while a warm one stood by.
        for cache in root.plan.caches:
            await cache.barriers.until(cache.reflector.tried)
        try:
            await contest()
        except Exception as error:
            if not isinstance(error, Error):
                log.exception("the election failed")
            root.plan.hurry.set()  # another replica may be about to start: there is no time for grace
            root.fail(error if isinstance(error, Error) else Error("the election failed"))

    async def _lead(self, elector: Elector) -> None:
        await elector.acquire()
        self._catch_up()
        self._root.leading.set()
        await elector.hold()

    def _catch_up(self) -> None:
        """The caches may not show the last holder's last writes yet, and we would repeat them."""
        for plan in self._root.plan.walk():
            for cache in plan.caches:
                cache.invalidate()

    def _sharded(self) -> list[Engine[Any]]:
        plans = self._root.plan.walk(leaving=True)
        return [engine for plan in plans for engine, on in plan.controllers if on == "shards"]

    def _taken(self, gained: set[int]) -> None:
        assert self._root.shards is not None
        count = self._root.shards.count
        self._catch_up()
        for engine in self._sharded():
            task = spawn(engine.take(lambda key: shard_of(key, count) in gained), "shard taken", None)
            self._taking.add(task)
            task.add_done_callback(self._taking.discard)

    async def _drain(self, index: int) -> None:
        """Returns only when nothing of the shard runs, in a thread either; until then its Lease is kept."""
        root = self._root
        assert root.shards is not None
        count = root.shards.count
        running = [task for each in self._sharded() for task in each.tasks(lambda key: shard_of(key, count) == index)]
        if running:
            await asyncio.wait(running, timeout=root.settings.grace)
            await cancel(running)
            await asyncio.wait(running)
        while threads().busy(root.shards.electors[index].fence):
            await asyncio.sleep(0.05)
        for engine in self._sharded():
            await engine.shed()


def _owner(shards: Shards, key: Hashable) -> Fence | None:
    index = shard_of(key, shards.count)
    return shards.electors[index].fence if index in shards.owned else None
