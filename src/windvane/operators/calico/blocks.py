"""Calico's IPAM blocks and handles, and what assigning and freeing an address do to them. No I/O."""

import ipaddress
import math
import sys
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from windvane.operators.calico.store import Corrupt, Edit, Record
from windvane.operators.calico.values import Json, items, now, section, text

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

MAX_HOST_BITS = 20  # a block lists each of its addresses, so a larger one could not be stored

_WINDOWS_RESERVED = "windows-reserved-ipam-handle"
_TUNNELS = frozenset(f"{each}TunnelAddress" for each in ("ipip", "vxlan", "vxlanV6", "wireguard", "wireguardV6"))


class Allocation(NamedTuple):
    """One use of one address. The next use of it differs in `handle` or `sequence`."""

    cidr: str
    ordinal: int
    handle: str
    sequence: int
    node: str
    namespace: str
    pod: str
    type: str
    machine: str  # KubeVirt's
    service: str

    @property
    def address(self) -> Address:
        return ipaddress.ip_address(self.cidr.partition("/")[0]) + self.ordinal

    @property
    def reserved(self) -> bool:
        return self.handle.lower() == _WINDOWS_RESERVED

    @property
    def tunnel(self) -> bool:
        return self.type in _TUNNELS


class Block:
    """A copy of a block's spec, edited so that fields we do not know are kept."""

    def __init__(self, record: Record) -> None:
        """Raises `Corrupt` unless the block as a whole makes sense. An entry that does not is never freed."""
        self._record, self._spec = record, dict(record.spec)
        self.cidr = record.name
        self.sequence = record.spec.get("sequenceNumber") or 0
        self._indexes, self._attributes = [*items(self._spec, "allocations")], [*items(self._spec, "attributes")]
        self._free = [*items(self._spec, "unallocated")]
        self._sequences = dict(section(self._spec, "sequenceNumberForAllocation"))
        try:
            self.network: Network = ipaddress.ip_network(self.cidr)
            if not record.sound or self.network != ipaddress.ip_network(text(self._spec, "cidr"), strict=False):
                raise ValueError("it is not the block that its name says")
            if len(self._indexes) != self.network.num_addresses:
                raise ValueError("it does not have one allocation for each address")
            if type(self.sequence) is not int:
                raise ValueError("its sequenceNumber is not an integer")
        except ValueError as error:
            raise Corrupt(f"{record} is corrupt: {error if record.spec else 'it is not a JSON object'}") from None

    @property
    def affinity(self) -> str:
        return text(self._spec, "affinity")

    @property
    def allocations(self) -> list[Allocation]:
        """Without the addresses that are cooling down. A few may lack a handle."""
        return [self._allocation(at, each) for at, each in self._entries() if each and not each.get("releasedAt")]

    @property
    def damaged(self) -> bool:
        return any(each is None for _, each in self._entries())

    @property
    def idle(self) -> bool:
        return not self._entries()

    @property
    def empty(self) -> bool:
        return all(_handle(each).lower() == _WINDOWS_RESERVED for _, each in self._entries())

    @property
    def abandoned(self) -> bool:
        return not self.affinity and self.empty

    @property
    def free(self) -> list[int]:
        """The ordinals to assign, the longest free first."""
        listed = (each for each in self._free if type(each) is int and 0 <= each < len(self._indexes))
        return [each for each in listed if self._indexes[each] is None]

    @property
    def first_release(self) -> float:
        """When the address that has been cooling down longest was released. Infinite if none is."""
        return min((_released(each) for _, each in self._entries()), default=math.inf)

    def is_free(self, ordinal: int) -> bool:
        return ordinal in self.free

    def count(self, handle: str) -> int:
        return sum(_handle(each) == handle for _, each in self._entries())

    def release(self, allocations: Iterable[Allocation], cooldown: int) -> Counter[str]:
        """Returns how many of them each handle had."""
        self.thaw(cooldown)
        handles: Counter[str] = Counter()
        cooling = self._add({"releasedAt": now()}) if cooldown else None
        for each in allocations:
            if each.handle:
                handles[each.handle] += 1
            if cooling is None:
                self._vacate(each.ordinal)
            else:
                self._indexes[each.ordinal], self._sequences[str(each.ordinal)] = cooling, self.sequence + 1
        return handles

    def thaw(self, cooldown: int) -> bool:
        """Frees the addresses that have cooled down. True if there were any."""
        cooled = [at for at, each in self._entries() if _released(each) + cooldown <= time.time()]
        for ordinal in cooled:
            self._vacate(ordinal)
        return bool(cooled)

    def assign(self, ordinal: int, handle: str, about: Json) -> None:
        self._indexes[ordinal] = self._add({"handle_id": handle, "secondary": about})
        self._sequences[str(ordinal)] = self.sequence
        self._free = [each for each in self._free if each != ordinal]

    def disown(self) -> None:
        self._spec["affinity"] = None
        self._spec.pop("affinity_claim_time", None)

    def edit(self) -> Edit:
        """The write that stores the changes, or deletes a block that they have left empty and nobody's."""
        if self.abandoned:
            return self._record.deleted()
        kept = sorted({index for index in self._indexes if self._points(index)})
        renumbered = {old: new for new, old in enumerate(kept)}
        changes = {
            "allocations": [renumbered[index] if self._points(index) else index for index in self._indexes],
            "unallocated": self._free,
            "attributes": [self._attributes[index] for index in kept],
            "sequenceNumber": self.sequence + 1,
            "sequenceNumberForAllocation": self._sequences,
        }
        return self._record.with_spec(self._spec | changes)

    def _points(self, index: object) -> bool:
        return type(index) is int and 0 <= index < len(self._attributes)

    def _entries(self) -> list[tuple[int, Json | None]]:
        """Each ordinal that is not free, with its attribute if it has a sound one."""
        free = set(self.free)
        used = ((at, index) for at, index in enumerate(self._indexes) if at not in free)
        found = ((at, self._attributes[index] if self._points(index) else None) for at, index in used)
        return [(at, attribute if isinstance(attribute, dict) else None) for at, attribute in found]

    def _allocation(self, ordinal: int, attribute: Json) -> Allocation:
        about, sequence = section(attribute, "secondary"), self._sequences.get(str(ordinal))
        node, namespace, pod, sort, machine, service = (
            value if isinstance(value := about.get(name), str) else ""
            for name in ("node", "namespace", "pod", "type", "vmi-name", "service")
        )
        sequence = sequence if type(sequence) is int else 0
        node, namespace = sys.intern(node), sys.intern(namespace)
        return Allocation(
            self.cidr, ordinal, _handle(attribute), sequence, node, namespace, pod, sort, machine, service
        )

    def _add(self, attribute: Json) -> int:
        end = len(self._attributes)
        # An entry that points past the end must not come to point at this.
        self._indexes = [index + 1 if type(index) is int and index >= end else index for index in self._indexes]
        self._attributes.append(attribute)
        return end

    def _vacate(self, ordinal: int) -> None:
        self._indexes[ordinal] = None
        self._free = [*(each for each in self._free if each != ordinal), ordinal]
        self._sequences.pop(str(ordinal), None)


def new_block(network: Network, owner: str) -> Json:
    return {
        "cidr": str(network),
        "affinity": owner,
        "affinity_claim_time": now(),
        "allocations": [None] * network.num_addresses,
        "unallocated": [*range(network.num_addresses)],
        "attributes": [],
        "sequenceNumber": time.time_ns(),  # so that it repeats none of an earlier block's
        "deleted": False,
    }


def named_in(block: Record) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The nodes and the handles that a block names, however corrupt it is."""
    attributes = [each for each in items(block.spec, "attributes") if isinstance(each, dict)]
    sort, _, owner = text(block.spec, "affinity").partition(":")
    nodes = {owner if sort == "host" else "", *(text(section(each, "secondary"), "node") for each in attributes)}
    return tuple(sorted(nodes - {""})), tuple(sorted({*map(_handle, attributes)} - {""}))


def counts_of(handle: Record) -> dict[str, int]:
    """How many addresses the handle has in each block."""
    return {cidr: count for cidr, count in section(handle.spec, "block").items() if type(count) is int}


def _handle(attribute: Any) -> str:
    # Some Windows hosts stored a carriage return and more after the handle's name.
    name = attribute and attribute.get("handle_id")
    return name.partition("\r")[0] if isinstance(name, str) else ""


def _released(attribute: Json | None) -> float:
    if not (attribute and (moment := attribute.get("releasedAt"))):
        return math.inf
    try:
        return datetime.fromisoformat(moment).timestamp()
    except (ValueError, TypeError):
        return math.inf
