"""Gives an instance its trunk. Each attempt carries on from whatever an earlier one, or an earlier process, left."""

import asyncio
from collections.abc import Sequence

from windvane.operators._cloud.aws import failure
from windvane.operators.vpc_resources import names
from windvane.operators.vpc_resources.ec2 import Instance, Interface
from windvane.operators.vpc_resources.limits import Limits
from windvane.operators.vpc_resources.shared import Offer, Shared
from windvane.operators.vpc_resources.trunk import release

_DESCRIPTION = "aws-k8s-trunk-eni"
_POLLS = (0, 0.25, 0.5, 1, 2, 4)


def device_index(interfaces: Sequence[Interface], limits: Limits) -> int | None:
    """The highest that is free, because the CNI fills from the bottom."""
    taken = {each.attachment.index for each in interfaces if each.attachment and each.attachment.card == 0}
    return max(set(range(min(limits.enis, limits.default_card_enis))) - taken, default=None)


async def ensure_trunk(shared: Shared, instance: Instance, limits: Limits, offer: Offer) -> tuple[Interface, bool]:
    """The attached trunk, and whether it is new and so has no branches. Raises `CloudError`."""
    ec2, tags = shared.ec2, names.common_tags(shared.options.cluster_name, instance.id)
    trunk = instance.trunk or await _left_over(shared, instance, offer, tags)
    if trunk is not None and trunk.attachment is not None:
        if trunk.description == _DESCRIPTION and not trunk.attachment.delete_on_termination:
            await ec2.delete_on_termination(trunk.id, trunk.attachment.id)
        if trunk.attachment.status != "attached":
            await _until_attached(shared, trunk)
        return trunk, False
    index = device_index(instance.interfaces, limits)
    if index is None:
        raise failure("AttachNetworkInterface", "AttachmentLimitExceeded", f"{instance.id} has no free device index")
    subject = f"for the trunk of instance {instance.id}"
    trunk = trunk or await ec2.create(_DESCRIPTION, offer.subnet.id, offer.groups, tags, subject=subject, trunk=True)
    shared.held[trunk.id] += 1
    try:
        await ec2.permit(trunk)
        await ec2.delete_on_termination(trunk.id, await ec2.attach(trunk.id, instance.id, index))
        await _until_attached(shared, trunk)
    finally:
        release(shared.held, trunk.id)
    return trunk, True


async def _left_over(shared: Shared, instance: Instance, offer: Offer, tags: dict[str, str]) -> Interface | None:
    """A trunk from an attempt that failed. Those that cannot serve are deleted."""
    found = await shared.ec2.search({key: [value] for key, value in tags.items()}, vpc=instance.primary.vpc_id)
    known = {each.id: each for each in shared.ec2.lately_made() if each.tags == tags} | {
        each.id: each for each in found
    }
    trunks = [each for each in known.values() if each.description == _DESCRIPTION]
    chosen = next((each for each in trunks if each.attachment and each.attachment.instance_id == instance.id), None)
    for each in trunks:
        if each.status == "available":
            if chosen is None and each.subnet_id == offer.subnet.id and set(each.groups) == set(offer.groups):
                chosen = each
            else:
                await shared.ec2.delete(each.id)
    return chosen


async def _until_attached(shared: Shared, trunk: Interface) -> None:
    for pause in _POLLS:
        await asyncio.sleep(pause)
        attachment = (await shared.ec2.interface(trunk.id)).attachment
        if attachment is not None and attachment.status == "attached":
            return
    raise failure("AttachNetworkInterface", "NotAttachedYet", trunk.id)
