"""From the imports of a Service to its derived Service, its Endpoints and its ServiceImport."""

import windvane as wv
from windvane.kinds.core_v1 import Endpoints, EndpointSubset, ServicePort
from windvane.operators.multicluster import kinds, wire
from windvane.operators.multicluster.member.area import Area
from windvane.operators.multicluster.member.home import Home, imported, keep, remove
from windvane.operators.multicluster.payloads import ServiceImportSpec

_LONGEST_NAME = 63


def declare(mgr: wv.Manager, home: Home, area: Area) -> None:
    by_service = area.imports.index(_subjects)

    @mgr.controller(
        area.imports.keys(_subjects),
        home.services.keys(_origins),
        home.endpoints.keys(_origins),
        home.service_imports.keys(),
    )
    async def import_service(key: wv.Key) -> None:
        found = [each.spec for each in await by_service.get(key)]
        spec = next((each.service_import.spec for each in found if each.service_import), None)
        backends = next((each.endpoints for each in found if each.endpoints), None)
        derived = wv.Key(key.namespace, wire.DERIVED + key.name)
        service, endpoints = await home.services.get(derived), await home.endpoints.get(derived)
        record = await home.service_imports.get(key)
        if service is not None and not imported(service):
            # What is left of ours would send the user's traffic to other clusters, and theirs to the user's Service.
            await remove(home.service_imports, record)
            await remove(home.endpoints, endpoints if endpoints and imported(endpoints) else None)
            if found:
                raise wv.Terminal(f"{key} is not imported: the Service {derived} is somebody else's")
            return
        if spec is None:
            await remove(home.service_imports, record)
        if await home.holds_foreign_endpoints(derived):
            if found or service is not None:
                raise wv.Terminal(f"{key} is left as it is: the Endpoints {derived} are somebody else's")
            return
        if backends is None:
            await remove(home.endpoints, endpoints)
        if spec is None:
            await remove(home.services, service)
        if not found:
            return
        if len(derived.name) > _LONGEST_NAME:
            raise wv.Terminal(f"{key} is not imported: {derived.name} is over {_LONGEST_NAME} characters")
        namespace = await home.namespaces.get(key.namespace)
        if namespace is None or namespace.deleting:
            raise wv.Waiting("NamespaceMissing", f"the import of {key} waits for its namespace")
        meta = wv.Meta(namespace=key.namespace, name=derived.name, annotations={wire.IMPORTED_SERVICE: "true"})
        if spec is not None:
            ip = (await derive(service, meta, spec)).spec.cluster_ip
            wanted = kinds.ServiceImport(
                metadata=wv.Meta(namespace=key.namespace, name=key.name), spec=wv.replace(spec, ips=(ip,))
            )
            await keep(home.service_imports, wanted, "spec")
        if backends is not None:
            subsets = tuple(map(_defaulted, backends.subsets))
            await keep(home.endpoints, Endpoints(metadata=meta, subsets=subsets), "subsets")

    async def derive(current: kinds.Service | None, meta: wv.Meta, spec: ServiceImportSpec) -> kinds.Service:
        plain = wire.plain_ports(spec.ports)
        ports = tuple(ServicePort(name=each.name or None, port=each.port, protocol=each.protocol) for each in plain)
        if current is None:
            wanted = kinds.ServiceSpec(type="ClusterIP", ports=ports)
            return await home.services.create(kinds.Service(metadata=meta, spec=wanted))
        if (current.spec.type, wire.plain_ports(current.spec.ports), current.spec.selector) == ("ClusterIP", plain, {}):
            return current
        # The ports go whole, so that no targetPort or nodePort of the old ones stays behind.
        change = {"type": "ClusterIP", "ports": ports, "selector": None, "externalName": None}
        version = {"resourceVersion": current.metadata.resource_version}
        return await home.services.patch(current, {"metadata": version, "spec": change})


def _subjects(found: kinds.ResourceImport) -> list[wv.Key]:
    spec = found.spec
    usable = spec.kind in (wire.SERVICE_IMPORT, wire.ENDPOINTS) and spec.namespace and spec.name
    return [wv.Key(spec.namespace, spec.name)] if usable else []


def _origins(obj: wv.Resource) -> list[wv.Key]:
    return [wv.Key(obj.key.namespace, obj.key.name.removeprefix(wire.DERIVED))] if imported(obj) else []


def _defaulted(subset: EndpointSubset) -> EndpointSubset:
    """As the API server will store it."""
    ports = tuple(wv.replace(each, name=each.name or None, protocol=each.protocol or "TCP") for each in subset.ports)
    return wv.replace(subset, ports=ports)
