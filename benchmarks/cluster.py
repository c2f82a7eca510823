"""The API server's side of a workload: the objects that it starts from, the changes, and the evidence of the work.

pod.json was written for this project: a running pod of a one-container Deployment, as kube-apiserver 1.34.3
returned it after a create and a patch of its status (5.8 kB as compact JSON).
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

import windvane as wv
from benchmarks.programs.windvane.widgets import Widget
from windvane import testing
from windvane._manifests.crd import crd

POD = json.loads(Path(__file__).with_name("pod.json").read_text())
WIDGETS = "/apis/bench.example.com/v1/namespaces/{}/widgets"
_ASSIGNED = ("uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "namespace")
_AT_ONCE = 8


def pod_name(number: int) -> str:
    return f"{POD['metadata']['generateName']}{number:05}"


def node_name(number: int) -> str:
    return f"node-{number % 200}"


def checksum(pods: int) -> int:
    """What a program must come to, by reading each pod's spec and status."""
    each = len(POD["spec"]["containers"][0]["image"]) + len(POD["status"]["podIP"])
    return sum(each + len(node_name(number)) for number in range(pods))


async def _for_each(count: int, step: Callable[[int], Awaitable[object]]) -> None:
    async def share(start: int) -> None:
        for number in range(start, count, _AT_ONCE):
            await step(number)

    await asyncio.gather(*map(share, range(_AT_ONCE)))


class Cluster:
    def __init__(self, plane: testing.Plane) -> None:
        self.plane = plane
        self._loaded: set[str] = set()
        self._has_widgets = False

    async def pods(self, count: int) -> str:
        """A namespace with this many pods. Runs share it, as loading takes longer than any of them."""
        namespace = f"pods-{count}"
        if namespace not in self._loaded:
            await self.plane.namespace(namespace)
            await _for_each(count, lambda number: self.create_pod(namespace, number))
            self._loaded.add(namespace)
        return namespace

    async def create_pod(self, namespace: str, number: int) -> None:
        path, name = f"/api/v1/namespaces/{namespace}/pods", pod_name(number)
        meta = {field: value for field, value in POD["metadata"].items() if field not in _ASSIGNED}
        pod = {"metadata": {**meta, "name": name}, "spec": {**POD["spec"], "nodeName": node_name(number)}}
        await self.plane.request("POST", path, pod)
        await self.plane.request("PATCH", f"{path}/{name}/status", {"status": POD["status"]})

    async def clear_stamps(self, namespace: str, count: int) -> None:
        """Runs share their pods, and a stale read must not find an earlier run's time in them."""
        path, patch = f"/api/v1/namespaces/{namespace}/pods", {"metadata": {"annotations": {"sent": "0"}}}
        await _for_each(count, lambda number: self.plane.request("PATCH", f"{path}/{pod_name(number)}", patch))

    async def stamp_pods(self, namespace: str, count: int, *, rate: float) -> None:
        """Writes the time into one pod after another. No pod changes twice, so no program can merge two updates."""
        began = time.monotonic()
        for number in range(count):
            await asyncio.sleep(began + number / rate - time.monotonic())
            patch = {"metadata": {"annotations": {"sent": str(time.time_ns())}}}
            await self.plane.request("PATCH", f"/api/v1/namespaces/{namespace}/pods/{pod_name(number)}", patch)

    async def widgets(self, count: int) -> str:
        """A fresh namespace with this many widgets."""
        if not self._has_widgets:
            await self.plane.apply(crd(Widget))
            self._has_widgets = True
        namespace = await self.plane.namespace()

        async def create(number: int) -> None:
            widget = {"metadata": {"name": f"widget-{number}"}, "spec": {"text": f"text of {number}"}}
            opening = {"apiVersion": Widget.KIND.api_version, "kind": Widget.KIND.name}
            await self.plane.request("POST", WIDGETS.format(namespace), opening | widget)

        await _for_each(count, create)
        return namespace

    async def check_widgets(self, namespace: str, count: int) -> None:
        """Raises `Error` unless each widget has its child and its status."""
        widgets = (await self.plane.request("GET", WIDGETS.format(namespace)))["items"]
        listed = await self.plane.request("GET", f"/api/v1/namespaces/{namespace}/configmaps")
        children = {each["metadata"]["name"]: each for each in listed["items"]}
        if not len(widgets) == len(children) == count:
            raise wv.Error(f"{len(widgets)} widgets have {len(children)} children, and each should be {count}")
        for widget in widgets:
            meta = widget["metadata"]
            child = children.get(meta["name"], {"metadata": {}})
            owners = [each["uid"] for each in child["metadata"].get("ownerReferences", ()) if each.get("controller")]
            if child.get("data") != widget["spec"] or owners != [meta["uid"]]:
                raise wv.Error(f"{meta['name']} lacks its child")
            if widget.get("status") != {"child": meta["name"], "observedGeneration": meta["generation"]}:
                raise wv.Error(f"{meta['name']} lacks its status")

    async def writes(self) -> int:
        """The server's own count of writes to widgets and ConfigMaps, refused ones included."""
        return sum(
            int(sample.value)
            for sample in await self._samples("apiserver_request_total")
            if sample.labels["resource"] in ("widgets", "configmaps")
            and sample.labels["verb"] not in ("GET", "LIST", "WATCH")
        )

    async def pod_watches(self) -> float:
        """How many watches of one namespace's pods are open."""
        wanted = {"resource": "pods", "verb": "WATCH", "scope": "namespace"}.items()
        samples = await self._samples("apiserver_longrunning_requests")
        return sum(sample.value for sample in samples if wanted <= sample.labels.items())

    async def _samples(self, name: str) -> list[Sample]:
        page = await self.plane.request("GET", "/metrics")
        lines = "\n".join(line for line in page.splitlines() if line.startswith(name + "{"))
        return [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
