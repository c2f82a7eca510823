"""One test's cluster and VPC, with a hand on each in place of the kubelet, the scheduler and the CNI."""

import asyncio
import json
import secrets
import time
import urllib.request
from contextlib import asynccontextmanager, suppress

import windvane as wv
from tests.support.moto import environment
from windvane.operators.vpc_resources.setup import operator
from windvane.testing import free_port, until

POD_ENI = "vpc.amazonaws.com/pod-eni"
PRIVATE_IP = "vpc.amazonaws.com/PrivateIPv4Address"
TRUNK_LABEL = "vpc.amazonaws.com/has-trunk-attached"
INSTANCE_TAG = "node.k8s.amazonaws.com/instance_id"
OURS = {"eks:eni:owner": "eks-vpc-resource-controller"}

NODES = "/api/v1/nodes"
CNI_NODES = "/apis/vpcresources.k8s.aws/v1alpha1/cninodes"
ENI_CONFIGS = "/apis/crd.k8s.amazonaws.com/v1alpha1/eniconfigs"
CONFIG_MAP = "/api/v1/namespaces/kube-system/configmaps/amazon-vpc-cni"
OLD_DEPLOYMENT = "/apis/apps/v1/namespaces/kube-system/deployments/vpc-resource-controller"


def tags(interface):
    return {each["Key"]: each["Value"] for each in interface["TagSet"]}


def groups(interface):
    return {each["GroupId"] for each in interface["Groups"]}


async def fetch(address, path):
    def get():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}") as reply:
            return reply.read().decode()

    return await asyncio.to_thread(get)


class World:
    def __init__(self, plane, account, front, namespace):
        self.plane, self.account, self.front, self.namespace = plane, account, front, namespace
        self.request, self.began = plane.request, time.monotonic()
        self.cluster = f"cluster-{secrets.token_hex(3)}"
        self.owned = {**OURS, f"kubernetes.io/cluster/{self.cluster}": "owned"}
        self.pods = f"/api/v1/namespaces/{namespace}/pods"
        self.vpc = front.do("CreateVpc", CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnet = self.add_subnet("10.0.0.0/19")
        self.node_group = self.add_group()
        self.instances = {}  # by node name

    def flags(self, *flags, webhooks=False):
        quick = ["--min-cooldown-seconds=0", "--user-client-qps=0", "--apiserver-qps=0"]
        ports = [f"--introspect-bind-addr=127.0.0.1:{free_port()}", *([] if webhooks else ["--webhook-port=-1"])]
        return [f"--cluster-name={self.cluster}", *quick, *ports, *flags]

    @asynccontextmanager
    async def run(self, *flags, webhooks=False, **options):
        options |= {"service_account": self.account, "namespace": "kube-system", "crds": False}
        options["check_models"] = webhooks  # a few tests are enough for that
        async with self.plane.run(operator, *self.flags(*flags, webhooks=webhooks), **options) as running:
            yield running

    def spawn(self, *flags, env=None, **options):
        options |= {"service_account": self.account, "namespace": "kube-system", "crds": False, "check_models": False}
        env = environment(self.front.url) | (env or {})
        return self.plane.spawn("vpc-resources", *self.flags(*flags), env=env, **options)

    async def clear(self):
        await self.request("DELETE", self.pods, {"gracePeriodSeconds": 0})
        for path in (NODES, ENI_CONFIGS, CONFIG_MAP, OLD_DEPLOYMENT, "/api/v1/namespaces/default/events"):
            with suppress(wv.NotFound):
                await self.request("DELETE", path)
        with suppress(wv.NotFound):
            for each in (await self.request("GET", CNI_NODES))["items"]:
                await self.request("PATCH", f"{CNI_NODES}/{each['metadata']['name']}", {"metadata": {"finalizers": []}})
            await self.request("DELETE", CNI_NODES)

    async def find(self, path):
        with suppress(wv.NotFound):
            return await self.request("GET", path)

    async def configure(self, **settings):
        data = {key.replace("_", "-"): str(value) for key, value in settings.items()}
        metadata = {"name": "amazon-vpc-cni", "namespace": "kube-system"}
        await self.plane.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})

    def add_subnet(self, cidr, **more):
        return self.front.do("CreateSubnet", VpcId=self.vpc, CidrBlock=cidr, **more)["Subnet"]["SubnetId"]

    def add_group(self):
        name = secrets.token_hex(4)
        return self.front.do("CreateSecurityGroup", GroupName=name, Description=name, VpcId=self.vpc)["GroupId"]

    def add_interface(self, tags, **more):
        listed = [{"ResourceType": "network-interface", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}]
        params = {"SubnetId": self.subnet, **({"TagSpecifications": listed} if tags else {}), **more}
        name = self.front.do("CreateNetworkInterface", **params)["NetworkInterface"]["NetworkInterfaceId"]
        permission = {"AwsAccountId": "123456789012", "Permission": "INSTANCE-ATTACH"}
        self.front.do("CreateNetworkInterfacePermission", NetworkInterfaceId=name, **permission)
        return name

    def add_trunk(self, node):
        trunk = self.add_interface({}, InterfaceType="trunk")
        self.front.do(
            "AttachNetworkInterface", NetworkInterfaceId=trunk, InstanceId=self.instances[node], DeviceIndex=1
        )
        return trunk

    def add_branch(self, trunk, vlan, **more):
        """As the 2022 controller made them. Returns the entry that it wrote for one."""
        marks = {"vpcresources.k8s.aws/trunk-eni-id": trunk, "vpcresources.k8s.aws/vlan-id": str(vlan)}
        name = self.add_interface(self.owned | marks, Description="aws-k8s-branch-eni", **more)
        self.front.do("AssociateTrunkInterface", TrunkInterfaceId=trunk, BranchInterfaceId=name, VlanId=vlan)
        return {"eniId": name, "ifAddress": "02:0:0:0:0:1", "privateIp": "10.0.9.9", "vlanId": vlan, "subnetCidr": "x"}

    def interfaces(self, description=None):
        found = self.front.interfaces(self.vpc)
        return {each["NetworkInterfaceId"]: each for each in found if description in (None, each["Description"])}

    def branches(self):
        return self.interfaces("aws-k8s-branch-eni")

    def trunks(self):
        return [each for each in self.interfaces().values() if each["InterfaceType"] == "trunk"]

    def primary(self, node):
        for each in self.interfaces().values():
            attachment = each.get("Attachment", {})
            if (attachment.get("InstanceId"), attachment.get("DeviceIndex")) == (self.instances[node], 0):
                return each
        raise LookupError(node)

    def secondaries(self, node):
        return {each["PrivateIpAddress"] for each in self.primary(node)["PrivateIpAddresses"] if not each["Primary"]}

    def prefixes(self, node):
        return {each["Ipv4Prefix"] for each in self.primary(node).get("Ipv4Prefixes", ())}

    async def rest(self, running):
        """Settles until EC2 has shown all that was done, and the operator has looked."""
        while True:
            await running.settle()
            made = len(self.front.calls)
            await asyncio.sleep(2.5 * self.front.lag)
            await running.settle()
            if len(self.front.calls) == made:
                return

    async def add_node(self, name="n", *, os="linux", type="m5.large", labels=None, instance=None):
        if instance is None:
            launch = {"InstanceType": type, "SubnetId": self.subnet, "SecurityGroupIds": [self.node_group]}
            reply = self.front.do("RunInstances", ImageId="ami-12345678", MinCount=1, MaxCount=1, **launch)
            instance = reply["Instances"][0]["InstanceId"]
        self.instances[name] = instance
        labels = {"kubernetes.io/os": os, **({TRUNK_LABEL: "false"} if labels is None else labels)}
        node = {"metadata": {"name": name, "labels": labels}, "spec": {"providerID": f"aws:///us-west-2a/{instance}"}}
        return await self.request("POST", NODES, node)

    async def label(self, node, labels):
        await self.request("PATCH", f"{NODES}/{node}", {"metadata": {"labels": labels}})

    async def capacity(self, node="n", resource=POD_ENI):
        return (await self.request("GET", f"{NODES}/{node}"))["status"].get("capacity", {}).get(resource)

    async def add_policy(self, name, groups, **selectors):
        spec = {**selectors, **({"securityGroups": {"groupIds": groups}} if groups else {})}
        metadata = {"name": name, "namespace": self.namespace}
        api = {"apiVersion": "vpcresources.k8s.aws/v1beta1", "kind": "SecurityGroupPolicy"}
        await self.plane.apply({**api, "metadata": metadata, "spec": spec})

    async def add_pod(self, name, node="n", *, wants=POD_ENI, count=1, labels=None, annotations=None, **spec):
        amounts = {wants: str(count)} if wants else {}
        container = {"name": "app", "image": "app", "resources": {"requests": amounts, "limits": amounts}}
        metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
        pod = {"metadata": metadata, "spec": {"nodeName": node, "containers": [container], **spec}}
        return await self.request("POST", self.pods, pod)

    async def remove_pod(self, name, grace=0):
        await self.request("DELETE", f"{self.pods}/{name}", {"gracePeriodSeconds": grace})

    async def finish_pod(self, name, phase="Succeeded"):
        await self.request("PATCH", f"{self.pods}/{name}/status", {"status": {"phase": phase}})

    async def annotation(self, pod, key=POD_ENI):
        return (await self.request("GET", f"{self.pods}/{pod}"))["metadata"].get("annotations", {}).get(key)

    async def entries(self, pod):
        return json.loads(await until(lambda: self.annotation(pod)))

    async def branch(self, pod):
        (entry,) = await self.entries(pod)
        return entry

    async def address(self, pod):
        return await until(lambda: self.annotation(pod, PRIVATE_IP))

    async def events(self, name, reason):
        listed = await self.request("GET", f"/api/v1/events?fieldSelector=involvedObject.name={name},reason={reason}")
        return [each for each in listed["items"] if each["metadata"]["namespace"] in (self.namespace, "default")]

    async def event(self, name, reason, type):
        """Waits for it, and returns its message."""
        event = (await until(lambda: self.events(name, reason)))[0]
        assert (event["type"], event["source"]["component"]) == (type, "vpc-resource-controller")
        return event["message"]

    async def introspect(self, running, path):
        return json.loads(await fetch(running.addresses["serve"], path))
