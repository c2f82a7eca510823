"""Which addresses a Node offers as a gateway, and a Service as its backends. No I/O."""

import ipaddress
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import windvane as wv
from windvane.kinds.core_v1 import EndpointAddress, EndpointPort, Endpoints, EndpointSubset
from windvane.operators.multicluster import wire
from windvane.operators.multicluster.kinds import EndpointSlice, Gateway, Node, Service

GATEWAY = "multicluster.antrea.io/gateway"
GATEWAY_IP = "multicluster.antrea.io/gateway-ip"


class Group(NamedTuple):
    """Ready addresses that serve the same ports."""

    ips: Sequence[str]
    ports: Sequence[EndpointPort]


class Offer(NamedTuple):
    """The condition `Valid`, and what to export if that is true."""

    reason: str
    message: str
    subsets: tuple[EndpointSubset, ...] = ()


def version(text: str) -> int | None:
    """4 or 6, if it is an IP address."""
    try:
        return None if "%" in text else ipaddress.ip_address(text).version
    except ValueError:
        return None


def candidate(node: Node, address_type: str) -> Gateway | None:
    """The Gateway that this Node would be."""

    def last(wanted: str) -> str:
        found = [each.address for each in node.status.addresses if each.type == wanted and version(each.address)]
        return ([each for each in found if version(each) == 4] or found or [""])[-1]

    annotations = node.metadata.annotations
    ready = any((each.type, each.status) == ("Ready", "True") for each in node.status.conditions)
    internal, outer = last("InternalIP"), annotations.get(GATEWAY_IP, last(address_type))
    if not (GATEWAY in annotations and ready and internal and version(outer)):
        return None
    return Gateway(metadata=wv.Meta(name=node.key.name), gateway_ip=outer, internal_ip=internal)


def from_slices(slices: Iterable[EndpointSlice]) -> list[Group]:
    return [
        Group([ip for backend in each.endpoints if backend.conditions.ready for ip in backend.addresses], each.ports)
        for each in slices
        if each.address_type == "IPv4"
    ]


def from_endpoints(endpoints: Endpoints | None) -> list[Group]:
    return [
        Group([address.ip for address in each.addresses], each.ports)
        for each in (endpoints.subsets if endpoints else ())
    ]


def offer(service: Service | None, groups: Sequence[Group], *, pod_ips: bool) -> Offer:
    if service is None:
        return Offer("ServiceNotFound", "Service does not exist")
    spec = service.spec
    if spec.type == "ExternalName":
        return Offer("ServiceTypeNotSupported", "Service of ExternalName type is not supported")
    if wire.IMPORTED_SERVICE in service.metadata.annotations:
        return Offer("ImportedService", "The Service is imported, not allowed to export")
    if not any(version(ip) == 4 for group in groups for ip in group.ips):
        return Offer("ServiceWithoutEndpoints", "Service has no Endpoints")
    if not pod_ips:
        own = [ip for ip in spec.cluster_ips or [spec.cluster_ip] if version(ip) == 4]
        if not own:
            return Offer("ServiceNoClusterIP", "Service does not have a valid ClusterIP")
        groups = [Group(own, [EndpointPort(name=p.name, port=p.port, protocol=p.protocol) for p in spec.ports])]
    return Offer("Succeed", "The Service is exported successfully", _subsets(groups))


def _subsets(groups: Iterable[Group]) -> tuple[EndpointSubset, ...]:
    """A subset a group, with no address twice for one port: a backend that moves is in two slices for a while."""
    subsets: list[EndpointSubset] = []
    seen: set[tuple[str, EndpointPort | None]] = set()
    for group in groups:
        ports = [wv.replace(p, name=p.name or None, protocol=p.protocol or "TCP") for p in group.ports if p.port]
        slots: Sequence[EndpointPort | None] = ports if ports else [None]
        by_ports: dict[tuple[EndpointPort | None, ...], list[EndpointAddress]] = {}
        for ip in sorted({ip for ip in group.ips if version(ip) == 4}, key=ipaddress.IPv4Address):
            if new := tuple(port for port in slots if (ip, port) not in seen):
                seen.update((ip, port) for port in new)
                by_ports.setdefault(new, []).append(EndpointAddress(ip=ip))
        subsets += [
            EndpointSubset(addresses=tuple(found), ports=tuple(filter(None, new))) for new, found in by_ports.items()
        ]
    return tuple(subsets)
