"""A catch-up belongs to the cache, asks for no more than is in doubt, and stands in for every guess about a write."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

import windvane as wv
from tests.runtime.support import config, run
from windvane import pki, testing
from windvane._cache.cache import informer_of
from windvane.kinds import batch_v1, core_v1
from windvane.kinds.core_v1 import ConfigMap, Namespace, Secret
from windvane.kinds.meta_v1 import LabelSelector


@asynccontextmanager
async def cached(plane, relay, model, *verbs, timeouts=None, **scope):
    made = []

    def setup(mgr):
        made.append(mgr.cache(model, *verbs, **scope))

    async with run(plane, setup, via=relay, timeouts=timeouts or wv.Timeouts()) as running:
        await running.settle()
        relay.requests.clear()
        yield made[0]


def asked(relay):
    """The path and the field selector of each list."""
    lists = (each for each in relay.requests if "limit" in each.query and "continue" not in each.query)
    return [(each.path, each.query.get("fieldSelector")) for each in lists]


async def test_reads_share_one_catch_up_which_outlives_them(plane, relay, ns):
    async with cached(plane, relay, ConfigMap, namespace=ns) as cache:
        informer_of(cache).invalidate()
        with relay.hold(watch=False) as held:
            for _ in range(3):
                read = asyncio.create_task(cache.list())
                await asyncio.sleep(0)
                await testing.until(lambda: held.hits)
                read.cancel()
        assert await cache.list() == []
        assert len(asked(relay)) == 1


async def test_a_webhook_does_not_wait_for_a_new_leaders_catch_up(plane, relay, ns):
    def setup(mgr):
        pki.serve_self_signed(mgr, service="guard")
        secrets = mgr.cache(Secret, namespace=ns)
        mgr.elect("guard", namespace=ns)

        @mgr.reconciler(secrets)
        async def wait(_):
            pass

        @mgr.validate(ConfigMap, "/guard", object_selector=LabelSelector(match_labels={"guard": ns}))
        async def guard(_):
            raise wv.Denied(f"{len(await secrets.list())} secrets")

    await plane.api(Secret, ns).create(Secret(metadata=wv.Meta(name="a")))
    catch_up = relay.hold(where=lambda each: "PartialObjectMetadata" in str(each.headers))
    async with run(plane, setup, via=relay) as running:
        await running.until(lambda: catch_up.hits)
        with pytest.raises(wv.ApiError, match="1 secrets"):
            await plane.api(ConfigMap, ns).create(config(ns, "a", {"guard": ns}))
        catch_up.clear()


async def test_a_create_that_a_broken_webhook_refused_causes_no_list(plane, relay, ns):
    hook = {
        "name": "down.example.com",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://127.0.0.1:{testing.free_port()}/"},
        "objectSelector": {"matchLabels": {"down": ns}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    await plane.apply(head | {"metadata": {"name": ns}, "webhooks": [hook]})
    async with cached(plane, relay, ConfigMap, "create") as cache:
        with pytest.raises(wv.ApiError) as refusal:
            await cache.create(config(ns, "a", {"down": ns}))
        assert refusal.value.code == 500
        assert await cache.list(namespace=ns) == []
        assert asked(relay) == []


@pytest.mark.parametrize(("name", "selector"), [("a", "metadata.name=a"), ("", None)])
async def test_a_create_with_no_answer_puts_only_its_name_or_its_namespace_in_doubt(plane, relay, ns, name, selector):
    async with cached(plane, relay, ConfigMap, "create") as cache:
        relay.delay(0.2, watch=True)
        relay.drop_response(method="POST")
        with pytest.raises(wv.ApiError):
            await cache.create(ConfigMap(metadata=wv.Meta(namespace=ns, name=name, generate_name="a")))
        assert len(await cache.list(namespace=ns)) == 1
        assert asked(relay) == [(f"/api/v1/namespaces/{ns}/configmaps", selector)]


async def test_lists_after_failed_creates_are_paced(plane, relay, ns):
    async with cached(plane, relay, ConfigMap, "create", namespace=ns, timeouts=wv.Timeouts(retry_cap=0.3)) as cache:
        relay.refuse(504, method="POST")
        for _ in range(2):
            with pytest.raises(wv.ApiError):
                await cache.create(ConfigMap(metadata=wv.Meta(generate_name="a")))
            await cache.list()
        first, second = (each.time for each in relay.requests if "limit" in each.query)
        assert second - first >= 0.29


@pytest.mark.parametrize(("fields", "names"), [("status.successful=0", ["j"]), ("status.successful!=0", [])])
async def test_the_server_says_whether_a_write_is_inside_a_field_selector(plane, relay, ns, fields, names):
    pod = core_v1.PodSpec(restart_policy="Never", containers=(core_v1.Container(name="c", image="i"),))
    job = batch_v1.Job(metadata=wv.Meta(name="j"), spec=batch_v1.JobSpec(template=core_v1.PodTemplateSpec(spec=pod)))
    async with cached(plane, relay, batch_v1.Job, "create", namespace=ns, fields=fields) as cache:
        relay.delay(0.3, watch=True)
        await cache.create(job)
        assert [each.key.name for each in await cache.list()] == names


async def test_a_namespace_reads_as_terminating_and_then_as_gone(plane, relay, ns):
    path = f"/api/v1/namespaces/{ns}"
    await plane.request("PATCH", path, {"metadata": {"finalizers": ["example.com/a"]}})
    other = await plane.namespace()
    async with cached(plane, relay, Namespace, "delete", "patch") as cache:
        relay.delay(0.2, watch=True)
        for name in (other, ns):
            await cache.delete(name)
            assert (await cache.get(name)).metadata.deletion_timestamp
        await plane.request("PUT", f"{path}/finalize", await plane.request("GET", path) | {"spec": {}})
        await cache.patch(await cache.get(ns), {"metadata": {"finalizers": None}})
        assert await cache.get(ns) is None


async def test_a_write_out_of_the_selector_hides_the_older_state_that_a_late_watch_shows(plane, relay, ns):
    async with cached(plane, relay, ConfigMap, "patch", namespace=ns, labels="in") as cache:
        held = relay.hold(watch=True)
        inside = await plane.api(ConfigMap, ns).create(config(ns, "a", {"in": "yes"}))
        await cache.patch(inside, {"metadata": {"labels": None}})
        assert await cache.get("a") is None
        informer_of(cache).reflector._take(json.dumps({"type": "ADDED", "object": wv.to_json(inside)}).encode())
        read = asyncio.create_task(cache.get("a"))
        await asyncio.sleep(0)
        held.clear()
        assert await read is None


async def test_a_metadata_only_cache_wakes_on_any_new_version(plane, ns):
    seen, api = [], plane.api(ConfigMap, ns)

    def setup(mgr):
        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns, metadata_only=True))
        async def note(obj):
            seen.append(obj.metadata.resource_version)

    old = await api.create(config(ns, "a", value="old"))
    async with run(plane, setup) as running:
        await running.settle()
        new = await api.patch(old, {"data": {"value": "new"}})
        await running.settle()
    assert seen == [old.metadata.resource_version, new.metadata.resource_version]


async def test_a_create_that_a_gateway_refused_causes_no_list(plane, relay, ns):
    async with cached(plane, relay, ConfigMap, "create", namespace=ns) as cache:
        relay.refuse(404, body="no route", method="POST")
        with pytest.raises(wv.ApiError, match="from a gateway"):
            await cache.create(ConfigMap(metadata=wv.Meta(generate_name="a")))
        assert await cache.list() == []
        assert asked(relay) == []


async def test_a_webhooks_catch_up_does_not_wait_for_the_rate_limit(plane, ns, monkeypatch):
    made, queued, opened = [], [], asyncio.Event()

    def setup(mgr):
        mgr.configure(qps=1000)
        made.append(secrets := mgr.cache(Secret, "create", namespace=ns, fields="type=example.com/none"))

        @mgr.validate(ConfigMap, "/guard", object_selector=LabelSelector(match_labels={"guard": ns}))
        async def guard(_):
            raise wv.Denied(f"{len(await secrets.list())} secrets")

    async def wait(_):
        queued.append(True)
        await opened.wait()

    async with run(plane, setup) as running:
        await running.settle()
        await made[0].create(Secret(metadata=wv.Meta(name="outside")))
        monkeypatch.setattr(wv.RateLimiter, "wait", wait)
        read = asyncio.create_task(made[0].list())
        try:
            await testing.until(lambda: queued or read.done())
            with pytest.raises(wv.ApiError, match="0 secrets"):
                await plane.api(ConfigMap, ns).create(config(ns, "a", {"guard": ns}))
        finally:
            opened.set()
        assert await read == []
