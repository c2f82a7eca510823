"""The controller that cools branches down and deletes them. Nothing else deletes a branch that is in a ledger."""

import asyncio
import logging
import math
import time

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.vpc_resources import annotations, names
from windvane.operators.vpc_resources.ec2 import Interface
from windvane.operators.vpc_resources.shared import PACE, Shared, retry_delay, wake_at
from windvane.operators.vpc_resources.trunk import Branch, Trunk

log = logging.getLogger("windvane.vpc-resources")


class Release:
    def __init__(self, mgr: wv.Manager, shared: Shared, pods: wv.Controller[wv.Key]) -> None:
        self._shared = shared
        self._pods = pods
        declare = mgr.controller(shared.trunks.keys(), name="release", workers=shared.options.max_pod_reconcile, **PACE)
        self._controller = declare(shared.health.watched("release", self._reconcile))

    def wake(self, trunk: Trunk) -> None:
        self._controller.enqueue(trunk.instance_id)

    async def _reconcile(self, instance_id: str) -> wv.Requeue | None:
        shared = self._shared
        trunk = await shared.trunks.get(instance_id)
        if trunk is None:
            return None
        cooldown = (await shared.settings.get()).cooldown
        if trunk.next_listing() <= time.monotonic():
            await self._list_again(trunk)
        trunk.observe(await shared.pods_on(instance_id), time.monotonic())
        try:
            doomed = await self._condemn(trunk, cooldown)
            # A TaskGroup would wrap the fence's error in another.
            deletions = (self._delete(trunk, each) for each in doomed)
            for outcome in await asyncio.gather(*deletions, return_exceptions=True):
                if outcome is not None:
                    raise outcome
        finally:
            await self._wake_pods(trunk)
        if not await shared.on_instance.get(instance_id) and not trunk.branches:
            shared.trunks.remove(instance_id)
            return None
        return wake_at(trunk.next_deadline(cooldown))

    async def _list_again(self, trunk: Trunk) -> None:
        shared, doubts, lost, began = self._shared, trunk.doubts, trunk.lost(), time.monotonic()
        try:
            if doubts or lost:
                listed = await self._search(trunk)
            else:  # after a start, every trunk is due at once
                listed = await shared.inventory.branches(trunk.interface, since=trunk.recheck_at)
        except CloudError as error:
            trunk.list_failures += 1
            trunk.list_after = time.monotonic() + retry_delay(trunk.list_failures)
            log.warning("cannot list the branches of %s: %s", trunk.interface.id, error)
            return
        trunk.merge(listed, lost, time.monotonic())
        trunk.doubts, trunk.list_failures = trunk.doubts - doubts, 0
        trunk.recheck_at = began + shared.options.ec2_lag_seconds if doubts or lost else math.inf

    async def _search(self, trunk: Trunk) -> list[Interface]:
        return await self._shared.ec2.search({names.TRUNK_TAG: [trunk.interface.id]}, vpc=trunk.interface.vpc_id)

    async def _condemn(self, trunk: Trunk, cooldown: float) -> list[Branch]:
        """Ends the cool-downs that are over, and returns all that is to be deleted now."""
        shared, now = self._shared, time.monotonic()
        due = trunk.due(now, cooldown)
        spared: set[str] = set()
        if any(each.stray and each.state == "cooling" for each in due):
            for node in await shared.on_instance.get(trunk.instance_id):
                pods = await shared.pods.live.list(fields={"spec.nodeName": node.key.name})
                spared.update(each for pod in pods for each in annotations.interfaces(pod))
        for branch in due:
            if branch.state == "cooling" and branch.entry.eni_id in spared:
                branch.since = now + 1  # another cool-down, for the cache to catch up
            else:
                branch.state = "doomed"
        return [each for each in due if each.state == "doomed"]

    async def _delete(self, trunk: Trunk, branch: Branch) -> None:
        ec2, metrics, entry = self._shared.ec2, self._shared.metrics, branch.entry
        try:
            if not branch.listed:
                if all(each.id != entry.eni_id for each in await self._search(trunk)):
                    trunk.drop(branch)
                    return
                branch.listed = True
            if branch.associated and entry.association_id:
                try:
                    await ec2.disassociate(entry.association_id)
                    branch.associated = False
                except CloudError as error:
                    metrics.trunk_errors.labels("disassociate_trunk_interface").inc()
                    log.warning("deleting the branch %s although %s", entry.eni_id, error)
            await ec2.delete(entry.eni_id)
        except CloudError as error:
            branch.failures += 1
            branch.since = time.monotonic() + retry_delay(branch.failures)
            metrics.trunk_errors.labels("delete_network_interface").inc()
            metrics.branch_failures.labels("delete_branch_error").inc()
            log.warning("the branch %s is not deleted yet: %s", entry.eni_id, error)
            return
        trunk.drop(branch)
        metrics.branch_successes.labels("deleted_branch_succesfully").inc()
        log.info("deleted the branch %s, VLAN id %d", entry.eni_id, entry.vlan_id)

    async def _wake_pods(self, trunk: Trunk) -> None:
        offer = await self._shared.offers.get(trunk.instance_id)
        for key in list(trunk.waiting):
            pod = await self._shared.pods.get(key)
            count = pod.lacks(names.POD_ENI) if pod else 0
            if not count:
                trunk.waiting.pop(key, None)
            elif offer is not None and trunk.has_room(count, offer.capacity):
                self._pods.enqueue(key)
