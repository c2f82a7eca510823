"""The benchmark's own side, at a tiny size: that it runs, checks the work and reports. Nothing here is about speed."""

import base64
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import windvane as wv
from benchmarks import pods, publish, report, reviews
from benchmarks.cluster import Cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark measures through /proc")


def bench(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=report.ROOT, capture_output=True, text=True)


@pytest.mark.slow
def test_a_run_checks_the_work_and_writes_its_medians(tmp_path):
    names = ["idle", "sync-slim", "watch", "burst", "reconcile", "apply", "restart", "fan-out", "webhook"]
    small, medians = ("--runs=1", "--scale=0.002", "--peers=none"), tmp_path / "medians.json"
    done = bench(*small, "--workloads", ",".join(names), "--folder", tmp_path, "--json", medians)
    assert done.returncode == 0, done.stderr
    written = json.loads(medians.read_text())
    assert list(written) == names
    for measured in written.values():
        assert list(measured) == ["windvane"]
        assert list(measured["windvane"]) == ["cpu", "rss", "wall"]
        assert min(measured["windvane"].values()) > 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert report.values(results, "reconcile", "windvane", "writes") == [2]
    assert "`burst`, 20 updates" in done.stdout


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--peers=java", "'java' is not one of"),
        ("--runs=0", "more than 0"),
        ("--json=no/such/x", "cannot write"),
        ("--baseline=docs", "not a checkout"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(argument, cause):
    done = bench(argument)
    assert done.returncode == 2
    assert cause in done.stderr.splitlines()[-1]


async def test_work_that_was_not_done_fails_the_run(plane):
    cluster = Cluster(plane)
    namespace = await cluster.widgets(1)
    with pytest.raises(wv.Error, match="1 widgets have 0 children"):
        await cluster.check_widgets(namespace, 1)
    unowned = {"metadata": {"name": "widget-0"}, "data": {"text": "text of 0"}}
    await plane.request("POST", f"/api/v1/namespaces/{namespace}/configmaps", unowned)
    with pytest.raises(wv.Error, match="widget-0 lacks its child"):
        await cluster.check_widgets(namespace, 1)


def test_a_review_is_right_only_with_both_additions_and_nothing_else():
    pod = pods.pod(0)
    pod["metadata"]["uid"] = "1"

    def check(*patch, uid="1"):
        response = {"uid": uid, "allowed": True, "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
        reviews.check(pod, json.dumps({"response": response}).encode())

    label = {"op": "add", "path": "/metadata/labels/injected", "value": "yes"}
    variable = {"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "INJECTED", "value": "yes"}}
    check(label, variable)
    for wrong in ([label], [variable], [label, variable, {"op": "remove", "path": "/spec/nodeName"}]):
        with pytest.raises(wv.Error, match="is wrong"):
            check(*wrong)
    with pytest.raises(wv.Error, match="is wrong"):
        check(label, variable, uid="2")


@pytest.fixture
def results():
    runs = {
        "windvane": [{"setting": "", "cpu": cpu, "wall": 3, "rss": 70, "writes": 1} for cpu in (1, 2, 9)],
        report.GO: [{"setting": "", "cpu": 4, "wall": 2, "rss": 300, "writes": 1}],
        report.TUNED: [
            {"setting": "fast", "cpu": 1, "wall": 6, "rss": 400, "writes": 0},
            {"setting": "lean", "rss": 200},
        ],
        "kopf": [{"setting": "", "cpu": 20, "wall": 30, "rss": 500}],
    }
    slim = {"windvane": [{"setting": "", "cpu": 0.5, "wall": 1, "rss": 50}]}
    size = {"size": 10_000, "unit": "pods"}
    about = {"command": "make bench", "machine": "a laptop", "server": "1.34.3", "versions": dict.fromkeys(runs, "1")}
    return about | {"workloads": {"sync": size | {"runs": runs}, "sync-slim": size | {"runs": slim}}}


def test_publishing_rewrites_only_the_tables_and_holds_each_row_against_gos_best(results, tmp_path):
    (tmp_path / "docs").mkdir()
    originals = {name: (report.ROOT / name).read_text() for name in ("docs/performance.md", "README.md")}
    for name, text in originals.items():
        (tmp_path / name).write_text(text)
    publish.publish(results, tmp_path)
    rows = []
    for name, original in originals.items():
        text = (tmp_path / name).read_text()
        assert text.split("<!-- written")[0] == original.split("<!-- written")[0]
        assert text.split("<!-- end")[-1] == original.split("<!-- end")[-1]
        rows += [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert ["`sync`, 10,000 pods", "CPU s", "2.00x", "2.00 (1.00-9.00)", "4.00", "1.00", "20.00"] in rows
    assert ["", "wall s", "1.50x", "3.00", "2.00", "2.00", "30.00"] in rows
    assert ["", "peak MiB", "0.35x", "70", "300", "200", "500"] in rows
    assert ["", "writes an object", "more", "1.00", "1.00", "0.00", ""] in rows
    assert ["`sync-slim`, 10,000 pods", "CPU s", "0.50x", "0.50", "", "", ""] in rows
    assert ["`sync`, 10,000 pods", "2.00x", "1.50x", "0.35x"] in rows
    widths = [
        each.get("width") for each in ElementTree.parse(tmp_path / "docs/performance.svg").iter() if each.get("y")
    ]
    assert [float(width) for width in widths if width][::2] == [24, 48, 12, 240]


def test_a_failed_workload_is_not_published_until_another_run_replaces_it(results, tmp_path):
    again = results | {"workloads": {"sync": dict(results["workloads"]["sync"])}}
    results["workloads"]["sync"]["failed"] = True
    with pytest.raises(ValueError, match="sync did not finish"):
        publish.publish(results, tmp_path)
    whole = publish.merged([results, again])
    assert (list(whole["workloads"]), report.failed(whole)) == (["sync", "sync-slim"], [])
