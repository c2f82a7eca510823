"""The three admission webhooks. They never call EC2: a late answer lets a pod in without its security groups."""

from collections.abc import Mapping
from typing import Any

import windvane as wv
from windvane.operators.vpc_resources import names
from windvane.operators.vpc_resources.kinds import Node, Pod, Resources
from windvane.operators.vpc_resources.names import POD_ENI, PRIVATE_IP
from windvane.operators.vpc_resources.shared import Shared

_FARGATE_LABEL = "eks.amazonaws.com/fargate-profile"
_FARGATE_GROUPS = "fargate.amazonaws.com/pod-sg"
_CNI = "system:serviceaccount:kube-system:aws-node"
_CONTROLLERS = (
    "system:serviceaccount:kube-system:vpc-resource-controller",
    "system:serviceaccount:kube-system:eks-vpc-resource-controller",
    "eks:vpc-resource-controller",
)


def declare(mgr: wv.Manager, shared: Shared) -> None:
    async def groups(pod: Pod) -> list[str]:
        try:
            return await shared.policies.groups(pod)
        except wv.Error as error:
            raise wv.Denied(f"Failed to get Matching SGP for Pods, rejecting event, error {error}") from None

    @mgr.mutate(Pod, "/mutate-v1-pod", name="mpod.vpc.k8s.aws", operations=["CREATE"], failure_policy="Ignore")
    async def mutate_pod(review: wv.Review[Pod]) -> Pod | None:
        pod = review.object
        if review.operation != "CREATE" or pod.spec.host_network:
            return None
        if _FARGATE_LABEL in pod.metadata.labels:
            return _with_fargate_groups(pod, await groups(pod))
        if any(pod.spec.node_selector.get(label) == "windows" for label in names.OS_LABELS):
            return _requesting(pod, PRIVATE_IP) if (await shared.settings.get()).windows_ipam else None
        return _requesting(pod, POD_ENI) if await groups(pod) else None

    @mgr.validate(Pod, "/validate-v1-pod", name="vpod.vpc.k8s.aws", failure_policy="Ignore")
    async def validate_pod(review: wv.Review[Pod]) -> None:
        new, old = review.object.metadata.annotations, review.old.metadata.annotations if review.old else {}
        if review.old is not None and new.get(_FARGATE_GROUPS) != old.get(_FARGATE_GROUPS):
            raise wv.Denied("annotation is not set by mutating webhook")
        for key in (POD_ENI, PRIVATE_IP):
            if new.get(key) == old.get(key) or (review.old is not None and review.user in _CONTROLLERS):
                continue
            if key == POD_ENI or (await shared.settings.get()).windows_ipam:
                if review.old is None:
                    raise wv.Denied(f"pod cannot be created with {key} annotation")
                raise wv.Denied("annotation is not set by vpc-resource-controller")

    @mgr.validate(Node, "/validate-v1-node", name="vnode.vpc.k8s.aws", operations=["UPDATE"], failure_policy="Ignore")
    async def validate_node(review: wv.Review[Node]) -> None:
        if review.user == _CNI and _closed_to_cni(review.raw) != _closed_to_cni(review.old_raw or {}):
            raise wv.Denied("aws-node can only update limited fields on the Node Object")


def _requesting(pod: Pod, resource: str) -> Pod | None:
    if not pod.spec.containers:
        return None
    first, *others = pod.spec.containers
    one = {resource: "1"}
    resources = Resources(requests={**first.resources.requests, **one}, limits={**first.resources.limits, **one})
    return wv.replace(pod, spec=wv.replace(pod.spec, containers=(wv.replace(first, resources=resources), *others)))


def _with_fargate_groups(pod: Pod, groups: list[str]) -> Pod:
    annotations = _without(pod.metadata.annotations, _FARGATE_GROUPS)
    if groups:
        annotations[_FARGATE_GROUPS] = ",".join(groups)
    return pod.with_meta(annotations=annotations)


def _closed_to_cni(node: Mapping[str, Any]) -> dict[str, Any]:
    metadata = _without(node.get("metadata") or {}, "managedFields", "selfLink")
    metadata["labels"] = _without(metadata.get("labels") or {}, names.TRUNK_LABEL, names.ENI_CONFIG_LABEL)
    return {**node, "metadata": metadata}


def _without(entries: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if key not in keys}
