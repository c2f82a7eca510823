"""Memory follows what is cached, and not failures, names that have gone or writes."""

import gc
import itertools
import weakref

import pytest

import windvane as wv
from tests.runtime.support import config, many, run
from windvane._cache import barrier
from windvane.kinds.core_v1 import ConfigMap


class Read:
    """Stands for the objects that a run holds."""


@pytest.mark.parametrize("kind", [wv.Terminal, wv.Error, AttributeError])
async def test_failing_keys_do_not_keep_what_their_runs_held(plane, monkeypatch, kind):
    monkeypatch.setattr("windvane._control.engine.log.disabled", True)  # pytest keeps every record
    alive = weakref.WeakSet()

    def setup(mgr):
        @mgr.controller(wv.Keys.of(*range(100)), backoff=(1000, 1000))
        async def fail(_):
            alive.add(held := Read())
            raise kind("no") from LookupError(held)

    async with run(plane, setup) as running:
        with pytest.raises(kind, match="no"):
            await running.settle()
        gc.collect()
        assert len(alive) <= 4


async def test_a_key_that_keeps_failing_waits_for_its_last_success_and_its_last_failure_only(plane):
    names = itertools.count()

    def setup(mgr):
        table = mgr.table("rows", initial={})

        @mgr.controller(wv.Keys.of("key"), backoff=(1000, 1000))
        async def read(_):
            await table.get(name := next(names))
            if name:
                raise wv.Error("no")
            return wv.Requeue(after=0.001)

    async with run(plane, setup) as running:
        await running.until(lambda: running.metrics()["controller_runtime_reconcile_errors_total"])
        await running.settle(allow_failing=True)
        assert next(names) == 4
        assert len(running.why("key")["matches"][0]["waits_for"]) == 2


@pytest.mark.parametrize("narrow", [{"labels": "tenant=t{}"}, {"fields": "metadata.name=t{}"}])
async def test_writes_leave_next_to_nothing_in_the_caches_that_they_miss(plane, ns, monkeypatch, narrow):
    monkeypatch.setattr(barrier, "_MOST_OPEN", 10)
    made, ((option, selector),) = [], narrow.items()

    def setup(mgr):
        made.extend(mgr.cache(ConfigMap, "create", namespace=ns, **{option: selector.format(n)}) for n in range(10))

    async with run(plane, setup) as running:
        await running.settle()
        await many(40, lambda n: made[0].create(config(ns, f"t{n}", {"tenant": f"t{n}"})))
        gc.collect()
        assert sum(isinstance(each, barrier.Barrier) for each in gc.get_objects()) <= 10 * len(made)  # of 400
        assert [[each.key.name for each in await cache.list()] for cache in made] == [[f"t{n}"] for n in range(10)]


async def test_a_controller_that_was_unmounted_is_freed_with_its_keys(plane):
    alive, managers = weakref.WeakSet(), []

    def child(mgr):
        alive.add(held := Read())
        table = mgr.table("rows", initial=dict.fromkeys(range(1000)))

        @mgr.controller(table.keys())
        async def read(key):
            return await table.get((key, held))

    async with run(plane, managers.append) as running:
        await managers[0].mount("child", child)
        await running.settle()
        assert alive
        await managers[0].unmount("child")
        await running.settle()
        await running.until(lambda: gc.collect() >= 0 and not alive, timeout=10)
