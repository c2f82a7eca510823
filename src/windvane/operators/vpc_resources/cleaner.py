"""Finds and deletes interfaces that nothing uses any more."""

import logging
from collections import Counter
from collections.abc import Iterable

import windvane as wv
from windvane.operators.vpc_resources import names
from windvane.operators.vpc_resources.aws import AwsError
from windvane.operators.vpc_resources.ec2 import Interface
from windvane.operators.vpc_resources.shared import Shared

log = logging.getLogger("windvane.vpc-resources")


async def unattached(shared: Shared, tag: str, value: str) -> list[Interface]:
    """The available interfaces with this tag that we or the CNI made."""
    return await shared.ec2.search({names.OWNER_TAG: [names.OWNER, names.CNI_OWNER], tag: [value]}, status="available")


async def delete_unused(shared: Shared, interface_ids: Iterable[str]) -> list[AwsError]:
    """Returns the failures: one does not keep the rest from being tried."""
    failures = []
    for interface_id in interface_ids:
        if not await _in_use(shared, interface_id):
            try:
                await shared.ec2.delete(interface_id)
            except AwsError as error:
                log.warning("cannot delete the leaked interface %s: %s", interface_id, error)
                failures.append(error)
            else:
                log.info("deleted the leaked interface %s", interface_id)
    return failures


async def _in_use(shared: Shared, interface_id: str) -> bool:
    return bool(await shared.holders.get(interface_id)) or interface_id in shared.held


def declare(mgr: wv.Manager, shared: Shared) -> None:
    cluster, metrics = shared.options.cluster_name, shared.metrics
    suspects: set[str] = set()

    @mgr.task(every=shared.options.eni_cleanup_interval_seconds)
    async def cleaner() -> None:
        nonlocal suspects
        earlier, suspects = suspects, set()  # a sweep that fails breaks the row
        tags = ((names.cluster_tag(cluster), "owned"), (names.CLUSTER_NAME_TAG, cluster))
        found = {each.id: each for tag in tags for each in await unattached(shared, *tag)}
        owners = Counter(each.tags.get(names.OWNER_TAG) for each in found.values())
        metrics.ours_available.set(owners[names.OWNER])
        metrics.cni_available.set(owners[names.CNI_OWNER])
        unused = {each for each in found if not await _in_use(shared, each)}
        metrics.leaked.set(len(await delete_unused(shared, sorted(unused & earlier))))
        suspects = unused
