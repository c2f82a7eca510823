"""Orders of events in which a read could go back, or a key be left resting on old news."""

import asyncio
import json
import math
import time

import pytest

import windvane as wv
from tests.runtime.support import Widget, config, lists, run, widget
from windvane import testing
from windvane._cache.barrier import Barrier, Barriers, RecentWrites
from windvane._cache.store import Store
from windvane.kinds.core_v1 import ConfigMap, Pod


async def test_a_list_that_waits_for_one_write_does_not_show_what_another_deleted(plane, relay, ns, configs):
    made = []

    def setup(mgr):
        made.append(mgr.cache(ConfigMap, "create", "delete", namespace=ns))

    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(retry_cap=0.1, own_write=60)) as running:
        await running.settle()
        (cache,) = made
        held = relay.hold(watch=True)
        await configs.create(config(ns, "deleted"))
        await cache.create(config(ns, "kept"))
        stored = (await plane.request("GET", f"/api/v1/namespaces/{ns}/configmaps"))["items"]
        await cache.delete("deleted")
        read = asyncio.create_task(cache.list())
        # The next watch shows both births and ends. The deletion comes with the one after it.
        births = "".join(json.dumps({"type": "ADDED", "object": each}) + "\n" for each in stored)
        relay.disconnect()
        await testing.until(lambda: held.hits >= 2)
        relay.refuse(200, body=births, watch=True, times=1)
        relay.disconnect()
        held.clear()
        assert [each.key.name for each in await read] == ["kept"]


async def test_reads_that_time_out_during_a_slow_list_do_not_ask_for_another(plane, relay, ns):
    made = []

    def setup(mgr):
        made.append(mgr.cache(ConfigMap, "create", namespace=ns))

    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(own_write=0.2)) as running:
        await testing.until(lambda: running.metrics()["windvane_cache_unhealthy"] == 0)
        with relay.hold(response=True, method="GET", watch=False) as slow:
            relay.expire(event=True, watch=True, times=1)
            await testing.until(lambda: slow.hits and lists(relay, "/configmaps")[-1].status)
            await made[0].create(config(ns, "a"))
            with pytest.raises(wv.ApiError, match="has not seen"):
                await made[0].get("a")
        await testing.until(lambda: running.metrics()["windvane_cache_objects"] == 1)
    assert len(lists(relay, "/configmaps")) == 2


@pytest.mark.parametrize("late", [False, True])
async def test_a_correction_is_not_taken_for_the_echo_of_a_write_that_changed_nothing(plane, relay, ns, configs, late):
    seen = []

    def setup(mgr):
        cache = mgr.cache(ConfigMap, "patch", namespace=ns)

        @mgr.reconciler(cache)
        async def check(obj):
            seen.append(obj.data["value"])
            if obj.data["value"] == "wrong":
                if late:
                    relay.hold(watch=True)
                await configs.patch(obj, {"data": {"value": "right"}})  # its user, at just this moment
                await cache.patch(obj, {"data": {"checked": "yes"}})
                if not late:
                    await cache.get(obj.key)
                raise wv.Terminal("the value is wrong")

    await configs.create(config(ns, "a", value="wrong", checked="yes"))
    async with run(plane, setup, via=relay) as running:
        await testing.until(lambda: running.metrics()["controller_runtime_terminal_reconcile_errors_total"])
        relay.clear()
        await testing.until(lambda: seen == ["wrong", "right"])


async def conditions(plane, ns):
    return [each.reason for obj in await plane.api(Widget, ns).list() if obj.status for each in obj.status.conditions]


@pytest.mark.parametrize("lost", ["apply", "patch", "delete"])
async def test_an_apply_is_not_skipped_after_a_write_with_no_answer(plane, relay, ns, configs, lost):
    made = []

    def setup(mgr):
        made.extend([mgr.cache(ConfigMap, "apply", namespace=ns), mgr.api(ConfigMap, lost, namespace=ns)])

    async with run(plane, setup, via=relay) as running:
        cache, api = made
        stored = await cache.apply(config(ns, "a", value="wanted"))
        await running.settle()
        with relay.hold(watch=True):
            relay.drop_response(where=lambda request: request.method != "GET", times=1)
            other = {"apply": [config(ns, "a", value="other")], "patch": [stored, {"data": None}], "delete": [stored]}
            with pytest.raises(wv.ApiError, match="no answer"):
                await getattr(api, lost)(*other[lost])
            assert await configs.get("a") != stored
            await cache.apply(config(ns, "a", value="wanted"))
            assert (await configs.get("a")).data == {"value": "wanted"}


async def test_a_terminal_outcome_reaches_the_status_despite_an_outage(plane, relay, ns):
    def setup(mgr):
        @mgr.reconciler(mgr.cache(Widget, namespace=ns), condition="Ready")
        async def refuse(_):
            raise wv.Terminal("no")

    relay.refuse(500, path="/status", times=1)
    async with run(plane, setup, via=relay):
        await plane.api(Widget).create(widget(ns, "a"))
        assert await testing.until(lambda: conditions(plane, ns)) == ["Terminal"]


async def test_one_deadline_does_not_interrupt_the_clean_up_of_another_run(plane):
    cancelled, cleaned, both = [], [], asyncio.Event()

    def setup(mgr):
        table = mgr.table("keys", initial={"first": 0})

        @mgr.controller(table.keys(), timeout=1, backoff=(1000, 1000))
        async def hang(key):
            try:
                await asyncio.sleep(0.05)
                table.put("second", 0)
                await asyncio.Event().wait()
            finally:
                cancelled.append(key)
                if len(cancelled) == 2:
                    both.set()
                await both.wait()
                cleaned.append(key)

    async with run(plane, setup) as running:
        await running.until(lambda: running.metrics()["controller_runtime_reconcile_timeouts_total"] == 2)
    assert sorted(cleaned) == ["first", "second"]


async def test_a_lost_lease_stops_every_write_and_no_key_reports_it(plane, relay, ns, configs, caplog):
    caplog.set_level("INFO", "windvane.controller")
    waiting, go = [], asyncio.Event()

    def setup(mgr):
        mgr.elect("lost", namespace=ns, duration=4, renew_deadline=2, retry=0.2)
        api = mgr.api(ConfigMap, "create", namespace=ns)

        @mgr.controller(wv.Keys.of(*"abc"))
        async def write(key):
            waiting.append(key)
            await go.wait()
            await api.create(config(ns, key))

    async with run(plane, setup, via=relay) as running:
        await testing.until(lambda: waiting)
        relay.refuse(500, path="/leases")
        time.sleep(2)  # the deadline passes while the loop is held
        go.set()
        with pytest.raises(wv.Error, match="lost the lease"):
            await running.wait()
    assert await configs.list() == []
    assert not [each for each in caplog.records if each.name == "windvane.controller"]


def test_neither_of_two_deleted_namesakes_may_be_read_when_a_late_watch_shows_it():
    store = Store("configmaps", ConfigMap, None)
    barriers, key = Barriers(store, RecentWrites()), wv.Key("default", "a")
    for uid in ("first", "second"):
        barriers.recent.add(uid, math.inf)
        barriers.add(Barrier(key, absent=uid))
    assert not barriers.blocking(key)
    for version, uid in enumerate(("first", "second"), 1):
        meta = wv.Meta(namespace="default", name="a", uid=uid, resource_version=str(version))
        store.put(key, store.prepare(json.dumps(wv.to_json(ConfigMap(metadata=meta))).encode())[1])
        barriers.saw(key, str(version), uid)
        assert barriers.blocking(key)
    store.remove(key)
    barriers.saw(key, "3", "second")
    assert not barriers.blocking(key)


async def test_a_read_after_a_binding_shows_it(plane, relay, ns):
    made, pod = [], {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    await plane.request("POST", f"/api/v1/namespaces/{ns}/pods", pod)
    async with run(
        plane, lambda mgr: made.append(mgr.cache(Pod, "binding:create", namespace=ns)), via=relay
    ) as running:
        await running.settle()
        relay.delay(0.5, watch=True)
        await made[0].post("p", "binding", {"metadata": {"name": "p"}, "target": {"name": "node-a"}})
        assert (await made[0].get("p")).spec.node_name == "node-a"
