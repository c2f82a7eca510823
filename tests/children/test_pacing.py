"""Keys whose writes bring only more writes."""

import itertools

import pytest

import windvane as wv
from tests.children.support import warnings
from windvane._control import pacing
from windvane.kinds.core_v1 import ConfigMap, Secret

PARENT = ConfigMap(metadata=wv.Meta(name="parent"))


@pytest.fixture(autouse=True)
def held_for_an_hour(monkeypatch):
    monkeypatch.setattr(pacing, "_FIRST", 3600)
    monkeypatch.setattr(pacing, "_LONGEST", 3600)


def writing(ns, write):
    def setup(mgr):
        children = mgr.cache(Secret, "apply", "patch", namespace=ns)
        mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), name="writer")(lambda obj: write(children, obj))

    return wv.Operator("writer", setup)


def child(value, name="child"):
    return Secret(metadata=wv.Meta(name=name, labels={"example.com/value": str(value)}))


async def value_of(secrets, name="child"):
    return (found := await secrets.get(name)) and found.metadata.labels["example.com/value"]


def is_held(running, ns):
    return [each["state"] for each in running.why(f"{ns}/parent")["matches"]] == ["slowed"]


@pytest.mark.parametrize("count", [1, 6])
async def test_a_key_that_wakes_itself_is_held_until_there_is_news(plane, ns, parents, secrets, caplog, count):
    runs = itertools.count()

    async def write(children, obj):
        value = obj.data.get("value") or next(runs)
        for n in range(count):
            await children.apply(child(value, f"child-{n}"), owner=obj)

    await parents.create(PARENT)
    async with plane.run(writing(ns, write)) as running:
        await running.until(lambda: is_held(running, ns))
        assert next(runs) < 15
        [warning] = warnings(caplog)
        assert f"keeps waking itself by writing secrets {ns}/child-0" in warning
        await parents.patch(await parents.get("parent"), {"data": {"value": "fixed"}})

        async def fixed():
            return await value_of(secrets, "child-0") == "fixed"

        await running.until(fixed)


async def apply(children, obj):
    await children.apply(child("ours"), owner=obj)


async def patch(children, obj):
    found = await children.get("child")
    await children.patch(found, found.with_meta(labels=child("ours").metadata.labels))


@pytest.mark.parametrize(
    ("write", "deletes", "complaint"),
    [
        (apply, False, "keeps losing metadata.labels.example.com/value of secrets"),
        (patch, False, "keeps losing metadata.labels.example.com/value of secrets"),
        (apply, True, "keeps making secrets"),
    ],
)
async def test_a_fight_is_named_and_slowed_and_still_won(
    plane, ns, parents, secrets, caplog, write, deletes, complaint
):
    await secrets.create(child("ours"), owner=await parents.create(PARENT))
    async with plane.run(writing(ns, write)) as running:
        for _ in range(11):
            await running.settle()
            await (secrets.delete("child") if deletes else secrets.apply(child("theirs")))
        await running.until(lambda: is_held(running, ns))
        assert [complaint in each for each in warnings(caplog)] == [True]
        await running.settle()
        assert await value_of(secrets) == "ours"


async def test_changes_to_other_fields_and_to_the_parent_are_no_fight(plane, ns, parents, secrets, caplog):
    async def write(children, obj):
        await children.apply(child(obj.data.get("value")), owner=obj)

    parent = await parents.create(PARENT)
    async with plane.run(writing(ns, write)) as running:
        await running.settle()
        for n in range(15):
            await secrets.patch(await secrets.get("child"), {"metadata": {"labels": {"theirs": str(n)}}})
            await parents.patch(parent, {"data": {"value": str(n)}})
            await running.settle()
    assert warnings(caplog) == []
