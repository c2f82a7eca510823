from importlib import metadata

import pytest

from tests.operators.vpc_resources.world import (
    CNI_NODES,
    ENI_CONFIGS,
    INSTANCE_TAG,
    NODES,
    POD_ENI,
    TRUNK_LABEL,
    groups,
    tags,
)
from windvane.operators.vpc_resources.limits import HEADER
from windvane.testing import until


async def add_config(world, name, **spec):
    config = {"apiVersion": "crd.k8s.amazonaws.com/v1alpha1", "kind": "ENIConfig", "metadata": {"name": name}}
    await world.request("POST", ENI_CONFIGS, {**config, "spec": spec})


async def test_a_labelled_node_gets_a_trunk_at_the_highest_free_index_and_then_its_capacity(world):
    await world.add_node(type="m5.xlarge")
    other, instance = world.add_interface({}), world.instances["n"]
    world.front.do("AttachNetworkInterface", NetworkInterfaceId=other, InstanceId=instance, DeviceIndex=3)
    world.front.attaching = 2
    async with world.run() as running:
        assert await until(world.capacity) == "18"
        assert world.front.attaching == 0
        (trunk,) = world.trunks()
        assert (trunk["Description"], trunk["SubnetId"]) == ("aws-k8s-trunk-eni", world.subnet)
        assert tags(trunk) == world.owned | {INSTANCE_TAG: instance} and groups(trunk) == {world.node_group}
        assert (trunk["Attachment"]["DeviceIndex"], trunk["Attachment"]["DeleteOnTermination"]) == (2, True)
        await world.event("n", "NodeTrunkInitiated", "Normal")
        assert metadata.version("windvane") in await world.event("n", "ControllerVersionNotice", "Normal")
        assert await world.events("n", "BranchENICoolDownPeriodUpdated") == []
        await world.configure(branch_eni_cooldown=90)
        assert "90 seconds" in await world.event("n", "BranchENICoolDownPeriodUpdated", "Normal")

        await running.settle()
        world.front.calls.clear()
        await world.request("PATCH", f"{NODES}/n/status", {"status": {"capacity": {POD_ENI: "0", "cpu": "2"}}})
        await running.settle()
        assert (await world.capacity(), await world.capacity(resource="cpu")) == ("18", "2")
        assert world.front.calls == []


async def test_only_nodes_that_ask_are_managed_and_an_attached_trunk_is_adopted(world):
    await world.add_node("plain", labels={})
    await world.add_node("auto", labels={TRUNK_LABEL: "true", "eks.amazonaws.com/compute-type": "auto"})
    await world.add_node("windows", os="windows")
    await world.add_node("old", labels={TRUNK_LABEL: "", "beta.kubernetes.io/os": "linux"})
    await world.label("old", {"kubernetes.io/os": None})
    trunk = world.add_trunk("old")
    async with world.run() as running:
        await running.settle()
        assert [await world.capacity(each) for each in ("plain", "auto", "windows", "old")] == [None, None, None, "9"]
        assert [each["NetworkInterfaceId"] for each in world.trunks()] == [trunk]
        assert all(call.operation.startswith("Describe") for call in world.front.calls)
        assert len(world.front.made("DescribeInstances")) == 1
        await until(lambda: world.find(f"{CNI_NODES}/plain"))
        await running.settle()
        assert await world.find(f"{CNI_NODES}/auto") is None


async def test_a_node_that_is_unknown_unsupported_or_hanging_holds_up_no_other(world, tmp_path):
    (limits := tmp_path / "limits.csv").write_text(f"{','.join(HEADER)}\nzz9.large,4,2,10,7,1\nc5.large,3,3,10,5,1\n")
    await world.add_node("hanging")
    world.front.fail("DescribeInstances", where=lambda call: world.instances["hanging"] in call.params["InstanceIds"])
    await world.add_node("lost", instance="i-0123456789abcdef0")
    for name, kind in {"small": "t3.medium", "odd": "zz8.large", "new": "zz9.large", "changed": "c5.large"}.items():
        await world.add_node(name, type=kind)
    async with world.run(f"--instance-limits-file={limits}"):
        assert [await until(lambda n=name: world.capacity(n)) for name in ("new", "changed")] == ["7", "5"]
        for name, kind in (("small", "t3.medium"), ("odd", "zz8.large")):
            message = await world.event(name, "Unsupported", "Warning")
            assert kind in message and "--instance-limits-file" in message and await world.capacity(name) is None
        assert "InvalidInstanceID.NotFound" in await world.event("lost", "TrunkENICreationFailed", "Warning")
        indexes = {tags(each)[INSTANCE_TAG]: each["Attachment"]["DeviceIndex"] for each in world.trunks()}
        assert indexes == {world.instances["new"]: 1, world.instances["changed"]: 2}
        world.front.heal()
        await until(lambda: world.capacity("hanging"))


async def test_a_refusal_is_one_event_that_names_the_policy_and_is_retried_until_it_ends(world):
    await world.add_node()
    fault = world.front.fail("AttachNetworkInterface", "UnauthorizedOperation", status=403)
    async with world.run():

        async def repeated():
            return [each for each in await world.events("n", "TrunkENICreationFailed") if each["count"] > 1]

        (event,) = await until(repeated)
        assert "UnauthorizedOperation" in event["message"] and "AmazonEKSVPCResourceController" in event["message"]
        await world.event("n", "NodeTrunkFailedInit", "Normal")
        assert await world.capacity() is None
        fault.clear()
        await until(world.capacity)
    assert len(world.trunks()) == len(world.front.made("CreateNetworkInterface")) == 1


@pytest.mark.parametrize(
    "step", ["CreateNetworkInterface", "AttachNetworkInterface", "ModifyNetworkInterfaceAttribute"]
)
async def test_a_step_whose_outcome_is_lost_leaves_exactly_one_finished_trunk(world, step):
    await world.add_node()
    options = {"code": "InternalError", "status": 500} if step.startswith("Modify") else {"lose": True}
    fault = world.front.fail(step, times=3, **options)
    async with world.run():
        await until(world.capacity)
    (trunk,) = world.trunks()
    assert fault.hits > 1 and trunk["Attachment"]["DeleteOnTermination"]


async def test_custom_networking_waits_for_its_config_and_a_change_affects_new_branches_only(world):
    subnet, group = world.add_subnet("10.0.64.0/20", Ipv6CidrBlock="2001:db8:1::/64"), world.add_group()
    await world.add_node(labels={})
    await world.add_pod("first")
    async with world.run() as running:
        await until(lambda: world.find(f"{CNI_NODES}/n"))
        features = [{"name": "SecurityGroupsForPods"}, {"name": "CustomNetworking", "value": "zone-a"}]
        await world.request("PATCH", f"{CNI_NODES}/n", {"spec": {"features": features}})
        assert "zone-a" in await world.event("n", "EniConfigNameNotFound", "Warning")
        assert world.trunks() == []

        await add_config(world, "zone-a", subnet=subnet, securityGroups=[group])
        first = await world.branch("first")
        assert (first["subnetCidr"], first["subnetV6Cidr"]) == ("10.0.64.0/20", "2001:db8:1::/64")
        assert first["ipv6Addr"].startswith("2001:db8:1::")
        for each in (world.trunks()[0], world.branches()[first["eniId"]]):
            assert (each["SubnetId"], groups(each)) == (subnet, {group})
        await running.settle()
        assert await world.events("n", "TrunkENIConfigMismatch") == []

        await add_config(world, "by-label", subnet=world.subnet)
        await world.label("n", {"vpc.amazonaws.com/eniConfig": "by-label"})
        assert "by-label" in await world.event("n", "TrunkENIConfigMismatch", "Warning")
        await running.settle()
        for attribute in ("subnet", "security_groups"):
            assert running.metrics()[f'unreconciled_trunk_network_interfaces{{attribute="{attribute}"}}'] == 1
        await world.add_pod("second")
        name = (await world.branch("second"))["eniId"]
        second = world.branches()[name]
        assert (second["SubnetId"], groups(second)) == (world.subnet, {world.node_group})
        assert await world.branch("first") == first and len(world.trunks()) == 1


async def test_a_name_that_passes_to_another_instance_starts_afresh_and_outlives_the_old_clean_up(world):
    await world.configure(branch_eni_cooldown=3600)
    await world.add_node()
    await world.add_pod("old")
    async with world.run() as running:
        await world.branch("old")
        await world.request("DELETE", f"{NODES}/n")
        await world.add_node()
        await until(world.capacity)
        await world.add_pod("new")
        new = await world.branch("new")
        assert new["vlanId"] == 1 and len(world.branches()) == 2
        await world.configure(branch_eni_cooldown=0)
        await running.settle()
        assert list(world.branches()) == [new["eniId"]] and len(world.trunks()) == 2
        detail = (await world.introspect(running, "/resources"))[POD_ENI]["n"]
        assert detail["InstanceID"] == world.instances["n"]


async def test_a_node_that_registers_again_keeps_its_running_pods_branches(world):
    await world.configure(branch_eni_cooldown=3600)
    await world.add_node()
    await world.add_pod("p")
    async with world.run() as running:
        entry = await world.branch("p")
        await world.request("DELETE", f"{NODES}/n")
        await running.settle()
        assert (await world.introspect(running, "/node/n"))[POD_ENI]["DeleteQueue"] == [entry]
        await world.add_node(instance=world.instances["n"])
        await running.settle()
        await world.configure(branch_eni_cooldown=0)
        await running.settle()
        assert list(world.branches()) == [entry["eniId"]]


async def test_pods_of_a_node_no_longer_managed_keep_their_branches_and_release_them_even_after_a_restart(world):
    await world.add_node()
    for name in ("stays", "goes"):
        await world.add_pod(name)
    async with world.run() as running:
        stays, _ = await world.branch("stays"), await world.branch("goes")
        await world.label("n", {TRUNK_LABEL: None})
        await running.settle()
        await world.add_pod("late")
        await running.settle(advance=1800)
        assert len(world.branches()) == 2
    async with world.run() as running:
        await running.settle()
        await world.remove_pod("goes")
        await until(lambda: list(world.branches()) == [stays["eniId"]])
        assert await world.annotation("late") is None
    await world.remove_pod("stays")
    async with world.run():
        await until(lambda: not world.branches())
