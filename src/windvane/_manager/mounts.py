"""Child managers, started, replaced and stopped while the process runs."""

import asyncio
import logging
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from windvane._base.backoff import backoff
from windvane._base.errors import Error, describe, is_fatal
from windvane._base.run import Fence
from windvane._manager.shutdown import Shutdown
from windvane._manager.spawning import spawn
from windvane._plan.settings import Settings

log = logging.getLogger("windvane.manager")


class Child(Protocol):
    """A `Work`, as its mount sees it."""

    skip_grace: asyncio.Event

    async def prepare(self) -> None: ...
    def start(self) -> None: ...
    async def drain(self) -> bool: ...
    async def close(self) -> None: ...


C = TypeVar("C", bound=Child)


class Mounts(Generic[C]):
    """One manager's children, by name. A name has one current mount, and perhaps some that are still leaving."""

    def __init__(self, path: str, settings: Settings, shutdown: Shutdown) -> None:
        self.path, self.settings, self.shutdown = path, settings, shutdown
        self.current: dict[str, Mount[C]] = {}
        self.leaving: list[Mount[C]] = []
        self.closed = False  # the parent is stopping, so no child may start

    async def replace(self, name: str, new: "Mount[C] | None") -> None:
        """Returns once the old child has stopped. The new one starts then, even if the caller has been cancelled."""
        old = self.current.pop(name, None)
        if new is not None:
            self.current[name] = new
        if old is not None:
            self.leaving.append(old)
            old.task.add_done_callback(lambda _: self.leaving.remove(old))
            old.stop()
        await self.until_left(name)
        await asyncio.sleep(0)  # or a loop over many names would declare them all in one step

    async def until_left(self, name: str, *, but: "Mount[C] | None" = None) -> None:
        if tasks := [each.task for each in self.leaving if each.name == name and each is not but]:
            await asyncio.wait(tasks)

    async def stop(self) -> bool:
        """Stops them all, with no grace. True if all of their work has ended."""
        mounts = [*self.current.values(), *self.leaving]
        for mount in mounts:
            mount.child.skip_grace.set()
            mount.stop()
        if mounts:
            await asyncio.wait([mount.task for mount in mounts])
        return all(mount.ended for mount in mounts)


class Mount(Generic[C]):
    """Keeps one child running, in a task of its own, until it is stopped.

    - It starts only once every earlier mount of its name has stopped, so two of them never act at once.
    - If the child's start fails, that child is closed, and after a pause `declare` makes a fresh one.
    - `stop` cancels the task, except while it drains and closes a child: that always runs to its end.
    """

    def __init__(
        self, siblings: Mounts[C], name: str, identity: object, declare: Callable[[], C], fence: Fence | None
    ) -> None:
        """Calls `declare` at once, so that a mistake in it reaches the caller while the old child still runs."""
        self.name = name
        self.identity = identity  # mounting an equal one changes nothing
        self.problem: str | None = None  # why its last start failed
        self.ended = True  # none of its work outlived it
        self._siblings = siblings
        self._declare = declare
        self._stopped = False
        self._cancellable = True
        self.child = declare()
        self.task = spawn(self._run(), f"mount {siblings.path}{name}", fence)

    def stop(self) -> None:
        if not self._stopped:
            self._stopped = True
            if self._cancellable:
                self.task.cancel()

    async def _run(self) -> None:
        siblings, failures = self._siblings, 0
        await siblings.until_left(self.name, but=self)
        while not siblings.closed:
            try:
                if failures:
                    self.child = self._declare()
                await self.child.prepare()
                self.problem = None
                self.child.start()
                await asyncio.Event().wait()
            except Exception as error:
                if is_fatal(error):
                    siblings.shutdown.fail(error)
                    return
                failures += 1
                said, self.problem = self.problem, describe(error)
                if said != self.problem:
                    trace = not isinstance(error, Error | OSError)
                    log.warning("mount %s: %s; trying again", self.name, self.problem, exc_info=trace)
            finally:
                self._cancellable = False
                self.ended = await self.child.drain()
                await self.child.close()
                self._cancellable = True
            if self._stopped:
                return
            await asyncio.sleep(backoff(failures, 0.25, siblings.settings.timeouts.retry_cap))
