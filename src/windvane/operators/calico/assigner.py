"""Finds a free address for a Service, and takes it."""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import windvane as wv
from windvane.operators.calico.balancer_rules import OWNER, handle_of
from windvane.operators.calico.blocks import Address, Block, Network
from windvane.operators.calico.kinds import Service
from windvane.operators.calico.ledger import Ledger
from windvane.operators.calico.pools import Pool, network_of, reserved_by, unclaimed
from windvane.operators.calico.store import RESERVATION, Corrupt
from windvane.operators.calico.views import BlockView, Views

log = logging.getLogger(__name__)


class Assigner:
    """The watch only suggests where to look. Each method returns `None` if there is no address to be had."""

    def __init__(self, views: Views) -> None:
        self._store, self._blocks_in, self._reservations = views.store, views.blocks_in, views.reservations
        self._ledger = Ledger(views.store)
        self._once = wv.LogOnce(log)

    async def exactly(self, service: Service, address: Address, pools: Sequence[Pool]) -> Address | None:
        pool = next((each for each in pools if each.holds(address)), None)
        if pool is None or (network := network_of(f"{address}/{pool.block_size}")) is None:
            return None
        # A block from before the pool was made again may have another size.
        around = await self._seen(network)
        existing = next((each for each in around if address in each), None)
        if existing is None and around:
            return None
        network, strict = existing or network, (await self._ledger.config()).strict
        if not await self._ledger.claim(OWNER, network) and strict:
            return None
        ordinal = int(address) - int(network.network_address)
        return await self._assign(service, network, lambda block: ordinal if block.is_free(ordinal) else None)

    async def any_of(self, service: Service, pools: Sequence[Pool]) -> Address | None:
        await self._reservations.list()
        config, reserved = await self._ledger.config(), reserved_by(await self._store.list(RESERVATION))
        blocks = {network: view for pool in pools for network, view in (await self._seen(pool.network)).items()}
        usable = [
            network for network, view in blocks.items() if not view.full and any(p.covers(network) for p in pools)
        ]
        ours = {network for network, view in blocks.items() if view.affinity == OWNER}

        async def take(network: Network, *, claiming: bool) -> Address | None:
            try:
                if claiming and not await self._ledger.claim(OWNER, network):
                    return None
                if claiming:
                    ours.add(network)
                return await self._assign(service, network, partial(_first_unreserved, reserved))
            except Corrupt as error:
                self._once.log(logging.WARNING, "%s", error)
                return None

        for network in [each for each in usable if each in ours]:
            if address := await take(network, claiming=True):
                return address
        for pool in pools if config.claims_blocks else ():
            for network in unclaimed(pool.network, pool.block_size, blocks, reserved) if pool.network else ():
                if len(ours) >= config.block_limit:
                    break
                if address := await take(network, claiming=True):
                    return address
        for network in () if config.strict else [each for each in usable if each not in ours]:
            if address := await take(network, claiming=False):
                return address
        return None

    async def _seen(self, inside: Network | None) -> dict[Network, BlockView]:
        found = [(network_of(each.cidr), each) for each in await self._blocks_in(inside)] if inside else []
        blocks = {network: view for network, view in found if network}
        return dict(sorted(blocks.items(), key=lambda item: int(item[0].network_address)))

    async def _assign(self, service: Service, block: Network, choose: Callable[[Block], int | None]) -> Address | None:
        moment = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}".rstrip("0").removesuffix(".")
        about = {"service": service.metadata.name, "namespace": service.metadata.namespace, "type": "LoadBalancer"}
        about["timestamp"] = f"{moment} +0000 UTC"
        return await self._ledger.assign(str(block), handle_of(service), about, choose)


def _first_unreserved(reserved: Sequence[Network], block: Block) -> int | None:
    return next((at for at in block.free if not any(block.network[at] in each for each in reserved)), None)
