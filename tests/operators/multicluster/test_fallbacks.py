"""A member on Kubernetes 1.18, which serves neither EndpointSlices in v1 nor ServiceCIDRs."""

import pytest

from tests.operators.multicluster.support import HTTP, condition, own_crds
from windvane import testing
from windvane._manifests.crd import schemaless_crd
from windvane.operators.multicluster.kinds import ClusterClaim


@pytest.fixture(scope="module")
def old_plane():
    with testing.Plane(version="1.18.8") as plane:
        yield plane


async def test_an_old_server_exports_from_endpoints_and_gives_its_service_range(make_world, old_plane):
    world = await make_world(None)
    leader, west = world.leader, world.west
    west.plane, west.sliced, west.config = old_plane, False, {}
    await old_plane.apply(own_crds("member"))
    assert "discovery.k8s.io/v1'" not in str(await old_plane.request("GET", "/apis"))
    async with world.running(west):
        ns = await world.namespace()
        service = await west.export(ns, "web", "10.2.0.2", "10.2.0.1")
        endpoints = await west.reaches(ns, "web", service["spec"]["clusterIP"])
        assert endpoints["subsets"][0]["ports"] == [HTTP]
        async with west.stopped(endpointIPType="PodIP"):
            await west.node("a", "10.0.0.1", gateway="true")
        await west.reaches(ns, "web", "10.2.0.1", "10.2.0.2")
        await west.backends(ns, "web", "10.2.0.3")
        await west.reaches(ns, "web", "10.2.0.3")
        await west.backends(ns, "web")
        await west.has(
            "ServiceExport", "web", ns, lambda e: condition(e, "Valid")["reason"] == "ServiceWithoutEndpoints"
        )
        await west.lacks("Service", "antrea-mc-web", ns)
        export = await leader.has("ResourceExport", "west-clusterinfo")
        assert export["spec"]["clusterInfo"]["serviceCIDR"] == "10.96.0.0/16"
        assert await west.get("Service", "invalid-svc") is None


async def test_a_cluster_set_without_an_id_takes_that_of_the_cluster_claim(make_world):
    leader = (await make_world(None)).leader
    await leader.install()
    await leader.plane.apply(schemaless_crd(ClusterClaim.KIND))
    old = {"apiVersion": "multicluster.crd.antrea.io/v1alpha1", "kind": "ClusterSet", "metadata": {"name": "fleet"}}
    await leader.plane.apply({**old, "spec": {"leaders": [{"clusterID": "hub"}]}}, namespace=leader.ns)
    try:
        await leader.start()
        await leader.running.settle(allow_failing=True)
        assert "status" not in await leader.get("ClusterSet", "fleet")
        await leader.create("ClusterClaim", "id.k8s.io", value="hub")
        found = await leader.has("ClusterSet", "fleet", where=lambda found: condition(found, "Ready"))
        assert found["spec"]["clusterID"] == "hub"
    finally:
        await leader.remove()
