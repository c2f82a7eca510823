"""The vpc-resources operator's own CPU time and peak memory, against the tests' front to moto. Linux only.

    python -m benchmarks.scale.vpc_resources [--size PODS]

There are fifty pods on each node, and five of them ask for something: an address on every fourth node, which runs
Windows, and elsewhere a branch with a policy's security group.
"""

import json

from benchmarks.cluster import POD
from benchmarks.scale import harness
from benchmarks.scale.calico import Entry, connect, create, stored
from tests.operators.vpc_resources.front import Front
from tests.operators.vpc_resources.world import POD_ENI, PRIVATE_IP, World, fetch
from tests.support import moto
from windvane import testing
from windvane._manifests.crd import crd
from windvane.operators.vpc_resources import kinds
from windvane.testing import free_port

PER_NODE, ONE_IN = 50, 10


def runs_windows(node: int) -> bool:
    return node % 4 == 3


def pod(namespace: str, number: int) -> Entry:
    node = number // PER_NODE
    spec = POD["spec"] | {"nodeName": f"node{node}"}
    if number % ONE_IN == 0:
        amounts = {PRIVATE_IP if runs_windows(node) else POD_ENI: "1"}
        first, *others = spec["containers"]
        spec["containers"] = [first | {"resources": {"requests": amounts, "limits": amounts}}, *others]
    return stored("pods", "v1", "Pod", namespace, f"web{number}", POD["metadata"]["labels"], spec=spec)


async def measure(plane: testing.Plane, size: int, meter: harness.Meter) -> None:
    await plane.apply([crd(kinds.SecurityGroupPolicy), crd(kinds.CNINode)])
    with moto.serve() as aws, Front(aws) as front:
        await phases(World(plane, None, front, await plane.namespace()), size, meter)


async def phases(world: World, size: int, meter: harness.Meter) -> None:
    nodes, asking = range(-(-size // PER_NODE)), range(0, size, ONE_IN)
    await world.configure(enable_windows_ipam="true", branch_eni_cooldown=0)
    await world.add_policy("web", [world.add_group()], podSelector={})
    for node in nodes:
        await world.add_node(f"node{node}", os="windows" if runs_windows(node) else "linux")
    async with connect(world.plane.etcd.url) as registry:
        await create(registry, (pod(world.namespace, number) for number in range(size)))

    address = f"127.0.0.1:{free_port()}"

    async def holds(count: int) -> bool:
        summary = json.loads(await fetch(address, "/resources/summary"))
        ledgers = [each for by_node in summary.values() for each in by_node.values()]
        counts = ("BranchENICount", "DeleteQueueLen", "UsedResourcesCount", "CoolingResourcesCount")
        return len(ledgers) == len(nodes) and sum(each.get(key, 0) for each in ledgers for key in counts) == count

    async with world.spawn(f"--introspect-bind-addr={address}") as process:
        await meter.phase("Start, and serve everything", process, lambda: holds(len(asking)))
        await process.restart()
        await meter.phase("Restart, and adopt everything", process, lambda: holds(len(asking)))
        await harness.for_each(asking, lambda number: world.remove_pod(f"web{number}"))
        await meter.phase("Release everything", process, lambda: holds(0))


if __name__ == "__main__":
    harness.main(measure, usual=200, unit="pods")
