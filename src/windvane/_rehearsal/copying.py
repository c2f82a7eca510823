"""A local copy of a cluster, which is filled as the operator asks.

Before a request goes to the copy, whatever it could see or meet is read from the cluster: the objects that a list
selects, or the one object that a `get` or a write names. So mounts and kinds named at run time need no declaration,
and a write meets the object that it would really meet, even one that no cache of the operator's selects.
"""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, ExitStack, aclosing, suppress
from dataclasses import dataclass, field

import msgspec

from windvane._base.errors import ApiError, Error, NotFound
from windvane._config.connection import Connection
from windvane._local.admin import Json
from windvane._local.plane import LocalPlane
from windvane._manifests.crd import schemaless_crd
from windvane._model.meta import Kind
from windvane._rehearsal.clients import Client, Store, folder_of
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.objects import Target

NAMESPACES = Target("v1", "namespaces")
CRDS = Target("apiextensions.k8s.io/v1", "customresourcedefinitions")

_SINGLES = 50  # objects of a kind that are read one by one, before all of it is listed
# With these plugins the copy would call out, or refuse an object for want of another that was not copied.
_FLAGS = [
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy,"
    "Priority,RuntimeClass,ResourceQuota"
]


class Unreadable(Error):
    """The cluster would not show something that the operator needs."""


@dataclass
class _Shelf:
    """What is known of one resource."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    kind: str | None = None  # empty if the cluster does not serve it
    folder: str = ""
    lists: set[tuple[str, ...]] = field(default_factory=set)  # namespace, labels and fields
    originals: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    singles: int = 0


class Copy:
    """Only ever sends GET to the cluster. An object is copied once, so what the operator did to it stands."""

    def __init__(self, source: Connection, mask: Mask) -> None:
        self.source, self._mask = Client(source), mask
        self.count = 0
        self.caveats: dict[str, None] = {}
        self._shelves: dict[str, _Shelf] = {}
        self._served: dict[str, list[Json]] = {}
        self.plane: LocalPlane
        self.local: Client
        self._store: Store

    async def open(self, cleanup: AsyncExitStack, definitions: Iterable[Json] = ()) -> None:
        """`definitions` are the operator's own CRDs, which take the place of the cluster's."""
        await cleanup.enter_async_context(aclosing(self.source))
        try:
            await self.source.request("GET", "/api/v1")
        except ApiError as error:
            raise Unreadable(f"cannot read the cluster: {error}") from None
        self.plane = await started(cleanup, flags=_FLAGS)
        self.local = await cleanup.enter_async_context(aclosing(Client(self.plane.account.connection)))
        self._store = await cleanup.enter_async_context(aclosing(Store(self.plane.etcd.url)))
        for crd in await self.plane.apply(definitions):
            self._shelf(CRDS).originals["", crd["metadata"]["name"]] = msgspec.json.encode(crd)

    def original(self, target: Target) -> Json | None:
        stored = self._shelf(target).originals.get((target.namespace, target.name))
        return None if stored is None else msgspec.json.decode(stored, type=dict)

    def made(self, target: Target) -> None:
        """Notes an object whose name the copy's own server generated."""
        self._shelf(target).originals.setdefault((target.namespace, target.name), None)

    async def discovery(self, target: Target) -> Json | None:
        """The cluster's resources in a group's version, and those that only the copy has a CRD for."""
        if not (resources := [*await self._resources(target.api_version)]) or "." in target.group:
            names = {each["name"] for each in resources}
            local = await self.local.find(target.path) or {"resources": ()}
            resources += [each for each in local["resources"] if each["name"] not in names]
        listing = {"kind": "APIResourceList", "groupVersion": target.api_version, "resources": resources}
        return listing if resources else None

    async def need(self, target: Target, query: Mapping[str, str] = {}) -> None:
        """Copies one object, or without a name those that `query` selects. Raises `Unreadable`."""
        shelf = self._shelf(target)
        selectors = {name: query[name] for name in ("labelSelector", "fieldSelector") if query.get(name)}
        async with shelf.lock:
            try:
                if shelf.kind is None:
                    await self._prepare(target, shelf)
                if not shelf.kind or {("",), (target.namespace,)} & shelf.lists:
                    return
                if not target.name:
                    await self._list(target._replace(subresource=""), shelf, selectors)
                elif (target.namespace, target.name) not in shelf.originals:
                    await self._get(target._replace(subresource=""), shelf)
            except ApiError as error:
                where = f" in {target.namespace}" if target.namespace else ""
                raise Unreadable(f"cannot read {target.resource}{where} from the cluster: {error}") from None

    async def need_namespace(self, name: str) -> None:
        if name and ("", name) not in self._shelf(NAMESPACES).originals:
            try:
                await self.need(NAMESPACES._replace(name=name))
            except Unreadable:
                self.caveats["Namespaces may not be read, so they were made anew, with no labels."] = None
                self._shelf(NAMESPACES).originals["", name] = None
                await self.plane.admin.make_namespace(name)
        async with self._shelf(NAMESPACES).lock:  # another task may still be storing it
            pass

    def _shelf(self, target: Target) -> _Shelf:
        return self._shelves.get(target.resource) or self._shelves.setdefault(target.resource, _Shelf())

    async def _resources(self, api_version: str) -> list[Json]:
        if api_version not in self._served:
            self._served[api_version] = (await self.source.find(Target(api_version).path) or {}).get("resources", [])
        return self._served[api_version]

    async def _prepare(self, target: Target, shelf: _Shelf) -> None:
        served = {each["name"]: each for each in await self._resources(target.api_version)}.get(target.plural)
        if served is None or "list" not in served["verbs"]:
            shelf.kind = ""
            return
        if target.resource == "apiservices.apiregistration.k8s.io":
            raise Unreadable("APIServices cannot be rehearsed: the copy would call the servers that they name")
        crd = CRDS._replace(name=target.resource)
        custom = "." in target.group and (
            await self.local.find(crd.path) is not None
            or await self.local.resource(target.api_version, served["kind"]) is None
        )
        if custom:
            await self._define(target, served)
        shelf.folder = folder_of(target, custom=custom)
        if target.resource not in (NAMESPACES.resource, CRDS.resource):  # a new server's own objects
            await self._store.write(dict.fromkeys(await self._store.revisions(shelf.folder)))
        shelf.kind = served["kind"]

    async def _define(self, target: Target, served: Json) -> None:
        address = CRDS._replace(name=target.resource)
        with suppress(Unreadable):
            await self.need(address)
        if (crd := await self.local.find(address.path)) is None:
            self.caveats[f"No CRD could be read for {target.resource}, so it had no schema and no defaults."] = None
            status = any(each["name"] == f"{target.plural}/status" for each in self._served[target.api_version])
            names = target.api_version, served["kind"], target.plural
            kind = Kind(*names, namespaced=served["namespaced"], status_subresource=status)
            (crd,) = await self.plane.apply([schemaless_crd(kind)])
        elif crd["spec"].get("conversion", {}).get("strategy") != "Webhook":
            # With no conversion, another version's schema would prune what is stored.
            versions = [{**each, "storage": each["name"] == target.version} for each in crd["spec"]["versions"]]
            if versions != crd["spec"]["versions"] and any(each["storage"] for each in versions):
                crd = await self.local.request("PATCH", address.path, {"spec": {"versions": versions}})
        await self.local.established(crd)

    async def _get(self, target: Target, shelf: _Shelf) -> None:
        shelf.singles += 1
        if shelf.singles == _SINGLES and target.resource != CRDS.resource:
            with suppress(ApiError):
                return await self._list(Target(target.api_version, target.plural), shelf, {})
        try:
            await self._keep(shelf, [await self.source.request("GET", target.path)])
        except NotFound:
            shelf.originals[target.namespace, target.name] = None

    async def _list(self, target: Target, shelf: _Shelf, selectors: Mapping[str, str]) -> None:
        if (view := (target.namespace, *map(str, selectors.items()))) not in shelf.lists:
            async for page in self.source.pages(target, shelf.kind or "", selectors):
                await self._keep(shelf, page)
            shelf.lists.add(view)

    async def _keep(self, shelf: _Shelf, objects: list[Json]) -> None:
        values: dict[str, bytes | None] = {}
        for obj in objects:
            namespace, name = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
            if (namespace, name) not in shelf.originals:
                self._mask.learn(obj)
                if namespace:
                    await self.need_namespace(namespace)
                obj["metadata"].pop("resourceVersion", None)
                if obj["kind"] == "CustomResourceDefinition":  # the copy must not call the cluster's webhook
                    obj["spec"]["conversion"] = {"strategy": "None"}
                stored = shelf.originals[namespace, name] = msgspec.json.encode(obj)
                values[f"{shelf.folder}{namespace}/{name}" if namespace else shelf.folder + name] = stored
        await self._store.write(values)
        self.count += len(values)


async def started(cleanup: AsyncExitStack, *, flags: Iterable[str] = ()) -> LocalPlane:
    """A control plane that ends with `cleanup`, also if the caller is cancelled while it starts."""
    servers = cleanup.enter_context(ExitStack())
    starting = asyncio.ensure_future(asyncio.to_thread(LocalPlane, servers, flags=tuple(flags)))
    cleanup.push_async_callback(asyncio.wait, [starting])
    return await asyncio.shield(starting)
