import pytest

import windvane as wv
from tests.runtime.support import config, run, warnings
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Namespace

OURS, THEIRS = "example.com/ours", "example.com/theirs"


def finalizing(ns, clean_up, calls, **options):
    def setup(mgr):
        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), finalizer=(OURS, clean_up), **options)
        async def create(obj):
            calls.append(obj.metadata.finalizers)

    return setup


async def test_ours_is_stored_first_and_goes_only_once_clean_up_succeeds(plane, ns, configs):
    calls, outcomes = [], [wv.Error("not yet")]

    async def clean_up(obj):
        if isinstance(outcomes[0], Exception):
            raise outcomes[0]
        return outcomes[0]

    await configs.create(config(ns, "a"))
    async with run(plane, finalizing(ns, clean_up, calls, backoff=(60, 60))) as running:
        await running.settle()
        assert set(calls) == {(OURS,)}
        calls.clear()
        await configs.delete("a")
        with pytest.raises(wv.Error, match="not yet"):
            await running.settle()
        outcomes[0] = wv.Requeue(after=60)
        await running.settle()
        assert (await configs.get("a")).metadata.finalizers == (OURS,)
        outcomes[0] = None
        await running.settle(advance=60)
    assert await configs.get("a") is None
    assert calls == []


@pytest.mark.parametrize("theirs", [[], [THEIRS, "example.com/more"]])
async def test_only_our_entry_changes_when_another_party_edits_the_list_meanwhile(plane, ns, configs, theirs):
    cleaned = []

    async def clean_up(obj):
        cleaned.append(obj.key.name)

    stored = await configs.create(ConfigMap(metadata=wv.Meta(name="a", finalizers=(THEIRS,))))
    async with plane.relay() as relay:
        held = relay.hold(method="PATCH")
        async with run(plane, finalizing(ns, clean_up, []), via=relay) as running:
            await testing.until(lambda: held.hits)
            await configs.patch(stored, {"metadata": {"finalizers": theirs}})
            held.clear()
            await running.settle()
            assert (await configs.get("a")).metadata.finalizers == (*theirs, OURS)

            held = relay.hold(method="PATCH")
            await configs.delete("a")
            await testing.until(lambda: held.hits)
            await configs.patch(stored, {"metadata": {"finalizers": [*theirs[1:], OURS], "labels": {"x": "y"}}})
            held.clear()
            await running.settle()
    left = await configs.get("a")
    assert (left.metadata.finalizers if left else ()) == tuple(theirs[1:])
    assert cleaned == ["a"]


async def test_an_object_that_has_already_gone_is_success(plane, ns, configs, caplog):
    async def clean_up(obj):
        await configs.patch(obj, {"metadata": {"finalizers": None}})

    await configs.create(config(ns, "a"))
    async with run(plane, finalizing(ns, clean_up, [])) as running:
        await running.settle()
        await configs.delete("a")
        await running.settle()
    assert await configs.get("a") is None
    assert not warnings(caplog)


async def test_an_old_name_is_replaced_on_a_live_object_and_honoured_on_a_dying_one(plane, ns, configs):
    old, cleaned = "kopf.zalando.org/KopfFinalizerMarker", []

    async def clean_up(obj):
        cleaned.append(obj.key.name)

    for name in ("live", "dying"):
        await configs.create(ConfigMap(metadata=wv.Meta(name=name, finalizers=(old,))))
    await configs.delete("dying")
    async with run(plane, finalizing(ns, clean_up, [], old_finalizers=[old])) as running:
        await running.settle()
    assert [(each.key.name, each.metadata.finalizers) for each in await configs.list()] == [("live", (OURS,))]
    assert cleaned == ["dying"]


async def test_a_terminating_namespace_neither_spins_nor_blocks_clean_up(plane, ns, configs, caplog):
    def setup(mgr):
        events, writer = mgr.events(), mgr.api(ConfigMap, "create", namespace=ns)

        async def clean_up(obj):
            events.normal(obj, "Cleaned", "this cannot be stored")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns, name="a"), finalizer=(OURS, clean_up))
        async def create(obj):
            await writer.create(ConfigMap(metadata=wv.Meta(generate_name="child-")))

    async def refusing():
        try:
            await configs.create(config(ns, "probe"), dry_run=True)
        except wv.ApiError as error:
            return "NamespaceTerminating" in error.causes

    await configs.create(config(ns, "a"))
    await plane.api(Namespace).delete(ns)
    await testing.until(refusing)
    rules = [{"apiGroups": [""], "resources": ["configmaps", "events"], "verbs": ["*"]}]
    async with run(plane, setup, service_account=await plane.service_account("default", ns, rules=rules)) as running:
        await running.settle(allow_failing=True)
        assert running.why("a")["matches"][0]["next_run_in"] > 5
        await configs.delete("a")
        await running.settle()
    assert await configs.list() == []
    assert not warnings(caplog)
