"""The one ClusterSet of a namespace, and the cluster's ID in it."""

import windvane as wv
from windvane.operators.multicluster.kinds import ClusterClaim, ClusterSet, OldClusterSet

_CLAIM = "id.k8s.io"


def declare(mgr: wv.Manager) -> wv.Cache[ClusterSet]:
    """The cache of ClusterSets, and the controller that gives an ID to one from before Antrea 1.13."""
    sets = mgr.cache(ClusterSet, "patch", "status", namespace=mgr.namespace)
    claims = mgr.api(ClusterClaim, "get", namespace=mgr.namespace, optional=True)
    mgr.api(OldClusterSet, namespace=mgr.namespace, optional=True)  # never read, but the CRD serves it

    @mgr.reconciler(sets, workers=1, backoff=(0.25, 10))
    async def cluster_id(found: ClusterSet) -> None:
        if found.spec.cluster_id:
            return
        claim = await claims.get(_CLAIM)
        if claim is None or not claim.value:
            raise wv.Error(f"ClusterSet {found.key} has no spec.clusterID, and there is no ClusterClaim {_CLAIM}")
        await sets.patch(found, wv.replace(found, spec=wv.replace(found.spec, cluster_id=claim.value)))

    return sets


async def current(sets: wv.Api[ClusterSet]) -> ClusterSet | None:
    """The oldest: two created at the same moment can both get past the webhook."""
    found = [each for each in await sets.list() if not each.deleting]
    return min(found, key=lambda each: str(each.metadata.creation_timestamp), default=None)
