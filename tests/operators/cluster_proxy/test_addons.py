from hashlib import sha256

import pytest

from tests.operators.cluster_proxy.support import (
    AGENT_NS,
    DEPLOYMENT_CONFIGS,
    HUB_SIGNER,
    NAME,
    NS,
    PORT_FORWARD,
    PROXY_CONFIGS,
    RBAC,
    TOKEN_REVIEW,
    TUNNEL_SIGNER,
    A,
    G,
    condition,
    conditions,
    containers,
    documents,
    manifests,
    message,
    subjects,
)
from windvane.operators.cluster_proxy.addon_api import StoredProxyConfig
from windvane.operators.cluster_proxy.hub import spec_hash

# What upstream's manager computed for the configuration that these tests use.
SAMPLE_HASH = "77ca7eb406768e7d9c1f9f139532565b82f784335fe4007cc46702ad7f7dea4f"
ROLE = "cluster-proxy-addon-agent"
USUAL = {("User", f"{G}:addon-agent"), ("Group", G)}
REGISTERED = ("True", "SetPermissionApplied")


def hash_of(config):
    return spec_hash(StoredProxyConfig(spec=config["spec"]))


async def references(hub, cluster):
    return {
        each["resource"]: (desired["name"], desired.get("specHash"), each.get("lastObservedGeneration"))
        for each in (await hub.addon(cluster)).get("status", {}).get("configReferences", ())
        if (desired := each["desiredConfig"])
    }


def test_a_hash_is_of_gos_json():
    spec = {"b": ["<a>&\u2028\u2029", 'é😀"\\\n', 1, True, None], "B": {"z": {}, "a": []}}
    as_go = r'{"spec":{"B":{"a":[],"z":{}},"b":["\u003ca\u003e\u0026\u2028\u2029","é😀\"\\\n",1,true,null]}}'
    assert spec_hash(StoredProxyConfig(spec=spec)) == sha256(as_go.encode()).hexdigest()


INSTALL_ALL = "--agent-install-all", "--agent-install-namespace=agents"


async def test_install_all_owns_and_configures_each_addon(hub):
    await hub.configuration()
    management = await hub.management()
    accepted = await hub.cluster()
    await hub.run_once(*INSTALL_ALL)
    assert (await hub.get("management"))["metadata"]["annotations"] == {f"{A}/lifecycle": "self"}
    addon = await hub.addon(accepted)
    (owner,) = addon["metadata"]["ownerReferences"]
    assert (owner["uid"], owner["controller"]) == (management["metadata"]["uid"], True)
    assert await references(hub, accepted) == {"managedproxyconfigurations": (NAME, SAMPLE_HASH, 1)}
    assert addon["status"]["namespace"] == "agents"
    assert (await hub.work(accepted))["metadata"]["generation"] == 1


async def test_install_all_skips_only_clusters_that_opt_out_or_are_leaving(new):
    await new.configuration()
    await new.management()
    unaccepted = await new.cluster(accepted=False)
    opted_out = await new.cluster(annotations={f"{A}/disable-automatic-installation": "TRUE"})
    leaving = await new.cluster(finalizers=["example.com/hold"])
    await new.delete("cluster", leaving)
    await new.run_once(*INSTALL_ALL)
    assert [bool(await new.addon(each)) for each in (unaccepted, opted_out, leaving)] == [True, False, False]


async def test_install_all_waits_for_a_clusters_namespace(new):
    await new.configuration()
    await new.management()
    await new.create("cluster", late := f"{await new.plane.namespace()}-late", spec={})
    async with new.settled(*INSTALL_ALL, allow_failing=True) as running:
        await new.plane.namespace(late)
        await running.settle()
    assert await new.work(late)


async def test_a_deleted_addon_is_installed_again_and_takes_over_its_work(hub):
    await hub.configuration()
    await hub.management()
    cluster = await hub.cluster()
    async with hub.settled(*INSTALL_ALL) as running:
        await hub.delete("addon", NAME, cluster)
        await running.settle()
    (owner,) = (await hub.work(cluster))["metadata"]["ownerReferences"]
    assert owner["uid"] == (await hub.addon(cluster))["metadata"]["uid"]


async def test_an_edit_of_an_installed_addon_moves_its_agent(hub):
    await hub.configuration()
    await hub.management()
    accepted = await hub.cluster()
    async with hub.settled(*INSTALL_ALL) as running:
        annotation = {"metadata": {"annotations": {f"{A}/v1alpha1-install-namespace": "moved"}}}
        await hub.patch(
            "addon", NAME, accepted, **(annotation if hub.beta else {"spec": {"installNamespace": "moved"}})
        )
        await running.settle()
    assert (await hub.addon(accepted))["status"]["namespace"] == "moved"
    assert ("Namespace", "moved") in manifests(await hub.work(accepted))


async def test_an_addons_own_configs_replace_the_defaults_when_we_manage_it(hub):
    await hub.configuration()
    other = await hub.configuration("other", proxyAgent={"image": "other"})
    await hub.management("self")
    cluster = await hub.cluster()
    settings = await hub.create("settings", "a", cluster, spec={"agentInstallNamespace": "unused"})
    configs = [PROXY_CONFIGS | {"name": "other"}, DEPLOYMENT_CONFIGS | {"namespace": cluster, "name": "a"}]
    await hub.create("addon", NAME, cluster, spec={"configs": configs})
    async with hub.run() as running:
        await running.settle()
        assert await references(hub, cluster) == {
            "managedproxyconfigurations": ("other", hash_of(other), 1),
            "addondeploymentconfigs": ("a", hash_of(settings), 1),
        }
        assert containers(await hub.work(cluster))["proxy-agent"]["image"] == "other"
        assert (await hub.addon(cluster))["status"]["namespace"] != "unused"

        await hub.patch("addon", NAME, cluster, spec={"configs": [PROXY_CONFIGS | {"name": "missing"}]})
        await running.settle(allow_failing=True)
        assert await references(hub, cluster) == {"managedproxyconfigurations": ("missing", None, None)}

        await hub.patch("addon", NAME, cluster, spec={"configs": None})
        await running.settle()
        running.writes.clear()
        changed = await hub.patch("configuration", spec={"proxyAgent": {"replicas": 2}})
        await running.settle()
        assert await references(hub, cluster) == {"managedproxyconfigurations": (NAME, hash_of(changed), 2)}
        assert sum(each.resource.startswith("manifestworks") for each in running.writes) == 1


async def test_who_manages_addons_follows_the_annotation_the_version_and_the_strategy(hub):
    await hub.configuration()
    cluster = await hub.cluster()
    async with hub.run() as running:
        for lifecycle, strategy, ours in [
            ("addon-manager", "Manual", False),
            (None, "Placements", False),
            (None, "Manual", not hub.beta),
            ("self", "Placements", True),
        ]:
            await hub.delete("addon", NAME, cluster)
            await hub.delete("management")
            await hub.management(lifecycle, installStrategy={"type": strategy})
            await running.settle()
            assert await hub.addon(cluster) is None
            await hub.create("addon", NAME, cluster, spec={})
            stranger = await hub.get("addon", "other", cluster) or await hub.create("addon", "other", cluster, spec={})
            await running.settle()
            addon = await hub.addon(cluster)
            assert ("ownerReferences" in addon["metadata"], "status" in addon) == (ours, ours)
            assert await hub.get("addon", "other", cluster) == stranger


async def test_under_the_hubs_manager_we_write_only_the_hashes_that_it_waits_for(hub):
    await hub.configuration()
    await hub.management()
    cluster = await hub.cluster()
    settings = await hub.create(
        "settings", "a", cluster, spec={"customizedVariables": [{"name": "tag", "value": "<&>"}]}
    )
    foreign = {"group": "example.com", "resource": "widgets"}
    own = hub.reference(DEPLOYMENT_CONFIGS, "a", cluster) | {"lastAppliedConfig": {"name": "earlier"}}
    await hub.enable(
        cluster,
        references=[hub.reference(PROXY_CONFIGS), own, hub.reference(foreign)],
        configs=[DEPLOYMENT_CONFIGS | {"namespace": cluster, "name": "a"}],
    )
    defaults = "defaultConfigReferences" if hub.beta else "defaultconfigReferences"

    def status(proxy, missing):
        def entry(kind, name, value):
            return kind | {"desiredConfig": {"name": name} | ({"specHash": value} if value else {})}

        rollout = entry(PROXY_CONFIGS, NAME, proxy) | {"lastKnownGoodConfig": {"name": NAME, "specHash": "good"}}
        progression = {"name": "p", "namespace": "n", "conditions": [condition("Progressing", "True")]}
        return {
            defaults: [entry(PROXY_CONFIGS, NAME, proxy), entry(foreign, "w", "theirs")],
            "installProgressions": [
                progression | {"configReferences": [rollout]},
                progression | {"namespace": "m", "configReferences": [entry(PROXY_CONFIGS, "missing", missing)]},
            ],
        }

    await hub.patch("management", status=status(None, "stale"))
    async with hub.run() as running:
        await running.settle()
        assert (await hub.get("management"))["status"] == status(SAMPLE_HASH, None)
        changed = await hub.patch("configuration", spec={"proxyAgent": {"replicas": 2}})
        await running.settle()
    assert (await hub.get("management"))["status"] == status(hash_of(changed), None)
    assert await references(hub, cluster) == {
        "managedproxyconfigurations": (NAME, "from-the-hub", 2),
        "addondeploymentconfigs": ("a", hash_of(settings), 1),
        "widgets": (NAME, "from-the-hub", None),
    }
    assert (await hub.addon(cluster))["status"]["configReferences"][1]["lastAppliedConfig"] == {"name": "earlier"}


async def test_an_addon_is_registered(hub):
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())
    await hub.run_once()
    addon = await hub.addon(cluster)
    status = addon["status"]
    client, tunnel = {"user": f"{G}:addon-agent", "groups": [G]}, {"user": f"{G}:proxy-agent", "groups": [G]}
    if hub.beta:
        status["registrations"][1]["customSigner"]["subject"].pop("organizationUnits")
        assert status["registrations"] == [
            {"type": "kubeClient", "kubeClient": {"subject": client}},
            {"type": "customSigner", "customSigner": {"signerName": TUNNEL_SIGNER, "subject": tunnel}},
        ]
    else:
        status["registrations"][1]["subject"].pop("organizationUnit")
        expected = [{"signerName": HUB_SIGNER, "subject": client}, {"signerName": TUNNEL_SIGNER, "subject": tunnel}]
        assert status["registrations"] == expected
    assert (status["supportedConfigs"], status["namespace"]) == ([PROXY_CONFIGS, DEPLOYMENT_CONFIGS], AGENT_NS)
    assert conditions(addon) == {"Configured": ("True", "Test"), "RegistrationApplied": REGISTERED}
    assert "healthCheck" not in status


async def test_an_addons_rights_are_kept_right(hub):
    await hub.configuration()
    cluster = await hub.enable(await hub.cluster())
    async with hub.settled() as running:
        await hub.patch("role", ROLE, cluster, rules=[])
        await hub.delete("rolebinding", ROLE, cluster)
        await running.settle()
    addon = await hub.addon(cluster)
    role, binding = await hub.get("role", ROLE, cluster), await hub.get("rolebinding", ROLE, cluster)
    assert role["rules"] == [{"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]}]
    assert subjects(binding) == USUAL
    assert {each["metadata"]["ownerReferences"][0]["uid"] for each in (role, binding)} == {addon["metadata"]["uid"]}


async def test_settings_choose_the_agents_namespace(hub):
    await hub.configuration()
    placed = await hub.with_settings(agentInstallNamespace="placed")
    await hub.run_once()
    assert (await hub.addon(placed))["status"]["namespace"] == "placed"


async def test_an_addon_without_a_cluster_is_not_registered(hub):
    await hub.configuration()
    orphan = await hub.enable(await hub.plane.namespace())
    await hub.run_once()
    assert "registrations" not in (await hub.addon(orphan))["status"]


async def test_the_status_is_the_one_that_upstream_writes(new, upstream):
    def comparable(status):
        del status["registrations"][1]["customSigner"]["subject"]["organizationUnits"]
        return status | {"conditions": status["conditions"][1] | {"lastTransitionTime": ""}}

    await new.configuration()
    cluster = await new.enable(await new.cluster(), references=[new.reference(PROXY_CONFIGS, spec_hash=SAMPLE_HASH)])
    async with new.run() as running:
        await running.settle()
    sample = documents(upstream / "cluster-proxy/samples/observed-hub.yaml")[2]
    assert comparable((await new.addon(cluster))["status"]) == comparable(sample["status"])


async def test_clusters_that_use_tokens_keep_their_subjects_and_share_the_bindings(hub):
    async def use_token(cluster, subject):
        tunnel = (await hub.addon(cluster))["status"]["registrations"][1]
        named = {"subject": subject} if subject else {}
        if hub.beta:
            status = {"registrations": [{"type": "kubeClient", "kubeClient": {"driver": "token", **named}}, tunnel]}
        else:
            status = {"registrations": [{"signerName": HUB_SIGNER, **named}, tunnel], "kubeClientDriver": "token"}
        await hub.patch("addon", NAME, cluster, status=status)
        await running.settle()
        assert (await hub.addon(cluster))["status"]["registrations"] == status["registrations"]

    await hub.configuration()
    _, first, second = [await hub.enable(await hub.cluster()) for _ in range(3)]
    async with hub.run(own_role=not hub.beta) as running:
        await running.settle()
        await use_token(first, None)
        assert conditions(await hub.addon(first))["RegistrationApplied"] == ("False", "PermissionConfigPending")
        await use_token(first, {"user": "one", "groups": ["ones", "system:authenticated"]})
        await use_token(second, {"user": "two"})
        assert conditions(await hub.addon(first))["RegistrationApplied"] == REGISTERED
        assert subjects(await hub.get("rolebinding", ROLE, first)) == {("User", "one"), ("Group", "ones")}
        users = {("User", "one"), ("User", "two")}
        assert subjects(await hub.get("clusterrolebinding", TOKEN_REVIEW)) == USUAL | users | {("Group", "ones")}
        assert subjects(await hub.get("rolebinding", PORT_FORWARD, NS)) == users | {("Group", G)}
        (rule,) = (await hub.get("clusterrole", TOKEN_REVIEW))["rules"]
        assert rule == {"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]}
    async with hub.run(own_role=not hub.beta) as running:
        await running.settle()
        assert running.writes == []
        await hub.delete("addon", NAME, first)
        await running.settle()
        assert subjects(await hub.get("clusterrolebinding", TOKEN_REVIEW)) == USUAL | {("User", "two")}
        assert subjects(await hub.get("rolebinding", PORT_FORWARD, NS)) == {("User", "two"), ("Group", G)}


@pytest.mark.parametrize("service_proxy", [False, True])
async def test_being_refused_the_cluster_roles_matters_only_to_the_service_proxy(old, service_proxy):
    await old.configuration()
    cluster = await old.enable(await old.cluster())
    async with old.plane.relay() as relay:
        relay.refuse(403, path="/clusterrole")
        async with old.run(f"--enable-service-proxy={service_proxy}", via=relay) as running:
            await running.settle(allow_failing=service_proxy)
    expected = ("False", "SetPermissionFailed") if service_proxy else REGISTERED
    assert conditions(await old.addon(cluster))["RegistrationApplied"] == expected


async def test_agents_are_not_added_to_a_binding_of_another_role(new):
    await new.configuration()
    cluster = await new.enable(await new.cluster())
    role = {"apiGroup": RBAC.removesuffix("/v1"), "kind": "ClusterRole", "name": "admin"}
    theirs = await new.create("rolebinding", ROLE, cluster, roleRef=role)
    async with new.run() as running:
        await running.settle(allow_failing=True)
    addon = await new.addon(cluster)
    assert conditions(addon)["RegistrationApplied"] == ("False", "SetPermissionFailed")
    assert "roleRef" in message(addon, "RegistrationApplied")
    assert await new.get("rolebinding", ROLE, cluster) == theirs
