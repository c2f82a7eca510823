"""The plane has no kubelet and no garbage collector, so the operator runs beside its Deployment."""

import asyncio
import io
import runpy
import secrets
import sys

import pytest

from e2e.tools import tool
from windvane._base.errors import Error
from windvane._base.yaml import load_yaml
from windvane._cli import manifests, uninstall
from windvane._cli.uninstall.server import Server

OPERATOR = """
import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Secret, ServiceAccount


class Key(wv.Resource):
    KIND = wv.Kind("NAME.example.com/v1", "Key", "keys", define=True)


def setup(mgr):
    keys, children = mgr.cache(Key), mgr.api(ConfigMap, "apply")
    copies = mgr.api(Secret, "apply", "delete")
    mgr.elect()
    mgr.configure(metrics=":8080")
    mgr.deploy(replicas=2)

    async def withdraw(key):
        await copies.delete(wv.Key(key.key.namespace, "copy"))

    @mgr.reconciler(keys, finalizer=("example.com/copy", withdraw))
    async def copy(key):
        await copies.apply(Secret(metadata=wv.Meta(namespace=key.key.namespace, name="copy")))
        await copies.apply(Secret(metadata=wv.Meta(namespace=mgr.namespace, name="state"), data={"a": b"b"}))
        await children.apply(ConfigMap(metadata=wv.Meta(namespace=key.key.namespace, name="child")), owner=key)

    async def nothing(_): ...

    mgr.reconciler(mgr.cache(ServiceAccount, labels="NAME"), finalizer=("example.com/guest", nothing))(nothing)


operator = wv.Operator("NAME", setup)
"""
KINDS = {
    "/api/v1": "secrets configmaps services serviceaccounts",
    "/apis/apps/v1": "deployments",
    "/apis/policy/v1": "poddisruptionbudgets",
    "/apis/coordination.k8s.io/v1": "leases",
    "/apis/rbac.authorization.k8s.io/v1": "roles rolebindings clusterroles clusterrolebindings",
    "/apis/apiextensions.k8s.io/v1": "customresourcedefinitions",
}


class Site:
    def __init__(self, plane, folder, capsys):
        self.plane, self.capsys, self.name = plane, capsys, f"keys{secrets.token_hex(3)}"
        self.home, self.shop, self.file = f"{self.name}-home", f"{self.name}-shop", folder / f"{self.name}.py"
        self.file.write_text(OPERATOR.replace("NAME", self.name))
        self.keys = f"/apis/{self.name}.example.com/v1/namespaces/{self.shop}/keys"

    async def install(self, namespace=None):
        manifests.main(["--namespace", namespace or self.home, str(self.file)])
        await self.plane.apply(load_yaml(self.capsys.readouterr().out.encode(), "output"))

    def running(self):
        return self.plane.run(runpy.run_path(self.file)["operator"], namespace=self.home)

    async def use(self, running):
        await self.plane.namespace(self.shop)
        key = {"apiVersion": f"{self.name}.example.com/v1", "kind": "Key", "metadata": {"name": "one"}}
        await self.plane.request("POST", self.keys, key)
        guest = {"metadata": {"name": "guest", "labels": {self.name: ""}, "finalizers": ["example.com/other"]}}
        await self.plane.request("POST", f"/api/v1/namespaces/{self.shop}/serviceaccounts", guest)
        await running.settle()

    async def uninstall(self, *options, via=None):
        words = [
            "--kubeconfig",
            str((via or self.plane).kubeconfig),
            "--namespace",
            self.home,
            *options,
            str(self.file),
        ]
        assert await asyncio.to_thread(uninstall.main, words) == 0
        return self.capsys.readouterr().out

    async def left(self):
        found = set()
        for prefix, plurals in KINDS.items():
            for plural in plurals.split():
                for each in (await self.plane.request("GET", f"{prefix}/{plural}"))["items"]:
                    if self.name in each["metadata"]["name"] + each["metadata"].get("namespace", ""):
                        found.add(f"{plural}/{each['metadata']['name'].replace(self.name, 'NAME')}")
        return found

    async def namespace_goes(self):
        return "deletionTimestamp" in (await self.plane.request("GET", f"/api/v1/namespaces/{self.home}"))["metadata"]


@pytest.fixture
def site(plane, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    return Site(plane, tmp_path, capsys)


async def test_it_asks_first_and_without_purge_users_objects_stay(site, monkeypatch):
    await site.install()
    before = await site.left()
    async with site.running() as running:
        await site.use(running)
    borrowed = await site.left() - before
    for answer, complaint in (("n\n", "nothing was removed$"), ("", "pass --yes")):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        with pytest.raises(Error, match=complaint):
            await site.uninstall()
        assert await site.left() == before | borrowed

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    said = await site.uninstall()
    assert f"Deployment {site.home}/{site.name}" in said and "Finalizers stay on 1 Key, 1 ServiceAccount" in said
    assert await site.left() == borrowed - {"leases/NAME"} | {"customresourcedefinitions/keys.NAME.example.com"}
    assert (await site.plane.request("GET", f"{site.keys}/one"))["metadata"]["finalizers"] == ["example.com/copy"]
    assert "nothing to remove" in await site.uninstall()


async def test_a_purge_lets_the_clean_ups_run_and_ends_however_often_it_is_interrupted(site, monkeypatch):
    await site.install()
    async with site.running() as running:
        await site.use(running)
    with pytest.raises(Error, match=r"still waiting .* Key .*/one, which has the finalizers example\.com/copy"):
        await site.uninstall("--purge", "--yes", "--timeout=1ms")
    assert "no ready pod" in site.capsys.readouterr().out
    assert {"secrets/copy", "deployments/NAME"} <= await site.left()
    async with site.running() as running:
        await running.settle()

    delete = Server.delete

    async def delete_and_stop(server, found):
        await delete(server, found)
        if "deletionTimestamp" not in found.meta:
            raise Error("interrupted")

    monkeypatch.setattr(Server, "delete", delete_and_stop)
    interruptions = 0
    while True:
        try:
            await site.uninstall("--purge", "--yes")
            break
        except Error as error:
            assert str(error) == "interrupted"
            interruptions += 1
    assert interruptions >= 7
    assert await site.left() == {"serviceaccounts/guest"}
    assert await site.namespace_goes()
    guest = await site.plane.request("GET", f"/api/v1/namespaces/{site.shop}/serviceaccounts/guest")
    assert guest["metadata"]["finalizers"] == ["example.com/other"]


async def test_a_purge_spares_another_install_and_what_others_keep_in_the_namespace(site):
    await site.install()
    await site.install(f"{site.name}-second")
    before = await site.left()
    with pytest.raises(Error, match=f"would also take the objects of Deployment {site.name}-second/"):
        await site.uninstall("--purge", "--yes")
    assert await site.left() == before

    await site.uninstall("--yes", "--namespace", f"{site.name}-second")
    assert await site.left() == {each for each in before if "second" not in each}
    mine = {"metadata": {"name": site.name, "labels": {"app.kubernetes.io/name": site.name}}}
    await site.plane.request("POST", f"/api/v1/namespaces/{site.home}/configmaps", mine)
    assert "stays, since it holds 1 ConfigMap" in await site.uninstall("--purge", "--yes")
    assert await site.left() == {"configmaps/NAME"} and not await site.namespace_goes()


async def test_a_purge_spares_a_namespace_that_holds_what_cannot_be_watched(plane, site):
    """Some aggregated APIs are like that. Here, discovery says it of PodTemplates."""
    await site.install()
    template = {"metadata": {"name": "precious"}, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}
    await plane.request("POST", f"/api/v1/namespaces/{site.home}/podtemplates", template)
    listing = await plane.request("GET", "/api/v1")
    next(each for each in listing["resources"] if each["name"] == "podtemplates")["verbs"].remove("watch")
    async with plane.relay() as relay:
        relay.refuse(200, body=listing, where=lambda request: request.path == "/api/v1")
        assert "stays, since it holds 1 PodTemplate" in await site.uninstall("--purge", "--yes", via=relay)
    assert not await site.namespace_goes()


@pytest.mark.parametrize("more", [False, True])
async def test_helms_record_goes_unless_the_release_holds_something_else(site, tmp_path, more):
    manifests.main(["--format=helm", f"--output={tmp_path / 'chart'}", str(site.file)])
    if more:
        (tmp_path / "chart/templates/mine.yaml").write_text("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: mine}")
    words = ["install", "one", tmp_path / "chart", "--namespace", site.home, "--create-namespace"]
    env = {"HOME": str(tmp_path), "KUBECONFIG": str(site.plane.kubeconfig)}
    assert await (await asyncio.create_subprocess_exec(tool("helm"), *words, env=env)).wait() == 0
    await site.uninstall("--purge", "--yes")
    assert await site.left() == ({"configmaps/mine", "secrets/sh.helm.release.v1.one.v1"} if more else set())


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
async def test_an_application_with_the_operators_name_is_no_install(site, kind):
    await site.install()
    await site.plane.namespace(site.shop)
    labels = {"app.kubernetes.io/name": site.name}
    meta = {"name": site.name, "namespace": site.shop, "labels": labels}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "localhost/a"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    await site.plane.apply(
        {"apiVersion": "apps/v1", "kind": kind, "metadata": meta, "spec": spec},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": meta},
    )
    with pytest.raises(Error, match=f"{kind} {site.shop}/.* does not run windvane"):
        await site.uninstall("--yes", "--namespace", site.shop)
    await site.uninstall("--purge", "--yes")
    assert await site.left() == {"serviceaccounts/NAME", *(["deployments/NAME"] if kind == "Deployment" else [])}


@pytest.mark.parametrize("option", ["--namespace", "--kubeconfig", "--context"])
def test_an_unset_variable_does_not_choose_the_default(option):
    with pytest.raises(Error, match=f"{option} is empty"):
        uninstall.main([option, "", "--yes", "no-such-operator"])
