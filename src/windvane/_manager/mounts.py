"""Child managers, started, replaced and stopped while the process runs."""

import asyncio
import logging
from collections.abc import Callable

from windvane._base.backoff import backoff
from windvane._base.errors import Error, Terminal, Undecodable, describe
from windvane._base.run import current_fence
from windvane._client.cluster import Cluster
from windvane._config.connection import Connection
from windvane._manager.plan import Plan
from windvane._manager.work import Work, spawn
from windvane._plan import access

log = logging.getLogger("windvane.manager")


class Mount:
    def __init__(
        self, parent: Plan, name: str, setup: Callable[[Plan], None], identity: object, connection: Connection | None
    ) -> None:
        """Runs `setup` at once, so that a mistake in it reaches the caller while the old child still runs."""
        self.name = name
        self.identity = identity
        self.problem: str | None = None
        self.ended = True  # none of its work outlived it
        self._parent = parent
        self._setup = setup
        self._connection = connection
        self._fence = current_fence.get() or parent.fence
        self._stopped = False
        self._cancellable = True
        self.plan = self._declare()
        self.task = spawn(self._run(), f"mount {parent.path}{name}", self._fence)

    def _declare(self) -> Plan:
        parent, root = self._parent, self._parent.root
        cluster = parent.cluster
        if self._connection is not None:
            cluster = Cluster(None, field_manager=root.name)
            root.connect(cluster, self._connection)
        plan = Plan(root, cluster, f"{parent.path}{self.name}/", self._connection, self._fence)
        self._setup(plan)
        # Manifests come from the root alone, so more than it declared would be refused once deployed.
        if not plan.remote and (missing := access.uncovered(plan.rules, root.plan.rules)):
            raise Error(f"mount {self.name} needs to {missing}: declare that in the root's setup too, with mgr.api")
        return plan

    def stop(self, *, hurry: bool = False) -> None:
        if hurry:
            self.plan.hurry.set()
        if not self._stopped:
            self._stopped = True
            if self._cancellable:
                self.task.cancel()

    async def _run(self) -> None:
        root, failures = self._parent.root, 0
        if earlier := [each.task for each in self._parent.leaving if each.name == self.name and each is not self]:
            await asyncio.wait(earlier)
        while self._parent.state != "stopping":
            work = Work(self.plan)
            try:
                if failures:
                    self.plan = self._declare()
                    work = Work(self.plan)
                await work.prepare()
                self.problem = None
                work.start()
                await asyncio.Event().wait()
            except Exception as error:
                if isinstance(error, Terminal) and not isinstance(error, Undecodable):
                    root.fail(error)
                    return
                failures += 1
                said, self.problem = self.problem, describe(error)
                if said != self.problem:
                    trace = not isinstance(error, Error | OSError)
                    log.warning("mount %s: %s; trying again", self.name, self.problem, exc_info=trace)
            finally:
                self._cancellable = False
                self.ended = await work.quiesce(root.settings.grace)
                await work.close()
                self._cancellable = True
            if self._stopped:
                return
            await asyncio.sleep(backoff(failures, 0.25, root.settings.timeouts.retry_cap))


async def replace(parent: Plan, name: str, make: Callable[[], Mount] | None) -> None:
    """Returns once the old child has stopped. The new one starts then, even if the caller has been cancelled."""
    if parent.state == "declaring":
        raise Error("mount and unmount act on a running manager: call them from a task or a reconciler")
    if parent.state == "stopping":
        return
    new = None if make is None else make()
    old = parent.mounts.pop(name, None)
    if new is not None:
        parent.mounts[name] = new
    if old is not None:
        parent.leaving.append(old)
        old.task.add_done_callback(lambda _: parent.leaving.remove(old))
        old.stop()
    if earlier := [each.task for each in parent.leaving if each.name == name]:
        await asyncio.wait(earlier)
