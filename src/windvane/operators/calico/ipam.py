"""Gives a departed node's addresses and blocks back. Every step can be repeated."""

import logging
from collections import defaultdict
from collections.abc import Collection

from windvane.operators.calico.blocks import IPAM, Address, Block, candidate_keys, decrement
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Entry
from windvane.operators.calico.values import encode, parse, section

log = logging.getLogger(__name__)

_HANDLES_AT_ONCE = 60


async def release_addresses(etcd: Etcd, node: str, addresses: Collection[Address]) -> None:
    """Frees those of `addresses` that no other node has been given since."""
    cooldown = section(parse((await etcd.get(f"{IPAM}/config")).value)).get("ipCooldownSeconds")
    # Asking for every key that a block could have costs the same in any cluster; listing the blocks would not.
    candidates = {address: candidate_keys(address) for address in addresses}
    found = await etcd.get_many(key for keys in candidates.values() for key in keys)
    by_block: dict[str, list[Address]] = defaultdict(list)
    for address, keys in candidates.items():
        for key in keys:
            if found[key].value is not None:
                by_block[key].append(address)
    for key, inside in by_block.items():
        await _release_from(etcd, key, node, inside, cool_down=isinstance(cooldown, int) and cooldown > 0)


async def _release_from(etcd: Etcd, key: str, node: str, addresses: list[Address], *, cool_down: bool) -> None:
    while True:  # until a read finds nothing left to free, which covers both long lists and lost races
        entry = await etcd.get(key)
        block = _block(entry)
        if block is None or not (ordinals := block.held(addresses, node)):
            return
        counts = block.release(ordinals[:_HANDLES_AT_ONCE], cool_down=cool_down)
        changes = [entry.becomes(None if block.empty and not block.affinity else encode(block.document))]
        handles = await etcd.get_many(f"{IPAM}/handle/{name}" for name in counts)
        for handle, count in zip(handles.values(), counts.values(), strict=True):
            if (old := parse(handle.value)) is None:
                if handle.value is not None:
                    log.warning("skipping %r: it is not a JSON object", handle.key)
            elif (new := decrement(old, block.cidr, count)) != old:
                changes.append(handle.becomes(None if new is None else encode(new)))
        await etcd.commit(changes)


async def release_affinities(etcd: Etcd, node: str) -> None:
    """Deletes the node's empty blocks, disowns those that others have borrowed from, and forgets the host."""
    host = f"{IPAM}/host/{node}"
    for key in [entry.key async for _, page in etcd.scan(f"{host}/") for entry in page]:
        block_key = f"{IPAM}/assignment{key.removeprefix(host)}"
        while not await _release_affinity(etcd, node, key, block_key):
            log.debug("%r changed meanwhile: reading it again", block_key)
    await etcd.update(host, lambda _: None)


async def _release_affinity(etcd: Etcd, node: str, key: str, block_key: str) -> bool:
    affinity, entry = (await etcd.get_many([key, block_key])).values()
    if affinity.value is None:
        return True
    changes = [affinity.becomes(None)]
    block = _block(entry)
    if block is not None and block.affinity in ("", f"host:{node}"):
        if block.empty:
            changes.append(entry.becomes(None))
        elif block.affinity:
            block.disown()
            changes.append(entry.becomes(encode(block.document)))
    return await etcd.commit(changes)


def _block(entry: Entry) -> Block | None:
    try:
        return None if entry.value is None else Block(entry.value)
    except ValueError as error:
        log.warning("skipping %r: %s", entry.key, error)
        return None
