"""What a script that no type checker has read may get wrong."""

import inspect
import io
from datetime import timedelta

import pytest

import windvane as wv
from examples import mirror
from windvane.kinds.core_v1 import ConfigMap, Container, Pod, PodSpec
from windvane.testing import until

POD = Pod(metadata=wv.Meta(name="db"), spec=PodSpec(containers=(Container(name="main", image="none"),)))


async def test_wait_awaits_an_async_function_and_says_why_a_condition_is_unmet(plane, ns):
    async def labelled(pod):
        return "done" in pod.metadata.labels

    pods = plane.api(Pod, ns)
    pod = await pods.create(POD)
    with pytest.raises(TimeoutError):
        await pods.wait("db", labelled, timeout=0.3)
    await pods.patch(pod, {"metadata": {"labels": {"done": ""}}})
    assert (await pods.wait("db", labelled)).metadata.uid == pod.metadata.uid

    unready = {"type": "Ready", "status": "False", "reason": "Starting"}
    await pods.patch(pod, {"status": {"conditions": [unready]}}, subresource="status")
    for wanted, why in (("Ready", "the condition is False (Starting)"), ("ready", "its conditions are Ready")):

        async def explained(wanted=wanted, why=why):
            with pytest.raises(TimeoutError) as raised:
                await pods.wait("db", wanted, timeout=0.3)
            assert why in str(raised.value)
            return True

        await until(explained)


async def test_a_wrong_argument_gets_one_line_and_sends_nothing(plane):
    async with plane.relay() as relay, wv.connect(relay.connection) as kube:
        pods, everywhere = kube.api(Pod, "shop"), kube.api(Pod)
        for call, words in [
            (lambda: kube.api(Pod, "shop,billing"), "'shop,billing' is not one namespace"),
            (lambda: everywhere.list(namespace="a,b"), "'a,b' is not one namespace"),
            (lambda: everywhere.get(wv.Key(["a"], "db")), "one namespace and one name, not ['a']"),
            (lambda: everywhere.get("shop/db"), "give Key('shop', 'db')"),
            (lambda: pods.wait(POD, "Ready"), "not a Pod: pass its .key"),
            (lambda: pods.wait("db", True), "not a bool"),
            (lambda: pods.wait("db", None, timeout=timedelta(1)), "timeout is a number of seconds"),
            (lambda: pods.patch("db", {}), "patch takes an object"),
            (lambda: pods.set_status("db", None), "set_status takes an object"),
            (lambda: pods.add_finalizer("db", "a/b"), "add_finalizer takes an object"),
            (lambda: pods.remove_finalizer("db", "a/b"), "remove_finalizer takes an object"),
            (lambda: pods.create(POD, owner={}), "owner= takes an object"),
            (lambda: pods.patch(POD, {"op": "remove", "path": "/spec"}), "a list of operations"),
            (lambda: pods.exec("db", iter(["ls"])), "a list of strings"),
            (lambda: pods.exec("db", ["ls"], stdout=io.BytesIO()), "stdout is a function"),
            (lambda: pods.exec("db", ["ls"], timeout="5m"), "timeout is a number of seconds"),
            (lambda: wv.connect(relay.admin), "a kubeconfig's path"),
            (lambda: wv.run(mirror.operator, ["-v", 4], cluster=relay.connection), "a list of strings"),
            (lambda: wv.run(mirror.operator, cluster=relay.kubeconfig), "pass --kubeconfig"),
        ]:
            with pytest.raises(wv.Error) as raised:
                if inspect.isawaitable(answer := call()):
                    await answer
            assert words in str(raised.value)
        assert relay.requests == []


async def test_documents_and_settle_name_a_wrong_argument(plane):
    handles = []
    operator = wv.Operator("a", lambda mgr: handles.append(mgr.documents("apply", "delete", kinds=[ConfigMap.KIND])))
    async with plane.run(operator) as running:
        for call in (handles[0].apply([], owner={}), handles[0].prune({})):
            with pytest.raises(wv.Error, match="not a dict"):
                await call
        with pytest.raises(wv.Error, match="advance is a number of seconds"):
            await running.settle(advance=timedelta(hours=1))


@pytest.mark.parametrize("version", ["nowhere.example.com/v1", "apps/v1"])
async def test_a_kind_that_is_not_served_is_called_so(plane, version):
    class Missing(wv.Resource):
        KIND = wv.Kind(version, "Missing", "missings")

    api = plane.api(Missing, "default")
    for call in (api.list(), api.wait("a", None), api.create(Missing(metadata=wv.Meta(name="a")))):
        with pytest.raises(wv.NotFound, match=r"missings.*is its CRD installed"):
            await call
