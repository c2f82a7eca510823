import asyncio
import urllib.request

import pytest
import yaml

import windvane as wv
from tests.operators.cluster_proxy.support import NAME, NS, A, Hub
from tests.support.commands import command
from tests.support.crds import differences, load_crds
from windvane import testing
from windvane._manager.operator import declare
from windvane._manifests.crd import crd
from windvane.operators.cluster_proxy import kinds
from windvane.operators.cluster_proxy.setup import operator

MANAGER = "cluster-proxy-addon-manager"


def constraints(schema, path=""):
    """Defaults matter most: they are part of the stored object, and so of its hash."""
    found = {(path, key): schema[key] for key in ("default", "minimum") if key in schema}
    found |= {(path, key): sorted(schema[key]) for key in ("required", "enum") if schema.get(key)}
    for name, inner in schema.get("properties", {}).items():
        found |= constraints(inner, f"{path}.{name}")
    return found | (constraints(schema["items"], f"{path}[]") if "items" in schema else {})


@pytest.mark.parametrize("model", [kinds.ManagedProxyConfiguration, kinds.ManagedProxyServiceResolver])
def test_our_crds_agree_with_upstreams(upstream, model):
    pair = crd(model), load_crds(upstream / "cluster-proxy/crds")[str(model.KIND)]
    assert differences(*pair) == []
    ours, theirs = (each["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] for each in pair)
    assert constraints(ours) == constraints(theirs)


def test_both_charts_command_lines_are_understood():
    plain = declare(operator, [], {}, offline=True).plan
    assert (plain.settings.metrics[1], plain.settings.probes[1], plain.election) == (58080, 58081, None)
    flags = (
        "--leader-elect=true -signer-secret-namespace hub --agent-image-name=a --enable-kube-api-proxy=true "
        "--enable-service-proxy=false --feature-gates=ClusterProfile=false --agent-install-all=true --v=2 -logtostderr "
        "--image-pull-policy=Never --metrics-bind-address=0"
    )
    plan = declare(operator, flags.split(), {"POD_NAMESPACE": "hub"}, offline=True).plan
    assert (plan.election.name, plan.election.namespace, plan.settings.metrics) == (MANAGER, "hub", None)


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--feature-gates=ClusterProfile=perhaps", "the only gate"),
        ("--feature-gates=Other=false", "the only gate"),
        ("--image-pull-policy=Sometimes", "IfNotPresent"),
        ("--agent-install-namespace=Not_One", "the name of a namespace"),
        ("--signer-secret-name=a/b", "the name of a Secret"),
    ],
)
def test_a_bad_flag_is_named(flag, said):
    with pytest.raises(wv.Error, match=f"{flag.partition('=')[0].lstrip('-')}.*{said}"):
        declare(operator, [flag], {}, offline=True)


async def test_the_process_serves_probes_and_metrics_and_a_standby_writes_nothing(new):
    def status(url):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return answer.status

    await new.configuration()
    first = await new.enable(await new.cluster())
    flags = f"--signer-secret-namespace={NS}", "--leader-elect"
    async with new.plane.spawn("cluster-proxy", *flags, env={"POD_NAMESPACE": NS}, **new.placement()) as leader:
        await leader.ready()
        await testing.until(lambda: new.work(first))
        assert await asyncio.to_thread(status, f"http://{leader.addresses['probes']}/healthz") == 200
        assert (await leader.metrics())[
            'controller_runtime_reconcile_total{controller="managedproxyconfiguration"}'
        ] > 0
        assert (await new.get("lease", MANAGER, NS))["spec"]["leaseDurationSeconds"] == 15
        async with new.run("--leader-elect") as standby:
            second = await new.enable(await new.cluster())
            await testing.until(lambda: new.work(second))
            await standby.settle()
            leader.terminate()
            assert await leader.wait() == 0
            await standby.until(lambda: standby.metrics()["leader_election_master_status"])
            await standby.settle()
            assert standby.writes == []
            third = await new.enable(await new.cluster())
            await standby.until(lambda: new.work(third))


async def test_it_moves_to_v1beta1_when_the_hub_comes_to_serve_it(new):
    await new.configuration()
    cluster = await new.enable(await new.cluster())
    async with new.plane.relay() as relay:
        unserved = relay.refuse(404, path=f"/apis/{A}/v1beta1")
        async with new.run(via=relay) as running:
            await running.settle(allow_failing=True)
            assert any(f"/apis/{A}/v1alpha1/" in each.path for each in relay.requests)
            assert await new.work(cluster) is None
            assert await new.get("deployment", NAME, NS)
            unserved.clear()
            await running.settle(advance=60)
            assert await new.work(cluster)


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_the_printed_manifests_deploy_and_their_role_runs_500_clusters():
    def works():
        return [each.key.namespace for each in running.writes if each.resource.startswith("manifestworks")]

    def runs():
        return running.metrics()["controller_runtime_reconcile_total"]

    flags = "--agent-install-all", f"--signer-secret-namespace={NS}"
    printed = await asyncio.to_thread(command, "manifests", "cluster-proxy", *flags)
    async with testing.Plane() as plane:
        hub = await Hub(plane, "v1beta1", None).install()
        stored = await plane.apply(list(yaml.safe_load_all(printed.stdout)), strict=True)
        (deployment,) = (each for each in stored if each["kind"] == "Deployment")
        hub.account = await plane.service_account(NS, deployment["spec"]["template"]["spec"]["serviceAccountName"])
        await hub.configuration()
        await hub.management()
        await hub.create("set", "edge")
        spec = {
            "managedClusterSelector": {"managedClusterSet": {"name": "edge"}},
            "serviceSelector": {"serviceRef": {"namespace": "monitoring", "name": "prometheus"}},
        }
        await hub.create("resolver", spec=spec)
        clusters = [f"cluster-{number}" for number in range(500)]
        for start in range(0, len(clusters), 10):
            await asyncio.gather(*map(hub.cluster, clusters[start : start + 10]))
        async with hub.run(*flags) as running:
            await running.settle(timeout=600)
            assert sorted(works()) == sorted(clusters)

            running.writes.clear()
            before, labels = runs(), {"cluster.open-cluster-management.io/clusterset": "edge"}
            await hub.patch("cluster", "cluster-7", metadata={"labels": labels})
            await running.settle()
            assert (works(), len(running.writes)) == (["cluster-7"], 1)

            await hub.patch("resolver", spec={"serviceSelector": {"serviceRef": {"name": "other"}}})
            await running.settle()
            assert works() == ["cluster-7"] * 2

            await hub.patch("deployment", NAME, NS, status={"replicas": 1})
            await hub.patch("management", status={"installProgressions": [{"name": "a", "namespace": "b"}]})
            await running.settle()
            assert runs() - before < 20
        async with hub.run(*flags) as running:
            await running.settle(timeout=120)
            assert running.writes == []
