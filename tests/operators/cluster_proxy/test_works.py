import json

import pytest

from tests.operators.cluster_proxy.support import (
    AGENT_NS,
    FAILED,
    IMAGE,
    IMPERSONATOR,
    NAME,
    NS,
    OCM,
    PROXY_CONFIGS,
    SERVING,
    WORK,
    A,
    P,
    condition,
    conditions,
    containers,
    decoded,
    documents,
    encoded,
    manifests,
    message,
    pod,
    serving_certificate,
    variables,
)
from windvane import pki

WAYS = ("ingress", "egress")
DIGEST = "sha256:" + "0" * 64


def pruned(value):
    """Without the empty objects that Go writes."""
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := pruned(item)) != {}}
    return [pruned(each) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("service_proxy", [False, True])
async def test_the_work_is_the_one_that_upstream_writes(new, upstream, service_proxy):
    file = f"observed-manifestwork{'-service-proxy' if service_proxy else ''}.yaml"
    (sample,) = documents(upstream / "cluster-proxy/samples" / file)
    await new.configuration()
    for replicas in (2, 1) if service_proxy else ():  # that sample is of the third generation
        await new.patch("configuration", spec={"proxyAgent": {"replicas": replicas}})
    await serving_certificate(new)
    (spec_hash,) = json.loads(sample["metadata"]["annotations"][f"{OCM}/config-spec-hash"]).values()
    await new.enable(await new.cluster("cluster1"), references=[new.reference(PROXY_CONFIGS, spec_hash=spec_hash)])
    async with new.run(f"--enable-service-proxy={service_proxy}") as running:
        await running.settle()
        work = await new.work("cluster1")
        manifests(sample)["Secret", "cluster-proxy-ca"]["data"] = (await new.get("secret", "proxy-server-ca", NS))[
            "data"
        ]
        sample["metadata"]["ownerReferences"][0]["uid"] = (await new.addon("cluster1"))["metadata"]["uid"]
        for field in ("name", "labels", "annotations", "ownerReferences"):
            assert work["metadata"][field] == sample["metadata"][field]
        assert work["spec"]["deleteOption"] == sample["spec"]["deleteOption"]
        assert manifests(work) == pruned(manifests(sample))
        await new.accepts(work)

        running.writes.clear()
        await new.patch("work", WORK, "cluster1", spec=sample["spec"])
        await running.settle()
        assert running.writes == []


async def test_a_work_is_valid_and_starts_with_its_namespace(hub):
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())
    await hub.run_once()
    first = await hub.work(cluster)
    assert first["spec"]["workload"]["manifests"][0]["kind"] == "Namespace"
    await hub.accepts(first)


async def test_a_deleted_or_edited_work_is_restored(hub):
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())
    async with hub.settled() as running:
        first = await hub.work(cluster)
        await hub.delete("work", WORK, cluster)
        await running.settle()
        assert (await hub.work(cluster))["spec"] == first["spec"]

        pod(edited := await hub.work(cluster))["hostNetwork"] = True
        edited["spec"]["workload"]["manifests"].pop(1)
        edited["spec"]["manifestConfigs"] = [{"resourceIdentifier": {"resource": "secrets", "name": "a"}}]
        await hub.patch("work", WORK, cluster, metadata={"labels": None}, spec=edited["spec"])
        await running.settle()
        restored = await hub.work(cluster)
        assert (restored["spec"], restored["metadata"]["labels"]) == (first["spec"], {f"{OCM}/addon-name": NAME})


async def test_the_addon_follows_the_outcome_of_its_work(hub):
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())
    async with hub.settled() as running:
        for applied, expected in [
            ("True", ("True", "AddonManifestApplied")),
            (None, ("True", "AddonManifestApplied")),
            ("Unknown", ("False", "AddonManifestAppliedFailed")),
            (None, None),
        ]:
            await hub.patch("work", WORK, cluster, status={"conditions": applied and [condition("Applied", applied)]})
            await running.settle()
            assert conditions(await hub.addon(cluster)).get("ManifestApplied") == expected


async def test_a_work_waits_for_the_hub_and_is_left_alone_while_its_owners_go(hub):
    await hub.configuration()
    waiting = await hub.enable(await hub.cluster(), configured="False")
    unhashed = await hub.enable(await hub.cluster(), configured=None, references=[])
    early_hub = await hub.enable(await hub.cluster(), configured=None)
    paused, leaving, removed = [await hub.enable(await hub.cluster(finalizers=["example.com/hold"])) for _ in range(3)]
    async with hub.run() as running:
        await running.settle()
        assert [bool(await hub.work(each)) for each in (waiting, unhashed, early_hub)] == [False, False, not hub.beta]
        await hub.set_condition(paused, condition("Configured", "False"))
        await hub.delete("cluster", leaving)
        await hub.patch("addon", NAME, removed, metadata={"finalizers": ["example.com/hold"]})
        await hub.delete("addon", NAME, removed)
        await running.settle()
        await hub.patch("configuration", spec={"proxyAgent": {"image": f"host:5000/agent@{DIGEST}"}})
        await hub.set_condition(unhashed, condition("Configured", "True"))
        await running.settle()
        assert {each["image"] for each in containers(await hub.work(unhashed)).values()} == {
            f"host:5000/agent@{DIGEST}"
        }
        for cluster in (paused, leaving, removed):
            assert (await hub.work(cluster))["metadata"]["generation"] == 1
        await hub.set_condition(paused, condition("Configured", "True"))
        await running.settle()
        assert containers(await hub.work(paused))["addon-agent"]["image"] == f"host:5000/agent@{DIGEST}"


async def work_for(hub, agent=None, **settings):
    """The work of a cluster with these deployment settings, once the server has accepted its manifests."""
    await hub.configuration(proxyAgent=agent or {})
    cluster = await hub.with_settings(**settings)
    await hub.run_once()
    await hub.accepts(work := await hub.work(cluster))
    return cluster, work


async def test_a_work_names_the_hash_of_each_configuration(new):
    cluster, work = await work_for(new)
    assert json.loads(work["metadata"]["annotations"][f"{OCM}/config-spec-hash"]) == {
        f"addondeploymentconfigs.{A}/{cluster}/settings": "from-the-hub",
        f"managedproxyconfigurations.{P}//{NAME}": "from-the-hub",
    }


async def test_the_configuration_gives_the_agent_pull_secrets_and_last_arguments(new):
    _, work = await work_for(new, {"imagePullSecrets": ["pull"], "additionalArgs": ["--v=5"]})
    assert pod(work)["imagePullSecrets"] == [{"name": "pull"}]
    assert containers(work)["proxy-agent"]["args"][-1] == "--v=5"


async def test_settings_place_the_agent(new):
    shared = "open-cluster-management-agent-addon"
    cluster, work = await work_for(new, agentInstallNamespace=shared, nodePlacement={"nodeSelector": {"zone": "a"}})
    assert manifests(work)["ClusterRoleBinding", IMPERSONATOR]["subjects"][0]["namespace"] == shared
    assert containers(work)["proxy-agent"]["args"][2].endswith(f"&host={cluster}.{shared}")
    assert (pod(work)["nodeSelector"], pod(work).get("tolerations")) == ({"zone": "a"}, None)


async def test_settings_send_the_tunnel_through_a_proxy(new):
    proxy_ca = await pki.Authority.generate("corporate")
    proxy = {"httpsProxy": "https://proxy.example", "noProxy": "local", **encoded(caBundle=proxy_ca.cert * 2)}
    _, work = await work_for(new, proxyConfig=proxy)
    ca = (await new.secret("proxy-server-ca"))["ca.crt"]
    assert decoded(manifests(work)["Secret", "cluster-proxy-ca"]) == {"ca.crt": proxy_ca.cert + ca}
    env = containers(work)["proxy-agent"]["env"]
    assert [each["name"] for each in env] == ["ROOT_CA_CERT", "HTTPS_PROXY", "NO_PROXY"]


async def test_the_last_match_gives_a_container_its_resources(new):
    _, work = await work_for(
        new,
        resourceRequirements=[
            {"containerID": "*:*:*", "resources": {"limits": {"cpu": 1}}},
            {
                "containerID": "deployments:cluster-proxy-proxy-agent:addon-agent",
                "resources": {"requests": {"cpu": "5m"}},
            },
            {"containerID": "daemonsets:*:*", "resources": {"limits": {"cpu": 9}}},
        ],
    )
    tunnel, sidecar = containers(work).values()
    assert (tunnel["resources"], sidecar["resources"]) == ({"limits": {"cpu": "1"}}, {"requests": {"cpu": "5m"}})


async def test_variables_override_the_agents_values(new):
    cluster, work = await work_for(
        new,
        registries=[{"source": "registry.example", "mirror": "ignored.example"}],
        customizedVariables=variables(
            serviceDomain="svc.edge.local",
            replicas="2",
            serviceEntryPoint="door.example",
            serviceEntryPointPort="443",
            proxyAgentImage="tunnel:1",
            agentDeploymentName="renamed",
        ),
    )
    found, tunnel = manifests(work), containers(work)["proxy-agent"]
    assert found["Deployment", "renamed"]["spec"]["replicas"] == 2
    assert found["Service", cluster]["spec"]["externalName"] == "kubernetes.default.svc.edge.local"
    assert tunnel["args"][:2] == ["--proxy-server-host=door.example", "--proxy-server-port=443"]
    assert tunnel["image"] == "tunnel:1"


async def test_unknown_variables_are_logged_once(new, caplog):
    await work_for(new, customizedVariables=variables(oidcIssuer="unused", colour="red"))
    assert caplog.text.count("ignoring the variables colour, oidcIssuer") == 1


async def test_variables_replace_parts_of_the_sidecars_image(new):
    await new.configuration()
    images = {
        await new.with_settings(customizedVariables=variables(**parts)): expected
        for parts, expected in [
            ({}, f"host:5000/ocm/side:1@{DIGEST}"),
            ({"registry": "mirror.example/x"}, f"mirror.example/x/side:1@{DIGEST}"),
            ({"image": "other", "tag": "2"}, "host:5000/ocm/other:2"),
            ({"tag": DIGEST}, f"host:5000/ocm/side@{DIGEST}"),
        ]
    }
    await new.run_once(f"--agent-image-name=host:5000/ocm/side:1@{DIGEST}")
    for other, expected in images.items():
        assert [each["image"] for each in containers(await new.work(other)).values()] == [IMAGE, expected]


async def test_a_render_error_becomes_a_condition_and_keeps_the_old_work(hub):
    await hub.configuration()
    cluster = await hub.with_settings()

    def setting(**spec):
        return hub.patch("settings", "settings", cluster, spec={"customizedVariables": None, **spec})

    bad_bundle = {"httpsProxy": "https://proxy.example", **encoded(caBundle=b"junk")}
    async with hub.run() as running:
        await running.settle()
        work, namespace = await hub.work(cluster), (await hub.addon(cluster))["status"]["namespace"]
        for said, step in [
            ("replicas must be a whole number", lambda: setting(customizedVariables=variables(replicas="many"))),
            ("from 1 to 65535", lambda: setting(customizedVariables=variables(serviceEntryPointPort="0"))),
            ("must be a DNS name", lambda: setting(customizedVariables=variables(serviceDomain="a b"))),
            ("agentDeploymentName", lambda: setting(customizedVariables=variables(agentDeploymentName="agent."))),
            ("a bare host", lambda: setting(customizedVariables=variables(serviceEntryPoint="https://hub.example"))),
            ("caBundle cannot be used", lambda: setting(proxyConfig=bad_bundle)),
            (f"{cluster}/settings does not exist", lambda: hub.delete("settings", "settings", cluster)),
            (f"ManagedProxyConfiguration {NAME} does not exist", lambda: hub.delete("configuration")),
        ]:
            await step()
            await running.settle(allow_failing=True)
            addon = await hub.addon(cluster)
            assert (conditions(addon)["ManifestApplied"], addon["status"]["namespace"]) == (FAILED, namespace)
            assert said in message(addon, "ManifestApplied")
            assert await hub.work(cluster) == work


async def test_a_refused_write_becomes_a_condition_and_delays_no_other_cluster(new):
    await new.configuration()
    refused, other = await new.enable(await new.cluster()), await new.enable(await new.cluster())
    async with new.plane.relay() as relay:
        fault = relay.refuse(403, method="POST", path=f"/{refused}/manifestworks")
        async with new.run(via=relay) as running:
            await running.settle(allow_failing=True)
            assert conditions(await new.addon(refused))["ManifestApplied"] == FAILED
            assert await new.work(other)
            fault.clear()
            await running.settle()
            assert "ManifestApplied" not in conditions(await new.addon(refused))


async def test_the_service_proxy_needs_its_certificate_and_follows_its_settings(new):
    await new.delete("secret", SERVING, NS)
    await new.configuration(proxyAgent={"additionalServiceCAConfigMap": "cas", "additionalServiceProxyArgs": ["--v=3"]})
    cluster = await new.with_settings(customizedVariables=variables(enableImpersonation="false"))
    async with new.run("--enable-service-proxy", "--enable-network-policies", own_role=True) as running:
        await running.settle(allow_failing=True)
        assert f"Secret {NS}/{SERVING}" in message(await new.addon(cluster), "ManifestApplied")
        await serving_certificate(new)
        await running.settle(allow_failing=True)
    work = await new.work(cluster)
    await new.accepts(work)
    proxy, found = containers(work)["service-proxy"], manifests(work)
    assert proxy["args"][1] == "--enable-impersonation=false"
    assert proxy["args"][-2:] == ["--additional-service-ca=/additional-service-ca/service-ca.crt", "--v=3"]
    assert proxy["volumeMounts"][-1]["mountPath"] == "/additional-service-ca"
    assert pod(work)["volumes"][-1]["configMap"] == {"name": "cas", "optional": True}
    assert [rule["verbs"] for rule in found["ClusterRole", IMPERSONATOR]["rules"]] == [["create"]]
    assert found["NetworkPolicy", "cluster-proxy-proxy-agent-network-policy"]["spec"]["egress"] == [{}]


async def test_a_network_policy_without_the_kube_api_proxy(old):
    entrypoint = {"type": "Hostname", "hostname": {"value": "hub.example"}, "port": 9000}
    await old.configuration(proxyServer={"entrypoint": entrypoint})
    cluster = await old.enable(await old.cluster())
    async with old.run("--enable-network-policies", "--enable-kube-api-proxy=false") as running:
        await running.settle()
    work = await old.work(cluster)
    await old.accepts(work)
    assert ("Service", cluster) not in manifests(work)
    tunnel, sidecar = containers(work).values()
    alias = pod(work)["hostAliases"][0]["hostnames"][0]
    dialling = ["--proxy-server-host=hub.example", "--proxy-server-port=9000", f"--agent-identifiers=host={alias}"]
    assert (tunnel["args"][:3], sidecar["args"][-1]) == (dialling, f"--proxy-server-namespace={NS}")
    policy = manifests(work)["NetworkPolicy", "cluster-proxy-proxy-agent-network-policy"]
    assert policy["metadata"]["namespace"] == AGENT_NS
    ingress, egress = ({f"{p['protocol']} {p['port']}" for p in policy["spec"][way][0]["ports"]} for way in WAYS)
    assert ingress == {"TCP 8000", "TCP 7443"}
    assert egress == {"UDP 53", "UDP 5353", "TCP 53", "TCP 5353", "TCP 443", "TCP 6443", "TCP 9000"}
