"""Two things cannot be sliced: the walk through one large object, and a pass of the cycle collector."""

import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import windvane as wv
from tests.runtime.support import config, many, run
from windvane._base import collector, slices
from windvane._cache import listing
from windvane._model import grafting
from windvane.kinds.core_v1 import ConfigMap
from windvane.kinds.meta_v1 import LabelSelector


@pytest.mark.parametrize(("size", "on_the_loop"), [(10, True), (3000, False)])
async def test_a_large_write_is_worked_out_in_a_thread_of_the_runtimes_own(plane, ns, monkeypatch, size, on_the_loop):
    walkers, walk, done = [], grafting._Graft.to, threading.Event()
    api, data = plane.api(ConfigMap, ns), {f"k{n}": "v" for n in range(size)}

    def setup(mgr):
        @mgr.mutate(ConfigMap, "/mark", object_selector=LabelSelector(match_labels={"mark": ns}))
        async def mark(review):
            return wv.replace(review.object, data={**review.object.data, "mark": "set"})

    async with run(plane, setup):
        monkeypatch.setattr(grafting._Graft, "to", lambda *args: walkers.append(threading.get_ident()) or walk(*args))
        (loop := asyncio.get_running_loop()).set_default_executor(ThreadPoolExecutor(1))
        busy = loop.run_in_executor(None, done.wait)
        try:
            made = await api.create(ConfigMap(metadata=wv.Meta(name="a", labels={"mark": ns}), data=data))
            edited = await api.patch(made, wv.replace(made, data=dict.fromkeys(data, "w")))
            applied = await api.apply(ConfigMap(metadata=wv.Meta(name="b"), data=data))
        finally:
            done.set()
            await busy
    assert (edited.data, applied.data) == (dict.fromkeys(data, "w") | {"mark": "set"}, data)
    assert {each == threading.get_ident() for each in walkers} == {on_the_loop}


async def test_the_cycle_collector_walks_one_object_for_each_key(plane, ns, monkeypatch):
    monkeypatch.setattr(listing, "_SCANNED", 0)
    api, count, made = plane.api(ConfigMap, ns), 100, []

    def setup(mgr):
        made.append(maps := mgr.cache(ConfigMap, namespace=ns))
        made.append(maps.index(lambda _: ["all"]))

        @mgr.reconciler(maps)
        async def read(obj):
            await maps.get(f"{obj.key.name}-child")
            await maps.get("shared")
            await maps.list(labels="tier=none")

    def is_of_a_key(each):
        if type(each) is wv.Key:
            return each.namespace == ns
        return type(each) is tuple and any(type(part) is wv.Key and part.namespace == ns for part in each)

    await many(count, lambda n: api.create(config(ns, f"c{n}", {"tier": "web"})))
    async with run(plane, setup) as running:
        await running.settle()
        gc.collect()
        walked = sum(map(is_of_a_key, gc.get_objects()))
    assert count <= walked < 1.5 * count


@pytest.mark.parametrize("ends", ["_QUIET", "_LONGEST"])
async def test_a_full_pass_waits_for_sliced_work_but_not_for_ever(monkeypatch, ends):
    postpone, usual = collector.Postponement(), gc.get_threshold()
    monkeypatch.setattr(collector, "_QUIET", 3600)
    await slices.Slice().pause()
    try:
        postpone("stop", {"generation": 1})
        assert gc.get_threshold()[2] > usual[2] or sys.version_info >= (3, 14)  # whose passes are incremental
        monkeypatch.setattr(collector, ends, 0)
        postpone("stop", {"generation": 1})
        assert gc.get_threshold() == usual
    finally:
        gc.set_threshold(*usual)


def test_importing_windvane_loads_no_server_and_no_optional_library():
    slow = {"http.server", "email", "socketserver", "aiohttp", "prometheus_client", "yaml", "python_socks"}
    slow |= {"tempfile", "difflib"}
    code = "import gc, sys, windvane; assert gc.isenabled(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert slow & set(loaded) == set()
