"""Objects of any kind, by their metadata, with the user's own credentials."""

import json
from contextlib import suppress
from dataclasses import dataclass

from windvane._base import nesting
from windvane._base.errors import ApiError, Conflict, NotFound
from windvane._client import watch
from windvane._client.cluster import Cluster
from windvane._client.discovery import Discovery
from windvane._client.scope import Scope
from windvane._model import codec
from windvane._model.drafts import Json
from windvane._model.meta import Kind
from windvane._model.selectors import parse_labels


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
    def __init__(self, cluster: Cluster) -> None:
        self._transport, self._discovery = cluster.transport, Discovery(cluster)
        self._versions: list[str] = []
        self._kinds: dict[tuple[str | None, str], list[Kind]] = {}

    async def kinds(self, group: str | None = None, version: str = "") -> list[Kind]:
        """Those of one group or of all, each in this version or else the preferred."""
        if (group, version) not in self._kinds:
            self._versions = self._versions or await self._discovery.versions()
            versions = [each for each in self._versions if group in (None, each.rpartition("/")[0])]
            versions.sort(key=lambda each: each != f"{group}/{version}")
            self._kinds[group, version] = await self._discovery.able({"list", "delete"}, versions, _fail)
        return self._kinds[group, version]

    async def find(
        self,
        resource: str,
        namespace: str | None = None,
        name: str | None = None,
        *,
        labels: str = "",
        version: str = "",
        whole: bool = False,
    ) -> list[Found]:
        """`resource` is such as `deployments.apps`. One that is not served has no objects."""
        kinds = [each for each in await self.kinds(resource.partition(".")[2], version) if str(each) == resource]
        if not kinds or (namespace and not kinds[0].namespaced):
            return []
        scope, found = Scope(kinds[0], namespace or None, name, parse_labels(labels)), []
        with suppress(NotFound):
            async for page in watch.pages(self._transport, scope, size=500, metadata_only=not whole):
                for body in (nesting.read(codec.loads, raw) for raw in page.items or ()):
                    path = scope.path(body["metadata"].get("namespace"), body["metadata"]["name"])
                    found.append(Found(scope.kind.name, path, body))
        return found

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


def _fail(_: str, error: ApiError) -> None:
    raise error
