"""Runs the code of the manual's pages as it stands there."""

import asyncio
import re
import sys
import types
from pathlib import Path

import pytest
import yaml

import windvane as wv
from windvane._manifests.crd import schemaless_crd
from windvane.kinds.core_v1 import ConfigMap, Secret

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def page():
    return (DOCS / "tutorial.md").read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def module(monkeypatch, name, source):
    monkeypatch.setitem(sys.modules, name, made := types.ModuleType(name))
    exec(compile(source, f"{name}.py", "exec"), vars(made))
    return made


async def test_the_tutorials_operator_passes_the_tutorials_test(plane, page, monkeypatch):
    *operator, test = blocks(page, "python")
    module(monkeypatch, "controller", "\n".join(operator))
    await module(monkeypatch, "test_controller", test).test_a_site_is_published_guarded_and_withdrawn(plane)


async def test_the_tutorials_mistake_gives_the_message_that_it_shows(plane, page, monkeypatch):
    source = "\n".join(blocks(page, "python")[:-1]).replace('ConfigMap, "apply", labels', "ConfigMap, labels")
    controller, namespace = module(monkeypatch, "controller", source), await plane.namespace()
    shown = re.search(r"error    (.*) \.\.\.", page)[1]
    async with plane.run(controller.operator, namespace=namespace) as running:
        await plane.apply(yaml.safe_load(blocks(page, "yaml")[0]), namespace=namespace, strict=True)
        with pytest.raises(wv.Error, match=re.escape(shown)):
            await running.settle()
        (match,) = running.why(f"{namespace}/shop")["matches"]
        assert any(shown in run["error"] for run in match["runs"])
        await plane.api(controller.Site, namespace).delete("shop")
        await running.settle()


def example(monkeypatch, name):
    return module(monkeypatch, "example", blocks((DOCS / name).read_text(), "python")[0])


async def test_the_kopf_example_takes_over_live_and_dying_objects(plane, monkeypatch):
    page, namespace = example(monkeypatch, "from-kopf.md"), await plane.namespace()
    await plane.apply(schemaless_crd(page.Database.KIND))
    databases, settings = plane.api(page.Database, namespace), plane.api(ConfigMap, namespace)
    for name in ("live", "dying"):
        meta = wv.Meta(name=name, finalizers=("kopf.zalando.org/KopfFinalizerMarker",))
        await databases.create(page.Database(metadata=meta, spec=page.DatabaseSpec(size="2Gi")))
        await settings.create(ConfigMap(metadata=wv.Meta(name=name), data={"size": "old"}))
    await databases.delete("dying")
    async with plane.run(page.operator, namespace=namespace) as running:
        await running.settle()
    assert [each.metadata.finalizers for each in await databases.list()] == [("example.com/drop",)]
    assert {each.key.name: each.data for each in await settings.list()} == {"live": {"size": "2Gi"}}


async def test_the_script_scales_a_deployment_and_waits_for_it(plane, monkeypatch):
    page, namespace = example(monkeypatch, "scripts.md"), await plane.namespace()
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
    deployments, labels = plane.api(page.Deployment, namespace), {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "none"}]}}
    web = {"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    await deployments.create(wv.from_json(web, page.Deployment))
    scaling = asyncio.create_task(page.scale(namespace, "web", 3))
    scaled = await deployments.wait("web", lambda each: each.spec.replicas == 3)
    assert not scaling.done()
    await plane.make_ready(scaled)
    await scaling


async def test_the_controller_runtime_example_wakes_when_its_secret_arrives(plane, monkeypatch):
    page, namespace = example(monkeypatch, "from-controller-runtime.md"), await plane.namespace()
    maps = plane.api(ConfigMap, namespace)
    async with plane.run(page.operator, namespace=namespace) as running:
        meta = wv.Meta(name="a", labels={"example.com/role": "request"})
        await maps.create(ConfigMap(metadata=meta, data={"secret": "tls"}))
        await running.settle()
        meta = wv.Meta(name="tls", labels={"example.com/role": "certificate"})
        await plane.api(Secret, namespace).create(Secret(metadata=meta, data={"ca.crt": b"pem"}))
        await running.settle()
    assert (await maps.get("a-ca")).data == {"ca.crt": "pem"}


async def test_the_controller_example_follows_a_team_and_sweeps_after_a_restart(plane, monkeypatch):
    page, home, member = example(monkeypatch, "controllers.md"), await plane.namespace(), await plane.namespace()
    rosters, path = plane.api(ConfigMap, home), f"/api/v1/namespaces/{member}"
    async with plane.run(page.operator, namespace=home) as running:
        await plane.request("PATCH", path, {"metadata": {"labels": {"team": home}}})
        await running.settle()
    assert (await rosters.get(home)).data == {"namespaces": member}
    await plane.request("PATCH", path, {"metadata": {"labels": {"team": None}}})
    async with plane.run(page.operator, namespace=home) as running:
        await running.settle()
    assert await rosters.get(home) is None


async def test_the_bucket_example_repairs_drift_and_cleans_up(plane, monkeypatch):
    page = example(monkeypatch, "outside-systems.md")
    buckets = plane.api(page.Bucket, await plane.namespace())
    async with plane.run(page.operator) as running:
        bucket = await buckets.create(page.Bucket(metadata=wv.Meta(name="photos"), spec=page.BucketSpec()))
        await running.settle()
        page.CLOUD[bucket.metadata.uid] = "cold"
        await running.settle(advance=300)
        assert list(page.CLOUD.values()) == ["standard"]
        await buckets.delete(bucket)
        await running.settle()
    assert (page.CLOUD, await buckets.list()) == ({}, [])
