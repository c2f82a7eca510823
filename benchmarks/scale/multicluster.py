"""The multicluster leader's and a member's own CPU time and peak memory. Linux only.

    python -m benchmarks.scale.multicluster [--size PODS]

Every pod has labels that no other has. For every five pods there is an exported Service with those five backends, and
for every fifty a namespace. One API server hosts both roles, and the member imports what it exports.
"""

import base64
import ipaddress
import json
import tempfile
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import windvane as wv
from benchmarks.cluster import POD
from benchmarks.scale import harness
from benchmarks.scale.calico import Entry, connect, create, stored
from windvane import testing

PER_SERVICE, PER_NAMESPACE = 5, 50
AREA, HOME = "antrea-multicluster", "kube-system"
MC = "multicluster.crd.antrea.io"
SERVICE_EXPORTS = "/apis/multicluster.x-k8s.io/v1alpha1/namespaces/{}/serviceexports"
SETS = f"/apis/{MC}/v1alpha2/namespaces/{{}}/clustersets"
SHARED = [f"/apis/{MC}/v1alpha1/{plural}" for plural in ("resourceexports", "resourceimports")]
IDENTITIES = f"/apis/{MC}/v1alpha1/labelidentities"
PORT = {"name": "http", "port": 80, "protocol": "TCP"}


class Cluster:
    def __init__(self, plane: testing.Plane, size: int) -> None:
        self.plane, self.size = plane, size
        self.services = range(0, size, PER_SERVICE)  # each by the number of its first pod

    def namespace(self, number: int) -> str:
        return f"team{number // PER_NAMESPACE}"

    def backends(self, number: int, first: str) -> list[dict[str, list[str]]]:
        addresses = (ipaddress.ip_address(first) + number + each for each in range(PER_SERVICE))
        return [{"addresses": [str(each)]} for each in addresses]

    def objects(self) -> Iterator[Entry]:
        for number in range(0, self.size, PER_NAMESPACE):
            yield stored("namespaces", "v1", "Namespace", "", self.namespace(number), {})
        for number in range(self.size):
            labels = POD["metadata"]["labels"] | {"number": str(number)}
            yield stored("pods", "v1", "Pod", self.namespace(number), f"web{number}", labels, spec=POD["spec"])
        for number in self.services:
            where = self.namespace(number), f"web{number}"
            labels = {"kubernetes.io/service-name": f"web{number}"}
            body: dict[str, Any] = {
                "addressType": "IPv4",
                "endpoints": self.backends(number, "10.1.0.1"),
                "ports": [PORT],
            }
            yield stored("endpointslices", "discovery.k8s.io/v1", "EndpointSlice", *where, labels, **body)

    async def load(self) -> None:
        # Straight into the API server's store: creating each object through it would take much of the run.
        async with connect(self.plane.etcd.url) as registry:
            await create(registry, self.objects())
        await harness.for_each(self.services, self.export)

    async def export(self, number: int) -> None:
        namespace, named = self.namespace(number), {"metadata": {"name": f"web{number}"}}
        await self.plane.request(
            "POST", f"/api/v1/namespaces/{namespace}/services", named | {"spec": {"ports": [PORT]}}
        )
        kind = {"apiVersion": "multicluster.x-k8s.io/v1alpha1", "kind": "ServiceExport"}
        await self.plane.request("POST", SERVICE_EXPORTS.format(namespace), kind | named)

    async def join(self) -> None:
        rules = [{"apiGroups": [MC], "resources": ["*"], "verbs": ["*"]}]
        account = await self.plane.service_account(AREA, "east", rules=rules)
        bound = {"metadata": {"annotations": {"multicluster.antrea.io/cluster-id": "east"}}}
        await self.plane.request("PATCH", f"/api/v1/namespaces/{AREA}/serviceaccounts/east", bound)
        data = {"ca.crt": base64.b64encode(account.ca).decode()}
        secret = {"metadata": {"name": "leader"}, "data": data, "stringData": {"token": account.token}}
        await self.plane.request("POST", f"/api/v1/namespaces/{HOME}/secrets", secret)
        leaders = [{"clusterID": "hub", "server": account.server, "secret": "leader"}]
        for namespace, cluster in ((AREA, "hub"), (HOME, "east")):
            body = {"apiVersion": f"{MC}/v1alpha2", "kind": "ClusterSet", "metadata": {"name": "fleet"}}
            body["spec"] = {"clusterID": cluster, "leaders": leaders, "namespace": AREA}
            await self.plane.request("POST", SETS.format(namespace), body)

    async def move_backends(self, number: int) -> None:
        path = f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace(number)}/endpointslices/web{number}"
        await self.plane.request("PATCH", path, {"endpoints": self.backends(number, "10.2.0.1")})

    async def count(self, path: str) -> int:
        page = await self.plane.request("GET", f"{path}?limit=1")
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    async def reached(self, prefix: str) -> int:
        """How many derived Endpoints have addresses that begin like this."""
        found = (await self.plane.request("GET", "/api/v1/endpoints"))["items"]
        derived = [each for each in found if each["metadata"]["name"].startswith("antrea-mc-")]
        return sum(each["subsets"][0]["addresses"][0]["ip"].startswith(prefix) for each in derived)

    async def shared(self, prefix: str) -> bool:
        return await self.count(IDENTITIES) == self.size and await self.reached(prefix) == len(self.services)

    async def emptied(self) -> bool:
        return not any([await self.count(path) for path in (*SHARED, IDENTITIES)]) and not await self.reached("")

    async def versions(self) -> list[str]:
        pages = [await self.plane.request("GET", path) for path in (*SHARED, IDENTITIES, "/api/v1/services")]
        return [each["metadata"]["resourceVersion"] for page in pages for each in page["items"]]


async def measure(plane: testing.Plane, size: int, meter: harness.Meter) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = {"enableStretchedNetworkPolicy": True, "endpointIPType": "PodIP", "webhook": {"host": "127.0.0.1"}}
        (file := Path(folder, "config.yaml")).write_text(json.dumps(config))

        def spawn(role: str, namespace: str) -> AbstractAsyncContextManager[testing.Process]:
            env = {"POD_NAMESPACE": namespace}
            return plane.spawn(
                "multicluster", role, f"--config={file}", namespace=namespace, env=env, check_models=False
            )

        async with spawn("leader", AREA) as leader, spawn("member", HOME) as member:
            await phases(Cluster(plane, size), {"leader": leader, "member": member}, meter)


async def phases(cluster: Cluster, roles: dict[str, testing.Process], meter: harness.Meter) -> None:
    await cluster.load()
    for each in roles.values():
        await each.ready()
    await cluster.join()
    await meter.phase("Start, and share everything", roles, lambda: cluster.shared("10.1."))

    async def has_seen_everything() -> bool:
        runs = {role: (await each.metrics())["controller_runtime_reconcile_total"] for role, each in roles.items()}
        services = 2 * len(cluster.services)
        return runs["leader"] >= services + cluster.size and runs["member"] >= services + 2 * cluster.size

    before = await cluster.versions()
    for each in roles.values():
        await each.restart()
    await meter.phase("Restart, and write nothing", roles, has_seen_everything)
    if await cluster.versions() != before:
        raise wv.Error("the restart changed something")

    await harness.for_each(cluster.services, cluster.move_backends)
    await meter.phase("Move every backend", roles, lambda: cluster.shared("10.2."))

    await cluster.plane.request("DELETE", f"{SETS.format(HOME)}/fleet")
    await meter.phase("Leave the set", roles, cluster.emptied)


if __name__ == "__main__":
    harness.main(measure, usual=50, unit="pods")
