import asyncio
import json
import os
import re
import secrets
import signal
from contextlib import aclosing, contextmanager
from pathlib import Path

import pytest

import windvane as wv
from tests.support.commands import command, started
from windvane._cli.dev import sources
from windvane._cli.dev.cluster import Developer
from windvane._manifests.crd import schemaless_crd
from windvane.testing import until

SOURCE = """
import windvane as wv
from windvane import pki
from windvane.kinds.core_v1 import ConfigMap
from wording import WORD

class Spec(wv.Model):
    size: int = 0

class Thing(wv.Resource):
    KIND = wv.Kind("GROUP/v1", "Thing", "things", define=True)
    spec: Spec

class Foreign(wv.Resource):
    KIND = wv.Kind("GROUP/v1", "Foreign", "foreigns")

def setup(mgr):
    things, copies = mgr.cache(Thing), mgr.api(ConfigMap, "apply", namespace=mgr.namespace)
    mgr.api(Foreign, "get")
    pki.serve_self_signed(mgr, service="SERVICE")
    mgr.elect()

    @mgr.reconciler(things)
    async def copy(thing):
        await copies.apply(ConfigMap(metadata=wv.Meta(name=thing.key.name), data={"word": WORD}), owner=thing)

    @mgr.validate(Thing, "/size")
    async def size(review):
        if review.object.spec.size == 13:
            raise wv.Denied("unlucky")

operator = wv.Operator("things", setup)
"""
CONVERTING = """
class Newer(wv.Resource):
    KIND = wv.Kind("GROUP/v2", "Thing", "things", define=True, storage=True)
    spec: Spec

def setup(mgr):
    for pair in ((Thing, Newer), (Newer, Thing)):
        mgr.convert(*pair)(lambda thing: thing)
"""
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
NO_DEBUG_PORT = "--debug-bind-address=0"


class Project:
    def __init__(self, folder):
        self.name = f"dev-{secrets.token_hex(3)}"
        self.group, self.file = f"{self.name}.example.com", folder / "operator.py"
        self.file.write_text(SOURCE.replace("GROUP", self.group).replace("SERVICE", self.name))
        (folder / "wording.py").write_text("WORD = 'one'")

    def edit(self, old, new, name="operator.py"):
        file = self.file.with_name(name)
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    async def create(self, cluster, name, namespace="default", **spec):
        body = {"apiVersion": f"{self.group}/v1", "kind": "Thing", "metadata": {"name": name}, "spec": spec}
        return await cluster.request("POST", f"/apis/{self.group}/v1/namespaces/{namespace}/things", body)

    async def is_guarded(self, cluster, namespace="default"):
        """The server takes a moment to trust a new certificate."""

        async def refused():
            with pytest.raises(wv.ApiError) as raised:
                await self.create(cluster, "unlucky", namespace, size=13)
            return "denied the request: unlucky" in str(raised.value)

        await until(refused)

    def crd(self, kind, plural):
        crd = schemaless_crd(wv.Kind(f"{self.group}/v1", kind, plural))
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "theirs"
        return crd


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


async def leads(dev, times):
    await dev.says("became the leader")
    await until(lambda: dev.output.count("became the leader") >= times)


async def lent(cluster):
    found = []
    for path in (
        WEBHOOKS,
        "/api/v1/serviceaccounts",
        *(f"{RBAC}/{x}{y}" for x in ("", "cluster") for y in ("roles", "rolebindings")),
    ):
        found += (await cluster.request("GET", f"{path}?labelSelector=dev.windvane/session"))["items"]
    return found


def descendants(pid):
    children = [int(each) for task in Path(f"/proc/{pid}/task").glob("*/children") for each in task.read_text().split()]
    return [*children, *(each for child in children for each in descendants(child))]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
async def test_a_local_session_follows_each_edit_survives_mistakes_and_leaves_nothing(project):
    with started("dev", project.file) as dev:
        await leads(dev, 1)
        kubeconfig = Path(re.search(r"export KUBECONFIG=(\S+)", dev.output)[1])
        async with aclosing(Developer(wv.Connection.load(kubeconfig, env={}))) as cluster:

            async def word_is(word, name="a"):
                copy = await cluster.find(f"/api/v1/namespaces/default/configmaps/{name}")
                return copy and copy["data"] == {"word": word}

            await project.is_guarded(cluster)
            await project.create(cluster, "a")
            await until(lambda: word_is("one"))
            assert await cluster.find(f"{CRDS}/foreigns.{project.group}")
            # It names an address only where something else had the usual one.
            address = re.search(r"windvane why(.*) NAMESPACE/NAME", dev.output)[1].split()
            assert "default/a in copy" in (await asyncio.to_thread(command, "why", *address, "default/a")).stdout

            own = wv.Connection.load(kubeconfig.with_name("operator-kubeconfig"), env={})
            async with aclosing(Developer(own)) as operator:
                with pytest.raises(wv.ApiError, match=r"system:serviceaccount:default:things.* cannot list"):
                    await operator.request("GET", "/api/v1/namespaces/default/secrets")

                project.edit("'one'", "'two", "wording.py")
                await dev.says("the last good version keeps running")
                assert "SyntaxError" in dev.output and "loader.py" not in dev.output
                await project.create(cluster, "b")
                await until(lambda: word_is("one", "b"))

                project.edit("size: int = 0", "size: int = 0\n    colour: str = ''")
                project.edit('mgr.api(Foreign, "get")', 'mgr.permit("list", resources=["secrets"])')
                project.edit('@mgr.validate(Thing, "/size")', "")
                project.edit("'two", "'two'", "wording.py")
                await until(lambda: word_is("two"))
                await operator.request("GET", "/api/v1/namespaces/default/secrets")
            assert (await project.create(cluster, "c", size=13, colour="red"))["spec"] == {"size": 13, "colour": "red"}

        family = descendants(dev.pid)
        dev.send_signal(signal.SIGINT)
        assert await dev.status() == 0
        assert len(family) >= 3 and not any(map(is_alive, family)) and not kubeconfig.parent.exists()


@contextmanager
def on_existing(kubeconfig, project, namespace):
    with started("dev", "--existing", "--kubeconfig", kubeconfig, "-n", namespace, project.file, NO_DEBUG_PORT) as dev:
        yield dev


async def test_an_existing_cluster_is_named_kept_to_and_left_without_webhooks_or_roles(plane, project, tmp_path):
    namespace, kubeconfig = await plane.namespace(), tmp_path / "kubeconfig"
    config = json.loads(plane.kubeconfig.read_text())
    kubeconfig.write_text(json.dumps(config))
    with on_existing(kubeconfig, project, namespace) as dev:
        await leads(dev, 1)
        assert f"the context plane, at {plane.admin.server}" in dev.output
        await project.is_guarded(plane, namespace)
        assert f"no CRD foreigns.{project.group}" in dev.output
        with pytest.raises(wv.NotFound):
            await plane.request("GET", f"{CRDS}/foreigns.{project.group}")

        kubeconfig.write_text(json.dumps(config | {"current-context": "production"}))
        project.edit("'one'", "'two'", "wording.py")
        await leads(dev, 2)
        await project.is_guarded(plane, namespace)
        assert len(await lent(plane)) == 6
        dev.send_signal(signal.SIGINT)
        assert await dev.status() == 0
    assert await lent(plane) == []
    assert not [
        each for each in (await plane.request("GET", WEBHOOKS))["items"] if "marker" in each["metadata"]["name"]
    ]


async def test_other_peoples_crds_are_untouched_and_even_sigkill_leaves_nothing(plane, project):
    theirs = await plane.apply(project.crd("Thing", "things"), project.crd("Foreign", "foreigns"))
    with on_existing(plane.kubeconfig, project, await plane.namespace()) as dev:
        await leads(dev, 1)
        assert f"the CRD things.{project.group} was written by someone else" in dev.output
        assert await lent(plane)
        family = descendants(dev.pid)
        dev.kill()
        await until(lambda: not any(map(is_alive, family)))
    assert await lent(plane) == []
    for crd in theirs:
        assert (await plane.request("GET", f"{CRDS}/{crd['metadata']['name']}"))["spec"] == crd["spec"]


async def test_it_waits_out_a_bad_start_a_deployed_twin_and_a_crash(plane, project):
    twin = {"metadata": {"name": project.name, "labels": {"app.kubernetes.io/name": project.name}}}
    await plane.request("POST", WEBHOOKS, twin)
    project.edit("import WORD", "import WORD; import later")
    with on_existing(plane.kubeconfig, project, await plane.namespace()) as dev:
        await dev.says("not running; waiting for a save")
        project.file.with_name("later.py").touch()
        await dev.says(f"things is deployed here (ValidatingWebhookConfiguration {project.name})")
        assert await lent(plane) == []

        await plane.request("DELETE", f"{WEBHOOKS}/{project.name}")
        project.edit("mgr.elect()", "@mgr.task()\n    async def fail(): raise wv.Terminal('on purpose')")
        await dev.says("the operator exited with status 1; waiting for a save")
        assert not [each for each in await lent(plane) if "webhooks" in each]
        dev.terminate()
        assert await dev.status() == 0


async def test_a_remote_cluster_is_never_told_to_call_this_machine(plane, project, tmp_path):
    config = json.loads(plane.kubeconfig.read_text())
    # Loopback, in a spelling that is not recognised as such.
    server = plane.admin.server.replace("127.0.0.1", "127.1")
    config["clusters"][0]["cluster"] |= {"server": server, "tls-server-name": "localhost"}
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    project.edit("def setup(mgr):\n", CONVERTING.replace("GROUP", project.group))
    with on_existing(kubeconfig, project, await plane.namespace()) as dev:
        await dev.says("would be left calling a conversion webhook on this machine")
        project.edit("for pair in ((Thing, Newer), (Newer, Thing))", "for pair in ()")
        await leads(dev, 1)
        assert "webhooks are NOT registered" in dev.output
        assert not [each for each in await lent(plane) if "webhooks" in each]
        assert (await plane.request("GET", f"{CRDS}/things.{project.group}"))["spec"]["conversion"][
            "strategy"
        ] == "None"
        dev.terminate()
        assert await dev.status() == 0
    assert await lent(plane) == []


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["missing.py"], 'cannot read "missing.py"'),
        (["operator.py", "--bogus"], "--bogus"),
        (["operator.py", "--context=other"], "before the operator"),
        (["--context=other", "operator.py"], "add --existing"),
        (["--existing", "operator.py"], "no current-context is set"),
    ],
)
def test_a_wrong_command_line_is_one_line_and_starts_nothing(project, argv, cause):
    # From another folder, since `python -m` would take this operator.py for the standard module.
    (folder := project.file.parent / "elsewhere").mkdir()
    done = command("dev", *(project.file if each == "operator.py" else each for each in argv), cwd=folder)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and cause in line


def test_a_save_is_noticed_whatever_the_editor_does_to_the_file(tmp_path):
    (file := tmp_path / "a.py").write_text("one")
    before = sources.stamps([file], neighbours=False)
    (tmp_path / "test_a.py").touch()
    assert sources.differences(before, sources.stamps([file], neighbours=False), since=0) == []
    (draft := tmp_path / "draft").write_text("two")
    os.utime(draft, ns=(0, file.stat().st_mtime_ns))
    draft.replace(file)
    assert sources.differences(before, sources.stamps([file], neighbours=False), since=0) == [os.path.relpath(file)]


@pytest.mark.slow
async def test_a_local_session_takes_only_the_named_variables_from_the_shell(tmp_path, monkeypatch):
    file = tmp_path / "sweeper.py"
    file.write_text(
        "from typing import Annotated\n"
        "import windvane as wv\n"
        "class Options(wv.Model):\n"
        "    store: Annotated[str, wv.Flag(env='STORE')] = 'none'\n"
        "    color: Annotated[str, wv.Flag(env='COLOR')] = 'none'\n"
        "operator = wv.Operator('sweeper', lambda _, got: print('got', got.store, got.color, flush=True), Options)\n"
    )
    monkeypatch.setenv("STORE", "production")
    monkeypatch.setenv("COLOR", "red")
    with started("dev", "--env", "COLOR", file, NO_DEBUG_PORT) as dev:
        await dev.says("got none red")
        assert "ignoring STORE from your shell" in dev.output
        assert "production" not in dev.output
