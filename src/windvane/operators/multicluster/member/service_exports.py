"""From each ServiceExport to its two ResourceExports, and back to its conditions."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import windvane as wv
from windvane.kinds.core_v1 import Endpoints
from windvane.operators.multicluster import kinds, wire
from windvane.operators.multicluster.member import addresses
from windvane.operators.multicluster.member.area import Area, Collision
from windvane.operators.multicluster.member.home import Home
from windvane.operators.multicluster.payloads import Subsets

Backends = Callable[[wv.Key], Awaitable[list[addresses.Group]]]

_SERVICE_NAME = "kubernetes.io/service-name"


def backends(mgr: wv.Manager, *, sliced: bool) -> Backends:
    """Declares a cache of EndpointSlices or of Endpoints, and returns a tracked reader of a Service's backends."""
    if sliced:
        slices = mgr.cache(kinds.EndpointSlice, labels=_SERVICE_NAME, trim=_without_annotations)
        by_service = slices.index(lambda each: [wv.Key(each.key.namespace, each.metadata.labels[_SERVICE_NAME])])

        async def from_slices(key: wv.Key) -> list[addresses.Group]:
            return addresses.from_slices(await by_service.get(key))

        return from_slices
    endpoints = mgr.cache(Endpoints)

    async def from_endpoints(key: wv.Key) -> list[addresses.Group]:
        return addresses.from_endpoints(await endpoints.get(key))

    return from_endpoints


def _without_annotations(found: kinds.EndpointSlice) -> kinds.EndpointSlice:
    return found.with_meta(annotations={}, owner_references=())


def declare(mgr: wv.Manager, home: Home, area: Area, backends_of: Backends) -> None:
    def exported(export: kinds.ResourceExport) -> list[wv.Key]:
        spec = export.spec
        ours = spec.cluster_id == area.cluster and spec.kind in (wire.SERVICE, wire.ENDPOINTS)
        return [wv.Key(spec.namespace, spec.name)] if ours else []

    @mgr.controller(home.service_exports.keys(), area.exports.keys(exported))
    async def export_service(key: wv.Key) -> None:
        first = kinds.ExportSpec(cluster_id=area.cluster, namespace=key.namespace, name=key.name, kind=wire.SERVICE)
        second = wv.replace(first, kind=wire.ENDPOINTS)
        request = await home.service_exports.get(key)
        if request is not None and not request.deleting:
            service = await home.services.get(key)
            offer = addresses.offer(service, await backends_of(key), pod_ips=home.config.pod_ips)
            if service is not None and offer.subsets:
                ports = kinds.ExportedService(service_spec=kinds.ServicePorts(ports=service.spec.ports))
                first, second = (
                    wv.replace(first, service=ports),
                    wv.replace(second, endpoints=Subsets(subsets=offer.subsets)),
                )
                await publish(request, offer, first, second)
                return
            await report(request, offer)
        await area.withdraw(second)
        await area.withdraw(first)

    async def publish(
        request: kinds.ServiceExport, offer: addresses.Offer, service: kinds.ExportSpec, endpoints: kinds.ExportSpec
    ) -> None:
        try:
            stored = await area.publish(service)
            if stored is None or await area.publish(endpoints) is None:
                return
        except Collision as collision:
            await report(request, offer, ("NameConflict", str(collision)))
            raise
        failure = wv.find_condition(stored.status.conditions, "Failure")
        await report(request, offer, None if failure is None else ("PortConflict", failure.message))

    async def report(
        request: kinds.ServiceExport, offer: addresses.Offer, conflict: tuple[str, str] | None = None
    ) -> None:
        valid = wv.Condition(
            type="Valid", status="True" if offer.subsets else "False", reason=offer.reason, message=offer.message
        )
        conditions = valid.set_in(request.status.conditions)
        if conflict is None:
            conditions = tuple(each for each in conditions if each.type != "Conflict")
        else:
            reason, message = conflict
            conditions = wv.Condition(type="Conflict", status="True", reason=reason, message=message).set_in(conditions)
        with suppress(wv.NotFound):
            await home.service_exports.set_status(request, kinds.ServiceExportStatus(conditions=conditions))
