"""Ties the work to the Leases: the leader's, and the shards'."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from windvane._base.errors import Error
from windvane._client.transport import Transport
from windvane._control.engine import Engine
from windvane._lease.elector import Elector
from windvane._lease.shards import Shards, shard_of
from windvane._manager import executor
from windvane._manager.parts import Parts
from windvane._manager.shutdown import Shutdown
from windvane._manager.spawning import cancel, spawn
from windvane._plan.plan import Plan

log = logging.getLogger("windvane.manager")

Managers = Callable[[], Sequence[Parts]]  # those that exist just now, the root first


class Leadership:
    """Decides when leader work and sharded work may run here. With no election, it leads from `start`.

    The calls come in order: `start` seeks the Leases, `withdraw` stops seeking, and `release` gives them back.

    - No Lease is sought until each of the root's caches has synced or failed.
    - After gaining a Lease, every cache catches up with the server before its next read.
    - A Lease is released only when the work under it has ended, in threads too. Otherwise it is left to expire.
    - Losing a Lease ends the process at once, so `leading` is never cleared.
    """

    def __init__(self, transport: Transport, plan: Plan, shutdown: Shutdown) -> None:
        election = plan.election
        self.elector = Elector(transport, election) if election else None
        self.fence = self.elector.fence if self.elector else None
        self.shards: Shards | None = None
        if election and self.elector and election.shards:
            self.shards = Shards(transport, election, election.shards, self.elector.identity)
        self.leading = asyncio.Event()
        self._shutdown, self._grace = shutdown, plan.settings.grace
        self._election: list[asyncio.Task[None]] = []
        self._sharing: set[asyncio.Task[None]] = set()  # the rounds, and what queues a new shard's keys

    def start(self, managers: Managers) -> None:
        if self.elector is None:
            self.leading.set()
            return
        lead = partial(self._lead, self.elector, managers)
        self._election.append(spawn(self._contest(managers()[0], lead), "election", None))
        if (shards := self.shards) is not None:
            count = shards.count
            managers()[0].share.divide(lambda key: shard_of(key, count))
            share = partial(shards.run, partial(self._taken, count, managers), partial(self._drain, shards, managers))
            self._sharing.add(spawn(self._contest(managers()[0], share), "shards", None))

    def undecided(self) -> str | None:
        """What is still being settled between the replicas, in words."""
        if not self.leading.is_set() and not (self.elector and self.elector.statistics().standby):
            return "the election is not decided"
        if self.shards is not None and (not self.shards.balanced or len(self._sharing) > 1):
            return "the shards are being shared out"
        return None

    async def withdraw(self) -> None:
        """Seeks nothing more. What is held is still renewed, since draining work needs it."""
        if self.elector is not None and not self.elector.leader:
            await cancel(self._election)
        if self.shards is not None and self._sharing:
            await self.shards.leave()

    async def release(self, work_ended: bool) -> None:
        await cancel([*self._election, *self._sharing])
        electors = [*([self.elector] if self.elector else []), *(self.shards.electors if self.shards else [])]
        free = [each for each in electors if work_ended and not executor.busy(each.fence)]
        if any(each.leader and each not in free for each in electors):
            log.warning("leader work is still running, so the lease is left to expire")
        await asyncio.gather(*(each.release() for each in free))

    async def _contest(self, root: Parts, contest: Callable[[], Awaitable[None]]) -> None:
        # A cold replica would hold a lease and do nothing, while a warm one stood by.
        for cache in root.caches[:]:
            await cache.until_tried()
        try:
            await contest()
        except Exception as error:
            if not isinstance(error, Error):
                log.exception("the election failed")
            self._shutdown.skip_grace.set()  # another replica may be about to start
            self._shutdown.fail(error if isinstance(error, Error) else Error("the election failed"))

    async def _lead(self, elector: Elector, managers: Managers) -> None:
        await elector.acquire()
        _catch_up(managers)
        self.leading.set()
        await elector.hold()

    def _taken(self, count: int, managers: Managers, gained: set[int]) -> None:
        async def queue_keys() -> None:
            for engine in _sharded(managers):
                await engine.take(lambda key: shard_of(key, count) in gained)
                await asyncio.sleep(0)  # many small controllers add up

        _catch_up(managers)
        managers()[0].share.gain(gained)
        self._sharing.add(task := spawn(queue_keys(), "shard taken", None))
        task.add_done_callback(self._sharing.discard)

    async def _drain(self, shards: Shards, managers: Managers, index: int) -> None:
        """Returns only when nothing of the shard runs, in a thread either; until then its Lease is kept."""
        count = shards.count
        running = [task for each in _sharded(managers) for task in each.tasks(lambda k: shard_of(k, count) == index)]
        if running:
            await asyncio.wait(running, timeout=self._grace)
            await cancel(running)
            await asyncio.wait(running)
        while executor.busy(shards.electors[index].fence):
            await asyncio.sleep(0.05)
        for engine in _sharded(managers):
            await engine.shed()
            await asyncio.sleep(0)
        await managers()[0].share.lose(index)


def _catch_up(managers: Managers) -> None:
    """The caches may not show the last holder's last writes yet, and we would repeat them."""
    for parts in managers():
        for cache in parts.caches:
            cache.invalidate()


def _sharded(managers: Managers) -> list[Engine[Any]]:
    return [engine for parts in managers() for engine, on in parts.controllers if on == "shards"]
