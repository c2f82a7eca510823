"""Which kinds a server has, and where."""

import asyncio
import re
from collections.abc import Callable

from windvane._base.backoff import backoff
from windvane._base.errors import ApiError, Error, NotFound, Undecodable
from windvane._base.names import prefix
from windvane._client.cluster import Cluster
from windvane._model import codec
from windvane._model.base import M, Model
from windvane._model.meta import Kind

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]{0,252}/)?[a-z][a-z0-9-]{0,62}")
_SERVED_WITHIN = 30.0


class _Resource(Model):
    name: str
    kind: str = ""
    namespaced: bool = False
    verbs: tuple[str, ...] = ()


class _Resources(Model):
    group_version: str
    resources: tuple[_Resource, ...] = ()


class _Group(Model):
    versions: tuple[_Resources, ...]  # the preferred one first


class _Groups(Model):
    groups: tuple[_Group, ...]


class Discovery:
    """Remembers the kinds that it has found. For one that it has not, it asks again."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known: dict[str, list[_Resource]] = {}

    async def kind(self, api_version: str, name: str, *, fresh: bool = False) -> Kind:
        """Raises `Error` for one that is not served, or cannot be watched."""
        if (found := await self._find(api_version, name, fresh)) is None:
            raise Error(
                f"the server has no kind {name!r} in {api_version!r}: is it spelt right, and its CRD installed?"
            )
        if not {"list", "watch"} <= set(found.verbs):
            raise Error(f"{name} in {api_version} cannot be watched, so it needs a handle from mgr.api")
        return _kind(api_version, found)

    async def serves(self, kind: Kind) -> bool:
        return any(each.name == kind.plural for each in await self._resources(kind.api_version))

    async def until_served(self, api_version: str, name: str, *, fresh: bool) -> None:
        """For a CRD that has just been stored."""
        loop, tries = asyncio.get_running_loop(), 0
        deadline = loop.time() + _SERVED_WITHIN
        while await self._find(api_version, name, fresh) is None:
            if loop.time() > deadline:
                raise Error(f"{name} in {api_version} is not served after {_SERVED_WITHIN:g} s: see its CRD's status")
            await asyncio.sleep(backoff(tries := tries + 1, 0.02, 1))

    async def versions(self) -> list[str]:
        """Every `apiVersion` that is served, each group's preferred one first."""
        groups = (await self._get("/apis", _Groups)).groups
        return ["v1", *(each.group_version for it in groups for each in it.versions)]

    async def able(self, verbs: set[str], versions: list[str], failed: Callable[[str, ApiError], None]) -> list[Kind]:
        """Each resource that has these verbs, in the first of `versions` to serve it. An aggregated API may be down."""
        found: dict[str, Kind] = {}
        for version in versions:
            try:
                resources = await self._resources(version)
            except ApiError as error:
                failed(version, error)
                continue
            for each in resources:
                if verbs <= set(each.verbs):
                    found.setdefault(str(kind := _kind(version, each)), kind)
        return list(found.values())

    async def _find(self, api_version: str, name: str, fresh: bool) -> _Resource | None:
        """OpenShift has two resources of one kind, of which one can only be created."""
        known = [] if fresh else [each for each in self._known.get(api_version, ()) if each.kind == name]
        found = known or [each for each in await self._resources(api_version) if each.kind == name]
        return max(found, key=lambda each: len(each.verbs), default=None)

    async def _resources(self, api_version: str) -> list[_Resource]:
        if not _API_VERSION.fullmatch(api_version):
            return []
        try:
            listed = await self._get(prefix(api_version), _Resources)
        except NotFound:
            self._known.pop(api_version, None)
            return []
        self._known[api_version] = [each for each in listed.resources if "/" not in each.name]
        return self._known[api_version]

    async def _get(self, path: str, model: type[M]) -> M:
        try:
            return codec.decode(await self._cluster.transport.request("GET", path), model)
        except Undecodable:
            raise ApiError(f"GET {path}: the answer is not a discovery document") from None


def _kind(api_version: str, resource: _Resource) -> Kind:
    return Kind(api_version, resource.kind, resource.name, namespaced=resource.namespaced)
