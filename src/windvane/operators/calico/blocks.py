"""Calico's IPAM blocks and handles, and what freeing an address does to them. No I/O."""

import ipaddress
from collections import Counter
from collections.abc import Iterable

from windvane.operators.calico.values import Json, items, now, parse, section, text

IPAM = "/calico/ipam/v2"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_WINDOWS_RESERVED = "windows-reserved-ipam-handle"
_MAX_HOST_BITS = 20  # a block lists each of its addresses, so a larger one would not fit in an etcd value


def candidate_keys(address: Address) -> list[str]:
    """The keys that the block holding `address` could have, smallest block first."""
    return [
        f"{IPAM}/assignment/ipv{address.version}/block/"
        f"{type(address)(int(address) >> bits << bits)}-{address.max_prefixlen - bits}"
        for bits in range(_MAX_HOST_BITS + 1)
    ]


class Block:
    """A block's parsed JSON, edited in place so that fields we do not know are kept."""

    def __init__(self, value: bytes | None) -> None:
        """Raises `ValueError` unless `value` is a consistent block."""
        document = parse(value)
        if document is None:
            raise ValueError("it is not a JSON object")
        self.document = document
        self.cidr = text(document, "cidr")
        self.network: Network = ipaddress.ip_network(self.cidr, strict=False)
        self._allocations, self._attributes = items(document, "allocations"), items(document, "attributes")
        count = len(self._attributes)
        if len(self._allocations) != self.network.num_addresses:
            raise ValueError("it does not have one allocation for each address")
        if not all(each is None or (type(each) is int and 0 <= each < count) for each in self._allocations):
            raise ValueError("an allocation points at no attribute")
        if not isinstance(document.get("sequenceNumber") or 0, int):
            raise ValueError("its sequenceNumber is not an integer")

    @property
    def affinity(self) -> str:
        return text(self.document, "affinity")

    @property
    def empty(self) -> bool:
        used = (self._attributes[each] for each in self._allocations if each is not None)
        return all(_handle(attribute).lower() == _WINDOWS_RESERVED for attribute in used)

    def held(self, addresses: Iterable[Address], node: str) -> list[int]:
        """The ordinals of those `addresses` that are allocated, and not to another node."""
        ordinals = {int(each) - int(self.network.network_address) for each in addresses if each in self.network}
        return [
            ordinal
            for ordinal in sorted(ordinals)
            if (index := self._allocations[ordinal]) is not None
            and not section(self._attributes[index]).get("releasedAt")
            and text(self._attributes[index], "secondary", "node") in ("", node)
        ]

    def release(self, ordinals: Iterable[int], *, cool_down: bool) -> Counter[str]:
        """Frees `ordinals`, and returns how many of them each handle had."""
        handles: Counter[str] = Counter()
        sequence = self._advance()
        sequences, free = section(self.document, "sequenceNumberForAllocation"), items(self.document, "unallocated")
        released = len(self._attributes)
        self._attributes.append({"releasedAt": now()})
        for ordinal in ordinals:
            if handle := _handle(self._attributes[self._allocations[ordinal]]):
                handles[handle] += 1
            if cool_down:
                self._allocations[ordinal], sequences[str(ordinal)] = released, sequence
            else:
                self._allocations[ordinal] = None
                free.append(ordinal)
                sequences.pop(str(ordinal), None)
        kept = sorted({index for index in self._allocations if index is not None})
        renumbered = {old: new for new, old in enumerate(kept)}
        self._attributes = [self._attributes[index] for index in kept]
        self._allocations = [renumbered.get(index) for index in self._allocations]
        self.document.update(
            allocations=self._allocations,
            unallocated=free,
            attributes=self._attributes,
            sequenceNumberForAllocation=sequences,
        )
        return handles

    def disown(self) -> None:
        self._advance()
        self.document["affinity"] = None
        self.document.pop("affinity_claim_time", None)

    def _advance(self) -> int:
        sequence: int = (self.document.get("sequenceNumber") or 0) + 1
        self.document["sequenceNumber"] = sequence
        return sequence


def decrement(handle: Json, cidr: str, count: int) -> Json | None:
    """`handle` with `count` fewer addresses in the block `cidr`, or `None` if it then has none anywhere."""
    counts = dict(section(handle, "block"))
    had = counts.get(cidr)
    if not isinstance(had, int):
        return handle
    if had > count:
        counts[cidr] = had - count
    else:
        del counts[cidr]
    return handle | {"block": counts} if counts else None


def _handle(attribute: object) -> str:
    # Some Windows hosts stored a carriage return and more after the handle's name.
    return text(attribute, "handle_id").partition("\r")[0]
