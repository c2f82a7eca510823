"""Objects of any kind, by their metadata, with the user's own credentials."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from windvane._base.errors import Conflict, NotFound
from windvane._client.transport import Transport

Json = dict[str, Any]

_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_LARGEST_PAGE = 64 << 20


@dataclass(frozen=True)
class Found:
    kind: str
    path: str
    body: Json

    @property
    def meta(self) -> Json:
        return dict(self.body["metadata"])

    @property
    def name(self) -> str:
        return str(self.meta["name"])

    @property
    def namespace(self) -> str | None:
        return self.meta.get("namespace")

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


class Server:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._discovered: dict[str, Json] = {}

    async def _get(self, path: str, query: Mapping[str, str] = {}, accept: str = "application/json") -> Json:
        """Empty if there is no such path."""
        try:
            answer = await self._transport.request("GET", path, query=query, accept=accept, limit=_LARGEST_PAGE)
        except NotFound:
            return {}
        return dict(json.loads(answer))

    async def _discover(self, path: str) -> Json:
        if path not in self._discovered:
            self._discovered[path] = await self._get(path)
        return self._discovered[path]

    async def groups(self) -> list[str]:
        return ["", *(each["name"] for each in (await self._discover("/apis"))["groups"])]

    async def resources(self, group: str, version: str = "") -> dict[str, tuple[str, Json]]:
        """Those that can be listed and deleted, by plural: the path of `version` or else the preferred, and facts."""
        served = [each for each in (await self._discover("/apis"))["groups"] if each["name"] == group]
        versions = sorted((v["version"] for each in served for v in each["versions"]), key=lambda v: v != version)
        found: dict[str, tuple[str, Json]] = {}
        for prefix in [f"/apis/{group}/{each}" for each in versions] if group else ["/api/v1"]:
            for each in (await self._discover(prefix)).get("resources", ()):
                if {"list", "delete"} <= set(each["verbs"]):
                    found.setdefault(each["name"], (prefix, each))
        return found

    async def find(
        self, resource: str, namespace: str | None = None, *, version: str = "", whole: bool = False, **query: str
    ) -> list[Found]:
        """`resource` is such as `deployments.apps`. One that is not served has no objects."""
        plural, _, group = resource.partition(".")
        if (served := (await self.resources(group, version)).get(plural)) is None:
            return []
        prefix, facts = served

        def collection(namespace: str | None) -> str:
            return f"{prefix}/namespaces/{namespace}/{plural}" if namespace else f"{prefix}/{plural}"

        if namespace and not facts["namespaced"]:
            return []
        found, query = [], {**query, "limit": "500"}
        while True:
            page = await self._get(collection(namespace), query, "application/json" if whole else _METADATA)
            for each in page.get("items") or ():
                path = f"{collection(each['metadata'].get('namespace'))}/{quote(each['metadata']['name'], safe='')}"
                found.append(Found(facts["kind"], path, each))
            if not (more := page.get("metadata", {}).get("continue")):
                return found
            query["continue"] = more

    async def delete(self, found: Found) -> None:
        """That very object, and not one that has taken its name since."""
        if "deletionTimestamp" not in found.meta:
            options = {"preconditions": {"uid": found.meta["uid"]}, "propagationPolicy": "Background"}
            with suppress(NotFound, Conflict):
                await self._transport.request("DELETE", found.path, body=json.dumps(options).encode())

    async def set_finalizers(self, found: Found, finalizers: list[str]) -> None:
        """Does nothing if the object has changed."""
        patch = {"metadata": {"resourceVersion": found.meta["resourceVersion"], "finalizers": finalizers}}
        with suppress(NotFound, Conflict):
            body = json.dumps(patch).encode()
            await self._transport.request("PATCH", found.path, body=body, content_type="application/merge-patch+json")
