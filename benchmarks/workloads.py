"""One run of each workload. Each returns its figures, or raises `Error` if the work was not done."""

import math
import statistics
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

import windvane as wv
from benchmarks.cluster import Cluster, checksum
from benchmarks.process import PATIENCE, Process
from windvane import testing

UPDATES_A_SECOND = 25

Figures = dict[str, float]
Start = Callable[..., AbstractAsyncContextManager[Process]]


async def _synced(process: Process, pods: int) -> None:
    if await process.says("synced") != [checksum(pods)]:
        raise wv.Error("what it read is not what the pods hold")
    await process.rests()


def _figures(process: Process) -> Figures:
    return {"cpu": process.cpu(), "rss": process.rss()}


async def sync(cluster: Cluster, start: Start, pods: int) -> Figures:
    async with start("pods", namespace=await cluster.pods(pods), count=pods) as process:
        await _synced(process, pods)
        figures = _figures(process)
        await process.check_metrics(pods)
    return figures


async def watch(cluster: Cluster, start: Start, updates: int) -> Figures:
    """Counts only the CPU of the updates."""
    pods = 2 * updates
    namespace = await cluster.pods(pods)
    await cluster.clear_stamps(namespace, updates)
    async with start("pods", namespace=namespace, count=pods, updates=updates) as process:
        await _synced(process, pods)
        before, began = process.cpu(), time.time_ns()
        await cluster.stamp_pods(namespace, updates, rate=UPDATES_A_SECOND)
        delays = sorted(await process.says("updated"))
        figures = {"cpu": process.cpu() - before, "rss": process.rss()}
        if len(delays) != updates or not 0 < delays[0] <= delays[-1] < time.time_ns() - began:
            raise wv.Error("what it read is not what the updates wrote")
        await process.check_metrics(pods + updates)
    return figures | {"p50": statistics.median(delays) / 1e6, "p99": delays[math.ceil(0.99 * updates) - 1] / 1e6}


async def reconcile(cluster: Cluster, start: Start, widgets: int) -> Figures:
    namespace = await cluster.widgets(widgets)

    async def once() -> Figures:
        before = await cluster.writes()
        async with start("widgets", namespace=namespace, count=widgets) as process:
            await process.says("finished")
            await process.rests()
            figures = _figures(process)
            await process.check_metrics(widgets)
            await cluster.check_widgets(namespace, widgets)
        return figures | {"writes": (await cluster.writes() - before) / widgets}

    return await once() | {"restart": (await once())["writes"]}


async def idle(cluster: Cluster, start: Start, _: int) -> Figures:
    """No program can tell of an empty cache, so the server tells of its watch. A pod then proves that it works."""
    namespace = await cluster.plane.namespace()

    async def unwatched() -> bool:
        return not await cluster.pod_watches()

    await testing.until(unwatched, timeout=PATIENCE)
    async with start("pods", namespace=namespace, count=1) as process:
        while not await cluster.pod_watches():
            await process.rests()
        await process.rests()
        figures = _figures(process)
        await cluster.create_pod(namespace, 0)
        await _synced(process, 1)
    return figures


@dataclass(frozen=True)
class Workload:
    run: Callable[[Cluster, Start, int], Awaitable[Figures]]
    size: int
    unit: str
    variant: str = ""  # of windvane's program; the peers sit these out
    brief: bool = False  # so short that it needs three times the runs

    def scaled(self, scale: float) -> int:
        return self.size and max(1, round(self.size * scale))


WORKLOADS = {
    "idle": Workload(idle, 0, "pods", brief=True),
    "sync": Workload(sync, 10_000, "pods"),
    "sync-slim": Workload(sync, 10_000, "pods", variant="slim"),
    "sync-tenth": Workload(sync, 1000, "pods"),
    "watch": Workload(watch, 500, "updates"),
    "reconcile": Workload(reconcile, 2000, "widgets"),
    "reconcile-tenth": Workload(reconcile, 200, "widgets"),
    "reconcile-tenth-apply": Workload(reconcile, 200, "widgets", variant="apply"),
}
