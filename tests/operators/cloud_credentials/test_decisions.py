"""What needs no server."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest
import yaml

import windvane as wv
from tests.support.crds import differences, load_crds
from windvane._manager.operator import declare
from windvane._manifests.crd import crd
from windvane.operators.cloud_credentials import conditions, health, modes
from windvane.operators.cloud_credentials.kinds import CredentialsRequest
from windvane.operators.cloud_credentials.platforms import aws_formats, gcp_formats
from windvane.operators.cloud_credentials.platforms.cloud import scrubbed
from windvane.operators.cloud_credentials.platforms.openstack import CA_PATH, with_ca_path
from windvane.operators.cloud_credentials.setup import operator


def test_the_crd_is_upstreams(upstream):
    theirs = load_crds(upstream / "cloud-credentials/crds")[str(CredentialsRequest.KIND)]
    assert differences(crd(CredentialsRequest), theirs) == []


def test_the_defaults_are_upstreams_but_for_diagnostics_on_loopback():
    plan = declare(operator["operator"], [], {}, offline=True).plan
    assert (plan.settings.metrics, plan.settings.debug, plan.settings.probes) == (("", 2112), ("127.0.0.1", 6060), None)
    lock = plan.election
    assert (lock.namespace, lock.name) == ("openshift-cloud-credential-operator", "cloud-credential-operator-leader")
    assert (lock.lock, lock.duration, lock.renew_deadline, lock.retry) == ("leases", 360, 270, 90)


@pytest.mark.parametrize(
    "flag",
    [
        "--platform=ibm",
        "--credentials-mode=sts",
        "--log-level=loud",
        "--tls-min-version=1.2",
        "--tls-cipher-suites=TLS_AES_128_GCM_SHA256,ROT13",
        "--gcp-endpoint=localhost",
        "--gcp-project=a/b",
        "--cluster-name=a b",
        "--namespace=A",
        "--pprof-bind-address=x",
        "--metrics-bind-address=x",
    ],
)
def test_a_bad_flag_is_named(flag):
    with pytest.raises(wv.Error, match=flag.partition("=")[0]):
        declare(operator[""], [flag], {}, offline=True)


def test_no_cloud_library_is_imported_until_it_is_needed():
    code = "import sys, windvane.operators.cloud_credentials.setup; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"aiobotocore", "botocore", "cryptography"}.isdisjoint(imported)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "clouds:\n  openstack:\n    cacert: /a\n    pin: 0123\n    n: y\n",
            f"clouds:\n  openstack:\n    cacert: {CA_PATH}\n    pin: 0123\n    n: y\n",
        ),
        ("clouds:\n  openstack:\n    cacert:\n    at: 12:30\n", "clouds:\n  openstack:\n    at: 12:30\n"),
        ("clouds: {openstack: {cacert: '', p: 'é'}}\n", "clouds: {openstack: {p: 'é'}}\n"),
        (f"# kept\nclouds:  {{openstack: {{cacert: {CA_PATH}}}}}", None),
        ("clouds: {other: {cacert: /a}} # kept", None),
        ("- a list", None),
        ("", None),
    ],
)
def test_only_the_path_of_openstacks_authority_is_edited(before, after):
    assert with_ca_path(before.encode()).decode() == (after or before)


def test_a_cloud_that_shares_openstacks_entry_keeps_its_own_path():
    edited = with_ca_path(b"clouds: {other: &same {cacert: /a}, openstack: *same}")
    assert yaml.safe_load(edited) == {"clouds": {"other": {"cacert": "/a"}, "openstack": {"cacert": CA_PATH}}}


def test_a_damaged_clouds_file_is_not_quoted():
    with pytest.raises(wv.Error) as raised:
        with_ca_path(b"password: 'hunter2")
    assert "hunter2" not in str(raised.value)


def test_googles_ids_keep_to_its_rules():
    assert gcp_formats.email("a", "example.com:b") == "a@b.example.com.iam.gserviceaccount.com"
    assert gcp_formats.account_id("1_Cluster.of.ours", "a.very.long.name")[:-5] == "c-cluster-of-a-very-long-"
    assert gcp_formats.role_id("p-" * 40, "r." * 40) == f"{'p' * 32}_{'r' * 31}"


def test_another_universe_is_written_into_the_token_file():
    audience = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a/providers/b"
    spec = gcp_formats.Spec(service_account_email="a@b.c", audience=audience)
    file = json.loads(gcp_formats.external_account(spec, "/t", "example.com").data[gcp_formats.FILE])
    assert (file["universe_domain"], file["token_url"]) == ("example.com", "https://sts.example.com/v1/token")
    assert file["service_account_impersonation_url"].startswith("https://iamcredentials.example.com/")


def test_a_policys_conditions_keep_their_json_types():
    spec = wv.from_json({"statementEntries": [{"policyCondition": {"A": {"b": True, "c": 10}}}]}, aws_formats.Spec)
    assert '"Condition":{"A":{"b":true,"c":10}}' in aws_formats.policy(spec, "arn")


def test_policies_are_compared_as_json():
    assert aws_formats.same_policy({"b": True, "a": [1]}, '{"a":[1],"b":true}')
    assert not aws_formats.same_policy({"b": 1}, '{"b":true}')


def test_a_clouds_words_lose_credentials_and_whatever_varies():
    words = "key hush AKIAIOSFODNN7EXAMPLE at 20260101T101010Z, see https://example.com/?id=1\nsigned: text"
    assert scrubbed(words, ["hush", ""]) == "key ... ... at ..., see ..."


def test_a_failing_webhook_degrades_the_operator_only_after_five_minutes():
    def seen(seconds):
        since = (now := conditions.now()) - timedelta(seconds=seconds)
        webhook = health.Webhook(exists=True, available=True, rolling=False, failing_since=since, problem="why")
        return health.Observed(now=now, mode=modes.Mode(), webhook=webhook)

    assert (health.assess(seen(290), ())[1].reason, health.next_change(seen(290))) == ("AsExpected", 11)
    assert (health.assess(seen(301), ())[1].reason, health.next_change(seen(301))) == (
        "StaticResourceReconcileFailed",
        None,
    )


def test_an_unknown_mode_stops_provisioning():
    assert modes.decide("Sometimes", None, federated=True).reason == "ModeInvalid"
