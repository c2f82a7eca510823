import asyncio
import os

import pytest

from tests.operators.cloud_credentials.gcp import Google
from tests.operators.cloud_credentials.graph import Graph
from tests.operators.cloud_credentials.iam import Iam
from tests.operators.cloud_credentials.support import APP, NS, Cluster
from tests.support import moto
from windvane import testing
from windvane._manifests.crd import crd, schemaless_crd
from windvane.operators.cloud_credentials import trust
from windvane.operators.cloud_credentials.kinds import APIServer, CredentialsRequest

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_system_store(monkeypatch, tmp_path):
    """Each of hundreds of starts would parse it, and no test has a use for a public authority."""
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.setattr(trust, "CLUSTER_BUNDLE", tmp_path / "cluster-bundle")


@pytest.fixture(scope="package")
def plain_plane():
    """Nothing of OpenShift's: our own CRD, and the roles that the operator declares."""

    async def prepare():
        await plane.apply(crd(CredentialsRequest))
        for name in (NS, APP):
            await plane.namespace(name)

    with testing.Plane() as plane:
        asyncio.run(prepare())
        yield plane


@pytest.fixture(scope="package")
def openshift_plane(upstream):
    """Upstream's CRDs, and an account with upstream's roles."""
    folder = upstream / "cloud-credentials"

    async def prepare():
        await plane.namespace(APP)
        account = await plane.service_account(NS, "cloud-credential-operator")
        bindings = [
            {
                "apiVersion": f"{RBAC}/v1",
                "kind": f"{kind}Binding",
                "metadata": {"name": "cloud-credential-operator"},
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": "cloud-credential-operator-role"},
                "subjects": [{"kind": "ServiceAccount", "name": "cloud-credential-operator", "namespace": NS}],
            }
            for kind in ("Role", "ClusterRole")
        ]
        roles = [folder / "samples" / name for name in ("01-role.yaml", "01-cluster-role.yaml")]
        await plane.apply(folder / "crds", schemaless_crd(APIServer.KIND), roles, bindings, namespace=NS)
        return account

    with testing.Plane() as plane:
        yield plane, asyncio.run(prepare())


@pytest.fixture
def flavour(request):
    """A test that takes `cluster` runs on plain Kubernetes unless it is marked with `on_openshift` or `on_both`."""
    if getattr(request, "param", "plain") == "openshift":
        return request.getfixturevalue("openshift_plane")
    return request.getfixturevalue("plain_plane"), None


@pytest.fixture
async def cluster(flavour):
    cluster = Cluster(*flavour)
    yield cluster
    await cluster.clear()


@pytest.fixture(scope="package")
def moto_server():
    with moto.serve() as server:
        yield server


@pytest.fixture
async def iam(cluster, moto_server):
    moto_server.reset()
    async with (front := Iam(moto_server)).serving() as cluster.env["AWS_ENDPOINT_URL_IAM"]:
        yield front


@pytest.fixture
async def google(cluster):
    async with (fake := Google()).serving() as cluster.endpoints["gcp"]:
        yield fake


@pytest.fixture
async def graph(cluster):
    async with (fake := Graph()).serving() as cluster.endpoints["azure"]:
        yield fake


@pytest.fixture(params=["AWS", "GCP"])
def cloud(request, cluster):
    """Each platform that can mint."""
    fake = request.getfixturevalue({"AWS": "iam", "GCP": "google"}[request.param])
    fake.platform = request.param
    return fake
