"""Calico's datastore in Kubernetes, as custom resources of either API group."""

import builtins
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Generic, Literal

import windvane as wv
from windvane.operators.calico import store
from windvane.operators.calico.crd_formats import V1, V3, Custom, affinity_labels, key_of, model, object_of, record_of
from windvane.operators.calico.kinds import keep_name
from windvane.operators.calico.store import Edit, K, Kind, Record, T, Watch
from windvane.operators.calico.values import items, parse, text

log = logging.getLogger(__name__)

# Upstream's role allows no `patch` in the first group.
_EVERYTHING = ("get", "list", "watch", "create", "update", "delete")
_VERBS = {
    **dict.fromkeys((store.BLOCK, store.AFFINITY, store.HANDLE, store.HOST_ENDPOINT), _EVERYTHING),
    **dict.fromkeys((store.POOL, store.RESERVATION), ("list", "watch")),
    store.IPAM_CONFIG: ("get",),
    store.CLUSTER: ("get", "list", "watch", "create", "update"),
    store.CONFIGURATION: ("get", "list", "watch", "create", "update", "status:update"),
    store.TIER: ("get", "create"),
}
_VERBS_OF = {
    V1: _VERBS | dict.fromkeys(store.POLICIES, ("get", "list", "create", "delete")),
    V3: _VERBS
    | dict.fromkeys(store.POLICIES, ("list", "watch"))
    | {
        store.POOL: ("get", "list", "watch", "update", "status:update"),
        store.TIER: ("get", "list", "watch", "create", "update", "status:update"),
    },
}
_MIGRATIONS = "migration.projectcalico.org"
_REMEMBERED = 32


class CrdStore:
    """Call `discover` before anything else."""

    def __init__(self, mgr: wv.Manager, api_group: str) -> None:
        """Declares the rights for both groups, since which one a cluster has is known only at run time."""
        self._mgr = mgr
        self._chosen = api_group and (V3 if api_group.lower() == V3 else V1)
        self._version = V1
        self._once = wv.LogOnce(log)
        self._apis = {
            (version, kind): mgr.api(model(version, kind), *verbs, optional=True)
            for version, kinds in _VERBS_OF.items()
            for kind, verbs in kinds.items()
        }
        self._inline_status = mgr.api(model(V1, store.CONFIGURATION, inline_status=True), "update", optional=True)
        mgr.permit("list", group=_MIGRATIONS, resources=["datastoremigrations"])

    @property
    def flavour(self) -> Literal["v1", "v3"]:
        return "v3" if self._version == V3 else "v1"

    async def discover(self) -> None:
        if self._chosen:
            self._version = self._chosen
            return
        groups = await self._groups()
        # With both, the second is an aggregated API over the first.
        self._version = V3 if "projectcalico.org" in groups and "crd.projectcalico.org" not in groups else V1

    async def read(self, kind: Kind, name: str) -> Record:
        try:
            found = await self._api(kind).get(key_of(kind, name))
        except wv.ApiError as error:
            if kind is not store.IPAM_CONFIG or error.code != 403:  # older roles lack it
                raise
            found = None
        if found is None:
            return Record(kind, name)
        record = record_of(kind, found)
        if record.marked:
            await self._finish(kind, found)
            return Record(kind, name)
        return record

    async def list(self, kind: Kind) -> builtins.list[Record]:
        return [record_of(kind, each) for each in await self._api(kind).list()]

    async def write(self, *edits: Edit, leader_only: bool = True) -> int:
        for made, (old, new) in enumerate(edits):
            try:
                await self._write(old, new)
            except (wv.Conflict, wv.NotFound) as error:
                if isinstance(error, wv.NotFound) and not old.exists:  # what is missing is the CRD
                    raise
                return made
        return len(edits)

    def watch(self, mgr: wv.Manager, kind: Kind, summarise: Callable[[Record], T]) -> Watch[T]:
        cache = mgr.cache(
            model(self._version, kind),
            name="default" if kind in (store.CLUSTER, store.CONFIGURATION) else None,
            optional=kind is store.RESERVATION,  # older roles may only list them
            trim=keep_name if kind.ipam else None,
            page_size=100 if kind is store.BLOCK else 500,
        )
        return _Watch(cache, kind, summarise)

    async def label_affinities(self, owner: str) -> None:
        """Gives `owner`'s affinities the labels that readers have looked for since v3.31."""
        for record in await self.list(store.AFFINITY):
            labelled = affinity_labels(record.name).items() <= record.labels.items()
            wanted = record.name.startswith(f"{owner}/") and record.sound and not record.marked and not labelled
            if wanted and not await self.write(Edit(record, record)):
                raise wv.Error(f"{record} changed while it was being labelled")

    async def warn_of_migrations(self) -> None:
        if version := (await self._groups()).get(_MIGRATIONS):
            with suppress(wv.ApiError):
                if items(parse(await self._mgr.get_path(f"/apis/{version}/datastoremigrations")), "items"):
                    self._once.log(logging.WARNING, "a DatastoreMigration exists: run upstream's image to carry it out")

    async def _groups(self) -> dict[str, str]:
        groups = items(parse(await self._mgr.get_path("/apis")), "groups")
        if not groups:
            raise wv.ApiError("the API server's discovery lists no groups")
        return {text(each, "name"): text(each, "preferredVersion", "groupVersion") for each in groups}

    def _api(self, kind: Kind) -> wv.Api[Custom]:
        return self._apis[self._version, kind]

    async def _write(self, old: Record, new: Record | None) -> None:
        api, stored = self._api(old.kind), old.stored
        if not isinstance(stored, Custom):
            assert new is not None
            await api.create(object_of(self._version, new))
        elif new is not None and new.status != old.status:
            await self._set_status(api, stored, new)
        elif new is not None:
            await api.patch(stored, object_of(self._version, new))
        elif old.kind.ipam:
            marked = object_of(self._version, replace(old, spec=old.spec | {"deleted": True}))
            await self._finish(old.kind, await api.patch(stored, marked))
        else:
            await api.delete(stored, if_unchanged=True)

    async def _finish(self, kind: Kind, marked: Custom) -> None:
        with suppress(wv.Conflict):  # whoever reads it next tries again
            await self._api(kind).delete(marked, if_unchanged=True)

    async def _set_status(self, api: wv.Api[Custom], stored: Custom, new: Record) -> None:
        served = items(parse(await self._mgr.get_path(f"/apis/{self._version}")), "resources")
        if any(text(each, "name") == f"{new.kind.plural}/status" for each in served):
            await api.patch(stored, wv.replace(stored, status=new.status), subresource="status")
        else:  # as before v3.32
            whole = wv.from_json(wv.to_json(stored), model(V1, new.kind, inline_status=True))
            await self._inline_status.patch(whole, wv.replace(whole, status=new.status))


class _Watch(Generic[T]):
    def __init__(self, cache: wv.Cache[Custom], kind: Kind, summarise: Callable[[Record], T]) -> None:
        self._cache, self._kind, self._summarise = cache, kind, summarise
        self._recent: dict[tuple[str, str], T] = {}

    async def get(self, name: str) -> T | None:
        found = await self._cache.get(key_of(self._kind, name))
        return None if found is None else self._summary(found)

    async def list(self) -> builtins.list[T]:
        return [*map(self._summary, await self._cache.list())]

    def keys(self, function: Callable[[T], Iterable[K]]) -> wv.Keys[K]:
        return self._cache.keys(lambda found: function(self._summary(found)))

    def index(self, function: Callable[[T], Iterable[K]]) -> Callable[[K], Awaitable[builtins.list[T]]]:
        index = self._cache.index(lambda found: function(self._summary(found)))

        async def find(term: K) -> builtins.list[T]:
            return [*map(self._summary, await index.get(term))]

        return find

    def _summary(self, found: Custom) -> T:
        # One change is shown to every index and controller in turn.
        version = found.metadata.name, found.metadata.resource_version
        if version not in self._recent:
            if len(self._recent) == _REMEMBERED:
                del self._recent[next(iter(self._recent))]
            self._recent[version] = self._summarise(record_of(self._kind, found))
        return self._recent[version]
