"""The two Windows controllers: one hands warm addresses to pods, the other keeps each pool at its size."""

import logging
import math
import time

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.vpc_resources.names import PRIVATE_IP
from windvane.operators.vpc_resources.pool import Pool, is_prefix
from windvane.operators.vpc_resources.shared import PACE, Offer, Shared, retry_delay, wake_at

log = logging.getLogger("windvane.vpc-resources")

_NO_PREFIX = "InsufficientCidrBlocks"
_NO_PREFIX_PAUSE = 120.0
_SHOWS_SOON = 2.0  # how long a lost assignment is given to show, before another is asked for


class Addresses:
    def __init__(self, mgr: wv.Manager, shared: Shared) -> None:
        self._shared = shared
        self._failing: dict[str, tuple[int, float]] = {}  # by instance: failures in a row, and when to call EC2 again
        options = shared.options
        keys = shared.pods.keys(lambda pod: [pod.key] if pod.lacks(PRIVATE_IP) else [])
        serve = shared.health.watched("addresses", self._serve)
        self._pods = mgr.controller(keys, name="addresses", workers=options.max_pod_reconcile, **PACE)(serve)
        declare = mgr.controller(shared.pools.keys(), name="pools", workers=options.node_mgr_workers, **PACE)
        self._pools = declare(shared.health.watched("pools", self._keep))

    async def _serve(self, key: wv.Key) -> None:
        shared = self._shared
        pod = await shared.pods.get(key)
        found = await shared.offer_for(pod, PRIVATE_IP) if pod and pod.lacks(PRIVATE_IP) else None
        pool = await shared.pools.get(found[0]) if found else None
        # The offer goes only when its node has had a turn, by when an older controller may be handing out addresses.
        if pod is None or found is None or pool is None or not (await shared.settings.get()).windows_ipam:
            return
        address = pool.take(pod.metadata.uid, time.monotonic(), prefixes=found[1].prefixes)
        if address is None:
            if key not in pool.waiting:
                shared.events.warning(pod, "ResourceAllocationFailed", _why_waiting(pool, found[1]))
            pool.waiting[key] = None
            return
        pool.waiting.pop(key, None)
        self._pools.enqueue(found[0])
        # If this fails the address stays the pod's, since the patch may have landed all the same.
        with shared.metrics.job(PRIVATE_IP):
            try:
                await shared.annotate(pod, PRIVATE_IP, pool.masked(address))
            except wv.NotFound:
                shared.metrics.jobs_not_found.labels(PRIVATE_IP).inc()
                return
        shared.events.normal(pod, "ResourceAllocated", f"Allocated {pool.masked(address)} to the pod")

    async def _keep(self, instance_id: str) -> wv.Requeue | None:
        shared = self._shared
        pool, offer = await shared.pools.get(instance_id), await shared.offers.get(instance_id)
        if pool is None or offer is None:
            self._failing.pop(instance_id, None)
            if not await shared.on_instance.get(instance_id):
                shared.pools.remove(instance_id)
            return None
        pool.observe(await shared.pods_on(instance_id), time.monotonic())
        self._wake_pods(pool, offer)
        # The back-off is kept here and not by raising, so that addresses go on thawing while EC2 fails.
        failures, retry_at = self._failing.get(instance_id, (0, 0.0))
        thaw, began = pool.next_thaw(), time.monotonic()
        if retry_at > began:
            return wake_at(min(retry_at, thaw))
        try:
            again = await self._resize(instance_id, pool, offer)
        except CloudError as error:
            retry_at = time.monotonic() + retry_delay(failures + 1)
            self._failing[instance_id] = failures + 1, retry_at
            log.warning("cannot resize the pool of node %s: %s", pool.node_name, error)
            return wake_at(min(retry_at, thaw))
        finally:
            self._wake_pods(pool, offer)
        self._failing.pop(instance_id, None)
        pauses = (each for each in (pool.grow_at, pool.no_prefix_until) if each > began)
        return wake_at(0 if again else min(pool.read_at, thaw, *pauses))

    async def _resize(self, instance_id: str, pool: Pool, offer: Offer) -> bool:
        """One step towards the target. Returns whether it changed anything."""
        if pool.read_at <= (began := time.monotonic()):
            pool.show((await self._shared.ec2.interface(pool.interface_id)).blocks, began)
        settings, now = await self._shared.settings.get(), time.monotonic()
        if not settings.windows_ipam:
            return False
        if pool.leaving:
            await self._shrink(pool, repeated=True)
        elif surplus := pool.surplus(offer.slots, settings, now, prefixes=offer.prefixes):
            pool.withdraw(surplus)
            await self._shrink(pool, repeated=False)
        else:
            missing = pool.shortfall(offer.slots, settings, now, prefixes=offer.prefixes)
            if not missing or now < max(pool.grow_at, pool.no_prefix_until if offer.prefixes else 0):
                return False
            await self._grow(instance_id, pool, offer, missing)
        return True

    async def _grow(self, instance_id: str, pool: Pool, offer: Offer, count: int) -> None:
        shared, lag = self._shared, self._shared.options.ec2_lag_seconds
        pool.read_at = -math.inf
        try:
            pool.expect(await shared.ec2.assign(pool.interface_id, count, prefixes=offer.prefixes), time.monotonic())
        except CloudError as error:
            if error.uncertain:  # asking again would assign as many again, so look first
                pool.read_at = pool.grow_at = time.monotonic() + min(_SHOWS_SOON, lag)
                pool.doubt(time.monotonic() + lag)
            if error.code != _NO_PREFIX:
                raise
            pool.no_prefix_until = time.monotonic() + _NO_PREFIX_PAUSE
            message = f"The subnet {offer.subnet.id} has too few free /28 prefixes; reserve a range for them"
            log.warning("node %s: %s", pool.node_name, message)
            for node in await shared.on_instance.get(instance_id):
                shared.events.warning(node, _NO_PREFIX, message)
            for key in list(pool.waiting):
                if (pod := await shared.pods.get(key)) and pod.lacks(PRIVATE_IP):
                    shared.events.warning(pod, "ResourceAllocationFailed", _why_waiting(pool, offer))

    async def _shrink(self, pool: Pool, *, repeated: bool) -> None:
        """An unassignment that had no answer is sent again, since a read could not show that it failed."""
        try:
            await self._shared.ec2.unassign(pool.interface_id, pool.leaving, prefixes=is_prefix(pool.leaving[0]))
        except CloudError as error:
            if not error.uncertain:
                pool.read_at = -math.inf
                pool.settle(time.monotonic(), gone=repeated or error.code == "InvalidParameterValue")
            raise
        pool.settle(time.monotonic(), gone=True)

    def _wake_pods(self, pool: Pool, offer: Offer) -> None:
        if pool.warm(time.monotonic(), prefixes=offer.prefixes):
            waiting, pool.waiting = pool.waiting, {}
            for key in waiting:
                self._pods.enqueue(key)


def _why_waiting(pool: Pool, offer: Offer) -> str:
    if offer.prefixes and pool.no_prefix_until > time.monotonic():
        return f"The node's pool of addresses is empty, and EC2 has no /28 prefix to add to it: {_NO_PREFIX}"
    return "The node's pool of addresses is empty or cooling down; the pod is waiting for one"
