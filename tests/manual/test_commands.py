"""The pages that open with a command. Those on `why`, `diff` and `explore` run in tests/rehearsal."""

import json
import re

import pytest

import windvane as wv
from examples import mirror
from tests.support.commands import started
from tests.support.manual import ROOT, Example, examples, opening
from windvane.kinds.apps_v1 import Deployment
from windvane.kinds.coordination_v1 import Lease
from windvane.kinds.core_v1 import ConfigMap
from windvane.kinds.rbac_v1 import ClusterRole

pytestmark = pytest.mark.xdist_group("manual")

STEP = ROOT / "examples/steps/mirror.yaml"


async def test_only_the_named_namespaces_are_served(plane):
    names = [await plane.namespace(each) for each in ("billing", "elsewhere", "shop")]
    async with opening("namespaces.md").running(plane) as running:
        await plane.apply(STEP)
        for name in names:
            wish = mirror.Mirror(metadata=wv.Meta(name="narrow"), spec=mirror.MirrorSpec(source="settings"))
            await plane.api(mirror.Mirror, name).create(wish)
        await running.settle()
    assert [name for name in names if await plane.api(ConfigMap, name).get("narrow")] == ["billing", "shop"]
    for name in names:
        await plane.api(mirror.Mirror, name).delete("narrow")


async def test_flags_name_the_lease_and_open_the_metrics(plane):
    namespace = await plane.namespace()
    async with opening("command-line.md").running(plane, namespace=namespace) as running:
        await running.settle()
        assert "metrics" in running.addresses
    assert [each.key.name for each in await plane.api(Lease, namespace).list()] == ["copies"]


async def test_a_context_chooses_the_cluster(plane, tmp_path, monkeypatch):
    namespace = await plane.namespace()
    (config,) = wv.load_yaml(plane.kubeconfig.read_bytes(), "the kubeconfig")
    config["contexts"].append(
        {"name": "staging", "context": config["contexts"][0]["context"] | {"namespace": namespace}}
    )
    (tmp_path / "clusters.yaml").write_text(json.dumps(config))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    with started(*opening("connecting.md").words[1:]):
        await plane.api(Lease, namespace).wait("mirror", bool, timeout=60)


async def test_an_operator_is_installed_upgraded_and_removed(plane, tmp_path):
    deployments, roles = plane.api(Deployment, "mirror"), plane.api(ClusterRole)
    await opening("deploying.md").run(plane, tmp_path)
    assert (await deployments.get("mirror")).spec.template.spec.containers[0].image == "registry.example.com/mirror:1"
    await roles.delete("mirror.mirror")
    await opening("upgrading.md").run(plane, tmp_path)
    assert await roles.get("mirror.mirror")
    await opening("uninstalling.md").run(plane, tmp_path, stdin="y\n")
    assert (await deployments.get("mirror"), await roles.get("mirror.mirror")) == (None, None)
    assert await plane.api(mirror.Mirror).served()


async def test_a_new_project_passes_the_test_in_the_guide_and_runs_under_dev(plane, tmp_path, monkeypatch):
    new, page = opening("tutorial.md"), opening("developing.md")
    assert page.commands[:-1] == new.commands
    await new.run(plane, tmp_path)
    monkeypatch.chdir(tmp_path / "sites")
    Example("python", (tmp_path / "sites/controller.py").read_text()).module(monkeypatch, "controller")
    await opening("testing.md").module(monkeypatch).test_a_greeting_is_published(plane)
    with started(*page.words[1:]) as dev:
        await dev.says("export KUBECONFIG=")
        async with wv.connect(re.search(r"export KUBECONFIG=(\S+)", dev.output)[1]) as kube:
            await kube.api(Lease, "default").wait("sites", bool, timeout=60)
        dev.terminate()
        await dev.status()


@pytest.mark.parametrize(
    ("name", "page"),
    {
        "cloud-credentials": opening("operators/cloud-credentials.md"),
        "cluster-proxy": opening("operators/cluster-proxy.md"),
        "multicluster": opening("operators/multicluster.md"),
        "vpc-resources": opening("operators/vpc-resources.md"),
    }.items(),
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_bundled_operator_is_installed(plane, tmp_path, name, page):
    await page.replace("IMAGE", f"registry.example.com/{name}").run(plane, tmp_path)
    pods = [each.spec.template.spec for each in await plane.api(Deployment).list()]
    assert f"registry.example.com/{name}" in [each.containers[0].image for each in pods]
    # No pod answers them here.
    for kind in ("validating", "mutating"):
        await plane.request("DELETE", f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")
    (sample, *_) = wv.load_yaml(examples(f"operators/{name}.md", "yaml")[0].text.encode(), name)
    if namespace := sample["metadata"].get("namespace"):
        await plane.namespace(namespace)
    await plane.apply(sample, strict=True, dry_run=True)
