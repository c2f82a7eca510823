import pytest

from tests.operators.cluster_proxy.support import NS, OCM, condition
from windvane.operators.cluster_proxy.options import Options

GATE, SECRET = "--feature-gates=ClusterProfile=true", "cluster-proxy-user-serving-cert"
MANAGED, NAMED = {"x-k8s.io/cluster-manager": "open-cluster-management"}, {f"{OCM}/cluster-name": "any"}


async def status(hub, name):
    return (await hub.get("profile", name, "default")).get("status")


async def provider(hub, name):
    cluster = {
        "server": f"https://cluster-proxy-addon-user.{NS}:9092/{name}",
        "certificate-authority-data": (await hub.get("secret", SECRET, NS))["data"]["tls.crt"],
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": name}}],
    }
    return {"name": "open-cluster-management", "cluster": cluster}


@pytest.mark.parametrize(
    ("gates", "on"), [("", False), ("ClusterProfile=True,", True), ("ClusterProfile=true, ClusterProfile=false", False)]
)
def test_the_gates_last_value_counts(gates, on):
    assert Options(feature_gates=gates).cluster_profiles is on


async def test_a_profile_waits_for_the_user_servers_certificate_and_follows_it(new):
    await new.delete("secret", SECRET, NS)
    for name, labels in (("east", MANAGED | NAMED), ("unnamed", MANAGED), ("foreign", NAMED)):
        await new.create("profile", name, "default", metadata={"labels": labels})
    async with new.settled(GATE) as running:
        await new.configuration()
        await running.settle()
        assert await status(new, "east") is None

        await new.patch("configuration", spec={"userServer": {}})
        await running.settle()
        first = await provider(new, "east")
        assert await status(new, "east") == {"accessProviders": [first], "conditions": []}
        assert (await status(new, "unnamed"), await status(new, "foreign")) == (None, None)

        await new.delete("secret", SECRET, NS)
        await running.settle()
        assert (await status(new, "east"))["accessProviders"] == [await provider(new, "east")] != [first]
    assert await new.run_once(GATE) == []


async def test_only_our_provider_is_replaced_and_only_with_the_gate(new):
    await new.configuration(userServer={})
    other = {"name": "other", "cluster": {"server": "https://other", "proxy-url": "https://proxy"}}
    stale = {"name": "open-cluster-management", "cluster": {"server": "https://old", "insecure-skip-tls-verify": True}}
    before = {
        "accessProviders": [stale, other],
        "conditions": [condition("Joined", "True")],
        "version": {"kubernetes": "1"},
    }
    await new.create("profile", "west", "default", metadata={"labels": MANAGED | NAMED})
    await new.patch("profile", "west", "default", status=before)
    await new.run_once()
    assert await status(new, "west") == before
    await new.run_once(GATE, own_role=True)
    assert await status(new, "west") == before | {"accessProviders": [await provider(new, "west"), other]}
