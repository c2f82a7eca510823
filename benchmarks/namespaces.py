"""What `--watch-namespaces` costs: one cache and one reconciler, over 500 namespaces of ten objects. Linux only."""

import asyncio
import time
from pathlib import Path

import windvane as wv
from benchmarks import usage
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Namespace

NAMES = [f"team-{number}" for number in range(500)]
OBJECTS, IDLE = 10, 10


def setup(mgr: wv.Manager) -> None:
    configs = mgr.cache(ConfigMap, labels="counted")

    @mgr.reconciler(configs)
    async def count(config: ConfigMap) -> None:
        await configs.list(namespace=config.key.namespace)


operator = wv.Operator("counter", setup)


async def fill(plane: testing.Plane, names: list[str]) -> None:
    for name in names:
        await plane.api(Namespace).create(Namespace(metadata=wv.Meta(name=name, labels={"team": "yes"})))
        for number in range(OBJECTS):
            await plane.api(ConfigMap, name).create(
                ConfigMap(metadata=wv.Meta(name=f"c{number}", labels={"counted": ""}))
            )


async def measure(plane: testing.Plane, title: str, namespaces: int, *flags: str) -> None:
    # As the administrator, so that no Roles have to be made first.
    async with plane.spawn(__file__, *flags, service_account=plane.admin) as process:
        began = time.monotonic()

        async def done() -> bool:
            await asyncio.sleep(0.25)
            return (await process.metrics()).get("controller_runtime_reconcile_total", 0) >= namespaces * OBJECTS

        await process.ready(timeout=300)
        await testing.until(done, timeout=300)
        took, cpu = time.monotonic() - began, usage.cpu_seconds(process.pid)
        await asyncio.sleep(IDLE)
        idle = (usage.cpu_seconds(process.pid) - cpu) / IDLE
        files = len(list(Path(f"/proc/{process.pid}/fd").iterdir()))
        memory = usage.resident_mib(process.pid)
        print(f"{title:20} {took:5.1f} s, {cpu:5.2f} s of CPU, {idle:6.2%} at rest, {memory:4.0f} MiB, {files} files")


async def main() -> None:
    async with testing.Plane() as plane:
        await asyncio.gather(*(fill(plane, NAMES[first::8]) for first in range(8)))
        for count in (5, 50, 500):
            await measure(plane, f"{count} by name", count, f"--watch-namespaces={','.join(NAMES[:count])}")
        await measure(plane, "500 by label", 500, "--watch-namespace-selector=team")
        await measure(plane, "the whole cluster", 500)


if __name__ == "__main__":
    asyncio.run(main())
