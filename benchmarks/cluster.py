"""The API server's side of a workload: the objects that it starts from, the changes, and the evidence of the work."""

import asyncio
import re
import sys
import time

import windvane as wv
from benchmarks import pods
from benchmarks.pods import POD as POD
from benchmarks.programs.windvane.widgets import Widget
from benchmarks.scale.harness import for_each
from windvane import testing
from windvane._manifests.crd import crd

WIDGETS = "/apis/bench.example.com/v1/namespaces/{}/widgets"


class Cluster:
    """Runs share what they only read, as loading takes longer than any of them."""

    def __init__(self, plane: testing.Plane) -> None:
        self.plane = plane
        self.applied: dict[tuple[str, int], str] = {}  # by entrant and size, where it has applied its children
        self._pods: set[str] = set()
        self._readers: dict[int, str] = {}
        self._has_widgets = False

    async def pods(self, count: int) -> str:
        """A shared namespace with this many pods."""
        if (namespace := f"pods-{count}") not in self._pods:
            await self.create_pods(await self.plane.namespace(namespace), count)
            pods.checksum(count)  # cached now, while nothing is being timed
            self._pods.add(namespace)
        return namespace

    async def create_pods(self, namespace: str, count: int) -> None:
        async def create(number: int) -> None:
            path, pod = f"/api/v1/namespaces/{namespace}/pods", pods.pod(number)
            status = {"status": pod.pop("status")}
            await self.plane.request("POST", f"{path}?fieldManager=kube-controller-manager", pod)
            await self.plane.request("PATCH", f"{path}/{pods.name(number)}/status?fieldManager=kubelet", status)
            if number % 2000 == 1999:
                print(f"  loaded {number + 1:,} of {count:,} pods", file=sys.stderr, flush=True)

        await for_each(range(count), create)

    async def stamp_pods(self, namespace: str, count: int, *, rate: float | None = None) -> int:
        """Writes the time into pods, at this rate or as fast as it can, and returns the exclusive or of those times.

        No pod changes twice, so no program can merge two updates.
        """
        began, stamps = time.monotonic(), 0

        async def stamp(number: int) -> None:
            nonlocal stamps
            path = f"/api/v1/namespaces/{namespace}/pods/{pods.name(number)}?fieldManager=bench"
            await asyncio.sleep(began + number / rate - time.monotonic() if rate else 0)
            stamps ^= (now := time.time_ns())
            await self.plane.request("PATCH", path, {"metadata": {"annotations": {"sent": str(now)}}})

        await for_each(range(count), stamp)
        return stamps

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

        await for_each(range(count), create)
        return namespace

    async def readers(self, count: int) -> str:
        """A shared namespace with this many widgets, and the ConfigMap `shared`."""
        if count not in self._readers:
            namespace = self._readers[count] = await self.widgets(count)
            shared = {"metadata": {"name": "shared"}}
            await self.plane.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", shared)
        return self._readers[count]

    async def set_text(self, namespace: str, config_map: str, text: str) -> None:
        path = f"/api/v1/namespaces/{namespace}/configmaps/{config_map}"
        await self.plane.request("PATCH", path, {"data": {"text": text}})

    async def text(self, namespace: str, config_map: str) -> str:
        found = await self.plane.request("GET", f"/api/v1/namespaces/{namespace}/configmaps/{config_map}")
        return str(found["data"]["text"])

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
        page = await self.plane.request("GET", "/metrics")
        counts = re.findall(
            r'^apiserver_request_total{.*resource="(?:widgets|configmaps)".*verb="(\w+)".* (\S+)$', page, re.M
        )
        return sum(int(float(count)) for verb, count in counts if verb not in ("GET", "LIST", "WATCH"))
