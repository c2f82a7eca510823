"""The operator under `explore` and `diff`. Only one crash is tried here, unless EXPLORE_ALL is set."""

import asyncio
import json
import os

import pytest

from tests.operators.vpc_resources.world import NODES, POD_ENI, World, groups
from tests.support.commands import command
from windvane import testing
from windvane._manifests.crd import crd, schemaless_crd
from windvane.operators.vpc_resources import kinds
from windvane.operators.vpc_resources.setup import operator

ALL = bool(os.environ.get("EXPLORE_ALL"))


@pytest.fixture(scope="module")
def installed():
    """Another plane, since an exploration installs our CRDs over upstream's."""
    definitions = [crd(kinds.SecurityGroupPolicy), crd(kinds.CNINode), schemaless_crd(kinds.ENIConfig.KIND)]
    with testing.Plane() as plane:
        asyncio.run(plane.apply(definitions))
        yield plane, definitions, None


class Vpc:
    """A new one for each trial. What it shows has no ids, which are others each time, but what they lead to."""

    def __init__(self, world):
        self.world, self.flags = world, world.flags("--ec2-lag-seconds=0.001")
        world.front.lag = 0  # a timer that is fired early does not move the operator's clock, or EC2's

    def reset(self):
        old = self.world
        self.world = World(old.plane, None, old.front, old.namespace)
        self.group = self.world.add_group()

    async def notes(self, key):
        pods = (each["metadata"] for each in (await self.world.request("GET", self.world.pods))["items"])
        return {each["name"]: each["annotations"][key] for each in pods if key in each.get("annotations", ())}

    async def nodes(self):
        return [each["metadata"]["name"] for each in (await self.world.request("GET", NODES))["items"]]

    async def branches(self):
        world, pods = self.world, {}
        interfaces = world.interfaces()
        vlans = {each["BranchInterfaceId"]: each["VlanId"] for each in world.front.associations.values()}
        for pod, text in (await self.notes(POD_ENI)).items():
            (entry,) = json.loads(text)
            branch = interfaces.pop(entry["eniId"], None)
            pods[pod] = branch and {
                "on its VLAN": vlans.get(entry["eniId"]) == entry["vlanId"],
                "in the policy's group": groups(branch) == {self.group},
            }
        # A trunk stays for as long as its instance, which outlives its Node here.
        attachments = [(each["Description"], each.get("Attachment", {})) for each in interfaces.values()]
        leaked = [what for what, it in attachments if it.get("DeviceIndex") != 0 and not it.get("DeleteOnTermination")]
        return {"pods": pods, "leaked": leaked, "trunks": {name: len(world.trunks()) for name in await self.nodes()}}

    async def explore(self, *steps, crash, **options):
        options |= {"flags": self.flags, "namespace": "kube-system", "trial": None if ALL else crash}
        await self.world.plane.explore(operator, *steps, reset=self.reset, **options)


async def test_each_pod_gets_one_branch_and_none_leaks_whatever_disturbs_it(world):
    vpc = Vpc(world)

    async def create():
        await vpc.world.add_node()
        await vpc.world.add_policy("db", [vpc.group], podSelector={})
        await vpc.world.add_pod("first")

    async def change():
        await vpc.world.remove_pod("first")
        await vpc.world.add_pod("second")

    async def finish():
        await vpc.world.remove_pod("second")

    crash = "crash-before:1:outside/nodes-i-*/3"  # the trunk is made, and not attached yet
    skip = ["recreate:Node"]  # a deleted Node's branches go after the cool-down, and here there is none
    await vpc.explore(create, change, finish, crash=crash, observe=vpc.branches, skip=skip)


async def test_diff_describes_the_writes_to_ec2_and_makes_none(world):
    await world.add_node("bare")
    await world.add_node("n")
    leaked = world.add_branch(world.add_trunk("n"), 7)["eniId"]
    await world.add_pod("p")
    before = world.interfaces()
    env = {"KUBECONFIG": str(world.plane.kubeconfig), "AWS_SECRET_ACCESS_KEY": "not-to-be-printed"}
    words = "diff", "--allow-outside", "-n", "kube-system", "vpc-resources", *world.flags()
    done = await asyncio.to_thread(command, *words, **env)
    assert done.returncode == 1 and "Incomplete" not in done.stdout, done.stdout + done.stderr
    for write in (
        f"EC2 CreateNetworkInterface for the trunk of instance {world.instances['bare']}",
        f"EC2 CreateNetworkInterface for pod {world.namespace}/p",
        f"EC2 DeleteNetworkInterface of {leaked}",
    ):
        assert write in done.stdout
    assert all(call.operation.startswith("Describe") for call in world.front.calls)
    assert world.interfaces() == before and await world.capacity() is None
    assert "not-to-be-printed" not in done.stdout + done.stderr
