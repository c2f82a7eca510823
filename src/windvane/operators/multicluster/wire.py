"""The names, labels and annotations that both roles, Antrea's own controller and antrea-agent agree on."""

import hashlib
from collections.abc import Iterable

from windvane.kinds.core_v1 import ServicePort
from windvane.operators.multicluster.kinds import ExportSpec
from windvane.operators.multicluster.payloads import Port

CONTROLLER = "antrea-mc-controller"
DERIVED = "antrea-mc-"

SERVICE = "Service"
SERVICE_IMPORT = "ServiceImport"
ENDPOINTS = "Endpoints"
CLUSTER_INFO = "ClusterInfo"
LABEL_IDENTITY = "LabelIdentity"
POLICY = "AntreaClusterNetworkPolicy"

FINALIZER = "resourceexport.antrea.io/finalizer"
FINALIZERS = frozenset([FINALIZER, "resourceexport.finalizers.antrea.io"])
TOUCHED = "touch-ts"
IMPORTED_SERVICE = "multicluster.antrea.io/imported-service"
IMPORTED_POLICY = "multicluster.antrea.io/imported-acnp"


def announce_name(cluster: str) -> str:
    return f"member-announce-from-{cluster}"


def label_hash(label: str) -> str:
    return hashlib.sha1(label.encode(), usedforsecurity=False).hexdigest()[:16]


def export_name(spec: ExportSpec) -> str:
    """The name under which a member keeps this export."""
    if spec.kind == CLUSTER_INFO:
        return f"{spec.cluster_id}-clusterinfo"
    if spec.kind == LABEL_IDENTITY:
        return f"{spec.cluster_id}-{label_hash(spec.label_identity.normalized_label if spec.label_identity else '')}"
    return f"{spec.cluster_id}-{spec.namespace}-{spec.name}-{spec.kind.lower()}"


def export_labels(spec: ExportSpec) -> dict[str, str]:
    labels = {"sourceClusterID": spec.cluster_id, "sourceKind": spec.kind}
    if spec.kind in (SERVICE, ENDPOINTS):
        labels |= {"sourceNamespace": spec.namespace, "sourceName": spec.name}
    return labels


def plain_ports(ports: Iterable[ServicePort | Port]) -> tuple[Port, ...]:
    """What makes the ports of two Services the same."""
    return tuple(Port(name=each.name or "", port=each.port, protocol=each.protocol or "TCP") for each in ports)
