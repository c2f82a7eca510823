"""Who may have an object: other owners, earlier owners, adoption, and owners that are being deleted."""

import asyncio
import logging

import pytest

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Container, Pod, PodSpec, Secret

CHILD = Secret(metadata=wv.Meta(name="child"))


def named(name):
    return ConfigMap(metadata=wv.Meta(name=name))


async def owners_of(secrets):
    return [each.uid for each in (await secrets.get("child")).metadata.owner_references]


def applying(ns, handle="cache", **options):
    def setup(mgr):
        children = getattr(mgr, handle)(Secret, "apply", namespace=ns, **options)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def own(parent):
            await children.apply(CHILD.with_meta(labels={"for": parent.metadata.name}), owner=parent)

    return wv.Operator("owner", setup)


@pytest.mark.parametrize(
    ("handle", "options"),
    [("cache", {}), ("api", {}), ("cache", {"trim": lambda each: each.with_meta(owner_references=())})],
    ids=["cache", "no right to read", "trimmed cache"],
)
async def test_of_parents_that_start_together_one_gets_the_child(plane, ns, parents, secrets, handle, options):
    for name in "abc":
        await parents.create(named(name))
    async with plane.run(applying(ns, handle, **options)) as running:
        with pytest.raises(wv.Error) as refusal:
            await running.settle()
        child = await secrets.get("child")
        [winner] = child.metadata.owner_references
        assert child.metadata.labels == {"for": winner.name}
        assert f"secrets {ns}/child is controlled by ConfigMap {winner.name}" in str(refusal.value)
        assert len(running.writes) == 1


async def test_the_waiting_parent_gets_the_child_once_it_is_free(plane, ns, parents, secrets):
    first = await parents.create(named("first"))
    async with plane.run(applying(ns)) as running:
        await running.settle()
        second = await parents.create(named("second"))
        await running.settle(allow_failing=True)
        await parents.delete(first)
        await running.settle(allow_failing=True)
        await secrets.delete("child")  # the garbage collector's part
        await running.settle()
        assert await owners_of(secrets) == [second.metadata.uid]


@pytest.mark.parametrize("exists", [False, True])
async def test_racing_applies_leave_one_winner(parents, secrets, exists):
    rivals = [await parents.create(named(name)) for name in "abcd"]
    if exists:
        await secrets.create(CHILD)
    results = await asyncio.gather(*(secrets.apply(CHILD, owner=each) for each in rivals), return_exceptions=True)
    winners = [each.metadata.uid for each, result in zip(rivals, results, strict=True) if isinstance(result, Secret)]
    assert await owners_of(secrets) == winners


async def test_a_controller_reference_written_by_hand_is_held_to_the_same_rule(parents, secrets):
    await secrets.apply(CHILD, owner=await parents.create(named("first")))
    second = await parents.create(named("second"))
    with pytest.raises(wv.Error, match="controlled by ConfigMap first"):
        await secrets.apply(CHILD.with_meta(owner_references=(second.as_owner(),)))


async def test_create_names_the_other_owner_and_is_still_a_conflict(parents, secrets):
    await secrets.create(CHILD, owner=await parents.create(named("first")))
    with pytest.raises(wv.Conflict, match="child is controlled by ConfigMap first") as refusal:
        await secrets.create(CHILD, owner=await parents.create(named("second")))
    assert refusal.value.reason == "AlreadyExists"


@pytest.mark.parametrize("verb", ["create", "apply"])
async def test_an_owner_made_again_takes_over_from_its_namesake(parents, secrets, verb):
    await getattr(secrets, verb)(CHILD, owner=await parents.create(named("a")))
    await parents.delete("a")
    again = await parents.create(named("a"))
    await secrets.apply(CHILD, owner=again, adopt=False, dry_run=True)
    child = await secrets.apply(CHILD, owner=again, adopt=False)
    assert child.metadata.owner_references == (again.as_owner(),)


async def test_a_namesake_of_another_kind_is_another_owner(parents, secrets):
    await secrets.apply(CHILD, owner=await secrets.create(Secret(metadata=wv.Meta(name="a"))))
    with pytest.raises(wv.Error, match="controlled by Secret a"):
        await secrets.apply(CHILD, owner=await parents.create(named("a")))


async def test_an_object_with_no_controller_is_adopted_with_one_log_line(ns, parents, secrets, caplog):
    caplog.set_level(logging.INFO, "windvane")
    await secrets.create(CHILD)
    parent = await parents.create(named("a"))
    for _ in range(2):
        await secrets.apply(CHILD, owner=parent)
    assert await owners_of(secrets) == [parent.metadata.uid]
    assert [line for line in caplog.messages if "adopted" in line] == [f"ConfigMap a adopted secrets {ns}/child"]


async def test_adopt_false_leaves_an_existing_object_as_it_is(parents, secrets):
    before = await secrets.create(CHILD)
    with pytest.raises(wv.Error, match="may not adopt"):
        await secrets.apply(CHILD, owner=await parents.create(named("a")), adopt=False)
    assert await secrets.get("child") == before


async def test_adopt_false_needs_an_owner(secrets):
    with pytest.raises(wv.Error, match="needs owner="):
        await secrets.apply(CHILD, adopt=False)


async def test_children_are_not_made_again_during_a_foreground_deletion(plane, ns, parents, secrets):
    parent = await parents.create(named("a"))
    async with plane.run(applying(ns)) as running:
        await running.settle()
        await parents.delete(parent, propagation="Foreground")
        await running.settle()
        await secrets.delete("child")  # the garbage collector's part
        await running.settle()
        assert await secrets.get("child") is None
    with pytest.raises(wv.Waiting):
        await secrets.create(CHILD, owner=await parents.get("a"))


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("write", ["apply", "ensure"])
async def test_an_owner_read_before_its_deletion_adopts_no_orphan(plane, ns, parents, secrets, write, finished):
    made = []

    def setup(mgr):
        made.extend([mgr.cache(ConfigMap, namespace=ns), mgr.cache(Secret, "apply", "create", "patch", namespace=ns)])

    parent = await parents.create(named("a"))
    await secrets.create(CHILD)  # as the garbage collector leaves it
    await parents.delete(parent, propagation="Orphan")
    if finished:
        await parents.remove_finalizer(await parents.get("a"), "orphan")
    async with plane.run(wv.Operator("owner", setup)):
        with pytest.raises(wv.Waiting):
            await getattr(made[1], write)(CHILD, *[lambda stored, _: stored] * (write == "ensure"), owner=parent)
    assert await owners_of(secrets) == []


async def test_an_orphaned_child_is_not_adopted_again(plane, ns, parents, secrets):
    parent = await parents.create(named("a"))
    async with plane.run(applying(ns)) as running:
        await running.settle()
        await parents.delete(parent, propagation="Orphan")
        await running.settle()
        await secrets.patch(await secrets.get("child"), {"metadata": {"ownerReferences": None}})  # as the collector
        await running.settle()
        assert await owners_of(secrets) == []


async def test_a_clean_up_may_still_make_a_child_during_a_background_deletion(parents, secrets):
    await parents.delete(await parents.create(named("a").with_meta(finalizers=("example.com/backup",))))
    going = await parents.get("a")
    await secrets.apply(CHILD, owner=going)
    assert await owners_of(secrets) == [going.metadata.uid]


async def test_if_unchanged_spares_an_object_that_has_changed(parents):
    old = await parents.create(named("a"))
    new = await parents.patch(old, old.with_meta(labels={"a": "b"}))
    with pytest.raises(wv.Conflict):
        await parents.delete(old, if_unchanged=True)
    with pytest.raises(wv.Error, match="read from the server"):
        await parents.delete("a", if_unchanged=True)
    assert await parents.delete(new, if_unchanged=True)


async def test_an_unknown_propagation_deletes_nothing(parents):
    await parents.create(named("a"))
    with pytest.raises(wv.Error, match="not 'Orphans'"):
        await parents.delete("a", propagation="Orphans")
    assert not (await parents.get("a")).deleting


@pytest.mark.parametrize(("grace", "seconds"), [(0.5, 1), (-0.5, 1), (1.2, 2), (0, None)])
async def test_only_a_grace_of_zero_forces_a_deletion(plane, ns, grace, seconds):
    pods = plane.api(Pod, ns)
    spec = PodSpec(node_name="n", containers=(Container(name="c", image="i"),))
    await pods.delete(await pods.create(Pod(metadata=wv.Meta(name="p"), spec=spec)), grace=grace)
    left = await pods.get("p")
    assert (left and left.metadata.deletion_grace_period_seconds) == seconds


def keep(stored, wanted):
    return stored


async def test_ensure_holds_to_the_same_rules(plane, ns, parents, secrets):
    def setup(mgr):
        children = mgr.cache(Secret, "create", "patch", namespace=ns)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def own(parent):
            await children.ensure(CHILD, keep, owner=parent)

    await secrets.create(CHILD)
    async with plane.run(wv.Operator("owner", setup)) as running:
        for _ in ("adopts", "succeeds its namesake"):
            await parents.delete("first")
            first = await parents.create(named("first"))
            await running.settle()
            assert await owners_of(secrets) == [first.metadata.uid]
        await parents.create(named("second"))
        with pytest.raises(wv.Error, match="is controlled by ConfigMap first"):
            await running.settle()


async def test_a_controller_may_set_an_owner_where_the_cluster_checks_that(strict):
    ns = await strict.namespace()

    def setup(mgr):
        parents, children = mgr.cache(ConfigMap, namespace=ns), mgr.cache(Secret, "apply", namespace=ns)

        @mgr.controller(parents.keys())
        async def own(key):
            await children.apply(CHILD, owner=await parents.get(key))

    await strict.api(ConfigMap, ns).create(named("parent"))
    async with strict.run(wv.Operator("by-key", setup)) as running:
        await running.settle()
    [owner] = (await strict.api(Secret, ns).get("child")).metadata.owner_references
    assert owner.block_owner_deletion


async def test_an_adoption_that_needs_the_right_to_delete_says_so(strict):
    ns = await strict.namespace()
    await strict.api(Secret, ns).create(CHILD)
    await strict.api(ConfigMap, ns).create(named("parent"))
    async with strict.run(applying(ns)) as running:
        with pytest.raises(wv.ApiError, match='add "delete" to the verbs'):
            await running.settle()
