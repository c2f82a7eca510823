"""The operator as a whole: health, outages, crashes and replicas."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

import windvane as wv
from tests.operators.calico.support import R, calico_node, core, endpoint, isolating, pod, policy, policy_key, unique
from tests.support.manual import opening
from windvane import testing
from windvane.operators.calico import health, setup

CONTROLLERS = ("policy", "profile", "serviceaccount", "workloadendpoint", "node")
LEASES = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]}


async def fetch(address, path):
    try:
        async with aiohttp.ClientSession() as session, session.get(f"http://{address}{path}") as response:
            return response.status, await response.text()
    except aiohttp.ClientError:
        return 0, ""


async def answers(address, path, status, text=""):
    async def matches():
        found = await fetch(address, path)
        assert found[0] == status and text in found[1], found
        return True

    await testing.until(matches)


def conditions(path):
    found = json.loads(path.read_text())["Readiness"] if path.exists() else {}
    assert all(each["Ready"] != bool(each["Reason"]) for each in found.values())
    return {name: each["Ready"] for name, each in found.items()}


async def test_outages_show_in_health_and_are_outlived(plane, calico, store, ns, tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_WHILE_WELL", 0.1)
    monkeypatch.setattr(health, "_WHILE_FAILING", 0.1)
    port, status = testing.free_port(), tmp_path / "status.json"
    address, well = f"127.0.0.1:{port}", {"Startup": True, "CalicoDatastore": True, "KubeAPIServer": True}
    await plane.apply(policy(ns, "before"))
    async with plane.relay() as relay, calico("policy", f"--health-port={port}", via=relay, RECONCILER_PERIOD="0"):
        await store.has(policy_key(ns, "before"))
        await answers(address, "/readiness", 200)
        assert conditions(status) == well

        with relay.refuse(403, path="/healthz"):
            await answers(address, "/readiness", 503, "KubeAPIServer")
            assert conditions(status) == well | {"KubeAPIServer": False}

        await store.etcd.stop(wipe=True)
        try:
            await plane.apply(policy(ns, "during"))
            await answers(address, "/readiness", 503, "CalicoDatastore")
            await answers(address, "/liveness", 200)
        finally:
            await store.etcd.start()
        for key in (policy_key(ns, "before"), policy_key(ns, "during"), f"{R}/clusterinformations/default"):
            await store.has(key)
        await testing.until(lambda: conditions(status) == well)


async def test_without_probing_only_startup_is_reported(calico, tmp_path):
    async with calico("policy", HEALTH_ENABLED="false"):
        assert conditions(tmp_path / "status.json") == {"Startup": True}


async def test_a_status_file_that_cannot_be_written_is_said_once_and_stops_nothing(calico, store, tmp_path, caplog):
    missing = tmp_path / "missing"
    async with calico("profile", f"--status-file={missing}/status.json"):
        await store.has(f"{R}/profiles/kns.default")
    assert caplog.text.count(str(missing)) == 1
    assert not missing.exists()


@pytest.mark.parametrize("period", ["10ms", "0"])
async def test_compaction_runs_unless_its_period_is_zero(calico, store, period):
    async with calico("profile", COMPACTION_PERIOD=period) as running:
        await store.has(f"{R}/profiles/kns.default")
        if period != "0":
            await testing.until(lambda: store.raw("compact_rev_key") not in (None, b"0"))
        else:
            await running.settle(advance=3600)
            assert store.raw("compact_rev_key") is None


async def test_it_gives_up_on_an_etcd_that_never_answers_at_start(calico, monkeypatch):
    monkeypatch.setattr(setup, "_STARTUP_PATIENCE", 1)
    with pytest.raises(wv.Error, match=r"cannot initialise Calico's datastore.*127\.0\.0\.1"):
        async with calico(ETCD_ENDPOINTS=f"127.0.0.1:{testing.free_port()}"):
            pytest.fail("it started")


async def test_it_waits_unready_for_etcd_at_start_and_stops_cleanly_even_if_etcd_hangs(plane, account, store, env):
    port = testing.free_port()
    address = f"127.0.0.1:{port}"
    await store.etcd.stop()
    async with plane.spawn("calico", f"--health-port={port}", env=env, service_account=account) as process:
        try:
            await answers(address, "/readiness", 503, "Startup: etcd at")
            await answers(address, "/liveness", 200)
        finally:
            await store.etcd.start()
        await answers(address, "/readiness", 200)
        await store.has(f"{R}/profiles/kns.default")
        os.kill(store.etcd.pid, signal.SIGSTOP)
        try:
            await plane.namespace()
            process.terminate()
            assert await process.wait() == 0 and "Traceback" not in process.output
        finally:
            os.kill(store.etcd.pid, signal.SIGCONT)


async def idle(process, controllers=CONTROLLERS):
    """Waits until every controller has run and has nothing left to do."""

    async def drained():
        metrics = await process.metrics()
        started = all(metrics[f'workqueue_adds_total{{name="{each}"}}'] for each in controllers)
        return started and not metrics["workqueue_depth"] + metrics["controller_runtime_active_workers"]

    await process.ready()
    await testing.until(drained)


async def test_a_restart_after_kill_9_loses_nothing_and_rewrites_nothing(plane, account, store, env, ns):
    stays, goes = unique("stays"), unique("goes")
    await plane.apply(core("Node", stays, labels={"a": "b"}), core("Node", goes), core("ServiceAccount", "cart", ns))
    await plane.apply(pod(ns, "same"), pod(ns, "edited"), *(policy(ns, each) for each in ("same", "edited", "deleted")))
    edited, _ = endpoint(ns, "edited")
    store.put_all(
        dict([calico_node(stays, stays), calico_node(goes, goes), endpoint(ns, "same"), endpoint(ns, "edited")])
    )
    async with plane.spawn("calico", env=env | {"RECONCILER_PERIOD": "0"}, service_account=account) as process:
        await idle(process)
        process.kill()
        await process.wait()
        before = store.revisions()
        await plane.apply(policy(ns, "edited", ingress=[{}]), policy(ns, "created"))
        await plane.request("DELETE", f"/apis/networking.k8s.io/v1/namespaces/{ns}/networkpolicies/deleted")
        await plane.request("PATCH", f"/api/v1/namespaces/{ns}/pods/edited", {"metadata": {"labels": {"a": "b"}}})
        await plane.request("DELETE", f"/api/v1/nodes/{goes}")
        await process.restart()
        await idle(process)
        process.terminate()
        assert await process.wait() == 0
    await plane.request("DELETE", f"/api/v1/nodes/{stays}")
    after = store.revisions()
    assert before.keys() - after.keys() == {policy_key(ns, "deleted"), f"{R}/nodes/{goes}"}
    assert {key for key in after if after[key] != before.get(key)} == {
        policy_key(ns, "edited"),
        policy_key(ns, "created"),
        edited,
    }
    assert store.spec(policy_key(ns, "edited")) == isolating(ingress=[{"action": "Allow"}])
    assert store.get(edited)["metadata"]["labels"]["a"] == "b"


async def test_a_leader_frozen_past_its_lease_starts_no_write(plane, rules, store, env, ns):
    account = await plane.service_account(ns, "replica", rules=[*rules, LEASES])
    flags = ["--leader-elect", f"--leader-elect-resource-namespace={ns}", "--leader-elect-lease-duration=4s"]
    flags += ["--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=250ms"]
    key = policy_key(ns, "web")
    await plane.apply(policy(ns, "web"))

    def replica(controllers):
        return plane.spawn("calico", *flags, env=env | {"ENABLED_CONTROLLERS": controllers}, service_account=account)

    # They run different controllers, so that each write shows whose it is.
    async with replica("policy") as first:
        await store.has(key)
        async with replica("profile") as second:
            for each in (first, second):
                await each.ready()
            assert store.revisions(f"{R}/profiles/") == {}
            await plane.request("GET", f"/apis/coordination.k8s.io/v1/namespaces/{ns}/leases/calico-kube-controllers")
            first.freeze()
            await store.has(f"{R}/profiles/kns.{ns}")
            tampered = store.put(key, b"{}")
            await plane.apply(policy(ns, "later"))
            first.thaw()
            assert await first.wait() == 1
            assert store.revisions(f"{R}/networkpolicies/{ns}/") == {key: tampered}


async def test_a_standby_is_ready_and_takes_over_when_the_leader_is_stopped(plane, rules, store, env, ns):
    account = await plane.service_account(ns, "replica", rules=[*rules, LEASES])
    # The lease outlasts every wait here, so only its release can let the standby in.
    flags = ["--leader-elect", f"--leader-elect-resource-namespace={ns}", "--leader-elect-lease-duration=1h"]
    async with plane.spawn("calico", *flags, env=env, service_account=account) as first:
        await store.has(f"{R}/profiles/kns.{ns}")
        async with plane.spawn("calico", *flags, env=env, service_account=account) as second:
            for each in (first, second):
                await each.ready()
            await plane.apply(policy(ns, "before"))
            await store.has(policy_key(ns, "before"))
            before = store.revisions(policy_key(ns, "before"))
            first.terminate()
            assert await first.wait() == 0
            await plane.apply(policy(ns, "after"))
            await store.has(policy_key(ns, "after"))
            await idle(second, ["policy"])
            assert store.revisions(policy_key(ns, "before")) == before
            assert policy_key(ns, "before") not in second.output


def demo(tmp_path, **variables):
    command = [sys.executable, "-m", *opening("operators/calico.md").words]
    env = os.environ | {"TMPDIR": str(tmp_path), **variables}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def left_behind(tmp_path):
    def mentions(path):
        try:
            return bytes(tmp_path) in path.read_bytes()
        except OSError:
            return False

    return [*tmp_path.iterdir(), *filter(mentions, Path("/proc").glob("[0-9]*/environ"))]


def test_the_demo_shows_each_step_cleans_up_and_leaves_the_shells_own_datastore_alone(tmp_path, store):
    revision = store.put(policy_key("production", "web"), {})
    with demo(tmp_path, CALICO_ETCD_ENDPOINTS=store.etcd.url, ENABLED_CONTROLLERS="policy,node") as process:
        output, _ = process.communicate(timeout=240)
    assert store.revision == revision
    assert process.returncode == 0, output
    assert output.count(policy_key("shop", "web-to-db")) == 5 and "(no such key)" in output
    assert output.count("6432") >= 2 and not left_behind(tmp_path)


@pytest.mark.slow
def test_the_demo_cleans_up_after_ctrl_c(tmp_path):
    with demo(tmp_path) as process:
        assert any(line.startswith("2.") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=240)
    assert process.returncode == 130 and "Traceback" not in output
    assert not left_behind(tmp_path)
