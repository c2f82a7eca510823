"""The cluster-proxy operator's own CPU time and peak memory, with `--agent-install-all`. Linux only.

    python -m benchmarks.scale.cluster_proxy [--size CLUSTERS]

Each cluster asks for its two certificates. For every ten clusters there is a set, with a resolver.
"""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

import windvane as wv
from benchmarks.scale import harness
from benchmarks.scale.calico import Entry, connect, create, stored
from windvane import testing
from windvane._manifests.crd import crd, schemaless_crd
from windvane.operators.cluster_proxy import kinds, names, ocm
from windvane.operators.cluster_proxy.addon_api import PROXY_CONFIGS, V1BETA1

PER_SET = 10
HOME = "open-cluster-management-addon"
DEFINED: tuple[type[wv.Resource], ...] = (kinds.ManagedProxyConfiguration, kinds.ManagedProxyServiceResolver)
BORROWED: tuple[type[wv.Resource], ...] = (
    ocm.ManagedCluster,
    ocm.ManagedClusterSet,
    ocm.ManifestWork,
    *vars(V1BETA1).values(),
)
REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
USERS = {names.HUB_SIGNER: names.HUB_USER, names.TUNNEL_SIGNER: names.TUNNEL_USER}


def path(model: type[wv.Resource]) -> str:
    return f"/apis/{model.KIND.api_version}/{model.KIND.plural}"


def signing_request(user: str) -> str:
    parts = ((NameOID.ORGANIZATION_NAME, names.AGENTS), (NameOID.COMMON_NAME, user))
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name(x509.NameAttribute(*p) for p in parts))
    signed = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return base64.b64encode(signed.public_bytes(serialization.Encoding.PEM)).decode()


class Hub:
    def __init__(self, plane: testing.Plane, size: int) -> None:
        self.plane, self.size = plane, size
        self.firsts = range(0, size, PER_SET)  # each set by the number of its first cluster

    async def add(
        self, model: type[wv.Resource], name: str, spec: object, labels: dict[str, str] | None = None
    ) -> None:
        head = {"apiVersion": model.KIND.api_version, "kind": model.KIND.name}
        await self.plane.request(
            "POST", path(model), head | {"metadata": {"name": name, "labels": labels}, "spec": spec}
        )

    async def add_cluster(self, number: int) -> None:
        labels = {ocm.SET_LABEL: f"set{number - number % PER_SET}"}
        await self.add(ocm.ManagedCluster, f"cluster{number}", {"hubAcceptsClient": True}, labels)

    async def add_set(self, number: int) -> None:
        await self.add(ocm.ManagedClusterSet, f"set{number}", {})
        spec = {
            "managedClusterSelector": {"managedClusterSet": {"name": f"set{number}"}},
            "serviceSelector": {"serviceRef": {"namespace": "monitoring", "name": "prometheus"}},
        }
        await self.add(kinds.ManagedProxyServiceResolver, f"set{number}", spec)

    async def store(self, objects: Iterable[Entry]) -> None:
        # Straight into the API server's store, which is quick, and where a request can be given its sender.
        async with connect(self.plane.etcd.url) as registry:
            for each in objects:  # a revision each, or a watch that resumes would skip the rest of a batch
                await create(registry, [each])

    async def load(self) -> None:
        await self.plane.apply([*map(crd, DEFINED), *(schemaless_crd(each.KIND) for each in BORROWED)])
        await self.store(stored("namespaces", "v1", "Namespace", "", f"cluster{n}", {}) for n in range(self.size))
        image = {"image": "registry.example/cluster-proxy:1"}
        server = image | {"namespace": HOME, "entrypoint": {"type": "PortForward"}}
        await self.add(DEFINED[0], names.ADDON, {"authentication": {}, "proxyServer": server, "proxyAgent": image})
        default = {"group": PROXY_CONFIGS[0], "resource": PROXY_CONFIGS[1], "name": names.ADDON}
        await self.add(V1BETA1.management, names.ADDON, {"defaultConfigs": [default]})
        await harness.for_each(self.firsts, self.add_set)
        await harness.for_each(range(self.size), self.add_cluster)

    def requests(self) -> Iterator[Entry]:
        for number in range(self.size):
            labels = {names.ADDON_LABEL: names.ADDON, names.CLUSTER_LABEL: f"cluster{number}"}
            for ordinal, (signer, user) in enumerate(USERS.items()):
                spec = {"signerName": signer, "request": signing_request(user), "usages": ["client auth"]}
                spec["username"] = f"system:open-cluster-management:cluster{number}:agent"
                kind = "certificatesigningrequests", "certificates.k8s.io/v1", "CertificateSigningRequest"
                yield stored(*kind, "", f"addon-{number}-{ordinal}", labels, spec=spec)

    async def edit_resolver(self, number: int) -> None:
        change = {"spec": {"serviceSelector": {"serviceRef": {"name": "thanos"}}}}
        await self.plane.request("PATCH", f"{path(kinds.ManagedProxyServiceResolver)}/set{number}", change)

    async def items(self, where: str) -> Any:
        return (await self.plane.request("GET", where))["items"]

    async def works_say(self, text: str) -> bool:
        return sum(text in str(each["spec"]) for each in await self.items(path(ocm.ManifestWork))) == self.size

    async def answered(self) -> bool:
        found = [each.get("status", {}) for each in await self.items(REQUESTS)]
        return all("conditions" in each for each in found) and sum("certificate" in each for each in found) == self.size

    async def versions(self) -> list[str]:
        places = (*map(path, (*DEFINED, *BORROWED)), REQUESTS, "/apis/rbac.authorization.k8s.io/v1/rolebindings")
        return [each["metadata"]["resourceVersion"] for where in places for each in await self.items(where)]


async def measure(plane: testing.Plane, size: int, meter: harness.Meter) -> None:
    hub = Hub(plane, size)
    await hub.load()
    flags = "--agent-install-all", f"--signer-secret-namespace={HOME}"
    async with plane.spawn("cluster-proxy", *flags, namespace=HOME, crds=False) as process:
        await meter.phase("Start, and install everywhere", process, lambda: hub.works_say("prometheus"))

        await hub.store(hub.requests())
        await meter.phase("Answer every request", process, hub.answered)

        async def has_seen_everything() -> bool:
            return (await process.metrics())["controller_runtime_reconcile_total"] >= 6 * size

        before = await hub.versions()
        await process.restart()
        await meter.phase("Restart, and write nothing", process, has_seen_everything)
        if await hub.versions() != before:
            raise wv.Error("the restart changed something")

        change = {"spec": {"proxyAgent": {"image": "registry.example/cluster-proxy:2"}}}
        await plane.request("PATCH", f"{path(kinds.ManagedProxyConfiguration)}/{names.ADDON}", change)
        await meter.phase("Change the agent's image", process, lambda: hub.works_say("cluster-proxy:2"))

        await harness.for_each(hub.firsts, hub.edit_resolver)
        await meter.phase("Edit every resolver", process, lambda: hub.works_say("thanos"))


if __name__ == "__main__":
    harness.main(measure, usual=50, unit="clusters")
