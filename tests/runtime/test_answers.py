"""Answers and objects that are garbled, huge or nested beyond reason."""

import json
import tracemalloc
from typing import Any

import pytest

import windvane as wv
from tests.runtime.support import config, lists, many, run, schemaless, warnings
from windvane import testing
from windvane.kinds.core_v1 import ConfigMap, Secret, ServiceAccount

DEEP = wv.Kind("deep.example.com/v1", "Deep", "deeps")


class Item(wv.Model):
    name: str


class SlimSpec(wv.Model):
    items: tuple[Item, ...] = ()


class Slim(wv.Resource):
    KIND = DEEP
    spec: SlimSpec


class Whole(wv.Resource):
    KIND = DEEP
    spec: dict[str, Any]


async def create_nested(plane, ns, name, depth):
    """The whole object has this depth. The answer is left unread, as the standard library's JSON recurses too."""
    spec = {"items": [{"name": "a"}], "text": '"]}\\', "deep": "HERE"}
    document = json.dumps({"apiVersion": DEEP.api_version, "kind": DEEP.name, "metadata": {"name": name}, "spec": spec})
    body = document.replace('"HERE"', "[" * (depth - 2) + "]" * (depth - 2)).encode()
    transport = plane.api(Slim)._handle.cluster.transport
    await transport.request("POST", f"/apis/{DEEP.api_version}/namespaces/{ns}/deeps", body=body)


@pytest.mark.parametrize("depth", [201, 900, 9000])
async def test_an_object_nested_beyond_the_limit_is_set_aside_and_holds_up_no_other(plane, relay, ns, caplog, depth):
    await plane.apply(schemaless(DEEP))
    seen, handles = {Slim: set(), Whole: set()}, {}

    def setup(mgr):
        for model in seen:
            handles[model] = mgr.cache(model, "patch", namespace=ns)

            @mgr.reconciler(handles[model], name=model.__name__)
            async def note(obj):
                seen[type(obj)].add(obj.key.name)

    await create_nested(plane, ns, "listed", depth)
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        await create_nested(plane, ns, "watched", depth)
        await create_nested(plane, ns, "within", 200)
        await running.settle()
        assert seen == {Slim: {"listed", "watched", "within"}, Whole: {"within"}}
        for read in (handles[Whole].get("watched"), handles[Whole].live.list()):
            with pytest.raises(wv.Terminal, match="nested deeper than the limit of 200 levels"):
                await read
        slim = await handles[Slim].patch(await handles[Slim].get("listed"), {"metadata": {"labels": {"a": "b"}}})
        with pytest.raises(wv.Terminal, match="nested deeper"):  # this edit needs the whole object
            await handles[Slim].patch(slim, wv.replace(slim, spec=SlimSpec(items=(Item(name="b"),))))
        whole = await handles[Whole].get("within")
        edited = await handles[Whole].patch(whole, wv.replace(whole, spec=whole.spec | {"items": [{"name": "b"}]}))
        assert edited.spec["deep"] == whole.spec["deep"]
    assert len(list(lists(relay, "/deeps"))) == 3  # one for each cache, and the live one
    assert not any(each.exc_info for each in warnings(caplog))


async def test_a_model_whose_own_check_crashes_on_one_object_holds_up_no_other(plane, ns, configs, caplog):
    class Picky(wv.Resource):
        KIND = ConfigMap.KIND
        data: dict[str, str] = wv.field(default_factory=dict)

        def __post_init__(self):
            self.data["needed"]

    ran = []

    def setup(mgr):
        @mgr.reconciler(mgr.cache(Picky, namespace=ns))
        async def note(obj):
            ran.append(obj.key.name)

    await configs.create(config(ns, "bad"))
    await configs.create(config(ns, "good", needed="x"))
    async with run(plane, setup):
        await testing.until(lambda: ran == ["good"])
    assert f"{ns}/bad cannot be read: KeyError" in caplog.text


@pytest.mark.parametrize("body", ["<html>Maintenance</html>", "{}", "[" * 100_000], ids=["page", "empty", "deep"])
async def test_an_answer_that_is_no_object_is_a_fault_to_retry(plane, relay, ns, configs, body):
    made = []

    def setup(mgr):
        made.append(mgr.api(ConfigMap, "get", "list", "create", "apply", "update", "delete", "x:create", namespace=ns))

    stored = await configs.create(config(ns, "a"))
    async with run(plane, setup, via=relay):
        (api,) = made
        relay.refuse(200, body=body)
        for call in (
            *(api.get("a"), api.list(), api.served(), api.create(config(ns, "b")), api.apply(stored)),
            *(api.patch(stored, {"data": {"k": "v"}}), api.delete(stored), api.post("a", "x", {})),
        ):
            with pytest.raises(wv.ApiError, match="the answer is not a"):
                await call


async def test_a_gateways_reason_is_kept_whatever_else_its_answer_holds(plane, relay, ns):
    made = []
    async with run(plane, lambda mgr: made.append(mgr.api(ConfigMap, "get", namespace=ns)), via=relay):
        refusal = {"status": 403, "kind": 1, "message": "the VPN login has expired"}
        with relay.refuse(403, body=refusal), pytest.raises(wv.ApiError, match="the VPN login has expired"):
            await made[0].get("a")
        with relay.refuse(404, body={"kind": "Status", "message": None}):
            assert await made[0].get("a") is None


async def test_a_leader_outlives_an_answer_that_is_nested_too_deep(plane, relay, ns):
    async with run(
        plane, lambda mgr: mgr.elect("l", namespace=ns, duration=900, renew_deadline=600, retry=0.05), via=relay
    ) as running:
        await running.until(lambda: running.metrics()["leader_election_master_status"])
        fault = relay.refuse(200, body='{"a":' + "[" * 1_000_000, path="/leases", times=2)
        await running.until(lambda: fault.hits == 2)
        relay.requests.clear()
        await running.until(lambda: any(each.method == "PUT" and each.status == 200 for each in relay.requests))


async def test_large_objects_are_listed_in_pages_that_bound_the_peak(plane, ns, monkeypatch):
    monkeypatch.setattr("windvane._client.watch._PAGE_BYTES", 1 << 20)
    secrets, blob = plane.api(Secret, ns), {"blob": b"x" * 60 * 1024}
    await many(70, lambda n: secrets.create(Secret(metadata=wv.Meta(name=f"s{n}"), data=blob)), at_once=2)
    made = []

    def setup(mgr):
        @mgr.startup
        async def measure():
            tracemalloc.start()

        made.append(mgr.cache(Secret, namespace=ns, trim=lambda secret: wv.replace(secret, data={})))

    try:
        async with run(plane, setup):
            assert len(await made[0].list()) == 70
            kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        await plane.request("DELETE", f"/api/v1/namespaces/{ns}/secrets")
    assert kept < 2 << 20  # of 5.5 MiB on the wire, which one page would hold twice over
    assert peak < 5 << 20


@pytest.mark.parametrize("event", [{"type": "ERROR", "object": {"kind": "Status", "code": 500}}, None])
async def test_a_watch_that_cannot_get_past_one_version_lists_again(plane, relay, ns, configs, event):
    made = []
    async with run(plane, lambda mgr: made.append(mgr.cache(ConfigMap, namespace=ns)), via=relay) as running:
        await running.settle()
        version = int((await configs.create(config(ns, "a"))).metadata.resource_version)
        await testing.until(lambda: made[0].get("a"))
        body = json.dumps(event) + "\n" if event else ""
        stuck = relay.refuse(
            200, body=body, watch=True, where=lambda each: int(each.query["resourceVersion"]) <= version
        )
        with relay.hold(watch=True):
            await configs.create(config(ns, "b"))
            relay.disconnect()
        await testing.until(lambda: made[0].get("b"))
    assert stuck.hits >= 3


async def test_a_list_that_keeps_outlasting_its_token_takes_fewer_pages(plane, relay, ns, configs):
    await many(5, lambda n: configs.create(config(ns, f"c{n}")))
    relay.refuse(410, where=lambda request: "continue" in request.query)
    made = []
    async with run(plane, lambda mgr: made.append(mgr.cache(ConfigMap, namespace=ns, page_size=2)), via=relay):
        await testing.until(lambda: len(lists(relay, "/configmaps")) >= 3)
        assert [each.query["limit"] for each in lists(relay, "/configmaps")] == ["2", "4", "8"]
        assert len(await made[0].list()) == 5


async def test_a_page_that_comes_again_ends_the_list(plane, relay, ns):
    made = []
    relay.refuse(200, body={"metadata": {"continue": "same"}, "items": []}, times=5)
    async with run(plane, lambda mgr: made.append(mgr.api(ConfigMap, "list", namespace=ns)), via=relay):
        with pytest.raises(wv.ApiError, match="the same page again"):
            await made[0].list()


async def test_an_outage_is_one_line_however_many_caches_meet_it(plane, relay, ns, caplog):
    def setup(mgr):
        for model in (ConfigMap, Secret, ServiceAccount):
            mgr.cache(model, namespace=ns)

    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(retry_cap=0.1, stale=0.01)) as running:
        for outages in (1, 2):
            await running.settle()
            await running.until(lambda: running.metrics()["windvane_cache_unhealthy"] == 0)
            with relay.partition():
                await running.until(lambda: running.metrics()["windvane_cache_unhealthy"] == 3)
            assert [each.exc_info or None for each in warnings(caplog)] == [None] * outages


async def test_a_refused_cache_is_one_line_however_many_keys_read_it(plane, relay, ns, caplog):
    def setup(mgr):
        secrets = mgr.cache(Secret, namespace=ns)

        @mgr.controller(wv.Keys.of(*"abc"))
        async def read(key):
            await secrets.get(key)

    relay.refuse(403, path="/secrets")
    async with run(plane, setup, via=relay) as running:
        await running.until(lambda: running.metrics()["controller_runtime_reconcile_errors_total"] >= 3)
    assert [f"cannot list secrets in {ns}" in each.getMessage() for each in warnings(caplog)] == [True]


@pytest.mark.parametrize("place", ["task", "mount"])
async def test_an_invalid_object_met_outside_a_reconciler_does_not_end_the_process(plane, ns, configs, caplog, place):
    class Needy(wv.Resource):
        KIND = ConfigMap.KIND
        data: dict[str, str]

    found = []

    def setup(mgr):
        api = mgr.api(Needy, "list", namespace=ns)

        async def read():
            found.extend(await api.list())

        async def mount():
            await mgr.mount("child", lambda child: child.startup(read))

        mgr.task()(read if place == "task" else mount)

    bad = await configs.create(config(ns, "a"))
    async with run(plane, setup) as running:
        await running.until(lambda: f"{ns}/a does not fit Needy" in caplog.text)
        await configs.patch(bad, {"data": {"k": "v"}})
        await running.until(lambda: found)
