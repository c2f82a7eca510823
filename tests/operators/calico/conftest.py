import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml

from tests.operators.calico.support import ALL, Store
from windvane import testing
from windvane.operators.calico.access import Access, parse_endpoints
from windvane.operators.calico.etcd import Etcd


@pytest.fixture(scope="package", autouse=True)
def no_real_datastore():
    """A shell that is set up for calicoctl must not lead a test's process to that etcd."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("CALICO_", "ETCD_", "DATASTORE_TYPE"))]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="package")
def datastore():
    """Calico's own etcd, apart from the API server's."""
    with testing.Etcd() as etcd, Store(etcd) as store:
        yield store


@pytest.fixture
def store(datastore):
    datastore.clear()
    return datastore


@pytest.fixture
async def client(store):
    """The operator's etcd client on its own."""

    etcd = Etcd(Access(endpoints=parse_endpoints(store.etcd.url)))
    await etcd.open()
    yield etcd
    await etcd.close()


@pytest.fixture(scope="package")
def rules():
    """Upstream's ClusterRole where its manifest is at hand, and otherwise the part of it that matters here."""
    if folder := os.environ.get("WINDVANE_UPSTREAM"):
        documents = yaml.safe_load_all(Path(folder, "calico/kube-controllers.yaml").read_text())
        return next(each["rules"] for each in documents if each["kind"] == "ClusterRole")
    kinds = ["pods", "nodes", "namespaces", "serviceaccounts"]
    return [
        {"apiGroups": [""], "resources": kinds, "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["services", "services/status"], "verbs": ["get", "list", "watch", "update"]},
        {"apiGroups": ["networking.k8s.io"], "resources": ["networkpolicies"], "verbs": ["list", "watch"]},
    ]


@pytest.fixture(scope="package")
def accounts():
    return {}


@pytest.fixture
async def account(plane, rules, accounts):
    if not accounts:
        accounts["upstream"] = await plane.service_account("kube-system", "calico-tests", rules=rules)
    return accounts["upstream"]


@pytest.fixture
async def ns(plane):
    return await plane.namespace()


@pytest.fixture
def env(store):
    return {"ETCD_ENDPOINTS": store.etcd.url, "ENABLED_CONTROLLERS": ALL}


@pytest.fixture
def calico(plane, account, env, tmp_path):
    """Runs the operator in this process: `async with calico("policy", VARIABLE="value")`."""
    from windvane.operators.calico.setup import operator

    @asynccontextmanager
    async def run(controllers=ALL, *flags, via=None, **variables):
        variables = env | {"ENABLED_CONTROLLERS": controllers} | variables
        flags = (f"--status-file={tmp_path / 'status.json'}", *flags)
        async with plane.run(operator, *flags, env=variables, service_account=account, via=via) as running:
            yield running

    return run
