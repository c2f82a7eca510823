"""Finds and deletes interfaces that nothing uses any more."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.vpc_resources import names
from windvane.operators.vpc_resources.ec2 import Ec2, Interface
from windvane.operators.vpc_resources.health import Health
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.options import Options

log = logging.getLogger("windvane.vpc-resources")

InUse = Callable[[str], Awaitable[bool]] | None  # None where no pod is known


async def unattached(ec2: Ec2, tags: Mapping[str, list[str]]) -> list[Interface]:
    """The available interfaces with these tags that we or the CNI made."""
    return await ec2.search({names.OWNER_TAG: [names.OWNER, names.CNI_OWNER], **tags}, status="available")


async def delete_unused(ec2: Ec2, in_use: InUse, interface_ids: Iterable[str]) -> list[CloudError]:
    """Returns the failures: one does not keep the rest from being tried."""
    failures = []
    for interface_id in interface_ids:
        if not (in_use and await in_use(interface_id)):
            try:
                await ec2.delete(interface_id)
            except CloudError as error:
                log.warning("cannot delete the leaked interface %s: %s", interface_id, error)
                failures.append(error)
            else:
                log.info("deleted the leaked interface %s", interface_id)
    return failures


def declare(mgr: wv.Manager, options: Options, metrics: Metrics, ec2: Ec2, health: Health, in_use: InUse) -> None:
    cluster = options.cluster_name
    ours = [{names.cluster_tag(cluster): ["owned"]}, {names.CLUSTER_NAME_TAG: [cluster]}]
    searches = [{}] if options.disable_controller else ours
    suspects: set[str] = set()

    @mgr.task(every=options.eni_cleanup_interval_seconds)
    async def cleaner() -> None:
        nonlocal suspects
        earlier, suspects = suspects, set()  # a sweep that fails breaks the row
        with health.running("cleaner"):
            found = {each.id: each for tags in searches for each in await unattached(ec2, tags)}
        owners = Counter(each.tags.get(names.OWNER_TAG) for each in found.values())
        metrics.ours_available.set(owners[names.OWNER])
        metrics.cni_available.set(owners[names.CNI_OWNER])
        unused = {each for each in found if not (in_use and await in_use(each))}
        metrics.leaked.set(len(await delete_unused(ec2, in_use, sorted(unused & earlier))))
        suspects = unused
