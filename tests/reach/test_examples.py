"""The examples of the manual's how-to pages."""

from datetime import UTC, datetime

import pytest

import windvane as wv
from examples import chart, cluster_secret, cronjob
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.batch_v1 import Job
from windvane.kinds.core_v1 import Namespace, Secret, Service
from windvane.kinds.meta_v1 import LabelSelector

HOUR = 3600


async def test_a_chart_is_installed_repaired_and_pruned_across_a_restart(plane, ns):
    apps, services, deployments = (plane.api(each, ns) for each in (chart.App, Service, Deployment))
    themes = f"/apis/chart.example.com/v1/namespaces/{ns}/themes"
    async with plane.run(chart.operator) as running:
        spec = chart.AppSpec(image="web:1", features=("service", "themes"))
        await apps.create(chart.App(metadata=wv.Meta(name="shop"), spec=spec))
        await running.settle()
        assert (await plane.request("GET", f"{themes}/shop"))["spec"] == {"colour": "teal"}
        await plane.make_ready(await deployments.get("shop"))
        await services.delete("shop")
        await running.settle()
        assert wv.is_ready(await apps.get("shop")) and await services.get("shop")

    await apps.patch(await apps.get("shop"), {"spec": {"features": []}})
    async with plane.run(chart.operator) as running:
        await running.settle()
        assert await services.get("shop") is None
        assert (await plane.request("GET", themes))["items"] == []
        assert await deployments.get("shop")


async def test_a_secret_follows_the_labels_of_namespaces_and_spares_a_namesake(plane, ns):
    first, second, taken = [await plane.namespace() for _ in range(3)]
    secrets, wishes = plane.api(Secret), plane.api(cluster_secret.ClusterSecret)

    async def label(name, value):
        await plane.api(Namespace).patch(Namespace(metadata=wv.Meta(name=name)), {"metadata": {"labels": {ns: value}}})

    async def copies():
        await running.settle()
        return {each.key.namespace: each.data["token"] for each in await secrets.list(fields="metadata.name=registry")}

    source = await secrets.create(Secret(metadata=wv.Meta(namespace=ns, name="source"), data={"token": b"1"}))
    await secrets.create(Secret(metadata=wv.Meta(namespace=taken, name="registry"), data={"token": b"theirs"}))
    await label(first, "yes")
    await label(taken, "yes")
    async with plane.run(cluster_secret.operator, namespace=ns) as running:
        spec = cluster_secret.ClusterSecretSpec(
            source="source", namespace_selector=LabelSelector(match_labels={ns: "yes"})
        )
        await wishes.create(cluster_secret.ClusterSecret(metadata=wv.Meta(name="registry"), spec=spec))
        assert await copies() == {first: b"1", taken: b"theirs"}
        await label(first, None)
        await label(second, "yes")
        await secrets.patch(source, wv.replace(source, data={"token": b"2"}))
        assert await copies() == {second: b"2", taken: b"theirs"}
        status = (await wishes.get("registry")).status
        assert status.copied == (second,) and f"{taken}/registry exists already" in status.refused[0]


def cron(name, **spec):
    """Daily, twelve hours from now, so that no test begins just as it is due."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}
    template = {"metadata": {"labels": {"cron": name}}, "spec": {"template": {"spec": pod}}}
    spec = {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "jobTemplate": template, **spec}
    return wv.from_json({"metadata": {"name": name}, "spec": spec}, cronjob.CronJob)


async def test_cron_jobs_start_on_time_and_by_their_policies(plane, ns):
    crons, jobs = plane.api(cronjob.CronJob, ns), plane.api(Job, ns)

    async def after(hours):
        await running.settle(advance=hours * HOUR)
        return {name: [job.key.name for job in await jobs.list(labels={"cron": name})] for name in specs}

    specs = {
        "allow": {"successfulJobsHistoryLimit": 1},
        "forbid": {"concurrencyPolicy": "Forbid"},
        "replace": {"concurrencyPolicy": "Replace"},
        "paused": {"suspend": True},
        "late": {"startingDeadlineSeconds": 60},
    }
    async with plane.run(cronjob.operator) as running:
        with pytest.raises(wv.ApiError, match="the schedule 'often' is not valid"):
            await crons.create(cron("bad", schedule="often"))
        for name, spec in specs.items():
            await crons.create(cron(name, **spec))
        assert not any((await after(7)).values())
        first, second = await after(7), await after(24)
        assert [len(each) for each in first.values()] == [1, 1, 1, 0, 0]
        assert [len(each) for each in second.values()] == [2, 1, 1, 0, 0]
        assert second["forbid"] == first["forbid"] and second["replace"] > first["replace"]
        assert set((await crons.get("allow")).status.active) == set(second["allow"])

        for name in (*second["allow"], *second["forbid"]):
            await plane.make_ready(await jobs.get(name))
        third = await after(0)
        assert third["allow"] == second["allow"][1:] and len(third["forbid"]) == 2
