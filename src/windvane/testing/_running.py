"""An operator that runs inside the test's own event loop."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, final, overload

from windvane._base.address import Address
from windvane._base.errors import Error
from windvane._base.timeouts import Timeouts
from windvane._client.cluster import Write
from windvane._local.accounts import Account
from windvane._local.host import free_port, is_lent
from windvane._local.waiting import until
from windvane._manager import lifecycle, status
from windvane._manager.operator import Operator, declare
from windvane._manager.plan import Root
from windvane._manager.settle import busy, settle
from windvane.testing._install import Installation, Placement, addresses
from windvane.testing._metrics import Samples

if TYPE_CHECKING:
    from windvane.testing._plane import Plane

T = TypeVar("T")


@final
class Running:
    """What `Plane.run` gives."""

    account: Account
    """Who the operator is to the API server."""
    writes: list[Write]
    """The `verb`, `resource` and `key` of each write that its handles made to this cluster. A test may clear it."""

    def __init__(self, root: Root, account: Account) -> None:
        self.account, self.writes = account, []
        self._root = root
        self._awaited = False
        root.plan.cluster.write_listeners.append(lambda write: self.writes.append(write))
        self._task = asyncio.create_task(lifecycle.run(root), name=f"operator {root.name}")

    @property
    def addresses(self) -> dict[str, str]:
        """`host:port` of those of `metrics`, `probes`, `debug`, `webhooks`, `serve`, `serve-2`... that are open."""
        return addresses(self._root, dict(self._root.addresses))

    async def settle(self, advance: float = 0, *, allow_failing: bool = False, timeout: float = 60) -> None:
        """Returns once every cache has caught up with the server and no key is waiting or running.

        Timers and resyncs due within `advance` seconds fire first. A key that keeps failing raises its exception,
        unless `allow_failing` is set. Tasks, and what feeds a `Table`, are not seen: use `until` for those.
        Raises `TimeoutError`, with what is still going on, after `timeout` seconds.
        """
        __tracebackhide__ = True
        try:
            async with asyncio.timeout(timeout) as limit:
                await settle(self._root, advance, allow_failing=allow_failing)
        except TimeoutError:
            if not limit.expired():
                raise
            reason = busy(self._root) or "keys keep running, or a cache cannot catch up"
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
        return Samples(self._root.registry.collect())

    def why(self, key: object) -> dict[str, Any]:
        """What `windvane why` would be told about a key: why it ran, what it read and wrote, what it waits for."""
        return status.why(self._root, str(key))

    async def stop(self) -> None:
        """Stops it as SIGTERM would, and waits as `wait` does."""
        self._root.stop("the test stopped it")
        await self.wait()

    async def wait(self) -> str:
        """Waits for it to stop and returns the reason. Raises its `Error` where a process would exit with status 1."""
        await asyncio.wait([self._task])
        self._awaited = True
        self._task.result()
        return self._root.reason

    def _report(self) -> str:
        recent = dict.fromkeys(write.key for write in self.writes[-5:])
        state = status.overview(self._root) | {"last written": [self.why(key) for key in recent]}
        return json.dumps(state, default=str)


@contextlib.asynccontextmanager
async def run(
    plane: "Plane",
    operator: Operator,
    flags: Sequence[str],
    env: Mapping[str, str],
    timeouts: Timeouts | None,
    wait: bool,
    placement: Placement,
) -> AsyncIterator[Running]:
    async with contextlib.AsyncExitStack() as cleanup:
        installation = Installation(plane, placement, cleanup)
        root = declare(operator, flags, env, namespace=installation.namespace)
        settings = root.settings
        settings.timeouts = timeouts or settings.timeouts
        settings.cert_dir = installation.cert_dir(root) or settings.cert_dir
        for name in ("metrics", "probes", "debug", "webhooks"):
            if (address := getattr(settings, name)) is not None:
                setattr(settings, name, _moved(address))
        for server in root.servers:
            server.address = _moved(server.address)
        account = await installation.install(root)
        root.connection = account.connection
        running = Running(root, account)
        try:
            if wait:
                await running.until(lambda: root.started.is_set() or root.stopping.is_set(), timeout=120)
                if not root.started.is_set():
                    await running.wait()
                await installation.webhooks_in_effect()  # it may have put its own CA into them
            yield running
        except BaseException:
            root.plan.hurry.set()
            with contextlib.suppress(Error):  # the test's own failure says more
                await running.stop()
            raise
        if not running._awaited:
            await running.stop()


def _moved(address: Address) -> Address:
    return "127.0.0.1", address[1] if is_lent(address[1]) else free_port()
