import json

from tests.operators.vpc_resources.world import OURS, POD_ENI, PRIVATE_IP
from windvane.testing import until

QUICK = "--eni-cleanup-interval-seconds=0.05"


def sweeps(world):
    """The searches that begin a sweep."""
    calls = world.front.made("DescribeNetworkInterfaces")
    searches = [each for each in calls if "NextToken" not in each.params and not each.refusal]
    return [each for each in searches if "kubernetes.io/cluster" in str(each.params) and "'status'" in str(each.params)]


async def test_only_this_clusters_unused_interfaces_go_and_only_at_the_second_sweep(world):
    await world.configure(branch_eni_cooldown=3600)
    await world.add_node()
    trunk = world.add_trunk("n")
    cni = {"eks:eni:owner": "amazon-vpc-cni", "cluster.k8s.amazonaws.com/name": world.cluster}
    leaked = {world.add_interface(world.owned), world.add_interface(cni)}
    stubborn = world.add_interface(world.owned)
    world.front.fail("DeleteNetworkInterface", "OperationNotPermitted", where=lambda call: stubborn in str(call.params))
    world.add_interface(OURS | {"kubernetes.io/cluster/other": "owned"})
    world.add_interface(OURS | {f"kubernetes.io/cluster/{world.cluster}": "shared"})
    world.add_interface(world.owned | {"eks:eni:owner": "someone"})
    world.add_branch(trunk, 1)
    await world.add_pod("holder", "gone", annotations={POD_ENI: json.dumps([{"eniId": world.add_interface(cni)}])})
    vpc = world.front.do("CreateVpc", CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    subnet = world.front.do("CreateSubnet", VpcId=vpc, CidrBlock="10.1.0.0/19")["Subnet"]["SubnetId"]
    world.add_interface(world.owned, SubnetId=subnet)
    before = set(world.interfaces())
    async with world.run(QUICK, f"--vpc-id={world.vpc}") as running:
        await until(lambda: len(sweeps(world)) > 3)
        names = ("vpc_rc_created_available_eni_count", "vpc_cni_created_available_eni_count", "leaked_eni_count")
        assert [running.metrics()[name] for name in names] == [1, 1, 1]
    assert before - set(world.interfaces()) == leaked and len(world.front.interfaces(vpc)) == 1
    assert world.front.made("DeleteNetworkInterface")[0].time > sweeps(world)[1].time


async def test_a_failed_listing_deletes_nothing(world):
    leaked = world.add_interface(world.owned)
    second = "cluster.k8s.amazonaws.com/name"
    fault = world.front.fail("*", "UnauthorizedOperation", where=lambda call: second in str(call.params))
    async with world.run(QUICK):
        await until(lambda: fault.hits > 3)
        assert leaked in world.interfaces()
        fault.clear()
        await until(lambda: leaked not in world.interfaces())


async def test_interfaces_that_are_being_set_up_or_cooling_are_skipped(world):
    await world.configure(branch_eni_cooldown=3600)
    await world.add_node()
    await world.add_pod("p")
    steps = [world.front.fail(each) for each in ("AttachNetworkInterface", "AssociateTrunkInterface")]

    async def three_sweeps():
        count = len(sweeps(world))
        await until(lambda: len(sweeps(world)) > count + 3)

    async with world.run("--eni-cleanup-interval-seconds=0.2") as running:
        for step in steps:
            await until(lambda step=step: step.hits)
            world.front.calls.clear()
            await three_sweeps()
            assert world.front.made("DeleteNetworkInterface") == []
            step.clear()
        entry = await world.branch("p")
        await world.remove_pod("p")
        await running.settle()
        world.front.do("DisassociateTrunkInterface", AssociationId=entry["associationID"])
        await three_sweeps()
        assert entry["eniId"] in world.branches()


async def test_at_rest_a_resync_calls_nothing_and_writes_nothing(world):
    await world.configure(enable_windows_ipam="true")
    await world.add_node()
    await world.add_node("small", type="t3.medium")
    await world.add_node("w", os="windows")
    await world.add_pod("p")
    await world.add_pod("q", "w", wants=PRIVATE_IP)
    async with world.run() as running:
        await world.branch("p"), await world.address("q"), await world.event("small", "Unsupported", "Warning")
        await until(lambda: sweeps(world))
        await running.settle(advance=3600)
        world.front.calls.clear()
        running.writes.clear()
        runs = running.metrics()["controller_runtime_reconcile_total"]
        await running.settle(advance=3600)
        assert running.metrics()["controller_runtime_reconcile_total"] > runs
        assert (world.front.calls, running.writes) == ([], [])


async def test_with_the_controllers_disabled_it_only_sweeps_and_takes_every_clusters_leaks_in_the_vpc(world):
    await world.add_node()
    leaked = {world.add_interface(OURS), world.add_interface({"eks:eni:owner": "amazon-vpc-cni"})}
    world.add_interface({"eks:eni:owner": "someone"})
    before = set(world.interfaces())
    async with world.run(QUICK, "--disable-controller", f"--vpc-id={world.vpc}") as running:
        await until(lambda: before - set(world.interfaces()) == leaked)
        assert running.metrics()["sgp_enabled"] == 0 and running.writes == []
        assert not {"serve", "webhooks"} & set(running.addresses)
    assert {each.operation for each in world.front.calls} == {"DescribeNetworkInterfaces", "DeleteNetworkInterface"}
