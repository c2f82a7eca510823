"""A handle on objects of several kinds, as plain mappings."""

import asyncio
import builtins
from collections.abc import Iterable, Mapping
from typing import Any, final, overload

from windvane._base.errors import Error, NotFound
from windvane._cache.shelf import OWNER, Compartment, Shelf, identity
from windvane._client import touched
from windvane._client.api import Api
from windvane._client.handle import check_object
from windvane._client.ownership import controller_of
from windvane._model import rendered, selectors
from windvane._model.base import replace
from windvane._model.document import Document
from windvane._model.meta import Key, Resource
from windvane._model.rendered import Rendered


@final
class Documents:
    """Applies what Helm or a template renders, and reads kinds that are named at run time. See `Manager.documents`.

    Objects are mappings, of which nothing is dropped but `managedFields`. Reads come from a watch on each kind, and
    are tracked as a `Cache`'s are; before caches start they are live. A kind that is not served raises `Error`.
    """

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._labels = selectors.fixed(shelf.labels)
        self._marking = asyncio.Lock()

    @overload
    async def apply(
        self,
        documents: Mapping[str, Any],
        *,
        owner: Resource | None = None,
        namespace: str | None = None,
        adopt: bool = True,
    ) -> dict[str, Any]: ...
    @overload
    async def apply(
        self,
        documents: builtins.list[Any] | tuple[Any, ...],
        *,
        owner: Resource | None = None,
        namespace: str | None = None,
        adopt: bool = True,
    ) -> builtins.list[dict[str, Any]]: ...
    async def apply(
        self, documents: Any, *, owner: Resource | None = None, namespace: str | None = None, adopt: bool = True
    ) -> Any:
        """`Cache.apply` for one document or a list of them, with the handle's labels added. Returns them as stored.

        A list's metadata is checked before anything is sent, and its Namespaces and CRDs go first. A CRD is served by
        the time that this goes on. Empty documents are skipped. One that names no namespace goes into `namespace`,
        else the handle's, else the owner's.

        A namespaced `owner` cannot be referred to from outside its namespace. There a child gets the annotation
        `windvane.local/owner`, which pruning follows and the garbage collector does not. Namespaces and CRDs get
        none, so they are shared, and stay.
        """
        self._need("apply")
        if owner is not None:
            check_object("owner=", owner)
        if not isinstance(namespace, str | None):
            raise Error(f"namespace is one name, not the {type(namespace).__name__} {namespace!r}")
        if isinstance(documents, str | bytes) or not isinstance(documents, Iterable | None):
            raise Error(f"apply takes mappings, not a {type(documents).__name__}: read YAML with windvane.load_yaml")
        several = not isinstance(documents, Mapping | None)
        if several or not documents or rendered.is_list(documents):
            batch = rendered.read_all(documents or () if several else [documents])
        else:
            batch = [rendered.read_one(documents)]
        namespace = namespace or self._shelf.namespace or (owner.metadata.namespace if owner else "")
        stored: dict[int, dict[str, Any]] = {}
        for number, each in sorted(enumerate(batch), key=lambda pair: not pair[1].foundation):
            stored[number] = await self._apply(each, owner, namespace, adopt)
        results = [stored[number] for number in range(len(batch))]
        if several:
            return results
        return {**documents, "items": results} if rendered.is_list(documents) else next(iter(results), {})

    async def get(self, api_version: str, kind: str, key: Key | str) -> dict[str, Any] | None:
        """The object, or None if there is none with the handle's labels."""
        compartment = await self._shelf.find(api_version, kind)
        if compartment.running:
            found = await compartment.cache.get(key)
        else:
            found = await self._stored(compartment, compartment.handle.scope.key(key))
        if found is None or not selectors.matches(self._shelf.labels, found.metadata.labels):
            return None
        return rendered.as_mapping(found)

    async def list(
        self, api_version: str, kind: str, *, namespace: str | None = None, labels: selectors.Labels | None = None
    ) -> builtins.list[dict[str, Any]]:
        """The handle's objects of one kind that match, in order of key."""
        api = _api(await self._shelf.find(api_version, kind))
        return [rendered.as_mapping(each) for each in await api.list(namespace=namespace, labels=labels)]

    async def delete(self, api_version: str, kind: str, key: Key | str) -> bool:
        """Deletes the object, whatever its labels. Returns False if it was already gone."""
        self._need("delete")
        return await (await self._shelf.find(api_version, kind)).cache.delete(key)

    async def prune(self, owner: Resource, *, keep: Iterable[Mapping[str, Any]] = ()) -> None:
        """Deletes the owner's children, except those in `keep`, which is what `apply` returned.

        `prune=` on a reconciler does that for you. Call this in a finalizer, for the children that the garbage
        collector cannot follow, or in a controller that is no reconciler.
        """
        self._need("delete")
        check_object("prune", owner)
        check_prunable(self._shelf)
        kept = touched.Touched()
        for each in rendered.read_all(keep):
            handle = (await self._shelf.find(each.api_version, each.kind)).handle
            if handle.scope.kind.namespaced and not each.meta.namespace:
                raise Error(f"{each.kind} {each.meta.name} in keep= has no namespace: pass what apply returned")
            kept.add(handle, handle.scope.key(Key(each.meta.namespace, each.meta.name)))
        await self._shelf.prune(owner, kept)

    def _need(self, verb: str) -> None:
        if verb not in self._shelf.verbs:
            raise Error(f'"{verb}" is not declared: add it to the verbs in mgr.documents')

    async def _apply(self, given: Rendered, owner: Resource | None, namespace: str, adopt: bool) -> dict[str, Any]:
        compartment = await self._shelf.find(given.api_version, given.kind)
        namespace = (given.meta.namespace or namespace) if compartment.kind.namespaced else ""
        annotations = {name: value for name, value in given.meta.annotations.items() if name != OWNER}
        meta = replace(
            given.meta, namespace=namespace, labels={**given.meta.labels, **self._labels}, annotations=annotations
        )
        obj, api = compartment.handle.model(metadata=meta, body=given.body), _api(compartment)
        try:
            if owner is None or owner.metadata.namespace in ("", namespace):
                if owner is not None and compartment.running and (cached := await compartment.cache.get(obj.key)):
                    _check_mark(compartment, cached, owner)
                stored = await api.apply(obj, owner=owner, adopt=adopt)
            elif given.foundation:
                stored = await api.apply(obj)
            else:
                async with self._marking:  # so that two owners cannot both find it free
                    await self._check_free(compartment, obj.key, owner, adopt)
                    stored = await api.apply(obj.with_meta(annotations={**annotations, OWNER: identity(owner)}))
        except NotFound:
            await self._shelf.discovery.kind(given.api_version, given.kind, fresh=True)  # which says so more plainly
            raise
        if given.group_kind == rendered.CRD:
            await self._until_served(stored.body)
        return rendered.as_mapping(stored)

    async def _check_free(self, compartment: Compartment, key: Key, owner: Resource, adopt: bool) -> None:
        stored = await compartment.cache.get(key) if compartment.running else None
        if stored is None and (stored := await self._stored(compartment, key)) is None:
            return
        if (controller := controller_of(stored.metadata)) is not None:
            raise _taken(compartment, stored, f"{controller.kind} {controller.name}", owner)
        _check_mark(compartment, stored, owner)
        if OWNER not in stored.metadata.annotations and not adopt:
            what = f"{compartment.handle.resource} {key}"
            raise Error(f"{what} exists already, and {owner.KIND.name} {owner.key} may not adopt it")

    async def _stored(self, compartment: Compartment, key: Key) -> Document | None:
        try:
            return await compartment.handle.read(key)
        except NotFound:
            return None

    async def _until_served(self, crd: Mapping[str, Any]) -> None:
        spec, conditions = crd["spec"], crd.get("status", {}).get("conditions") or ()
        established = any((each["type"], each["status"]) == ("Established", "True") for each in conditions)
        for version in spec.get("versions", ()):
            if version.get("served"):
                api_version = f"{spec['group']}/{version['name']}"
                await self._shelf.discovery.until_served(api_version, spec["names"]["kind"], fresh=not established)


def _api(compartment: Compartment) -> Api[Document]:
    return compartment.cache if compartment.running else Api(compartment.handle)


def _check_mark(compartment: Compartment, stored: Document, owner: Resource) -> None:
    if (holder := stored.metadata.annotations.get(OWNER)) not in (None, identity(owner)):
        raise _taken(compartment, stored, str(holder), owner)


def _taken(compartment: Compartment, stored: Document, holder: str, owner: Resource) -> Error:
    what = f"{compartment.handle.resource} {stored.key}"
    return Error(f"{what} is controlled by {holder}, so {owner.KIND.name} {owner.key} cannot have it")


def check_prunable(shelf: Shelf) -> None:
    if shelf.any_kind and not shelf.labels:
        raise Error(
            'to prune with kinds="*", give mgr.documents labels=, by which it finds its objects after a restart'
        )


def shelf_of(documents: Documents) -> Shelf:
    return documents._shelf
