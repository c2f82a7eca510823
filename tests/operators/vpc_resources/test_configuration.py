import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import windvane as wv
from tests.support.crds import differences, load_crds
from windvane._manager.operator import declare
from windvane._manifests.crd import crd
from windvane._manifests.webhooks import webhook_configurations
from windvane.operators.vpc_resources import kinds, limits, settings
from windvane.operators.vpc_resources.limits import HEADER, Limits
from windvane.operators.vpc_resources.setup import operator

SCRIPT = Path(__file__).parents[3] / "scripts/refresh_instance_limits.py"


def declared(*flags):
    return declare(operator, ["-cluster-name", "a", *flags], {}, offline=True)


def test_the_defaults_are_upstreams():
    root = declared()
    assert (root.plan.settings.metrics, root.plan.settings.probes, root.plan.settings.webhooks) == (
        ("", 8080),
        ("", 61779),
        ("", 9443),
    )
    assert (root.plan.settings.qps, root.plan.settings.burst, root.plan.settings.debug, root.plan.election) == (
        20,
        30,
        None,
        None,
    )
    assert root.plan.servers[0].address == ("", 22775)
    lock = declared("--enable-leader-election").plan.election
    assert (lock.namespace, lock.name, lock.lock) == ("kube-system", "cp-vpc-resource-controller", "leases")
    assert (lock.duration, lock.renew_deadline, lock.retry) == (30, 15, 5)


def test_newer_flags_are_accepted_and_listeners_can_be_turned_off():
    root = declared(
        *(
            "--metrics-bind-address=0",
            "--introspect-bind-addr=0",
            "--enable-profiling",
            "--role-arn=",
            "--leader-elect",
        ),
        *("--leader-elect-resource-lock=configmapsleases", "--health-check-timeout=9", "--log-level=debug"),
        *("--max-pod-reconcile=2", "--max-node-reconcile=1", "--node-mgr-workers=3", "--disable-controller=false"),
        *("--instance-client-qps=2", "--instance-client-burst=3", "--apiserver-burst=15"),
    )
    assert (root.plan.settings.metrics, root.plan.servers, root.plan.settings.debug) == (None, (), ("localhost", 6060))
    assert (root.plan.election.lock, root.plan.settings.timeouts.stuck, root.plan.settings.log_level) == (
        "configmapsleases",
        9,
        "debug",
    )
    workers = {engine.name: engine.tuning.workers for engine, _ in root._root.parts.controllers}
    assert (workers["branches"], workers["cninodes"], workers["nodes"]) == (2, 1, 3)


@pytest.mark.parametrize(
    "flag",
    [
        "--disable-controller=true",
        "--describe-eni-page-size=4",
        "--role-arn=admin",
        "--vpc-id=prod",
        "--cluster-name=*",
        "--introspect-bind-addr=nowhere",
        "--eni-cleanup-interval-seconds=0",
    ],
)
def test_a_bad_flag_is_named(flag):
    with pytest.raises(wv.Error, match=flag.partition("=")[0]):
        declared(flag)


def test_the_sdk_is_not_imported_just_to_declare():
    code = "import sys, windvane.operators.vpc_resources.setup; sys.exit('botocore' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({}, (False, 60, 3, 3)),
        ({"enable-windows-ipam": "T", "branch-eni-cooldown": "5"}, (True, 30, 3, 3)),
        ({"enable-windows-ipam": "yes", "branch-eni-cooldown": "90s"}, (False, 60, 3, 3)),
        ({"branch-eni-cooldown": "90", "warm-ip-target": "5"}, (False, 90, 5, 0)),
        ({"windows-minimum-ip-target": "7"}, (False, 60, 1, 7)),
        ({"warm-ip-target": "2", "windows-warm-ip-target": "9", "minimum-ip-target": "-1"}, (False, 60, 2, 3)),
        ({"warm-ip-target": "x", "minimum-ip-target": "1.5"}, (False, 60, 3, 3)),
    ],
)
def test_settings(data, expected):
    assert tuple(vars(settings.parse(data, 30)).values())[:4] == expected


def test_a_cached_pod_keeps_only_what_is_needed():
    ours = {"vpc.amazonaws.com/pod-eni": "1"}
    containers = [{"name": "a", "resources": {"requests": {"cpu": "1", **ours}, "limits": ours}}, {"name": "b"}]
    metadata = {"name": "p", "uid": "1", "labels": {"a": "b"}, "annotations": {"a": "b", **ours}, "finalizers": ["a"]}
    pod = {"metadata": metadata, "spec": {"nodeName": "n", "nodeSelector": {"a": "b"}, "containers": containers}}
    slim = wv.to_json(kinds.slim_pod(wv.from_json(pod, kinds.Pod)))
    assert slim["metadata"] == {"name": "p", "uid": "1", "annotations": ours}
    assert slim["spec"] == {"nodeName": "n", "containers": [{"resources": {"requests": ours}}]}


@pytest.mark.parametrize("model", [kinds.SecurityGroupPolicy, kinds.CNINode])
def test_the_crds_agree_with_upstreams(upstream, model):
    theirs = load_crds(upstream / "vpc-resources/crds")[str(model.KIND)]
    assert differences(crd(model), theirs, ignore=[".spec.managedBy"]) == []  # which is newer than our copy


def test_the_webhooks_are_registered_as_upstreams_are(upstream):
    def facts(configurations):
        return {
            hook["name"]: (each["kind"], hook["clientConfig"]["service"]["path"], hook["failurePolicy"], hook["rules"])
            for each in configurations
            for hook in each["webhooks"]
        }

    theirs = yaml.safe_load_all((upstream / "vpc-resources/deploy/webhooks.yaml").read_text())
    assert facts(webhook_configurations(declared().plan)) == facts(theirs)


TITLES, ROW = ",".join(HEADER), "z9.large,3,2,10,7,1"


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{TITLES}\r\n{ROW}\r\n,,,,,\r\n",
        f"sep=;\nOur limits;;\n\n{TITLES}\n{ROW}".replace(",", ";"),
        f"{TITLES},\r{ROW},\r".replace(",", "\t"),
        "Nitro,Notes,Instance Type,ENIs,default_card_enis,ipv4_per_eni,branch_enis\n"
        'TRUE,"a,\nb", Z9.large ,3.0,2,10,"7"\n',
    ],
)
def test_a_limits_file_is_read_as_a_spreadsheet_saves_it(tmp_path, text):
    (path := tmp_path / "limits.csv").write_bytes(text.encode())
    assert limits.load(path) == limits.load(None) | {"z9.large": Limits(3, 2, 10, 7, 1)}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "line 1: there is no header"),
        (f"{TITLES}\n,,,,,\n", "line 1: no rows"),
        (f"{TITLES}\n{ROW}".encode("utf-16"), "not CSV in UTF-8"),
        (f"{TITLES}\n\na.large,1,2,3\n", "line 3: branch_enis"),
        (f"{TITLES}\na.large,1,2,3,-4,1\n", "line 2: branch_enis must be a whole number"),
        (f"{TITLES}\n{ROW}\nTotal,3,2,10,7,1\n", "line 3: 'total' is not an instance type"),
        (f"{TITLES}\n{ROW}\nz9.large,3,2,10,8,1\n", "line 3: z9.large has an earlier row"),
        (f"{TITLES}\na.large,3,4,10,7,1\n", "line 2: default_card_enis must be from 1 to enis"),
        (f"{TITLES}\na.large,3,3,0,7,1\n", "line 2: .* ipv4_per_eni at least 1"),
        (f"{TITLES}\n{ROW},1\n", "line 2: it has more cells"),
        (f"{ROW}\n{TITLES}\n{ROW}\n", "line 1: z9.large is above the header"),
        (f"{TITLES},nitro\n{ROW},0\n", "line 1: the header needs one column named nitro"),
        pytest.param(f"{TITLES}\n" + f"{ROW}\n" * 60_000, "larger than 1 MiB", id="large"),
    ],
)
def test_a_bad_limits_file_is_refused(tmp_path, content, complaint):
    (path := tmp_path / "limits.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(wv.Error, match=complaint):
        limits.load(path)


def test_a_refresh_merges_prints_changes_and_drops_no_row(tmp_path):
    (table := tmp_path / "table.csv").write_text(f"{','.join(HEADER)}\nold.large,1,1,2,0,0\nm.large,3,3,10,5,1\n")
    (source := tmp_path / "limits.go").write_text("""// This file was generated at 2030-01-02T03:04:05Z
        "m.large": {
            Interface: 3, IPv4PerInterface: 10, IsTrunkingCompatible: true, BranchInterface: 9, Hypervisor: "nitro",
        },
        "p.metal": {
            Interface: 8, IPv4PerInterface: 50, IsTrunkingCompatible: false, BranchInterface: 0,
            DefaultNetworkCardIndex: 1, Hypervisor: "", IsBareMetal: true,
            NetworkCards: []NetworkCard{
                {MaximumNetworkInterfaces: 6, NetworkCardIndex: 0}, {MaximumNetworkInterfaces: 2, NetworkCardIndex: 1},
            },
        },
    """)
    result = subprocess.run([sys.executable, SCRIPT, source, "--table", table], capture_output=True, text=True)
    assert result.stdout == "changed m.large: branch_enis 5 -> 9\nadded p.metal\n"
    assert "# As of: 2030-01-02\n" in table.read_text()
    assert limits.parse(table.read_text(), "") == {
        "m.large": Limits(3, 3, 10, 9, 1),
        "old.large": Limits(1, 1, 2, 0, 0),
        "p.metal": Limits(8, 2, 50, 0, 1),
    }
