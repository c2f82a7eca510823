"""What `prune=` deletes, and what it spares."""

import pytest

import windvane as wv
from tests.children.support import App, app, names, path, ready
from windvane.kinds.core_v1 import ConfigMap, Secret


def secret(name, namespace=""):
    return Secret(metadata=wv.Meta(name=name, namespace=namespace))


def pruning(ns, work, model=Secret, **options):
    def setup(mgr):
        children = mgr.cache(model, "apply", "create", "patch", **{"namespace": ns, **options})

        @mgr.reconciler(mgr.cache(App, namespace=ns), prune=[children], condition="Ready")
        async def run(obj):
            return await work(obj, children)

    return wv.Operator("pruner", setup)


async def numbered(obj, children):
    for n in range(obj.spec.size):
        await children.apply(secret(f"child-{n}"), owner=obj)


async def nothing(obj, children): ...


async def test_children_follow_the_spec_also_across_a_restart(plane, ns, apps, secrets):
    await apps.create(app(3))
    async with plane.run(pruning(ns, numbered)) as running:
        await running.settle()
        await plane.request("PATCH", path(ns), {"spec": {"size": 2}})
        await running.settle()
        assert await names(secrets) == ["child-0", "child-1"]
    await plane.request("PATCH", path(ns), {"spec": {"size": 1}})
    async with plane.run(pruning(ns, numbered)) as running:
        await running.settle()
        assert await names(secrets) == ["child-0"]


async def test_what_a_run_got_or_wrote_stays_and_what_it_only_listed_goes(plane, ns, apps, secrets):
    owner = await apps.create(app())
    for name in ("got", "live", "listed", "patched"):
        await secrets.create(secret(name), owner=owner)

    async def work(obj, children):
        listed = {each.key.name: each for each in await children.list()}
        await children.get("got")
        await children.live.get("live")
        await children.patch(listed["patched"], listed["patched"])
        if made := [name for name in listed if name.startswith("made-")]:
            await children.get(made[0])
        else:
            await children.create(Secret(metadata=wv.Meta(generate_name="made-")), owner=obj)
        return wv.Requeue(after=3600)

    async with plane.run(pruning(ns, work)) as running:
        await running.settle()
        assert [each.key.name for each in running.writes if each.verb == "delete"] == ["listed"]


async def test_only_what_the_object_controls_is_deleted(plane, ns, apps, parents, secrets):
    owner, elsewhere, label = await apps.create(app()), await plane.namespace(), {"test": ns}
    other = await parents.create(ConfigMap(metadata=wv.Meta(name="a")))
    references = {"free": (), "shared": (owner.as_owner(controller=False),), "theirs": (other.as_owner(),)}
    for name, owners in references.items():
        await secrets.create(secret(name).with_meta(labels=label, owner_references=owners))
    copy = secret("copy", elsewhere).with_meta(labels=label, owner_references=(owner.as_owner(),))
    await plane.api(Secret).create(copy)
    async with plane.run(pruning(ns, nothing, namespace=None, labels=label)) as running:
        await running.settle()
        await secrets.create(secret("late").with_meta(labels=label), owner=owner)
        await running.settle()
        assert [each.key.name for each in running.writes if each.verb == "delete"] == ["late"]


@pytest.mark.parametrize("error", [wv.Error("no"), wv.Terminal("no"), wv.Waiting("Starting", "not yet")])
async def test_a_run_that_raised_deletes_nothing(plane, ns, apps, secrets, error):
    async def work(obj, children):
        raise error

    await secrets.create(secret("child"), owner=await apps.create(app()))
    async with plane.run(pruning(ns, work)) as running:
        await running.settle(allow_failing=True)
        assert (await ready(plane, ns))[0] == "False"
        assert await names(secrets) == ["child"]


async def test_children_that_are_to_be_orphaned_stay(plane, ns, apps, secrets):
    await secrets.create(secret("child"), owner=await apps.create(app()))
    await apps.delete("a", propagation="Orphan")
    async with plane.run(pruning(ns, nothing)) as running:
        await running.settle()
        assert await names(secrets) == ["child"]


async def test_a_child_that_was_set_free_after_the_cache_saw_it_stays(plane, ns, apps, secrets):
    child = await secrets.create(secret("child"), owner=await apps.create(app()))
    async with plane.relay() as relay:
        held = relay.hold(method="DELETE")
        async with plane.run(pruning(ns, nothing), via=relay) as running:
            await running.until(lambda: held.hits)
            await secrets.patch(child, child.with_meta(owner_references=()))
            held.clear()
            await running.settle()
    assert await names(secrets) == ["child"]


async def test_a_child_that_does_not_fit_its_model_is_deleted_too(plane, ns, apps, secrets):
    class Odd(wv.Resource):
        KIND = Secret.KIND
        type: int = 0

    await secrets.create(secret("child"), owner=await apps.create(app()))
    async with plane.run(pruning(ns, nothing, Odd), check_models=False) as running:
        await running.settle()
        assert await names(secrets) == []


async def test_a_live_handle_cannot_be_pruned(plane):
    def setup(mgr):
        mgr.reconciler(mgr.cache(App), prune=[mgr.api(Secret, "list", "delete")])

    with pytest.raises(wv.Error, match=r"prune takes a list of handles from mgr\.cache"):
        async with plane.run(wv.Operator("pruner", setup)):
            pass
