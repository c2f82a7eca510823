"""The image's programs, discovery, and what `windvane manifests` and `windvane diff` print."""

import asyncio
import os
import subprocess
import sys

import pytest
import yaml

from tests.operators.calico.stores.world import pool
from windvane import testing
from windvane.operators.calico import entrypoint


@pytest.fixture(scope="module")
def theirs(sources):
    return {
        each["kind"]: each for each in yaml.safe_load_all((sources / "calico-kdd/kube-controllers.yaml").read_text())
    }


@pytest.mark.parametrize("world", ["v3"], indirect=True)
async def test_the_entry_point_and_probes_work_as_upstream_spells_them_and_need_no_grpc(world, theirs, tmp_path):
    (container,) = theirs["Deployment"]["spec"]["template"]["spec"]["containers"]
    for name in ("calico", "check-status"):
        (tmp_path / name).symlink_to(entrypoint.__file__)
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['grpc'] = None")
    status, port = tmp_path / "status.json", testing.free_port()

    def command(program, *arguments):
        # Without site-packages, windvane cannot be imported.
        return [sys.executable, "-IS", tmp_path / program.removeprefix("/usr/bin/"), *arguments]

    async def probe(*words):
        done = await asyncio.to_thread(subprocess.run, command(*words), capture_output=True, text=True, timeout=60)
        return done.returncode, done.stdout.strip()

    ready, live = (
        [*container[f"{each}Probe"]["exec"]["command"], f"--file={status}"] for each in ("readiness", "liveness")
    )
    assert (await probe(*ready))[0] == 1
    env = os.environ | {each["name"]: each["value"] for each in container["env"]} | {"PYTHONPATH": str(tmp_path)}
    env |= {"KUBECONFIG": str(world.account.kubeconfig), "CALICO_API_GROUP": world.version}
    flags = [f"--status-file={status}", f"--health-port={port}", "--metrics-bind-address=0"]
    with subprocess.Popen(command("calico", *container["args"], *flags), env=env) as process:
        try:
            await testing.until(lambda: status.exists() and "false" not in status.read_text())
            for words in (ready, live, ["check-status", "-r", "-f", status], ["check-status", "-l", "-f", status]):
                assert await probe(*words) == (0, "Ready")
            assert await probe("calico", "health", "--host=127.0.0.1", f"--port={port}", "--type=liveness") == (0, "")
        finally:
            process.terminate()
    assert process.returncode == 0
    status.write_text('{"Readiness": {"Startup": {"Ready": true}, "A": {"Ready": false, "Reason": "down"}}}')
    assert [await probe(*ready), await probe(*live)] == [(1, "down"), (0, "Ready")]


@pytest.mark.parametrize("world", ["v1"], indirect=True)
async def test_discovery_is_retried_and_finds_v3_where_that_is_the_only_group(world):
    listed = await world.plane.request("GET", "/apis")
    listed["groups"] = [each for each in listed["groups"] if each["name"] != "crd.projectcalico.org"]
    async with world.plane.relay() as relay:
        relay.refuse(500, where=lambda request: request.path == "/apis", times=1)
        relay.refuse(200, body=listed, where=lambda request: request.path == "/apis")
        async with world.run("node", grace=None, via=relay):
            assert not await world.read("ClusterInformation")
    for plural in ("clusterinformations", "kubecontrollersconfigurations"):
        assert len((await world.plane.request("DELETE", f"/apis/projectcalico.org/v3/{plural}"))["items"]) == 1


@pytest.mark.slow
def test_the_manifests_for_kubernetes_ask_for_no_right_that_upstreams_role_lacks(theirs):
    command, env = [sys.executable, "-m", "windvane", "manifests", "calico"], {"DATASTORE_TYPE": "kubernetes"}
    ours = [*yaml.safe_load_all(subprocess.run(command, env=os.environ | env, capture_output=True, check=True).stdout)]

    def rights(roles):
        rules = [rule for role in roles for rule in role.get("rules", ())]
        return {
            (g, r, v) for each in rules for g in each["apiGroups"] for r in each["resources"] for v in each["verbs"]
        }

    allowed = rights([theirs["ClusterRole"]])
    assert ("crd.projectcalico.org", "ipamblocks", "update") in rights(ours)
    assert not {each for each in rights(ours) - allowed if (each[0], "*", each[2]) not in allowed}
    (pod,) = (each["spec"]["template"]["spec"] for each in ours if each["kind"] == "Deployment")
    (container,) = theirs["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert not pod.get("hostNetwork") and all(each in pod["containers"][0]["env"] for each in container["env"])


@pytest.mark.parametrize("world", ["etcd"], indirect=True)
async def test_a_rehearsal_describes_the_writes_to_etcd_and_makes_none(world, store):
    await world.service("web")
    await world.apply(pool("services", "192.0.2.0/29", 29, "LoadBalancer"))
    before, password = store.revision, "not-to-be-printed"
    env = (
        os.environ
        | world.env
        | {"KUBECONFIG": str(world.plane.kubeconfig), "ENABLED_CONTROLLERS": "profile,loadbalancer"}
        | {"ETCD_USERNAME": "calico", "ETCD_PASSWORD": password}
    )
    command = [sys.executable, "-m", "windvane", "diff", "calico"]
    done = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "Incomplete" not in done.stdout and store.revision == before
    assert password not in done.stdout + done.stderr
    for key in (
        "clusterinformations/default",
        "tiers/default",
        "kns.shop",
        "192.0.2.0-29, put /calico/ipam/v2/assignment",
    ):
        assert key in done.stdout
