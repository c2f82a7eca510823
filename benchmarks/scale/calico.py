"""The calico operator's own CPU time and peak memory, with all five controllers. Linux only.

    python -m benchmarks.scale.calico [--size PODS]

Each pod has an endpoint, an address and a policy. For every ten pods there is a namespace with a service account,
and a node with an address block and a BGP peer.
"""

import ipaddress
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager

import windvane as wv
from benchmarks.cluster import POD
from benchmarks.scale import harness
from windvane import testing
from windvane.operators.calico.access import Access, parse_endpoints
from windvane.operators.calico.etcd import MAX_OPERATIONS, Etcd, chunks
from windvane.operators.calico.records import Change
from windvane.operators.calico.values import IPAM, RESOURCES, compose, encode, now

PER_NODE, BLOCK_SIZE = 10, 64
CONTROLLERS = "policy,namespace,serviceaccount,workloadendpoint,node"

Entry = tuple[str, bytes]  # an etcd key and its value


class Cluster:
    def __init__(self, plane: testing.Plane, etcd: Etcd, size: int) -> None:
        self.plane, self.etcd, self.size = plane, etcd, size
        self.groups = -(-size // PER_NODE)

    def namespace(self, number: int) -> str:
        return f"team{number % self.groups}"  # so that a node's pods are in different namespaces

    def pods_of(self, node: int) -> range:
        return range(node * PER_NODE, min((node + 1) * PER_NODE, self.size))

    def paths(self, number: int) -> tuple[str, str]:
        inside = f"namespaces/{self.namespace(number)}"
        return f"/api/v1/{inside}/pods", f"/apis/networking.k8s.io/v1/{inside}/networkpolicies"

    def objects(self) -> Iterator[Entry]:
        first = {"stage": "first"}
        for number in range(self.groups):
            name = self.namespace(number)
            yield stored("namespaces", "v1", "Namespace", "", name, {})
            yield stored("serviceaccounts", "v1", "ServiceAccount", name, "web", {})
            yield stored("minions", "v1", "Node", "", f"node{number}", first)
        for number in range(self.size):
            where = self.namespace(number), f"web{number}"
            spec = POD["spec"] | {"nodeName": f"node{number // PER_NODE}"}
            yield stored("pods", "v1", "Pod", *where, POD["metadata"]["labels"] | first, spec=spec)
            yield stored("networkpolicies", "networking.k8s.io/v1", "NetworkPolicy", *where, {}, spec=policy("first"))

    async def edit_pod(self, number: int) -> None:
        pods, policies = self.paths(number)
        await self.plane.request("PATCH", f"{pods}/web{number}", {"metadata": {"labels": {"stage": "second"}}})
        await self.plane.request("PATCH", f"{policies}/web{number}", {"spec": policy("second")})

    async def delete_node(self, number: int) -> None:
        await self.plane.request("DELETE", f"/api/v1/nodes/node{number}")

    def values_of(self, number: int) -> Iterator[Entry]:
        """What calico/node and the CNI plugin would have written for one node."""
        node, pods = f"node{number}", self.pods_of(number)
        base = ipaddress.ip_address("10.0.0.0") + number * BLOCK_SIZE
        references = [{"orchestrator": "k8s", "nodeName": node}]
        yield f"{RESOURCES}/nodes/{node}", compose("Node", node, "", {"orchRefs": references})
        yield f"{RESOURCES}/bgppeers/{node}", compose("BGPPeer", node, "", {"node": node})
        block = {
            "cidr": f"{base}/26",
            "affinity": f"host:{node}",
            "allocations": [each if each < len(pods) else None for each in range(BLOCK_SIZE)],
            "unallocated": [*range(len(pods), BLOCK_SIZE)],
            "attributes": [{"handle_id": f"web{pod}", "secondary": {"node": node}} for pod in pods],
        }
        yield f"{IPAM}/assignment/ipv4/block/{base}-26", encode(block)
        yield f"{IPAM}/host/{node}/ipv4/block/{base}-26", encode({"state": "confirmed"})
        for ordinal, pod in enumerate(pods):
            name, namespace = f"{node}-k8s-web{pod}-eth0", self.namespace(pod)
            spec = {"orchestrator": "k8s", "node": node, "pod": f"web{pod}", "ipNetworks": [f"{base + ordinal}/32"]}
            value = compose("WorkloadEndpoint", name, namespace, spec)
            yield f"{RESOURCES}/workloadendpoints/{namespace}/{name}", value
            yield f"{IPAM}/handle/web{pod}", encode({"block": {f"{base}/26": 1}})

    async def load(self) -> None:
        # Straight into the API server's store: creating each object through it would take most of the run.
        async with connect(self.plane.etcd.url) as registry:
            await create(registry, self.objects())
        await create(self.etcd, (each for node in range(self.groups) for each in self.values_of(node)))

    async def count(self, prefix: str, text: bytes = b"") -> int:
        return sum([text in (entry.value or b"") async for _, page in self.etcd.scan(prefix) for entry in page])

    async def synced(self, stage: bytes, pods: int) -> bool:
        wanted = (
            ("networkpolicies/", stage, pods),
            ("workloadendpoints/", stage, pods),
            ("nodes/", b"first", self.groups),
            ("profiles/kns.team", b"", self.groups),
            ("profiles/ksa.team", b"", self.groups),
        )
        for path, text, count in wanted:
            if await self.count(f"{RESOURCES}/{path}", text) != count:
                return False
        return True

    async def emptied(self) -> bool:
        for prefix in (*(f"{RESOURCES}/{path}/" for path in ("nodes", "workloadendpoints", "bgppeers")), IPAM):
            if await self.count(prefix):
                return False
        return True


def policy(stage: str) -> dict[str, object]:
    peers = [{"podSelector": {"matchLabels": {"app": "web"}}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}]
    return {"podSelector": {"matchLabels": {"stage": stage}}, "ingress": [{"from": peers, "ports": [{"port": 443}]}]}


def stored(
    folder: str, version: str, kind: str, namespace: str, name: str, labels: dict[str, str], **rest: object
) -> Entry:
    """An object's key and value in the API server's etcd."""
    metadata = {"namespace": namespace, "name": name, "labels": labels, "uid": str(uuid.uuid4())}
    value = {"apiVersion": version, "kind": kind, "metadata": metadata | {"creationTimestamp": now()}, **rest}
    return "/".join(filter(None, ("/registry", folder, namespace, name))), encode(value)


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Etcd]:
    etcd = Etcd(Access(endpoints=parse_endpoints(url)))
    await etcd.open()
    try:
        yield etcd
    finally:
        await etcd.close()


async def create(etcd: Etcd, values: Iterable[Entry]) -> None:
    for chunk in chunks([Change(key, value, 0) for key, value in values], MAX_OPERATIONS):
        await etcd.commit(chunk)


async def measure(plane: testing.Plane, size: int, meter: harness.Meter) -> None:
    async with testing.Etcd() as datastore, connect(datastore.url) as etcd:
        await phases(Cluster(plane, etcd, size), datastore.url, meter)


async def phases(cluster: Cluster, url: str, meter: harness.Meter) -> None:
    await cluster.load()
    # No periodic sweep or probe, which would make the figures depend on how long the servers take.
    env = {"ENABLED_CONTROLLERS": CONTROLLERS, "RECONCILER_PERIOD": "0", "HEALTH_ENABLED": "false"}
    async with cluster.plane.spawn("calico", env=env | {"ETCD_ENDPOINTS": url}) as process:
        await meter.phase("Start, and write everything", process, lambda: cluster.synced(b"first", cluster.size))

        async def has_seen_everything() -> bool:
            runs = (await process.metrics())["controller_runtime_reconcile_total"]
            return runs >= 2 * cluster.size + 3 * cluster.groups

        revision = await cluster.etcd.revision(RESOURCES)
        await process.restart()
        await meter.phase("Restart, and write nothing", process, has_seen_everything)
        if await cluster.etcd.revision(RESOURCES) != revision:
            raise wv.Error("the restart wrote to etcd")

        edited = range(0, cluster.size, 10)
        await harness.for_each(edited, cluster.edit_pod)
        await meter.phase("Edit a tenth of pods and policies", process, lambda: cluster.synced(b"second", len(edited)))

        await harness.for_each(range(cluster.groups), cluster.delete_node)
        await meter.phase("Remove every node", process, cluster.emptied)


if __name__ == "__main__":
    harness.main(measure, usual=300, unit="pods")
