"""The labels, annotations and tags that the VPC CNI, IAM policies and upstream's controller agree on."""

PREFIX = "vpc.amazonaws.com/"
# Each is both an extended resource and the pod annotation that answers a request for it.
POD_ENI = PREFIX + "pod-eni"
PRIVATE_IP = PREFIX + "PrivateIPv4Address"
FROM_PREFIX = PRIVATE_IP + "FromPrefix"  # a key of the introspection's answers, and nothing else

TRUNK_LABEL = PREFIX + "has-trunk-attached"
ENI_CONFIG_LABEL = PREFIX + "eniConfig"
OS_LABEL = "kubernetes.io/os"
OS_LABELS = (OS_LABEL, "beta.kubernetes.io/os")
COMPUTE_LABEL = "eks.amazonaws.com/compute-type"
TYPE_LABEL = "node.kubernetes.io/instance-type"
# Ours, on a Node: the spec of its CNINode, from that object's deletion until it has been made again.
CARRIED_SPEC = "windvane/cninode-spec"

OWNER_TAG = "eks:eni:owner"
OWNER = "eks-vpc-resource-controller"
CNI_OWNER = "amazon-vpc-cni"
CLUSTER_NAME_TAG = "cluster.k8s.amazonaws.com/name"
INSTANCE_TAG = "node.k8s.amazonaws.com/instance_id"
TRUNK_TAG = "vpcresources.k8s.aws/trunk-eni-id"
VLAN_TAG = "vpcresources.k8s.aws/vlan-id"

CONTROLLER = "vpc-resource-controller"


def cluster_tag(cluster: str) -> str:
    return f"kubernetes.io/cluster/{cluster}"


def common_tags(cluster: str, instance_id: str) -> dict[str, str]:
    return {OWNER_TAG: OWNER, cluster_tag(cluster): "owned", INSTANCE_TAG: instance_id}
