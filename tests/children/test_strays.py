"""Objects that leave a filtered cache while they hold the finalizer."""

import pytest

import windvane as wv
from tests.children.support import App, app, names, path
from windvane.kinds.core_v1 import Pod

FINALIZER = "example.com/clean-up"


def keeper(ns, cleaned, model=App, refusals=(), **selector):
    def setup(mgr):
        async def clean_up(obj):
            if refusals:
                raise refusals.pop()
            cleaned.append(obj)

        @mgr.reconciler(mgr.cache(model, namespace=ns, **selector), finalizer=(FINALIZER, clean_up))
        async def keep(obj): ...

    return wv.Operator("keeper", setup)


async def run_once(plane, operator):
    async with plane.run(operator) as running:
        await running.settle()


async def relabel(plane, ns, team, **rest):
    await plane.request("PATCH", path(ns), {"metadata": {"labels": {"team": team}}, **rest})


async def test_an_object_that_loses_its_label_is_cleaned_up_and_can_come_back(plane, ns, apps):
    cleaned = []
    await apps.create(app(team="x"))
    async with plane.run(keeper(ns, cleaned, refusals=[wv.Error("not yet")], labels="team=x")) as running:
        await running.settle()
        await relabel(plane, ns, None)
        await running.settle()
        assert (len(cleaned), (await apps.get("a")).metadata.finalizers) == (1, ())
        await relabel(plane, ns, "x")
        await running.settle()
        assert (await apps.get("a")).metadata.finalizers == (FINALIZER,)
        await apps.delete("a")
        await running.settle()
        assert (len(cleaned), await names(apps)) == (2, [])


async def test_a_field_selector_is_left_in_the_same_way(plane, ns):
    cleaned, pods = [], plane.api(Pod, ns)
    spec = {"containers": [{"name": "c", "image": "i"}]}
    pod = await pods.create(wv.from_json({"metadata": {"name": "p"}, "spec": spec}, Pod))
    async with plane.run(keeper(ns, cleaned, Pod, fields="status.phase=Pending")) as running:
        await running.settle()
        await plane.make_ready(pod)
        await running.settle()
    assert [each.status.phase for each in cleaned] == ["Running"]
    assert (await pods.get("p")).metadata.finalizers == ()


async def test_one_that_leaves_and_stops_fitting_at_once_is_cleaned_up_as_it_was(plane, ns, apps):
    cleaned = []
    await apps.create(app(7, team="x"))
    async with plane.run(keeper(ns, cleaned, labels="team=x")) as running:
        await running.settle()
        await relabel(plane, ns, None, spec={"size": "large"})
        await running.settle()
    assert [each.spec.size for each in cleaned] == [7]


@pytest.mark.parametrize("deleted", [False, True])
async def test_one_that_left_while_the_operator_was_down_is_found(plane, ns, apps, deleted):
    cleaned = []
    await apps.create(app(team="x"))
    await run_once(plane, keeper(ns, cleaned, labels="team=x"))
    await relabel(plane, ns, None)
    if deleted:
        await apps.delete("a")
    await run_once(plane, keeper(ns, cleaned, labels="team=x"))
    assert len(cleaned) == 1
    assert [each.metadata.finalizers for each in await apps.list()] == ([] if deleted else [()])


async def test_another_installation_keeps_its_objects(plane, ns, apps):
    cleaned = []
    await apps.create(app(team="x"))
    await run_once(plane, keeper(ns, cleaned, labels="team=x"))
    await run_once(plane, keeper(ns, cleaned, labels="team=y"))
    assert (cleaned, (await apps.get("a")).metadata.finalizers) == ([], (FINALIZER,))


async def test_a_finalizer_that_names_no_selector_waits_for_the_deletion(plane, ns, apps):
    cleaned = []
    await apps.create(app(team="x"))
    await run_once(plane, keeper(ns, cleaned))  # writes it as 0c4672d did under any selector
    await run_once(plane, keeper(ns, cleaned, labels="team=y"))
    assert cleaned == []
    await apps.delete("a")
    await run_once(plane, keeper(ns, cleaned, labels="team=y"))
    assert (len(cleaned), await names(apps)) == (1, [])
