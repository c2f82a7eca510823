"""Writes: seen by the next read, skipped when they change nothing, and refused when they were not declared."""

import asyncio
from datetime import UTC, datetime

import pytest

import windvane as wv
from tests.runtime.support import Widget, WidgetStatus, config, lists, run, warnings, widget
from windvane import testing
from windvane.kinds.core_v1 import (
    ConfigMap,
    Container,
    Event,
    Pod,
    PodSpec,
    Service,
    ServiceAccount,
    ServicePort,
    ServiceSpec,
)


def handle(model, *verbs, **options):
    made = []
    return (lambda mgr: made.append(mgr.cache(model, *verbs, **options))), made


def child_maker(ns, runs):
    def setup(mgr):
        children = mgr.cache(ConfigMap, "create", namespace=ns, labels="role=child")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns, labels="role=parent"), backoff=(0.01, 0.01))
        async def ensure(parent):
            if not await children.list():
                meta = wv.Meta(generate_name="child-", labels={"role": "child"})
                await children.create(ConfigMap(metadata=meta), owner=parent)
            runs.append(1)
            return wv.Requeue(after=0) if len(runs) < 3 else None

    return setup


async def test_a_lagging_watch_does_not_make_a_second_child(plane, relay, ns, configs):
    runs = []
    await configs.create(config(ns, "parent", {"role": "parent"}))
    relay.delay(0.4, watch=True)
    async with run(plane, child_maker(ns, runs), via=relay) as running:
        await testing.until(lambda: len(runs) >= 3)
        await running.settle()
    (child,) = await configs.list(labels="role=child")
    assert child.metadata.owner_references == ((await configs.get("parent")).as_owner(),)


async def test_a_create_whose_answer_was_lost_is_not_repeated(plane, relay, ns, configs):
    runs = []
    await configs.create(config(ns, "parent", {"role": "parent"}))
    relay.delay(0.4, watch=True)
    lost = relay.drop_response(method="POST", times=1)
    async with run(plane, child_maker(ns, runs), via=relay):
        await testing.until(lambda: len(runs) >= 3)
    assert lost.hits == 1
    assert len(await configs.list(labels="role=child")) == 1


async def test_each_kind_of_write_shows_in_the_next_read(plane, relay, ns):
    setup, made = handle(ConfigMap, "create", "patch", "delete", namespace=ns, labels="in=yes")
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        (cache,) = made
        relay.delay(0.15, watch=True)
        created = await cache.create(config(ns, "a", {"in": "yes"}))
        assert await cache.get("a") == created
        left = await cache.patch(created, {"metadata": {"labels": {"in": "no"}}})
        assert await cache.list() == []
        outside = await cache.patch(left, {"data": {"k": "v"}})
        assert await cache.get("a") is None
        back = await cache.patch(outside, {"metadata": {"labels": {"in": "yes"}, "finalizers": ["example.com/x"]}})
        assert await cache.list() == [back]
        await cache.delete(back)
        deleting = await cache.get("a")
        assert deleting.metadata.deletion_timestamp is not None
        await cache.patch(deleting, {"metadata": {"finalizers": None}})
        assert await cache.get("a") is None
        await cache.create(config(ns, "b", {"in": "yes"}))
        await cache.delete("b")
        assert await cache.get("b") is None
    assert len(lists(relay, "/configmaps")) == 1


async def test_a_pod_that_is_deleted_gracefully_shows_as_terminating_and_then_as_gone(plane, relay, ns):
    setup, made = handle(Pod, "create", "delete", namespace=ns, fields={"spec.nodeName": "here"})
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        (cache,) = made
        relay.delay(0.15, watch=True)
        for node in ("here", "elsewhere"):
            spec = PodSpec(node_name=node, containers=(Container(name="c", image="i"),))
            await cache.create(Pod(metadata=wv.Meta(name=node), spec=spec))
        assert [pod.key.name for pod in await cache.list()] == ["here"]
        await cache.delete("here")
        assert (await cache.get("here")).metadata.deletion_timestamp is not None
        await cache.delete("here", grace=0)
        assert await cache.get("here") is None


async def test_an_object_that_we_deleted_does_not_come_back_when_a_late_watch_shows_its_birth(
    plane, relay, ns, configs
):
    setup, made = handle(ConfigMap, "delete", namespace=ns)
    async with run(plane, setup, via=relay) as running:
        await running.settle()
        (cache,) = made
        relay.delay(0.3, watch=True)
        await configs.create(config(ns, "a"))
        await asyncio.sleep(0.1)  # spreads the two events out, so that a read can fall between them
        await cache.delete("a")
        await configs.create(config(ns, "marker"))
        while not await cache.get("marker"):
            assert await cache.get("a") is None
            await asyncio.sleep(0.005)


async def test_a_read_that_never_sees_its_write_raises_and_the_cache_lists_again(plane, relay, ns):
    setup, made = handle(ConfigMap, "create", namespace=ns)
    async with run(plane, setup, via=relay, timeouts=wv.Timeouts(own_write=0.3)) as running:
        await running.settle()
        (cache,) = made
        relay.hold(watch=True)
        created = await cache.create(config(ns, "a"))
        with pytest.raises(wv.ApiError, match="has not seen this process's own write"):
            await cache.get("a")
        await testing.until(lambda: len(lists(relay, "/configmaps")) == 2)
        relay.clear()
        await running.settle()
        assert await cache.get("a") == created


async def test_server_defaults_are_not_drift_and_a_dropped_label_goes(plane, ns, configs):
    runs = []

    def setup(mgr):
        services = mgr.cache(Service, "apply", namespace=ns)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), resync=3600)
        async def expose(source):
            runs.append(1)
            meta = wv.Meta(name="web", labels=source.data)
            await services.apply(Service(metadata=meta, spec=ServiceSpec(ports=(ServicePort(port=80),))))

    source = await configs.create(config(ns, "source", keep="1", drop="1"))
    services = plane.api(Service, ns)
    async with run(plane, setup) as running:
        await running.settle()
        for _ in range(10):
            await running.settle(advance=3600)
        assert len(runs) > 10
        assert len(running.writes) == 1
        await services.patch(await services.get("web"), {"metadata": {"labels": {"theirs": "1"}}})
        await configs.patch(source, {"data": {"drop": None}})
        await running.settle()
    assert (await services.get("web")).metadata.labels == {"keep": "1", "theirs": "1"}


async def test_two_appliers_of_one_object_come_to_rest(plane, ns, configs):
    def setup(mgr):
        cache = mgr.cache(ConfigMap, "apply", namespace=ns)
        for name in "ab":

            @mgr.controller(wv.Keys.of(name), name=name)
            async def write(key):
                await cache.apply(config(ns, "both", **{key: "1"}))

    async with run(plane, setup) as running:
        await running.settle()
    assert (await configs.get("both")).data == {"a": "1", "b": "1"}


async def test_a_condition_set_on_every_pass_is_written_once(plane, ns):
    def setup(mgr):
        widgets = mgr.cache(Widget, "status", namespace=ns)

        @mgr.reconciler(widgets, resync=3600)
        async def ready(obj):
            now = datetime.now(UTC)  # with a fraction, so that no two passes agree by luck
            condition = wv.Condition(type="Ready", status="True", reason="Fine", message="", last_transition_time=now)
            await widgets.set_status(
                obj, WidgetStatus(conditions=condition.set_in((obj.status or WidgetStatus()).conditions))
            )

    async with run(plane, setup) as running:
        await plane.api(Widget).create(widget(ns, "a"))
        await running.settle()
        await running.settle(advance=3600)
        assert [each.resource for each in running.writes] == [f"{Widget.KIND}/status"]


async def test_a_key_that_keeps_waking_itself_is_reported(plane, ns, caplog):
    def setup(mgr):
        widgets = mgr.cache(Widget, "status", namespace=ns)

        @mgr.reconciler(widgets)
        async def count(obj):
            await widgets.set_status(obj, WidgetStatus(seen=min(15, (obj.status.seen if obj.status else 0) + 1)))

    async with run(plane, setup) as running:
        await plane.api(Widget).create(widget(ns, "a"))
        await running.settle()
    assert ["keeps waking itself" in each.getMessage() for each in warnings(caplog)] == [True]


async def test_a_child_that_loses_its_label_is_repaired(plane, ns, configs):
    def setup(mgr):
        children = mgr.cache(ConfigMap, "apply", namespace=ns, labels="role=child")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns, name="parent"))
        async def ensure(parent):
            await children.apply(config(ns, "child", {"role": "child"}, k="v"), owner=parent)

    await configs.create(config(ns, "parent"))
    async with run(plane, setup) as running:
        await running.settle()
        await configs.patch(await configs.get("child"), {"metadata": {"labels": None}, "data": {"k": "tampered"}})
        await running.settle()
        assert len(running.writes) == 2
    child = await configs.get("child")
    assert (child.metadata.labels, child.data) == ({"role": "child"}, {"k": "v"})


async def test_a_patch_from_a_stale_object_conflicts_and_a_mapping_spares_a_namesake(ns, configs):
    stale = await configs.create(config(ns, "a"))
    await configs.patch(stale, {"data": {"first": "1"}})
    with pytest.raises(wv.Conflict):
        await configs.patch(stale, wv.replace(stale, data={"second": "2"}))
    assert (await configs.patch(stale, {"data": {"third": "3"}})).data == {"first": "1", "third": "3"}
    await configs.delete(stale)
    namesake = await configs.create(config(ns, "a"))
    with pytest.raises(wv.ApiError):
        await configs.patch(stale, {"data": {"fourth": "4"}})
    assert await configs.get("a") == namesake


async def test_a_dry_run_stores_nothing(ns, configs):
    stored = await configs.create(config(ns, "a"))
    assert (await configs.create(config(ns, "b"), dry_run=True)).key.name == "b"
    assert (await configs.apply(config(ns, "c"), dry_run=True)).key.name == "c"
    assert (await configs.patch(stored, {"data": {"k": "v"}}, dry_run=True)).data == {"k": "v"}
    assert await configs.delete(stored, dry_run=True)
    assert await configs.list() == [stored]


async def test_a_subresource_can_be_posted_to(plane, ns):
    accounts = plane.api(ServiceAccount, ns)
    await accounts.create(ServiceAccount(metadata=wv.Meta(name="robot")))
    assert (await accounts.post("robot", "token", {"spec": {}}))["status"]["token"]


async def test_a_name_stays_a_name_in_a_url(ns, configs):
    await configs.create(config(ns, "a"))
    for name in ("", ".", "..", "../configmaps/a", "a?watch=1", "a#b", "%61", "a b"):
        assert await configs.get(name) is None
    with pytest.raises(wv.Error, match="cannot be the name"):
        await configs.delete("")
    assert await configs.list(fields={"metadata.name": "b,metadata.name!=b"}) == []
    with pytest.raises(wv.Error, match="not a valid label value"):
        await configs.list(labels={"a": "b,c"})


async def test_a_mistaken_write_is_refused_before_it_is_sent(plane, relay, ns):
    made = {}

    def setup(mgr):
        made["configs"] = mgr.cache(ConfigMap, "apply", namespace=ns, labels="ours=yes")
        made["widgets"] = mgr.api(Widget, "status")

    async with run(plane, setup, via=relay) as running:
        await running.settle()
        configs, widgets = made["configs"], made["widgets"]
        foreigner = widget("elsewhere", "w", uid="1")
        for call, message in (
            (configs.delete("a"), '"delete" is not declared for configmaps'),
            (configs.live.get("a"), '"get" is not declared'),
            (configs.apply(config(ns, "a")), "lacks the labels"),
            (configs.apply(config("elsewhere", "a")), "outside this handle"),
            (configs.get(wv.Key("elsewhere", "a")), "outside this handle"),
            (configs.apply(config(ns, "a", {"ours": "yes"}), owner=foreigner), "cannot own"),
            (configs.apply(widget(ns, "a")), "cannot write a Widget"),
            (widgets.set_status(foreigner, wv.Meta()), "is a WidgetStatus, not a Meta"),
            (widgets.get("w"), "not a bare name"),
        ):
            with pytest.raises(wv.Error, match=message):
                await call
    assert {each.method for each in relay.requests} == {"GET"}


async def test_repeated_events_are_one_object_with_a_count(plane, ns, configs):
    def setup(mgr):
        events = mgr.events(component="tester")

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns), resync=3600)
        async def complain(obj):
            events.warning(obj, "Odd", "it is odd")

    subject = await configs.create(config(ns, "a"))
    async with run(plane, setup) as running:
        await running.settle()
        await running.settle(advance=3600)
    (event,) = await plane.api(Event, ns).list()
    assert (event.type, event.reason, event.message, event.count) == ("Warning", "Odd", "it is odd", 2)
    assert (event.involved_object.uid, event.source.component) == (subject.metadata.uid, "tester")


async def test_an_event_is_fenced_like_any_other_write(plane, relay, ns, configs):
    release = asyncio.Event()

    def setup(mgr):
        mgr.elect("lock", namespace=ns, retry=0.1)
        events = mgr.events()

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def announce(obj):
            events.normal(obj, "Leading", "sent")
            try:
                await release.wait()
            finally:
                events.normal(obj, "Deposed", "never sent")

    await configs.create(config(ns, "a"))
    async with run(plane, setup, via=relay) as running:
        await testing.until(plane.api(Event, ns).list)
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{ns}/leases/lock"
        await plane.request("PATCH", lease, {"spec": {"holderIdentity": "another"}})
        with pytest.raises(wv.Error, match="lost the lease"):
            await running.wait()
    assert [each.reason for each in await plane.api(Event, ns).list()] == ["Leading"]
