"""Three API servers and three real processes, through crashes and an outage."""

from tests.operators.multicluster.support import HTTP, condition, eventually


async def test_services_come_through_kills_and_an_outage_with_nothing_lost_or_left(make_world):
    world = await make_world(None)
    leader, east, west = world.leader, world.east, world.west
    async with world.running(east, west, process=True, endpointIPType="ClusterIP"):
        ns = await world.namespace()

        async def export(member, name):
            return (await member.export(ns, name, "10.1.0.1"))["spec"]["clusterIP"]

        async def everywhere(services, exports):
            async def check():
                for member in (east, west):
                    endpoints = {
                        each["metadata"]["name"]: [a["ip"] for subset in each["subsets"] for a in subset["addresses"]]
                        for each in await member.list("Endpoints", ns)
                    }
                    assert endpoints == {f"antrea-mc-{name}": ips for name, ips in services.items()}
                    assert {name for name in await member.names("Service", ns) if "antrea" in name} == set(endpoints)
                    assert await member.names("ServiceImport", ns) == sorted(services)
                assert len(await leader.list("ResourceImport")) == 2 * len(services)
                assert len(await leader.list("ResourceExport")) == 2 * exports

            await eventually(check)

        web, old = await export(east, "web"), await export(east, "old")
        await everywhere({"web": [web], "old": [old]}, 2)
        derived = [(await each.get("Service", "antrea-mc-web", ns))["metadata"]["uid"] for each in (east, west)]

        west.running.kill()
        await east.patch("Service", "web", ns, spec={"ports": [{**HTTP, "port": 90}]})
        await east.has("Service", "antrea-mc-web", ns, lambda found: found["spec"]["ports"][0]["port"] == 90)
        east.running.kill()
        await east.delete("ServiceExport", "old", ns)
        new = await export(east, "new")
        for member in (east, west):
            await member.running.restart()
        await everywhere({"web": [web], "new": [new]}, 2)

        leader.running.kill()
        await east.delete("ServiceExport", "new", ns)
        theirs = await export(west, "theirs")
        await leader.running.restart()
        await everywhere({"web": [web], "theirs": [theirs]}, 2)

        await leader.plane.stop()
        try:
            await west.delete("ServiceExport", "theirs", ns)
            late = await export(east, "late")
            await east.running.restart()  # it must not take a leader that it has never reached for an empty one
            for member in (east, west):
                found = await world.connected(member, "False")
                assert condition(found["status"]["clusterStatuses"][0], "Ready")["reason"] == "Disconnected"
                assert await member.names("ServiceImport", ns) == ["theirs", "web"]
                await member.running.ready()
        finally:
            await leader.plane.start()
        await everywhere({"web": [web], "late": [late]}, 2)
        for member, uid in zip((east, west), derived, strict=True):
            kept = await member.get("Service", "antrea-mc-web", ns)
            assert (kept["metadata"]["uid"], kept["spec"]["ports"][0]["port"]) == (uid, 90)

        for name in ("web", "late"):
            await east.delete("ServiceExport", name, ns)
        await everywhere({}, 0)
        for each in (leader, east, west):
            assert each.running.returncode is None and "Traceback" not in each.running.output
            assert "eyJhbGci" not in each.running.output  # how every ServiceAccount token begins
