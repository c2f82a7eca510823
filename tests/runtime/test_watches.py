"""Nothing that the server or the network does ends a watch for good."""

import asyncio
import secrets
from types import SimpleNamespace

import pytest

import windvane as wv
from tests.runtime.support import config, fetch, lists, many, run, schemaless, warnings
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Secret, ServiceAccount

PROBES = ("--health-probe-bind-address", "127.0.0.1:0")


def observer(namespace, model=ConfigMap, **options):
    """An operator that keeps the latest of each object, and a list of those that went."""
    seen = SimpleNamespace(latest={}, gone=[], runs=[])

    def setup(mgr):
        seen.cache = mgr.cache(model, namespace=namespace, **options)
        seen.by_color = seen.cache.index(lambda obj: [obj.metadata.labels.get("color")])

        async def gone(obj):
            seen.gone.append(obj)
            seen.latest.pop(obj.key.name, None)

        @mgr.reconciler(seen.cache, gone=gone)
        async def note(obj):
            seen.runs.append(obj.key.name)
            seen.latest[obj.key.name] = obj

    return setup, seen


async def test_a_silent_connection_is_replaced_without_a_new_list(plane, relay, ns, configs, caplog):
    setup, seen = observer(ns)
    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(watch_idle=1, retry_cap=0.3)) as running:
        await running.settle()
        relay.stall()
        await configs.create(config(ns, "a"))
        await testing.until(lambda: "a" in seen.latest)
        await testing.until(lambda: sum(each.watch for each in relay.requests) >= 3)
    assert len(lists(relay, "/configmaps")) == 1
    assert not warnings(caplog)


@pytest.mark.parametrize("as_event", [False, True])
async def test_what_happened_while_the_version_expired_is_found_by_a_new_list(plane, relay, ns, configs, as_event):
    for name in ("kept", "edited", "deleted", "reborn"):
        await configs.create(config(ns, name, {"color": "red"}, value="old"))
    setup, seen = observer(ns)
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        first, seen.runs[:] = dict(seen.latest), []
        with relay.partition():
            await configs.patch(first["edited"], {"data": {"value": "new"}})
            await configs.delete("deleted")
            await configs.delete("reborn")
            await configs.create(config(ns, "reborn", {"color": "red"}, value="old"))
            relay.expire(event=as_event)
            assert len(await seen.cache.list()) == 4  # never empty or half filled meanwhile
        await testing.until(lambda: len(seen.gone) == 2)
        await running.settle()
        assert sorted(seen.gone, key=lambda each: each.key) == [first["deleted"], first["reborn"]]
        assert seen.latest["edited"].data == {"value": "new"}
        assert seen.latest["reborn"].metadata.uid != first["reborn"].metadata.uid
        assert sorted(seen.runs) == ["edited", "reborn"]
        assert [each.key.name for each in await seen.by_color.get("red")] == ["edited", "kept", "reborn"]
    assert len(lists(relay, "/configmaps")) == 2


async def test_a_namesake_is_a_new_object(plane, ns, configs):
    calls = []

    def setup(mgr):
        async def gone(obj):
            calls.append(("gone", obj.metadata.uid))

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), gone=gone, backoff=(1000, 10**6))
        async def fail(obj):
            calls.append(("run", obj.metadata.uid))
            raise wv.Error("no")

    old = await configs.create(config(ns, "a"))
    async with run(plane, setup) as running:
        await running.settle(allow_failing=True)
        assert running.why("a")["matches"][0]["failures"] > 1
        await configs.delete(old)
        new = await configs.create(config(ns, "a"))
        await testing.until(lambda: ("run", new.metadata.uid) in calls)
        assert calls[-2:] == [("gone", old.metadata.uid), ("run", new.metadata.uid)]
        await testing.until(lambda: running.why("a")["matches"][0]["failures"] == 1)
    assert await configs.delete(old) is False
    assert await configs.get("a") == new


async def test_work_resumes_after_the_server_was_away(caplog):
    async with testing.Plane() as plane:
        setup, seen = observer("default")
        async with run(plane, setup, *PROBES, timeouts=wv.Timeouts(retry_cap=0.3, stale=1)) as running:
            await running.settle()
            await plane.stop()

            async def unready():
                status, body = await fetch(running.addresses["probes"], "/readyz")
                return status == 503 and "no watch for" in body and "configmaps" in body

            await testing.until(unready)
            assert (await fetch(running.addresses["probes"], "/healthz"))[0] == 200
            assert len(warnings(caplog)) == 1
            await plane.start()
            await plane.api(ConfigMap).create(config("default", "after"))
            await testing.until(lambda: "after" in seen.latest)

            async def ready():
                return await fetch(running.addresses["probes"], "/readyz") == (200, "ok")

            await testing.until(ready)
    assert not any(each.exc_info for each in warnings(caplog))


@pytest.mark.parametrize("body", ['{\n"kind": "Status",\n"code": 429\n}', "slow down"])
@pytest.mark.parametrize("watch", [False, True])
async def test_a_refused_list_or_watch_waits_as_long_as_it_is_asked(plane, relay, ns, configs, body, watch):
    await configs.create(config(ns, "a"))
    relay.refuse(429, body=body, headers={"Retry-After": "1"}, path="/configmaps", watch=watch, times=1)
    setup, seen = observer(ns)
    async with run(plane, setup, via=relay):
        await testing.until(lambda: "a" in seen.latest)
    refused, repeated, *_ = (each for each in relay.requests if "/configmaps" in each.path and each.watch == watch)
    assert refused.status == 429
    assert repeated.time - refused.time >= 1


async def test_nothing_runs_until_the_last_page_is_in_and_an_expired_list_starts_over(plane, relay, ns, configs):
    await many(12, lambda index: configs.create(config(ns, f"c{index:02}")))
    setup, seen = observer(ns, page_size=5)
    held = relay.hold(where=lambda request: "continue" in request.query)
    async with run(plane, setup, via=relay) as running:
        await testing.until(lambda: held.hits)
        assert seen.runs == []
        await configs.delete("c00")  # it was on the first page
        relay.expire(where=lambda request: "continue" in request.query, times=1)
        relay.disconnect()
        held.clear()
        await testing.until(lambda: len(seen.latest) == 11)
        await running.settle()
    assert sorted(seen.runs) == [f"c{index:02}" for index in range(1, 12)]
    assert any(each.status == 410 for each in relay.requests)


async def test_an_empty_continue_token_ends_a_list_and_another_answer_is_no_list(plane, relay, ns, configs):
    await configs.create(config(ns, "a"))
    page = await plane.request("GET", f"/api/v1/namespaces/{ns}/configmaps")
    page["metadata"]["continue"] = ""
    relay.refuse(200, body={"kind": "Status"}, path="/configmaps", watch=False, times=1)
    relay.refuse(200, body=page, path="/configmaps", watch=False, times=1)
    setup, seen = observer(ns)
    async with run(plane, setup, via=relay):
        await testing.until(lambda: "a" in seen.latest)
    assert len(lists(relay, "/configmaps")) == 2


async def test_a_very_large_event_is_delivered(plane, ns):
    setup, seen = observer(ns, Secret)
    data = {"blob": secrets.token_bytes(1024 * 1024 - 100)}
    async with run(plane, setup) as running:
        await running.settle()
        await plane.api(Secret).create(Secret(metadata=wv.Meta(namespace=ns, name="big"), data=data))
        await running.settle()
    assert seen.latest["big"].data == data


async def test_many_watches_hold_up_neither_writes_nor_the_lease(plane, ns, configs):
    def setup(mgr):
        mgr.elect("many-watches", namespace=ns)
        caches = [
            mgr.cache(model, namespace=ns, labels={"shard": str(index)})
            for model in (ConfigMap, Secret, ServiceAccount)
            for index in range(50)
        ]
        writer = mgr.api(ConfigMap, "create", namespace=ns)

        @mgr.task()
        async def write():
            for cache in caches:
                await cache.list()
            await writer.create(config(ns, "done"))

    async with run(plane, setup):
        await testing.until(lambda: configs.get("done"))


@pytest.mark.parametrize(("held", "missing"), [("watch", "list"), ("list", "watch")])
async def test_a_missing_permission_is_named_and_its_grant_needs_no_restart(plane, ns, configs, caplog, held, missing):
    def rules(*verbs):
        return [
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": list(verbs)},
        ]

    outcomes = []

    def setup(mgr):
        forbidden = mgr.cache(Secret, namespace=ns)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), backoff=(1000, 1000))
        async def read(_):
            try:
                outcomes.append(await forbidden.list())
            except wv.ApiError as error:
                outcomes.append(error.code)
                raise

    await configs.create(config(ns, "a"))
    account = await plane.service_account(ns, "narrow", rules=rules(held))
    async with run(plane, setup, *PROBES, service_account=account) as running:
        await testing.until(lambda: outcomes == [403])
        status, body = await fetch(running.addresses["probes"], "/readyz")
        assert status == 503
        assert f"cannot {missing} secrets in {ns}" in body
        assert f"cannot {missing} secrets in {ns}" in caplog.text
        await plane.service_account(ns, "narrow", rules=rules("list", "watch"))
        await testing.until(lambda: outcomes == [403, []])
        assert (await fetch(running.addresses["probes"], "/readyz"))[0] == 200


class Late(wv.Resource):
    KIND = wv.Kind("late.example.com/v1", "Late", "lates")


async def test_an_optional_kind_is_watched_each_time_that_it_appears(plane, ns, configs, caplog):
    caplog.set_level("INFO")
    counts = []

    def setup(mgr):
        lates = mgr.cache(Late, optional=True)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def count(_):
            counts.append(len(await lates.list()))

    await configs.create(config(ns, "a"))
    crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{Late.KIND}"
    async with run(plane, setup, *PROBES) as running:
        await running.settle()
        assert counts == [0]
        assert "waiting for the server to serve lates.late.example.com" in caplog.text
        assert (await fetch(running.addresses["probes"], "/readyz"))[0] == 200
        for _ in range(2):
            await plane.apply(schemaless(Late.KIND))
            await plane.api(Late).create(Late(metadata=wv.Meta(namespace=ns, name="x")))
            await testing.until(lambda: counts[-1] == 1)
            await plane.request("DELETE", crd)
            await testing.until(lambda: counts[-1] == 0)

            async def withdrawn():
                crds = await plane.request("GET", crd.rpartition("/")[0])
                return all(each["metadata"]["name"] != str(Late.KIND) for each in crds["items"])

            await testing.until(withdrawn)


async def test_a_required_kind_that_is_not_served_holds_up_only_its_own_controller(plane, relay, ns, configs):
    ran = []

    def setup(mgr):
        @mgr.reconciler(mgr.cache(Secret, namespace=ns))
        async def waiting(obj):
            ran.append(obj.key.name)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def working(obj):
            ran.append(obj.key.name)

    await configs.create(config(ns, "config"))
    await plane.api(Secret).create(Secret(metadata=wv.Meta(namespace=ns, name="secret")))
    unserved = relay.refuse(404, path="/secrets")
    async with run(plane, setup, *PROBES, via=relay) as running:
        await running.settle()
        assert ran == ["config"]
        assert "waiting for the server to serve secrets" in (await fetch(running.addresses["probes"], "/readyz"))[1]
        unserved.clear()
        await testing.until(lambda: ran == ["config", "secret"])


async def test_a_brief_refusal_does_not_empty_an_optional_cache(plane, relay, ns, configs):
    await configs.create(config(ns, "a"))
    setup, seen = observer(ns, optional=True)
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        with relay.refuse(403, path="/configmaps") as refusal:
            relay.disconnect()
            await testing.until(lambda: refusal.hits >= 2)
            with pytest.raises(wv.ApiError, match="cannot watch"):
                await seen.cache.get("a")
        await configs.create(config(ns, "b"))
        await testing.until(lambda: "b" in seen.latest)
    assert seen.gone == []


@pytest.mark.parametrize("clean", [False, True])
async def test_a_watch_cut_inside_an_event_resumes_where_it_was(plane, relay, ns, configs, clean):
    setup, seen = observer(ns)
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        cut = relay.cut(57, clean=clean, watch=True, times=2)
        await asyncio.gather(*(configs.create(config(ns, name)) for name in "abc"))
        await running.settle()
    assert cut.hits == 2
    assert sorted(seen.runs) == ["a", "b", "c"]
    assert len(lists(relay, "/configmaps")) == 1


async def test_an_optional_kind_that_may_be_listed_but_not_watched_stays_empty(plane, relay, ns, configs):
    await configs.create(config(ns, "a"))
    setup, seen = observer(ns, optional=True)
    refusal = relay.refuse(403, path="/configmaps", watch=True)
    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(retry_cap=0.1, stale=0.1)):
        await testing.until(lambda: refusal.hits >= 5)
        assert (await seen.cache.list(), seen.runs, seen.gone) == ([], [], [])
        refusal.clear()
        await testing.until(lambda: seen.runs == ["a"])


async def test_an_optional_kind_that_has_just_appeared_shows_its_first_write(plane, relay, ns):
    made = []
    unserved = relay.refuse(404, path="/configmaps")
    async with run(
        plane,
        lambda mgr: made.append(mgr.cache(ConfigMap, "create", namespace=ns, optional=True)),
        via=relay,
        timeouts=wv.Timeouts(),
    ):
        await testing.until(lambda: unserved.hits >= 3)
        assert await made[0].list() == []
        unserved.clear()
        created = await made[0].create(config(ns, "a"))
        assert await made[0].get("a") == created


async def test_a_cache_whose_versions_are_not_numbers_catches_up_by_a_new_list(plane, relay, ns):
    item = {"metadata": {"namespace": ns, "name": "a", "resourceVersion": "x1"}}
    relay.refuse(200, body={"items": [item], "metadata": {"resourceVersion": "x2"}}, path="/configmaps", watch=False)
    relay.refuse(200, body=b"", path="/configmaps", watch=True)

    def setup(mgr):
        mgr.elect("opaque", namespace=ns)
        observe(mgr)

    observe, seen = observer(ns)
    async with run(plane, setup, via=relay):
        await testing.until(lambda: seen.runs == ["a"])
