"""An operator that runs inside the test's own event loop."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, final, overload

from windvane._base.errors import Error, check_seconds
from windvane._base.timeouts import Timeouts
from windvane._client.cluster import Write
from windvane._inspect import status
from windvane._local.accounts import Account
from windvane._local.installation import Installation, on_free_ports
from windvane._local.plane import LocalPlane
from windvane._local.waiting import until
from windvane._manager.operator import Operator, declare
from windvane._manager.process import Process
from windvane._manager.settle import busy, settle
from windvane.testing._metrics import Samples
from windvane.testing._placement import Placement, addresses

T = TypeVar("T")


@final
class Running:
    """What `Plane.run` gives."""

    account: Account
    """Who the operator is to the API server."""
    writes: list[Write]
    """The `verb`, `resource` and `key` of each write that its handles made to this cluster. A test may clear it."""

    def __init__(self, process: Process, account: Account) -> None:
        self.account, self.writes = account, []
        self._process = process
        self._awaited = False
        process.cluster.write_listeners.append(lambda write: self.writes.append(write))
        self._task = asyncio.create_task(process.run(), name=f"operator {process.plan.name}")

    @property
    def addresses(self) -> dict[str, str]:
        """`host:port` of those of `metrics`, `probes`, `debug`, `webhooks`, `serve`, `serve-2`... that are open."""
        return addresses(self._process.plan, dict(self._process.addresses))

    async def settle(self, advance: float = 0, *, allow_failing: bool = False, timeout: float = 60) -> None:
        """Returns once every cache has caught up with the server and no key is waiting or running.

        First `mgr.now()` moves on by `advance` seconds, and the timers and resyncs due by then fire. A key that keeps
        failing, or has raised `Terminal`, raises its exception unless `allow_failing` is set. Tasks, and what feeds a
        `Table`, are not seen: use `until` for those.
        Raises `TimeoutError`, with what is still going on, after `timeout` seconds.
        """
        __tracebackhide__ = True
        check_seconds("advance", advance)
        try:
            async with asyncio.timeout(timeout) as limit:
                await settle(self._process, advance, allow_failing=allow_failing)
        except TimeoutError:
            if not limit.expired():
                raise
            reason = await busy(self._process) or "keys keep running, or a cache cannot catch up"
            raise TimeoutError(f"not settled after {timeout:g} s: {reason}\n{self._report()}") from None

    @overload
    async def until(self, predicate: Callable[[], Awaitable[T | None]], *, timeout: float = 60) -> T: ...
    @overload
    async def until(self, predicate: Callable[[], T | None], *, timeout: float = 60) -> T: ...
    async def until(self, predicate: Callable[[], Any], *, timeout: float = 60) -> Any:
        """As `testing.until`, but raises at once if the operator fails, and a timeout shows the operator's state."""
        __tracebackhide__ = True
        waiting = asyncio.ensure_future(until(predicate, timeout=timeout))
        try:
            await asyncio.wait([waiting, self._task], return_when=asyncio.FIRST_COMPLETED)
            if not waiting.done() and not self._awaited:
                await self.wait()
            return await waiting
        except TimeoutError as error:
            error.add_note(self._report())
            raise
        finally:
            waiting.cancel()

    def metrics(self) -> Mapping[str, float]:
        """Each sample now, by its name as `/metrics` prints it: `workqueue_depth{controller="a",name="a"}`.

        A name with fewer labels, or none, gives the sum of the samples that match.
        """
        return Samples(self._process.registry().collect())

    def why(self, key: object) -> dict[str, Any]:
        """What `windvane why` would be told about a key: why it ran, what it read and wrote, what it waits for."""
        return status.why(str(key), self._process.find(str(key))(), self._process.statistics())

    async def stop(self) -> None:
        """Stops it as SIGTERM would, and waits as `wait` does."""
        self._process.shutdown.stop("the test stopped it")
        await self.wait()

    async def wait(self) -> str:
        """Waits for it to stop and returns the reason. Raises its `Error` where a process would exit with status 1."""
        await asyncio.wait([self._task])
        self._awaited = True
        self._task.result()
        return self._process.shutdown.reason

    def _report(self) -> str:
        recent = dict.fromkeys(write.key for write in self.writes[-5:])
        state = status.overview(self._process) | {"last written": [self.why(key) for key in recent]}
        return json.dumps(state, default=str)


@contextlib.asynccontextmanager
async def run(
    plane: LocalPlane,
    operator: Operator,
    flags: Sequence[str],
    env: Mapping[str, str],
    timeouts: Timeouts | None,
    wait: bool,
    placement: Placement,
) -> AsyncIterator[Running]:
    async with contextlib.AsyncExitStack() as cleanup:
        installation = Installation(plane, cleanup, **placement)
        declared = declare(operator, flags, env, namespace=installation.namespace)
        plan = on_free_ports(declared.plan)
        plan = replace(plan, settings=plan.settings.updated(timeouts=timeouts, cert_dir=installation.cert_dir(plan)))
        account = await installation.install(plan)
        process = declared.process(plan, account.connection)
        running = Running(process, account)
        try:
            if wait:
                await running.until(lambda: process.started.is_set() or process.shutdown.begun.is_set(), timeout=120)
                if not process.started.is_set():
                    await running.wait()
                await installation.webhooks_in_effect()  # it may have put its own CA into them
            yield running
        except BaseException:
            process.shutdown.skip_grace.set()
            with contextlib.suppress(Error):  # the test's own failure says more
                await running.stop()
            raise
        if not running._awaited:
            await running.stop()
