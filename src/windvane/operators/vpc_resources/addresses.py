"""The two Windows controllers: one hands warm addresses to pods, the other keeps each pool at its size."""

import logging
import math
import time

import windvane as wv
from windvane.operators.vpc_resources.aws import AwsError
from windvane.operators.vpc_resources.names import PRIVATE_IP
from windvane.operators.vpc_resources.pool import Pool
from windvane.operators.vpc_resources.shared import PACE, Shared, retry_delay, wake_at

log = logging.getLogger("windvane.vpc-resources")


class Addresses:
    def __init__(self, mgr: wv.Manager, shared: Shared) -> None:
        self._shared = shared
        self._failing: dict[str, tuple[int, float]] = {}  # by instance: failures in a row, and when to call EC2 again
        options = shared.options
        keys = shared.pods.keys(lambda pod: [pod.key] if pod.lacks(PRIVATE_IP) else [])
        self._pods = mgr.controller(keys, name="addresses", workers=options.max_pod_reconcile, **PACE)(self._serve)
        declare = mgr.controller(shared.pools.keys(), name="pools", workers=options.node_mgr_workers, **PACE)
        self._pools = declare(self._keep)

    async def _serve(self, key: wv.Key) -> None:
        shared = self._shared
        pod = await shared.pods.get(key)
        found = await shared.offer_for(pod, PRIVATE_IP) if pod and pod.lacks(PRIVATE_IP) else None
        pool = await shared.pools.get(found[0]) if found else None
        # The offer goes only when its node has had a turn, by when an older controller may be handing out addresses.
        if pod is None or found is None or pool is None or not (await shared.settings.get()).windows_ipam:
            return
        address = pool.take(pod.metadata.uid, time.monotonic())
        if address is None:
            if key not in pool.waiting:
                message = "The node's pool of addresses is empty or cooling down; the pod is waiting for one"
                shared.events.warning(pod, "ResourceAllocationFailed", message)
            pool.waiting[key] = None
            return
        pool.waiting.pop(key, None)
        self._pools.enqueue(found[0])
        # If this fails the address stays the pod's, since the patch may have landed all the same.
        with shared.metrics.job(PRIVATE_IP):
            await shared.annotate(pod, PRIVATE_IP, pool.masked(address))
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
        self._wake_pods(pool)
        # The back-off is kept here and not by raising, so that addresses go on thawing while EC2 fails.
        failures, retry_at = self._failing.get(instance_id, (0, 0.0))
        thaw = pool.next_thaw()
        if retry_at > time.monotonic():
            return wake_at(min(retry_at, thaw))
        try:
            again = await self._resize(pool, offer.capacity)
        except AwsError as error:
            retry_at = time.monotonic() + retry_delay(failures + 1)
            self._failing[instance_id] = failures + 1, retry_at
            log.warning("cannot resize the pool of node %s: %s", pool.node_name, error)
            return wake_at(min(retry_at, thaw))
        finally:
            self._wake_pods(pool)
        self._failing.pop(instance_id, None)
        return wake_at(0 if again else min(pool.read_at, thaw))

    async def _resize(self, pool: Pool, capacity: int) -> bool:
        """One step towards the target. Returns whether it changed anything."""
        ec2 = self._shared.ec2
        if pool.read_at <= time.monotonic():
            pool.show((await ec2.interface(pool.interface_id)).secondary_addresses, time.monotonic())
        settings = await self._shared.settings.get()
        missing = pool.shortfall(capacity, settings.warm_target, settings.minimum_target, time.monotonic())
        if not (missing and settings.windows_ipam):
            return False
        read_at, pool.read_at = pool.read_at, -math.inf  # unless we learn the outcome, the interface is read again
        if missing > 0:
            pool.expect(await ec2.assign(pool.interface_id, missing), time.monotonic())
            return True
        leaving, gone = pool.withdraw(-missing, time.monotonic()), None
        try:
            await ec2.unassign(pool.interface_id, leaving)
            gone = True
        except AwsError as error:
            gone = None if error.uncertain else False
            raise
        finally:
            pool.disbelieve(leaving, time.monotonic(), gone=gone)
        pool.read_at = read_at
        return True

    def _wake_pods(self, pool: Pool) -> None:
        if pool.warm(time.monotonic()):
            waiting, pool.waiting = pool.waiting, {}
            for key in waiting:
                self._pods.enqueue(key)
