"""Calico's nodes. In etcd they are values of their own; in Kubernetes each is a view of the Node of its name."""

import ipaddress
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

import windvane as wv
from windvane.operators.calico.kinds import AddressedNode, keep_labels
from windvane.operators.calico.pools import network_of
from windvane.operators.calico.store import NODE, Record, Store
from windvane.operators.calico.values import items, parse, strings, text

_PREFIX = "projectcalico.org/"
# Each address as an annotation of the Node, and as a path in etcd's spec.
_ADDRESSES = {
    "IPv4Address": ("bgp", "ipv4Address"),
    "IPv6Address": ("bgp", "ipv6Address"),
    "IPv4IPIPTunnelAddr": ("bgp", "ipv4IPIPTunnelAddr"),
    "IPv4VXLANTunnelAddr": ("ipv4VXLANTunnelAddr",),
    "IPv6VXLANTunnelAddr": ("ipv6VXLANTunnelAddr",),
    "IPv4WireguardInterfaceAddr": ("wireguard", "interfaceIPv4Address"),
    "IPv6WireguardInterfaceAddr": ("wireguard", "interfaceIPv6Address"),
}


class Host(NamedTuple):
    name: str
    kubernetes: str  # the name of its Node, or "" if it is not Kubernetes's
    labels: Mapping[str, str]
    addresses: tuple[str, ...]
    interfaces: tuple[tuple[str, tuple[str, ...]], ...]
    sound: bool = True


class Standing(NamedTuple):
    """What has become of the node that an address or a block belongs to."""

    gone: bool
    kubernetes: str = ""  # "" if the name of its Node is not known
    labels: Mapping[str, str] | None = None  # Calico's, if it has the node
    migrating: bool = False  # its pods are still on flannel


class Hosts:
    def __init__(self, mgr: wv.Manager, store: Store, *, use_pod_cidr: bool) -> None:
        self._store, self._use_pod_cidr = store, use_pod_cidr
        self.nodes = mgr.cache(AddressedNode, "get", trim=_trim, page_size=100)
        self._stored = store.watch(mgr, NODE, _from_etcd) if store.flavour == "etcd" else None

    def keys(self) -> wv.Keys[str]:
        if self._stored is None:
            return self.nodes.keys(lambda node: [node.metadata.name])
        return self._stored.keys(lambda host: [host.name])

    async def get(self, name: str) -> Host | None:
        if self._stored is not None:
            return await self._stored.get(name)
        node = await self.nodes.get(name)
        return _from_kubernetes(node, self._use_pod_cidr) if node else None

    async def standing(self, name: str, *, live: bool = False) -> Standing | None:
        """`None` for a node that is not Kubernetes's, or whose value is corrupt."""
        nodes = self.nodes.live if live else self.nodes
        if self._stored is None:
            node = await nodes.get(name)
            host = _from_kubernetes(node, self._use_pod_cidr) if node else None
        else:
            if live:
                record = await self._store.read(NODE, name)
                host = _from_etcd(record) if record.exists else None
            else:
                host = await self._stored.get(name)
            if host is not None and not host.kubernetes:
                return None
            # Without a Calico node, a Node of its name is reason enough for patience.
            node = await nodes.get(host.kubernetes if host else name)
        network = node.metadata.labels.get(f"{_PREFIX}node-network-during-migration", "calico") if node else "calico"
        return Standing(
            node is None, host.kubernetes if host else "", host.labels if host else None, network != "calico"
        )


def kubernetes_name(spec: object) -> str:
    references = (each for each in items(spec, "orchRefs") if text(each, "orchestrator") == "k8s")
    return text(next(references, None), "nodeName")


def _trim(node: AddressedNode) -> AddressedNode:
    ours = {name: value for name, value in node.metadata.annotations.items() if name.startswith(_PREFIX)}
    return keep_labels(node).with_meta(annotations=ours)


def _from_etcd(record: Record) -> Host:
    spec = record.spec
    addresses = [text(spec, *path) for path in _ADDRESSES.values()]
    addresses += [text(each, "address") for each in items(spec, "addresses") if text(each, "type") == "InternalIP"]
    host = _host(record.name, kubernetes_name(spec), strings(record.labels), addresses, spec.get("interfaces"))
    return host._replace(sound=record.sound)


def _from_kubernetes(node: AddressedNode, use_pod_cidr: bool) -> Host:
    notes = {name.removeprefix(_PREFIX): value for name, value in node.metadata.annotations.items()}
    if use_pod_cidr and (pods := network_of(node.spec.pod_cidr)) and pods.version == 4 and pods.num_addresses > 1:
        notes["IPv4IPIPTunnelAddr"] = str(pods[1])
        if notes.get("WireguardPublicKey"):
            notes["IPv4WireguardInterfaceAddr"] = str(pods[1])
    addresses = [notes.get(name, "") for name in _ADDRESSES]
    addresses += [each.address for each in node.status.addresses if each.type == "InternalIP"]
    labels = strings(parse(notes.get("labels", "").encode())) | dict(node.metadata.labels)
    try:
        interfaces = msgspec.json.decode(notes.get("Interfaces") or "[]")
    except (msgspec.DecodeError, RecursionError):
        interfaces = None
    return _host(node.metadata.name, node.metadata.name, labels, addresses, interfaces)


def _host(name: str, kubernetes: str, labels: Mapping[str, str], addresses: list[str], listed: object) -> Host:
    named = [each for each in listed if text(each, "name")] if isinstance(listed, list) else []
    interfaces = tuple((text(each, "name"), _parsed(items(each, "addresses"))) for each in named)
    everything = _parsed([*addresses, *(address for _, held in interfaces for address in held)])
    return Host(name, kubernetes, labels, everything, interfaces)


def _parsed(values: Iterable[object]) -> tuple[str, ...]:
    found: dict[str, None] = {}
    for value in filter(None, values):
        try:
            found[str(ipaddress.ip_address(str(value).partition("/")[0]))] = None
        except ValueError:
            continue
    return tuple(found)
