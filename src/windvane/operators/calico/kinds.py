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


def keep_name(resource: R) -> R:
    meta = resource.metadata
    slim = wv.Meta(resource_version=meta.resource_version, name=meta.name, namespace=meta.namespace, uid=meta.uid)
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


class NodeSpec(wv.Model):
    pod_cidr: str = wv.field(default="", name="podCIDR")


class NodeAddress(wv.Model):
    type: str = ""
    address: str = ""


class NodeStatus(wv.Model):
    addresses: tuple[NodeAddress, ...] = ()


class AddressedNode(Node):
    spec: NodeSpec = wv.field(default_factory=NodeSpec)
    status: NodeStatus = wv.field(default_factory=NodeStatus)


class Placement(wv.Model):
    node_name: str = ""


class PodIp(wv.Model):
    ip: str = ""


class PodStatus(wv.Model):
    phase: str = ""
    pod_ip: str = wv.field(default="", name="podIP")
    pod_ips: tuple[PodIp, ...] = wv.field(default=(), name="podIPs")


class AddressedPod(wv.Resource):
    KIND = Pod.KIND
    spec: Placement = wv.field(default_factory=Placement)
    status: PodStatus = wv.field(default_factory=PodStatus)


class VirtualMachine(wv.Resource):
    KIND = wv.Kind("kubevirt.io/v1", "VirtualMachine", "virtualmachines")


class VirtualMachineInstance(wv.Resource):
    KIND = wv.Kind("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances")


class ServiceSpec(wv.Model):
    type: str = ""
    ip_families: tuple[str, ...] = ()
    load_balancer_class: str = ""
    load_balancer_ip: str = wv.field(default="", name="loadBalancerIP")


class Ingress(wv.Model):
    ip: str = ""
    hostname: str = ""


class LoadBalancerStatus(wv.Model):
    ingress: tuple[Ingress, ...] = ()


class ServiceStatus(wv.Model):
    load_balancer: LoadBalancerStatus = wv.field(default_factory=LoadBalancerStatus)


class Service(wv.Resource):
    KIND = wv.Kind("v1", "Service", "services")
    spec: ServiceSpec = wv.field(default_factory=ServiceSpec)
    status: ServiceStatus = wv.field(default_factory=ServiceStatus)


class Rollout(wv.Model):
    observed_generation: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0


class DaemonSet(wv.Resource):
    KIND = wv.Kind("apps/v1", "DaemonSet", "daemonsets")
    status: Rollout = wv.field(default_factory=Rollout)

    @property
    def rolled_out(self) -> bool:
        status = self.status
        counts = {status.current_number_scheduled, status.updated_number_scheduled, status.number_available}
        return status.observed_generation == self.metadata.generation and counts == {status.desired_number_scheduled}


class Conditions(wv.Model):
    conditions: tuple[wv.Condition, ...] = ()


class IpPoolSpec(wv.Model):
    cidr: str = ""
    disabled: bool = False


class IpPool(wv.Resource):
    KIND = wv.Kind("projectcalico.org/v3", "IPPool", "ippools", namespaced=False)
    spec: IpPoolSpec = wv.field(default_factory=IpPoolSpec)
    status: Conditions = wv.field(default_factory=Conditions)


class Tier(wv.Resource):
    KIND = wv.Kind("projectcalico.org/v3", "Tier", "tiers", namespaced=False)
    status: Conditions = wv.field(default_factory=Conditions)
