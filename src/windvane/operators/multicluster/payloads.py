"""The records that several of the kinds share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated

import windvane as wv
from windvane.kinds.core_v1 import EndpointSubset, SessionAffinityConfig

V1ALPHA1 = "multicluster.crd.antrea.io/v1alpha1"
V1ALPHA2 = "multicluster.crd.antrea.io/v1alpha2"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Condition(wv.Model):
    """Antrea's own kind of condition, which has no `observedGeneration`."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None

    def after(self, earlier: Iterable["Condition"]) -> "Condition":
        """This condition with its time, which moves only if its status differs from that among `earlier`."""
        return next(each for each in wv.set_condition(earlier, self) if each.type == self.type)


class Conditions(wv.Model):
    conditions: tuple[Condition, ...] = ()


class ClusterStatus(wv.Model):
    cluster_id: str = wv.field(default="", name="clusterID")
    conditions: tuple[Condition, ...] = ()


class ImportStatus(wv.Model):
    cluster_statuses: tuple[ClusterStatus, ...] = ()


class GatewayInfo(wv.Model):
    gateway_ip: str = wv.field(default="", name="gatewayIP")


class WireGuard(wv.Model):
    public_key: str = ""


class ClusterInfo(wv.Model):
    """How the other members reach a cluster."""

    cluster_id: str = wv.field(default="", name="clusterID")
    service_cidr: str = wv.field(default="", name="serviceCIDR")
    pod_cidrs: tuple[str, ...] = wv.field(default=(), name="podCIDRs")
    gateway_infos: tuple[GatewayInfo, ...] = ()
    wire_guard: WireGuard | None = None


class Subsets(wv.Model):
    subsets: tuple[EndpointSubset, ...] = ()


class ExportedLabel(wv.Model):
    normalized_label: str = ""


class NumberedLabel(wv.Model):
    label: str = ""
    id: int = 0


class Port(wv.Model):
    name: str = ""
    port: int
    protocol: str = ""
    app_protocol: str = ""


class ServiceImportSpec(wv.Model):
    type: Annotated[str, wv.Schema(enum=["ClusterSetIP", "Headless"])]
    ports: tuple[Port, ...]
    ips: tuple[str, ...] = ()
    session_affinity: str = ""
    session_affinity_config: SessionAffinityConfig | None = None


class ExportingCluster(wv.Model):
    cluster: str


class ServiceImportStatus(wv.Model):
    clusters: Annotated[tuple[ExportingCluster, ...], wv.Schema(keys=["cluster"])] = ()


class ExportFields(wv.Model):
    cluster_id: str = wv.field(default="", name="clusterID")
    namespace: str = ""
    name: str = ""
    kind: str = ""
    endpoints: Subsets | None = None
    cluster_info: ClusterInfo | None = None
    label_identity: ExportedLabel | None = None


class ImportFields(wv.Model):
    namespace: str = ""
    name: str = ""
    kind: str = ""
    endpoints: Subsets | None = None
    cluster_info: ClusterInfo | None = wv.field(default=None, name="clusterinfo")
    label_identity: NumberedLabel | None = None
