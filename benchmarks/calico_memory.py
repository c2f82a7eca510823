"""How much the calico operator's resident memory grows for each pod. Exits 1 above 3 KiB. Linux only.

    python -m benchmarks.calico_memory [--pods N]

pod.json was written for this project: a running pod of a one-container Deployment, as kube-apiserver 1.34.3
returned it after a create and a patch of its status (5.8 kB as compact JSON).
"""

import argparse
import asyncio
import copy
import json
import sys
from pathlib import Path

from benchmarks import usage
from windvane import testing
from windvane.operators.calico.access import Access, parse_endpoints
from windvane.operators.calico.etcd import MAX_OPERATIONS, Etcd, chunks
from windvane.operators.calico.records import Change
from windvane.operators.calico.values import RESOURCES, compose

LIMIT_KIB = 3
POD = json.loads(Path(__file__).with_name("pod.json").read_text())
NAMESPACE = POD["metadata"]["namespace"]


def name(number: int) -> str:
    return f"{POD['metadata']['generateName']}{number:05}"


async def create_pods(plane: testing.Plane, numbers: range) -> None:
    path = f"/api/v1/namespaces/{NAMESPACE}/pods"
    for number in numbers:
        pod = copy.deepcopy(POD)
        for field in ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"):
            pod["metadata"].pop(field, None)
        pod["metadata"]["name"], pod["spec"]["nodeName"] = name(number), f"node-{number % 200}"
        await plane.request("POST", path, pod)
        await plane.request("PATCH", f"{path}/{name(number)}/status", {"status": pod["status"]})


async def create_endpoints(url: str, count: int) -> None:
    def endpoint(number: int) -> Change:
        node = f"node-{number % 200}"
        key = "-".join(part.replace("-", "--") for part in (node, "k8s", name(number), "eth0"))
        spec = {"orchestrator": "k8s", "node": node, "pod": name(number), "endpoint": "eth0"}
        return Change(
            f"{RESOURCES}/workloadendpoints/{NAMESPACE}/{key}", compose("WorkloadEndpoint", key, NAMESPACE, spec), 0
        )

    etcd = Etcd(Access(endpoints=parse_endpoints(url)))
    await etcd.open()
    for changes in chunks([endpoint(number) for number in range(count)], MAX_OPERATIONS):
        await etcd.commit(changes)
    await etcd.close()


async def resident_kib(plane: testing.Plane, url: str, pods: int) -> float:
    """Of a new process, with every controller on, once it has been through all the pods."""
    env = {"ETCD_ENDPOINTS": url, "ENABLED_CONTROLLERS": "policy,namespace,serviceaccount,workloadendpoint,node"}
    async with plane.spawn("calico", env=env) as process:

        async def finished() -> bool:
            await asyncio.sleep(0.5)
            metrics = await process.metrics()
            busy = metrics["workqueue_depth"] + metrics["controller_runtime_active_workers"]
            return metrics["controller_runtime_reconcile_total"] > pods and not busy

        await process.ready(timeout=900)
        await testing.until(finished, timeout=900)
        return usage.resident_mib(process.pid) * 1024


async def measure(plane: testing.Plane, url: str, pods: int) -> float:
    await plane.namespace(NAMESPACE)
    empty = await resident_kib(plane, url, 0)
    print(f"no pods: {empty / 1024:.1f} MiB", flush=True)
    await asyncio.gather(*(create_pods(plane, range(start, pods, 4)) for start in range(4)))
    worst = 0.0
    for label in ("pods", "pods, each with an endpoint"):
        if label != "pods":
            await create_endpoints(url, pods)
        resident = await resident_kib(plane, url, pods)
        worst = max(worst, each := (resident - empty) / pods)
        print(f"{pods} {label}: {resident / 1024:.1f} MiB, {each:.2f} KiB a pod", flush=True)
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pods", type=int, default=5000)
    count = parser.parse_args().pods
    if count < 1:
        parser.error("--pods must be at least 1")
    with testing.Plane() as control_plane, testing.Etcd() as datastore:
        sys.exit(asyncio.run(measure(control_plane, datastore.url, count)) > LIMIT_KIB)
