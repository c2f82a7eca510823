"""Addresses for Services."""

import asyncio

import pytest

from tests.operators.calico.stores.world import (
    affinity,
    becomes,
    block,
    configuration,
    custom,
    handle_of,
    of_pod,
    pool,
    versions,
    whole,
)

LB = "LoadBalancer"


async def test_fifty_services_get_distinct_addresses_and_keep_them_over_a_restart(world):
    await world.apply(
        pool("services", "192.0.2.0/26", 28, LB),
        custom("IPReservation", "routers", {"reservedCIDRs": ["192.0.2.0/30"]}),
    )

    async def served():
        found = await world.ingress()
        return all(found.values()) and found

    async with world.run("loadbalancer") as running:
        services = await asyncio.gather(*(world.service(f"s{each}") for each in range(50)))
        given = await running.until(served)
        await running.settle()
    assert await world.holders() == {given[each["metadata"]["name"]][0]: handle_of(each) for each in services}
    assert sorted(int(address.split(".")[3]) for (address,) in given.values()) == [*range(4, 54)]
    before = await versions(world)
    async with world.run("loadbalancer", grace=None) as running:
        assert running.writes == [] and await versions(world) == before
        await world.plane.request("DELETE", "/api/v1/namespaces/shop/services/s0")
        services[0] = await world.service("s0")

        async def handles():
            return set((await world.holders()).values())

        await becomes(running, handles, set(map(handle_of, services)))
        await running.settle()
    assert await world.exact()


async def test_requests_classes_and_families_are_honoured(world, caplog):
    await world.apply(
        pool("automatic", "192.0.2.0/29", 29, LB),
        pool("elsewhere", "192.0.1.0/29", 29, LB, namespaceSelector="has(team)"),
        pool("manual", "198.51.100.0/28", 29, LB, assignmentMode="Manual"),
        pool("six", "fd00:1::/48", 122, LB),
        custom("IPReservation", "most", {"reservedCIDRs": ["fd00:1::/49"]}),
        *whole(block("198.51.100.8/29", "a", {0: of_pod("taken")})),
    )
    await world.service("both", ipFamilyPolicy="RequireDualStack", ipFamilies=["IPv6", "IPv4"])
    await world.service("exact", {"loadBalancerIPs": '["198.51.100.9"]'}, loadBalancerIP="192.0.2.7")
    await world.service("named", {"ipv4pools": '["manual"]'}, loadBalancerClass="calico")
    await world.service("older", loadBalancerIP="198.51.100.5")
    await world.service("taken", {"loadBalancerIPs": '["198.51.100.8"]'})
    await world.service("malformed", {"ipv4pools": "manual"})
    await world.service("foreign", loadBalancerClass="example.com/other")
    expected = {"both": ["fd00:1:0:8000::", "192.0.2.0"], "exact": ["198.51.100.9"], "named": ["198.51.100.0"]}
    expected |= {"older": ["198.51.100.5"], "taken": [], "malformed": [], "foreign": []}
    async with world.run("loadbalancer") as running:
        await becomes(running, world.ingress, expected)
        await world.edit_service("named", {"metadata": {"annotations": None}})
        await world.edit_service(
            "older",
            {"metadata": {"annotations": {"projectcalico.org/ipv4pools": '["no"]'}}, "spec": {"loadBalancerIP": None}},
        )
        await becomes(running, world.ingress, expected | {"named": ["192.0.2.1"]})
        await running.settle()
    assert "198.51.100.0" not in await world.holders() and await world.exact()
    assert all(each in caplog.text for each in ("shop/taken: no usable", "shop/malformed: ", "shop/older: "))


async def test_only_our_own_addresses_leave_a_status(world):
    async def show(name, *ingress):
        await world.edit_service(f"{name}/status", {"status": {"loadBalancer": {"ingress": ingress}}})

    await world.apply(pool("services", "192.0.2.0/29", 29, LB))
    await world.service("asks", loadBalancerIP="192.0.2.7")
    await world.service("plain")
    async with world.run("loadbalancer") as running:
        await becomes(running, world.ingress, {"asks": ["192.0.2.7"], "plain": ["192.0.2.0"]})
    await show("plain", {"hostname": "lb.example.com"}, {"ip": "192.0.2.0"}, {"ip": "203.0.113.1"})
    await world.apply(configuration(loadBalancer={"assignIPs": "RequestedServicesOnly"}))
    others = {"plain": ["lb.example.com", "203.0.113.1"]}
    async with world.run("loadbalancer", grace=None) as running:
        await becomes(running, world.ingress, {"asks": ["192.0.2.7"]} | others)
        await world.delete("IPPool", "services")
        await becomes(running, world.ingress, {"asks": []} | others)
        await becomes(running, world.holders, {})
        await world.apply(configuration(loadBalancer={"assignIPs": "AllServices"}))
        await running.settle()
    assert await world.ingress() == {"asks": []} | others and await world.exact()


async def test_without_new_blocks_it_borrows_unless_affinity_is_strict(world):
    def settings(strict):
        return custom("IPAMConfig", "default", {"strictAffinity": strict, "autoAllocateBlocks": False})

    await world.apply(settings(True), pool("services", "192.0.2.0/28", 29, LB), *whole(block("192.0.2.8/29", "a")))
    await world.service("web")
    async with world.run("loadbalancer") as running:
        assert await world.holders() == {}
        await world.apply(settings(False))
        await running.settle(advance=30)
        assert await world.ingress() == {"web": ["192.0.2.8"]}


@pytest.mark.parametrize("world", ["v1"], indirect=True)
async def test_its_own_old_affinities_are_labelled_at_start(world):
    ours = affinity("load-balancer", "192.0.2.0/29")
    ours["spec"]["type"] = "virtual"
    await world.apply(ours, affinity("a", "10.0.0.0/29"))
    async with world.run("loadbalancer"):
        found = (await world.read("BlockAffinity")).values()
    assert [each["metadata"].get("labels", {}).get("projectcalico.org/affinity-type") for each in found] == [
        None,
        "virtual",
    ]
