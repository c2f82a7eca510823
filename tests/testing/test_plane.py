import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from windvane import ApiError, Error, Meta, testing
from windvane.kinds.core_v1 import ConfigMap


def config_map(name, **fields):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **fields}


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_apply_installs_a_crd_and_its_objects_from_one_file(plane, tmp_path):
    namespace = await plane.namespace()
    (tmp_path / "all.yaml").write_text("""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kites.apply.example.com}
spec:
  group: apply.example.com
  scope: Namespaced
  names: {kind: Kite, plural: kites}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
---
{apiVersion: apply.example.com/v1, kind: Kite, metadata: {name: red}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}
""")
    _, kite, pod = await plane.apply(tmp_path, namespace=namespace)
    assert await plane.request("GET", f"/apis/apply.example.com/v1/namespaces/{namespace}/kites/red") == kite
    assert pod["status"]["phase"] == "Pending"


async def test_apply_replaces_an_object_and_can_refuse_unknown_fields(plane):
    namespace = await plane.namespace()
    await plane.apply(config_map("a", data={"old": "1"}), namespace=namespace)
    [stored] = await plane.apply([config_map("a", data={"new": "2"}, dtaa={})], namespace=namespace)
    assert stored["data"] == {"new": "2"}
    for name in ("a", "b"):
        with pytest.raises(ApiError, match='unknown field "dtaa"'):
            await plane.apply(config_map(name, dtaa={}), namespace=namespace, strict=True)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"apiVersion": "no.example.com/v1", "kind": "No", "metadata": {"name": "a"}}, "no such kind"),
        ({"kind": "ConfigMap"}, "needs apiVersion, kind and metadata.name"),
        ("missing.yaml", "cannot read the file missing.yaml"),
    ],
)
async def test_apply_names_what_is_wrong_with_a_manifest(plane, manifest, message):
    with pytest.raises(Error, match=message):
        await plane.apply(manifest)


async def test_a_service_account_has_its_rules_at_once_and_no_others(plane):
    namespace = await plane.namespace()
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}
    account = await plane.service_account(namespace, "reader", rules=[rule])

    async def allowed(verb):
        attributes = {"resource": "configmaps", "verb": verb}
        body = {"spec": {"user": account.user, "resourceAttributes": attributes}}
        review = await plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", body)
        return review["status"]["allowed"]

    assert (await allowed("list"), await allowed("delete")) == (True, False)
    token = json.loads(account.kubeconfig.read_text())["users"][0]["user"]["token"]
    review = await plane.request("POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})
    assert review["status"]["user"]["username"] == account.user
    assert account.connection.namespace == namespace


def test_one_plane_serves_typed_handles_in_one_event_loop_after_another(plane):
    namespace = asyncio.run(plane.namespace())

    async def create(name):
        await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=Meta(name=name, namespace=namespace)))
        return [each.key.name for each in await plane.api(ConfigMap, namespace).list()]

    assert (asyncio.run(create("a")), asyncio.run(create("b"))) == (["a"], ["a", "b"])


async def test_a_second_plane_has_its_own_version_flags_and_controllers_and_keeps_data_over_a_restart(plane):
    flags, controllers = ["--runtime-config=batch/v2alpha1=true"], ["serviceaccount"]
    async with testing.Plane(version="1.18.8", flags=flags, controllers=controllers) as old:
        assert (await old.request("GET", "/version"))["minor"].startswith("18")
        assert (await old.request("GET", "/apis/batch/v2alpha1"))["resources"]
        account = await old.service_account("only-here", "someone", rules=[])
        assert "only-here" not in str(await plane.request("GET", "/api/v1/namespaces"))

        async def accounts():
            listing = await old.request("GET", f"/api/v1/namespaces/{account.namespace}/serviceaccounts")
            return {each["metadata"]["name"] for each in listing["items"]} == {"default", "someone"}

        await testing.until(accounts)
        await old.stop()
        with pytest.raises(ApiError, match="refused"):
            await accounts()
        await old.start()
        assert await accounts()
    assert not listening(old.etcd.port) and not listening(int(old.admin.server.rpartition(":")[2]))


def test_a_server_that_cannot_start_gives_its_reason():
    with pytest.raises(Error, match=r"kube-apiserver exited while starting: .*unknown flag: --nonsense"):
        testing.Plane(flags=["--nonsense"]).__enter__()
    with pytest.raises(Error, match=r"etcd exited while starting: .*not defined: -nonsense"):
        testing.Etcd(flags=["--nonsense"]).__enter__()


def test_a_wrong_assets_folder_or_version_is_named(monkeypatch, tmp_path):
    with pytest.raises(Error, match="'latest' is not a Kubernetes version"):
        testing.Plane(version="latest").__enter__()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    with pytest.raises(Error, match=r"KUBEBUILDER_ASSETS: .* has no etcd"):
        testing.Plane().__enter__()


async def test_etcd_comes_back_on_its_port_with_or_without_its_data():
    async def call(verb, **body):
        reader, writer = await asyncio.open_connection("127.0.0.1", etcd.port)
        data = json.dumps(body)
        writer.write(f"POST /v3/kv/{verb} HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode())
        answer = await reader.read()
        writer.close()
        return json.loads(answer.partition(b"\r\n\r\n")[2])

    async with testing.Etcd() as etcd:
        await call("put", key="YQ==", value="Yg==")
        for wipe, values in ((False, ["Yg=="]), (True, [])):
            await etcd.stop(wipe=wipe)
            assert not listening(etcd.port)
            await etcd.start()
            answer = await call("range", key="YQ==")
            assert "header" in answer and [each["value"] for each in answer.get("kvs", ())] == values


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
async def test_no_server_or_folder_outlives_the_test_process(number):
    script = """
import signal, time
from windvane.testing import Etcd
signal.signal(signal.SIGINT, signal.default_int_handler)
etcd = Etcd().__enter__()
print(etcd.port, etcd._folder.parent, flush=True)
for _ in range(6000):  # a signal that comes just before a sleep begins is not acted on until it ends
    time.sleep(0.05)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], text=True, process_group=0, **pipes) as child:
        port, folder = child.stdout.readline().split()
        was_up = listening(int(port)) and Path(folder).exists()
        os.killpg(child.pid, number)
    assert was_up
    await testing.until(lambda: not listening(int(port)) and not Path(folder).exists())


def test_a_port_that_one_process_holds_is_not_given_to_another():
    held = testing.free_port()
    script = f"""
from windvane._local import host as _host
_host._PORTS = range({held}, {held + 1})
_host.free_port()
"""
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f"no port between {held} and {held + 1} is free" in other.stderr


def test_the_plugin_loads_neither_the_test_kit_nor_its_libraries():
    script = "import sys, windvane.testing._plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "windvane.testing._plugin" in loaded
    assert not loaded & {"windvane.testing._plane", "cryptography", "rattler", "aiohttp"}


async def test_until_gives_the_true_value_or_says_what_it_last_saw():
    answers = iter([None, 0, "done"])
    assert await testing.until(lambda: asyncio.sleep(0, next(answers))) == "done"
    with pytest.raises(TimeoutError, match=r"test_plane.py:\d+ still gave \[\]"):
        await testing.until(lambda: list(answers), timeout=0.01)

    def failing():
        assert not "ready", "three of four"

    with pytest.raises(TimeoutError, match="three of four"):
        await testing.until(failing, timeout=0.01)
    with pytest.raises(ZeroDivisionError):
        await testing.until(lambda: 1 / 0)
