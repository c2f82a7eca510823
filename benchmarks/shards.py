"""Each replica's CPU time and cache memory as one of three, against one alone. Linux only."""

import argparse
import asyncio
import operator
import sys
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial, reduce

import windvane as wv
from benchmarks import implementations, publish, report, usage
from benchmarks.cluster import Cluster
from benchmarks.dam import Dam, dam
from benchmarks.process import PATIENCE, Entrant, Process
from benchmarks.scale.harness import for_each
from benchmarks.workloads import eventually
from windvane import testing
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap

OPERATOR = str(report.ROOT / "examples" / "sharded.py")
SHARDS = 12  # as in that example


@dataclass
class Group:
    """Replicas that share one election."""

    label: str
    lease: str
    size: int
    variant: str = ""
    replicas: list[tuple[Dam, Process]] = field(default_factory=list)


async def _even(plane: testing.Plane, namespace: str, lease: str, replicas: int) -> bool:
    shards = [each for each in await plane.api(Lease, namespace).list() if each.key.name.startswith(f"{lease}-shard-")]
    held = Counter(each.spec and each.spec.holder_identity for each in shards)
    return all(held) and [*held.values()] == [SHARDS // replicas] * replicas


async def _usage(groups: list[Group]) -> dict[Process, tuple[float, float]]:
    processes = [process for group in groups for _, process in group.replicas]
    await asyncio.gather(*(each.rests() for each in processes))
    return {each: (each.cpu(), each.resident()) for each in processes}


async def _backlog(group: Group, updates: int, stamps: int) -> list[float]:
    """Each replica's CPU time for the updates that its dam holds."""

    async def read() -> list[list[int]]:
        return [await process.answers("read") for _, process in group.replicas]

    async def finished() -> bool:
        await process.rests()
        return sum(count for count, _ in await read()) >= updates

    await asyncio.gather(*(held.fills() for held, _ in group.replicas))
    before = await _usage([group])
    for held, process in group.replicas:
        held.open()
        await process.rests()
    await eventually(process, finished, "read every update")
    after, (counts, parts) = await _usage([group]), zip(*await read(), strict=True)
    if (sum(counts), reduce(operator.xor, parts)) != (updates, stamps):
        raise wv.Error(f"{group.label}: the replicas did not read each update once")
    return [after[each][0] - before[each][0] for each in after]


def _shares(figures: list[float], alone: float, form: str) -> str:
    cell = ", ".join(format(each, form) for each in figures)
    return f"{cell} ({sum(figures) / len(figures) / alone:.0%})" if len(figures) > 1 and alone > 0 else cell


async def read_pods(plane: testing.Plane, count: int) -> str:
    """All the groups watch the same pods, so that these are made and updated only once."""
    cluster, namespace = Cluster(plane), await plane.namespace()
    groups = [Group("1", "alone", 1), Group("3", "whole", 3), Group("3, `sharded=True`", "divided", 3, "sharded")]
    async with AsyncExitStack() as stack:
        for group in groups:
            for _ in range(group.size):
                held = await stack.enter_async_context(dam(plane))
                entrant = Entrant(implementations.windvane(), held.kubeconfig, report.FOLDER, group.variant)
                starting = entrant.start("shares", namespace, SHARDS, {"BENCH_LEASE": group.lease})
                group.replicas.append((held, process := await stack.enter_async_context(starting)))
                await process.rests()
        for group in groups:
            await eventually(group.replicas[0][1], partial(_even, plane, "default", group.lease, group.size), "share")
        empty = await _usage(groups)
        await cluster.create_pods(namespace, count)
        full = await _usage(groups)
        for group in groups:
            for held, _ in group.replicas:
                held.close()
        stamps, measured = await cluster.stamp_pods(namespace, count), []
        for group in groups:
            stream, cache = ([full[each][n] - empty[each][n] for _, each in group.replicas] for n in (0, 1))
            measured.append((cache, stream, await _backlog(group, count, stamps)))
    rows = [[f"Replicas, {count:,} pods", "Cache MiB of each", "CPU s of each, stream", "CPU s of each, backlog"]]
    for group, figures in zip(groups, measured, strict=True):
        rows.append([group.label, *map(_shares, figures, (alone for (alone,) in measured[0]), (".1f", ".2f", ".2f"))])
    return report.table(rows)


async def _stamp(plane: testing.Plane, replicas: int, objects: int) -> list[float]:
    namespace = await plane.namespace()
    configs = plane.api(ConfigMap, namespace)

    async def stamped() -> bool:
        await asyncio.sleep(1)
        return all(each.metadata.annotations for each in await configs.list())

    async def create(number: int) -> None:
        meta = wv.Meta(name=f"c{number}", labels={"stamp": "yes"})
        await configs.create(ConfigMap(metadata=meta, data={"n": str(number)}))

    async with AsyncExitStack() as stack:
        processes = [
            await stack.enter_async_context(plane.spawn(OPERATOR, namespace=namespace)) for _ in range(replicas)
        ]
        await testing.until(partial(_even, plane, namespace, "stamper", replicas), timeout=PATIENCE)
        before = [usage.cpu_seconds(each.pid) for each in processes]
        await for_each(range(objects), create)
        await testing.until(stamped, timeout=PATIENCE)
        return [usage.cpu_seconds(each.pid) - start for each, start in zip(processes, before, strict=True)]


async def stamp_config_maps(plane: testing.Plane, count: int) -> str:
    measured = [await _stamp(plane, replicas, count) for replicas in (1, 3)]
    rows = [[str(len(each)), _shares(each, measured[0][0], ".2f")] for each in measured]
    return report.table([[f"Replicas, {count:,} ConfigMaps", "CPU s of each"], *rows])


async def main(options: argparse.Namespace) -> None:
    parts = [f"One run on {usage.machine()}.\nIn brackets is the replicas' mean, against one alone."]
    async with testing.Plane() as plane:
        for measure, count in ((read_pods, options.pods), (stamp_config_maps, options.objects)):
            if count > 0:
                parts.append(await measure(plane, count))
                print(parts[-1], end="\n\n", flush=True)
    if options.publish:
        page = report.ROOT / "benchmarks" / "README.md"
        page.write_text(publish.filled(page, "\n\n".join(parts)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shards", description=__doc__)
    parser.add_argument("--pods", type=int, default=5000, help="to read; 0 skips that (default: 5000)")
    parser.add_argument("--objects", type=int, default=6000, help="ConfigMaps to stamp; 0 skips that (default: 6000)")
    parser.add_argument("--publish", action="store_true", help="writes the tables into benchmarks/README.md")
    try:
        asyncio.run(main(parser.parse_args()))
    except (wv.Error, OSError, ValueError) as error:
        sys.exit(f"shards: {error}")
