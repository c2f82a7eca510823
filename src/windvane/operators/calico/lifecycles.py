"""The conditions and finalizers of pools and tiers, which the v3 custom resources leave to this program."""

import logging
from collections.abc import Iterable, Iterator
from typing import Literal

import windvane as wv
from windvane.operators.calico import store
from windvane.operators.calico.blocks import Network
from windvane.operators.calico.crd_formats import V3, Custom, model
from windvane.operators.calico.kinds import IpPool, Tier, keep_name
from windvane.operators.calico.ledger import Ledger
from windvane.operators.calico.patience import BACKOFF, Agenda
from windvane.operators.calico.pools import network_of
from windvane.operators.calico.values import text
from windvane.operators.calico.views import Views

log = logging.getLogger(__name__)

_POOL_FINALIZER, _TIER_FINALIZER = "projectcalico.org/ippool-finalizer", "projectcalico.org/tier-controller"
_MESSAGES = {
    "OK": "addresses can be assigned from this pool",
    "PoolDisabled": "the pool is disabled",
    "Terminating": "the pool is being deleted",
    "CIDROverlap": "another pool has some of the same addresses",
}


def declare_pools(mgr: wv.Manager, views: Views) -> None:
    pools = mgr.cache(IpPool, "get", "update", "status:update")
    blocks_in, affinities, ledger, once = views.blocks_in, views.affinities, Ledger(views.store), wv.LogOnce(log)

    async def drain(pool: IpPool, network: Network, others: list[Network]) -> None:
        def is_ours(cidr: str) -> bool:
            block = network_of(cidr)
            return block is not None and block.network_address in network and not any(map(block.overlaps, others))

        blocks = [each for each in await blocks_in(network) if is_ours(each.cidr)]
        claims = {(each.owner, each.cidr) for each in await affinities.list() if is_ours(each.cidr)}
        for owner, cidr in sorted(claims | {(each.affinity, each.cidr) for each in blocks if each.affinity}):
            await ledger.give_up(owner, cidr, lambda _: True, departed=True)
        for block in blocks:
            if block.empty:
                await ledger.tidy(block.cidr)
        if not blocks and not any(is_ours(each.name) for each in await views.store.list(store.BLOCK)):
            await pools.remove_finalizer(pool, _POOL_FINALIZER)

    @mgr.singleton(name="ippool", backoff=BACKOFF)
    async def judge() -> wv.Requeue | None:
        judged, agenda = list(_reasons(await pools.list())), Agenda(once)
        in_use = [network for _, network, reason in judged if reason == "OK"]
        for pool, network, reason in judged:
            with agenda.step():
                status: Literal["True", "False"] = "True" if reason == "OK" else "False"
                condition = wv.Condition(type="Allocatable", status=status, reason=reason, message=_MESSAGES[reason])
                conditions = condition.set_in(pool.status.conditions)
                pool = await pools.set_status(pool, wv.replace(pool.status, conditions=conditions))
                if reason == "OK":
                    await pools.add_finalizer(pool, _POOL_FINALIZER)
                elif not pool.deleting:
                    await pools.remove_finalizer(pool, _POOL_FINALIZER)
                elif _POOL_FINALIZER in pool.metadata.finalizers:
                    await drain(pool, network, in_use)
        return agenda.outcome()


def _reasons(pools: Iterable[IpPool]) -> Iterator[tuple[IpPool, Network, str]]:
    """Each pool with the reason of its condition, those with the better claim to their addresses first."""

    def rank(pool: IpPool) -> tuple[object, ...]:
        found = wv.find_condition(pool.status.conditions, "Allocatable")
        status = found and found.status
        created = pool.metadata.creation_timestamp
        return status != "True", not pool.deleting, status != "False", created, pool.metadata.name

    taken: list[Network] = []
    for pool in sorted(pools, key=rank):
        if (network := network_of(pool.spec.cidr)) is None:
            continue
        if pool.spec.disabled:
            yield pool, network, "PoolDisabled"
        elif not pool.deleting and any(map(network.overlaps, taken)):
            yield pool, network, "CIDROverlap"
        else:
            taken.append(network)
            yield pool, network, "Terminating" if pool.deleting else "OK"


def declare_tiers(mgr: wv.Manager) -> None:
    tiers = mgr.cache(Tier, "get", "update", "status:update")
    caches = [mgr.cache(model(V3, kind), optional="unserved", trim=_keep_tier) for kind in store.POLICIES]
    indexes = [cache.index(lambda policy: [_tier(policy)]) for cache in caches]

    async def wait_for_policies(tier: Tier) -> None:
        if count := sum([await index.count(tier.metadata.name) for index in indexes]):
            message = f"policies in the tier: {count}"
            condition = wv.Condition(type="Ready", status="False", reason="Terminating", message=message)
            await tiers.set_status(tier, wv.replace(tier.status, conditions=condition.set_in(tier.status.conditions)))
            raise wv.Waiting("Terminating", message)

    @mgr.reconciler(tiers, name="tier", finalizer=(_TIER_FINALIZER, wait_for_policies), backoff=BACKOFF)
    async def hold(_: Tier) -> None:
        """The finalizer is all that a live tier needs."""


def _tier(policy: Custom) -> str:
    return text(policy.spec, "tier") or "default"


def _keep_tier(policy: Custom) -> Custom:
    return wv.replace(keep_name(policy), spec={"tier": _tier(policy)})
