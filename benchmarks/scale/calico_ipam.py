"""What collecting addresses costs the calico operator, on both datastores. Linux only.

    python -m benchmarks.scale.calico_ipam [--size NODES]

Each node has a block, a host endpoint and 30 pods, each with an address and a handle. It fails if the operator writes
at rest, or needs more than 150 MiB for up to 1,000 nodes.
"""

import asyncio
import ipaddress
import secrets
from collections.abc import Iterator
from typing import Any

import windvane as wv
from benchmarks.cluster import POD
from benchmarks.scale import harness
from benchmarks.scale.calico import Entry, connect, create, stored
from windvane import testing
from windvane.operators.calico import crd_formats, etcd_store, store
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.store import Record
from windvane.operators.calico.values import IPAM, RESOURCES, compose, encode

PER_NODE, BLOCK_SIZE, DELETED, LIMIT_MIB = 30, 64, 50, 150
GROUP = "crd.projectcalico.org"
KINDS = [each for each in vars(store).values() if isinstance(each, store.Kind) and each is not store.NODE]


def address(node: int, ordinal: int) -> str:
    return str(ipaddress.ip_address("10.0.0.0") + node * BLOCK_SIZE + ordinal)


def pod_name(node: int, ordinal: int) -> str:
    return f"web-7d9f8b6c5d-{node}-{ordinal}"


def objects(nodes: int) -> Iterator[Entry]:
    yield stored("namespaces", "v1", "Namespace", "", "shop", {})
    for node in range(nodes):
        labels = {"kubernetes.io/hostname": f"node{node}", "kubernetes.io/os": "linux"}
        yield stored("minions", "v1", "Node", "", f"node{node}", labels)
        for ordinal in range(PER_NODE):
            spec, ip = POD["spec"] | {"nodeName": f"node{node}"}, address(node, ordinal)
            status = {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}
            where = "shop", pod_name(node, ordinal)
            yield stored("pods", "v1", "Pod", *where, POD["metadata"]["labels"], spec=spec, status=status)


def records(nodes: int) -> Iterator[Record]:
    """What calicoctl and the CNI plugin would have written."""
    node_settings = {"leakGracePeriod": "1s", "hostEndpoint": {"autoCreate": "Enabled"}}
    yield Record(store.CONFIGURATION, "default", spec={"controllers": {"node": node_settings}})
    yield Record(store.POOL, "pods", spec={"cidr": "10.0.0.0/8"})
    for node in range(nodes):
        cidr, handles = f"{address(node, 0)}/26", [f"k8s-pod-network.{secrets.token_hex(32)}" for _ in range(PER_NODE)]
        about = {"node": f"node{node}", "namespace": "shop", "timestamp": "2026-03-02 08:10:11.482113907 +0000 UTC"}
        block = {
            "cidr": cidr,
            "affinity": f"host:node{node}",
            "allocations": [each if each < PER_NODE else None for each in range(BLOCK_SIZE)],
            "unallocated": [*range(PER_NODE, BLOCK_SIZE)],
            "attributes": [
                {"handle_id": name, "secondary": about | {"pod": pod_name(node, at)}} for at, name in enumerate(handles)
            ],
            "sequenceNumber": 2**60 + PER_NODE,
            "sequenceNumberForAllocation": {str(each): 2**60 + each for each in range(PER_NODE)},
        }
        yield Record(store.BLOCK, cidr, spec=block)
        yield Record(store.AFFINITY, f"host:node{node}/{cidr}", spec={"state": "confirmed"})
        yield from (Record(store.HANDLE, name, spec={"block": {cidr: 1}}) for name in handles)


def in_kubernetes(record: Record) -> Entry:
    found = crd_formats.object_of(crd_formats.V1, record)
    folder, name = f"{GROUP}/{record.kind.plural}", found.metadata.name
    return stored(folder, crd_formats.V1, record.kind.name, "", name, dict(found.metadata.labels), spec=found.spec)


def in_etcd(nodes: int) -> Iterator[Entry]:
    for each in records(nodes):
        value = encode(each.spec) if each.kind.ipam else compose(each.kind.name, each.name, "", each.spec)
        yield etcd_store.key_of(each.kind, each.name), value
    for name in (f"node{each}" for each in range(nodes)):
        references = [{"orchestrator": "k8s", "nodeName": name}]
        yield f"{RESOURCES}/nodes/{name}", compose("Node", name, "", {"orchRefs": references})


def definition(kind: store.Kind) -> dict[str, Any]:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {"group": GROUP, "scope": "Cluster", "names": {"kind": kind.name, "plural": kind.plural}}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return head | {"metadata": {"name": f"{kind.plural}.{GROUP}"}, "spec": spec | {"versions": [version]}}


async def versions(etcd: Etcd, prefix: str) -> dict[str, int]:
    return {entry.key: entry.revision async for _, page in etcd.scan(prefix) for entry in page}


async def measure(plane: testing.Plane, nodes: int, meter: harness.Meter) -> None:
    async with testing.Etcd() as datastore, connect(datastore.url) as etcd, connect(plane.etcd.url) as registry:
        await create(registry, objects(nodes))
        await create(registry, map(in_kubernetes, records(nodes)))
        await create(etcd, in_etcd(nodes))
        await plane.apply(map(definition, KINDS))
        # No periodic sweep or probe, which would make the figures depend on how long the servers take.
        env = {"ENABLED_CONTROLLERS": "node,loadbalancer", "RECONCILER_PERIOD": "0", "HEALTH_ENABLED": "false"}
        async with (
            plane.spawn("calico", env=env | {"DATASTORE_TYPE": "kubernetes"}) as on_kubernetes,
            plane.spawn("calico", env=env | {"ETCD_ENDPOINTS": datastore.url}) as on_etcd,
        ):
            await phases(plane, nodes, meter, {"Kubernetes": on_kubernetes, "etcd": on_etcd}, registry, etcd)
    if nodes <= 1000 and max(meter.peak.values()) > LIMIT_MIB:
        raise wv.Error(f"the operator needed {max(meter.peak.values()):.0f} MiB")


async def phases(
    plane: testing.Plane, nodes: int, meter: harness.Meter, both: dict[str, testing.Process], registry: Etcd, etcd: Etcd
) -> None:
    async def has_endpoints() -> bool:
        places = (registry, f"/registry/{GROUP}/hostendpoints/"), (etcd, f"{RESOURCES}/hostendpoints/")
        return all([len(await versions(*each)) == nodes for each in places])

    async def everything() -> tuple[dict[str, int], ...]:
        return await versions(registry, f"/registry/{GROUP}/"), await versions(etcd, "/calico/")

    async def has_rested() -> bool:
        await asyncio.sleep(10)  # ten grace periods
        return True

    async def has_collected() -> bool:
        places = (registry, f"/registry/{GROUP}/ipamhandles/"), (etcd, f"{IPAM}/handle/")
        return all([len(await versions(*each)) == nodes * PER_NODE - len(going) for each in places])

    await meter.phase("Start, and write the host endpoints", both, has_endpoints)
    before = await everything()
    await meter.phase("Rest", both, has_rested)
    if await everything() != before:
        raise wv.Error("the operator wrote at rest")
    going = range(min(DELETED, nodes))
    for node in going:
        await plane.request("DELETE", f"/api/v1/namespaces/shop/pods/{pod_name(node, 0)}?gracePeriodSeconds=0")
    await meter.phase(f"Collect after {DELETED} pods", both, has_collected)


if __name__ == "__main__":
    harness.main(measure, usual=100, unit="nodes")
