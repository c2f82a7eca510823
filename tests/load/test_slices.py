"""No step of the event loop does work that grows with the cluster. Slices are made small, and work is counted."""

import asyncio
from collections import Counter

import pytest

import windvane as wv
from tests.runtime.support import config, many, run
from windvane import testing
from windvane._base import slices
from windvane._cache import listing, tracking
from windvane._control.engine import Engine
from windvane._model import selectors
from windvane.kinds.core_v1 import ConfigMap

SLICE, COUNT = 5, 60


@pytest.fixture(autouse=True)
def small(monkeypatch):
    for module, name in ((slices, "ITEMS"), (tracking, "_WOKEN_AT_ONCE"), (listing, "_SCANNED")):
        monkeypatch.setattr(module, name, SLICE)


class Work(Counter):
    """How many times `note` was called in each round of the loop."""

    round, ticking = 0, False

    def note(self):
        self[self.round] += 1
        if not self.ticking:
            self.ticking = True
            asyncio.get_running_loop().call_soon(self.tick)

    def tick(self):
        self.round, self.ticking = self.round + 1, False

    def of(self, function):
        return lambda *args, **options: self.note() or function(*args, **options)

    def sliced(self):
        return self.total() >= COUNT and max(self.values()) <= 2 * SLICE


async def fill(plane, ns):
    api = plane.api(ConfigMap, ns)
    await many(COUNT, lambda n: api.create(config(ns, f"c{n:02}", {"tier": "web", "app": f"a{n}"})))


async def test_a_relist_is_delivered_in_slices_and_is_read_whole_or_not_at_all(plane, relay, ns):
    work, made, sizes = Work(), [], set()

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns)
        index = cache.index(work.of(lambda _: ["all"]))
        made.append(cache)

        @mgr.reconciler(cache)
        async def read(_):
            sizes.add(await index.count("all"))

    async with run(plane, setup, via=relay) as running:
        await running.settle()
        with relay.hold(watch=True):
            await fill(plane, ns)
            relay.expire()
            relay.disconnect()
        while COUNT not in sizes:
            sizes.add(len(await made[0].list()))
            await asyncio.sleep(0)
        await running.settle()
    assert work.sliced()
    assert sizes <= {0, COUNT}


async def test_a_mount_takes_keys_and_an_index_from_a_full_cache_in_slices(plane, ns):
    keys, terms, counts = Work(), Work(), {}
    await fill(plane, ns)

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns)

        def late(child):
            index = cache.index(terms.of(lambda _: ["all"]))

            @child.controller(cache.keys(keys.of(lambda obj: [obj.key.name])))
            async def count(name):
                counts[name] = await index.count("all")

        @mgr.controller(wv.Keys.of("once"))
        async def mount(_):
            await cache.get("c00")
            await mgr.mount("late", late)

    async with run(plane, setup) as running:
        await running.settle()
    assert keys.sliced()
    assert terms.sliced()
    assert list(counts.values()) == [COUNT] * COUNT


async def test_a_fan_out_and_a_tables_reset_reach_every_key_in_slices(plane, monkeypatch):
    work, tables, seen = Work(), [], {}
    monkeypatch.setattr(Engine, "_wake", work.of(Engine._wake))

    def setup(mgr):
        keys, shared = mgr.table("keys", initial={}), mgr.table("shared", initial={"value": 0})
        tables.extend((keys, shared))

        @mgr.controller(keys.keys())
        async def read(key):
            seen[key] = (await keys.get(key), await shared.get("value"))

    async with run(plane, setup) as running:
        await running.settle()
        keys, shared = tables
        keys.reset(dict.fromkeys(range(COUNT + 1), "old"))
        keys.remove(COUNT)  # ahead of the news that it came
        keys.put(COUNT - 1, "new")
        await running.settle()
        assert work.sliced()
        work.clear()
        for value in (1, 2):
            shared.put("value", value)
        await running.settle()
        assert work.sliced()
    assert seen == dict.fromkeys(range(COUNT), ("old", 2)) | {COUNT - 1: ("new", 2)}


@pytest.mark.parametrize("selector", ["app=a{}", "tier=web,app in (a{0},b{0})", "tier,app=a{},stage!=test"])
async def test_a_change_and_a_list_cost_by_what_they_match(plane, ns, monkeypatch, selector):
    work, found, api = Work(), {}, plane.api(ConfigMap, ns)
    await fill(plane, ns)

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns)

        @mgr.controller(wv.Keys.of(*range(COUNT)))
        async def select(number):
            found[number] = [each.key.name for each in await cache.list(labels=selector.format(number))]

    async with run(plane, setup) as running:
        await running.settle()
        assert found == {n: [f"c{n:02}"] for n in range(COUNT)}
        found.clear()
        monkeypatch.setattr(selectors, "matches", work.of(selectors.matches))
        await api.patch(await api.get("c30"), {"metadata": {"labels": {"app": "a40"}}})
        await testing.until(lambda: len(found) == 2)
        await running.settle()
    assert found == {30: [], 40: ["c30", "c40"]}
    assert work.total() < 10
