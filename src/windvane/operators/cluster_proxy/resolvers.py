"""Service resolvers: their condition, and which Services each cluster exposes through them."""

import logging

import windvane as wv
from windvane.operators.cluster_proxy import names
from windvane.operators.cluster_proxy.kinds import ManagedProxyServiceResolver, ResolverStatus, ServiceReference
from windvane.operators.cluster_proxy.ocm import SET_LABEL, ManagedCluster, ManagedClusterSet

log = logging.getLogger(__name__)

# Both are spelt so on the wire.
_CONDITION = "ServiceResolverAvaliable"
_AVAILABLE = "ManagedProxyServiceResolverAvaliable"
_ANY = "*"  # no label can have this value


def target(resolver: ManagedProxyServiceResolver) -> tuple[str, ServiceReference] | None:
    """The set's name and the Service, if the resolver is legal."""
    spec = resolver.spec
    clusters, service = (spec.managed_cluster_selector, spec.service_selector) if spec else (None, None)
    if not (clusters and clusters.type == "ManagedClusterSet" and clusters.managed_cluster_set):
        return None
    if not (service and service.type == "ServiceRef" and service.service_ref):
        return None
    return clusters.managed_cluster_set.name, service.service_ref


def _set_named(resolver: ManagedProxyServiceResolver) -> list[str]:
    wanted = target(resolver)
    return [wanted[0]] if wanted and not resolver.deleting else []


def _where_to_look(cluster_set: ManagedClusterSet) -> list[str]:
    """The value of the set label that its clusters have, if they must have one."""
    if cluster_set.deleting:
        return []
    return [_ANY if cluster_set.spec.cluster_selector.selector_type == "LabelSelector" else cluster_set.key.name]


def _holds(cluster_set: ManagedClusterSet, cluster: ManagedCluster) -> bool:
    try:
        return cluster_set.holds(cluster)
    except wv.Error:  # a malformed selector, which the resolver's own run has reported
        return False


class Resolvers:
    def __init__(self, mgr: wv.Manager) -> None:
        # Newer charts have dropped the kind from their role, and Helm leaves its CRD behind.
        self._resolvers = mgr.cache(ManagedProxyServiceResolver, "status", optional=True)
        self._sets = mgr.cache(ManagedClusterSet, optional=True)
        # So that a cluster reads, and is woken by, only the resolvers of its own sets.
        self._by_set = self._resolvers.index(_set_named, skip_invalid=True)
        self._by_label = self._sets.index(_where_to_look, skip_invalid=True)
        mgr.reconciler(self._resolvers, name="managedproxyserviceresolver")(self._reconcile)

    async def _reconcile(self, resolver: ManagedProxyServiceResolver) -> None:
        if (wanted := target(resolver)) is None:
            reason = "ManagedProxyServiceResolverNotLegal"
        elif (cluster_set := await self._sets.get(wanted[0])) is None:
            reason = "ManagedClusterSetNotExisted"
        elif cluster_set.deleting:
            reason = "ManagedClusterSetDeleting"
        else:
            reason = _AVAILABLE
            try:
                cluster_set.holds(ManagedCluster())
            except wv.Error as error:
                log.warning("ManagedClusterSet %s holds no cluster: %s", cluster_set.key, error)
        condition = wv.Condition(
            type=_CONDITION, status="True" if reason == _AVAILABLE else "False", reason=reason, message=""
        )
        conditions = condition.set_in(resolver.status.conditions if resolver.status else ())
        await self._resolvers.set_status(resolver, ResolverStatus(conditions=conditions))

    async def exposed(self, cluster: ManagedCluster) -> dict[str, ServiceReference]:
        """The cluster's exposed Services by the host name that clients dial, in order."""
        found = {}
        for label in (cluster.metadata.labels.get(SET_LABEL, ""), _ANY):
            for cluster_set in await self._by_label.get(label):
                if _holds(cluster_set, cluster):
                    for _, service in filter(None, map(target, await self._by_set.get(cluster_set.key.name))):
                        found[names.service_host(cluster.key.name, service.namespace, service.name)] = service
        return dict(sorted(found.items()))
