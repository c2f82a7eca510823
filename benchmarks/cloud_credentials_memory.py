"""The cloud-credentials operator's memory with and without unrelated Secrets. Exits 1 above 10% more. Linux only.

python -m benchmarks.cloud_credentials_memory [--secrets N] [--kib N]
"""

import argparse
import asyncio
import base64
import os
import sys

from benchmarks import usage
from windvane import testing

NAMESPACE = "openshift-cloud-credential-operator"
REQUESTS = f"/apis/cloudcredential.openshift.io/v1/namespaces/{NAMESPACE}/credentialsrequests"
LIMIT = 1.1


async def create_secret(plane: testing.Plane, namespace: str, name: str, value: bytes) -> None:
    body = {"metadata": {"name": name}, "data": {"value": base64.b64encode(value).decode()}}
    await plane.request("POST", f"/api/v1/namespaces/{namespace}/secrets", body)


async def measure(plane: testing.Plane, name: str) -> list[float]:
    """Resident and peak MiB of a new process, once it has scanned the Secrets and provisioned a request."""
    env = {"CCO_SKIP_LEADER_ELECTION": "1"}
    async with plane.spawn("cloud-credentials", "--platform=vsphere", env=env, namespace=NAMESPACE) as process:
        spec = {"secretRef": {"namespace": NAMESPACE, "name": name}, "providerSpec": {"kind": "VSphereProviderSpec"}}
        kind = {"apiVersion": "cloudcredential.openshift.io/v1", "kind": "CredentialsRequest"}
        await plane.request("POST", REQUESTS, {**kind, "metadata": {"name": name}, "spec": spec})

        async def provisioned() -> object:
            return (await plane.request("GET", f"{REQUESTS}/{name}")).get("status", {}).get("provisioned")

        await testing.until(provisioned, timeout=600)
        return [usage.resident_mib(process.pid), usage.peak_mib(process.pid)]


async def main(count: int, kib: int) -> int:
    async with testing.Plane() as plane:
        await create_secret(plane, "kube-system", "vsphere-creds", b"a password")
        without = await measure(plane, "before")
        for number in range(count):
            await create_secret(plane, "default", f"unrelated-{number}", os.urandom(kib << 10))
        among = await measure(plane, "after")
    for label, before, after in zip(("resident", "peak"), without, among, strict=True):
        print(f"{label}: {before:.1f} MiB alone, {after:.1f} MiB among {count} Secrets ({after / before - 1:+.1%})")
    return int(any(after > before * LIMIT for before, after in zip(without, among, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--secrets", type=int, default=2000)
    parser.add_argument("--kib", type=int, default=100)
    arguments = parser.parse_args()
    sys.exit(asyncio.run(main(arguments.secrets, arguments.kib)))
