"""`condition=` for a run that waits or is refused, for a write that fails, and for an object that does not fit."""

import pytest

import windvane as wv
from tests.children.support import App, Spec, Status, app, names, path, ready, warnings
from windvane.kinds.core_v1 import ConfigMap, Secret

FINALIZER = "example.com/clean-up"


async def nothing(obj): ...


def operator(ns, reconcile=nothing, clean_up=None):
    def setup(mgr):
        finalizer = clean_up and (FINALIZER, clean_up)
        mgr.reconciler(mgr.cache(App, namespace=ns), name="app", condition="Ready", finalizer=finalizer)(reconcile)

    return wv.Operator("reporter", setup)


async def test_waiting_is_reported_and_is_no_failure(plane, ns, apps, caplog):
    started = []

    async def reconcile(obj):
        if not started:
            raise wv.Waiting("RollingOut", "the pods are starting", after=600)

    await apps.create(app())
    async with plane.run(operator(ns, reconcile)) as running:
        await running.settle()
        assert await ready(plane, ns) == ("False", "RollingOut", "the pods are starting")
        assert running.metrics()['controller_runtime_reconcile_total{result="waiting"}'] >= 1
        started.append(True)
        await running.settle(advance=600)
        assert await ready(plane, ns) == ("True", "Reconciled", "")
    assert warnings(caplog) == []


@pytest.mark.parametrize("live", [False, True])
async def test_a_status_built_afresh_keeps_the_condition(plane, ns, apps, live):
    def setup(mgr):
        cache = mgr.cache(App, namespace=ns)

        @mgr.reconciler(cache, condition="Ready")
        async def report(obj):
            status = Status(conditions=(wv.Condition(type=f"Size{obj.spec.size}", status="True"),))
            await (cache.live if live else cache).set_status(obj, status)

    await apps.create(app())
    async with plane.run(wv.Operator("reporter", setup)) as running:
        await running.settle()
        assert len(running.writes) == 2
        await apps.patch(await apps.get("a"), {"spec": {"size": 2}})
        await running.settle()
        status = (await apps.get("a")).status
        assert ([each.type for each in status.conditions], status.observed_generation) == (["Size2", "Ready"], 2)


async def test_waiting_may_quote_bytes_that_are_no_text(plane, ns, apps):
    async def reconcile(obj):
        raise wv.Waiting("NoFile", b"caf\xe9 is missing".decode(errors="surrogateescape"))

    await apps.create(app())
    async with plane.run(operator(ns, reconcile)) as running:
        await running.settle()
        assert (await ready(plane, ns))[2].endswith(" is missing")


async def test_a_clean_up_that_waits_keeps_the_finalizer(plane, ns, apps):
    async def clean_up(obj):
        raise wv.Waiting("Draining", "clients remain")

    await apps.create(app())
    async with plane.run(operator(ns, clean_up=clean_up)) as running:
        await running.settle()
        await apps.delete("a")
        await running.settle()
        assert await ready(plane, ns) == ("False", "Draining", "clients remain")


@pytest.mark.parametrize("verb", ["create", "apply"])
async def test_a_child_of_another_owner_is_named_in_the_condition(plane, ns, apps, parents, secrets, verb):
    child = Secret(metadata=wv.Meta(name="child"))
    await secrets.create(child, owner=await parents.create(ConfigMap(metadata=wv.Meta(name="first"))))
    await apps.create(app())
    async with plane.run(operator(ns, lambda obj: getattr(secrets, verb)(child, owner=obj))) as running:
        await running.settle(allow_failing=True)
        status, reason, message = await ready(plane, ns)
        assert (status, reason) == ("False", "Failed")
        assert "is controlled by ConfigMap first" in message


async def refuse(obj):
    raise wv.Terminal("the spec is wrong")


async def wait(obj):
    raise wv.Waiting("Starting", "not yet")


@pytest.mark.parametrize(("reconcile", "reason"), [(refuse, "Terminal"), (wait, "Starting")])
async def test_a_condition_outlasts_a_write_that_the_model_does_not_show(plane, ns, apps, reconcile, reason):
    await apps.create(app())
    async with plane.relay() as relay:
        held = relay.hold(method="PATCH")
        async with plane.run(operator(ns, reconcile), via=relay) as running:
            await running.until(lambda: held.hits)
            await plane.request("PATCH", f"{path(ns)}/status", {"status": {"other": "2"}})
            held.clear()
            await running.settle(allow_failing=True)
    assert (await ready(plane, ns))[1] == reason
    assert (await plane.request("GET", path(ns)))["status"]["other"] == "2"


@pytest.mark.parametrize(("reconcile", "reason"), [(refuse, "Terminal"), (wait, "Starting")])
async def test_a_refused_condition_is_tried_again(plane, ns, apps, reconcile, reason):
    await apps.create(app())
    async with plane.relay() as relay:
        refusal = relay.refuse(403, method="PATCH")
        async with plane.run(operator(ns, reconcile), via=relay) as running:
            await running.settle(allow_failing=True)
            refusal.clear()
            await running.settle(advance=3600, allow_failing=True)
    assert (await ready(plane, ns))[1] == reason


async def test_an_object_says_that_it_does_not_fit_until_it_does(plane, ns, apps, caplog):
    await apps.create(app())
    async with plane.run(operator(ns)) as running:
        await running.settle()
        await plane.request("PATCH", path(ns), {"spec": {"size": "large"}})
        await running.settle()
        status, reason, message = await ready(plane, ns)
        assert (status, reason) == ("False", "Invalid")
        assert "spec.size" in message
        assert len(warnings(caplog)) == 1
        await plane.request("PATCH", path(ns), {"spec": {"size": 2}})
        await running.settle()
        assert (await ready(plane, ns))[0] == "True"


async def test_the_clean_up_of_a_misfit_gets_its_last_good_state(plane, ns, apps):
    cleaned = []

    async def clean_up(obj):
        cleaned.append((obj.spec, obj.deleting))

    await apps.create(app(7))
    async with plane.run(operator(ns, clean_up=clean_up)) as running:
        await running.settle()
        await plane.request(
            "PATCH", path(ns), {"spec": {"size": "large"}, "metadata": {"finalizers": [FINALIZER, "example.com/other"]}}
        )
        await plane.request("DELETE", path(ns))
        await running.settle()
    assert cleaned == [(Spec(size=7), True)]
    assert (await plane.request("GET", path(ns)))["metadata"]["finalizers"] == ["example.com/other"]


async def test_with_no_good_state_the_deletion_waits_for_a_correction(plane, ns, apps):
    await apps.create(app().with_meta(finalizers=(FINALIZER,)))
    await plane.request("PATCH", path(ns), {"spec": {"size": "large"}})
    await plane.request("DELETE", path(ns))
    async with plane.run(operator(ns, clean_up=nothing)) as running:
        await running.settle(allow_failing=True)
        assert "correct the object" in (await ready(plane, ns))[2]
        await plane.request("PATCH", path(ns), {"spec": {"size": 1}})
        await running.settle()
    assert await names(apps) == []
