"""Each replica's CPU time when examples/sharded.py stamps the same objects alone and as one of three. Linux only."""

import argparse
import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import windvane as wv
from benchmarks import usage
from windvane import testing
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap

OPERATOR = str(Path(__file__).parent.parent / "examples" / "sharded.py")


async def measure(plane: testing.Plane, replicas: int, objects: int) -> list[float]:
    namespace = await plane.namespace()
    configs, leases = plane.api(ConfigMap, namespace), plane.api(Lease, namespace)

    async def even() -> bool:
        shards = [each for each in await leases.list() if "-shard-" in each.key.name]
        return [*Counter(each.spec and each.spec.holder_identity for each in shards).values()] == [
            12 // replicas
        ] * replicas and all(each.spec and each.spec.holder_identity for each in shards)

    async def stamped() -> bool:
        await asyncio.sleep(1)
        return all(each.metadata.annotations for each in await configs.list())

    async def create(names: range) -> None:
        for name in names:
            meta = wv.Meta(name=f"c{name}", labels={"stamp": "yes"})
            await configs.create(ConfigMap(metadata=meta, data={"n": str(name)}))

    async with AsyncExitStack() as stack:
        processes = [
            await stack.enter_async_context(plane.spawn(OPERATOR, namespace=namespace)) for _ in range(replicas)
        ]
        await testing.until(even)
        before = [usage.cpu_seconds(each.pid) for each in processes]
        await asyncio.gather(*(create(range(first, objects, 8)) for first in range(8)))
        await testing.until(stamped, timeout=600)
        return [usage.cpu_seconds(each.pid) - start for each, start in zip(processes, before, strict=True)]


async def main(objects: int) -> None:
    async with testing.Plane() as plane:
        (alone,) = await measure(plane, 1, objects)
        print(f"1 replica:  {alone:.2f} s")
        shares = await measure(plane, 3, objects)
        print("3 replicas:", ", ".join(f"{each:.2f} s ({each / alone:.0%} of one alone)" for each in shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=6000)
    asyncio.run(main(parser.parse_args().objects))
