"""Every change to blocks, affinities and handles, made as the CNI plugin makes them.

Each starts from a live read and is conditional on it. Kubernetes has no transactions, so writes come in the order that
leaves a handle counting too much after a crash, never too little.
"""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from windvane.operators.calico.blocks import Address, Allocation, Block, Network, counts_of, new_block
from windvane.operators.calico.store import AFFINITY, BLOCK, HANDLE, IPAM_CONFIG, Corrupt, Edit, Record, Store, attempts
from windvane.operators.calico.values import Json, section, text

log = logging.getLogger(__name__)

_HANDLES_AT_ONCE = 60  # in one etcd transaction
_USUAL_BLOCK_LIMIT = 20


class IpamConfig(NamedTuple):
    strict: bool = False
    claims_blocks: bool = True
    block_limit: int = _USUAL_BLOCK_LIMIT
    cooldown: int = 0


class Ledger:
    """A corrupt block raises `Corrupt`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._atomic = store.flavour == "etcd"

    async def config(self) -> IpamConfig:
        record = await self._store.read(IPAM_CONFIG, "default")
        if not record.exists:
            return IpamConfig()
        limit, cooldown = (record.spec.get(name) for name in ("maxBlocksPerHost", "ipCooldownSeconds"))
        return IpamConfig(
            strict=record.spec.get("strict_affinity") is True,
            claims_blocks=record.spec.get("auto_allocate_blocks") is True,
            block_limit=limit if type(limit) is int and limit > 0 else _USUAL_BLOCK_LIMIT,
            cooldown=max(cooldown, 0) if type(cooldown) is int else 0,
        )

    async def block(self, cidr: str) -> Block | None:
        record = await self._store.read(BLOCK, cidr)
        return Block(record) if record.exists else None

    async def blocks_of(self, handle: str) -> list[str]:
        """Every block in which the handle has an address or is about to get one, unless the handle has been lost."""
        return list(counts_of(await self._store.read(HANDLE, handle)))

    async def release(self, cidr: str, choose: Callable[[Block], Sequence[Allocation]]) -> list[Allocation]:
        """Frees what `choose` picks from the block as it is now, and returns that."""
        cooldown, released = (await self.config()).cooldown, list[Allocation]()
        tries = attempts(f"{BLOCK.name} {cidr}")
        while (block := await self.block(cidr)) is not None and (chosen := choose(block)):
            batch = chosen[:_HANDLES_AT_ONCE] if self._atomic else chosen
            counts = block.release(batch, cooldown)
            handles = {name: (count, block.count(name)) for name, count in counts.items()}
            edits = [block.edit()]
            if self._atomic:
                found = [(await self._store.read(HANDLE, name), *change) for name, change in handles.items()]
                edits += filter(None, (_uncounted(handle, cidr, count, left) for handle, count, left in found))
            if not await self._store.write(*edits):
                next(tries)
                continue
            released += batch
            if not self._atomic:
                for name, (count, left) in handles.items():
                    await self._uncount(name, cidr, count, left)
            if len(batch) == len(chosen):
                break
        return released

    async def tidy(self, cidr: str) -> None:
        """Frees the addresses that have cooled down, and deletes the block if it is empty and nobody's."""
        cooldown = (await self.config()).cooldown
        for _ in attempts(f"{BLOCK.name} {cidr}"):
            block = await self.block(cidr)
            if block is None or not (block.thaw(cooldown) or block.abandoned) or await self._store.write(block.edit()):
                return

    async def assign(
        self, cidr: str, handle: str, about: Json, choose: Callable[[Block], int | None]
    ) -> Address | None:
        """Gives the handle the free ordinal that `choose` picks, unless it has an address in this block already."""
        cooldown = (await self.config()).cooldown
        for _ in attempts(f"{BLOCK.name} {cidr}"):
            if (block := await self.block(cidr)) is None:
                break
            if held := [each for each in block.allocations if each.handle == handle]:
                return held[0].address
            block.thaw(cooldown)
            if (ordinal := choose(block)) is None:
                break
            block.assign(ordinal, handle, about)
            record = await self._store.read(HANDLE, handle)
            if not record.sound:
                raise Corrupt(f"{record} is corrupt")
            counts = section(record.spec, "block") | {cidr: counts_of(record).get(cidr, 0) + 1}
            made = await self._store.write(
                record.with_spec({"deleted": False} | record.spec | {"block": counts}), block.edit()
            )
            if made == 2:
                return block.network[ordinal]
            if made:
                # A write whose answer was lost looks like a lost race when it is repeated.
                now = await self.block(cidr)
                await self._uncount(handle, cidr, 1, now.count(handle) if now else 0)
        return None

    async def recount(self, handle: str, version: str, cidr: str) -> bool:
        """Lowers the handle's count to what the block holds, provided that the handle is still at `version`."""
        record = await self._store.read(HANDLE, handle)
        block = await self.block(cidr)
        held = block.count(handle) if block else 0
        edit = _uncounted(record, cidr, counts_of(record).get(cidr, 0), held) if record.version == version else None
        return edit is not None and bool(await self._store.write(edit))

    async def claim(self, owner: str, network: Network) -> bool:
        """Makes the block, or completes a claim of it that was cut short. False if it is somebody else's."""
        cidr = str(network)
        for _ in attempts(f"{BLOCK.name} {cidr}"):
            affinity = await self._store.read(AFFINITY, f"{owner}/{cidr}")
            block, state = await self.block(cidr), text(affinity.spec, "state")
            if block is None:
                # The affinity comes first even if it exists, so that whoever is deleting it loses.
                created = Record(BLOCK, cidr).with_spec(new_block(network, owner))
                await self._store.write(_in_state(affinity, "confirmed" if self._atomic else "pending"), created)
            elif block.affinity != owner:
                if not affinity.exists or await self._store.write(affinity.deleted()):
                    break
            elif (affinity.exists and state in ("", "confirmed")) or await self._store.write(
                _in_state(affinity, "confirmed")
            ):
                return True
        return False

    async def give_up(self, owner: str, cidr: str, when: Callable[[Block], bool], *, departed: bool) -> bool:
        """Ends the affinity, if the block passes `when`. An empty block goes with it, and any other loses its owner.

        Unless the owner has `departed`, an affinity without a block is left: it may be a claim under way.
        """
        marked = False
        for _ in attempts(f"{BLOCK.name} {cidr}"):
            affinity = await self._store.read(AFFINITY, f"{owner}/{cidr}")
            block, leaving = await self.block(cidr), text(affinity.spec, "state") == "pendingDeletion"
            edits = [affinity.deleted()] if affinity.exists else []
            if block is None or not (block.affinity == owner or block.abandoned):
                if not (edits and (departed or leaving)):
                    break
            elif block.affinity and not when(block):
                if marked and leaving:  # it was used meanwhile, and routes follow confirmed affinities
                    await self._store.write(_in_state(affinity, "confirmed"))
                break
            elif affinity.exists and not (leaving or self._atomic):
                marked |= bool(await self._store.write(_in_state(affinity, "pendingDeletion")))
                continue
            else:
                block.disown()
                edits.insert(0, block.edit())
            if await self._store.write(*edits):
                return True
        return False

    async def _uncount(self, handle: str, cidr: str, count: int, left: int) -> None:
        for _ in attempts(f"{HANDLE.name} {handle}"):
            edit = _uncounted(await self._store.read(HANDLE, handle), cidr, count, left)
            if edit is None or await self._store.write(edit):
                return


def _uncounted(handle: Record, cidr: str, count: int, left: int) -> Edit | None:
    """Takes `count` from the handle, but none of the `left` that it still has in the block."""
    if not handle.sound:
        log.warning("skipping %s: it is corrupt", handle)
    had = counts_of(handle).get(cidr)
    if had is None or 0 < had <= left:
        return None
    counts = section(handle.spec, "block") | {cidr: max(had - count, left)}
    if counts[cidr] <= 0:
        del counts[cidr]
    return handle.with_spec(handle.spec | {"block": counts}) if counts else handle.deleted()


def _in_state(affinity: Record, state: str) -> Edit:
    return affinity.with_spec({"deleted": False} | affinity.spec | {"state": state})
