"""The kinds that the controllers read and write."""

from collections.abc import Mapping
from typing import Annotated, Any

import windvane as wv
from windvane.kinds import core_v1, discovery_v1
from windvane.operators.multicluster import definitions, payloads
from windvane.operators.multicluster.payloads import V1ALPHA1, V1ALPHA2

_MCS = "multicluster.x-k8s.io/v1alpha1"
_SET_COLUMNS = {
    "Leader Cluster Namespace": ".spec.namespace",
    "Total Clusters": ".status.totalClusters",
    "Ready Clusters": ".status.readyClusters",
}
_EXACTLY_ONE = wv.Schema(required=True, min_length=1, max_length=1)


class Leader(wv.Model):
    cluster_id: str = wv.field(default="", name="clusterID")
    server: str = ""
    """The URL of the leader's API server."""
    secret: str = ""
    """A Secret in this namespace, with the keys ca.crt and token."""


class ClusterSetSpec(wv.Model):
    cluster_id: Annotated[str, wv.Schema(required=True)] = wv.field(default="", name="clusterID")
    """The ID of this cluster."""
    leaders: Annotated[tuple[Leader, ...], _EXACTLY_ONE] = ()
    namespace: str = ""
    """The leader's namespace, where exports and imports are kept."""


class ClusterSetStatus(wv.Model):
    observed_generation: int = 0
    total_clusters: int = 0
    ready_clusters: int = 0
    conditions: tuple[payloads.Condition, ...] = ()
    cluster_statuses: tuple[payloads.ClusterStatus, ...] = ()


class ClusterSet(wv.Resource):
    """This cluster's place in a set of clusters. Its name is the set's ID."""

    KIND = wv.Kind(V1ALPHA2, "ClusterSet", "clustersets", define=True, storage=True, columns=_SET_COLUMNS)
    spec: ClusterSetSpec = ClusterSetSpec()
    status: ClusterSetStatus = ClusterSetStatus()

    @property
    def leader(self) -> Leader:
        return self.spec.leaders[0] if self.spec.leaders else Leader()


class OldCluster(Leader):
    service_account: str = ""


class OldClusterSetSpec(wv.Model):
    leaders: Annotated[tuple[OldCluster, ...], _EXACTLY_ONE] = ()
    members: tuple[OldCluster, ...] = ()
    namespace: str = ""


class OldClusterSet(wv.Resource):
    """A ClusterSet as written before Antrea 1.13."""

    KIND = wv.Kind(V1ALPHA1, "ClusterSet", "clustersets", define=True, columns=_SET_COLUMNS)
    spec: OldClusterSetSpec | None = None
    status: ClusterSetStatus | None = None


class ClusterClaim(wv.Resource):
    KIND = wv.Kind(V1ALPHA2, "ClusterClaim", "clusterclaims")
    value: str = ""


class Announce(wv.Resource):
    """A member's sign of life."""

    KIND = wv.Kind(
        V1ALPHA1,
        "MemberClusterAnnounce",
        "memberclusterannounces",
        define=True,
        columns={"Cluster ID": ".clusterID", "ClusterSet ID": ".clusterSetID"},
    )
    cluster_id: str = wv.field(default="", name="clusterID")
    cluster_set_id: str = wv.field(default="", name="clusterSetID")
    leader_cluster_id: str = wv.field(default="", name="leaderClusterID")


class ServicePorts(wv.Model):
    ports: tuple[core_v1.ServicePort, ...] = ()


class ExportedService(wv.Model):
    service_spec: ServicePorts = ServicePorts()


class ExportSpec(payloads.ExportFields):
    service: ExportedService | None = None
    # Untyped, here and in an import, so that a field from a newer Antrea is carried too.
    cluster_network_policy: Mapping[str, Any] | None = None


class ResourceExport(wv.Resource):
    KIND = definitions.ResourceExport.KIND
    spec: ExportSpec = ExportSpec()
    status: payloads.Conditions = payloads.Conditions()


class ImportedService(wv.Model):
    spec: payloads.ServiceImportSpec | None = None


class ImportSpec(payloads.ImportFields):
    service_import: ImportedService | None = None
    cluster_network_policy: Mapping[str, Any] | None = wv.field(default=None, name="clusternetworkpolicy")


class ResourceImport(wv.Resource):
    KIND = definitions.ResourceImport.KIND
    spec: ImportSpec = ImportSpec()
    status: payloads.ImportStatus = payloads.ImportStatus()


class Gateway(wv.Resource):
    """The Node through which this cluster's traffic to other members passes."""

    KIND = wv.Kind(
        V1ALPHA1, "Gateway", "gateways", define=True, columns={"Gateway IP": ".gatewayIP", "Internal IP": ".internalIP"}
    )
    gateway_ip: str = wv.field(default="", name="gatewayIP")
    internal_ip: str = wv.field(default="", name="internalIP")
    service_cidr: str = wv.field(default="", name="serviceCIDR")
    wire_guard: payloads.WireGuard | None = None


class ClusterInfoImport(wv.Resource):
    """Another member's addresses, for antrea-agent."""

    KIND = wv.Kind(
        V1ALPHA1,
        "ClusterInfoImport",
        "clusterinfoimports",
        define=True,
        columns={"Cluster ID": ".spec.clusterID", "Service CIDR": ".spec.serviceCIDR"},
    )
    spec: payloads.ClusterInfo | None = None
    status: payloads.Conditions | None = None


class LabelIdentity(wv.Resource):
    """The number that stands for a set of Pod labels throughout the ClusterSet."""

    KIND = wv.Kind(
        V1ALPHA1,
        "LabelIdentity",
        "labelidentities",
        namespaced=False,
        define=True,
        columns={"Label": ".spec.label", "ID": ".spec.id"},
    )
    spec: payloads.NumberedLabel | None = None


class ServiceExportStatus(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()


class ServiceExport(wv.Resource):
    """Asks for the Service of the same name to be shared with the ClusterSet."""

    KIND = wv.Kind(_MCS, "ServiceExport", "serviceexports", define=True, short_names=["svcex"])
    status: ServiceExportStatus = ServiceExportStatus()


class ServiceImport(wv.Resource):
    """A Service that some member of the ClusterSet exports."""

    KIND = wv.Kind(
        _MCS,
        "ServiceImport",
        "serviceimports",
        define=True,
        short_names=["svcim"],
        columns={"Type": ".spec.type", "IP": ".spec.ips"},
    )
    spec: payloads.ServiceImportSpec | None = None
    status: payloads.ServiceImportStatus | None = None


class ClusterNetworkPolicy(wv.Resource):
    KIND = wv.Kind("crd.antrea.io/v1beta1", "ClusterNetworkPolicy", "clusternetworkpolicies", namespaced=False)
    spec: Mapping[str, Any] = {}


class Tier(wv.Resource):
    KIND = wv.Kind("crd.antrea.io/v1beta1", "Tier", "tiers", namespaced=False)


class ServiceSpec(ServicePorts):
    type: str = ""
    selector: Mapping[str, str] = {}
    cluster_ip: str = wv.field(default="", name="clusterIP")
    cluster_ips: tuple[str, ...] = wv.field(default=(), name="clusterIPs")


class Service(wv.Resource):
    KIND = core_v1.Service.KIND
    spec: ServiceSpec = ServiceSpec()


class Readiness(wv.Model):
    ready: bool = True


class Backend(wv.Model):
    addresses: tuple[str, ...] = ()
    conditions: Readiness = Readiness()


class EndpointSlice(wv.Resource):
    KIND = discovery_v1.EndpointSlice.KIND
    address_type: str = ""
    endpoints: tuple[Backend, ...] = ()
    ports: tuple[core_v1.EndpointPort, ...] = ()


class NodeCondition(wv.Model):
    type: str = ""
    status: str = ""


class NodeStatus(wv.Model):
    addresses: tuple[core_v1.NodeAddress, ...] = ()
    conditions: tuple[NodeCondition, ...] = ()


class Node(wv.Resource):
    KIND = core_v1.Node.KIND
    status: NodeStatus = NodeStatus()


class Pod(wv.Resource):
    KIND = core_v1.Pod.KIND


class Namespace(wv.Resource):
    KIND = core_v1.Namespace.KIND
