"""The single steps for an operator that cannot use `apply` or `finalizer=`, and controllers with one key."""

import pytest

import windvane as wv
from tests.runtime.support import config, run, schemaless
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap

OURS, THEIRS = "example.com/ours", "example.com/theirs"
LABELS = {"app": "ours"}


def merge(stored, wanted):
    if stored.data.get("owner", "us") != "us":
        raise wv.Terminal("it is another's")
    return wv.replace(stored.with_meta(labels=wanted.metadata.labels), data={**stored.data, **wanted.data})


def ensuring(ns, verbs=("create", "patch"), **options):
    def setup(mgr):
        cache = mgr.cache(ConfigMap, *verbs, namespace=ns, labels=LABELS)

        @mgr.singleton()
        async def keep():
            await cache.ensure(config("", "a", LABELS, size="1"), merge, **options)

    return setup


async def test_ensure_makes_an_object_again_when_it_is_deleted(plane, ns, configs):
    async with run(plane, ensuring(ns)) as running:
        await running.settle()
        assert await configs.delete("a")
        await running.settle()
    assert (await configs.get("a")).data == {"size": "1"}


@pytest.mark.parametrize("verbs", [("create", "patch"), ("create", "update")])
async def test_ensure_merges_into_an_object_that_the_selector_hides(plane, ns, configs, verbs):
    await configs.create(config(ns, "a", size="2", theirs="kept"))
    async with run(plane, ensuring(ns, verbs)) as running:
        await running.settle()
    assert (await configs.get("a")).data == {"size": "1", "theirs": "kept"}


async def test_ensure_sends_nothing_for_an_object_that_is_right(plane, relay, ns, configs):
    await configs.create(config(ns, "a", LABELS, size="1"))
    async with run(plane, ensuring(ns), via=relay) as running:
        await running.settle()
    assert {each.method for each in relay.requests} == {"GET"}


async def test_ensure_leaves_an_object_that_merge_refuses(plane, ns, configs):
    theirs = await configs.create(config(ns, "a", owner="them"))
    async with run(plane, ensuring(ns)) as running:
        with pytest.raises(wv.Error, match="another's"):
            await running.settle()
    assert await configs.get("a") == theirs


async def test_a_dry_run_of_ensure_stores_nothing(plane, ns, configs):
    async with run(plane, ensuring(ns, dry_run=True)) as running:
        await running.settle()
    assert await configs.get("a") is None


async def stale(configs, ns, before, after):
    """An object as it was read before another program changed its finalizers."""
    read = await configs.create(config(ns, "a").with_meta(finalizers=before))
    await configs.patch(read, read.with_meta(finalizers=after))
    return read


async def test_adding_a_finalizer_keeps_one_that_came_meanwhile(ns, configs):
    added = await configs.add_finalizer(await stale(configs, ns, (), (THEIRS,)), OURS)
    assert added.metadata.finalizers == (THEIRS, OURS)


async def test_removing_finalizers_keeps_one_that_came_meanwhile(ns, configs):
    read = await stale(configs, ns, (OURS, "example.com/old"), (OURS, "example.com/old", THEIRS))
    assert (await configs.remove_finalizer(read, OURS, "example.com/old")).metadata.finalizers == (THEIRS,)


async def test_if_unchanged_refuses_an_object_that_has_changed(ns, configs):
    with pytest.raises(wv.Conflict):
        await configs.remove_finalizer(await stale(configs, ns, (OURS,), (OURS, THEIRS)), OURS, if_unchanged=True)


async def test_an_object_that_is_being_deleted_gains_no_finalizer(ns, configs):
    read = await configs.create(config(ns, "a").with_meta(finalizers=(THEIRS,)))
    await configs.delete(read)
    assert [await configs.add_finalizer(each, OURS) for each in (read, await configs.get("a"))] == [None, None]


async def test_a_finalizer_is_not_added_to_a_later_object_of_the_same_name(ns, configs):
    read = await configs.create(config(ns, "a"))
    await configs.delete(read)
    later = await configs.create(config(ns, "a"))
    assert (await configs.add_finalizer(read, OURS), await configs.get("a")) == (None, later)


class Awaited(wv.Resource):
    KIND = wv.Kind("served.example.com/v1", "Awaited", "awaiteds")


async def test_a_key_that_asked_whether_a_kind_is_served_runs_when_that_changes(plane):
    answers = []

    def setup(mgr):
        cache = mgr.cache(Awaited, optional=True)

        @mgr.singleton()
        async def ask():
            answers.append(await cache.served())

    async with run(plane, setup):
        await testing.until(lambda: answers[-1:] == [False])
        await plane.apply(schemaless(Awaited.KIND))
        await testing.until(lambda: answers[-1])
        await plane.request("DELETE", f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{Awaited.KIND}")
        await testing.until(lambda: not answers[-1])


async def test_a_kind_that_is_forbidden_is_still_served(plane, relay, ns):
    answers = []

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns, optional=True)

        @mgr.singleton()
        async def ask():
            await cache.list()
            answers.append(await cache.served())

    relay.refuse(403, path="/configmaps")
    async with run(plane, setup, via=relay):
        assert await testing.until(lambda: answers) == [True]
