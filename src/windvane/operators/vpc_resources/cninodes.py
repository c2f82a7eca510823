"""The controller that keeps a CNINode for each node, and clears up after a node that has gone."""

import asyncio
import logging
from datetime import UTC, datetime

import msgspec

import windvane as wv
from windvane.operators._cloud.errors import CloudError
from windvane.operators.vpc_resources import cleaner, names
from windvane.operators.vpc_resources.kinds import CNINode, Node
from windvane.operators.vpc_resources.shared import PACE, Shared

log = logging.getLogger("windvane.vpc-resources")

FINALIZER = "networking.k8s.aws/resource-cleanup"
_PATIENCE = 180.0


def completed(cni_node: CNINode, node: Node, cluster: str) -> CNINode:
    """`cni_node` with all that is ours to set."""
    meta = cni_node.metadata
    tags = {names.CLUSTER_NAME_TAG: cluster} | ({names.INSTANCE_TAG: node.instance_id} if node.instance_id else {})
    # Blocking the node's deletion would take a permission that upstream's role lacks.
    owner = wv.replace(node.as_owner(), block_owner_deletion=None)
    cni_node = cni_node.with_meta(
        labels={**meta.labels, **({names.OS_LABEL: node.os} if node.os else {})},
        finalizers=tuple(dict.fromkeys((*meta.finalizers, FINALIZER))),
        owner_references=meta.owner_references or (owner,),
    )
    return wv.replace(cni_node, spec=wv.replace(cni_node.spec, tags={**cni_node.spec.tags, **tags}))


class CNINodes:
    def __init__(self, mgr: wv.Manager, shared: Shared) -> None:
        self._shared = shared
        keys = shared.nodes.keys(), shared.cni_nodes.keys()
        declare = mgr.controller(*keys, name="cninodes", workers=shared.options.max_node_reconcile, **PACE)
        declare(shared.health.watched("cninodes", self._reconcile))

    async def _reconcile(self, key: wv.Key) -> wv.Requeue | None:
        shared = self._shared
        node, cni_node = await shared.nodes.get(key), await shared.cni_nodes.get(key)
        if cni_node is None:
            if node is not None and not node.auto_mode and await shared.cni_nodes.served():
                await self._create(node)
        elif cni_node.foreign:
            return None
        elif node is None or not cni_node.belongs_to(node):
            # The garbage collector deletes it. A successor gets its own once it has gone.
            if cni_node.metadata.deletion_timestamp is not None and FINALIZER in cni_node.metadata.finalizers:
                return await self._finalize(cni_node, cni_node.metadata.deletion_timestamp)
        elif cni_node.deleting:
            if not node.auto_mode:
                await self._carry(node, msgspec.json.encode(cni_node.spec).decode())
            # A feature that the CNI added since this read must be carried too.
            await shared.cni_nodes.remove_finalizer(cni_node, FINALIZER, if_unchanged=True)
        elif not node.auto_mode:
            await shared.cni_nodes.patch(cni_node, completed(cni_node, node, shared.options.cluster_name))
            await self._carry(node, None)
        return None

    async def _carry(self, node: Node, spec: str | None) -> None:
        """The CNI lists its features only when it starts, so they must outlive both the CNINode and this process."""
        if node.metadata.annotations.get(names.CARRIED_SPEC) != spec:
            # Upstream's role lets us write a node only through its status, which takes annotations too.
            patch = {"metadata": {"annotations": {names.CARRIED_SPEC: spec}}}
            await self._shared.nodes.patch(node, patch, subresource="status")

    async def _create(self, node: Node) -> None:
        shared = self._shared
        fresh = CNINode(metadata=wv.Meta(name=node.key.name), spec=node.carried_spec)
        try:
            await shared.cni_nodes.create(completed(fresh, node, shared.options.cluster_name))
        except wv.ApiError as error:
            if not isinstance(error, wv.Conflict):
                shared.events.warning(node, "CNINodeCreationFailed", f"Cannot create the CNINode: {error}")
            raise

    async def _finalize(self, cni_node: CNINode, deleted: datetime) -> wv.Requeue | None:
        shared, instance_id = self._shared, cni_node.spec.tags.get(names.INSTANCE_TAG)
        linux = cni_node.metadata.labels.get(names.OS_LABEL) == "linux"
        if linux and instance_id and not await shared.on_instance.get(instance_id):
            try:
                async with asyncio.timeout(max(_PATIENCE - _age(deleted), 30)):
                    found = await cleaner.unattached(shared.ec2, {names.INSTANCE_TAG: [instance_id]})
                    if failures := await cleaner.delete_unused(shared.ec2, shared.in_use, [each.id for each in found]):
                        raise failures[0]
            except (CloudError, TimeoutError) as error:
                shared.metrics.cleanup_failures.inc()
                age, cause = _age(deleted), str(error) or "EC2 did not answer"
                if age < _PATIENCE:
                    log.warning("cannot clear up after %s yet: %s", instance_id, cause)
                    # Waiting as long again as it has been failing doubles the pause.
                    return wv.Requeue(after=min(max(age - 1, 0.5), 60, _PATIENCE - age))
                log.warning("leaving the interfaces of %s to the cleaner: %s", instance_id, cause)
        await shared.cni_nodes.remove_finalizer(cni_node, FINALIZER)
        return None


def _age(moment: datetime) -> float:
    return (datetime.now(UTC) - moment).total_seconds()
