"""What a change costs on its way from the wire to a run, and that no shortcut shows in a reconciler."""

import asyncio
import contextvars
import json

import pytest

import windvane as wv
from tests.runtime.support import config, many, run
from tests.support.connecting import connect
from windvane import testing
from windvane._cache.cache import informer_of
from windvane._cache.store import ObjectChange
from windvane._client import watch
from windvane._client.scope import Scope
from windvane._control import queue
from windvane.kinds.core_v1 import ConfigMap


async def test_a_backlog_holds_no_old_objects_and_still_says_what_changed(plane, ns, monkeypatch):
    monkeypatch.setattr(queue, "_SHORT", 2)
    api, gate, made = plane.api(ConfigMap, ns), asyncio.Event(), []
    configs = await many(12, lambda n: api.create(config(ns, f"c{n}", text="old")))

    def setup(mgr):
        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), workers=1)
        async def wait(_):
            await gate.wait()

        made.append(wait._engine)

    gate.set()
    async with run(plane, setup) as running:
        await running.settle()
        gate.clear()
        for each in configs:
            await api.patch(each, wv.replace(each, data={"text": "new"}))
        await running.until(lambda: len(made[0].queue) == 11)
        changes = [cause for ticket in made[0].queue._urgent.values() for cause in ticket.causes]
        assert all(isinstance(each, ObjectChange) for each in changes)
        assert sum(bool(each.before or each.after) for each in changes) == 2
        gate.set()
        await running.settle()
        assert running.why("c11")["matches"][0]["runs"][0]["causes"][0].endswith("/c11 at data.text")


async def test_an_event_is_decoded_once_for_the_store_and_its_reconciler(plane, ns):
    decoded, seen = [], []

    class Counted(wv.Resource):
        KIND = wv.Kind("v1", "ConfigMap", "configmaps")

        def __post_init__(self):
            decoded.append(self.metadata.name)

    def setup(mgr):
        @mgr.reconciler(mgr.cache(Counted, namespace=ns))
        async def note(obj):
            seen.append(obj.metadata.name)

    async with run(plane, setup) as running:
        await running.settle()
        await plane.api(ConfigMap).create(config(ns, "once"))
        await running.until(lambda: seen)
    assert decoded == seen == ["once"]


@pytest.mark.parametrize("meddler", ["reconciler", "index", "keys"])
async def test_a_reconciler_gets_a_copy_that_nobody_else_has_had(plane, ns, meddler):
    seen, kept = [], []

    def meddle(obj):
        seen.append(obj.metadata.labels.pop("a", None))
        return []

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns)

        async def note(obj):
            meddle(obj)

        mgr.reconciler(cache, name="first")(note)
        if meddler == "index":
            kept.append(cache.index(meddle))
        elif meddler == "keys":
            mgr.controller(cache.keys(meddle), name="second")(note)
        else:
            mgr.reconciler(cache, name="second")(note)

    async with run(plane, setup) as running:
        await running.settle()
        await plane.api(ConfigMap).create(config(ns, "shared", {"a": "b"}))
        await running.settle()
    assert seen == ["b", "b"]


async def test_a_run_that_waited_gets_the_newest_state_and_not_its_event(plane, ns, monkeypatch):
    api, gate, seen, made = plane.api(ConfigMap, ns), asyncio.Event(), [], []

    def setup(mgr):
        made.append(mgr.cache(ConfigMap, namespace=ns))

        @mgr.reconciler(made[0])
        async def note(obj):
            seen.append(obj.data["text"])

    async with run(plane, setup) as running:
        await running.settle()
        informer = informer_of(made[0])
        with monkeypatch.context() as patched:
            patched.setattr(informer, "readable", lambda *_: gate.is_set())
            patched.setattr(informer, "wait", lambda *_: gate.wait())
            created = await api.create(config(ns, "c", text="old"))
            await running.until(lambda: informer.store.entry(created.key))
            await api.patch(created, wv.replace(created, data={"text": "new"}))
            await running.until(lambda: b'"new"' in informer.store.entry(created.key))
            gate.set()
        await running.settle()
    assert seen == ["new"]


async def test_runs_share_neither_a_task_nor_a_context_and_one_that_cancels_itself_fails(plane):
    variable, found, tasks = contextvars.ContextVar("variable", default=None), [], []

    def setup(mgr):
        @mgr.controller(wv.Keys.of(*range(4)), workers=1, backoff=(1000, 1000))
        async def note(key):
            found.append(variable.get())
            variable.set(key)
            tasks.append(asyncio.current_task())
            if key == 1:
                tasks[-1].cancel()

    async with run(plane, setup) as running:
        await running.until(lambda: len(found) == 4)
        runs = [running.why(key)["matches"][0]["runs"] for key in range(4)]
    assert found == [None] * 4 and len(set(tasks)) == 4
    assert [[each["outcome"] for each in own] for own in runs] == [["success"], ["error"], ["success"], ["success"]]


async def test_the_next_page_is_asked_for_while_one_is_read_and_is_given_up_with_the_list(plane, relay, ns):
    await many(6, lambda n: plane.api(ConfigMap).create(config(ns, f"c{n}")))
    async with connect(relay.connection) as transport:
        listed = watch.pages(transport, Scope(ConfigMap.KIND, ns), size=2, metadata_only=False, ahead=True)
        names = [json.loads(bytes(each))["metadata"]["name"] for each in (await anext(listed)).items]
        await testing.until(lambda: len(relay.requests) == 2)
        with relay.hold():
            names += [json.loads(bytes(each))["metadata"]["name"] for each in (await anext(listed)).items]
            (coming,) = [task for task in asyncio.all_tasks() if task.get_name().startswith("list ")]
            await listed.aclose()
            await asyncio.wait([coming])
    assert names == ["c0", "c1", "c2", "c3"] and coming.cancelled()
