"""IP pools and reservations. No I/O."""

import ipaddress
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from windvane.operators.calico.blocks import MAX_HOST_BITS, Address, Network
from windvane.operators.calico.store import Record
from windvane.operators.calico.values import items, text


class Pool(NamedTuple):
    name: str
    network: Network | None  # None if the pool is corrupt
    block_size: int = 0
    for_balancers: bool = False
    manual: bool = False
    allocatable: bool = False
    deleting: bool = False
    node_selector: str = ""
    namespace_selector: str = ""

    @classmethod
    def of(cls, record: Record) -> "Pool":
        spec, network = record.spec, network_of(record.spec.get("cidr"))
        size = spec.get("blockSize") or (network and network.max_prefixlen - 6)
        if network is None or type(size) is not int or not 0 <= network.max_prefixlen - size <= MAX_HOST_BITS:
            return cls(record.name, None)
        conditions = {(text(each, "type"), text(each, "status")) for each in items(record.status, "conditions")}
        return cls(
            record.name,
            network,
            block_size=max(size, network.prefixlen),
            for_balancers="LoadBalancer" in items(spec, "allowedUses"),
            manual=text(spec, "assignmentMode") == "Manual",
            allocatable=not (spec.get("disabled") or record.deleting or ("Allocatable", "False") in conditions),
            deleting=record.deleting,
            node_selector=text(spec, "nodeSelector"),
            namespace_selector=text(spec, "namespaceSelector"),
        )

    def holds(self, address: Address) -> bool:
        return self.network is not None and address in self.network

    def covers(self, block: Network) -> bool:
        return self.holds(block.network_address) and self.holds(block.broadcast_address)


def pool_of(block: Network, pools: Iterable[Pool]) -> Pool | None:
    """Of overlapping pools, the one in use."""
    covering = [pool for pool in pools if not pool.deleting and pool.covers(block)]
    return min(covering, key=lambda pool: (not pool.allocatable, pool.name), default=None)


def network_of(value: object) -> Network | None:
    """The network of a CIDR or of a bare address, or `None` for anything else."""
    try:
        return ipaddress.ip_network(value.strip(), strict=False) if isinstance(value, str) else None
    except ValueError:
        return None


def reserved_by(reservations: Iterable[Record]) -> list[Network]:
    found = (network_of(each) for record in reservations for each in items(record.spec, "reservedCIDRs"))
    return [network for network in found if network is not None]


def count_inside(pool: Network, networks: Iterable[Network]) -> int:
    return sum(last - first + 1 for first, last in _spans(pool, networks))


def unclaimed(pool: Network, size: int, taken: Iterable[Network], reserved: Iterable[Network]) -> Iterator[Network]:
    """The pool's blocks that overlap none of `taken` and are not wholly reserved. It steps over those, however many."""
    step = 1 << (pool.max_prefixlen - size)
    barred = [(first // step, last // step) for first, last in _spans(pool, taken)]
    barred += [(-(-first // step), (last + 1) // step - 1) for first, last in _spans(pool, reserved)]
    at, end = int(pool.network_address) // step, int(pool.broadcast_address) // step + 1
    for first, last in [*sorted(barred), (end, end)]:
        for number in range(at, min(first, end)):
            yield type(pool)((number * step, size))
        at = max(at, first, last + 1)


def _spans(pool: Network, networks: Iterable[Network]) -> list[tuple[int, int]]:
    """The first and last address of each stretch of `pool` that `networks` cover."""
    low, high = int(pool.network_address), int(pool.broadcast_address)
    ends = ((each.network_address, each.broadcast_address) for each in networks if each.version == pool.version)
    spans: list[tuple[int, int]] = []
    for first, last in sorted((max(int(first), low), min(int(last), high)) for first, last in ends):
        if first > last:
            continue
        if spans and first <= spans[-1][1] + 1:
            spans[-1] = spans[-1][0], max(spans[-1][1], last)
        else:
            spans.append((first, last))
    return spans
