"""Slim views of Open Cluster Management's clusters, sets, works and deployment settings."""

from collections.abc import Mapping
from typing import Any

import windvane as wv
from windvane.kinds.core_v1 import ResourceClaim
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.cluster_proxy.kinds import NodePlacement

_CLUSTER = "cluster.open-cluster-management.io"
SET_LABEL = f"{_CLUSTER}/clusterset"


class ClusterSpec(wv.Model):
    hub_accepts_client: bool = False


class ManagedCluster(wv.Resource):
    KIND = wv.Kind(f"{_CLUSTER}/v1", "ManagedCluster", "managedclusters", namespaced=False)
    spec: ClusterSpec = wv.field(default_factory=ClusterSpec)


class ClusterSelector(wv.Model):
    selector_type: str = ""
    label_selector: LabelSelector | None = None


class SetSpec(wv.Model):
    cluster_selector: ClusterSelector = wv.field(default_factory=ClusterSelector)


class ManagedClusterSet(wv.Resource):
    KIND = wv.Kind(f"{_CLUSTER}/v1beta2", "ManagedClusterSet", "managedclustersets", namespaced=False)
    spec: SetSpec = wv.field(default_factory=SetSpec)

    def holds(self, cluster: ManagedCluster) -> bool:
        """Raises `Error` if the set's label selector is malformed."""
        selector, labels = self.spec.cluster_selector, cluster.metadata.labels
        if selector.selector_type in ("", "ExclusiveClusterSetLabel"):
            return labels.get(SET_LABEL) == self.metadata.name
        chosen = selector.label_selector if selector.selector_type == "LabelSelector" else None
        return chosen is not None and chosen.matches(labels)


class OrphaningRule(wv.Model):
    group: str | None = None
    resource: str = ""
    namespace: str | None = None
    name: str = ""


class Orphans(wv.Model):
    orphaning_rules: tuple[OrphaningRule, ...] = ()


class DeleteOption(wv.Model):
    propagation_policy: str = ""
    selectively_orphans: Orphans | None = None
    ttl_seconds_after_finished: int | None = None


class Workload(wv.Model):
    manifests: tuple[Mapping[str, Any], ...] = ()


class WorkSpec(wv.Model):
    workload: Workload = wv.field(default_factory=Workload)
    delete_option: DeleteOption | None = None
    # Never set by us. They are here so that an edit which sets them is seen, and undone.
    executor: Any = None
    manifest_configs: Any = None


class WorkStatus(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()


class ManifestWork(wv.Resource):
    KIND = wv.Kind("work.open-cluster-management.io/v1", "ManifestWork", "manifestworks")
    spec: WorkSpec = wv.field(default_factory=WorkSpec)
    status: WorkStatus | None = None


class Variable(wv.Model):
    name: str = ""
    value: str = ""


class ProxyConfig(wv.Model):
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: str = ""
    ca_bundle: bytes = b""


class Resources(wv.Model):
    claims: tuple[ResourceClaim, ...] = ()
    limits: Mapping[str, int | str] = {}
    requests: Mapping[str, int | str] = {}


class ContainerResources(wv.Model):
    container_id: str = wv.field(default="", name="containerID")
    resources: Resources = wv.field(default_factory=Resources)


class DeploymentSettings(wv.Model):
    """The `spec` of an AddOnDeploymentConfig."""

    agent_install_namespace: str = ""
    customized_variables: tuple[Variable, ...] = ()
    node_placement: NodePlacement | None = None
    proxy_config: ProxyConfig = wv.field(default_factory=ProxyConfig)
    resource_requirements: tuple[ContainerResources, ...] = ()
