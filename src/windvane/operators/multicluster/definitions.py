"""ResourceExport and ResourceImport in full, for their CRDs. The controllers read the slimmer views in `kinds`."""

from collections.abc import Mapping
from typing import Annotated, Any

import windvane as wv
from windvane.kinds.core_v1 import ServiceSpec
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.multicluster import payloads


class Reference(wv.Model):
    namespace: str = ""
    name: str = ""


class ScopedReference(Reference):
    scope: str = ""


class Selection(wv.Model):
    pod_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    node_selector: LabelSelector | None = None
    external_entity_selector: LabelSelector | None = None
    service_account: Reference | None = None
    group: str = ""


class AppliedTo(Selection):
    service: Reference | None = None


class Block(wv.Model):
    cidr: str
    except_: tuple[str, ...] = wv.field(default=(), name="except")


class PeerNamespaces(wv.Model):
    match: str = ""
    same_labels: tuple[str, ...] = ()


class Peer(Selection):
    ip_block: Block | None = None
    namespaces: PeerNamespaces | None = None
    fqdn: str = ""
    scope: str = ""


class RulePort(wv.Model):
    protocol: str = ""
    port: int | str | None = None
    end_port: int | None = None
    source_port: int | None = None
    source_end_port: int | None = None


class Icmp(wv.Model):
    icmp_type: int | None = None
    icmp_code: int | None = None


class Igmp(wv.Model):
    igmp_type: int | None = None
    group_address: str = ""


class Protocol(wv.Model):
    icmp: Icmp | None = None
    igmp: Igmp | None = None


class Http(wv.Model):
    host: str = ""
    method: str = ""
    path: str = ""


class Tls(wv.Model):
    sni: str = ""


class Layer7(wv.Model):
    http: Http | None = None
    tls: Tls | None = None


class Rule(wv.Model):
    action: str
    name: str = ""
    applied_to: tuple[AppliedTo, ...] = ()
    from_: tuple[Peer, ...] = wv.field(default=(), name="from")
    to: tuple[Peer, ...] = ()
    to_services: tuple[ScopedReference, ...] = ()
    ports: tuple[RulePort, ...] = ()
    protocols: tuple[Protocol, ...] = ()
    l7_protocols: tuple[Layer7, ...] = wv.field(default=(), name="l7Protocols")
    enable_logging: bool = False
    log_label: str = ""


class Policy(wv.Model):
    """The spec of an Antrea ClusterNetworkPolicy."""

    priority: float
    tier: str = ""
    applied_to: tuple[AppliedTo, ...] = ()
    ingress: tuple[Rule, ...] = ()
    egress: tuple[Rule, ...] = ()


class EntityEndpoint(wv.Model):
    name: str = ""
    ip: str = ""


class EntityPort(wv.Model):
    name: str = ""
    port: int = 0
    protocol: str = ""


class Entity(wv.Model):
    endpoints: tuple[EntityEndpoint, ...] = ()
    ports: tuple[EntityPort, ...] = ()
    external_node: str = ""


class Raw(wv.Model):
    data: bytes = b""


class ExportedEntity(wv.Model):
    external_entity_spec: Entity | None = None


class ExportedService(wv.Model):
    service_spec: ServiceSpec | None = None


class ExportSpec(payloads.ExportFields):
    service: ExportedService | None = None
    cluster_network_policy: Policy | None = None
    external_entity: ExportedEntity | None = None
    raw: Raw | None = None


class ResourceExport(wv.Resource):
    """Something that one cluster, or an administrator, offers to the ClusterSet."""

    KIND = wv.Kind(
        payloads.V1ALPHA1,
        "ResourceExport",
        "resourceexports",
        define=True,
        columns={
            "Cluster ID": ".spec.clusterID",
            "Kind": ".spec.kind",
            "Namespace": ".spec.namespace",
            "Name": ".spec.name",
        },
    )
    spec: ExportSpec | None = None
    status: payloads.Conditions | None = None


class ImportedEntity(wv.Model):
    spec: Entity | None = wv.field(default=None, name="externalentityspec")


class ImportedServiceSpec(payloads.ServiceImportSpec):
    ip_families: tuple[str, ...] = ()
    internal_traffic_policy: str = ""
    traffic_distribution: str = ""


class ImportedServiceStatus(payloads.ServiceImportStatus):
    conditions: tuple[wv.Condition, ...] = ()


class ImportedService(wv.Model):
    api_version: str = ""
    kind: str = ""
    metadata: Annotated[Mapping[str, Any], wv.Schema(description="Not used.")] = {}
    spec: ImportedServiceSpec | None = None
    status: ImportedServiceStatus | None = None


class ImportSpec(payloads.ImportFields):
    cluster_ids: tuple[str, ...] = wv.field(default=(), name="clusterID")
    service_import: ImportedService | None = None
    cluster_network_policy: Policy | None = wv.field(default=None, name="clusternetworkpolicy")
    external_entity: ImportedEntity | None = wv.field(default=None, name="externalentity")
    raw: Raw | None = None


class ResourceImport(wv.Resource):
    """What every member is to have, merged by the leader from the exports."""

    KIND = wv.Kind(
        payloads.V1ALPHA1,
        "ResourceImport",
        "resourceimports",
        define=True,
        columns={"Kind": ".spec.kind", "Namespace": ".spec.namespace", "Name": ".spec.name"},
    )
    spec: ImportSpec | None = None
    status: payloads.ImportStatus | None = None
