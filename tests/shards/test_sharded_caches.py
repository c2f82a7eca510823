"""`sharded=True`. A second process's shards are played by a second operator in this one."""

import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

import windvane as wv
from tests.runtime.support import Widget, config, lists, many, run, widget
from tests.support.manual import opening
from windvane import testing
from windvane._lease.shards import shard_of
from windvane._manager.operator import declare
from windvane.kinds.core_v1 import ConfigMap, Container, Pod, PodSpec

ELSEWHERE = "which this replica does not hold"


def cached(running):
    return sum(each.objects for each in running._process.work.statistics().caches)


def held(running):
    return running._process.leadership.shards.owned


def names_in(ns, shard):
    return (name for index in range(999) if shard_of(wv.Key(ns, name := f"n{index}"), 2) == shard)


async def test_the_manuals_example_divides_the_pods_between_replicas(plane, monkeypatch):
    page, ns = opening("sharding.md").module(monkeypatch), await plane.namespace()
    pods, spec = plane.api(Pod, ns), PodSpec(containers=(Container(name="app", image="none"),))
    flags = ["--leader-elect-retry-period=100ms"]

    async def add(names):
        return await many(30, lambda index: pods.create(Pod(metadata=wv.Meta(name=f"{names}{index}"), spec=spec)))

    made = await add("early")
    async with AsyncExitStack() as stack:
        replicas = [await stack.enter_async_context(plane.run(page.operator, *flags, namespace=ns)) for _ in range(3)]
        await testing.until(lambda: all(len(held(each)) == 4 for each in replicas))
        made += await add("late")
        for each in replicas:
            await each.settle()
        assert [cached(each) for each in replicas] == [
            sum(shard_of(pod.key, 12) in held(each) for pod in made) for each in replicas
        ]
        assert replicas[0].why("nothing")["shards"] == "this replica holds 4 of 12 shards"
    assert [each.metadata.labels for each in await pods.list()] == [{"containers": "1"}] * 60


@pytest.mark.parametrize("narrowed", [False, True])
async def test_another_replicas_object_never_reads_as_absent_as_shards_come_and_go(plane, narrowed):
    """The first replica keeps shard 0, and hands shard 1 over while one of its keys is running."""
    ns, replicas, finish = await plane.namespace(), [], asyncio.Event()
    mine, (theirs, missing, late, *_) = wv.Key(ns, next(names_in(ns, 0))), (wv.Key(ns, n) for n in names_in(ns, 1))

    def setup(mgr):
        mgr.elect("divided", shards=2, retry=0.1)
        cache = mgr.cache(Widget, "patch", "apply", namespace=None if narrowed else ns, sharded=True)
        replicas.append(me := SimpleNamespace(cache=cache, ran=[], looked=[]))

        @mgr.reconciler(cache, on="shards")
        async def work(obj):
            me.ran.append(obj.key)
            if obj.spec.size == 1:
                await finish.wait()
                await cache.patch(obj, {"spec": {"size": 2}})
                me.ran.append((await cache.get(obj.key)).spec.size)

        @mgr.singleton(on="all", backoff=(300, 300))
        async def look():
            try:
                me.looked.append(await cache.get(missing))
            except wv.Error:
                me.looked.append("raised")

    flags, widgets = [f"--watch-namespaces={ns}"] * narrowed, plane.api(Widget, ns)
    async with plane.relay() as relay, run(plane, setup, *flags, namespace=ns, via=relay) as running:
        first = replicas[-1]
        await widgets.create(widget(ns, mine.name))
        await running.settle()
        assert first.looked[-1] is None
        await widgets.create(widget(ns, theirs.name, 1))
        await testing.until(lambda: theirs in first.ran)
        async with run(plane, setup, *flags, namespace=ns) as other:
            second = replicas[-1]
            await testing.until(lambda: held(running) == {0})
            finish.set()  # a run that is draining still reads its own write
            await testing.until(lambda: theirs in second.ran and first.looked[-1] == "raised")
            assert first.ran[-1] == 2
            for call in (first.cache.get(theirs), first.cache.apply(widget(ns, theirs.name)), second.cache.get(mine)):
                with pytest.raises(wv.Error, match=ELSEWHERE):
                    await call
            # A write to another replica's object leaves a barrier, which an event that is dropped must pass.
            await first.cache.patch(await first.cache.live.get(theirs), {"spec": {"size": 3}})
            await widgets.create(widget(ns, late.name))
            await running.settle()
            await other.settle()
            assert (cached(running), cached(other), late in first.ran) == (1, 2, False)
            listing = relay.hold(method="GET", path="/widgets", watch=False)
        await testing.until(lambda: listing.hits and held(running) == {0, 1})
        reading = asyncio.create_task(first.cache.get(late))
        await asyncio.wait([reading], timeout=0.2)  # time for a wrong answer, if there could be one
        assert not reading.done() and late not in first.ran
        listing.clear()
        assert (await reading).key == late
        await running.settle()
        assert (cached(running), late in first.ran, first.looked[-1]) == (3, True, None)


async def test_a_shard_that_is_lost_during_its_list_is_not_stored_and_its_readers_raise(plane):
    ns, caches = await plane.namespace(), []
    names = [next(names_in(ns, shard)) for shard in (0, 1)]
    for name in names:
        await plane.api(ConfigMap, ns).create(config(ns, name, {"kept": "yes"}))

    def setup(mgr):
        mgr.elect("hasty", shards=2, retry=0.1)
        caches.append(mgr.cache(ConfigMap, namespace=ns, labels="kept=yes", sharded=True))

    async with plane.relay() as relay, AsyncExitStack() as stack:
        campaign = relay.hold(path="/leases")
        running = await stack.enter_async_context(run(plane, setup, namespace=ns, via=relay))
        cache = caches[-1]
        await testing.until(lambda: campaign.hits)
        assert [each.query["limit"] for each in lists(relay, "/configmaps")] == ["1"]
        listing = relay.hold(response=True, method="GET", path="/configmaps", watch=False)
        campaign.clear()
        await testing.until(lambda: listing.hits and held(running) == {0, 1})
        reading = asyncio.create_task(cache.get(names[1]))
        await stack.enter_async_context(run(plane, setup, namespace=ns))
        with pytest.raises(wv.Error, match=ELSEWHERE):
            await reading
        listing.clear()
        assert await cache.get(names[0]) and cached(running) == 1


async def test_with_no_election_a_sharded_cache_holds_everything_and_still_refuses_a_list(plane):
    ns, caches = await plane.namespace(), []

    def setup(mgr):
        mgr.elect("alone", shards=2)
        caches.append(mgr.cache(ConfigMap, "create", namespace=ns, sharded=True))

    async with run(plane, setup, "--leader-elect=false", namespace=ns):
        for shard in (0, 1):
            made = await caches[-1].create(config(ns, next(names_in(ns, shard))))
            assert await caches[-1].get(made.key) == made
        with pytest.raises(wv.Error, match="list needs every object"):
            await caches[-1].list()


async def work(_):
    pass


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda mgr, cache: mgr.elect(), r"sharded=True needs mgr\.elect\(shards=N\)"),
        (lambda mgr, cache: cache.index(lambda _: []), "an index needs every object"),
        (lambda mgr, cache: cache.keys(lambda _: []), r"keys\(function\) needs every object"),
        (lambda mgr, cache: mgr.reconciler(mgr.cache(Pod), prune=[cache]), "prune= needs every object"),
        (lambda mgr, cache: mgr.reconciler(cache)(work), 'so it needs on="shards"'),
        (lambda mgr, cache: mgr.controller(cache.keys(), on="all")(work), 'so it needs on="shards"'),
    ],
)
def test_what_needs_every_object_is_refused_in_setup(use, message):
    def setup(mgr):
        mgr.elect(shards=2)
        use(mgr, mgr.cache(ConfigMap, sharded=True))

    with pytest.raises(wv.Error, match=message):
        declare(wv.Operator("x", setup), [], {}, offline=True)


@pytest.mark.parametrize("sharded", [False, True])
async def test_an_object_that_leaves_the_selector_while_its_shard_has_no_replica_is_cleaned_up(plane, sharded):
    ns, cleaned = await plane.namespace(), []
    configs = plane.api(ConfigMap, ns)

    def setup(mgr):
        mgr.elect("strays", shards=2, retry=0.1)
        cache = mgr.cache(ConfigMap, namespace=ns, labels="app=a", sharded=sharded)

        async def clean_up(obj):
            cleaned.append(obj.key.name)

        @mgr.reconciler(cache, on="shards", finalizer=("example.com/held", clean_up))
        async def work(obj):
            pass

    async with plane.relay() as relay, run(plane, setup, namespace=ns, via=relay) as stays, AsyncExitStack() as stack:
        leaves = await stack.enter_async_context(run(plane, setup, namespace=ns))
        await testing.until(lambda: len(held(stays)) == len(held(leaves)) == 1)
        await stays.settle()
        name = next(names_in(ns, *held(leaves)))
        await configs.create(ConfigMap(metadata=wv.Meta(name=name, labels={"app": "a"})))
        await leaves.settle()
        with relay.hold(path=f"strays-shard-{min(held(leaves))}", method="PUT"):
            await stack.aclose()
            assert (await configs.patch(await configs.get(name), {"metadata": {"labels": None}})).metadata.finalizers
            await testing.until(lambda: cached(stays) == 0)
        await testing.until(lambda: len(held(stays)) == 2)
        await stays.settle()
        assert cleaned == [name]
        assert not (await configs.get(name)).metadata.finalizers
