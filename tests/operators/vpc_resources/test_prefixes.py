"""Windows prefix delegation."""

from ipaddress import ip_interface, ip_network
from types import SimpleNamespace

import pytest

from tests.operators.vpc_resources.world import PRIVATE_IP
from windvane.operators.vpc_resources import addresses, settings
from windvane.operators.vpc_resources.pool import Pool
from windvane.testing import until

FLAG = "--enable-windows-prefix-delegation"
A, B, C = "10.0.1.0/28", "10.0.1.16/28", "10.0.1.32/28"


def delegate(world, on=True):
    return world.configure(enable_windows_ipam="true", enable_windows_prefix_delegation=on)


async def test_changing_the_mode_moves_no_pod_and_drains_the_other_pool_across_a_restart(world):
    await delegate(world, False)
    await world.add_node(os="windows")
    await world.add_node("xen", os="windows", type="m4.large")
    await world.add_pod("single", wants=PRIVATE_IP)
    async with world.run(FLAG) as running:
        single = await world.address("single")
        await delegate(world)
        await until(lambda: world.prefixes("n"))
        pod = await world.add_pod("delegated", wants=PRIVATE_IP)
        delegated = await world.address("delegated")
        await until(lambda: world.secondaries("n") == {single.removesuffix("/19")})
        (prefix,) = world.prefixes("n")
        assert delegated.endswith("/32") and ip_interface(delegated).ip in ip_network(prefix)
        assert [await world.capacity(each, PRIVATE_IP) for each in ("n", "xen")] == ["144", "9"]
        assert (world.prefixes("xen"), len(world.secondaries("xen"))) == (set(), 3)

        key = f"{PRIVATE_IP}FromPrefix"
        detail = (await world.introspect(running, "/node/n"))[key]
        assert detail["UsedResources"] == {pod["metadata"]["uid"]: {"GroupID": prefix, "ResourceID": delegated}}
        assert list(detail["WarmResources"]) == [prefix]
        assert (await world.introspect(running, "/resources/summary"))[key]["n"]["WarmResourcesCount"] == 15
        assert running.metrics()["windows_prefix_delegation_enabled"] == 1
        assert running.metrics()["num_assigned_ipv4_prefixes"] == 1
        await world.rest(running)

    async with world.run() as running:  # without the flag, the key counts for nothing
        await world.add_pod("later", wants=PRIVATE_IP)
        assert (await world.address("later")).endswith("/19")
        await world.rest(running)
        assert world.prefixes("n") == {prefix} and await world.capacity(resource=PRIVATE_IP) == "9"
        assert [await world.address(each) for each in ("single", "delegated")] == [single, delegated]
        await world.remove_pod("delegated")
        await until(lambda: running.metrics()["num_unassigned_ipv4_prefixes"] == 1)
        assert not world.prefixes("n") and running.metrics()["windows_prefix_delegation_enabled"] == 0


async def test_a_subnet_with_no_free_prefix_is_reported_and_asked_again_only_after_a_pause(world, monkeypatch):
    monkeypatch.setattr(addresses, "_NO_PREFIX_PAUSE", 1.5)
    world.front.fragmented = True
    await delegate(world)
    await world.add_node(os="windows")
    await world.add_pod("p", wants=PRIVATE_IP)
    async with world.run(FLAG):
        assert world.subnet in await world.event("n", "InsufficientCidrBlocks", "Warning")

        async def told():
            return any("/28" in each["message"] for each in await world.events("p", "ResourceAllocationFailed"))

        await until(told)
        world.front.fragmented = False
        assert (await world.address("p")).endswith("/32")
    first, second, *_ = world.front.made("AssignPrivateIpAddresses")
    assert second.time - first.time >= 1.5 and world.secondaries("n") == set()


def pool_of(blocks, used):
    pool = Pool(SimpleNamespace(id="eni-1", address="10.0.0.1"), "n", "19", 30, 300)
    pool.show(blocks, 0)
    pool.used = {str(ip_network(block)[index]): f"{block}{index}" for block in used for index in range(used[block])}
    return pool


@pytest.mark.parametrize(
    ("data", "blocks", "used", "assign", "unassign"),
    [
        ({}, [], {}, 1, []),
        ({}, [A], {A: 15}, 0, []),
        ({}, [A], {A: 16}, 1, []),
        ({}, [A, B, C], {A: 1, B: 1, C: 1}, 0, []),  # fragmented
        ({}, [A, B, C], {B: 1}, 0, [A, C]),
        ({"windows-warm-prefix-target": "2"}, [A], {A: 1}, 2, []),
        ({"warm-prefix-target": "2", "warm-ip-target": "1"}, [A], {A: 1}, 0, []),
        ({"warm-ip-target": "0", "windows-warm-ip-target": "17"}, [], {}, 2, []),
        ({"minimum-ip-target": "33", "windows-minimum-ip-target": "1"}, [], {}, 3, []),
        ({"minimum-ip-target": "999"}, ["10.0.0.2"], {"10.0.0.2": 1}, 3, []),  # an address takes a slot too
        ({}, ["10.0.0.2", "10.0.0.3", A], {"10.0.0.2": 1}, 0, ["10.0.0.3"]),
    ],
)
def test_the_targets(data, blocks, used, assign, unassign):
    pool, asked = pool_of(blocks, used), (4, settings.parse(data, 30), 0)
    assert (pool.shortfall(*asked, prefixes=True), pool.surplus(*asked, prefixes=True)) == (assign, unassign)


def test_the_fullest_prefix_is_used_first_and_one_that_is_cooling_is_kept():
    pool = pool_of([A, B, C], {A: 1, B: 15})
    assert [pool.take(uid, 0, prefixes=True) for uid in "ab"] == ["10.0.1.31", "10.0.1.1"]
    pool.observe([], 0)
    assert [pool.surplus(4, settings.parse({}, 30), now, prefixes=True) for now in (29, 30)] == [[C], [B, C]]
