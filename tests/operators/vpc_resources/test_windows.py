import time
from types import SimpleNamespace

from tests.operators.vpc_resources.world import OLD_DEPLOYMENT, PRIVATE_IP
from windvane import Meta, Timeouts
from windvane.operators.vpc_resources import limits
from windvane.operators.vpc_resources.kinds import Pod
from windvane.operators.vpc_resources.pool import Pool
from windvane.testing import until


def bare(address):
    return address.removesuffix("/19")


async def test_the_pool_follows_its_pods(world):
    await world.configure(enable_windows_ipam="true")
    await world.add_node(os="windows")
    async with world.run("--min-cooldown-seconds=3600") as running:
        await world.rest(running)
        assert await world.capacity(resource=PRIVATE_IP) == "9" and len(world.secondaries("n")) == 3
        pod = await world.add_pod("a", wants=PRIVATE_IP, count=2)
        await world.add_pod("b", wants=PRIVATE_IP)
        a, b = await world.address("a"), await world.address("b")
        assert a in await world.event("a", "ResourceAllocated", "Normal")
        await world.finish_pod("b")
        await world.rest(running)
        held = world.secondaries("n")
        assert a.endswith("/19") and {bare(a), bare(b)} < held and len(held) == 5

        def resource(address):
            return {"GroupID": address, "ResourceID": address}

        detail = (await world.introspect(running, "/node/n"))[PRIVATE_IP]
        warm = [f"{each}/19" for each in held - {bare(a), bare(b)}]
        assert detail["UsedResources"] == {pod["metadata"]["uid"]: resource(a)}
        assert detail["WarmResources"] == {each: [resource(each)] for each in warm}
        (cooling,) = detail["CoolingResources"]
        assert cooling["Resource"] == resource(b) and cooling["DeletionTimestamp"].endswith("Z")
        counts = {"UsedResourcesCount": 1, "WarmResourcesCount": 3, "CoolingResourcesCount": 1}
        assert (await world.introspect(running, "/resources/summary"))[PRIVATE_IP] == {"n": counts}


async def test_the_pool_follows_its_targets_and_keeps_what_is_used_or_cooling(world):
    await world.configure(enable_windows_ipam="true")
    await world.add_node(os="windows")
    async with world.run("--min-cooldown-seconds=3600") as running:
        for name in "ab":
            await world.add_pod(name, wants=PRIVATE_IP)
        a, b = await world.address("a"), await world.address("b")
        await world.finish_pod("b")
        await world.rest(running)
        for targets, total in (({"minimum_ip_target": 50}, 9), ({"windows_minimum_ip_target": 1}, 3)):
            await world.configure(enable_windows_ipam="1", **targets)
            await world.rest(running)
            assert {bare(a), bare(b)} < world.secondaries("n") and len(world.secondaries("n")) == total
        assert running.metrics()["num_assigned_private_ip_address"] == 9
        assert running.metrics()["num_unassigned_private_ip_address"] == 6
    assert len(world.interfaces()) == 1


async def test_a_full_node_makes_a_pod_wait_for_an_address_to_cool(world):
    await world.configure(enable_windows_ipam="true")
    await world.add_node(os="windows", type="t3.micro")
    await world.add_pod("first", wants=PRIVATE_IP)
    async with world.run("--min-cooldown-seconds=1"):
        only = await world.address("first")
        await world.add_pod("second", wants=PRIVATE_IP)
        await world.event("second", "ResourceAllocationFailed", "Warning")
        released = time.monotonic()
        await world.remove_pod("first")
        assert await world.address("second") == only and time.monotonic() >= released + 1


async def test_an_address_is_handed_out_only_once_ec2_shows_it_and_lost_answers_are_made_good(world):
    await world.configure(enable_windows_ipam="true", warm_ip_target=1)
    await world.add_node(os="windows")
    world.front.hidden.add("new addresses")
    await world.add_pod("p", wants=PRIVATE_IP)
    async with world.run() as running:
        await until(lambda: len(world.front.made("DescribeNetworkInterfaces")) >= 6)
        assert await world.annotation("p", PRIVATE_IP) is None and len(world.secondaries("n")) == 1
        world.front.calls.clear()
        world.front.fail("AssignPrivateIpAddresses", lose=True, times=1)
        world.front.hidden.clear()
        address = bare(await world.address("p"))
        await until(lambda: len(world.secondaries("n")) == 2)
        await until(lambda: world.front.calls[-1].operation.startswith("Describe"))
        await world.rest(running)
        assert len(world.front.made("AssignPrivateIpAddresses")) == 1  # it looked, and did not ask again

        await world.configure(enable_windows_ipam="true", warm_ip_target=3)
        await world.rest(running)
        lost = world.front.fail("UnassignPrivateIpAddresses", lose=True, times=1)
        await world.configure(enable_windows_ipam="true", warm_ip_target=1)
        await until(lambda: lost.hits and len(world.secondaries("n")) == 2)
        await world.rest(running)
        warm = (await world.introspect(running, "/node/n"))[PRIVATE_IP]["WarmResources"]
        assert world.secondaries("n") == {address, *map(bare, warm)}


async def test_a_restart_keeps_annotated_addresses_and_asks_ec2_about_a_type_missing_from_the_table(
    world, monkeypatch, caplog
):
    await world.configure(enable_windows_ipam="true", warm_ip_target=1)
    await world.add_node(os="windows")
    await world.add_pod("old", wants=PRIVATE_IP)
    async with world.run() as running:
        old = await world.address("old")
        await world.rest(running)
    (spare,) = world.secondaries("n") - {bare(old)}
    await world.add_pod("new", wants=PRIVATE_IP)
    await world.add_pod("damaged", wants=PRIVATE_IP, annotations={PRIVATE_IP: "nonsense"})
    await world.add_node("odd", os="windows", type="zz9.large")
    monkeypatch.setattr(limits, "load", lambda _: {})
    async with world.run() as running:
        assert bare(await world.address("new")) == spare
        assert "zz9.large" in await world.event("odd", "Unsupported", "Warning")
        await world.rest(running)
        assert await world.capacity(resource=PRIVATE_IP) == "9" and "damaged has an unreadable" in caplog.text
        assert await world.annotation("damaged", PRIVATE_IP) == "nonsense"


async def test_ipam_is_off_while_the_old_controller_is_there_or_may_be_and_then_leaves_everything_alone(world):
    await world.configure(enable_windows_ipam="true")
    await world.add_node(os="windows")
    await world.add_pod("first", wants=PRIVATE_IP)
    async with world.plane.relay() as relay:
        unknown = relay.refuse(403, path="deployments")
        async with world.run(via=relay, timeouts=Timeouts(retry_cap=0.2)) as running:
            await until(lambda: unknown.hits > 2)
            assert running.metrics()["windows_ipam_enabled"] == 0 and not world.front.made("DescribeInstances")
            unknown.clear()
            first = await world.address("first")
            await world.rest(running)
            assert running.metrics()["windows_ipam_enabled"] == 1

            template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
            spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
            path, _, name = OLD_DEPLOYMENT.rpartition("/")
            await world.request("POST", path, {"metadata": {"name": name}, "spec": spec})
            await world.rest(running)
            world.front.calls.clear()
            await world.add_pod("second", wants=PRIVATE_IP)
            await running.settle(advance=1800)
            assert world.front.calls == [] and running.metrics()["windows_ipam_enabled"] == 0
            assert await world.annotation("second", PRIVATE_IP) is None
            assert await world.capacity(resource=PRIVATE_IP) == "9"
            assert (await world.introspect(running, "/resources"))[PRIVATE_IP] == {}

            await world.request("DELETE", OLD_DEPLOYMENT)
            assert await world.address("second") != first


async def test_an_address_that_is_being_unassigned_is_not_handed_out_when_the_pool_is_read_again(world):
    await world.configure(enable_windows_ipam="true", warm_ip_target=3)
    await world.add_node(os="windows")
    async with world.run() as running:
        await world.rest(running)
        held = world.front.fail("UnassignPrivateIpAddresses")
        await world.configure(enable_windows_ipam="true", warm_ip_target=1)
        await until(lambda: held.hits)

        async def listed(expected):
            return bool((await world.introspect(running, "/resources"))[PRIVATE_IP]) == expected

        for on in (False, True):
            await world.configure(enable_windows_ipam=on, warm_ip_target=1)
            await until(lambda on=on: listed(on))
        await world.add_pod("a", wants=PRIVATE_IP)
        a = await world.address("a")
        await world.add_pod("b", wants=PRIVATE_IP)
        await world.event("b", "ResourceAllocationFailed", "Warning")
        held.clear()
        b = await world.address("b")
        await world.rest(running)
        assert {bare(a), bare(b)} < world.secondaries("n")


async def test_no_address_is_handed_out_once_ipam_is_off_although_the_nodes_are_held_up(world):
    await world.configure(enable_windows_ipam="true")
    await world.add_node(os="windows")
    async with world.run("--node-mgr-workers=1") as running:
        await world.rest(running)
        held = world.front.fail("DescribeInstances")
        await world.add_node("hanging")
        await until(lambda: held.hits)
        await world.configure(enable_windows_ipam="false")
        await until(lambda: running.metrics()["windows_ipam_enabled"] == 0)
        await world.add_pod("p", wants=PRIVATE_IP)
        await until(lambda: running.metrics()['controller_runtime_reconcile_total{controller="addresses"}'])
        assert await world.annotation("p", PRIVATE_IP) is None
        held.clear()


def test_an_offered_address_that_turns_up_on_another_pod_is_not_offered_again():
    pool = Pool(SimpleNamespace(id="eni-1", address="10.0.0.1"), "n", "19", 30, 300)
    pool.show(["10.0.0.2", "10.0.0.3"], 0)
    assert pool.take("first", 0, prefixes=False) == "10.0.0.2"
    other = Pod(metadata=Meta(uid="other", annotations={PRIVATE_IP: "10.0.0.2/19"}))
    pool.observe([Pod(metadata=Meta(uid="first")), other], 1)
    assert pool.take("first", 1, prefixes=False) == "10.0.0.3"
