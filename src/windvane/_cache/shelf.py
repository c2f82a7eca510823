"""The caches behind one `Documents`: one for each kind that it has met, and the search for those of an earlier run."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, Protocol

from windvane._base import nesting
from windvane._base.errors import ApiError, Error, Unwatched
from windvane._base.once import LogOnce
from windvane._cache.cache import Cache, informer_of
from windvane._cache.index import Index
from windvane._cache.pruning import Pruner
from windvane._cache.spread import AnyInformer
from windvane._cache.tracking import Change, Readers
from windvane._client import watch
from windvane._client.api import handle_of
from windvane._client.cluster import Cluster
from windvane._client.discovery import Discovery
from windvane._client.handle import Handle
from windvane._client.ownership import controller_of
from windvane._client.scope import Scope
from windvane._client.touched import Touched
from windvane._model import codec
from windvane._model.document import Document, document_model
from windvane._model.meta import Kind, Resource
from windvane._model.selectors import Terms

log = logging.getLogger("windvane.controller")

OWNER = "windvane.local/owner"
"""Stands in for an owner reference on a child that cannot bear one: it is cluster-scoped, or in another namespace."""
_SEARCH_EVERY, _SEARCH_AGAIN = 600, 60  # another replica may have applied a new kind; a part of the search failed


class Host(Protocol):
    def add_cache(self, cache: AnyInformer[Any]) -> Callable[[], None]:
        """Runs it with the manager's others. The result takes it away again."""


def identity(owner: Resource) -> str:
    """With no uid, so that an owner which is made again under its name finds its children."""
    return f"{owner.KIND} {owner.key}"


class Compartment:
    """One kind, in one version."""

    def __init__(self, handle: Handle[Document]) -> None:
        self.handle, self.kind = handle, handle.scope.kind
        self.cache = Cache(handle, optional="unserved")
        self.remove: Callable[[], None] | None = None  # set until a watch that began on first use has worked
        self._pruner = Pruner(self.cache)
        self._by_mark: Index[str, Document] = self.cache.index(_marks, skip_invalid=True)

    @property
    def running(self) -> bool:
        return informer_of(self.cache).running

    async def prune(self, owner: Resource, touched: Touched) -> None:
        await self._pruner(owner, touched)
        for child in await self._by_mark.get(identity(owner)):
            if not controller_of(child.metadata):
                await self._pruner.drop(child, touched)


def _marks(child: Document) -> list[str]:
    return [child.metadata.annotations[OWNER]] if OWNER in child.metadata.annotations else []


class Shelf:
    def __init__(
        self, host: Host, cluster: Cluster, verbs: set[str], namespace: str | None, labels: Terms, *, any_kind: bool
    ) -> None:
        self.verbs, self.namespace, self.labels, self.any_kind = verbs, namespace, labels, any_kind
        self.discovery = Discovery(cluster)
        self.compartments: dict[tuple[str, str], Compartment] = {}
        self._host, self._cluster = host, cluster
        self._searching = asyncio.Lock()
        self._next_search = 0.0
        self._pruners = Readers("documents", lambda _: "the kinds to prune")
        self._once = LogOnce(log)

    def add(self, handle: Handle[Document]) -> Callable[[], None]:
        compartment = Compartment(handle)
        self.compartments[compartment.kind.api_version, compartment.kind.name] = compartment
        return self._host.add_cache(informer_of(compartment.cache))

    async def find(self, api_version: str, name: str) -> Compartment:
        """Starts a watch if there is none yet. A declared kind is allowed in any of its versions."""
        if (api_version, name) not in self.compartments:
            group = api_version.rpartition("/")[0]
            if not (
                self.any_kind or any((e.kind.group, e.kind.name) == (group, name) for e in self.compartments.values())
            ):
                raise Error(f"{name!r} in {api_version!r} is not declared: add it to kinds= in mgr.documents")
            self._open(await self.discovery.kind(api_version, name))
        return await self._working(self.compartments[api_version, name])

    def _open(self, kind: Kind) -> None:
        if (place := (kind.api_version, kind.name)) not in self.compartments:
            remove = self.add(Handle(self._cluster, document_model(kind), self._scope(kind), self.verbs))
            self.compartments[place].remove = remove

    def _scope(self, kind: Kind) -> Scope:
        return self._cluster.scope(kind, self.namespace if kind.namespaced else None, labels=self.labels)

    async def _working(self, compartment: Compartment) -> Compartment:
        """One document of a forbidden kind must fail its own key, and not everybody's pruning or our readiness."""
        if compartment.remove is not None and compartment.running:
            try:
                await informer_of(compartment.cache).wait(None)
            except Unwatched as error:
                if self.compartments.get(place := (compartment.kind.api_version, compartment.kind.name)) is compartment:
                    del self.compartments[place]
                    compartment.remove()
                raise ApiError(str(error), code=error.code, reason=error.reason) from None
            compartment.remove = None
        return compartment

    async def prune(self, owner: Resource, touched: Touched) -> None:
        if self.any_kind:
            async with self._searching:
                if time.monotonic() >= self._next_search:
                    await self._search()
            self._pruners.track(None)
        # Namespaces and CRDs last, as other children may be in them.
        for each in sorted(self.compartments.values(), key=lambda each: not each.kind.namespaced):
            try:
                await self._working(each)
            except ApiError as error:
                if each in self.compartments.values():
                    raise
                self._once.log(logging.WARNING, "not pruning: %s", error, topic=str(each.kind))
                continue
            await each.prune(owner, touched)

    async def _search(self) -> None:
        """Watches each kind of which we have written an object, as the children are the only record of a past run."""
        pause = _SEARCH_EVERY

        def failed(what: object, error: ApiError) -> None:
            nonlocal pause
            if error.code not in (403, 404, 405):
                pause = _SEARCH_AGAIN
                self._once.log(logging.WARNING, "cannot look for objects to prune: %s", error, topic=str(what))

        async def look(kind: Kind) -> None:
            try:
                if await self._has_ours(kind):
                    self._open(kind)
                    self._pruners.wake(None, Change("documents", str(kind), False, True, None))
            except ApiError as error:
                if not error.code:
                    raise  # the server itself is away, so the whole run is tried again
                failed(kind, error)

        watching = {handle_of(each.cache).resource for each in self.compartments.values()}
        for kind in await self.discovery.able({"list", "watch", "delete"}, await self.discovery.versions(), failed):
            if str(kind) not in watching:
                await look(kind)
        self._next_search = time.monotonic() + pause

    async def _has_ours(self, kind: Kind) -> bool:
        """Labels alone would not tell: Kubernetes copies a Service's to its EndpointSlices."""
        ours = self._cluster.field_manager
        async for page in watch.pages(self._cluster.transport, self._scope(kind), size=500, metadata_only=True):
            for raw in page.items or ():
                writers = nesting.read(codec.loads, raw)["metadata"].get("managedFields") or ()
                if any(each.get("manager", "").partition("/")[0] == ours for each in writers):
                    return True
        return False
