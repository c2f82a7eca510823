"""Gives back the addresses and blocks of a node that is being removed from etcd. Every step can be repeated."""

import logging
from collections import defaultdict
from collections.abc import Collection
from functools import partial

from windvane.operators.calico.blocks import MAX_HOST_BITS, Address, Allocation, Block
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.etcd_store import EtcdStore, key_of, name_of
from windvane.operators.calico.ledger import Ledger
from windvane.operators.calico.store import AFFINITY, BLOCK, Corrupt
from windvane.operators.calico.values import IPAM

log = logging.getLogger(__name__)


async def release_addresses(etcd: Etcd, node: str, addresses: Collection[Address]) -> None:
    """Frees those of `addresses` that no other node has been given since."""
    # Asking for every key that a block could have costs the same in any cluster; listing the blocks would not.
    inside: dict[str, set[Address]] = defaultdict(set)
    for address in addresses:
        for bits in range(MAX_HOST_BITS + 1):
            inside[f"{type(address)(int(address) >> bits << bits)}/{address.max_prefixlen - bits}"].add(address)
    found = await etcd.get_many(key_of(BLOCK, cidr) for cidr in inside)
    for (cidr, held), entry in zip(inside.items(), found.values(), strict=True):
        if entry.value is not None:
            try:
                await Ledger(EtcdStore(etcd)).release(cidr, partial(_held, node, held))
            except Corrupt as error:
                log.warning("%s", error)


def _held(node: str, addresses: set[Address], block: Block) -> list[Allocation]:
    return [each for each in block.allocations if each.node in ("", node) and each.address in addresses]


async def release_affinities(etcd: Etcd, node: str) -> None:
    """Deletes the node's empty blocks, disowns those that others have borrowed from, and forgets the host."""
    host = f"{IPAM}/host/{node}"
    for key in [entry.key async for _, page in etcd.scan(f"{host}/") for entry in page]:
        owner, _, cidr = name_of(AFFINITY, key).partition("/")
        try:
            if cidr and await Ledger(EtcdStore(etcd)).give_up(owner, cidr, lambda _: True, departed=True):
                continue
        except Corrupt as error:
            log.warning("%s", error)
        await etcd.update(key, lambda _: None)
    await etcd.update(host, lambda _: None)
