from hashlib import sha256

import pytest

from tests.operators.cluster_proxy.support import OCM, conditions, containers, manifests, message

CONDITION = "ServiceResolverAvaliable"
HOLD = {"finalizers": ["example.com/hold"]}


def resolver(hub, name, cluster_set, service="prometheus", **metadata):
    spec = {
        "managedClusterSelector": {"managedClusterSet": {"name": cluster_set}} if cluster_set else {},
        "serviceSelector": {"serviceRef": {"namespace": "monitoring", "name": service}} if service else {},
    }
    return hub.create("resolver", name, metadata=metadata, spec=spec)


def by_label(hub, name, selector):
    chosen = {"selectorType": "LabelSelector"} | ({} if selector is None else {"labelSelector": selector})
    return hub.create("set", name, spec={"clusterSelector": chosen})


async def test_a_resolvers_condition_follows_its_set(old):
    async def outcome(name="a"):
        await running.settle()
        return conditions(await old.get("resolver", name))[CONDITION]

    await resolver(old, "a", "edge")
    await resolver(old, "no-set", None)
    await resolver(old, "no-service", "edge", None)
    async with old.run() as running:
        assert await outcome() == ("False", "ManagedClusterSetNotExisted")
        assert (
            await outcome("no-set") == await outcome("no-service") == ("False", "ManagedProxyServiceResolverNotLegal")
        )
        await old.create("set", "edge", metadata=HOLD)
        assert await outcome() == ("True", "ManagedProxyServiceResolverAvaliable")
        assert message(await old.get("resolver", "a"), CONDITION) == ""
        await old.delete("set", "edge")
        assert await outcome() == ("False", "ManagedClusterSetDeleting")


async def test_works_follow_resolvers_sets_and_labels(hub):
    async def exposes(*services):
        await running.settle()
        work = await hub.work(cluster)
        hosts = {
            ("cluster-proxy-" + sha256(f"{cluster} monitoring {each}".encode()).hexdigest())[:63]: each
            for each in services
        }
        found = {
            name: each["spec"]["externalName"] for (kind, name), each in manifests(work).items() if kind == "Service"
        }
        del found[cluster]
        assert found == {host: f"{each}.monitoring.svc.cluster.local" for host, each in hosts.items()}
        assert containers(work)["proxy-agent"]["args"][2].split("&host=")[3:] == sorted(hosts)

    await hub.configuration()
    cluster = await hub.enable(await hub.cluster(labels={f"cluster.{OCM}/clusterset": "edge"}))
    await hub.create("set", "edge", metadata=HOLD)
    await by_label(hub, "all", {})
    await by_label(hub, "none", None)
    await by_label(hub, "gold", {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]})
    await by_label(hub, "malformed", {"matchExpressions": [{"key": "tier", "operator": "Near"}]})
    for name in ("edge", "all", "none", "gold", "malformed", "missing"):
        await resolver(hub, name, name, name, **HOLD)
    await resolver(hub, "again", "all", "all")
    async with hub.run(own_role=hub.beta) as running:
        await exposes("edge", "all")
        await hub.accepts(await hub.work(cluster))
        await hub.patch("cluster", cluster, metadata={"labels": {"tier": "gold"}})
        await exposes("edge", "all", "gold")
        await hub.delete("set", "edge")
        await exposes("all", "gold")
        await hub.delete("resolver", "gold")
        await exposes("all")


@pytest.mark.parametrize("status", [403, 404])
async def test_it_runs_without_resolvers_that_are_forbidden_or_not_served(old, status):
    await old.configuration()
    cluster = await old.enable(await old.cluster())
    await by_label(old, "all", {})
    await resolver(old, "a", "all")
    async with old.plane.relay() as relay:
        relay.refuse(status, path="/managedproxyserviceresolvers")
        async with old.run(via=relay) as running:
            await running.settle()
    assert [name for kind, name in manifests(await old.work(cluster)) if kind == "Service"] == [cluster]
