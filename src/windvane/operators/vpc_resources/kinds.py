"""The kinds that this operator defines, and the little that it keeps of the others."""

import math
from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec

import windvane as wv
from windvane.kinds.meta_v1 import LabelSelector
from windvane.operators.vpc_resources import names

V = TypeVar("V")


class SecurityGroups(wv.Model):
    group_ids: Annotated[tuple[str, ...], wv.Schema(min_length=1)] = ()


class PolicySpec(wv.Model):
    """Every selector that is present must match, and at least one must be present."""

    pod_selector: LabelSelector | None = None
    service_account_selector: LabelSelector | None = None
    security_groups: SecurityGroups | None = None


class SecurityGroupPolicy(wv.Resource):
    """Gives the new pods that it selects a network interface of their own, with these security groups."""

    KIND = wv.Kind(
        "vpcresources.k8s.aws/v1beta1",
        "SecurityGroupPolicy",
        "securitygrouppolicies",
        define=True,
        short_names=["sgp"],
        columns={"Security-Group-Ids": ".spec.securityGroups.groupIds"},
    )
    spec: PolicySpec | None = None


class Feature(wv.Model):
    name: str = ""
    value: str = ""


class CNINodeSpec(wv.Model):
    features: tuple[Feature, ...] = ()
    tags: Mapping[str, str] = {}
    managed_by: str = ""
    """The controller that keeps this object. If it is empty, that is vpc-resource-controller."""


class CNINodeStatus(wv.Model):
    """What other controllers store here is kept, and is not read."""

    SCHEMA = wv.Schema(preserve_unknown=True)


class CNINode(wv.Resource):
    """Where a node's VPC CNI lists the features that it needs."""

    KIND = wv.Kind(
        "vpcresources.k8s.aws/v1alpha1",
        "CNINode",
        "cninodes",
        namespaced=False,
        define=True,
        short_names=["cnd"],
        columns={"Features": ".spec.features"},
        status_subresource=False,
    )
    spec: CNINodeSpec = wv.field(default_factory=CNINodeSpec)
    status: CNINodeStatus | None = None

    @property
    def foreign(self) -> bool:
        return self.spec.managed_by not in ("", names.CONTROLLER)

    def belongs_to(self, node: "Node") -> bool:
        """False for one that an earlier node of the same name left behind."""
        owners = [each.uid for each in self.metadata.owner_references if each.kind == "Node"]
        if owners:
            return node.metadata.uid in owners
        return self.spec.tags.get(names.INSTANCE_TAG, "") in ("", node.instance_id)


class ENIConfigSpec(wv.Model):
    subnet: str = ""
    security_groups: tuple[str, ...] = ()


class ENIConfig(wv.Resource):
    KIND = wv.Kind("crd.k8s.amazonaws.com/v1alpha1", "ENIConfig", "eniconfigs", namespaced=False)
    spec: ENIConfigSpec = wv.field(default_factory=ENIConfigSpec)


class ConfigMap(wv.Resource):
    KIND = wv.Kind("v1", "ConfigMap", "configmaps")
    data: Mapping[str, str] = {}


class Deployment(wv.Resource):
    KIND = wv.Kind("apps/v1", "Deployment", "deployments")


class ServiceAccount(wv.Resource):
    KIND = wv.Kind("v1", "ServiceAccount", "serviceaccounts")


class NodeSpec(wv.Model):
    provider_id: str = wv.field(default="", name="providerID")


class NodeStatus(wv.Model):
    capacity: Mapping[str, str] = {}


class Node(wv.Resource):
    KIND = wv.Kind("v1", "Node", "nodes", namespaced=False)
    spec: NodeSpec = wv.field(default_factory=NodeSpec)
    status: NodeStatus = wv.field(default_factory=NodeStatus)

    @property
    def os(self) -> str:
        return next(filter(None, map(self.metadata.labels.get, names.OS_LABELS)), "")

    @property
    def instance_id(self) -> str:
        return self.spec.provider_id.rpartition("/")[2]

    @property
    def auto_mode(self) -> bool:
        return self.metadata.labels.get(names.COMPUTE_LABEL) == "auto"

    @property
    def carried_spec(self) -> CNINodeSpec:
        """What its CNINode is to be made with: empty, unless one was deleted."""
        try:
            return msgspec.json.decode(self.metadata.annotations.get(names.CARRIED_SPEC, "{}"), type=CNINodeSpec)
        except (msgspec.DecodeError, RecursionError):
            return CNINodeSpec()


class Resources(wv.Model):
    requests: Mapping[str, str | int | float] = {}
    limits: Mapping[str, str | int | float] = {}


class Container(wv.Model):
    name: str = ""
    resources: Resources = Resources()


class PodSpec(wv.Model):
    node_name: str = ""
    service_account_name: str = ""
    host_network: bool = False
    node_selector: Mapping[str, str] = {}
    containers: tuple[Container, ...] = ()


class PodStatus(wv.Model):
    phase: str = ""


class Pod(wv.Resource):
    KIND = wv.Kind("v1", "Pod", "pods")
    spec: PodSpec = wv.field(default_factory=PodSpec)
    status: PodStatus = wv.field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    def lacks(self, resource: str) -> int:
        """How many units the pod is still to be given."""
        if self.finished or not self.spec.node_name or resource in self.metadata.annotations:
            return 0
        amounts = (each.resources.requests.get(resource) for each in self.spec.containers)
        return max(0, math.ceil(sum(wv.parse_quantity(str(each)) for each in amounts if each)))


def slim_pod(pod: Pod) -> Pod:
    requests = (_ours(each.resources.requests) for each in pod.spec.containers)
    spec = PodSpec(
        node_name=pod.spec.node_name,
        service_account_name=pod.spec.service_account_name,
        containers=tuple(Container(resources=Resources(requests=each)) for each in requests if each),
    )
    metadata = wv.replace(_identity(pod), annotations=_ours(pod.metadata.annotations))
    return Pod(metadata=metadata, spec=spec, status=pod.status)


def slim_node(node: Node) -> Node:
    kept = (*names.OS_LABELS, names.COMPUTE_LABEL, names.TYPE_LABEL, names.TRUNK_LABEL, names.ENI_CONFIG_LABEL)
    labels = {key: node.metadata.labels[key] for key in kept if key in node.metadata.labels}
    carried = {key: value for key, value in node.metadata.annotations.items() if key == names.CARRIED_SPEC}
    created = node.metadata.creation_timestamp
    metadata = wv.replace(_identity(node), labels=labels, annotations=carried, creation_timestamp=created)
    return Node(metadata=metadata, spec=node.spec, status=NodeStatus(capacity=_ours(node.status.capacity)))


def slim_account(account: ServiceAccount) -> ServiceAccount:
    return ServiceAccount(metadata=wv.replace(_identity(account), labels=account.metadata.labels))


def _ours(entries: Mapping[str, V]) -> dict[str, V]:
    return {key: value for key, value in entries.items() if key.startswith(names.PREFIX)}


def _identity(obj: wv.Resource) -> wv.Meta:
    meta = obj.metadata
    return wv.Meta(
        resource_version=meta.resource_version,
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        deletion_timestamp=meta.deletion_timestamp,
    )
