"""Statements of the manual that no other test would notice becoming false."""

import asyncio
import re
import sys
import urllib.request

import pytest

import windvane as wv
from tests.support.manual import DOCS, opening
from windvane._cli import manifests
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.core_v1 import ConfigMap, Pod, ServiceAccount

pytestmark = pytest.mark.xdist_group("manual")


async def test_each_metric_in_the_table_is_served(plane):
    table = (DOCS / "debugging.md").read_text().partition("| Metric | Tells |")[2].partition("\n\n")[0]
    namespace = await plane.namespace()

    def setup(mgr):
        mgr.elect()

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=namespace))
        async def nothing(_): ...

    async with plane.run(wv.Operator("metrics", setup), "--metrics-bind-address=:8080", namespace=namespace) as running:
        await running.settle()
        with await asyncio.to_thread(
            urllib.request.urlopen, f"http://{running.addresses['metrics']}/metrics"
        ) as answer:
            served = set(re.findall(r"^# TYPE (\S+)", answer.read().decode(), re.MULTILINE))
    listed = set(re.findall(r"`(\w+)`", table))
    assert listed and listed - served == set()


async def test_a_timeout_and_a_crash_reach_the_condition_without_the_exceptions_text(plane, monkeypatch):
    page, namespace = opening("conditions.md").module(monkeypatch), await plane.namespace()

    def setup(mgr):
        @mgr.reconciler(mgr.cache(page.Login, namespace=namespace), condition="Ready", timeout=0.5, backoff=(600, 600))
        async def check(login):
            if login.key.name == "slow":
                await asyncio.Event().wait()
            raise KeyError("hunter2")

    logins = plane.api(page.Login, namespace)
    async with plane.run(wv.Operator("logins", setup)):
        for name in ("slow", "crash"):
            await logins.create(page.Login(metadata=wv.Meta(name=name), spec=page.LoginSpec(secret="db")))
        await logins.wait(
            "slow", lambda each: each.status and each.status.conditions[0].reason == "TimedOut", timeout=60
        )
        crashed = await logins.wait("crash", lambda each: each.status and "KeyError" in str(each.status), timeout=60)
    assert crashed.status.conditions[0].reason == "Failed"
    assert "hunter2" not in crashed.status.conditions[0].message


async def test_a_requeue_prunes_and_keeps_a_finalizer_and_waiting_has_a_timer(plane):
    namespace, outcomes = await plane.namespace(), []
    owners, accounts = plane.api(ConfigMap, namespace), plane.api(ServiceAccount, namespace)

    def setup(mgr):
        children = mgr.cache(ServiceAccount, namespace=namespace)

        async def clean_up(_):
            if outcomes.pop() == "wait":
                raise wv.Waiting("Soon", "not yet", after=600)
            return wv.Requeue(after=600) if outcomes else None

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=namespace), prune=[children], finalizer=("a.b/c", clean_up))
        async def keep_none(_):
            return wv.Requeue(after=6000)

    owner = await owners.create(ConfigMap(metadata=wv.Meta(name="owner")))
    await accounts.create(ServiceAccount(metadata=wv.Meta(name="child")), owner=owner)
    async with plane.run(wv.Operator("requeue", setup)) as running:
        await running.settle()
        assert await accounts.list() == []
        outcomes += ["finish", "wait", "requeue"]
        await owners.delete(owner)
        for advance, left in ((0, ["finish", "wait"]), (601, ["finish"]), (601, [])):
            await running.settle(advance=advance)
            assert (outcomes, bool(await owners.get("owner"))) == (left, bool(left))


async def test_a_kopf_daemon_becomes_a_mounted_task(plane):
    namespace, alive = await plane.namespace(), set()

    def daemon(child, name):
        @child.task()
        async def serve():
            alive.add(name)
            try:
                await asyncio.Event().wait()
            finally:
                alive.remove(name)

    def setup(mgr):
        @mgr.reconciler(mgr.cache(ConfigMap, namespace=namespace), gone=lambda each: mgr.unmount(each.key.name))
        async def start(each):
            await mgr.mount(each.key.name, daemon, each.key.name)

    async with plane.run(wv.Operator("daemons", setup)) as running:
        await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=wv.Meta(name="a")))
        await running.until(lambda: alive == {"a"})
        await plane.api(ConfigMap, namespace).delete("a")
        await running.until(lambda: not alive)


async def test_a_service_account_is_cleared_only_together_with_its_older_field(plane):
    deployments, labels = plane.api(Deployment, await plane.namespace()), {"app": "web"}
    pod = {"serviceAccountName": "old", "containers": [{"name": "web", "image": "none"}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    stored = await deployments.create(wv.from_json({"metadata": {"name": "web"}, "spec": spec}, Deployment))
    for changes, left in (({}, "old"), ({"service_account": ""}, None)):
        template = stored.spec.template
        template = wv.replace(template, spec=wv.replace(template.spec, service_account_name="", **changes))
        stored = await deployments.patch(stored, wv.replace(stored, spec=wv.replace(stored.spec, template=template)))
        assert stored.spec.template.spec.service_account_name == left


async def test_a_read_after_an_eviction_shows_it_and_get_path_reads_a_non_resource_url(plane):
    namespace, seen = await plane.namespace(), []
    pod = {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "none"}]}}
    await plane.api(Pod, namespace).create(wv.from_json(pod, Pod))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}

    def setup(mgr):
        pods = mgr.cache(Pod, "eviction:create", namespace=namespace)

        @mgr.task()
        async def evict():
            before = await pods.list()
            relay.delay(0.5, watch=True)
            await pods.post("web", "eviction", eviction)
            seen.extend([len(before), await pods.list(), await mgr.get_path("/healthz")])

    async with plane.relay() as relay, plane.run(wv.Operator("evictor", setup), via=relay) as running:
        assert await running.until(lambda: seen) == [1, [], b"ok"]


def test_the_defaults_that_the_reference_gives_for_deploy_are_the_defaults(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    signature = (DOCS / "reference/deploying.md").read_text().partition("Manager.deploy(\n")[2].partition("\n)")[0]
    defaults = re.findall(r"^    (\w+): .* = (?!\.\.\.)(.*),$", signature, re.MULTILINE)
    assert len(defaults) > 10

    def printed(folder, options):
        file = tmp_path / f"deploy_{folder}.py"
        source = (DOCS.parent / "examples/policy.py").read_text()
        file.write_text(source.replace("    governed =", f"    mgr.deploy({options})\n    governed ="))
        assert manifests.main([str(file)]) == 0
        return capsys.readouterr().out.replace(file.name, "FILE")

    assert printed("given", ", ".join(f"{name}={value}" for name, value in defaults)) == printed("plain", "")
    changed = printed("changed", "priority_class='high', webhook_annotations={'inject': 'ca'}")
    assert "priorityClassName: high" in changed and "inject: ca" in changed
