"""The KubeControllersConfiguration, host endpoints, and the duties for pools, tiers and policy names."""

import json
import logging

import aiohttp
import pytest

from tests.operators.calico.stores.world import (
    METADATA,
    V3,
    becomes,
    block,
    configuration,
    custom,
    of_pod,
    pool,
    whole,
)
from tests.operators.calico.support import R
from windvane import testing

KIND = "KubeControllersConfiguration"


async def status_of(world):
    return (await world.read(KIND)).get("default", {}).get("status", {})


async def test_an_edit_takes_effect_with_no_restart_and_a_variable_overrides_it(world, tmp_path, caplog):
    caplog.set_level("INFO")
    port, variables = testing.free_port(), {"COMPACTION_PERIOD": "60m", "CONTROLLERS_FROM_DATASTORE": "true"}
    await world.apply(pool("services", "192.0.2.0/29", 29, "LoadBalancer"))

    async def running_config():
        return (await status_of(world)).get("runningConfig")

    async with world.run("", grace=None, **variables) as running:
        status = await running.until(lambda: status_of(world))
        assert status["runningConfig"]["controllers"]["node"]["leakGracePeriod"] == "15m0s"
        assert ("policy" in status["runningConfig"]["controllers"]) == (world.flavour == "etcd")
        assert status["environmentVars"].items() >= {"COMPACTION_PERIOD": "60m"}.items()
        await running.settle()
        updates = [each for each in running.writes if "kubecontrollers" in each.resource]
        assert len(updates) == (0 if world.flavour == "etcd" else 2)

        edited = configuration(node={"leakGracePeriod": "90s"})
        edited["spec"] |= {"prometheusMetricsPort": port, "healthChecks": "Disabled", "logSeverityScreen": "Warning"}
        edited["spec"]["etcdV3CompactionPeriod"] = "1m"
        await world.apply(edited)
        node = {"syncLabels": "Enabled" if world.flavour == "etcd" else "Disabled", "leakGracePeriod": "1m30s"}
        node["hostEndpoint"] = {"autoCreate": "Disabled", "createDefaultHostEndpoint": "Enabled"}
        expected = {"logSeverityScreen": "Warning", "healthChecks": "Disabled", "etcdV3CompactionPeriod": "1h0m0s"}
        expected["controllers"] = {"node": node, "migration": {"policyNameMigrator": "Enabled"}}
        await becomes(running, running_config, expected)
        await running.settle()
        await world.service("web")
        await running.settle()
        async with aiohttp.ClientSession() as session, session.get(f"http://127.0.0.1:{port}/metrics") as response:
            assert "# TYPE ipam_blocks gauge" in await response.text()
        assert list(json.loads((tmp_path / "status.json").read_text())["Readiness"]) == ["Startup"]
        assert logging.getLogger().level == logging.WARNING and await world.ingress() == {"web": []}

        await world.apply(configuration(node={"leakGracePeriod": "soon"}, loadBalancer={}))
        await running.until(lambda: "leakGracePeriod is 'soon'" in caplog.text)
        await becomes(running, running_config, expected)
        await world.delete(KIND, "default")
        await becomes(running, world.ingress, {"web": ["192.0.2.0"]})
    types = (await world.specs("ClusterInformation"))["default"]["clusterType"]
    assert types == ("k8s" if world.flavour == "etcd" else "k8s,kdd") and "default" in await world.read("Tier")


@pytest.mark.parametrize("world", ["etcd"], indirect=True)
async def test_a_plain_run_on_etcd_starts_no_controller_that_it_was_not_asked_for(world):
    await world.apply(configuration(node={}, loadBalancer={}, serviceAccount={}))
    async with world.run("", grace=None) as running:
        controllers = (await running.until(lambda: status_of(world)))["runningConfig"]["controllers"]
        started = {each.name for each in running._process.statistics().controllers}
    assert controllers.pop("migration") == {"policyNameMigrator": "Disabled"}
    assert set(controllers) == {"policy", "namespace", "workloadEndpoint"}
    assert started == {"policy", "profile", "workloadendpoint", "settings", "configuration", "health-checks"}


@pytest.mark.parametrize("world", ["v1"], indirect=True)
async def test_the_status_is_written_where_the_crd_has_no_subresource_for_it(world):
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/kubecontrollersconfigurations.crd.projectcalico.org"

    async def served():
        return [each["name"] for each in (await world.plane.request("GET", f"/apis/{world.version}"))["resources"]]

    async def serve_status(wanted):
        change = {"op": "add", "path": "/spec/versions/0/subresources", "value": {"status": {}} if wanted else {}}
        await world.plane.request("PATCH", path, [change])

        async def is_so():
            return ("kubecontrollersconfigurations/status" in await served()) == wanted

        await testing.until(is_so)

    await serve_status(False)
    try:
        async with world.run("node") as running:
            assert "runningConfig" in await running.until(lambda: status_of(world))
    finally:
        await serve_status(True)


async def test_host_endpoints_follow_nodes_and_templates_and_spare_what_is_not_ours(world, caplog):
    def automatic(enabled, selector):
        template = {"generateName": "rack", "nodeSelector": selector, "interfaceCIDRs": ["192.0.2.0/24"]}
        template["labels"] = {"zone": "any"}
        return configuration(node={"hostEndpoint": {"autoCreate": enabled, "templates": [template]}})

    async def addresses():
        return {name: spec.get("expectedIPs") for name, spec in (await world.specs("HostEndpoint")).items()}

    await world.node("a", {"zone": "a"}, "192.0.2.1/24")
    await world.node("b", {"zone": "b"}, "192.0.2.2/24")
    await world.apply(
        automatic("Enabled", "zone == 'a'"),
        custom("HostEndpoint", "b-auto-hep", {"node": "b", "interfaceName": "eth0"}),
    )
    theirs = {"b-auto-hep": None}
    async with world.run("node", grace=None) as running:
        await becomes(running, addresses, theirs | {"a-auto-hep": ["192.0.2.1"], "a-rack-auto-hep": ["192.0.2.1"]})
        found = await world.read("HostEndpoint")
        ours = {"projectcalico.org/created-by": "calico-kube-controllers"}
        assert world.labels(found["a-auto-hep"]) == ours | {"zone": "a"}
        assert world.labels(found["a-rack-auto-hep"]) == ours | {"zone": "any"}
        assert world.flavour != "v1" or found["a-auto-hep"]["metadata"]["labels"] == ours
        spec = {"node": "a", "expectedIPs": ["192.0.2.1"], "profiles": ["projectcalico-default-allow"]}
        assert (found["a-rack-auto-hep"]["spec"], found["a-auto-hep"]["spec"]) == (spec, spec | {"interfaceName": "*"})

        await world.apply(automatic("Enabled", "zone = 'a'"))
        await running.until(lambda: "template 'rack'" in caplog.text)
        await world.node("a", {"zone": "a"}, "192.0.2.9/24")
        await becomes(running, addresses, theirs | {"a-auto-hep": ["192.0.2.9"], "a-rack-auto-hep": ["192.0.2.1"]})
        await world.apply(automatic("Disabled", "all()"))
        await becomes(running, addresses, theirs)
    assert "b-auto-hep is not an automatic one" in caplog.text


async def test_with_host_local_ipam_the_tunnel_address_comes_from_the_pod_cidr(world):
    async def addresses():
        return {name: sorted(spec["expectedIPs"]) for name, spec in (await world.specs("HostEndpoint")).items()}

    await world.node("a", address="192.0.2.1/24")
    await world.plane.request("PATCH", "/api/v1/nodes/a", {"spec": {"podCIDR": "10.9.0.0/24"}})
    await world.apply(configuration(node={"hostEndpoint": {"autoCreate": "Enabled"}}))
    tunnel = [] if world.flavour == "etcd" else ["10.9.0.1"]  # on etcd, Calico's own Node holds the addresses
    async with world.run("node", grace=None, USE_POD_CIDR="true") as running:
        await becomes(running, addresses, {"a-auto-hep": [*tunnel, "192.0.2.1"]})


@pytest.mark.parametrize("world", ["v3"], indirect=True)
async def test_a_pool_is_judged_and_held_until_its_blocks_have_gone(world):
    async def pools():
        found = (await world.read("IPPool")).items()
        return {
            name: (
                [c["reason"] for c in each.get("status", {}).get("conditions", ())],
                "finalizers" in each["metadata"],
            )
            for name, each in found
        }

    await world.node("a")
    await world.pod("web", "10.0.0.0")
    await world.apply(pool("old", "10.0.0.0/24", 29), pool("off", "10.0.0.0/16", 29, disabled=True))
    await world.apply(*whole(block("10.0.0.0/29", "a", {0: of_pod("web")}), block("10.0.0.8/29", "a")))
    async with world.run("node", grace="1h") as running:
        await world.apply(pool("new", "10.0.0.0/20", 29))
        expected = {"off": (["PoolDisabled"], False), "old": (["OK"], True), "new": (["CIDROverlap"], False)}
        await becomes(running, pools, expected)
        await world.delete("IPPool", "old")
        await running.settle()
        assert await pools() == expected | {"old": (["Terminating"], True)} and not await world.read("BlockAffinity")
        assert [each.get("affinity") for each in (await world.specs("IPAMBlock")).values()] == [None]
        await world.apply(block("10.0.0.0/29", None))
        await becomes(running, pools, {"off": expected["off"], "new": (["OK"], True)})


@pytest.mark.parametrize("world", ["v3"], indirect=True)
async def test_a_tier_is_held_while_a_policy_names_it(world):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": "projectcalico.org", "scope": "Cluster"}
    spec["names"] = {"kind": "GlobalNetworkPolicy", "plural": "globalnetworkpolicies"}
    spec["versions"] = [{"name": "v3", "served": True, "storage": True, "schema": schema}]
    definition = custom("CustomResourceDefinition", "globalnetworkpolicies.projectcalico.org", spec)
    await world.plane.apply(definition | {"apiVersion": "apiextensions.k8s.io/v1"})
    await world.apply(
        custom("Tier", "security", {"order": 1}), custom("GlobalNetworkPolicy", "p", {"tier": "security"})
    )
    async with world.run("node") as running:
        await world.delete("Tier", "security")
        await running.settle()
        (condition,) = (await world.read("Tier"))["security"]["status"]["conditions"]
        assert (condition["type"], condition["status"], condition["reason"]) == ("Ready", "False", "Terminating")
        await world.plane.request("DELETE", f"/apis/{V3}/globalnetworkpolicies/p")
        await running.settle()
        assert list(await world.read("Tier")) == ["default"]


@pytest.mark.parametrize("world", ["etcd", "v1"], indirect=True)
async def test_policies_get_their_true_names_once_every_felix_knows_them(world):
    def policy(name, true_name, **spec):
        notes = {"annotations": {METADATA: json.dumps({"name": true_name})}} if true_name else {}
        return custom("GlobalNetworkPolicy", name, {"tier": "default", "selector": "all()", **spec}, **notes)

    def cluster(version):
        return custom("ClusterInformation", "default", {"datastoreReady": True, "calicoVersion": version})

    async def names():
        return set(await world.read("GlobalNetworkPolicy"))

    async def roll_out(updated):
        status = dict.fromkeys(("desiredNumberScheduled", "currentNumberScheduled", "numberAvailable"), 2)
        status |= {"updatedNumberScheduled": updated, "observedGeneration": 1}
        await world.plane.request("PATCH", f"{agent}/status", {"status": status})

    agent, labels = "/apis/apps/v1/namespaces/kube-system/daemonsets/calico-node", {"app": "a"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "none"}]}}
    daemons = custom("DaemonSet", "calico-node", {"selector": {"matchLabels": labels}, "template": template})
    await world.plane.apply(daemons | {"apiVersion": "apps/v1"}, namespace="kube-system")
    await world.apply(
        cluster("v3.31.2"), policy("default.web", "web", order=7), policy("default.meant", "default.meant")
    )
    await world.apply(policy("default.bare", None), policy("default.twin", "twin"), policy("twin", "twin", order=1))
    await roll_out(2)
    before = await names()
    async with world.run("node", CONTROLLERS_FROM_DATASTORE="true") as running:
        await roll_out(1)
        await running.settle()
        await world.apply(cluster("v3.32.0"))
        await running.settle()
        assert await names() == before
        await roll_out(2)
        bare = "bare" if world.flavour == "etcd" else "default.bare"
        await becomes(running, names, {"web", "default.meant", bare, "default.twin", "twin"})
    await world.plane.request("DELETE", agent)
    moved = (await world.read("GlobalNetworkPolicy"))["web"]
    assert moved["spec"]["order"] == 7 and json.loads(moved["metadata"]["annotations"][METADATA])["name"] == "web"
    assert world.flavour != "etcd" or world.store.get(f"{R}/globalnetworkpolicies/web")["metadata"]["name"] == "web"
