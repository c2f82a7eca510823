from tests.operators.vpc_resources.world import CNI_NODES, INSTANCE_TAG, NODES, OURS
from windvane import Timeouts
from windvane.operators.vpc_resources import cninodes
from windvane.testing import until

PATH = f"{CNI_NODES}/n"
FINALIZER = "networking.k8s.aws/resource-cleanup"


async def replaced(world, old):
    current = await world.find(PATH)
    return current if current and current["metadata"]["uid"] != old["metadata"]["uid"] else None


async def test_each_node_has_a_cninode_that_is_repaired_and_made_again_with_the_same_spec_even_across_a_restart(world):
    node = await world.add_node(labels={})
    tags = {"cluster.k8s.amazonaws.com/name": world.cluster, INSTANCE_TAG: world.instances["n"]}
    async with world.plane.relay() as relay, world.run(via=relay) as running:
        made = await until(lambda: world.find(PATH))
        owner = {"apiVersion": "v1", "kind": "Node", "name": "n", "uid": node["metadata"]["uid"], "controller": True}
        assert made["metadata"]["ownerReferences"] == [owner] and made["spec"] == {"tags": tags}
        assert made["metadata"]["finalizers"] == [FINALIZER]

        spec = {"features": [{"name": "SecurityGroupsForPods"}], "tags": {"team": "a", INSTANCE_TAG: None}}
        spec["managedBy"], status = "vpc-resource-controller", {"checkpoint": {"trunk": "eni-1"}}
        await world.request("PATCH", PATH, {"status": status})
        await world.request("PATCH", PATH, {"metadata": {"labels": None, "finalizers": None}, "spec": spec})
        await running.settle()
        repaired = await world.find(PATH)
        assert repaired["spec"] == spec | {"tags": tags | {"team": "a"}} and repaired["status"] == status
        assert repaired["metadata"]["labels"] == {"kubernetes.io/os": "linux"}
        assert repaired["metadata"]["finalizers"] == [FINALIZER] and await world.capacity() == "9"

        relay.refuse(403, method="POST", path="cninodes")
        await world.request("DELETE", PATH)
        await world.event("n", "CNINodeCreationFailed", "Warning")
        await world.add_pod("meanwhile")
        await world.branch("meanwhile")
    assert await world.find(PATH) is None
    async with world.run() as running:
        assert (await until(lambda: replaced(world, made)))["spec"] == repaired["spec"]
        await running.settle()
        assert "annotations" not in (await world.find(f"{NODES}/n"))["metadata"]


async def test_a_dead_nodes_available_interfaces_are_deleted_and_its_successor_gets_a_fresh_cninode(world):
    await world.add_node(labels={})
    mark = {INSTANCE_TAG: world.instances["n"]}
    doomed = {world.add_interface(mark | owner) for owner in (OURS, {"eks:eni:owner": "amazon-vpc-cni"})}
    world.add_interface(mark | {"eks:eni:owner": "someone"})
    world.add_interface(OURS | {INSTANCE_TAG: "i-other"})
    held = f'[{{"eniId":"{world.add_interface(mark | OURS)}"}}]'
    await world.add_pod("holder", "elsewhere", annotations={"vpc.amazonaws.com/pod-eni": held})
    async with world.run():
        old = await until(lambda: world.find(PATH))
        await world.request("PATCH", PATH, {"spec": {"features": [{"name": "CustomNetworking", "value": "a"}]}})
        await world.request("DELETE", f"{NODES}/n")
        successor = await world.add_node(labels={})
        before = set(world.interfaces())
        world.front.fail("DeleteNetworkInterface", "UnauthorizedOperation", times=1)
        await world.request("DELETE", PATH)
        fresh = await until(lambda: replaced(world, old))
    assert before - set(world.interfaces()) == doomed
    assert fresh["metadata"]["ownerReferences"][0]["uid"] == successor["metadata"]["uid"]
    assert fresh["spec"]["tags"][INSTANCE_TAG] == world.instances["n"] and "features" not in fresh["spec"]


async def test_nothing_is_deleted_for_a_windows_node_or_an_instance_that_is_still_a_node(world):
    await world.add_node(labels={})
    await world.add_node("w", os="windows")
    for instance in world.instances.values():
        world.add_interface(OURS | {INSTANCE_TAG: instance})
    async with world.run() as running:
        await world.add_node("renamed", labels={}, instance=world.instances["n"])
        for name in ("n", "w"):
            await until(lambda n=name: world.find(f"{CNI_NODES}/{n}"))
            await world.request("DELETE", f"{NODES}/{name}")
            await running.settle()
            await world.request("DELETE", f"{CNI_NODES}/{name}")
            await running.settle()
            assert await world.find(f"{CNI_NODES}/{name}") is None
    assert world.front.made("DeleteNetworkInterface") == []


async def test_the_finalizer_goes_in_the_end_although_the_clean_up_fails(world, monkeypatch):
    await world.add_node(labels={})
    world.add_interface(OURS | {INSTANCE_TAG: world.instances["n"]})
    fault = world.front.fail("DeleteNetworkInterface", "UnauthorizedOperation")
    async with world.run() as running:
        await until(lambda: world.find(PATH))
        await world.request("DELETE", f"{NODES}/n")
        await running.settle()
        await world.request("DELETE", PATH)
        await until(lambda: fault.hits > 1)
        assert await world.find(PATH) and running.metrics()["node_termination_eni_cleanup_failures_total"] >= 1
        monkeypatch.setattr(cninodes, "_PATIENCE", 0)
        await running.settle(advance=60)
        assert await world.find(PATH) is None


async def test_without_the_custom_kinds_labels_suffice_and_the_kinds_are_used_once_they_are_served(world):
    await world.add_node()
    await world.add_pod("p")
    async with world.plane.relay() as relay:
        faults = [relay.refuse(404, path=group) for group in ("vpcresources.k8s.aws", "crd.k8s.amazonaws.com")]
        async with world.run(via=relay, timeouts=Timeouts(retry_cap=0.2)) as running:
            await world.branch("p")
            await running.settle()
            assert not [each for each in relay.requests if each.method == "POST" and "cninodes" in each.path]
            for fault in faults:
                fault.clear()
            await running.settle(advance=10, allow_failing=True)
            await until(lambda: world.find(PATH))


async def test_a_cninode_that_another_controller_manages_is_left_alone(world):
    await world.add_node(labels={})
    spec = {"managedBy": "eks-auto-mode", "features": [{"name": "SecurityGroupsForPods"}]}
    theirs = {"apiVersion": "vpcresources.k8s.aws/v1alpha1", "kind": "CNINode", "spec": spec}
    await world.request("POST", CNI_NODES, theirs | {"metadata": {"name": "n", "finalizers": [FINALIZER]}})
    async with world.run() as running:
        await running.settle()
        await world.request("DELETE", PATH)
        await running.settle()
    assert running.writes == [] and world.trunks() == []
