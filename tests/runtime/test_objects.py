"""Objects that do not fit their model, or have more than it shows."""

import pytest

import windvane as wv
from tests.runtime.support import Widget, config, many, run, schemaless, warnings, widget
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap, Node, Secret
from windvane.kinds.discovery_v1 import EndpointSlice


class StrictSpec(wv.Model):
    size: int


class Strict(wv.Resource):
    KIND = wv.Kind("loose.example.com/v1", "Strict", "stricts")
    spec: StrictSpec


async def store(plane, ns, name, spec, **labels):
    metadata = {"namespace": ns, "name": name, "labels": labels}
    await plane.apply({"apiVersion": Strict.KIND.api_version, "kind": "Strict", "metadata": metadata, "spec": spec})


@pytest.mark.parametrize("spec", [{}, {"size": "big"}])
async def test_an_invalid_object_is_set_aside_and_never_reads_as_absent(plane, ns, caplog, spec):
    await plane.apply(schemaless(Strict.KIND))
    sizes, gone, handles = {}, [], {}

    def setup(mgr):
        cache = handles["cache"] = mgr.cache(Strict, namespace=ns)
        handles["strict"] = cache.index(lambda obj: [obj.spec.size])
        handles["lenient"] = cache.index(lambda obj: [obj.spec.size], skip_invalid=True)

        async def departed(obj):
            gone.append(obj)

        @mgr.reconciler(cache, gone=departed)
        async def note(obj):
            sizes[obj.key.name] = obj.spec.size

    await store(plane, ns, "bad", {"size": 1})
    async with run(plane, setup) as running:
        await running.settle()
        await store(plane, ns, "bad", spec, group="x")
        await store(plane, ns, "good", {"size": 1}, group="y")
        await running.settle()
        assert sizes == {"bad": 1, "good": 1}
        assert gone == []
        assert [f"{ns}/bad does not fit Strict" in each.getMessage() for each in warnings(caplog)] == [True]
        assert running.metrics()[f'windvane_cache_invalid_objects{{cache="{Strict.KIND} in {ns}"}}'] == 1
        cache = handles["cache"]
        for read in (cache.get("bad"), cache.list(), cache.list(labels="group=x"), handles["strict"].get(1)):
            with pytest.raises(wv.Terminal, match=f"{ns}/bad"):
                await read
        for read in (cache.list(labels="group=y"), cache.list(skip_invalid=True), handles["lenient"].get(1)):
            assert [each.key.name for each in await read] == ["good"]

    sizes.clear()
    async with run(plane, setup) as running:
        await running.settle()
        assert sizes == {"good": 1}
        await store(plane, ns, "bad", {"size": 2})
        await running.settle()
        assert sizes == {"good": 1, "bad": 2}
        assert [each.key.name for each in await handles["strict"].get(2)] == ["bad"]


async def test_a_reader_of_an_invalid_object_runs_again_when_it_is_corrected(plane, ns, configs):
    await plane.apply(schemaless(Strict.KIND))
    await store(plane, ns, "bad", {})
    await configs.create(config(ns, "reader"))
    found = []

    def setup(mgr):
        by_size = mgr.cache(Strict, namespace=ns).index(lambda obj: [obj.spec.size])

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def read(_):
            found.append(await by_size.get(7))

    async with run(plane, setup) as running:
        with pytest.raises(wv.Terminal, match="bad"):
            await running.settle()
        await store(plane, ns, "bad", {"size": 1})
        await running.settle()
    assert found == [[]]


async def test_a_function_that_fails_on_one_object_spoils_no_other(plane, ns, configs, caplog):
    ran, handles = [], {}

    def setup(mgr):
        cache = mgr.cache(ConfigMap, namespace=ns)
        handles["index"] = cache.index(lambda obj: [obj.data["term"]], skip_invalid=True)
        handles["bare"] = cache.index(lambda obj: obj.key.name)
        handles["trimmed"] = mgr.cache(ConfigMap, namespace=ns, trim=lambda obj: obj.data["term"] and obj)

        @mgr.controller(cache.keys(lambda obj: [obj.data["term"]]))
        async def note(term):
            ran.append(term)

    await configs.create(config(ns, "a"))
    await configs.create(config(ns, "b", term="t"))
    async with run(plane, setup) as running:
        await running.settle()
        assert ran == ["t"]
        assert len(await handles["index"].get("t")) == 1
        assert await handles["trimmed"].get("b")
        with pytest.raises(wv.Terminal, match="cannot be trimmed"):
            await handles["trimmed"].get("a")
        with pytest.raises(wv.Terminal, match="not a bare str"):
            await handles["bare"].get("b")
    assert f"the keys function failed on {ns}/a" in caplog.text


async def test_null_in_place_of_a_list_decodes(plane, ns):
    slices = f"/apis/discovery.k8s.io/v1/namespaces/{ns}/endpointslices"
    stored = await plane.request("POST", slices, {"metadata": {"name": "s"}, "addressType": "IPv4"})
    assert stored["endpoints"] is None
    assert (await plane.api(EndpointSlice, ns).get("s")).endpoints == ()
    node = {"metadata": {"name": ns}, "status": {"images": [{"names": None, "sizeBytes": 1}]}}
    assert (await plane.request("POST", "/api/v1/nodes", node))["status"]["images"][0]["names"] is None
    assert (await plane.api(Node).get(ns)).status.images[0].names == ()
    await plane.api(Node).delete(ns)


class SlimContainer(wv.Model):
    name: str
    image: str


class SlimPodSpec(wv.Model):
    containers: tuple[SlimContainer, ...]


class SlimTemplate(wv.Model):
    spec: SlimPodSpec


class SlimSpec(wv.Model):
    template: SlimTemplate


class SlimDeployment(wv.Resource):
    KIND = Deployment.KIND
    spec: SlimSpec


@pytest.mark.parametrize("verbs", [("patch",), ("update",), ("update", "get")])
async def test_fields_that_the_model_lacks_survive_an_edit(plane, ns, verbs):
    containers = [{"name": name, "image": "old", "env": [{"name": "WHO", "value": name}]} for name in "abc"]
    template = {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": containers}}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "x"}}, "template": template}
    path = f"/apis/apps/v1/namespaces/{ns}/deployments"
    await plane.request("POST", path, {"metadata": {"name": "d"}, "spec": spec})

    def setup(mgr):
        cache = mgr.cache(SlimDeployment, *verbs, namespace=ns)

        @mgr.reconciler(cache)
        async def edit(obj):
            wanted = (SlimContainer(name="c", image="new"), SlimContainer(name="a", image="old"))
            spec = SlimSpec(template=SlimTemplate(spec=SlimPodSpec(containers=wanted)))
            await cache.patch(obj, wv.replace(obj, spec=spec, metadata=wv.replace(obj.metadata, labels={"k": "v"})))

    async with run(plane, setup) as running:
        await running.settle()
        assert [each.verb for each in running.writes] == [verbs[0]]
    stored = await plane.request("GET", f"{path}/d")
    assert stored["metadata"]["labels"] == {"k": "v"}
    assert stored["spec"]["replicas"] == 3
    found = [(c["name"], c["image"], c["env"][0]["value"]) for c in stored["spec"]["template"]["spec"]["containers"]]
    assert found == [("c", "new", "c"), ("a", "old", "a")]


async def test_removing_the_last_kept_annotation_spares_those_that_were_trimmed(plane, ns, configs):
    def ours(obj):
        kept = {key: value for key, value in obj.metadata.annotations.items() if key == "ours"}
        return wv.replace(obj, metadata=wv.replace(obj.metadata, annotations=kept))

    def setup(mgr):
        cache = mgr.cache(ConfigMap, "patch", namespace=ns, trim=ours)

        @mgr.reconciler(cache)
        async def clear(obj):
            await cache.patch(obj, wv.replace(obj, metadata=wv.replace(obj.metadata, annotations={})))

    await configs.create(ConfigMap(metadata=wv.Meta(name="a", annotations={"ours": "1", "theirs": "2"})))
    async with run(plane, setup) as running:
        await running.settle()
    assert (await configs.get("a")).metadata.annotations == {"theirs": "2"}


async def test_only_what_a_handle_asks_for_is_fetched_or_kept(plane, relay, ns):
    secrets, blob = plane.api(Secret, ns), {"blob": b"x" * 300 * 1024}
    await many(4, lambda n: secrets.create(Secret(metadata=wv.Meta(name=f"s{n}", labels={"n": str(n)}), data=blob)))
    before = await secrets.list()
    handles, sizes = {}, []

    def setup(mgr):
        handles["metadata"] = mgr.cache(Secret, namespace=ns, metadata_only=True)
        handles["live"] = mgr.api(Secret, "get", namespace=ns)

        @mgr.reconciler(mgr.cache(Secret, namespace=ns, labels="n=1"))
        async def measure(secret):
            sizes.append(len(secret.data["blob"]))

    async with run(plane, setup, via=relay) as running:
        await running.settle()
        assert [each.data for each in await handles["metadata"].list()] == [{}] * 4
        assert (await handles["live"].get("s2")).data == blob
        assert sizes == [300 * 1024]
        assert not running.writes
    assert sum(each.watch for each in relay.requests) == 2
    assert await secrets.list() == before  # nothing of the framework's is stored on them


def test_a_model_does_not_print_its_secrets():
    secret = Secret(metadata=wv.Meta(name="s"), data={"key": b"hunter2"}, string_data={"key": "hunter2"})
    assert "hunter2" not in repr(secret)
    assert "name='s'" in repr(secret)


async def test_a_function_that_fails_on_a_secret_does_not_quote_it(plane, ns, caplog):
    await plane.api(Secret, ns).create(Secret(metadata=wv.Meta(name="s"), data={"port": b"hunter2"}))
    reads = []

    def setup(mgr):
        index = mgr.cache(Secret, namespace=ns).index(lambda obj: [int(obj.data["port"])])
        trimmed = mgr.cache(Secret, namespace=ns, trim=lambda obj: int(obj.data["port"]) and obj)
        reads.extend([lambda: index.get(1), trimmed.list])

    async with run(plane, setup):
        for read in reads:
            with pytest.raises(wv.Terminal, match="ValueError at") as raised:
                await read()
            assert "hunter2" not in str(raised.value) + caplog.text


@pytest.mark.parametrize("by", ["key", "gone"])
async def test_clean_up_that_meets_an_invalid_object_runs_once_that_is_corrected(plane, ns, configs, by):
    await plane.apply(schemaless(Strict.KIND))
    await store(plane, ns, "bad", {})
    await configs.create(config(ns, "a"))
    cleaned = []

    def setup(mgr):
        stricts, sources = mgr.cache(Strict, namespace=ns), mgr.cache(ConfigMap, namespace=ns)

        async def clean_up(_):
            cleaned.append(len(await stricts.list()))

        async def follow(key):
            if by == "key" and await sources.get(key) is None:
                await clean_up(key)

        (mgr.controller(sources.keys()) if by == "key" else mgr.reconciler(sources, gone=clean_up))(follow)

    async with run(plane, setup) as running:
        await running.settle()
        await configs.delete("a")
        await running.settle(allow_failing=True)
        await store(plane, ns, "bad", {"size": 1})
        await running.settle()
    assert cleaned == [1]


async def test_a_time_before_the_year_1000_is_cached_like_any_other(plane, ns):
    lease = {"metadata": {"name": "old"}, "spec": {"renewTime": "0999-01-01T00:00:00.000000Z"}}
    await plane.request("POST", f"/apis/coordination.k8s.io/v1/namespaces/{ns}/leases", lease)
    made = []
    async with run(plane, lambda mgr: made.append(mgr.cache(Lease, namespace=ns))):
        assert [each.spec.renew_time.year for each in await made[0].list()] == [999]


async def test_half_a_surrogate_pair_in_a_message_is_reported_escaped(plane, ns):
    def setup(mgr):
        events = mgr.events(namespace=ns)

        @mgr.reconciler(mgr.cache(Widget, namespace=ns), condition="Ready")
        async def complain(obj):
            events.warning(obj, "Odd", "it says \ud800")
            raise wv.Terminal("it says \ud800")

    async with run(plane, setup) as running:
        await plane.api(Widget).create(widget(ns, "w"))
        await running.settle(allow_failing=True)
    (event,) = (await plane.request("GET", f"/api/v1/namespaces/{ns}/events"))["items"]
    (condition,) = (await plane.api(Widget, ns).get("w")).status.conditions
    assert event["message"] == condition.message == "it says \\ud800"
