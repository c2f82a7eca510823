"""Service resolvers: their condition, and which Services each cluster exposes through them."""

import logging
from contextlib import suppress

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.kinds import ManagedProxyServiceResolver, ResolverStatus, ServiceReference
from windvane.operators.cluster_proxy.ocm import ManagedCluster, ManagedClusterSet

log = logging.getLogger(__name__)

# Both are spelt so on the wire.
_CONDITION = "ServiceResolverAvaliable"
_AVAILABLE = "ManagedProxyServiceResolverAvaliable"


def target(resolver: ManagedProxyServiceResolver) -> tuple[str, ServiceReference] | None:
    """The set's name and the Service, if the resolver is legal."""
    spec = resolver.spec
    clusters, service = (spec.managed_cluster_selector, spec.service_selector) if spec else (None, None)
    if not (clusters and clusters.type == "ManagedClusterSet" and clusters.managed_cluster_set):
        return None
    if not (service and service.type == "ServiceRef" and service.service_ref):
        return None
    return clusters.managed_cluster_set.name, service.service_ref


class Resolvers:
    def __init__(self, mgr: wv.Manager) -> None:
        # Newer charts have dropped the kind from their role, and Helm leaves its CRD behind.
        self._resolvers = mgr.cache(ManagedProxyServiceResolver, "status", optional=True)
        self._sets = mgr.cache(ManagedClusterSet, optional=True)
        mgr.reconciler(self._resolvers, name="managedproxyserviceresolver")(self._reconcile)

    async def _reconcile(self, resolver: ManagedProxyServiceResolver) -> None:
        if (wanted := target(resolver)) is None:
            reason = "ManagedProxyServiceResolverNotLegal"
        elif (cluster_set := await self._sets.get(wanted[0])) is None:
            reason = "ManagedClusterSetNotExisted"
        elif cluster_set.metadata.deletion_timestamp is not None:
            reason = "ManagedClusterSetDeleting"
        else:
            reason = _AVAILABLE
            try:
                cluster_set.holds(ManagedCluster())
            except wv.Error as error:
                log.warning("ManagedClusterSet %s holds no cluster: %s", cluster_set.key, error)
        condition = wv.Condition(type=_CONDITION, status=str(reason == _AVAILABLE), reason=reason, message="")
        conditions = condition.set_in(resolver.status.conditions if resolver.status else ())
        await self._resolvers.set_status(resolver, ResolverStatus(conditions=conditions))

    async def exposed(self, cluster: ManagedCluster) -> dict[str, ServiceReference]:
        """The cluster's exposed Services by the host name that clients dial, in order."""
        found = {}
        for resolver in await self._resolvers.list(skip_invalid=True):
            if resolver.metadata.deletion_timestamp is not None or (wanted := target(resolver)) is None:
                continue
            cluster_set, service = await self._sets.get(wanted[0]), wanted[1]
            if cluster_set is not None and cluster_set.metadata.deletion_timestamp is None:
                with suppress(wv.Error):  # a malformed selector, which the resolver's own run has reported
                    if cluster_set.holds(cluster):
                        found[names.service_host(cluster.key.name, service.namespace, service.name)] = service
        return dict(sorted(found.items()))
