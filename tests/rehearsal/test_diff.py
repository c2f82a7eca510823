"""`windvane diff` predicts what an operator would do, and does none of it."""

import asyncio
import base64
import json
from pathlib import Path

import pytest

import windvane as wv
from tests.rehearsal import subject
from tests.rehearsal.subject import Db, Spec
from windvane import testing
from windvane._model.diff import dotted
from windvane._rehearsal.objects import Ref, differences, without_bookkeeping
from windvane.kinds.core_v1 import ConfigMap, Secret

pytestmark = pytest.mark.xdist_group("rehearsal")

READ = ["get", "list"]
LEAKY = """
import asyncio, logging, multiprocessing, os, pathlib, subprocess, tempfile, urllib.request
import windvane as wv
from windvane.kinds.core_v1 import ConfigMap, Secret

WAYS = "socket", "thread", "program", "file", "client", "worker", "pipe", "descriptor"

class Options(wv.Model):
    url: str = ""
    file: str = ""

def setup(mgr, options):
    secrets = mgr.cache(Secret, "patch", namespace="leaky")
    maps = mgr.api(ConfigMap, "apply", namespace="leaky")

    @mgr.reconciler(secrets)
    async def copy(secret):
        password = secret.data["password"].decode()
        print(password), logging.error(password)
        await maps.apply(ConfigMap(metadata=wv.Meta(name="url"), data={"url": f"db://app?password={password}"}))
        await secrets.patch(secret, wv.replace(secret, data={"password": b"a-new-password", "user": b"somebody"}))
        raise wv.Terminal(f"cannot use {password}")

    @mgr.controller(wv.Keys.of("fenced", "grpc", *WAYS))
    async def outside(way):
        if way == "client":
            async with wv.connect() as client:
                await client.api(ConfigMap, "leaky").create(ConfigMap(metadata=wv.Meta(name="unseen")))
        if way == "worker":
            multiprocessing.get_context("spawn").Process(target=os.mkdir, args=(options.file,)).start()
        if way == "pipe":
            os.mkfifo(options.file)
        if way == "descriptor":
            os.unlink("leaky.py", dir_fd=os.open(os.path.dirname(options.file), os.O_RDONLY))
        if way == "fenced":
            await mgr.fence("create the bucket photos")
        if way in ("fenced", "socket"):
            await asyncio.open_connection(*options.url[7:].split(":"))
        if way == "thread":
            await asyncio.to_thread(urllib.request.urlopen, options.url)
        if way == "program":
            subprocess.run(["touch", options.file])
        if way == "file":
            pathlib.Path(options.file).write_text("")
        if way == "grpc":
            import grpc
            await grpc.aio.insecure_channel(options.url[7:]).unary_unary("/a/b")(b"", timeout=5)

    @mgr.task()
    async def slow():
        await asyncio.sleep(3600)

    @mgr.singleton()
    async def later():
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "scratch").write_text("")
        return wv.Requeue(after=3600)

operator = wv.Operator("leaky", setup, Options)
"""
OWN_CLIENT = """
import windvane as wv
from windvane.kinds.core_v1 import ConfigMap

def setup(mgr):
    @mgr.singleton()
    async def make():
        async with wv.connect() as client:
            await client.api(ConfigMap, "default").create(ConfigMap(metadata=wv.Meta(name="unseen")))

operator = wv.Operator("own", setup)
"""
MISFIT = """
import windvane as wv
from windvane.kinds.core_v1 import ConfigMap

class Data(wv.Model):
    size: int

class Sized(wv.Resource):
    KIND = ConfigMap.KIND
    data: Data

def setup(mgr):
    @mgr.reconciler(mgr.cache(Sized, namespace="NAMESPACE"))
    async def look(sized):
        pass

operator = wv.Operator("misfit", setup)
"""


async def everything(plane, namespace):
    found = {}
    for path, kind in (("api/v1", "ConfigMap"), ("api/v1", "Secret"), ("apis/rehearsal.example.com/v1", "Db")):
        for each in (await plane.request("GET", f"/{path}/namespaces/{namespace}/{kind.lower()}s"))["items"]:
            found[Ref(kind, namespace, each["metadata"]["name"])] = without_bookkeeping(each)
    return found


@pytest.fixture
async def deployed(plane):
    """A namespace in which the subject has run."""
    namespace = await plane.namespace()
    dbs = plane.api(Db, namespace)
    async with plane.run(subject.operator) as running:
        await dbs.create(Db(metadata=wv.Meta(name="shop"), spec=Spec(replicas=2)))
        await running.settle()
    yield namespace
    async with plane.run(subject.operator) as running:
        await dbs.delete(await dbs.get("shop"))
        await running.settle()
    for plural in ("configmaps", "secrets"):
        await plane.request("DELETE", f"/api/v1/namespaces/{namespace}/{plural}")


async def test_the_running_release_changes_nothing_and_needs_only_to_read(plane, deployed, windvane):
    reader = await plane.service_account(
        "default", "reader", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": READ}]
    )
    status, out, err = await windvane("diff", subject.__file__, account=reader)
    assert (status, out) == (0, ""), err
    assert "Nothing would change. Copied " in err


async def test_it_predicts_what_an_edit_and_a_changed_release_then_do(plane, deployed, windvane, tmp_path):
    changed = tmp_path / "changed.py"
    changed.write_text(Path(subject.__file__).read_text().replace('{"role": "member"}', '{"part": "replica"}'))
    edit = {"apiVersion": Db.KIND.api_version, "kind": "Db", "metadata": {"name": "shop", "namespace": deployed}}
    edit["spec"] = {"replicas": 1, "mode": "strict"}
    (tmp_path / "edit.json").write_text(json.dumps(edit))
    before = await everything(plane, deployed)
    with plane.relay() as relay:
        words = "diff", "--json", "--with", str(tmp_path / "edit.json"), str(changed)
        status, out, err = await windvane(*words, account=relay.admin)
        assert {each.method for each in relay.requests} == {"GET"}
    assert status == 1, err
    predicted = {Ref(each["kind"], each["namespace"], each["name"]): each for each in json.loads(out)["changes"]}

    await plane.request("PATCH", f"/apis/{Db.KIND.api_version}/namespaces/{deployed}/dbs/shop", {"spec": edit["spec"]})
    async with plane.spawn(changed):
        await testing.until(lambda: _members(plane, deployed, 1))
    after = await everything(plane, deployed)
    happened = {
        ref: sorted(dotted(path) for path, _, _ in differences(before.get(ref), after.get(ref)) if path)
        for ref in before.keys() | after.keys()
        if before.get(ref) != after.get(ref)
    }
    assert {ref: sorted(each["fields"]) for ref, each in predicted.items()} == happened
    member = predicted[Ref("ConfigMap", deployed, "shop-member-0")]
    assert {"-  role: member", "+  part: replica"} <= set(member["diff"])
    assert member["by"] == [f"database {deployed}/shop"]
    assert predicted[Ref("ConfigMap", deployed, "shop-member-1")]["action"] == "delete"


async def _members(plane, namespace, count):
    return (await plane.api(Db, namespace).get("shop")).status.members == count


async def test_nothing_outside_is_touched_and_no_secret_is_shown(plane, windvane, tmp_path):
    secrets = plane.api(Secret, await plane.namespace("leaky"))
    stored = await secrets.create(Secret(metadata=wv.Meta(name="db"), data={"password": b"hunter2-hunter2"}))
    (tmp_path / "leaky.py").write_text(LEAKY)
    callers = []
    async with await asyncio.start_server(lambda _, writer: callers.append(writer.close()), "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        status, out, err = await windvane("diff", str(tmp_path / "leaky.py"), f"--url={url}", f"--file={tmp_path}/made")
    assert (status, callers, (tmp_path / "made").exists(), await secrets.get("db")) == (1, [], False, stored), err
    for value in (b"hunter2-hunter2", b"a-new-password", b"somebody"):
        assert value.decode() not in out + err
        assert base64.b64encode(value).decode() not in out + err
    assert "+  password: '*** (changed)'\n+  user: '***'" in out
    assert "=== outside the cluster, by outside fenced: create the bucket photos" in out
    stopped = {line.split()[3] for line in out.splitlines() if line.startswith("not seen: outside ")}
    assert stopped == {"socket", "thread", "program", "file", "client", "worker", "pipe", "descriptor"}
    assert "outside client tried to reach the cluster with a client of its own" in out
    assert "not seen: later" not in out
    assert "tasks had not finished, and may do more later: slow." in err
    assert "beyond ten minutes, and may do more later: later." in err
    assert "Incomplete" in out.splitlines()[-1]


async def test_a_client_of_its_own_is_not_passed_over_even_if_it_may_connect(windvane, tmp_path):
    (tmp_path / "own.py").write_text(OWN_CLIENT)
    status, out, err = await windvane("diff", "--allow-outside", str(tmp_path / "own.py"))
    assert status == 2, err
    assert "tried to reach the cluster with a client of its own" in out


async def test_an_edit_with_nothing_in_it_is_refused(windvane, tmp_path):
    (empty := tmp_path / "edit.yaml").write_text("# nothing\n")
    status, _, err = await windvane("diff", "--with", str(empty), subject.__file__)
    assert (status, err) == (2, f"windvane: --with: {empty} holds no object\n")


async def test_a_release_that_cannot_read_the_stored_objects_is_not_called_harmless(plane, windvane, tmp_path):
    namespace = await plane.namespace()
    await plane.api(ConfigMap, namespace).create(ConfigMap(metadata=wv.Meta(name="old"), data={"size": "large"}))
    (tmp_path / "misfit.py").write_text(MISFIT.replace("NAMESPACE", namespace))
    status, out, err = await windvane("diff", str(tmp_path / "misfit.py"))
    assert status == 2, err
    assert out.startswith("not seen: configmaps")
    assert f"{namespace}/old does not fit Sized: Expected `int`, got `str` - at `$.data.size`" in out


@pytest.mark.parametrize(("command", "option"), [("diff", "--with"), ("explore", "--step")])
async def test_an_option_after_the_operator_is_told_its_place(windvane, command, option):
    status, _, err = await windvane(command, subject.__file__, option, "edit.yaml")
    assert (status, err) == (2, f"windvane: {option} goes before the operator\n")


async def test_a_kind_that_may_not_be_read_is_named(plane, deployed, windvane):
    kinds = ["dbs", "configmaps", "namespaces", "customresourcedefinitions"]
    account = await plane.service_account(
        "default", "partial", rules=[{"apiGroups": ["*"], "resources": kinds, "verbs": READ}]
    )
    status, out, err = await windvane("diff", subject.__file__, account=account)
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("windvane: cannot read secrets from the cluster")
