"""The platforms that only copy their root, and Azure's old app registrations."""

import pytest
import yaml

from tests.operators.cloud_credentials import graph as azure
from tests.operators.cloud_credentials.support import (
    FAILURE,
    FINALIZER,
    MARK,
    NS,
    G,
    on_both,
    on_openshift,
    request_path,
    secret_path,
)
from windvane.operators.cloud_credentials.platforms.openstack import CA_PATH

OVIRT = {"ovirt_url": "u", "ovirt_username": "n", "ovirt_password": "p", "ovirt_ca_bundle": "", "ovirt_insecure": "T"}
CLOUDS = "clouds: {openstack: {auth: {password: p}}}"
# The root, what a target gets of it, the key to rotate, and whether a target may hold other keys.
CASES = {
    "Azure": ({**azure.ROOT, "other": "x"}, azure.ROOT, "azure_client_secret", True),
    "OpenStack": ({"clouds.yaml": CLOUDS, "cacert": "", "other": "x"}, {"clouds.yaml": CLOUDS}, "clouds.yaml", True),
    "oVirt": ({**OVIRT, "other": "x"}, {**OVIRT, "ovirt_insecure": "true"}, "ovirt_password", True),
    "KubeVirt": ({"kubeconfig": b"\xff\x00", "other": "x"}, {"kubeconfig": "\xff\x00"}, "kubeconfig", False),
    "VSphere": ({"a.username": "u", "a.password": "p"}, {"a.username": "u", "a.password": "p"}, "a.password", False),
}
NEVER_ANNOTATED = ("oVirt", "KubeVirt")
OLD = {"providerStatus": {"apiVersion": f"{G}/v1", "kind": "AzureProviderStatus", "name": "o'ld", "appID": "1"}}


@on_both
@pytest.mark.parametrize("mode", ["", "Passthrough"])
@pytest.mark.parametrize("platform", CASES)
async def test_the_root_is_copied_and_the_request_records_it(cluster, platform, mode):
    root, copy, _, _ = CASES[platform]
    await cluster.install(platform, mode, root=root)
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        assert await cluster.grade() == (None if platform in NEVER_ANNOTATED else "passthrough")
        assert await cluster.data("a") == copy
        secret, request = await cluster.get(secret_path("a")), await cluster.get(request_path("a"))
        assert secret["type"] == "Opaque"
        assert (secret["metadata"]["labels"], secret["metadata"]["annotations"]) == ({MARK: "true"}, {MARK: f"{NS}/a"})
        assert "ownerReferences" not in secret["metadata"]
        assert request["metadata"]["finalizers"] == [FINALIZER]
        status, version = request["status"], (await cluster.get(cluster.root_path))["metadata"]["resourceVersion"]
        assert (status["provisioned"], status["lastSyncGeneration"]) == (True, 1)
        assert status["lastSyncCloudCredsSecretResourceVersion"] == version
        assert status.keys().isdisjoint(["providerStatus", "conditions"])


@on_both
@pytest.mark.parametrize("platform", CASES)
async def test_a_copy_follows_the_root_until_its_request_goes(cluster, platform):
    root, copy, rotated, shares = CASES[platform]
    await cluster.install(platform, root=root)
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        await cluster.edit("a", foreign="mine")
        await cluster.set_root({**root, rotated: "new"})
        await running.settle()
        assert await cluster.data("a") == {**copy, rotated: "new", **({"foreign": "mine"} if shares else {})}

        await cluster.delete(request_path("a"))
        await running.settle()
        assert [await cluster.get(path) for path in (request_path("a"), secret_path("a"))] == [None, None]


@on_both
@pytest.mark.parametrize("platform", CASES)
async def test_the_mode_mint_fails_where_it_cannot_apply_and_is_ignored_where_nothing_is_annotated(cluster, platform):
    await cluster.install(platform, "Mint", root=CASES[platform][0])
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
    assert await cluster.grade() == ("mint" if platform == "Azure" else None)
    assert await cluster.data("a") == (CASES[platform][1] if platform in NEVER_ANNOTATED else None)
    assert list(await cluster.troubles("a")) == ([] if platform in NEVER_ANNOTATED else [FAILURE])


@pytest.mark.parametrize(
    ("platform", "broken"),
    [
        ("OpenStack", {"other": "x"}),
        ("KubeVirt", {"other": "x"}),
        ("VSphere", {}),
        ("oVirt", {"ovirt_url": "u"}),
        ("oVirt", {**OVIRT, "ovirt_insecure": "maybe"}),
    ],
)
async def test_a_root_that_lacks_a_key_is_insufficient_and_the_copy_stays(cluster, platform, broken):
    await cluster.install(platform, root=CASES[platform][0])
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        await cluster.set_root(broken)
        await running.settle(allow_failing=True)
        assert list(await cluster.troubles("a")) == ["InsufficientCloudCreds"]
        assert (await cluster.status("a"))["provisioned"] is False
        assert await cluster.data("a") == CASES[platform][1]
        await cluster.set_root(CASES[platform][0])
        await running.settle()
        condition = (await cluster.conditions("a"))["InsufficientCloudCreds"]
        assert (condition["status"], condition["reason"]) == ("False", "CloudCredsSufficient")


async def test_the_keys_of_a_vcenter_that_has_gone_leave_the_copies(cluster):
    await cluster.install("VSphere", root=CASES["VSphere"][0])
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        await cluster.set_root({"b.username": "u", "b.password": "p"})
        await running.settle()
    assert await cluster.data("a") == {"b.username": "u", "b.password": "p"}


async def test_openstacks_root_gets_the_clusters_authority_and_the_path_that_pods_have(cluster):
    meta = {"name": "cloud-provider-config", "namespace": await cluster.plane.namespace("openshift-config")}
    await cluster.plane.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"ca-bundle.pem": "CA"}}
    )
    try:
        await cluster.install("OpenStack", root={"clouds.yaml": "clouds:\n  openstack:\n    cacert: /home/me/ca\n"})
        await cluster.ask("a")
        async with cluster.run() as running:
            await running.settle()
    finally:
        await cluster.delete("/api/v1/namespaces/openshift-config/configmaps/cloud-provider-config")
    data = await cluster.data("a")
    assert data == await cluster.data("openstack-credentials", "kube-system")
    assert (data["cacert"], yaml.safe_load(data["clouds.yaml"])) == (
        "CA",
        {"clouds": {"openstack": {"cacert": CA_PATH}}},
    )


async def test_a_key_that_azures_root_lacks_is_copied_as_empty(cluster):
    await cluster.install("Azure", root={"azure_client_id": "id"})
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
    assert await cluster.data("a") == dict.fromkeys(azure.ROOT, "") | {"azure_client_id": "id"}


@on_openshift
async def test_an_old_app_registration_is_deleted_once_the_root_has_been_copied(cluster, graph):
    graph.applications = {"1": "o'ld", "2": "o'ld", "3": "another"}
    await cluster.install("Azure", root=azure.ROOT, details={"azure": {"cloudName": "AzureUSGovernmentCloud"}})
    await cluster.ask("a", status={"providerStatus": OLD["providerStatus"] | {"appID": ""}})
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
        assert "2 registrations" in (await cluster.troubles("a"))["OrphanedCloudResource"]
        assert (await cluster.status("a"))["provisioned"] is True
        assert await cluster.data("a") == azure.ROOT
        running.writes.clear()
        await running.settle(allow_failing=True)
        assert running.writes == []
        await cluster.patch(request_path("a"), spec={"secretRef": {"name": "moved"}})
        await running.settle(allow_failing=True)
        assert (await cluster.data("a"), await cluster.data("moved")) == (None, azure.ROOT)
        del graph.applications["2"]
        await running.settle()
    assert graph.applications == {"3": "another"}
    assert set(graph.scopes) == {"https://graph.microsoft.us/.default"}
    assert (await cluster.status("a"))["providerStatus"]["name"] == ""
    assert (await cluster.conditions("a"))["OrphanedCloudResource"]["reason"] == "CloudResourceCleaned"


async def test_an_app_registration_that_is_gone_or_out_of_reach_blocks_nothing(cluster, graph):
    await cluster.install("Azure", root=azure.ROOT)
    await cluster.ask("gone", status=OLD)
    async with cluster.run() as running:
        await running.settle()
        assert (await cluster.status("gone"))["providerStatus"]["name"] == ""
        graph.faults["list"] = 403, "Authorization_RequestDenied"
        await cluster.patch(f"{request_path('gone')}/status", status=OLD)
        await running.settle(allow_failing=True)
        assert list(await cluster.troubles("gone")) == ["OrphanedCloudResource"]
        await cluster.delete(request_path("gone"))
        await running.settle()
    assert await cluster.get(request_path("gone")) is None


async def test_only_the_recorded_registration_goes_and_not_before_graph_says_to_come_back(cluster, graph):
    graph.applications = {"9": "o'ld", "1": "o'ld"}
    await cluster.install("Azure", root=azure.ROOT)
    await cluster.ask("a", status=OLD)
    await cluster.delete(request_path("a"))

    async def throttle(name):
        if name == "token":
            graph.pause(2)

    graph.after = throttle
    async with cluster.run() as running:
        await running.settle()
        assert (graph.applications, len(graph.throttled)) == ({"9": "o'ld"}, 1)
        graph.pause(3000)
        await cluster.ask("b", status=OLD)
        await cluster.delete(request_path("b"))
        await running.settle(allow_failing=True)
    assert "CredentialsDeprovisionFailure" in await cluster.troubles("b") and len(graph.throttled) == 2
