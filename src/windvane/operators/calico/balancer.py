"""Gives Services of type LoadBalancer their addresses. The blocks are the only record of who has which.

An address leaves a Service's status before it is released, so that no crash leaves one address in two statuses.
"""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from ipaddress import ip_address

import windvane as wv
from windvane.operators.calico import balancer_rules as rules
from windvane.operators.calico.assigner import Assigner
from windvane.operators.calico.blocks import Address, Allocation
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.kinds import Ingress, Namespace, Service, keep_labels
from windvane.operators.calico.ledger import Ledger
from windvane.operators.calico.patience import BACKOFF, Agenda
from windvane.operators.calico.pools import Pool
from windvane.operators.calico.selectors import parse_selector
from windvane.operators.calico.store import POOL
from windvane.operators.calico.views import BlockView, Views, synced

log = logging.getLogger(__name__)

_RESYNC = 300


class Balancer:
    def __init__(self, mgr: wv.Manager, views: Views, config: Configuration) -> None:
        self._views, self._config = views, config
        self._ledger, self._assigner, self._once = Ledger(views.store), Assigner(views), wv.LogOnce(log)
        self._services = mgr.cache(Service, "get", "status:update", trim=rules.trim)
        self._namespaces = mgr.cache(Namespace, metadata_only=True, trim=keep_labels)
        self._blocks_of = views.blocks.index(_services)
        balanced = self._services.keys(lambda each: [each.key] if each.spec.type == "LoadBalancer" else [])
        keys = balanced, views.blocks.keys(_services), *synced(views.pools)
        mgr.controller(*keys, name="loadbalancer", workers=1, resync=_RESYNC, backoff=BACKOFF)(self._reconcile)

    async def _reconcile(self, key: wv.Key) -> wv.Requeue | None:
        requested_only, agenda = (await self._config.get()).requested_only, Agenda(self._once)
        seen = [each for block in await self._blocks_of(key) for each in block.allocations if _service(each) == key]
        service = await self._services.get(key)
        if _strays(service, seen, requested_only):
            service = await self._services.live.get(key)
            with agenda.step():
                service = await self._release(service, _strays(service, seen, requested_only))
        if service is not None and rules.is_managed(service, requested_only=requested_only):
            await self._serve(service, [each for each in seen if each.handle == rules.handle_of(service)], agenda)
        return agenda.outcome()

    async def _serve(self, service: Service, held: list[Allocation], agenda: Agenda) -> None:
        pools = await self._views.pools.list()
        if not any(each.for_balancers and not each.deleting for each in pools):
            self._warn(service, "no IP pool allows the use LoadBalancer")
            # Only our own addresses go: such a cluster may well have another controller for its load balancers.
            if held and not await self._may_have_a_pool():
                await self._release(service, held)
            return
        try:
            request = rules.request_of(service, pools)
        except ValueError as error:
            self._warn(service, str(error))
            return
        addresses = [each.address for each in held]
        in_order = not request.missing(addresses) and all(request.allows(each, pools) for each in addresses)
        if in_order and _shown(service) == request.ordered(addresses):
            return

        held = await self._held_now(service, held)
        if unwanted := [each for each in held if not request.allows(each.address, pools)]:
            now = await self._services.live.get(service.key)
            if (
                now is None
                or rules.trim(now).metadata.annotations != service.metadata.annotations
                or now.spec != service.spec
            ):
                agenda.again_in(1)
                return
            service = await self._release(now, unwanted) or now
        addresses = [each.address for each in held if each not in unwanted]
        for missing in request.missing(addresses):
            with agenda.step():
                if address := await self._assign(service, request, missing, pools):
                    log.info("gave the Service %s the address %s", service.key, address)
                    addresses.append(address)
                else:
                    what = f"IPv{missing} address" if isinstance(missing, int) else f"address {missing}"
                    self._warn(service, f"no usable pool has a free {what}")
                    agenda.again_in(BACKOFF[1])  # the IPAM configuration is not watched, and cool-downs end
        entries = {_address(each): each for each in service.status.load_balancer.ingress}
        await self._show(service, [entries.get(each) or Ingress(ip=str(each)) for each in request.ordered(addresses)])

    async def _may_have_a_pool(self) -> bool:
        pools = map(Pool.of, await self._views.store.list(POOL))
        return any(each.network is None or (each.for_balancers and not each.deleting) for each in pools)

    async def _held_now(self, service: Service, seen: Sequence[Allocation]) -> list[Allocation]:
        """The watch may not show an address that was just assigned. The handle, which is written first, does."""
        handle = rules.handle_of(service)
        cidrs = {*await self._ledger.blocks_of(handle), *(each.cidr for each in seen)}
        blocks = [await self._ledger.block(cidr) for cidr in sorted(cidrs)]
        return [each for block in blocks if block for each in block.allocations if each.handle == handle]

    async def _assign(
        self, service: Service, request: rules.Request, missing: Address | int, pools: Sequence[Pool]
    ) -> Address | None:
        usable = sorted((each for each in pools if each.for_balancers and each.allocatable), key=lambda each: each.name)
        if not isinstance(missing, int):
            return await self._assigner.exactly(service, missing, usable)
        if named := request.pools.get(missing):
            return await self._assigner.any_of(service, [each for each in named if each in usable])
        automatic = [each for each in usable if each.network and each.network.version == missing and not each.manual]
        return await self._assigner.any_of(service, [each for each in automatic if await self._selects(each, service)])

    async def _selects(self, pool: Pool, service: Service) -> bool:
        if not pool.namespace_selector:
            return True
        namespace = await self._namespaces.get(service.metadata.namespace)
        try:
            return namespace is not None and parse_selector(pool.namespace_selector)(namespace.metadata.labels)
        except ValueError as error:
            self._once.log(logging.WARNING, "not using IPPool %s: %s", pool.name, error)
            return False

    async def _release(self, service: Service | None, allocations: Collection[Allocation]) -> Service | None:
        """Returns the Service as it then is."""
        if service is not None and service.spec.type == "LoadBalancer":
            going = {each.address for each in allocations if each.handle == rules.handle_of(service)}
            ingress = service.status.load_balancer.ingress
            service = await self._show(service, [each for each in ingress if _address(each) not in going])
        for cidr in sorted({each.cidr for each in allocations}):
            for each in await self._ledger.release(cidr, lambda b: [a for a in b.allocations if a in allocations]):
                log.info("released %s of the Service %s", each.address, _service(each))
        return service

    async def _show(self, service: Service, ingress: Sequence[Ingress]) -> Service:
        balancer = wv.replace(service.status.load_balancer, ingress=tuple(ingress))
        if balancer == service.status.load_balancer:
            return service
        return await self._services.set_status(service, wv.replace(service.status, load_balancer=balancer))

    def _warn(self, service: Service, problem: str) -> None:
        self._once.log(logging.WARNING, "Service %s: %s", service.key, problem)


def _strays(service: Service | None, allocations: Sequence[Allocation], requested_only: bool) -> list[Allocation]:
    """Those of a Service that is gone, was made again, or is no longer ours to serve."""
    managed = service is not None and rules.is_managed(service, requested_only=requested_only)
    return [each for each in allocations if not (service and managed and each.handle == rules.handle_of(service))]


def _service(allocation: Allocation) -> wv.Key | None:
    ours = allocation.type == "LoadBalancer" and allocation.handle.startswith("lb-")
    return (
        wv.Key(allocation.namespace, allocation.service)
        if ours and allocation.namespace and allocation.service
        else None
    )


def _services(block: BlockView) -> set[wv.Key]:
    return {key for each in block.allocations if (key := _service(each))}


def _shown(service: Service) -> list[Address | None]:
    return [*map(_address, service.status.load_balancer.ingress)]


def _address(entry: Ingress) -> Address | None:
    with suppress(ValueError):
        return ip_address(entry.ip)
    return None
