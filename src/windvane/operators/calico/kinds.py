"""The parts of Kubernetes objects that the operator reads. Nothing else is kept in memory."""

from typing import TypeVar

import windvane as wv
from windvane.kinds.meta_v1 import LabelSelector

R = TypeVar("R", bound=wv.Resource)


def keep_labels(resource: R) -> R:
    """Drops the metadata that Calico has no use for. Annotations are often most of an object."""
    meta = resource.metadata
    slim = wv.Meta(
        resource_version=meta.resource_version,
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        labels=meta.labels,
    )
    return wv.replace(resource, metadata=slim)


class Namespace(wv.Resource):
    KIND = wv.Kind("v1", "Namespace", "namespaces", namespaced=False)


class ServiceAccount(wv.Resource):
    KIND = wv.Kind("v1", "ServiceAccount", "serviceaccounts")


class Node(wv.Resource):
    KIND = wv.Kind("v1", "Node", "nodes", namespaced=False)


class PodSpec(wv.Model):
    host_network: bool = False
    service_account_name: str = ""


class Pod(wv.Resource):
    KIND = wv.Kind("v1", "Pod", "pods")
    spec: PodSpec = wv.field(default_factory=PodSpec)


class IpBlock(wv.Model):
    cidr: str = ""
    excepted: tuple[str, ...] = wv.field(default=(), name="except")


class Peer(wv.Model):
    """An absent selector is `None`, and differs from an empty one."""

    pod_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    ip_block: IpBlock | None = None


class Port(wv.Model):
    protocol: str = ""
    port: int | str | None = None
    end_port: int | None = None


class IngressRule(wv.Model):
    peers: tuple[Peer, ...] = wv.field(default=(), name="from")
    ports: tuple[Port, ...] = ()


class EgressRule(wv.Model):
    peers: tuple[Peer, ...] = wv.field(default=(), name="to")
    ports: tuple[Port, ...] = ()


class PolicySpec(wv.Model):
    pod_selector: LabelSelector | None = None
    policy_types: tuple[str, ...] = ()
    ingress: tuple[IngressRule, ...] = ()
    egress: tuple[EgressRule, ...] = ()


class NetworkPolicy(wv.Resource):
    KIND = wv.Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
    spec: PolicySpec = wv.field(default_factory=PolicySpec)
