"""The member's handles on its own cluster. They outlive every connection to the leader."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import windvane as wv
from windvane.kinds.core_v1 import Endpoints
from windvane.kinds.networking_v1 import ServiceCIDR
from windvane.operators.multicluster import kinds, wire
from windvane.operators.multicluster.member import addresses
from windvane.operators.multicluster.options import Config
from windvane.typing import Verb

log = logging.getLogger("windvane.multicluster")

R = TypeVar("R", bound=wv.Resource)
_WRITE: tuple[Verb, ...] = ("create", "patch", "delete")


class Home:
    def __init__(self, mgr: wv.Manager, config: Config) -> None:
        self.namespace, self.config = mgr.namespace, config
        self.namespaces = mgr.cache(kinds.Namespace, metadata_only=True, trim=_labels_only)
        self.service_exports = mgr.cache(kinds.ServiceExport, "status")
        self.services = mgr.cache(kinds.Service, *_WRITE, trim=_service)
        self.endpoints = mgr.cache(Endpoints, *_WRITE, trim=_derived_only)
        self.service_imports = mgr.cache(kinds.ServiceImport, *_WRITE)
        self.nodes = mgr.cache(kinds.Node, trim=_annotated_only)
        self.gateways = mgr.cache(kinds.Gateway, *_WRITE, namespace=mgr.namespace)
        self.service_cidrs = mgr.api(ServiceCIDR, "get", name="kubernetes", optional=True)
        self.cluster_infos = mgr.cache(kinds.ClusterInfoImport, *_WRITE, namespace=mgr.namespace)
        self.identities = mgr.cache(kinds.LabelIdentity, *_WRITE)
        self.pods = mgr.cache(kinds.Pod, metadata_only=True, trim=_labels_only) if config.stretched else None
        # Antrea installs these two, perhaps after us.
        self.policies = mgr.cache(kinds.ClusterNetworkPolicy, *_WRITE, optional=True)
        self.tiers = mgr.cache(kinds.Tier, "get", metadata_only=True, optional=True)
        self.reported: dict[str, tuple[str, str]] = {}  # for each failing policy, its import's uid and the last Event

    async def sweep(self) -> None:
        """Deletes all that belonging to a ClusterSet has brought. One kind that fails does not spare the rest."""

        async def our_service(service: kinds.Service) -> bool:
            return imported(service) and not await self.holds_foreign_endpoints(service.key)

        async def marked(obj: wv.Resource) -> bool:
            return imported(obj)

        chosen: list[tuple[wv.Cache[Any], Callable[[Any], Awaitable[bool]] | None]] = [
            (self.services, our_service),
            (self.endpoints, marked),
            (self.policies, marked),
            (self.service_imports, None),
            (self.identities, None),
            (self.cluster_infos, None),
            (self.gateways, None),
        ]
        faults = []
        for cache, ours in chosen:
            try:
                for obj in await cache.list():
                    if not obj.deleting and (ours is None or await ours(obj)):
                        log.info("there is no ClusterSet: deleting %s %s", obj.KIND.name, obj.key)
                        await cache.delete(obj)
            except wv.ApiError as error:
                faults.append(error)
        if faults:
            raise faults[0]

    async def holds_foreign_endpoints(self, key: wv.Key) -> bool:
        """Deleting a Service makes the API server delete the Endpoints of its name, whoever made them."""
        endpoints = await self.endpoints.get(key)
        return endpoints is not None and not imported(endpoints)


def imported(obj: wv.Resource) -> bool:
    """Whether a Service, Endpoints or policy is one that we derived."""
    marker = wire.IMPORTED_POLICY if isinstance(obj, kinds.ClusterNetworkPolicy) else wire.IMPORTED_SERVICE
    return obj.metadata.annotations.get(marker) == "true" and obj.key.name.startswith(wire.DERIVED)


async def keep(cache: wv.Cache[R], wanted: R, *fields: str) -> None:
    """Creates `wanted`, or gives the stored object those of its fields. If it is marked, the stored one must be too."""

    def merge(stored: R, wanted: R) -> R:
        if imported(wanted) and not imported(stored):  # it was made after the caller looked
            raise wv.Error(f"{stored.KIND.name} {stored.key} is somebody else's")
        if stored.deleting:
            return stored  # we run again when it has gone
        return wv.replace(stored, **{name: getattr(wanted, name) for name in fields})

    await cache.ensure(wanted, merge)


async def remove(cache: wv.Cache[R], obj: R | None) -> None:
    if obj is not None and not obj.deleting:
        await cache.delete(obj)


def _keeping(obj: R, *annotations: str) -> R:
    kept = {name: value for name, value in obj.metadata.annotations.items() if name in annotations}
    return obj.with_meta(annotations=kept, labels={}, owner_references=())


def _labels_only(obj: R) -> R:
    meta = obj.metadata
    kept = wv.Meta(
        resource_version=meta.resource_version,
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        labels=meta.labels,
        deletion_timestamp=meta.deletion_timestamp,
    )
    return wv.replace(obj, metadata=kept)


def _service(service: kinds.Service) -> kinds.Service:
    return _keeping(service, wire.IMPORTED_SERVICE)


def _derived_only(endpoints: Endpoints) -> Endpoints:
    endpoints = _keeping(endpoints, wire.IMPORTED_SERVICE)
    return endpoints if imported(endpoints) else wv.replace(endpoints, subsets=())


def _annotated_only(node: kinds.Node) -> kinds.Node:
    node = _keeping(node, addresses.GATEWAY, addresses.GATEWAY_IP)
    return node if addresses.GATEWAY in node.metadata.annotations else wv.replace(node, status=kinds.NodeStatus())
