"""`wv.connect` and `wv.run`. What needs a kubelet is in e2e/scenarios/test_pods.py."""

import asyncio
import logging
import os
import signal
import subprocess
import sys

import pytest

import windvane as wv
from examples import exec_in_pod, mirror
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap, Container, Pod, PodSpec
from windvane.testing import until


def config(name, **data):
    return ConfigMap(metadata=wv.Meta(name=name), data=data)


def pod(name):
    return Pod(metadata=wv.Meta(name=name), spec=PodSpec(containers=(Container(name="main", image="none"),)))


async def test_a_client_finds_the_cluster_and_cannot_be_used_once_closed(plane, ns, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
    async with wv.connect() as kube:
        configs = kube.api(ConfigMap, ns)
        await configs.apply(config("one", a="1"))
        assert (await configs.get("one")).data == {"a": "1"}
        with pytest.raises(wv.Error, match="not the list"):
            kube.api(ConfigMap, [ns])
        with pytest.raises(wv.Error, match="is not a model"):
            kube.api("pods")
    with pytest.raises(wv.ApiError, match="closed"):
        await configs.get("one")


async def test_a_watch_tells_what_it_missed_when_its_version_has_expired(plane, ns, configs):
    stored = {name: await configs.create(config(name)) for name in ("changed", "deleted", "same")}
    seen = []

    async def follow(kube):
        async for event, each in kube.api(ConfigMap, ns).watch():
            seen.append((event, each.metadata.name))

    async with plane.relay() as relay, wv.connect(relay.connection) as kube:
        task = asyncio.create_task(follow(kube))
        await until(lambda: len(seen) == 3)
        await configs.create(config("live"))
        await until(lambda: len(seen) == 4)
        partition = relay.partition()
        relay.disconnect()
        await configs.patch(stored["changed"], {"data": {"a": "1"}})
        await configs.delete("deleted")
        expiry = relay.expire(event=True, watch=True, times=1)
        partition.clear()
        await until(lambda: len(seen) == 6)
        assert expiry.hits == 1
        assert seen[3:] == [("ADDED", "live"), ("DELETED", "deleted"), ("MODIFIED", "changed")]
    with pytest.raises(wv.ApiError, match="closed"):
        await task


async def test_wait_takes_a_condition_a_function_or_the_end(plane, ns):
    pods = plane.api(Pod, ns)
    with pytest.raises(TimeoutError, match=f"pods {ns}/db is not Ready after 0.2 s"):
        await pods.wait("db", "Ready", timeout=0.2)
    ready, labelled = (asyncio.create_task(pods.wait("db", each)) for each in ("Ready", lambda it: it.metadata.labels))
    made = await pods.create(pod("db"))
    await pods.patch(made, {"metadata": {"labels": {"a": "b"}}})
    assert (await labelled).metadata.labels == {"a": "b"}
    gone = asyncio.create_task(pods.wait("db", None))
    await pods.patch(made, {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, subresource="status")
    assert (await ready).status.conditions[0].status == "True"
    assert not gone.done()
    await pods.delete("db")
    assert await gone is None


async def test_bad_requests_to_a_pod_are_named_and_do_not_quote_the_command(plane, ns, configs):
    async with wv.connect(plane.connection) as kube:
        pods = kube.api(Pod, ns)
        await pods.create(pod("db"))
        for call, message in [
            (lambda: pods.exec("db", ["echo", "hunter2"], container="postgres16"), "container postgres16 is not valid"),
            (lambda: pods.logs("db", container="postgres16"), "container postgres16 is not valid"),
            (lambda: anext(pods.logs("absent", follow=True)), '"absent" not found'),
            (lambda: pods.exec("absent", ["echo", "hunter2"]), '"absent" not found'),
            (lambda: pods.port_forward("absent", 80).__aenter__(), '"absent" not found'),
            (lambda: pods.port_forward("db", "http").__aenter__(), "'http' is not the number of a port"),
            (lambda: pods.exec("db", "echo hunter2"), "a list of strings"),
            (lambda: pods.logs("db", tail=-1), "tail is a number of lines"),
            (lambda: configs.exec("db", ["true"]), "only pods have exec"),
        ]:
            with pytest.raises(wv.Error, match=message) as caught:
                await call()
            assert "hunter2" not in str(caught.value)


async def test_the_example_script_says_in_one_line_that_there_is_no_pod(plane, ns):
    words = [sys.executable, exec_in_pod.__file__, "-n", ns, "--wait", "0.5", "absent", "true"]
    env = os.environ | {"KUBECONFIG": str(plane.kubeconfig)}
    done = await asyncio.to_thread(subprocess.run, words, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"pods {ns}/absent is not Ready" in done.stderr


async def test_an_operator_runs_in_our_loop_and_a_cancellation_releases_its_lease(plane, ns, configs):
    def setup(mgr):
        own = mgr.api(ConfigMap, "apply", namespace=ns)
        mgr.task(name="greet")(lambda: own.apply(config("hello")))

    def ours():
        root = logging.getLogger()
        return signal.getsignal(signal.SIGTERM), root.level, root.handlers[:], loop._default_executor

    loop = asyncio.get_running_loop()
    await asyncio.to_thread(int)
    before, flags = ours(), ["--leader-elect", f"--leader-elect-resource-namespace={ns}", "--log-level=debug"]
    task = asyncio.create_task(wv.run(wv.Operator("guest", setup), flags, cluster=plane.connection))
    await configs.wait("hello", bool)
    assert ours() == before
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not (await plane.api(Lease, ns).get("guest")).spec.holder_identity
    with pytest.raises(wv.Error, match="--no-such-flag"):
        await wv.run(wv.Operator("guest", setup), ["--no-such-flag"], cluster=plane.connection)


def deployment(name):
    containers = [{"name": each, "image": "old"} for each in ("a", "b")]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


async def test_json_and_strategic_patches_are_read_back_at_once_and_spare_a_namesake(plane, ns):
    handles = []
    await plane.apply(deployment("web"), namespace=ns)
    operator = wv.Operator("patcher", lambda mgr: handles.append(mgr.cache(Deployment, "patch", namespace=ns)))
    async with plane.run(operator):
        (cache,) = handles

        async def images():
            return [each.image for each in (await cache.get("web")).spec.template.spec.containers]

        first = await cache.get("web")
        merge = {"spec": {"template": {"spec": {"containers": [{"name": "b", "image": "new"}]}}}}
        await cache.patch(first, merge, strategic=True)
        assert await images() == ["old", "new"]
        drop = [{"op": "remove", "path": "/spec/template/spec/containers/0"}]
        await cache.patch(first, drop)
        assert await images() == ["new"]
        with pytest.raises(wv.ApiError, match="a test of the JSON patch failed"):
            await cache.patch(first, [{"op": "test", "path": "/spec/replicas", "value": 9}])
        with pytest.raises(wv.Error, match="operation 1 needs a path"):
            await cache.patch(first, [{"op": "delete", "path": "/spec"}])

        await plane.api(Deployment, ns).delete("web")
        await plane.apply(deployment("web"), namespace=ns)
        with pytest.raises(wv.Conflict, match="another object has taken its name"):
            await cache.patch(first, drop)
        for strategic in (True, False):
            with pytest.raises(wv.Conflict, match="another object has taken its name"):
                await cache.patch(first, merge, strategic=strategic)
        stored = await plane.api(Deployment, ns).get("web")
        assert [each.image for each in stored.spec.template.spec.containers] == ["old", "old"]


async def test_a_custom_kind_refuses_a_strategic_patch_in_plain_words(plane, ns):
    async with plane.run(mirror.operator):
        mirrors = plane.api(mirror.Mirror, ns)
        made = await mirrors.create(mirror.Mirror(metadata=wv.Meta(name="m"), spec=mirror.MirrorSpec(source="a")))
        with pytest.raises(wv.Error, match="only built-in kinds take a strategic merge patch"):
            await mirrors.patch(made, {"spec": {"source": "b"}}, strategic=True)
        operations = [{"op": "add", "path": "/status", "value": {"copied": 4}}]
        assert (await mirrors.patch(made, operations, subresource="status")).status.copied == 4
