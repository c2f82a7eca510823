"""Joining, losing the leader, and leaving."""

import base64
from datetime import UTC, datetime, timedelta, timezone

import pytest
import pytest_asyncio

from tests.operators.multicluster.support import MC, condition, eventually
from windvane.operators.multicluster.leader import members
from windvane.operators.multicluster.member import announcing

pytestmark = pytest.mark.asyncio(loop_scope="module")

ANNOUNCE = ("MemberClusterAnnounce", "member-announce-from-east")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(make_world, manifests):
    world = await make_world(manifests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(announcing, "EVERY", 0.3)
        patch.setattr(announcing, "RETRY", 0.1)
        async with world.running(world.east):
            yield world


def entry(found, cluster):
    return {each["clusterID"]: each for each in found["status"]["clusterStatuses"]}[cluster]


async def announce(world, cluster, **meta):
    body = {"apiVersion": f"{MC}/v1alpha1", "kind": "MemberClusterAnnounce", "clusterID": cluster}
    body |= {"metadata": {"name": f"member-announce-from-{cluster}", **meta}}
    body |= {"clusterSetID": "fleet", "leaderClusterID": "hub"}
    leader = world.leader
    await leader.as_account(await world.account(cluster, cluster), "POST", leader.path("MemberClusterAnnounce"), body)


async def test_both_sides_show_the_connection_and_the_announce_goes_on(world):
    first = await world.leader.has(*ANNOUNCE, where=lambda found: found["metadata"]["finalizers"])
    assert [first[key] for key in ("clusterID", "clusterSetID", "leaderClusterID")] == ["east", "fleet", "hub"]
    later = await world.leader.has(
        *ANNOUNCE, where=lambda a: a["metadata"]["annotations"] != first["metadata"]["annotations"]
    )
    assert later["metadata"]["finalizers"] == ["memberclusterannounce.finalizer.antrea.io/east"]
    for side in (world.leader, world.east):
        found = await side.has("ClusterSet", "fleet", where=lambda found: found["status"]["readyClusters"] == 1)
        assert (found["status"]["totalClusters"], found["status"]["observedGeneration"]) == (1, 1)
        assert condition(found, "Ready") == {"status": "True"}
    assert condition(entry(found, "hub"), "Ready") == condition(entry(found, "hub"), "IsLeader") == {"status": "True"}
    seen = condition(entry(await world.leader.get("ClusterSet", "fleet"), "east"), "Ready")
    assert seen == {"status": "True", "reason": "Connected", "message": "Member Connected"}


async def test_a_silent_member_is_disconnected_and_after_a_day_removed(world, monkeypatch):
    leader = world.leader
    with monkeypatch.context() as patch:
        patch.setattr(members, "CONNECTED_FOR", 0.2)
        old = datetime.now(timezone(timedelta(hours=9))) - timedelta(hours=25)
        await announce(world, "north", annotations={"touch-ts": old.isoformat()})
        await announce(world, "south", annotations={"touch-ts": "some time"})
        await announce(world, "up", annotations={"touch-ts": (datetime.now(UTC) - timedelta(hours=23)).isoformat()})
        silent = ("north", "south", "up")
        found = await leader.has(
            "ClusterSet",
            "fleet",
            where=lambda s: all(condition(entry(s, c), "Ready")["status"] == "False" for c in silent),
        )
    assert condition(found, "Ready") == {"status": "False", "reason": "NoReadyCluster"}
    assert [each["clusterID"] for each in found["status"]["clusterStatuses"]] == ["east", *silent]
    assert condition(entry(found, "north"), "Ready")["message"].startswith("No MemberClusterAnnounce update after 20")
    for cluster in ("north", "south"):
        await leader.create(
            "ResourceExport", f"{cluster}-clusterinfo", spec={"clusterID": cluster, "kind": "ClusterInfo"}
        )
    async with leader.stopped():
        pass
    await leader.lacks("MemberClusterAnnounce", "member-announce-from-north")
    after = await leader.has("ClusterSet", "fleet", where=lambda found: found["status"]["totalClusters"] == 3)
    assert entry(after, "south") == entry(found, "south")
    assert await leader.names("ResourceExport") == ["south-clusterinfo"]
    for cluster in ("south", "up"):
        await leader.delete("MemberClusterAnnounce", f"member-announce-from-{cluster}")
    await leader.has("ClusterSet", "fleet", where=lambda found: condition(found, "Ready")["status"] == "True")


async def test_a_leader_that_was_away_for_a_day_gives_its_members_time_to_announce(world, monkeypatch):
    leader, name = world.leader, "member-announce-from-far"
    monkeypatch.setattr(members, "CONNECTED_FOR", 3600)
    then = f"{datetime.now(UTC) - timedelta(hours=25):%Y-%m-%dT%H:%M:%SZ}"
    await announce(world, "far", annotations={"touch-ts": then})
    found = await leader.has("ClusterSet", "fleet", where=lambda found: entry(found, "far"))
    await leader.stop()
    entry(found, "far")["conditions"][0]["lastTransitionTime"] = then
    await leader.patch("ClusterSet", "fleet/status", status=found["status"])
    await leader.start()
    await leader.running.settle()
    assert "deletionTimestamp" not in (await leader.get("MemberClusterAnnounce", name))["metadata"]

    monkeypatch.setattr(members, "CONNECTED_FOR", 0.2)
    await leader.running.settle(advance=3600)
    await leader.lacks("MemberClusterAnnounce", name)


async def test_losing_the_leader_shows_in_status_deletes_nothing_and_mends(world):
    leader, east, ns = world.leader, world.east, await world.namespace()
    await east.export(ns, "web", "10.1.0.1")
    await east.reaches(ns, "web", "10.1.0.1")
    before = await east.list("Service", ns)

    async def cut_off(words):
        found = await east.has(
            "ClusterSet", "fleet", where=lambda s: words in condition(entry(s, "hub"), "Ready")["message"]
        )
        assert condition(found, "Ready") == {"status": "False", "message": "Disconnected from leader"}
        assert condition(entry(found, "hub"), "Ready")["reason"] == "Disconnected"
        assert "readyClusters" not in found["status"]

    async def through(server):
        await east.patch(
            "ClusterSet", "fleet", spec={"leaders": [{"clusterID": "hub", "server": server, "secret": "leader"}]}
        )

    async with leader.plane.relay() as relay:
        await through(relay.connection.server)
        await east.running.until(lambda: any(each.method == "PATCH" for each in relay.requests))
        with relay.refuse(503):
            await cut_off("503")
        await world.connected(east)
        await through("ftp://nowhere")
        await cut_off("ftp")
        await through(relay.connection.server.replace("https", "http"))
        await cut_off("must be an https URL")
    await through(leader.plane.admin.server)
    await east.delete("Secret", "leader")
    await cut_off(f"the Secret {east.ns}/leader does not exist")
    credentials = await world.credentials("east")
    await east.create("Secret", "leader", data={**credentials, "ca.crt": base64.b64encode(b"junk").decode()})
    await cut_off("certificate")
    await east.patch("Secret", "leader", data=credentials)
    await world.connected(east)
    await leader.delete("ServiceAccount", "east")
    await cut_off("401")
    await east.backends(ns, "web", "10.1.0.2")
    await east.patch("Secret", "leader", data=await world.credentials("east"))
    await east.reaches(ns, "web", "10.1.0.2")
    assert await east.list("Service", ns) == before
    await east.delete("ServiceExport", "web", ns)


async def test_refusals_at_home_hold_back_only_what_they_concern(world):
    leader, east, ns = world.leader, world.east, await world.namespace()
    async with east.plane.relay() as relay:
        relay.refuse(404, path="/servicecidrs")
        trial = relay.refuse(403, method="POST", path=f"/{east.ns}/services")
        copying = relay.refuse(422, method="POST", path="/clusternetworkpolicies")
        await east.stop()
        await east.start(via=relay)
        await east.node("n", "10.0.0.1", gateway="true")
        await east.create("Tier", "t", spec={"priority": 1})
        policy = {"priority": 1, "tier": "t"}
        spec = {"kind": "AntreaClusterNetworkPolicy", "name": "q", "clusterNetworkPolicy": policy}
        await leader.create("ResourceExport", "q", spec=spec)
        await east.export(ns, "web", "10.1.0.1")
        await east.reaches(ns, "web", "10.1.0.1")
        await east.running.until(lambda: trial.hits and copying.hits > 2)
        [event] = await leader.list("Event")
        assert event["message"].startswith("ACNP antrea-mc-q was refused in importing cluster east")
        assert not await east.list("Gateway")
        trial.clear()
        copying.clear()
        await east.running.settle()
        assert (await east.has("Gateway", "n"))["serviceCIDR"] == "10.96.0.0/16"
        await east.has("ClusterNetworkPolicy", "antrea-mc-q")
        await east.stop()
    await east.delete("Node", "n")
    await east.delete("ServiceExport", "web", ns)
    await leader.delete("ResourceExport", "q")
    await east.start()


async def test_leaving_cleans_both_sides_and_rejoining_exports_again(world):
    leader, east, ns = world.leader, world.east, await world.namespace()
    await east.export(ns, "web", "10.1.0.1")
    await east.create("Service", "antrea-mc-mine", ns, spec={"ports": [{"port": 1}]})
    await east.node("a", "10.0.0.1", gateway="true")
    await east.pod(ns, "a")
    await east.create("Tier", "application", spec={"priority": 250})
    policy = {"kind": "AntreaClusterNetworkPolicy", "name": "p", "clusterNetworkPolicy": {"priority": 1}}
    await leader.create("ResourceExport", "p", spec=policy)
    other = {"kind": "ClusterInfo", "clusterID": "far", "clusterInfo": {"clusterID": "far"}}
    await leader.create("ResourceExport", "far-clusterinfo", spec=other)
    local = ("ServiceImport", "LabelIdentity", "Gateway", "ClusterInfoImport", "ClusterNetworkPolicy", "Endpoints")

    async def joined():
        assert all([await east.list(kind, "*") for kind in local])
        assert len(await leader.list("ResourceExport")) == 6

    async def swept():
        assert not any([await east.list(kind, ns if kind == "Endpoints" else "*") for kind in local[:2] + local[4:]])
        assert not await east.list("Gateway") and not await east.list("ClusterInfoImport")
        assert await east.names("Service", ns) == ["antrea-mc-mine", "web"]

    await eventually(joined)
    async with leader.stopped():  # its webhooks fail closed, so the farewell has to wait
        if leader.upstream is not None:
            await world.connected(east, "False")
        await east.delete("ClusterSet", "fleet")
        await eventually(swept)
    await leader.lacks(*ANNOUNCE)

    async def withdrawn():
        assert await leader.names("ResourceExport") == ["far-clusterinfo", "p"]
        assert await leader.names("ResourceImport") == ["far-clusterinfo", "p-antreaclusternetworkpolicy"]

    await eventually(withdrawn)
    await world.join(east)
    await eventually(joined)
    await east.reaches(ns, "web", "10.1.0.1")
    await east.stop()
    for kind, name in east.installed:
        await east.patch(kind, name, webhooks=[])
    await eventually(lambda: east.deletes("ClusterSet", "fleet"))
    await east.start()
    await eventually(swept)
