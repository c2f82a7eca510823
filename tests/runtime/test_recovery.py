"""A whole operator, back at work by itself after its connections, its version or its server's CA have gone."""

import asyncio
import json
import threading

import windvane as wv
from tests.runtime.support import config, fetch, lists, run, warnings
from tests.support.connecting import OldAuthority, swap
from windvane import testing
from windvane._base.backoff import backoff
from windvane.kinds.core_v1 import ConfigMap


def copier(ns):
    def setup(mgr):
        copies = mgr.cache(ConfigMap, "apply", namespace=ns, labels="role=copy")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns, labels="role=original"))
        async def copy(obj):
            await copies.apply(config(ns, f"{obj.key.name}-copy", {"role": "copy"}, **obj.data), owner=obj)

    return setup


def original(ns, name):
    return config(ns, name, {"role": "original"}, value=name)


def watches(relay):
    return [each.query for each in relay.requests if each.watch]


async def test_a_write_on_a_dead_pooled_connection_times_out_and_is_made_again(plane, relay, ns, configs):
    made = []

    def setup(mgr):
        api = mgr.api(ConfigMap, "get", "apply", namespace=ns)
        made.extend([api, mgr.table("wanted", initial={})])

        @mgr.controller(made[1].keys())
        async def write(name):
            await api.apply(config(ns, name))

    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(request=1.5)) as running:
        api, wanted = made
        await asyncio.gather(*(api.get("a") for _ in range(4)))
        relay.stall()
        wanted.put("a", None)
        await testing.until(lambda: configs.get("a"))
        assert "no complete answer within" in running.why("a")["matches"][0]["runs"][-1]["error"]


async def test_a_watch_asks_for_bookmarks_and_resumes_from_them(plane, relay, ns):
    later = (await plane.request("GET", "/api/v1/namespaces"))["metadata"]["resourceVersion"]
    bookmark = {"type": "BOOKMARK", "object": {"kind": "ConfigMap", "metadata": {"resourceVersion": later}}}
    relay.refuse(200, body={"items": [], "metadata": {"resourceVersion": "1"}}, watch=False, times=1)
    relay.refuse(200, body=json.dumps(bookmark) + "\n", watch=True, times=1)
    async with run(plane, lambda mgr: mgr.cache(ConfigMap, namespace=ns), via=relay):
        await testing.until(lambda: len(watches(relay)) >= 2)
    asked = [(each["resourceVersion"], each["allowWatchBookmarks"]) for each in watches(relay)[:2]]
    assert asked == [("1", "true"), (later, "true")]


async def test_a_child_deleted_in_a_gap_is_made_again_and_the_expired_version_is_not_retried(plane, relay, ns, configs):
    await configs.create(original(ns, "a"))
    async with run(plane, copier(ns), via=relay) as running:
        await running.settle()
        with relay.partition():
            await configs.delete("a-copy")
            relay.requests.clear()
            relay.expire(where=lambda request: request.query.get("labelSelector") == "role=copy")
        await testing.until(lambda: configs.get("a-copy"))
        await running.settle()
    of_copies = [each for each in relay.requests if each.watch and each.query["labelSelector"] == "role=copy"]
    assert [each.status for each in of_copies[:2]] == [410, 200]
    assert int(of_copies[1].query["resourceVersion"]) > int(of_copies[0].query["resourceVersion"])
    assert len(lists(relay, "/configmaps")) >= 1


async def test_a_server_that_restarts_under_a_new_ca_is_trusted_once_the_file_is_replaced(tmp_path, caplog):
    old, new, file, name = OldAuthority("old"), OldAuthority("new"), tmp_path / "ca.crt", "kubernetes.test"
    old.serving(tmp_path, name)
    swap(file, old.cert)
    pair = tmp_path / "serving.pem"
    async with testing.Plane(flags=[f"--tls-sni-cert-key={pair},{pair}:{name}"]) as plane:
        connection = wv.Connection(plane.admin.server, ca_file=file, server_name=name, token=plane.admin.token)

        def setup(mgr):
            @mgr.task()
            async def connect():
                await mgr.mount("copier", copier("default"), cluster=connection)

        configs = plane.api(ConfigMap, "default")
        async with run(plane, setup):
            await configs.create(original("default", "before"))
            await testing.until(lambda: configs.get("before-copy"))
            await plane.stop()
            new.serving(tmp_path, name)
            await plane.start()
            await configs.create(original("default", "after"))
            caplog.set_level("DEBUG", "windvane.cache")
            await testing.until(lambda: "certificate" in caplog.text)
            assert await configs.get("after-copy") is None
            swap(file, new.cert)
            await testing.until(lambda: configs.get("after-copy"))
    assert not any(each.exc_info for each in warnings(caplog))


async def test_a_stuck_loop_is_named_and_fails_liveness_and_the_same_call_in_a_thread_does_not(plane, caplog):
    release, made = threading.Event(), []

    def setup(mgr):
        made.append(mgr.table("calls", initial={}))

        @mgr.controller(made[0].keys())
        async def call_the_cloud(key):
            if key == "threaded":
                await asyncio.to_thread(release.wait, 120)
            else:
                release.wait(120)

    async def failing():
        status, body = await fetch(running.addresses["probes"], "/healthz")
        return status == 503 and "call-the-cloud reconciles direct" in body and body

    def probe():
        try:
            return asyncio.run(testing.until(failing))
        finally:
            release.set()

    timeouts = wv.Timeouts(blocked=0.1, stuck=0.3)
    async with run(plane, setup, "--health-probe-bind-address=127.0.0.1:0", timeouts=timeouts) as running:

        async def live():
            return (await fetch(running.addresses["probes"], "/healthz"))[0] == 200

        made[0].put("threaded", None)
        await running.until(lambda: running.metrics()["controller_runtime_active_workers"] == 1)
        await testing.until(live)
        probing = asyncio.get_running_loop().run_in_executor(None, probe)
        made[0].put("direct", None)
        assert f"call_the_cloud ({__file__}:" in await probing
        await testing.until(live)
    (said,) = (each.getMessage() for each in warnings(caplog) if "reconciles direct" in each.getMessage())
    assert f"{__file__}:" in said
    assert "asyncio.to_thread" in said


def test_back_off_doubles_up_to_its_cap_and_is_spread_out():
    for failures, longest in ((1, 0.1), (4, 0.8), (9, 15), (10**6, 15)):
        waits = {backoff(failures, 0.1, 15) for _ in range(20)}
        assert len(waits) > 1
        assert all(0.79 * longest <= wait <= longest for wait in waits)
