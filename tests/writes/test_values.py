"""What the caller gives is what the server stores."""

import copy
import pickle
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pytest

import windvane as wv
from windvane._base.nesting import MAX_DEPTH
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.core_v1 import ConfigMap, Secret
from windvane.kinds.meta_v1 import LabelSelector
from windvane.kinds.networking_v1 import NetworkPolicy, NetworkPolicySpec

META = wv.Meta(name="a")


class Spec(wv.Model):
    values: Mapping[str, Any] = {}
    expire_after: int | None = 300
    level: Literal["dim", "bright"] | None = "dim"
    template: Annotated[ConfigMap | None, wv.Schema(embedded=True)] = None


class Status(wv.Model):
    phase: str = "Pending"
    seen: int | None = None


class Chart(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Chart", "charts", define=True)
    spec: Spec = Spec()
    status: Status | None = None


def deny_all():
    spec = NetworkPolicySpec(pod_selector=LabelSelector(), policy_types=("Ingress",), ingress=())
    return NetworkPolicy(metadata=META, spec=spec)


async def test_a_deny_all_policy_that_someone_opens_is_closed_again(plane, ns):
    def setup(mgr):
        policies = mgr.cache(NetworkPolicy, "apply", namespace=ns)

        @mgr.reconciler(mgr.cache(ConfigMap, namespace=ns))
        async def isolate(tenant):
            await policies.apply(deny_all(), owner=tenant)

    api = plane.api(NetworkPolicy, ns)
    async with plane.run(wv.Operator("isolate", setup)) as running:
        await plane.api(ConfigMap, ns).create(ConfigMap(metadata=META))
        await running.settle()
        for _ in range(2):
            await api.patch(await api.get("a"), {"spec": {"ingress": [{}]}})
            await running.settle()
            assert (await api.get("a")).spec.ingress == ()


async def test_a_cache_tells_an_apply_that_enforces_from_one_that_does_not(plane, ns):
    api, caches = plane.api(NetworkPolicy, ns), []
    await api.patch(await api.create(deny_all()), {"spec": {"ingress": [{}]}})
    silent = wv.from_json(wv.to_json(deny_all()), NetworkPolicy)
    async with plane.run(
        wv.Operator("twice", lambda mgr: caches.append(mgr.cache(NetworkPolicy, "apply", namespace=ns)))
    ):
        assert (await caches[0].apply(silent)).spec.ingress
        assert not (await caches[0].apply(deny_all())).spec.ingress


@pytest.mark.parametrize(
    "passed_on",
    [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it)), lambda it: it.with_meta(labels={"a": "b"})],
    ids=["copy", "deepcopy", "pickle", "replace"],
)
async def test_a_copy_remembers_what_was_given(plane, ns, passed_on):
    api = plane.api(NetworkPolicy, ns)
    await api.patch(await api.create(deny_all()), {"spec": {"ingress": [{}]}})
    assert (await api.apply(passed_on(deny_all()))).spec.ingress == ()


@pytest.mark.parametrize(("said", "rules"), [({"ingress": []}, 0), ({}, 1), ({"ingress": None}, 1)])
async def test_a_document_enforces_what_it_says_and_no_more(plane, ns, said, rules):
    api = plane.api(NetworkPolicy, ns)
    await api.patch(await api.create(deny_all()), {"spec": {"ingress": [{}]}})
    policy = wv.from_json({"metadata": {"name": "a"}, "spec": {"podSelector": {}, **said}}, NetworkPolicy)
    assert len((await api.apply(policy)).spec.ingress) == rules


async def test_an_empty_value_does_not_change_a_workload_that_agrees_with_it(plane, ns):
    def workload(**empty):
        pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}], **empty}}
        spec = {"selector": {"matchLabels": {"a": "b"}}, "template": pod}
        return wv.from_json({"metadata": {"name": "a"}, "spec": spec}, Deployment)

    api = plane.api(Deployment, ns)
    before = await api.apply(workload())
    assert await api.apply(workload(tolerations=[], volumes=[], nodeSelector={})) == before


async def test_a_given_zero_overrides_a_default_that_the_model_does_not_know(plane, ns, defined):
    class SlimSpec(wv.Model):
        expire_after: int = 0

    class Slim(wv.Resource):
        KIND = Chart.KIND
        spec: SlimSpec

    await defined(Chart)
    api = plane.api(Slim, ns)
    assert (await api.apply(Slim(metadata=META, spec=SlimSpec()))).spec.expire_after == 300
    made = await api.create(Slim(metadata=wv.Meta(name="b"), spec=SlimSpec(expire_after=0)))
    assert (made.spec.expire_after, made.metadata.generation) == (0, 1)


@pytest.mark.parametrize(
    "spec",
    [
        Spec(values={"limits": {"cpu": None}}),
        Spec(values={"list": [{"a": None}]}),
        Spec(expire_after=None),
        Spec(level=None),
        Spec(template=ConfigMap(metadata=wv.Meta(name="inner"), data={"a": "1"})),
        Spec(values={"k" * 2000: "a\x85b \u2028 \u2029 \x7f\x92\uffff"}),
    ],
    ids=["null", "null in a list", "None over a default", "None for a choice", "embedded object", "any text"],
)
async def test_each_write_stores_the_value(defined, spec):
    api = await defined(Chart)
    assert (await api.apply(Chart(metadata=wv.Meta(name="applied"), spec=spec))).spec == spec
    assert (await api.create(Chart(metadata=wv.Meta(name="created"), spec=spec))).spec == spec
    old = await api.create(Chart(metadata=META, spec=Spec(values={"limits": {"cpu": "1"}}, expire_after=5)))
    assert (await api.patch(old, wv.replace(old, spec=spec))).spec == spec
    with pytest.raises(wv.Conflict):
        await api.patch(old, wv.replace(old, spec=spec))


async def test_a_choice_that_may_be_null_is_still_checked(defined):
    api = await defined(Chart)
    with pytest.raises(wv.ApiError, match="Unsupported value"):
        await api.apply(Chart(metadata=META, spec=Spec(level="off")))


@pytest.mark.parametrize("wrap", [lambda it: [it], lambda it: {"a": it}], ids=["lists", "maps"])
async def test_a_value_at_the_depth_limit_can_be_edited(defined, wrap):
    def nested(value):
        for _ in range(MAX_DEPTH - 3):
            value = wrap(value)
        return Spec(values={"deep": value})

    api = await defined(Chart)
    old = await api.apply(Chart(metadata=META, spec=nested(1)))
    assert (await api.patch(old, wv.replace(old, spec=nested(2)))).spec == nested(2)


async def test_a_key_that_is_dropped_from_string_data_goes(plane, ns):
    api = plane.api(Secret, ns)
    await api.apply(Secret(metadata=META, string_data={"current": "a", "withdrawn": "b"}))
    stored = await api.apply(
        Secret(metadata=META, data={"current": b"old", "raw": b"\xff"}, string_data={"current": "é"})
    )
    assert stored.data == {"current": "é".encode(), "raw": b"\xff"}


async def test_an_equal_status_is_not_sent(defined):
    api = await defined(Chart)
    chart = await api.set_status(await api.apply(Chart(metadata=META)), Status(seen=1))
    assert await api.set_status(chart, Status(seen=1)) is chart


async def test_a_patch_between_equal_models_changes_nothing(plane, ns):
    class Data(wv.Model):
        mode: str = "strict"

    class Settings(wv.Resource):
        KIND = ConfigMap.KIND
        data: Data

    await plane.api(ConfigMap, ns).create(ConfigMap(metadata=META, data={"mode": "strict", "other": "x"}))
    api = plane.api(Settings, ns)
    old = await api.get("a")
    assert await api.patch(old, wv.replace(old, data=Data(mode="strict"))) is old


@pytest.mark.parametrize("number", [float("nan"), float("-inf"), 2**63])
async def test_a_number_that_cannot_be_stored_is_refused(defined, number):
    api, spec = await defined(Chart), Spec(values={"a": [number]})
    old = await api.create(Chart(metadata=META))
    for write in (api.create, api.apply, lambda new: api.patch(old, new)):
        with pytest.raises(wv.Error, match=r"spec\.values\.a\.0 cannot be stored"):
            await write(wv.replace(old, spec=spec))
    assert await api.get("a") == old


async def test_a_patch_that_goes_to_the_wrong_place_is_named(defined, caplog):
    api = await defined(Chart)
    old = await api.create(Chart(metadata=META))
    await api.patch(old, wv.replace(old, status=Status(seen=1)))
    assert "use set_status" in caplog.text
    await api.patch(old, wv.replace(old, spec=Spec(expire_after=1)), subresource="status")
    assert "changes nothing else" in caplog.text
