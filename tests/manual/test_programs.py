"""The pages that open with Python, and the tutorial."""

import asyncio
import re

import pytest

import windvane as wv
from tests.support.manual import DOCS, Example, examples, opening
from windvane import testing
from windvane._manifests.crd import schemaless_crd
from windvane.kinds.core_v1 import ConfigMap, Event, Namespace, Secret, ServiceAccount

pytestmark = pytest.mark.xdist_group("manual")


def tutorial():
    *parts, test = examples("tutorial.md", "python")
    return Example("python", "\n".join(each.text for each in parts)), test


async def test_the_tutorials_operator_passes_the_tutorials_test(plane, monkeypatch):
    controller, test = tutorial()
    controller.module(monkeypatch, "controller")
    await test.module(monkeypatch).test_a_site_is_published_guarded_and_withdrawn(plane)


async def test_the_tutorials_mistake_gives_the_message_that_it_shows(plane, monkeypatch):
    controller = tutorial()[0].replace('ConfigMap, "apply", labels', "ConfigMap, labels").module(monkeypatch)
    shown, namespace = (
        re.search(r"error    (.*) \.\.\.", (DOCS / "tutorial.md").read_text())[1],
        await plane.namespace(),
    )
    async with plane.run(controller.operator, namespace=namespace) as running:
        sample = wv.load_yaml(examples("tutorial.md", "yaml")[0].text.encode(), "sample.yaml")
        await plane.apply(sample, namespace=namespace, strict=True)
        with pytest.raises(wv.Error, match=re.escape(shown)):
            await running.settle()
        (match,) = running.why(f"{namespace}/shop")["matches"]
        assert any(shown in run["error"] for run in match["runs"])
        await plane.api(controller.Site, namespace).delete("shop")
        await running.settle()


async def test_a_lost_answer_is_survived(plane, monkeypatch):
    await opening("reliability.md").module(monkeypatch).test_a_copy_survives_a_lost_answer(plane)


async def test_the_teams_accounts_are_owned_repaired_and_pruned(plane, monkeypatch):
    page, namespace = opening("children.md").module(monkeypatch), await plane.namespace()
    teams, accounts = plane.api(page.Team, namespace), plane.api(ServiceAccount, namespace)
    async with plane.run(page.operator) as running:
        team = await teams.create(page.Team(metadata=wv.Meta(name="web"), spec=page.TeamSpec(members=("a", "b"))))
        await running.settle()
        assert await accounts.get("web-b")
        assert await accounts.delete("web-a")
        await teams.patch(team, {"spec": {"members": ["a"]}})
        await running.settle()
    owners = {each.key.name: each.metadata.owner_references[0].uid for each in await accounts.list()}
    assert owners == {"web-a": team.metadata.uid}


async def test_a_sandbox_outlives_its_namespace(plane, monkeypatch):
    page = opening("finalizers.md").module(monkeypatch)
    sandboxes = plane.api(page.Sandbox, await plane.namespace())
    async with plane.run(page.operator) as running:
        name = f"sandbox-{(await sandboxes.create(page.Sandbox(metadata=wv.Meta(name='a')))).metadata.uid}"
        await running.settle()
        await sandboxes.delete("a")
        await running.settle()
        assert (await plane.api(Namespace).get(name)).deleting
        assert await sandboxes.get("a")
        emptied = await plane.request("GET", f"/api/v1/namespaces/{name}") | {"spec": {}}
        await plane.request("PUT", f"/api/v1/namespaces/{name}/finalize", emptied)
        await running.settle()
    assert await sandboxes.get("a") is None


async def test_a_login_reports_each_outcome(plane, monkeypatch):
    page, namespace = opening("conditions.md").module(monkeypatch), await plane.namespace()
    logins, secrets = plane.api(page.Login, namespace), plane.api(Secret, namespace)
    async with plane.run(page.operator) as running:

        async def outcome():
            await running.settle(allow_failing=True)
            status = (await logins.get("a")).status
            ready = wv.find_condition(status.conditions, "Ready")
            return ready.status, ready.reason, status.user, status.observed_generation

        await logins.create(page.Login(metadata=wv.Meta(name="a"), spec=page.LoginSpec(secret="db")))
        assert await outcome() == ("False", "NoSecret", None, 1)
        secret = await secrets.create(Secret(metadata=wv.Meta(name="db")))
        assert await outcome() == ("False", "Terminal", None, 1)
        assert [each.reason for each in await testing.until(plane.api(Event, namespace).list)] == ["BadSecret"]
        await secrets.patch(secret, wv.replace(secret, data={"username": b"ada"}))
        assert await outcome() == ("True", "Reconciled", "ada", 1)


async def test_the_old_controllers_secret_is_kept_and_a_strangers_is_refused(plane, monkeypatch):
    page, namespace = opening("taking-over.md").module(monkeypatch), await plane.namespace()
    grants, secrets = plane.api(page.Grant, namespace), plane.api(Secret, namespace)
    async with plane.run(page.operator, namespace=namespace) as running:
        for name, labels in (("ours", {"app": "grants"}), ("theirs", {})):
            await secrets.create(Secret(metadata=wv.Meta(name=name, labels=labels), data={"key": b"old"}))
            await grants.create(page.Grant(metadata=wv.Meta(name=name)))
        await running.settle(allow_failing=True)
    assert [each.data for each in await secrets.list()] == [{"key": b"old", "user": b"ours"}, {"key": b"old"}]
    assert [each.status.conditions[0].status for each in await grants.list()] == ["False", "True"]


async def test_one_write_makes_an_object_and_the_other_edits_one_key(plane, monkeypatch):
    maps = plane.api(ConfigMap, await plane.namespace())
    await maps.create(ConfigMap(metadata=wv.Meta(name="shared"), data={"size": "1"}))
    await opening("writing.md").module(monkeypatch).publish(maps)
    assert [each.data for each in await maps.list()] == [{"colour": "blue"}, {"colour": "blue", "size": "1"}]


async def test_the_standby_announces_itself_only_once_the_leader_has_gone(plane, monkeypatch):
    page, namespace = opening("leader-election.md").module(monkeypatch), await plane.namespace()
    notices = plane.api(ConfigMap, namespace)
    async with plane.run(page.operator, "--replica=a", namespace=namespace) as first:
        await first.settle()
        async with plane.run(page.operator, "--replica=b", namespace=namespace) as second:
            await second.until(lambda: second.metrics().get("rest_client_requests_total"))
            assert (await notices.get("leader")).data == {"replica": "a"}
            await first.stop()
            await notices.wait("leader", lambda each: each.data == {"replica": "b"}, timeout=60)


async def test_the_kopf_example_takes_over_live_and_dying_objects(plane, monkeypatch):
    page, namespace = opening("from-kopf.md").module(monkeypatch), await plane.namespace()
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
    page, namespace = opening("scripts.md").module(monkeypatch), await plane.namespace()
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
    page, namespace = opening("from-controller-runtime.md").module(monkeypatch), await plane.namespace()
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
    page, home, member = opening("controllers.md").module(monkeypatch), await plane.namespace(), await plane.namespace()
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
    page = opening("outside-systems.md").module(monkeypatch)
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
