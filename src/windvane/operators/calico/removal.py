"""Clears away all that a departed node leaves in etcd."""

import ipaddress
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from windvane.operators.calico import endpoints, ipam
from windvane.operators.calico.blocks import Address
from windvane.operators.calico.etcd import MAX_OPERATIONS, chunks
from windvane.operators.calico.mirror import ByNode, Mirrors
from windvane.operators.calico.records import Entry
from windvane.operators.calico.values import RESOURCES, items, parse, text

log = logging.getLogger(__name__)

_TUNNELS = (
    ("bgp", "ipv4IPIPTunnelAddr"),
    ("ipv4VXLANTunnelAddr",),
    ("ipv6VXLANTunnelAddr",),
    ("wireguard", "interfaceIPv4Address"),
    ("wireguard", "interfaceIPv6Address"),
)


class Belongings(NamedTuple):
    name: str
    node: Entry
    workloads: list[Entry]
    rest: list[Entry]


class Remover:
    def __init__(self, mirrors: Mirrors) -> None:
        self._etcd = mirrors.etcd
        self._workloads = ByNode(mirrors, endpoints.PATH)
        self._attached = ByNode(mirrors, "bgppeers/"), ByNode(mirrors, "hostendpoints/")

    async def survey(self, node: Entry) -> Belongings:
        """Reads what would go with the node. That can take long, as it waits for the mirrors."""
        name = node.key.removeprefix(f"{RESOURCES}/nodes/")
        workloads = await self._on_node(self._workloads, name)
        rest = [entry for index in self._attached for entry in await self._on_node(index, name)]
        settings = (f"{RESOURCES}/{kind}/node.{name}" for kind in ("felixconfigurations", "bgpconfigurations"))
        rest += [entry for entry in (await self._etcd.get_many(settings)).values() if entry.value is not None]
        return Belongings(name, node, workloads, rest)

    async def remove(self, found: Belongings) -> bool:
        """Returns `False` if something has changed since the survey: decide again whether the node must go.

        Each value goes only after what it points at, and the node last, so that a removal that is cut short
        leaves all that the next one needs.
        """
        name, node, workloads, rest = found
        document = parse(node.value)
        held = [text(document, "spec", *path) for path in _TUNNELS]
        held += [each for entry in workloads for each in items(parse(entry.value), "spec", "ipNetworks")]
        await ipam.release_addresses(self._etcd, name, set(_addresses(held)))
        if not await self._delete(workloads):
            return False
        await ipam.release_affinities(self._etcd, name)
        return await self._delete(rest) and await self._delete([node])

    async def _on_node(self, index: ByNode, name: str) -> list[Entry]:
        entries = await self._etcd.get_many(await index.get(name))
        return [entry for entry in entries.values() if text(parse(entry.value), "spec", "node") == name]

    async def _delete(self, entries: Sequence[Entry]) -> bool:
        for chunk in chunks(entries, MAX_OPERATIONS):
            if not await self._etcd.commit([entry.becomes(None) for entry in chunk]):
                return False
        return True


def _addresses(values: Iterable[object]) -> Iterator[Address]:
    for value in filter(None, values):
        try:
            yield ipaddress.ip_address(str(value).partition("/")[0])
        except ValueError:
            log.warning("not releasing %r: it is not an IP address", value)
