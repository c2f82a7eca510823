"""Which Services get addresses from Calico's pools, and which addresses they may have. No I/O."""

import ipaddress
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from windvane.operators.calico.blocks import Address
from windvane.operators.calico.kinds import Service, keep_name
from windvane.operators.calico.pools import Pool, network_of
from windvane.operators.calico.values import digest

OWNER = "virtual:load-balancer"

_ADDRESSES = "projectcalico.org/loadBalancerIPs"
_POOLS = {4: "projectcalico.org/ipv4pools", 6: "projectcalico.org/ipv6pools"}
_ANNOTATIONS = (_ADDRESSES, *_POOLS.values())


class Request(NamedTuple):
    """What a Service asks for. Families are 4 and 6."""

    families: tuple[int, ...]
    addresses: tuple[Address, ...]
    pools: Mapping[int, Sequence[Pool]]

    def allows(self, address: Address, pools: Sequence[Pool]) -> bool:
        """Whether the Service may keep an address that it has."""
        if self.addresses:
            return address in self.addresses
        if named := self.pools.get(address.version):
            return any(pool.holds(address) for pool in named)
        around = [pool for pool in pools if pool.holds(address)]
        return not (around and all(pool.manual for pool in around))

    def missing(self, held: Sequence[Address]) -> Sequence[Address | int]:
        """The addresses that it lacks or, if any will do, their families."""
        if self.addresses:
            return [each for each in self.addresses if each not in held]
        return [family for family in self.families if all(each.version != family for each in held)]

    def ordered(self, held: Sequence[Address]) -> list[Address]:
        return sorted(held, key=lambda each: ((*self.families, 4, 6).index(each.version), int(each)))


def trim(service: Service) -> Service:
    notes = service.metadata.annotations
    return keep_name(service).with_meta(annotations={name: notes[name] for name in _ANNOTATIONS if name in notes})


def is_managed(service: Service, *, requested_only: bool) -> bool:
    spec, notes = service.spec, service.metadata.annotations
    if spec.type != "LoadBalancer" or spec.load_balancer_class not in ("", "calico"):
        return False
    asks = spec.load_balancer_class or spec.load_balancer_ip or any(notes.get(name) for name in _ANNOTATIONS)
    return bool(asks) or not requested_only


def handle_of(service: Service) -> str:
    meta = service.metadata
    return "lb-" + digest(f"{meta.name}-{meta.namespace}-{meta.uid}".lower())


def request_of(service: Service, pools: Sequence[Pool]) -> Request:
    """Raises `ValueError` for an annotation that is malformed or names no pool."""
    families = tuple(6 if each == "IPv6" else 4 for each in service.spec.ip_families) or (4,)
    listed = _listed(service, _ADDRESSES)
    named = {family: _listed(service, annotation) for family, annotation in _POOLS.items()}
    source, texts = (_ADDRESSES, listed) if listed else ("spec.loadBalancerIP", [service.spec.load_balancer_ip])
    try:
        addresses = tuple(ipaddress.ip_address(each) for each in texts if each or listed)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    if len({each.version for each in addresses}) < len(addresses):
        raise ValueError(f"{source} has more than one address of a family")
    if addresses:
        return Request(families, addresses, {})
    return Request(families, (), {family: [_pool(each, family, pools) for each in named[family]] for family in named})


def _listed(service: Service, annotation: str) -> list[str]:
    try:
        return msgspec.json.decode(service.metadata.annotations.get(annotation) or "[]", type=list[str])
    except msgspec.DecodeError:
        raise ValueError(f"{annotation} is not a JSON list of strings") from None


def _pool(name: str, family: int, pools: Sequence[Pool]) -> Pool:
    network = network_of(name)
    found = [each for each in pools if each.network and (each.name == name or each.network == network)]
    for pool in sorted(found, key=lambda each: not each.allocatable):
        if pool.network and pool.network.version == family:
            return pool
    raise ValueError(f"{_POOLS[family]} names {name!r}, which is not an IPv{family} pool")
