"""What holds on every platform: requests, their Secrets, the modes, tokens and clean-up."""

import json

import pytest

from tests.operators.cloud_credentials.support import (
    APP,
    CLOUD_CREDENTIAL,
    FAILURE,
    FINALIZER,
    MARK,
    NS,
    on_both,
    on_openshift,
    request_path,
    secret_path,
)
from windvane.operators.cloud_credentials.platforms import PLATFORMS

ROOT = {"vc.username": "u", "vc.password": "p"}
AUDIENCE = "//iam.googleapis.com/projects/12/locations/global/workloadIdentityPools/pool/providers/p"
AZURE = {"azureClientID": "c", "azureTenantID": "t", "azureRegion": "r", "azureSubscriptionID": "s"}
TOKEN = "/var/run/secrets/openshift/serviceaccount/token"
# Fields that suffice, and fields that do not.
FEDERATED = {
    "AWS": ({"stsIAMRoleARN": "arn:aws:iam::1:role/r"}, {"stsIAMRoleARN": "arn\ncredential_process = x"}),
    "Azure": (AZURE, {"azureClientID": "c"}),
    "GCP": ({"serviceAccountEmail": "a@b.c", "audience": AUDIENCE}, {"serviceAccountEmail": "a@b.c", "audience": "x"}),
}


def federated(platform, path=None):
    if platform == "AWS":
        lines = ["[default]", "sts_regional_endpoints = regional", "role_arn = arn:aws:iam::1:role/r"]
        path = path or "/var/run/secrets/kubernetes.io/serviceaccount/token"
        return {"credentials": "\n".join([*lines, f"web_identity_token_file = {path}"])}
    if platform == "Azure":
        values = {"client_id": "c", "tenant_id": "t", "region": "r", "subscription_id": "s"}
        return {f"azure_{name}": value for name, value in {**values, "federated_token_file": path or TOKEN}.items()}
    account = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a@b.c"
    file = {
        "type": "external_account",
        "audience": AUDIENCE,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "https://sts.googleapis.com/v1/token",
        "service_account_impersonation_url": f"{account}:generateAccessToken",
        "credential_source": {"file": path or TOKEN, "format": {"type": "text"}},
    }
    return {"service_account.json": json.dumps(file, indent=2)}


@on_both
@pytest.mark.parametrize("platform", FEDERATED)
async def test_short_lived_tokens_need_no_root_and_no_cloud(cluster, platform):
    good, bad = FEDERATED[platform]
    await cluster.install(platform, "Manual", tokens=True)
    await cluster.put_secret("pathed", {"aws_secret_access_key" if platform == "AWS" else "mine": "x"})
    theirs = await cluster.put_secret("theirs", {"a": "b"})
    await cluster.ask("a", good)
    await cluster.ask("pathed", good, cloudTokenPath="/token")
    await cluster.ask("bad", bad)
    await cluster.ask("theirs", {})
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
        assert await cluster.data("a") == federated(platform)
        assert await cluster.data("pathed") == federated(platform, "/token") | (
            {} if platform == "AWS" else {"mine": "x"}
        )
        assert (list(await cluster.troubles("bad")), await cluster.data("bad")) == ([FAILURE], None)
        request = await cluster.get(request_path("theirs"))
        assert (request["status"]["provisioned"], request["metadata"]["finalizers"]) == (True, [FINALIZER])
        running.writes.clear()
        await running.settle(advance=3000, allow_failing=True)
        assert running.writes == []

        await cluster.edit("a", **dict.fromkeys(federated(platform), "edited"))
        for name in ("theirs", "pathed", "bad"):
            await cluster.delete(request_path(name))
        await running.settle()
    assert (await cluster.data("a"), await cluster.data("pathed")) == (federated(platform), None)
    assert (await cluster.get(request_path("theirs")), await cluster.get(secret_path("theirs"))) == (None, theirs)


@on_both
@pytest.mark.parametrize("platform", PLATFORMS)
async def test_manual_mode_touches_nothing(cluster, platform):
    await cluster.install(platform, "Manual", root=ROOT, tokens=platform not in FEDERATED)
    await cluster.ask("a", FEDERATED.get(platform, [None])[0])
    async with cluster.run() as running:
        await running.settle()
    assert [each for each in running.writes if not each.resource.startswith("clusteroperators")] == []


async def test_deleting_in_manual_mode_lets_go_unless_an_identity_would_leak(cluster):
    await cluster.install("AWS", "Manual")
    await cluster.put_secret("copied", ROOT, annotations={MARK: f"{NS}/copied"})
    await cluster.ask("copied", status={"provisioned": True})
    await cluster.ask("minted", status={"providerStatus": {"user": "someone"}})
    await cluster.ask("elsewhere", platform="GCP", status={"providerStatus": {"serviceAccountID": "someone"}})
    for name in ("copied", "minted", "elsewhere"):
        await cluster.delete(request_path(name))
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
    assert (await cluster.get(request_path("copied")), await cluster.data("copied")) == (None, ROOT)
    assert "the mode is Manual" in (await cluster.troubles("minted"))["CredentialsDeprovisionFailure"]
    assert "not on AWS" in (await cluster.troubles("elsewhere"))["CredentialsDeprovisionFailure"]


@on_openshift
async def test_the_mode_changes_without_a_restart(cluster):
    await cluster.install("Azure", None, root={"azure_client_secret": "s"})
    await cluster.ask("a", AZURE)
    async with cluster.run() as running:

        async def after(change):
            await change
            await running.settle(allow_failing=True)
            return await cluster.data("a")

        assert await after(cluster.old_config("true")) is None
        assert await after(cluster.singleton("CloudCredential", {}, group="operator")) is None
        assert await after(cluster.set_mode("Passthrough")) is None
        assert (await cluster.health())["Degraded"] == ("True", "ModeMismatch")
        assert await after(cluster.old_config("perhaps")) is None
        assert (await cluster.health())["Degraded"] == ("True", "ModeInvalid")
        assert await cluster.grade() is None
        assert (await after(cluster.old_config("F")))["azure_client_secret"] == "s"
        await after(cluster.set_mode("Manual"))
        data = await after(cluster.singleton("Authentication", {"serviceAccountIssuer": "https://issuer.example.com"}))
        assert "azure_client_secret" not in data and data["azure_federated_token_file"] == TOKEN
        data = await after(cluster.set_mode(""))
        assert "azure_federated_token_file" not in data and data["azure_client_secret"] == "s"


@on_openshift
async def test_flags_win_over_the_objects_they_stand_for(cluster):
    await cluster.install("AWS", "Manual")
    cluster.platform = "VSphere"
    await cluster.set_root(ROOT)
    await cluster.ask("a")
    async with cluster.run("--platform=vSPHERE", "--credentials-mode=auto") as running:
        await running.settle()
    assert await cluster.data("a") == ROOT


@on_both
async def test_a_malformed_request_is_a_condition_and_harms_no_other(cluster):
    await cluster.install("AWS", "Passthrough", root={"aws_access_key_id": "i", "aws_secret_access_key": "s"})
    await cluster.put_secret("kept", ROOT)
    kind = {"kind": "AWSProviderSpec"}
    specs = [None, {}, {"kind": 7}, {**kind, "apiVersion": "v2"}, {**kind, "statementEntries": [{"action": "s3:*"}]}]
    for number, spec in enumerate(specs):
        await cluster.ask(f"bad{number}", secret="kept", providerSpec=spec)
    await cluster.ask(f"bad{len(specs)}", secretRef={})
    await cluster.ask("good")
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
    for number in range(len(specs) + 1):
        assert (await cluster.troubles(f"bad{number}"))[FAILURE].startswith("failed to grant creds: ")
    assert (await cluster.data("kept"), (await cluster.status("good"))["provisioned"]) == (ROOT, True)


@on_openshift
@pytest.mark.parametrize("platform", ["VSphere", "BareMetal"])
async def test_a_request_for_another_platform_is_ignored(cluster, platform):
    await cluster.install(platform)
    await cluster.ask("a", platform="AWS")
    await cluster.ask("failed", platform="AWS", status={"conditions": [{"type": FAILURE, "status": "True"}]})
    async with cluster.run() as running:
        await running.settle()
    message = f"CredentialsRequest is not for platform {platform}"
    assert await cluster.troubles("a") == await cluster.troubles("failed") == {"Ignored": message}
    assert (await cluster.conditions("failed"))[FAILURE]["reason"] == "InfrastructureMismatch"
    assert "finalizers" not in (await cluster.get(request_path("a")))["metadata"]
    assert (await cluster.health())["Progressing"] == ("False", "AsExpected")


async def test_requests_are_provisioned_as_soon_as_their_namespaces_appear(cluster):
    await cluster.install("VSphere", "Passthrough", root=ROOT)
    names = [f"late-{number}" for number in range(5)]
    for name in names:
        await cluster.ask(name, into=name)
    async with cluster.run() as running:
        await running.settle()
        assert await cluster.troubles("late-0") == {"MissingTargetNamespace": "target namespace late-0 not found"}
        for name in names:
            await cluster.plane.namespace(name)
        await running.settle()
        for name in names:
            assert await cluster.data(name, name) == ROOT
            assert (await cluster.conditions(name))["MissingTargetNamespace"]["reason"] == "NamespaceExists"
            await cluster.delete(request_path(name))
        await running.settle()


async def test_a_secret_is_adopted_and_repaired_and_keeps_what_is_foreign(cluster):
    await cluster.install("OpenStack", root={"clouds.yaml": "a: b"})
    await cluster.put_secret("a", {"mine": "x"}, labels={"l": "1"}, annotations={"a": "1", MARK: "gone/request"})
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        adopted = await cluster.get(secret_path("a"))
        assert adopted["metadata"]["labels"] == {"l": "1", MARK: "true"}
        assert adopted["metadata"]["annotations"] == {"a": "1", MARK: f"{NS}/a"}
        for harm in ({"data": {"clouds.yaml": "eA=="}}, {"metadata": {"annotations": {MARK: None}}}):
            await cluster.patch(secret_path("a"), **harm)
            await running.settle()
            assert await cluster.data("a") == {"mine": "x", "clouds.yaml": "a: b"}
            assert (await cluster.get(secret_path("a")))["metadata"]["annotations"] == adopted["metadata"][
                "annotations"
            ]
        await cluster.delete(secret_path("a"))
        await running.settle()
    assert await cluster.data("a") == {"clouds.yaml": "a: b"}


async def test_the_root_and_another_requests_secret_are_never_written_or_deleted(cluster):
    await cluster.install("VSphere", root=ROOT)
    await cluster.ask("first")
    async with cluster.run() as running:
        await running.settle()
        before = [await cluster.get(path) for path in (secret_path("first"), cluster.root_path)]
        for name in ("second", "third"):
            await cluster.ask(name, secret="first")
        await cluster.ask("greedy", secret="vsphere-creds", into="kube-system")
        await running.settle(allow_failing=True)
        assert f"belongs to the request {NS}/first" in (await cluster.troubles("second"))[FAILURE]
        assert "is the root" in (await cluster.troubles("greedy"))[FAILURE]
        for name in ("second", "greedy"):
            await cluster.delete(request_path(name))
        await running.settle(allow_failing=True)
        assert [await cluster.get(path) for path in (secret_path("first"), cluster.root_path)] == before
        await cluster.delete(request_path("first"))
        await running.settle()
    assert (await cluster.get(secret_path("first")))["metadata"]["annotations"] == {MARK: f"{NS}/third"}


async def test_old_secrets_are_labelled_first_and_no_other_secrets_data_is_fetched(cluster):
    await cluster.install("VSphere", root=ROOT)
    old = await cluster.put_secret("old", {"a": "b"}, annotations={MARK: "gone/request"}, labels={MARK: "no"})
    unrelated = await cluster.put_secret("unrelated", {"a": "b"})
    await cluster.ask("a")
    async with cluster.plane.relay() as relay:
        held = relay.hold(method="PATCH", path="/secrets/old")
        async with cluster.run(via=relay) as running:
            await running.until(
                lambda: held.hits and running.metrics()['cco_credentials_requests{cloud_type="vsphere"}']
            )
            assert await cluster.status("a") == {}
            held.clear()
            await running.settle()
        reads = [each for each in relay.requests if each.method == "GET" and "/secrets" in each.path]
    labelled = await cluster.get(secret_path("old"))
    assert (labelled["metadata"]["labels"], labelled["data"]) == ({MARK: "true"}, old["data"])
    assert await cluster.get(secret_path("unrelated")) == unrelated
    assert await cluster.data("a") == ROOT
    whole = [each for each in reads if "PartialObjectMetadata" not in each.headers["accept"]]
    asked = {each.query.get("labelSelector") or each.query.get("fieldSelector") or each.path for each in whole}
    assert asked == {f"{MARK}=true", "metadata.name=vsphere-creds", secret_path("a")}
    assert [each.query["limit"] for each in reads if "!=" in each.query.get("labelSelector", "")] == ["100"]


@on_openshift
async def test_a_crd_that_drops_infrastructures_version_causes_no_loop(cluster):
    await cluster.install("VSphere", root=ROOT)
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        assert (await cluster.status("a"))["lastSyncInfrastructureResourceVersion"]
        await cluster.patch(f"{request_path('a')}/status", status={"lastSyncInfrastructureResourceVersion": None})
        running.writes.clear()
        await running.settle(advance=3000)
        assert running.writes == []


@on_openshift
async def test_the_retired_request_is_marked_in_manual_mode_and_otherwise_deleted(cluster):
    await cluster.install("VSphere", "Manual", root=ROOT)
    await cluster.ask(name := "cloud-credential-operator-s3", platform="AWS")
    async with cluster.run() as running:
        await running.settle()
        assert (await cluster.conditions(name))["StaleCredentials"]["reason"] == "CredentialsNoLongerRequired"
        assert running.metrics()['cco_credentials_requests_conditions{condition="StaleCredentials"}'] == 1
        await cluster.patch(CLOUD_CREDENTIAL, spec={"credentialsMode": ""})
        await running.settle()
    assert await cluster.get(request_path(name)) is None


@on_openshift
async def test_metrics_follow_requests_and_the_mode(cluster):
    await cluster.install("VSphere", root=ROOT)
    await cluster.ask("a", namespace=APP)
    await cluster.ask("lost", into="absent")
    await cluster.ask("other", platform="AWS")
    await cluster.ask("odd", providerSpec={"kind": "Odd"})
    async with cluster.run() as running:

        def above_zero(name):
            samples = running.metrics().items()
            return {key.split('"')[1]: value for key, value in samples if key.startswith(f"cco_{name}{{") and value}

        await running.settle()
        assert above_zero("credentials_requests") == {"vsphere": 2, "aws": 1, "unknown": 1}
        assert above_zero("credentials_requests_conditions") == {"MissingTargetNamespace": 1, "Ignored": 2}
        assert above_zero("credentials_mode") == {"passthrough": 1}
        assert running.metrics()['cco_credentials_requests_conditions{condition="InsufficientCloudCreds"}'] == 0
        assert running.metrics()['cco_controller_reconcile_seconds_bucket{controller="credreq",le="120.0"}']
        await cluster.delete(request_path("a", APP))
        await cluster.delete(cluster.root_path)
        await running.settle(allow_failing=True)
        assert (above_zero("credentials_requests")["vsphere"], above_zero("credentials_mode")) == (
            1,
            {"credsremoved": 1},
        )
        await cluster.set_mode("Manual")
        await running.settle()
        assert (above_zero("credentials_requests_conditions"), above_zero("credentials_mode")) == ({}, {"manual": 1})
        await cluster.put_secret("other", federated("AWS"))
        await running.settle(advance=5)
        assert above_zero("credentials_mode") == {"manualpodidentity": 1}
