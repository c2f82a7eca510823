"""When keys run, in what order, and what becomes of those that fail."""

import asyncio
import json

import pytest

import windvane as wv
from tests.runtime.support import Widget, WidgetStatus, config, run, warnings, widget
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Secret


async def test_a_key_runs_again_for_what_it_read_and_for_nothing_else(plane, ns, configs):
    ran = []

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns)
        by_team = cache.index(lambda obj: [obj.data.get("team")])
        reads = {
            "get": lambda: cache.get("wanted"),
            "list": lambda: cache.list(labels="tier=web"),
            "index": lambda: by_team.get("blue"),
        }

        @mgr.controller(wv.Keys.of(*reads))
        async def read(key):
            ran.append(key)
            await reads[key]()

    async with run(plane, setup) as running:

        async def woken_by(write):
            await running.settle()
            ran.clear()
            await write
            await running.settle()
            return sorted(ran)

        other = config(ns, "other")
        assert await woken_by(configs.create(other)) == []
        assert await woken_by(configs.create(config(ns, "wanted"))) == ["get"]
        assert await woken_by(configs.patch(other, {"metadata": {"labels": {"tier": "web"}}})) == ["list"]
        assert await woken_by(configs.patch(other, {"data": {"team": "blue"}})) == ["index", "list"]
        assert await woken_by(configs.patch(other, {"metadata": {"labels": None}})) == ["index", "list"]
        assert await woken_by(configs.patch(other, {"data": {"team": "red"}})) == ["index"]
        assert await woken_by(configs.delete("other")) == []
        assert await woken_by(configs.delete("wanted")) == ["get"]


async def test_a_change_to_a_field_that_the_model_lacks_wakes_nobody(plane, ns, configs):
    class Bare(wv.Resource):
        KIND = ConfigMap.KIND

    ran, made = [], []

    def setup(mgr):
        made.append(mgr.cache(Bare, namespace=ns))

        @mgr.reconciler(made[0])
        async def note(obj):
            ran.append(obj.key.name)

    stored = await configs.create(config(ns, "a"))
    async with run(plane, setup) as running:
        await running.settle()
        edited = await configs.patch(stored, {"data": {"k": "v"}})
        await running.settle()
        assert (await made[0].get("a")).metadata.resource_version == edited.metadata.resource_version
    assert ran == ["a"]


async def test_success_replaces_what_a_key_waits_for_and_a_departed_key_waits_for_nothing(plane, ns, configs):
    def setup(mgr):
        targets = mgr.cache(Secret, namespace=ns)
        pointers = mgr.cache(ConfigMap, namespace=ns)

        @mgr.controller(pointers.keys())
        async def follow(key):
            if pointer := await pointers.get(key):
                await targets.get(pointer.data["to"])

    pointer = await configs.create(config(ns, "p", to="first"))
    async with run(plane, setup) as running:
        await running.settle()
        await configs.patch(pointer, {"data": {"to": "second"}})
        await running.settle()
        assert running.why("p")["matches"][0]["waits_for"] == [
            f"configmaps in {ns}: {ns}/p",
            f"secrets in {ns}: {ns}/second",
        ]
        await configs.delete(pointer)
        await running.settle()
        assert running.why("p")["matches"][0]["waits_for"] == []


def on_table(rows, function, **options):
    made = {}

    def setup(mgr):
        made["table"] = mgr.table("rows", initial=rows)
        made["controller"] = mgr.controller(made["table"].keys(), name="rows", **options)(function)

    return setup, made


async def test_a_change_during_a_run_brings_one_more_run_and_never_a_second_at_once(plane):
    seen, release = [], asyncio.Event()

    async def slow(key):
        seen.append(await made["table"].get(key))
        await release.wait()

    setup, made = on_table({"a": 0}, slow)
    async with run(plane, setup) as running:
        await testing.until(lambda: seen)
        for value in (1, 2, 3):
            made["table"].put("a", value)
            await asyncio.sleep(0)
        assert seen == [0]
        release.set()
        await running.settle()
    assert seen == [0, 3]


async def test_new_work_goes_ahead_of_a_restart_and_the_backlog_still_drains(plane):
    order = []

    async def work(key):
        order.append(key)
        if len(order) < 400:
            made["table"].put(f"new-{len(order)}", 0)  # as fast as it can be taken
        await asyncio.sleep(0)

    setup, made = on_table(dict.fromkeys(range(50), 0), work, workers=1)
    async with run(plane, setup) as running:
        await running.settle()
    assert order[1] == "new-1"
    assert set(range(50)) <= set(order[:250])


async def test_a_run_that_never_returns_is_cancelled_and_says_where_it_waited(plane, caplog):
    done = []

    async def read_from_the_void():
        await asyncio.Event().wait()

    async def work(key):
        if await made["table"].get(key) == "hang":
            await read_from_the_void()
        done.append(key)

    setup, made = on_table({"stuck": "hang", "fine": ""}, work, timeout=0.2, backoff=(1000, 1000))
    async with run(plane, setup) as running:
        await testing.until(lambda: "timed out after 0.2 s" in caplog.text)
        assert "read_from_the_void" in caplog.text
        assert done == ["fine"]
        assert running.metrics()['controller_runtime_reconcile_timeouts_total{controller="rows"}'] == 1
        made["table"].put("stuck", "corrected")
        await testing.until(lambda: done == ["fine", "stuck"])


async def test_failures_back_off_by_key_and_a_traceback_is_logged_once(plane, caplog):
    async def work(key):
        raise {"bug": KeyError("x"), "hopeless": wv.Terminal("give up"), "stray": asyncio.CancelledError()}[key]

    setup, _ = on_table({"bug": 0, "hopeless": 0, "stray": 0}, work, backoff=(100, 10**6))
    async with run(plane, setup) as running:
        await running.settle(allow_failing=True)
        bug, hopeless, stray = (running.why(key)["matches"][0] for key in ("bug", "hopeless", "stray"))
    assert bug["failures"] == stray["failures"] == 3
    assert 300 < bug["next_run_in"] <= 400
    assert (hopeless["failures"], hopeless["next_run_in"]) == (1, None)
    assert [bool(each.exc_info) for each in warnings(caplog)] == [True, False, False]


async def test_the_echo_of_a_failed_run_does_not_cut_its_back_off_short(plane, ns):
    runs = []

    def setup(mgr):
        widgets = mgr.cache(Widget, "status", namespace=ns)

        @mgr.reconciler(widgets, backoff=(1000, 1000))
        async def fail(obj):
            runs.append(1)
            await widgets.set_status(obj, WidgetStatus(seen=len(runs)))
            raise wv.Error("no")

    async with run(plane, setup) as running:
        await plane.api(Widget).create(widget(ns, "a"))
        await running.settle(allow_failing=True)
    assert len(runs) == 3  # the first, and the two that settling asks for


async def test_an_outage_is_one_line_however_many_keys_meet_it(plane, relay, ns, configs, caplog):
    def setup(mgr):
        writer = mgr.api(ConfigMap, "apply", namespace=ns)

        @mgr.controller(wv.Keys.of(*"abcdef"), backoff=(0.05, 1000))
        async def write(key):
            await writer.apply(config(ns, key))

    outage = relay.partition()
    async with run(plane, setup, via=relay) as running:
        await testing.until(
            lambda: running.metrics()['controller_runtime_reconcile_errors_total{controller="write"}'] > 20
        )
        outage.clear()

        async def written():
            return len(await configs.list()) == 6

        await testing.until(written)
    assert [bool(each.exc_info) for each in warnings(caplog)] == [False]


async def test_the_outcome_is_kept_as_a_condition(plane, ns):
    def setup(mgr):
        widgets = mgr.cache(Widget, namespace=ns)

        @mgr.reconciler(widgets, condition="Ready", backoff=(1000, 1000))
        async def build(obj):
            if obj.spec.size == 1:
                raise wv.Terminal("size 1 is too small")
            if obj.spec.size == 2:
                raise ValueError("password=hunter2")
            await widgets.set_status(obj, wv.replace(obj.status, note="built"))

    widgets = plane.api(Widget, ns)
    async with run(plane, setup) as running:

        async def outcome():
            await running.settle(allow_failing=True)
            status = (await widgets.get("a")).status
            (ready,) = status.conditions
            return ready.status, ready.reason, ready.message, status.observed_generation, status.note

        stored = await widgets.create(widget(ns, "a", 1))
        assert await outcome() == ("False", "Terminal", "size 1 is too small", 1, None)
        await widgets.patch(stored, {"spec": {"size": 2}})
        assert await outcome() == ("False", "Failed", "ValueError: see the operator's log", 2, None)
        await widgets.patch(stored, {"spec": {"size": 3}})
        assert await outcome() == ("True", "Reconciled", "", 3, "built")


async def test_a_table_is_not_read_or_swept_before_it_is_filled(plane, ns, configs):
    seen, made = [], {}

    def setup(mgr):
        cache, table = mgr.cache(ConfigMap, namespace=ns), mgr.table("outside")
        made["table"] = table

        @mgr.controller(cache.keys(lambda obj: [obj.key.name]), table.keys())
        async def converge(name):
            seen.append((name, await cache.get(name) is not None, await table.get(name)))

    await configs.create(config(ns, "both"))
    async with run(plane, setup) as running:
        await running.settle()
        assert seen == []
        assert running.why("both")["waiting"] == {"converge": "waiting for outside"}
        made["table"].reset({"both": 1, "orphan": None})
        await running.settle()
        assert sorted(seen) == [("both", True, 1), ("orphan", False, None)]
        seen.clear()
        made["table"].reset({"both": 1})
        await running.settle()
    assert seen == [("orphan", False, None)]


async def test_requeue_and_enqueue_run_a_key_again(plane):
    runs = []

    async def work(key):
        runs.append(key)
        return wv.Requeue(after=100) if key == "timed" else None

    setup, made = on_table({"timed": 0}, work)
    async with run(plane, setup) as running:
        await running.settle(advance=50)
        assert runs == ["timed"]
        made["controller"].enqueue("by hand")
        await running.settle(advance=100)
    assert runs == ["timed", "by hand", "timed"]


async def test_why_gives_causes_reads_and_writes_but_no_values(plane, ns):
    def setup(mgr):
        copies = mgr.cache(ConfigMap, "apply", namespace=ns)

        @mgr.reconciler(mgr.cache(Secret, namespace=ns))
        async def copy(secret):
            await copies.apply(config(ns, "copy", value=secret.data["password"].decode()))
            if secret.data["password"] == b"swordfish":
                raise ValueError("swordfish")

    secrets = plane.api(Secret, ns)
    secret = await secrets.create(Secret(metadata=wv.Meta(name="s"), data={"password": b"hunter2"}))
    async with run(plane, setup) as running:
        await running.settle()
        await secrets.patch(secret, wv.replace(secret, data={"password": b"swordfish"}))
        await running.settle(allow_failing=True)
        answer = running.why(f"{ns}/s")
    first, echo, changed, *_ = reversed(answer["matches"][0]["runs"])
    assert (first["causes"], first["writes"]) == (["start"], [f"apply configmaps {ns}/copy"])
    assert first["reads"] == [f"configmaps in {ns}: {ns}/copy"]
    assert (echo["causes"], echo["skipped"]) == ([f"own write: added configmaps in {ns}: {ns}/copy"], first["writes"])
    assert changed["causes"] == [f"changed secrets in {ns}: {ns}/s at data.password"]
    assert changed["error"].startswith("ValueError at ")
    assert not any(value in json.dumps(answer) for value in ("hunter2", "swordfish", "aHVudGVy", "c3dvcmRm"))


async def test_a_reconciler_that_returns_something_else_is_told_so(plane):
    async def work(key):
        return 30

    async with run(plane, on_table({"a": 0}, work)[0]) as running:
        with pytest.raises(wv.Terminal, match="returns None or Requeue"):
            await running.settle()
