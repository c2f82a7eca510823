"""Flags and variables, and what a bad one does."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest
import yaml

import windvane as wv
from windvane._flags.parse import parse
from windvane.operators.calico.options import Options
from windvane.operators.calico.settings import merge


def options(*flags, **env):
    return parse(Options, flags, env, dialect="go", program="calico")[0]


def windvane(*arguments, **env):
    command = [sys.executable, "-m", "windvane", *arguments]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=120)


def test_the_defaults_are_upstreams_and_empty_or_foreign_variables_change_nothing():
    given = options(ETCD_CA_CERT_FILE="", ENABLED_CONTROLLERS="", RECONCILER_PERIOD="", K8S_API_TOKEN="x")
    assert given.controllers == ("policy", "profile", "workloadendpoint")
    settings, _ = merge({}, given)
    assert (settings.periods["policy"], settings.compaction) == (timedelta(minutes=5), timedelta(minutes=10))
    assert (given.status_file, given.health_port, given.ca_file) == ("/status/status.json", 0, "")


def test_names_are_trimmed_and_the_prefixed_variable_wins():
    given = options(
        ENABLED_CONTROLLERS=" node , namespace,profile,node",
        ETCD_ENDPOINTS="loses:1",
        CALICO_ETCD_ENDPOINTS="https://etcd.example:2379/, [::1]:2379",
    )
    assert given.controllers == ("node", "profile")
    assert list(map(str, given.access.endpoints)) == ["https://etcd.example:2379", "[::1]:2379"]


@pytest.mark.parametrize(
    ("given", "level"), [("TRACE", "Debug"), ("Warn", "Warning"), ("panic", "Panic"), ("x", "Info")]
)
def test_the_log_level_is_lenient(given, level):
    assert merge({"logSeverityScreen": "Error"}, options(LOG_LEVEL=given))[0].level == level


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *(("RECONCILER_PERIOD", each) for each in ("600", "5min", "1d", "5M", "1e3s", "1 m", ".s", "-1s", "2600000h")),
        ("COMPACTION_PERIOD", "10"),
        ("ENABLED_CONTROLLERS", "policy,Profile"),
        ("ENABLED_CONTROLLERS", "policy,"),
        *((f"{each}_WORKERS", "0") for each in ("POLICY", "PROFILE", "WORKLOAD_ENDPOINT", "NODE")),
        ("SYNC_NODE_LABELS", "yes"),
        ("AUTO_HOST_ENDPOINTS", "true"),
        ("ETCD_DISCOVERY_SRV", "example.test"),
        ("TLS_MIN_VERSION", "1.1"),
        ("TLS_CIPHER_SUITES", "TLS_RSA_WITH_RC4_128_SHA"),
        ("HEALTH_ENABLED", "tRUE"),
        ("CALICO_DATASTORE_TYPE", "etcdv2"),
        *(("ETCD_ENDPOINTS", each) for each in ("etcd", "ftp://a:1", "a:0", "a:65536", "::1:1", "[1]:1", "a:1/b", ",")),
        ("ETCD_CA_CERT_FILE", "/no/such/file"),
        ("ETCD_CA_CERT_FILE", __file__),
        ("ETCD_CERT_FILE", "without-a-key"),
        ("ETCD_KEY_FILE", "without-a-certificate"),
    ],
    ids=lambda value: value.rpartition("/")[2],
)
def test_a_bad_value_is_named_and_quoted(variable, value):
    with pytest.raises(wv.Error) as raised:
        options(**{"ETCD_ENDPOINTS": "a:1", variable: value}).access.check()
    assert variable in str(raised.value) and value in str(raised.value)


def test_a_key_given_in_place_of_its_path_is_not_quoted():
    with pytest.raises(wv.Error, match="ETCD_KEY_FILE") as raised:
        options(ETCD_ENDPOINTS="a:1", ETCD_KEY_FILE="-----BEGIN KEY-----\nhunter2").access.check()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        ({"ENABLED_CONTROLLERS": "flannelmigration"}, "upstream's image"),
        ({"ETCD_ENDPOINTS": ""}, "ETCD_ENDPOINTS"),
        ({"ETCD_ENDPOINTS": "https://calico:hunter2@etcd:2379"}, "ETCD_ENDPOINTS"),
        ({"ETCD_ENDPOINTS": "127.0.0.1:1,calico:hunter2@127.0.0.1:2"}, "127.0.0.1:1,***@127.0.0.1:2"),
        ({"ETCD_USERNAME": "calico", "ETCD_PASSWORD": "hunter2\udcff"}, "ETCD_PASSWORD"),
        ({"ETCD_CA_CERT_FILE": "/no/such/file"}, "ETCD_CA_CERT_FILE"),
        ({"KUBECONFIG": "/no/such/kubeconfig"}, "/no/such/kubeconfig"),
    ],
)
def test_bad_configuration_gives_one_line_and_status_1_and_no_write(plane, store, env, bad, says):
    env |= {"KUBECONFIG": str(plane.kubeconfig), "ETCD_PASSWORD": "hunter2", "TLS_MIN_VERSION": "1.3"}
    result = windvane("run", "calico", **env | bad)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 1 and says in line and "hunter2" not in line
    assert store.revisions() == {}


def test_v_prints_the_version_before_any_configuration_is_read():
    result = windvane("run", "calico", "-v", RECONCILER_PERIOD="nonsense")
    assert (result.returncode, len(result.stdout.splitlines()), result.stderr) == (0, 1, "")


@pytest.fixture(scope="module")
def manifests():
    result = windvane("manifests", "--image", "example.com/windvane:1", "calico", ETCD_PASSWORD="hunter2")
    assert result.returncode == 0 and "hunter2" not in result.stdout, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}


async def test_the_manifests_are_accepted_and_probe_over_http(plane, manifests):
    await plane.apply(manifests.values(), strict=True, dry_run=True)
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert pod["hostNetwork"] and manifests["Deployment"]["spec"]["strategy"] == {"type": "Recreate"}
    assert "httpGet" in container["livenessProbe"] and "httpGet" in container["readinessProbe"]


def test_the_manifests_can_replace_upstreams(upstream, manifests):
    documents = yaml.safe_load_all((upstream / "calico/kube-controllers.yaml").read_text())
    theirs = {each["kind"]: each for each in documents}
    for kind in ("ServiceAccount", "Deployment"):
        for field in ("name", "namespace"):
            assert manifests[kind]["metadata"].get(field) == theirs[kind]["metadata"].get(field)
    ours, their = manifests["Deployment"]["spec"], theirs["Deployment"]["spec"]
    assert ours["selector"] == their["selector"]  # it cannot be changed in place
    ours, their = ours["template"]["spec"], their["template"]["spec"]
    for field in ("nodeSelector", "tolerations", "serviceAccountName", "priorityClassName"):
        assert ours[field] == their[field]
    assert their["volumes"][0] in ours["volumes"]
    assert all(each in ours["containers"][0]["env"] for each in their["containers"][0]["env"] if "valueFrom" in each)

    def rights(role):
        return {
            (g, r, v)
            for each in role["rules"]
            for g in each["apiGroups"]
            for r in each["resources"]
            for v in each["verbs"]
        }

    assert rights(manifests["ClusterRole"]) <= rights(theirs["ClusterRole"])


def test_an_address_given_when_printing_manifests_replaces_the_config_maps():
    documents = yaml.safe_load_all(windvane("manifests", "calico", ETCD_ENDPOINTS="etcd:2379").stdout)
    (pod,) = (each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Deployment")
    assert {"name": "ETCD_ENDPOINTS", "value": "etcd:2379"} in pod["containers"][0]["env"]
