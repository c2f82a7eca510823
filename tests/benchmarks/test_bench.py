"""The benchmark's own side, at a tiny size: that it runs, checks the work and reports. Nothing here is about speed."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import windvane as wv
from benchmarks import publish, report
from benchmarks.cluster import Cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark measures through /proc")


def bench(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=report.ROOT, capture_output=True, text=True)


@pytest.mark.slow
def test_a_run_checks_the_work_and_writes_its_medians(tmp_path):
    names, medians = ["idle", "sync", "sync-slim", "watch", "reconcile"], tmp_path / "medians.json"
    small = ("--runs=1", "--scale=0.002", "--peers=none")
    done = bench(*small, "--workloads", ",".join(names), "--folder", tmp_path, "--json", medians)
    assert done.returncode == 0, done.stderr
    written = json.loads(medians.read_text())
    assert list(written) == names
    for measured in written.values():
        assert list(measured) == ["windvane"]
        assert list(measured["windvane"]) == ["cpu", "rss"]
        assert min(measured["windvane"].values()) > 0
    (run,) = json.loads((tmp_path / "results.json").read_text())["workloads"]["reconcile"]["runs"]["windvane"]
    assert (run["writes"], run["restart"]) == (2, 0)
    assert "`sync`, 20 pods" in done.stdout


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("--peers=java", "'java' is not one of"), ("--runs=0", "more than 0"), ("--json=no/such/x", "cannot write")],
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


def test_publishing_rewrites_only_the_tables_and_shows_a_miss(tmp_path):
    runs = {
        "windvane": [{"cpu": cpu, "rss": 70} for cpu in (1, 2, 9)],
        "controller-runtime": [{"cpu": 1, "rss": 200}],
        "kopf": [{"cpu": 20, "rss": 500}],
    }
    results = {"command": "make bench", "machine": "a laptop", "server": "1.34.3", "versions": dict.fromkeys(runs, "1")}
    results["workloads"] = {"sync": {"size": 10_000, "unit": "pods", "runs": runs}}
    page, original = tmp_path / "performance.md", (report.ROOT / "docs" / "performance.md").read_text()
    page.write_text(original)
    publish.publish(results, page)
    text = page.read_text()
    assert text.split("<!--")[0] == original.split("<!--")[0]
    assert text.split("-->")[-1] == original.split("-->")[-1]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert ["`sync` CPU against controller-runtime", "2.00x", "at most 1.50x", "missed"] in rows
    assert ["`sync` memory against controller-runtime", "0.35x", "at most 0.45x", "met"] in rows
    assert ["`sync` CPU against kopf", "10.0x less", "at least 7.0x less", "met"] in rows
    assert ["`sync`, 10,000 pods", "CPU s", "2.00 (1.00-9.00)", "1.00", "20.00"] in rows
    widths = [each.get("width") for each in ElementTree.parse(page.with_suffix(".svg")).iter() if each.get("y")]
    assert [float(width) for width in widths if width][::2] == [24, 12, 240]
