"""The ClusterOperator, the pod identity webhook and the log level."""

import logging

import pytest
import yaml

import windvane as wv
from tests.operators.cloud_credentials.support import (
    CLOUD_CREDENTIAL,
    CLUSTER_OPERATOR,
    CONFIG,
    MARK,
    NS,
    G,
    on_openshift,
    request_path,
)
from windvane.operators.cloud_credentials.webhook_objects import MODELS, WebhookSettings, objects

pytestmark = on_openshift

ROOT = {"vc.username": "u"}
WELL = {
    "Available": ("True", "AsExpected"),
    "Degraded": ("False", "AsExpected"),
    "Progressing": ("False", "AsExpected"),
    "Upgradeable": ("True", "AsExpected"),
}
LONG_AGO = "2020-01-01T00:00:00Z"
IMAGE = {"AWS_POD_IDENTITY_WEBHOOK_IMAGE": "example.com/webhook:1"}


def path_of(name):
    (kind,) = [model.KIND for model in MODELS if model.KIND.name == name]
    base = f"/apis/{kind.api_version}" if kind.group else "/api/v1"
    return f"{base}{f'/namespaces/{NS}' * kind.namespaced}/{kind.plural}/pod-identity-webhook"


async def version(cluster, completed=None, progressing="False"):
    await cluster.singleton("ClusterVersion", {"clusterID": "id"}, "version")
    update = {"completionTime": LONG_AGO, "startedTime": LONG_AGO, "image": "i", "verified": True}
    history = [{**update, "state": "Partial", "version": "9.9.9"}]
    history += [{**update, "state": "Completed", "version": completed}] if completed else []
    condition = {"type": "Progressing", "status": progressing, "lastTransitionTime": LONG_AGO}
    status = {"availableUpdates": [], "desired": {}, "observedGeneration": 1, "versionHash": "h"}
    await cluster.patch(
        f"{CONFIG}/clusterversions/version/status", status={**status, "history": history, "conditions": [condition]}
    )


@pytest.fixture
async def webhook(cluster):
    yield
    for model in MODELS:
        await cluster.delete(path_of(model.KIND.name))


async def test_the_cluster_operator_is_created_and_tells_of_requests(cluster):
    await cluster.install("VSphere", root=ROOT)
    await version(cluster)
    await cluster.old_config("false")
    await cluster.ask("a")
    await cluster.ask("z-other", platform="AWS")
    await cluster.ask("not-counted", namespace="app", into="absent")
    async with cluster.plane.relay() as relay, cluster.run(env={"RELEASE_VERSION": "4.20.1"}, via=relay) as running:
        await running.settle()
        status = (await cluster.get(CLUSTER_OPERATOR))["status"]
        assert list((await cluster.health()).items()) == list(WELL.items())
        assert status["versions"] == [{"name": "operator", "version": "4.20.1"}]
        written = [each.json()["status"] for each in relay.requests if each.path == f"{CLUSTER_OPERATOR}/status"]
        assert [each["conditions"][2]["reason"] == "VersionChanged" for each in written[:2]] == [True, False]
        assert status["relatedObjects"] == [
            {"group": G, "resource": "credentialsrequests", "name": "a", "namespace": NS},
            {"group": "", "resource": "configmaps", "name": "cloud-credential-operator-config", "namespace": NS},
            {"group": "operator.openshift.io", "resource": "cloudcredentials", "name": "cluster"},
            {"group": "", "resource": "namespaces", "name": NS},
            {"group": G, "resource": "credentialsrequests", "name": "z-other", "namespace": NS},
        ]


async def test_a_request_that_keeps_failing_degrades_the_cluster_operator(cluster):
    await cluster.install("VSphere", root=ROOT)
    await version(cluster)
    await cluster.ask("a")
    await cluster.ask("z-other", platform="AWS")
    await cluster.ask("not-counted", namespace="app", into="absent")
    async with cluster.run() as running:
        await running.settle()
        status = (await cluster.get(CLUSTER_OPERATOR))["status"]
        await cluster.ask("lost", into="absent")
        await running.settle()
        assert await cluster.health() == WELL | {"Progressing": ("True", "Reconciling")}
        conditions = (await cluster.get(CLUSTER_OPERATOR))["status"]["conditions"]
        assert conditions[2]["message"] == "1 of 2 credentials requests provisioned, 1 reporting errors."
        assert conditions[0] == status["conditions"][0]

        old = {**(await cluster.conditions("lost"))["MissingTargetNamespace"], "lastTransitionTime": LONG_AGO}
        await cluster.patch(f"{request_path('lost')}/status", status={"conditions": [old]})
        await running.settle()
        degraded = (await cluster.get(CLUSTER_OPERATOR))["status"]["conditions"][1]
        assert (degraded["status"], degraded["reason"]) == ("True", "CredentialsFailing")
        assert degraded["message"] == "1 of 2 credentials requests are failing to sync."
        await version(cluster, progressing="True")
        await running.settle()
        assert (await cluster.health())["Degraded"] == ("False", "UpgradeInProgress")

        await cluster.set_mode("Manual")
        await cluster.delete(CLUSTER_OPERATOR)
        await running.settle()
        assert await cluster.health() == WELL | {"Available": ("True", "OperatorDisabledByAdmin")}


async def test_upgrades_need_the_root_or_in_manual_mode_an_annotation(cluster):
    await cluster.install("VSphere")
    async with cluster.run() as running:

        async def after(change):
            await change
            await running.settle()
            return (await cluster.health())["Upgradeable"][1]

        def allow(release):
            return cluster.patch(CLOUD_CREDENTIAL, metadata={"annotations": {f"{G}/upgradeable-to": release}})

        assert await after(allow("")) == "ErrorDeterminingUpgradeable"
        assert await after(version(cluster)) == "AsExpected"
        assert await after(version(cluster, "nonsense")) == "ErrorDeterminingUpgradeable"
        assert await after(version(cluster, "4.9.3-rc.1")) == "MissingRootCredential"
        assert await after(cluster.set_root(ROOT)) == "AsExpected"
        assert await after(cluster.set_mode("Manual")) == "MissingUpgradeableAnnotation"
        assert await after(allow("4.9.9")) == "MissingUpgradeableAnnotation"
        assert await after(allow("v4.10")) == "AsExpected"


async def test_unfinished_labelling_shows_as_progress(cluster):
    await cluster.install("VSphere", root=ROOT)
    await cluster.put_secret("old", ROOT, annotations={MARK: "a/b"})
    async with cluster.plane.relay() as relay:
        refused = relay.refuse(403, method="PATCH", path="/secrets/old")
        async with cluster.run(via=relay) as running:
            await running.settle(allow_failing=True)
            assert (await cluster.health())["Progressing"] == ("True", "LabelsMissing")
            refused.clear()
            await running.settle()
    assert (await cluster.health())["Progressing"] == ("False", "AsExpected")


async def test_the_log_level_follows_cloud_credential_but_never_below_the_flag(cluster, caplog):
    await cluster.install("VSphere")
    caplog.set_level(logging.INFO)
    async with cluster.run() as running:
        for levels, expected in [(("Normal", "TraceAll"), logging.DEBUG), (("Normal", "Normal"), logging.INFO)]:
            await cluster.patch(CLOUD_CREDENTIAL, spec=dict(zip(("logLevel", "operatorLogLevel"), levels, strict=True)))
            await running.settle()
            assert logging.getLogger().level == expected
    caplog.set_level(logging.DEBUG)
    async with cluster.run() as running:
        await running.settle()
        assert logging.getLogger().level == logging.DEBUG


@pytest.mark.parametrize("platform", ["AWS", "Azure", "GCP"])
async def test_each_webhook_is_deployed_as_upstream_defines_it(cluster, webhook, upstream, platform):
    folder = upstream / "cloud-credentials/pod-identity-webhook"
    files = [*(folder / "common").iterdir(), *(folder / platform.lower()).iterdir()]
    theirs = [yaml.safe_load(each.read_text().replace("${IMAGE}", "image")) for each in files]
    ours = objects(WebhookSettings(platform=platform, namespace=NS, image="image", region="us-east-1", single=False))
    assert {each.KIND.name: wv.to_json(each) for each in ours} == {each["kind"]: each for each in theirs}

    await cluster.install(platform, "Manual")
    async with cluster.run(env={f"{platform.upper()}_POD_IDENTITY_WEBHOOK_IMAGE": "image"}) as running:
        await running.settle()
        if platform == "Azure":
            assert await cluster.get(path_of("Deployment")) is None
            await cluster.put_secret("azure-credentials", {"azure_tenant_id": "t"}, NS)
            await running.settle()
    assert [each["kind"] for each in theirs if not await cluster.get(path_of(each["kind"]))] == []


async def test_the_webhook_is_taken_over_and_repaired(cluster, webhook):
    await cluster.install("AWS", "Manual", details={"aws": {"region": "eu-west-3"}})
    await version(cluster)
    old = {
        each.KIND.name: wv.to_json(each)
        for each in objects(WebhookSettings(platform="AWS", namespace=NS, image="old", region="r", single=False))
    }
    old["MutatingWebhookConfiguration"]["webhooks"][0]["name"] = "pod-identity-webhook.amazonaws.com"
    old["ClusterRoleBinding"]["roleRef"]["name"] = "system:discovery"
    await cluster.plane.apply(
        old[each] for each in ("MutatingWebhookConfiguration", "ClusterRoleBinding", "Deployment")
    )
    deployment, configuration = path_of("Deployment"), path_of("MutatingWebhookConfiguration")
    # Under the roles that the operator declares: the test above uses upstream's.
    async with cluster.run("--tls-min-version=VersionTLS13", env=IMAGE, service_account=None) as running:
        await running.settle()
        (container,) = (await cluster.get(deployment))["spec"]["template"]["spec"]["containers"]
        assert container["image"] == "example.com/webhook:1"
        assert {"--aws-default-region=eu-west-3", "--tls-min-version=VersionTLS13"} <= set(container["command"])
        assert (await cluster.get(path_of("ClusterRoleBinding")))["roleRef"]["name"] == "pod-identity-webhook"

        injected = [
            {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Q0E="},
            {"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"},
        ]
        await cluster.plane.request("PATCH", configuration, injected)
        await cluster.delete(path_of("Service"))
        await cluster.infrastructure(infrastructureTopology="SingleReplica")
        await running.settle()
        (hook,) = (await cluster.get(configuration))["webhooks"]
        assert (hook["name"], hook["failurePolicy"]) == ("pod-identity-webhook.aws.mutate.io", "Ignore")
        assert hook["clientConfig"]["caBundle"] == "Q0E="
        assert await cluster.get(path_of("Service"))
        assert await cluster.get(path_of("PodDisruptionBudget")) is None
        assert (await cluster.get(deployment))["spec"]["replicas"] == 1


async def test_the_cluster_operator_waits_for_the_webhook_and_then_rests(cluster, webhook):
    await cluster.install("AWS", "Manual", details={"aws": {"region": "eu-west-3"}})
    await version(cluster)
    deployment = path_of("Deployment")
    async with cluster.run(env=IMAGE, service_account=None) as running:
        await running.settle()
        health = await cluster.health()
        assert health["Available"] == ("False", "DeploymentUnavailable")
        assert health["Progressing"] == ("True", "Deploying")
        related = (await cluster.get(CLUSTER_OPERATOR))["status"]["relatedObjects"]
        assert [each["name"] for each in related].count("pod-identity-webhook") == 8

        stored = await cluster.get(deployment)
        names = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        counts = dict.fromkeys(names, stored["spec"]["replicas"])
        await cluster.patch(
            f"{deployment}/status", status={"observedGeneration": stored["metadata"]["generation"], **counts}
        )
        await running.settle()
        assert await cluster.health() == WELL | {"Available": ("True", "OperatorDisabledByAdmin")}
        running.writes.clear()
        await running.settle(advance=600)
        assert running.writes == []


async def test_no_webhook_is_deployed_for_an_external_control_plane_and_a_missing_one_is_reported(cluster, webhook):
    await cluster.install("AWS", "Manual", controlPlaneTopology="External")
    async with cluster.plane.relay() as relay, cluster.run(env=IMAGE, via=relay) as running:
        await running.settle()
        assert await cluster.get(path_of("ServiceAccount")) is None
        assert (await cluster.health())["Available"][0] == "True"
        relay.refuse(403, method="PATCH", path="/deployments/")
        await cluster.infrastructure(controlPlaneTopology="HighlyAvailable")
        await running.settle(allow_failing=True)
        health = await cluster.health()
    assert (health["Available"], health["Degraded"]) == (("False", "DeploymentNotFound"), WELL["Degraded"])
