"""Keeps the ClusterOperator current."""

from collections.abc import Iterable

import windvane as wv
from windvane.kinds.core_v1 import Namespace
from windvane.operators.cloud_credentials import conditions, health, names
from windvane.operators.cloud_credentials.cluster import OPERATOR_VERBS, Cluster
from windvane.operators.cloud_credentials.kinds import (
    CloudCredential,
    ClusterOperator,
    ClusterVersion,
    OperandVersion,
    OperatorStatus,
    RelatedObject,
)
from windvane.operators.cloud_credentials.labeller import Labeller
from windvane.operators.cloud_credentials.metrics import Metrics
from windvane.operators.cloud_credentials.pod_identity import PodIdentity


def declare(
    mgr: wv.Manager, cluster: Cluster, labeller: Labeller, webhook: PodIdentity | None, metrics: Metrics
) -> None:
    if ClusterOperator not in cluster.found.served:
        return
    operators = mgr.cache(ClusterOperator, *OPERATOR_VERBS, name=names.CLUSTER_OPERATOR)
    versions = (OperandVersion(name="operator", version=cluster.options.release_version),)
    # A run reads and lists every request, so the more there are, the fewer runs a burst of changes gets.
    pace, cost = wv.RateLimiter(4, 10), 1

    @mgr.singleton(resync=300)
    async def status() -> wv.Requeue | None:
        nonlocal cost
        for _ in range(cost):
            await pace.wait()
        with metrics.timed("status"):
            fresh = ClusterOperator(metadata=wv.Meta(name=names.CLUSTER_OPERATOR), spec={})
            operator = await operators.get(fresh.key) or await operators.create(fresh)
            requests = await cluster.requests.list(namespace=cluster.namespace, skip_invalid=True)
            cost = min(1 + len(requests) // 50, 120)
            mode, root, config = await cluster.mode(), await cluster.root(), await cluster.singleton(CloudCredential)
            seen = health.Observed(
                now=conditions.now(),
                mode=mode,
                requests=[] if mode.manual else [each for each in requests if cluster.is_ours(each)],
                webhook=await webhook.health() if webhook else None,
                labels_missing=await labeller.behind(),
                version_changed=operator.status.versions != versions,
                missing_root=str(root) if cluster.platform and root.data is None else "",
                checks_upgrades=ClusterVersion in cluster.found.served,
                cluster_version=await _cluster_version(cluster),
                upgradeable_to=config.metadata.annotations.get(names.UPGRADEABLE_TO, "") if config else "",
            )
            related = [
                Namespace(metadata=wv.Meta(name=cluster.namespace)),
                CloudCredential(metadata=wv.Meta(name="cluster")),
                await cluster.old_config(),
                *requests,
                *(await webhook.related() if webhook else ()),
            ]
            wanted = OperatorStatus(
                conditions=health.assess(seen, operator.status.conditions),
                versions=versions,
                related_objects=_references(each for each in related if each is not None),
            )
            if wanted != operator.status:
                await operators.patch(operator, {"status": wanted}, subresource="status")
            wait = health.next_change(seen)
            return None if wait is None else wv.Requeue(after=wait)


async def _cluster_version(cluster: Cluster) -> ClusterVersion | None:
    try:
        return await cluster.singleton(ClusterVersion)
    except wv.Error:
        return None  # that is one condition's news, and must not silence the other three


def _references(objects: Iterable[wv.Resource]) -> tuple[RelatedObject, ...]:
    rows = sorted((each.key.name, each.KIND.group, each.KIND.plural, each.key.namespace) for each in objects)
    return tuple(
        RelatedObject(name=name, group=group, resource=resource, namespace=namespace)
        for name, group, resource, namespace in rows
    )
