"""The cloud-credentials operator's own CPU time and peak memory, passing vSphere's root through. Linux only.

    python -m benchmarks.scale.cloud_credentials [--size REQUESTS]

Every request is in the operator's namespace, so the ClusterOperator counts and lists them all.
"""

import base64
from typing import Any

import windvane as wv
from benchmarks.scale import harness
from windvane import testing
from windvane._manifests.crd import crd, schemaless_crd
from windvane.operators.cloud_credentials import names
from windvane.operators.cloud_credentials.kinds import ClusterOperator, CredentialsRequest

NAMESPACE = names.DEFAULT_NAMESPACE
REQUESTS = f"/apis/{names.API_VERSION}/namespaces/{NAMESPACE}/credentialsrequests"
TARGETS = "/api/v1/namespaces/default/secrets"
ROOTS, ROOT = f"/api/v1/namespaces/{names.ROOT_NAMESPACE}/secrets", "vsphere-creds"


def root_data(password: bytes) -> dict[str, str]:
    return {"vcenter.password": base64.b64encode(password).decode()}


async def measure(plane: testing.Plane, size: int, meter: harness.Meter) -> None:
    async def ask(number: int) -> None:
        spec = {
            "secretRef": {"namespace": "default", "name": f"r{number}"},
            "providerSpec": {"kind": "VSphereProviderSpec"},
        }
        kind = {"apiVersion": names.API_VERSION, "kind": "CredentialsRequest"}
        await plane.request("POST", REQUESTS, {**kind, "metadata": {"name": f"r{number}"}, "spec": spec})

    async def items(path: str) -> Any:
        return (await plane.request("GET", path))["items"]

    async def copied(password: bytes) -> bool:
        return sum(each["data"] == root_data(password) for each in await items(TARGETS)) == size

    async def versions() -> list[str]:
        return [each["metadata"]["resourceVersion"] for path in (REQUESTS, TARGETS) for each in await items(path)]

    async def has_seen_everything() -> bool:
        return (await process.metrics())['cco_controller_reconcile_seconds_count{controller="credreq"}'] >= size

    async def withdrawn() -> bool:
        return not await items(TARGETS)

    await plane.namespace(NAMESPACE)
    await plane.apply(crd(CredentialsRequest), schemaless_crd(ClusterOperator.KIND))
    await plane.request("POST", ROOTS, {"metadata": {"name": ROOT}, "data": root_data(b"first")})
    await harness.for_each(range(size), ask)
    env = {"CCO_SKIP_LEADER_ELECTION": "1"}
    async with plane.spawn("cloud-credentials", "--platform=vsphere", env=env, namespace=NAMESPACE) as process:
        await meter.phase("Start, and fill every Secret", process, lambda: copied(b"first"))

        before = await versions()
        await process.restart()
        await meter.phase("Restart, and write nothing", process, has_seen_everything)
        if await versions() != before:
            raise wv.Error("the restart wrote to a request or a Secret")

        await plane.request("PATCH", f"{ROOTS}/{ROOT}", {"data": root_data(b"second")})
        await meter.phase("Change the root", process, lambda: copied(b"second"))

        await harness.for_each(range(size), lambda number: plane.request("DELETE", f"{REQUESTS}/r{number}"))
        await meter.phase("Delete every request", process, withdrawn)


if __name__ == "__main__":
    harness.main(measure, usual=50, unit="requests")
