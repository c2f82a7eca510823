"""The calico operator's own CPU time and peak memory, with all five controllers. Linux only.

    python -m benchmarks.scale.calico [--size PODS]

Each pod has an endpoint, an address and a policy. For every ten pods there is a namespace with a service account,
and a node with an address block and a BGP peer.
"""

import asyncio
import ipaddress

import windvane as wv
from benchmarks.cluster import POD
from benchmarks.scale import harness
from windvane import testing
from windvane.operators.calico.access import Access, parse_endpoints
from windvane.operators.calico.blocks import IPAM
from windvane.operators.calico.etcd import MAX_OPERATIONS, Etcd, chunks
from windvane.operators.calico.records import Change
from windvane.operators.calico.values import RESOURCES, compose, encode

PER_NODE, BLOCK_SIZE = 10, 64
CONTROLLERS = "policy,namespace,serviceaccount,workloadendpoint,node"


class Cluster:
    def __init__(self, plane, etcd, size):
        self.plane, self.etcd, self.size = plane, etcd, size
        self.groups = -(-size // PER_NODE)

    def namespace(self, number):
        return f"team{number % self.groups}"  # so that a node's pods are in different namespaces

    def pods_of(self, node):
        return range(node * PER_NODE, min((node + 1) * PER_NODE, self.size))

    def paths(self, number):
        inside = f"namespaces/{self.namespace(number)}"
        return f"/api/v1/{inside}/pods", f"/apis/networking.k8s.io/v1/{inside}/networkpolicies"

    async def create_group(self, number):
        post, name = self.plane.request, self.namespace(number)
        await post("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        await post("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "web"}})
        await post("POST", "/api/v1/nodes", {"metadata": {"name": f"node{number}", "labels": {"stage": "first"}}})

    async def create_pod(self, number):
        pods, policies = self.paths(number)
        metadata = {"name": f"web{number}", "labels": POD["metadata"]["labels"] | {"stage": "first"}}
        spec = POD["spec"] | {"nodeName": f"node{number // PER_NODE}"}
        await self.plane.request("POST", pods, {"metadata": metadata, "spec": spec})
        await self.plane.request("POST", policies, {"metadata": metadata, "spec": policy("first")})

    async def edit_pod(self, number):
        pods, policies = self.paths(number)
        await self.plane.request("PATCH", f"{pods}/web{number}", {"metadata": {"labels": {"stage": "second"}}})
        await self.plane.request("PATCH", f"{policies}/web{number}", {"spec": policy("second")})

    async def delete_node(self, number):
        await self.plane.request("DELETE", f"/api/v1/nodes/node{number}")

    def values_of(self, number):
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

    async def load(self):
        await harness.for_each(range(self.groups), self.create_group)
        await harness.for_each(range(self.size), self.create_pod)
        changes = [Change(key, value, 0) for node in range(self.groups) for key, value in self.values_of(node)]
        for chunk in chunks(changes, MAX_OPERATIONS):
            await self.etcd.commit(chunk)

    async def count(self, prefix, text=b""):
        return sum([text in entry.value async for _, page in self.etcd.scan(prefix) for entry in page])

    async def synced(self, stage):
        wanted = (
            ("networkpolicies/", stage, self.size),
            ("workloadendpoints/", stage, self.size),
            ("nodes/", b"first", self.groups),
            ("profiles/kns.team", b"", self.groups),
            ("profiles/ksa.team", b"", self.groups),
        )
        return all([await self.count(f"{RESOURCES}/{path}", text) == count for path, text, count in wanted])

    async def emptied(self):
        prefixes = [IPAM, *(f"{RESOURCES}/{path}/" for path in ("nodes", "workloadendpoints", "bgppeers"))]
        return not any([await self.count(prefix) for prefix in prefixes])


def policy(stage):
    peers = [{"podSelector": {"matchLabels": {"app": "web"}}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}]
    return {"podSelector": {"matchLabels": {"stage": stage}}, "ingress": [{"from": peers, "ports": [{"port": 443}]}]}


async def measure(plane, size, meter):
    async with testing.Etcd() as datastore:
        etcd = Etcd(Access(endpoints=parse_endpoints(datastore.url)), fence=lambda: asyncio.sleep(0))
        await etcd.open()
        try:
            await phases(Cluster(plane, etcd, size), datastore.url, meter)
        finally:
            await etcd.close()


async def phases(cluster, url, meter):
    await cluster.load()
    # No periodic sweep or probe, which would make the figures depend on how long the servers take.
    env = {"ENABLED_CONTROLLERS": CONTROLLERS, "RECONCILER_PERIOD": "0", "HEALTH_ENABLED": "false"}
    async with cluster.plane.spawn("calico", env=env | {"ETCD_ENDPOINTS": url}) as process:
        await meter.phase("Start, and write everything", process, lambda: cluster.synced(b"first"))

        async def has_seen_everything():
            runs = (await process.metrics())["controller_runtime_reconcile_total"]
            return runs >= 2 * cluster.size + 3 * cluster.groups

        revision = await cluster.etcd.revision(RESOURCES)
        await process.restart()
        await meter.phase("Restart, and write nothing", process, has_seen_everything)
        if await cluster.etcd.revision(RESOURCES) != revision:
            raise wv.Error("the restart wrote to etcd")

        await harness.for_each(range(cluster.size), cluster.edit_pod)
        await meter.phase("Edit every pod and policy", process, lambda: cluster.synced(b"second"))

        await harness.for_each(range(cluster.groups), cluster.delete_node)
        await meter.phase("Remove every node", process, cluster.emptied)


if __name__ == "__main__":
    harness.main(measure, usual=300, unit="pods")
