import asyncio
import os
from pathlib import Path

import pytest
import yaml

from tests.operators.vpc_resources.front import Front
from tests.operators.vpc_resources.world import World
from tests.support import moto
from windvane import testing
from windvane._manifests.crd import crd, schemaless_crd
from windvane.operators.vpc_resources import kinds


@pytest.fixture(scope="package")
def aws():
    with moto.serve() as server:
        yield server


@pytest.fixture(scope="package")
def installed():
    """A plane of our own, since the operator acts on every node and pod, with its CRDs and the account to run as.

    That account has upstream's roles. Without upstream's files it is None, and each run gets the derived roles.
    """

    async def install():
        if not (folder := os.environ.get("WINDVANE_UPSTREAM")):
            definitions = [crd(kinds.SecurityGroupPolicy), crd(kinds.CNINode), schemaless_crd(kinds.ENIConfig.KIND)]
            await plane.apply(definitions)
            return definitions, None
        upstream = Path(folder, "vpc-resources")
        definitions = [yaml.safe_load(path.read_text()) for path in sorted((upstream / "crds").iterdir())]
        (cni_node,) = [each for each in definitions if each["spec"]["names"]["kind"] == "CNINode"]
        fields = cni_node["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        # As upstream has had them since our copy was taken.
        fields["spec"]["properties"]["managedBy"] = {"type": "string"}
        fields["status"]["x-kubernetes-preserve-unknown-fields"] = True
        roles = [upstream / "deploy/role.yaml", upstream / "deploy/leader_election_role.yaml"]
        subject = {"kind": "ServiceAccount", "name": "vpc-resource-controller", "namespace": "kube-system"}
        account = await plane.service_account(subject["namespace"], subject["name"])
        bindings = [
            {
                "apiVersion": role["apiVersion"],
                "kind": f"{role['kind']}Binding",
                "metadata": {"name": role["metadata"]["name"]},
                "roleRef": {"kind": role["kind"], "name": role["metadata"]["name"]},
                "subjects": [subject],
            }
            for role in await plane.apply(roles, namespace="kube-system")
        ]
        await plane.apply(definitions, bindings, namespace="kube-system")
        return definitions, account

    with testing.Plane() as plane:
        yield plane, *asyncio.run(install())


@pytest.fixture
async def world(installed, aws, monkeypatch):
    plane, _, account = installed
    with Front(aws) as front:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in moto.environment(front.url).items():
            monkeypatch.setenv(name, value)
        made = World(plane, account, front, await plane.namespace())
        await made.configure(branch_eni_cooldown=0)
        yield made
        await made.clear()
    assert front.mistakes == []
