"""What is particular to AWS."""

import json
import re
import ssl

import pytest

from tests.operators.cloud_credentials.support import FAILURE, NOWHERE, G, on_openshift, request_path, secret_path
from windvane import pki
from windvane.operators.cloud_credentials import trust
from windvane.operators.cloud_credentials.platforms.aws_formats import POLICY_ANNOTATION, TO_PASS_THROUGH

# moto refuses a bare number here, which AWS takes.
CONDITION = {"Bool": {"kms:GrantIsForAWSResource": True}, "NumericLessThan": {"s3:max-keys": ["10"]}}


def file_of(data):
    return "[default]\naws_access_key_id = {aws_access_key_id}\naws_secret_access_key = {aws_secret_access_key}".format(
        **data
    )


def tags_of(iam, user):
    return {each["Key"]: each["Value"] for each in iam.client.list_user_tags(UserName=user)["Tags"]}


@on_openshift
async def test_a_user_gets_its_name_boundary_tags_policy_and_secret(cluster, iam):
    name, cluster_name = "a-request-with-a-name-of-more-than-37-characters", "a-cluster-with-a-long-name"
    iam.boundaries["admin"] = boundary = "arn:aws:iam::123456789012:policy/boundary"
    details = {"aws": {"region": "eu-west-1", "resourceTags": [{"key": "team", "value": "a"}]}}
    await cluster.install("AWS", "Mint", root=iam.user(name="admin"), name=cluster_name, details=details)
    entries = [{"effect": "Deny", "action": ["kms:CreateGrant"], "resource": "*", "policyCondition": CONDITION}]
    await cluster.ask(name, {"statementEntries": entries}, secret="a")
    async with cluster.run() as running:
        await running.settle()
        user, data = await cluster.identity(name), await cluster.data("a")
        assert re.fullmatch(f"{cluster_name[:20]}-{name[:37]}-[a-z0-9]{{5}}", user)
        recorded = {"apiVersion": f"{G}/v1", "kind": "AWSProviderStatus", "user": user, "policy": f"{user}-policy"}
        assert (await cluster.status(name))["providerStatus"] == recorded
        assert iam.boundaries[user] == boundary
        owned = {f"kubernetes.io/cluster/{cluster_name}": "owned"}
        assert tags_of(iam, user) == {**owned, "team": "a"}
        statements = [
            {"Effect": "Deny", "Action": ["kms:CreateGrant"], "Resource": "*", "Condition": CONDITION},
            {"Effect": "Allow", "Action": ["iam:GetUser"], "Resource": f"arn:aws:iam::123456789012:user/{user}"},
        ]
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements}, separators=(",", ":"))
        assert [form["PolicyDocument"] for _, form in iam.seen if "PolicyDocument" in form] == [policy]
        assert (await cluster.get(secret_path("a")))["metadata"]["annotations"][POLICY_ANNOTATION] == policy
        assert (len(data), data["credentials"]) == (3, file_of(data))

        await cluster.infrastructure(platformStatus={"aws": {"resourceTags": [{"key": "cost", "value": "b"}]}})
        await running.settle()
        assert tags_of(iam, user) == {**owned, "team": "a", "cost": "b"}


async def test_an_edited_secret_is_repaired_with_a_new_key_only_if_the_old_one_is_lost(cluster, iam):
    await cluster.install("AWS", "Mint", root=iam.user())
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
        user, data = await cluster.identity("a"), await cluster.data("a")
        longer = file_of(data) + "\nregion = eu-west-1\n"
        for harmless in ({"credentials": None}, {"credentials": longer}, {"aws_secret_access_key": None}):
            await cluster.edit("a", **harmless)
            await running.settle()
            assert await cluster.data("a") == data

        await cluster.edit("a", aws_secret_access_key="wrong")
        await running.settle()
        assert iam.owner(await cluster.data("a")) == user
        assert data["aws_access_key_id"] not in iam.keys


@on_openshift
async def test_a_cluster_without_a_name_tags_by_its_id(cluster, iam):
    await cluster.install("AWS", "Mint", root=iam.user(), name="")
    await cluster.singleton("ClusterVersion", {"clusterID": "the-id"}, "version")
    await cluster.ask("a")
    async with cluster.run() as running:
        await running.settle()
    assert re.fullmatch("a-[a-z0-9]{5}", user := await cluster.identity("a"))
    assert tags_of(iam, user) == {"openshiftClusterID": "the-id"}


@on_openshift
async def test_a_user_that_upstream_minted_is_taken_over_as_it_is(cluster, iam):
    await cluster.install("AWS", "Mint", root=iam.user())
    key = iam.user(name="old-user")
    iam.client.tag_user(UserName="old-user", Tags=[{"Key": "kubernetes.io/cluster/prod-x7k2p", "Value": "owned"}])
    statements = [
        {"Resource": "*", "Action": ["s3:GetObject"], "Effect": "Allow"},
        {"Effect": "Allow", "Action": ["iam:GetUser"], "Resource": "arn:aws:iam::123456789012:user/old-user"},
    ]
    document = json.dumps({"Statement": statements, "Version": "2012-10-17"}, indent=1)
    iam.client.put_user_policy(UserName="old-user", PolicyName="old-policy", PolicyDocument=document)
    await cluster.put_secret(
        "a", key, annotations={f"{G}/credentials-request": "openshift-cloud-credential-operator/a"}
    )
    await cluster.ask("a", status={"providerStatus": {"user": "old-user", "policy": "old-policy"}})
    async with cluster.run() as running:
        await running.settle()
    assert await cluster.data("a") == {**key, "credentials": file_of(key)}
    assert iam.calls and iam.writes() == []


async def test_passthrough_is_simulated_unless_it_was_chosen(cluster, iam, caplog):
    caplog.set_level("INFO", "windvane")
    await cluster.install("AWS", root=iam.user(TO_PASS_THROUGH))
    actions = [*TO_PASS_THROUGH[:6], "sqs:SendMessage"]  # denied on the second page
    await cluster.ask("a", {"statementEntries": [{"effect": "Allow", "action": actions, "resource": "*"}]})
    async with cluster.run("--region=eu-north-1") as running:
        await running.settle(allow_failing=True)
    assert re.search("is denied sqs:SendMessage; .* explicitly", (await cluster.troubles("a"))[FAILURE])
    assert "being denied iam:CreateAccessKey" in caplog.text
    assert iam.seen[-1][1]["ContextEntries.member.1.ContextKeyName"] == "aws:RequestedRegion"
    assert iam.seen[-1][1]["ContextEntries.member.1.ContextKeyValues.member.1"] == "eu-north-1"
    assert await cluster.data("a") is None
    iam.calls.clear()
    async with cluster.run("--credentials-mode=passthrough") as running:
        await running.settle()
    secret, data = await cluster.get(secret_path("a")), await cluster.data("a")
    assert (secret["metadata"]["annotations"][POLICY_ANNOTATION], data["credentials"]) == ("", file_of(data))
    assert iam.calls == []


async def test_the_accounts_root_user_mints_without_a_simulation(cluster, iam):
    iam.account_root = "root"
    await cluster.install("AWS", root=iam.user([], name="root"))
    async with cluster.run() as running:
        await running.settle()
    assert (await cluster.grade(), iam.calls) == ("mint", ["GetUser"])


async def test_a_policy_that_iam_refuses_is_a_condition_and_its_user_goes_with_the_request(cluster, iam):
    await cluster.install("AWS", "Mint", root=iam.user())
    await cluster.ask("a", {"statementEntries": [{"effect": "Perhaps", "action": ["s3:GetObject"], "resource": "*"}]})
    async with cluster.run() as running:
        await running.settle(allow_failing=True)
        assert "MalformedPolicyDocument" in (await cluster.troubles("a"))[FAILURE]
        await cluster.delete(request_path("a"))
        await running.settle()
    assert iam.identities() == {}


@pytest.mark.parametrize(
    ("flavour", "source"),
    [("openshift", "trusted"), *(("plain", each) for each in ("AWS_CA_BUNDLE", "config map", "system", "cluster", ""))],
    indirect=["flavour"],
)
async def test_iam_is_reached_over_tls_that_a_bundle_vouches_for(cluster, iam, source, tmp_path, monkeypatch, caplog):
    authority = await pki.Authority.generate("clouds")
    pair = await authority.issue(["127.0.0.1"])
    (tmp_path / "pair").write_bytes(pair.cert + pair.key)
    (bundle := tmp_path / "ca").write_bytes("# Főtanúsítvány\n".encode() + authority.cert)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pair")
    maps = f"/api/v1/namespaces/{await cluster.plane.namespace('openshift-config-managed')}/configmaps"
    if source == "config map":
        body = {"metadata": {"name": "kube-cloud-config"}, "data": {"ca-bundle.pem": authority.cert.decode()}}
        await cluster.plane.request("POST", maps, body)
    if source == "cluster":  # and it holds only the server's own certificate, which is no root
        trust.CLUSTER_BUNDLE.write_bytes(pair.cert)
    if source == "system":
        monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    async with iam.serving(context) as url:
        details = {"aws": {"serviceEndpoints": [{"name": "iam", "url": url}]}}
        await cluster.install("AWS", root=iam.user(), details=details)
        env = {"AWS_ENDPOINT_URL_IAM": NOWHERE if cluster.openshift else url}
        env |= {source: str(bundle)} if source == "AWS_CA_BUNDLE" else {}
        async with cluster.run(*[f"--trusted-ca-file={bundle}"] * (source == "trusted"), env=env) as running:
            await running.settle(allow_failing=True)
    await cluster.delete(maps)
    assert await cluster.grade() == ("mint" if source else None)
    assert ("not trusted: self-signed certificate in" in caplog.text) == (not source)


@pytest.mark.parametrize(("region", "scope"), [("us-gov-east-1", "us-gov-west-1"), ("cn-northwest-1", "cn-north-1")])
async def test_a_custom_endpoint_is_signed_for_the_partitions_own_region(cluster, iam, region, scope):
    iam.signing_region = scope
    await cluster.install("AWS", root=iam.user())
    async with cluster.run(f"--region={region}") as running:
        await running.settle()
    assert await cluster.grade() == "mint"


async def test_cloud_calls_go_through_the_proxy(cluster, cloud, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", cloud.url)
    cluster.endpoints["gcp"] = cluster.env["AWS_ENDPOINT_URL_IAM"] = NOWHERE
    await cluster.install(cloud.platform, root=cloud.user())
    async with cluster.run() as running:
        await running.settle()
    assert await cluster.grade() == "mint"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    await cluster.set_root(cloud.user([]))
    async with cluster.run() as running:
        with pytest.raises(Exception, match="no answer"):
            await running.settle()
