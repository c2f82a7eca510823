import asyncio

import pytest

import windvane as wv
from tests.runtime.support import config, fetch, run
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Secret

PROBES = ("--health-probe-bind-address", "127.0.0.1:0")


async def test_a_child_is_kept_replaced_and_stopped_as_its_value_changes(plane, relay, ns, configs):
    steps = []

    def child(mgr, color):
        @mgr.startup
        async def live():
            steps.append(f"start {color}")
            yield
            steps.append(f"stop {color}")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns, labels={"color": color}))
        async def note(obj):
            steps.append(obj.key.name)

    def setup(mgr):
        async def leave(_):
            await mgr.unmount("chosen")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), gone=leave)
        async def choose(obj):
            if obj.key.name == "choice":
                await mgr.mount("chosen", child, obj.data["color"])

    await configs.create(config(ns, "ruby", {"color": "red"}))
    await configs.create(config(ns, "sky", {"color": "blue"}))
    choice = await configs.create(config(ns, "choice", color="red"))
    async with run(plane, setup, via=relay) as running:
        for data in ({"unrelated": "1"}, {"color": "blue"}):
            await running.settle()
            await configs.patch(choice, {"data": data})
        await running.settle()
        await configs.delete(choice)
        await running.settle()
        await testing.until(lambda: sum(each.watch and each.open for each in relay.requests) == 1)
    assert steps == ["start red", "ruby", "stop red", "start blue", "sky", "stop blue"]


async def test_a_child_whose_startup_fails_is_tried_again_and_fails_readiness_meanwhile(plane):
    trouble, started = ["the cloud is down"], []

    def child(mgr):
        @mgr.startup
        async def connect():
            if trouble:
                raise wv.Error(trouble[0])
            started.append(1)

    def setup(mgr):
        @mgr.task()
        async def start():
            await mgr.mount("cloud", child)

    async with run(plane, setup, *PROBES) as running:

        async def readiness():
            return (await fetch(running.addresses["probes"], "/readyz"))[1]

        async def says(text):
            return text in await readiness()

        await testing.until(lambda: says("mount cloud failed: the cloud is down"))
        trouble.clear()
        await testing.until(lambda: started)
        assert await readiness() == "ok"


async def test_a_child_at_home_may_use_only_what_the_root_declared(plane):
    made = []
    async with run(plane, lambda mgr: made.append(mgr)):
        with pytest.raises(wv.Error, match="mount spy needs to list secrets"):
            await made[0].mount("spy", lambda child: child.cache(Secret))
        with pytest.raises(wv.Error, match="belongs to the whole process"):
            await made[0].mount("rival", lambda child: child.elect("other"))
        with pytest.raises(wv.Error, match="belongs in setup"):
            made[0].cache(Secret)


async def test_a_child_on_another_cluster_has_its_own_rights_and_never_fails_readiness(plane, relay, ns):
    made, copied = [], []
    await plane.api(Secret).create(Secret(metadata=wv.Meta(namespace=ns, name="far")))

    def child(mgr):
        @mgr.reconciler(mgr.cache(Secret, namespace=ns))
        async def copy(secret):
            copied.append(secret.key.name)

    async with run(plane, lambda mgr: made.append(mgr), *PROBES) as running:
        with relay.partition():
            await made[0].mount("remote", child, cluster=relay.connection)
            await running.settle()
            assert await fetch(running.addresses["probes"], "/readyz") == (200, "ok")
        await testing.until(lambda: copied == ["far"])


async def test_a_replacement_starts_even_if_the_caller_is_cancelled_while_the_old_child_drains(plane):
    made, entered, finish = [], [], asyncio.Event()

    def child(mgr, value):
        @mgr.controller(wv.Keys.of(value))
        async def work(key):
            entered.append(key)
            await finish.wait()

    async with run(plane, lambda mgr: made.append(mgr)):
        await made[0].mount("child", child, "old")
        await testing.until(lambda: entered)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(made[0].mount("child", child, "new"), 0.05)
        assert entered == ["old"]
        finish.set()
        await testing.until(lambda: entered == ["old", "new"])


async def test_a_child_that_waits_to_be_tried_again_does_not_start_during_a_stop(plane):
    made, attempts, entered = [], [], asyncio.Event()

    def child(mgr):
        @mgr.startup
        async def connect():
            attempts.append(1)
            raise wv.Error("not yet")

    def setup(mgr):
        made.append(mgr)

        @mgr.controller(wv.Keys.of("slow"))
        async def keep_the_drain_open(_):
            await mgr.mount("child", child)
            await testing.until(lambda: attempts)
            entered.set()
            await testing.until(lambda: len(attempts) > 3 or mgr._draft.work.mounts.current["child"].task.done())

    async with run(plane, setup) as running:
        await entered.wait()
        stopped_at = len(attempts)
        made[0].stop("asked to")
        await running.wait()
    assert len(attempts) == stopped_at


async def test_permit_mount_gives_the_rights_of_a_child_and_runs_none_of_it(plane, ns):
    listed = []

    def child(mgr, namespace):
        secrets = mgr.cache(Secret, namespace=namespace)

        @mgr.singleton()
        async def read():
            listed.append((namespace, await secrets.list()))

    def setup(mgr):
        mgr.permit_mount(child, None)

        @mgr.startup
        async def start():
            await mgr.mount("reader", child, ns)

    async with run(plane, setup) as running:
        await running.settle()
    assert listed == [(ns, [])]
