"""One run of each workload. Each gives its figures, or raises `Error` if the work was not done."""

import asyncio
import contextlib
import math
import socket
import ssl
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import windvane as wv
from benchmarks import pods, reviews
from benchmarks.cluster import Cluster
from benchmarks.dam import dam
from benchmarks.process import PATIENCE, Entrant, Process
from benchmarks.report import GO, TUNED
from windvane import testing
from windvane._base.certificates import Authority

UPDATES_A_SECOND = 25
_FAN_OUTS = 5
_CONNECTIONS = 16

Figures = dict[str, float]
Runs = AsyncIterator[tuple[Entrant, Figures]]
Run = Callable[[Cluster, Sequence[Entrant], int], Runs]


def in_turn(workload: Callable[[Cluster, Entrant, int], Awaitable[Figures]]) -> Run:
    async def run(cluster: Cluster, entrants: Sequence[Entrant], size: int) -> Runs:
        for entrant in entrants:
            yield entrant, await workload(cluster, entrant, size)

    return run


async def eventually(process: Process, holds: Callable[[], Awaitable[bool]], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not await holds():
        process.check_alive()
        if time.monotonic() > deadline:
            raise wv.Error(f"it did not {what} in {PATIENCE:g} s")
        await asyncio.sleep(0.02)


async def _spent(process: Process, began: float, cpu_before: float = 0) -> Figures:
    """Call it as the work ends. The CPU time also counts what trails the work."""
    wall = time.monotonic() - began
    await process.rests()
    return {"cpu": process.cpu() - cpu_before, "wall": wall}


def _latency(nanoseconds: list[int]) -> Figures:
    ordered = sorted(nanoseconds)
    return {"p50": statistics.median(ordered) / 1e6, "p99": ordered[math.ceil(0.99 * len(ordered)) - 1] / 1e6}


async def _synced(process: Process, count: int) -> Figures:
    if await process.says("synced") != [pods.checksum(count)]:
        raise wv.Error("what it read is not what the pods hold")
    return await _spent(process, process.began)


async def _updated(process: Process, stamps: int) -> list[int]:
    read, *delays = await process.says("updated")
    if read != stamps:
        raise wv.Error("what it read is not what the updates wrote")
    return delays


async def sync(cluster: Cluster, entrant: Entrant, count: int) -> Figures:
    async with entrant.start("pods", await cluster.pods(count), count) as process:
        figures = await _synced(process, count) | await process.memory()
        await process.check_metrics(count)
    return figures


async def idle(cluster: Cluster, entrants: Sequence[Entrant], seconds: int) -> Runs:
    """A start is so short that each run has three. After the last, the entrants rest side by side."""
    timed = [each for each in entrants if not each.implementation.memory_only]
    for entrant in [*entrants, *timed]:
        yield entrant, await sync(cluster, entrant, 1)
    namespace = await cluster.pods(1)
    async with contextlib.AsyncExitStack() as stack:
        started = []
        for entrant in timed:
            process = await stack.enter_async_context(entrant.start("pods", namespace, 1, {"BENCH_UPDATES": "1"}))
            started.append((entrant, process, await _synced(process, 1)))
        before, began = [process.cpu() for _, process, _ in started], time.monotonic()
        await asyncio.sleep(seconds)
        for (_, process, figures), cpu in zip(started, before, strict=True):
            process.check_alive()
            figures["resting"] = (process.cpu() - cpu) * 60_000 / (time.monotonic() - began)
        stamps = await cluster.stamp_pods(namespace, 1)
        for entrant, process, figures in started:
            await _updated(process, stamps)
            yield entrant, figures


async def watch(cluster: Cluster, entrant: Entrant, updates: int) -> Figures:
    count = 5 * updates
    namespace = await cluster.pods(count)
    async with entrant.start("pods", namespace, count, {"BENCH_UPDATES": str(updates)}) as process:
        await _synced(process, count)
        before, began = process.cpu(), time.monotonic()
        delays = await _updated(process, await cluster.stamp_pods(namespace, updates, rate=UPDATES_A_SECOND))
        figures = await _spent(process, began, before) | await process.memory() | _latency(delays)
        await process.check_metrics(count + updates)
    return figures


async def burst(cluster: Cluster, entrants: Sequence[Entrant], count: int) -> Runs:
    """The pods are updated once for all the entrants, each behind a dam of its own. The dams then open in turn."""
    namespace = await cluster.pods(count)
    # HTTP/2's flow control would stop the server after a few megabytes.
    env = {"BENCH_UPDATES": str(count), "BENCH_VARIANT": "burst", "DISABLE_HTTP2": "1"}
    async with contextlib.AsyncExitStack() as stack:
        started = []
        for entrant in entrants:
            own = await stack.enter_async_context(contextlib.AsyncExitStack())
            held = await own.enter_async_context(dam(cluster.plane))
            behind = entrant.start("pods", namespace, count, env | {"KUBECONFIG": str(held.kubeconfig)})
            process = await own.enter_async_context(behind)
            await _synced(process, count)
            started.append((entrant, own, held, process))
        for _, _, held, _ in started:
            held.close()
        stamps = await cluster.stamp_pods(namespace, count)
        for entrant, own, held, process in started:
            async with own:
                await held.fills()
                resident, before, began = process.resident(), process.cpu(), time.monotonic()
                held.open()
                await _updated(process, stamps)
                figures = await _spent(process, began, before) | await process.memory() | {"before": resident}
                if held.asked:
                    raise wv.Error("it asked the server again, so it did not take the updates as one backlog")
                await process.check_metrics(2 * count)
            yield entrant, figures


async def _widgets(cluster: Cluster, entrant: Entrant, namespace: str, count: int, *, drift: bool = False) -> Figures:
    async def mended() -> bool:
        return await cluster.text(namespace, "widget-0") != "drifted"

    before = await cluster.writes()
    async with entrant.start("widgets", namespace, count) as process:
        await process.says("finished")
        figures = await _spent(process, process.began) | await process.memory()
        figures["writes"] = (await cluster.writes() - before) / count
        await process.check_metrics(count)
        if drift:
            await cluster.set_text(namespace, "widget-0", "drifted")
            await eventually(process, mended, "mend a changed child")
        await cluster.check_widgets(namespace, count)
    return figures


async def reconcile(cluster: Cluster, entrant: Entrant, count: int) -> Figures:
    return await _widgets(cluster, entrant, await cluster.widgets(count), count)


async def apply(cluster: Cluster, entrant: Entrant, count: int) -> Figures:
    namespace = await cluster.widgets(count)
    figures = await _widgets(cluster, entrant, namespace, count)
    cluster.applied[entrant.implementation.name, count] = namespace
    return figures


async def restart(cluster: Cluster, entrant: Entrant, count: int) -> Figures:
    """With nothing to do, the proof of work is that a child is mended afterwards."""
    if (key := (entrant.implementation.name, count)) not in cluster.applied:
        await apply(cluster, entrant, count)
    return await _widgets(cluster, entrant, cluster.applied[key], count, drift=True)


async def fan_out(cluster: Cluster, entrant: Entrant, count: int) -> Figures:
    """The times are for one change, as the mean of several."""
    namespace = await cluster.readers(count)
    await cluster.set_text(namespace, "shared", "0")
    async with entrant.start("readers", namespace, count) as process:
        await process.says("read")
        await process.rests()
        before, began = process.cpu(), time.monotonic()
        for text in range(1, _FAN_OUTS + 1):
            await cluster.set_text(namespace, "shared", str(text))
            if await process.says("read") != [text]:
                raise wv.Error("what it read is not what the ConfigMap holds")
        figures = {what: total / _FAN_OUTS for what, total in (await _spent(process, began, before)).items()}
        figures |= await process.memory()
        await process.check_metrics(count * (1 + _FAN_OUTS))
    return figures


async def webhook(cluster: Cluster, entrant: Entrant, count: int) -> Figures:
    """Half of the reviews come over one connection, which gives the latency, and half over many."""
    namespace, port = await cluster.pods(min(count, pods.APPLICATIONS)), testing.free_port()
    stored = (await cluster.plane.request("GET", f"/api/v1/namespaces/{namespace}/pods"))["items"]
    distinct = [*map(reviews.request, stored)]
    requests, half = [distinct[number % len(stored)] for number in range(count)], math.ceil(count / 2)

    async def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as certs:
        Authority().serve(Path(certs))
        tls = ssl.create_default_context(cafile=Path(certs, "ca.crt"))
        async with entrant.start("injector", namespace, 0, {"BENCH_PORT": str(port), "BENCH_CERTS": certs}) as process:
            await eventually(process, listening, "listen")
            await reviews.send(port, tls, distinct, 1)
            await process.rests()
            before, began = process.cpu(), time.monotonic()
            alone = await reviews.send(port, tls, requests[:half], 1)
            together = await reviews.send(port, tls, requests[half:], _CONNECTIONS)
            figures = await _spent(process, began, before) | await process.memory()
            for number, answer in {(n % len(stored), answer) for n, (answer, _) in enumerate(alone + together)}:
                reviews.check(stored[number], answer)
    return figures | _latency([took for _, took in alone])


async def warm_up(cluster: Cluster, entrant: Entrant) -> None:
    """Uncounted: it compiles the bytecode that an installed package has, and fills the page cache."""
    await sync(cluster, entrant, 1)
    await reconcile(cluster, entrant, 1)


@dataclass(frozen=True)
class Workload:
    run: Run
    size: int
    unit: str
    variant: str = ""  # of the program
    without: tuple[str, ...] = ()  # the entrants that sit it out
    rounds: int = 1  # how many rounds' runs it makes at once, to share a long wait

    def scaled(self, scale: float) -> int:
        return max(1, round(self.size * scale))


_KOPF, _PEERS = ("kopf",), (GO, TUNED, "kopf")
WORKLOADS = {
    "idle": Workload(idle, 20, "seconds", rounds=3),
    "sync": Workload(in_turn(sync), 10_000, "pods"),
    "sync-slim": Workload(in_turn(sync), 10_000, "pods", "slim", _PEERS),
    "sync-tenth": Workload(in_turn(sync), 1000, "pods"),
    "watch": Workload(in_turn(watch), 200, "updates"),
    "burst": Workload(burst, 10_000, "updates", without=_KOPF, rounds=3),
    "reconcile": Workload(in_turn(reconcile), 2000, "widgets"),
    "reconcile-tenth": Workload(in_turn(reconcile), 200, "widgets"),
    "reconcile-tenth-apply": Workload(in_turn(reconcile), 200, "widgets", "apply", _PEERS),
    "apply": Workload(in_turn(apply), 1000, "widgets", "apply", _KOPF),
    "restart": Workload(in_turn(restart), 1000, "widgets", "apply", _KOPF),
    "fan-out": Workload(in_turn(fan_out), 5000, "widgets", without=_KOPF),
    "webhook": Workload(in_turn(webhook), 2000, "reviews", without=_KOPF),
    "webhook-by-hand": Workload(in_turn(webhook), 2000, "reviews", "by-hand", _KOPF),
}
