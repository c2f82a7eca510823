"""The runtime under the loads that could stall it: its longest step, its CPU time and its peak memory. Linux only.

    python -m benchmarks.scale.runtime [--size OBJECTS]

For every 1,000 objects that are listed again there are 100 selector subscriptions, 200 failing keys, 4 mounts and a
list of 200 elements to edit. Each load has a process of its own, which holds a lease: losing it ends the run.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from prometheus_client import Gauge

import windvane as wv
from benchmarks.scale import harness
from benchmarks.scale.calico import connect, create, stored
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Secret

_TICK = 0.002
_WRITES_PER_MOUNT = 10


class Rule(wv.Model):
    """It lacks the `note` that stored rules have, so an edit must pair old and new elements to keep that."""

    name: str
    port: int


class Rules(wv.Resource):
    KIND = wv.Kind("scale.example.com/v1", "Rules", "rules")
    rules: tuple[Rule, ...] = ()


class Options(wv.Model):
    load: str
    count: int


def relisting(mgr: wv.Manager, count: int) -> None:
    maps = mgr.cache(ConfigMap, namespace="relist")
    by_app = maps.index(lambda each: [each.metadata.labels["app"]])
    shared = mgr.cache(Secret, namespace="relist")

    @mgr.controller(wv.Keys.of(*range(count)))
    async def select(number: int) -> None:
        await maps.list(labels={"tier": "web", "app": f"app{number}"})

    @mgr.reconciler(maps)
    async def each(obj: ConfigMap) -> None:
        await shared.get("shared")

    @mgr.controller(wv.Keys.of("all"))
    async def whole(_: str) -> None:
        await maps.list()
        await by_app.get("app0")


def failing(mgr: wv.Manager, count: int) -> None:
    maps = mgr.cache(ConfigMap, namespace="failing")

    @mgr.controller(wv.Keys.of(*range(count)), backoff=(3600, 3600))
    async def fail(number: int) -> None:
        bundle = await maps.get("bundle")
        raise (wv.Terminal if number % 2 else wv.Error)(f"{bundle and bundle.key} has no key")


def mounting(mgr: wv.Manager, count: int) -> None:
    api = mgr.api(ConfigMap, "create", "list", "watch", namespace="mounts")

    def tenant(child: wv.Manager, number: int) -> None:
        maps = child.cache(ConfigMap, namespace="mounts", labels={"tenant": f"t{number}"})

        @child.controller(wv.Keys.of(*range(_WRITES_PER_MOUNT)), workers=1)
        async def make(index: int) -> None:
            if await maps.get(name := f"t{number}-{index}") is None:
                await api.create(ConfigMap(metadata=wv.Meta(name=name, labels={"tenant": f"t{number}"})))

    @mgr.controller(wv.Keys.of(*range(count)))
    async def mount(number: int) -> None:
        await mgr.mount(f"t{number}", tenant, number)


def editing(mgr: wv.Manager, _: int) -> None:
    lists = mgr.cache(Rules, "get", "patch", namespace="edit")

    @mgr.reconciler(lists)
    async def edit(obj: Rules) -> None:
        if obj.rules[0].port == 80:
            rules = tuple(wv.replace(rule, port=81) for rule in reversed(obj.rules))
            await lists.patch(obj, wv.replace(obj, rules=rules))


def setup(mgr: wv.Manager, options: Options) -> None:
    mgr.elect(options.load)
    {"relist": relisting, "failing": failing, "mounts": mounting, "edit": editing}[options.load](mgr, options.count)
    longest = {"cpu": 0.0, "clock": 0.0}
    gauge = Gauge("scale_longest_step_seconds", "The longest wait of a timer.", ["by"], registry=mgr.metrics)

    @mgr.task(on="all")
    async def watch_the_loop() -> None:
        """A timer waits for two rounds of the loop, so this is an upper bound for one step."""
        while True:
            cpu, clock = time.thread_time(), time.monotonic()
            await asyncio.sleep(_TICK)
            for by, seconds in (("cpu", time.thread_time() - cpu), ("clock", time.monotonic() - clock)):
                if seconds > longest[by]:
                    longest[by] = seconds
                    gauge.labels(by).set(seconds)


operator = wv.Operator("scale", setup, Options)


def reaches(process: testing.Process, sample: str, least: float) -> Callable[[], Awaitable[bool]]:
    async def holds() -> bool:
        return (await process.metrics())[sample] >= least

    return holds


def runs(controller: str) -> str:
    return f'controller_runtime_reconcile_total{{controller="{controller}"}}'


async def measure(plane: testing.Plane, size: int, meter: harness.Meter) -> None:
    def spawn(load: str, count: int, via: testing.Relay | None = None) -> AbstractAsyncContextManager[testing.Process]:
        flags = f"--load={load}", f"--count={count}"
        return plane.spawn("benchmarks.scale.runtime:operator", *flags, namespace=load, via=via, check_models=False)

    async def phase(load: str, name: str, process: testing.Process, done: Callable[[], Awaitable[bool]]) -> None:
        await meter.phase(name, {load: process}, done)
        found = await process.metrics()
        for by, words in (("cpu", "its thread's CPU time"), ("clock", "the clock")):
            row, seconds = f"Longest step by {words}, {load}", found[f'scale_longest_step_seconds{{by="{by}"}}']
            meter.steps[row] = max(meter.steps.get(row, 0), seconds)

    selectors, keys, mounts, elements = (max(1, size // each) for each in (10, 5, 250, 5))

    async with plane.relay() as relay, spawn("relist", selectors, relay) as process:
        await phase("relist", "Start", process, reaches(process, runs("select"), selectors))
        with relay.hold(watch=True, path="/configmaps"):
            relay.disconnect()
            labels = ({"tier": "web", "app": f"app{n % selectors}"} for n in range(size))
            maps = (stored("configmaps", "v1", "ConfigMap", "relist", f"c{n}", each) for n, each in enumerate(labels))
            async with connect(plane.etcd.url) as registry:
                await create(registry, maps)
            relay.expire(path="/configmaps")
            relay.disconnect()
        await phase("relist", "List again, all new", process, reaches(process, runs("each"), size))
        lists = (await process.metrics())["windvane_cache_lists_total"]
        relay.expire(path="/configmaps")
        await phase(
            "relist", "List again, none new", process, reaches(process, "windvane_cache_lists_total", lists + 1)
        )
        await plane.api(Secret, "relist").create(Secret(metadata=wv.Meta(name="shared")))
        await phase("relist", "Wake every key", process, reaches(process, runs("each"), 2 * size))
        await process.restart()
        await phase("relist", "Restart", process, reaches(process, runs("each"), size))

    bundle = ConfigMap(metadata=wv.Meta(name="bundle"), data={"ca": "x" * 100_000})
    await plane.api(ConfigMap, await plane.namespace("failing")).create(bundle)
    async with spawn("failing", keys) as process:
        await phase("failing", "Fail every key", process, reaches(process, runs("fail"), keys))

    async with spawn("mounts", mounts) as process:
        done = reaches(process, "windvane_cache_objects", mounts * _WRITES_PER_MOUNT)
        await phase("mounts", "Mount, and write", process, done)

    async with spawn("edit", elements) as process:
        path = f"/apis/{Rules.KIND.api_version}/namespaces/edit/rules"
        rules = [{"name": f"r{n}", "port": 80, "note": n} for n in range(elements)]
        head = {"apiVersion": Rules.KIND.api_version, "kind": Rules.KIND.name, "metadata": {"name": "long"}}
        await plane.request("POST", path, head | {"rules": rules})

        async def edited() -> bool:
            found = (await plane.request("GET", f"{path}/long"))["rules"]
            return bool(found == [rule | {"port": 81} for rule in reversed(rules)])

        await phase("edit", "Edit every element", process, edited)


if __name__ == "__main__":
    harness.main(measure, usual=5000, unit="objects")
