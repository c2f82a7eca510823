"""Tests that run on etcd and on both groups of custom resources, under upstream's roles."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml

from tests.operators.calico.stores.world import V3, InEtcd, InKubernetes, configuration
from tests.operators.calico.support import swept
from windvane import testing
from windvane.operators.calico.setup import operator


def rules_in(path):
    return next(each["rules"] for each in yaml.safe_load_all(path.read_text()) if each["kind"] == "ClusterRole")


@pytest.fixture(scope="package")
def sources():
    if not (folder := os.environ.get("WINDVANE_UPSTREAM")):
        pytest.skip("WINDVANE_UPSTREAM is not set")
    return Path(folder)


@pytest.fixture(scope="package")
def prepared(sources):
    """A plane of their own, since these controllers act on every Node and Service."""
    crds = [*sources.glob("calico-kdd/crd.*.yaml"), sources / "calico-kdd/v3"]

    async def prepare():
        await plane.apply(crds)
        await plane.namespace("shop")
        return {
            name: await plane.service_account(
                "kube-system", name, rules=rules_in(sources / name / "kube-controllers.yaml")
            )
            for name in ("calico", "calico-kdd")
        }

    with testing.Plane(flags=["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"]) as plane:
        yield plane, asyncio.run(prepare())


@pytest.fixture(params=["etcd", "v1", "v3"])
async def world(request, prepared, store, tmp_path):
    plane, accounts = prepared
    if request.param == "etcd":
        world, env, account = InEtcd(plane, store), {"ETCD_ENDPOINTS": store.etcd.url}, accounts["calico"]
    else:
        world, account = InKubernetes(plane, request.param), accounts["calico-kdd"]
        env = {"DATASTORE_TYPE": "kubernetes", "ETCD_ENDPOINTS": "ignored"}
        env |= {"CALICO_API_GROUP": V3.upper()} if request.param == "v3" else {}

    @asynccontextmanager
    async def run(controllers="node,loadbalancer", *, grace="200ms", via=None, wait=True, **variables):
        """With `grace=None` the configuration is left as it is."""
        if grace is not None:
            await world.apply(configuration(node={"leakGracePeriod": grace}))
        variables = env | {"ENABLED_CONTROLLERS": controllers} | variables
        flag = f"--status-file={tmp_path / 'status.json'}"
        async with plane.run(
            operator, flag, env=variables, service_account=account, via=via, check_models=not via
        ) as running:
            if wait:
                await swept(running)
            yield running

    world.run, world.env, world.account = run, env, account
    yield world
    await world.clear()
