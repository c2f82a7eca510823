"""Upstream's named checks under /healthz. Each stands for the nearest of our controllers."""

import functools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import windvane as wv
from windvane.operators.vpc_resources.options import Options

K = TypeVar("K")

# Far beyond every time-out of a call, since a restart is no cure for an outage at AWS.
_WEDGED_AFTER = 1800.0

_ALWAYS = {"root-manager-ping": "", "interface-cleaner": "cleaner"}
_WITH_CONTROLLERS = {
    "pod-controller": "branches",
    "custom-pod-controller": "branches",
    "branch-provider": "release",
    "node-controller": "cninodes",
    "node-manager": "nodes",
    "resource-manager": "addresses",
    "ipv4-provider": "pools",
    "ipv4-prefix-provider": "pools",
    # These only ever wait for the event loop.
    "cm-controller": "",
    "deploy-controller": "",
    "introspect-controller": "",
    "pod-mutating-webhook": "",
    "node-validating-webhook": "",
    "annotation-validating-webhook": "",
}


class Health:
    """A check fails while the event loop does not turn, or while its controller has runs under way and ends none."""

    def __init__(self, mgr: wv.Manager, options: Options) -> None:
        self._timeout = options.health_check_timeout
        self._beat: float | None = None
        self._running: defaultdict[str, int] = defaultdict(int)
        self._progress: dict[str, float] = {}  # for each busy controller, when a run last ended or the first began
        for name, controller in (_ALWAYS | ({} if options.disable_controller else _WITH_CONTROLLERS)).items():
            mgr.check(f"health-{name}", functools.partial(self._problem, controller), live=True)

        @mgr.task(every=self._timeout / 4, on="all")
        async def heartbeat() -> None:
            self._beat = time.monotonic()

    @contextmanager
    def running(self, controller: str) -> Iterator[None]:
        self._running[controller] += 1
        self._progress.setdefault(controller, time.monotonic())
        try:
            yield
        finally:
            self._running[controller] -= 1
            self._progress[controller] = time.monotonic()
            if not self._running[controller]:
                del self._progress[controller]

    def watched(
        self, controller: str, run: Callable[[K], Awaitable[wv.Requeue | None]]
    ) -> Callable[[K], Awaitable[wv.Requeue | None]]:
        @functools.wraps(run)
        async def watched(key: K) -> wv.Requeue | None:
            with self.running(controller):
                return await run(key)

        return watched

    def _problem(self, controller: str) -> str | None:
        now = time.monotonic()
        if self._beat is not None and now - self._beat > self._timeout * 1.25:  # a beat may be a quarter old anyway
            return "the event loop is blocked"
        if (idle := now - self._progress.get(controller, now)) > _WEDGED_AFTER:
            return f"no run of {controller} has ended for {idle:.0f}s"
        return None
