"""Both roles under `explore`. Only one crash is tried here, unless EXPLORE_ALL is set."""

import base64
import os

import pytest

from tests.operators.multicluster.support import FINALIZER, HTTP, Cluster, own_crds
from windvane import testing
from windvane.operators.multicluster.setup import operator
from windvane.operators.multicluster.wire import label_hash

ALL = bool(os.environ.get("EXPLORE_ALL"))
SUBSETS = {"subsets": [{"addresses": [{"ip": "10.1.0.1"}], "ports": [HTTP]}]}


@pytest.fixture(scope="module")
def plane():
    """Its own, since an exploration sees everything that other tests have left."""
    with testing.Plane() as started:
        yield started


async def explore(side, *steps, crash, **options):
    config = side.folder / "config.yaml"
    config.write_text("enableStretchedNetworkPolicy: true")
    placement = {"flags": [f"--config={config}"], "env": {"POD_NAMESPACE": side.ns}, "namespace": side.ns}
    await side.plane.explore(
        operator[side.role], *steps, trial=None if ALL else f"crash:1:{crash}/1", **placement, **options
    )


async def test_the_leader_comes_to_the_same_imports_whatever_disturbs_it(plane, tmp_path):
    leader = Cluster(plane, "leader", "hub", tmp_path, None)
    await leader.install()

    async def export(cluster):
        for kind, payload in (("Service", {"serviceSpec": {"ports": [HTTP]}}), ("Endpoints", SUBSETS)):
            spec = {"clusterID": cluster, "namespace": "a", "name": "web", "kind": kind, kind.lower(): payload}
            name = f"{cluster}-a-web-{kind.lower()}"
            await leader.create("ResourceExport", name, meta={"finalizers": [FINALIZER]}, spec=spec)

    async def begin():
        await leader.create("ClusterSet", "fleet", spec={"clusterID": "hub", "leaders": [{"clusterID": "hub"}]})
        await export("east")
        spec = {"clusterID": "east", "kind": "LabelIdentity", "labelIdentity": {"normalizedLabel": "x"}}
        await leader.create("ResourceExport", f"east-{label_hash('x')}", spec=spec)

    async def move():
        await export("west")
        for kind in ("service", "endpoints"):
            await leader.delete("ResourceExport", f"east-a-web-{kind}")

    await explore(leader, begin, move, crash=f"create/resourceimports/{leader.ns}/a-web-service")


async def test_a_member_comes_to_the_same_objects_whatever_disturbs_it(plane, tmp_path):
    """The steps play the leader, whose common area is on the same API server."""
    area, east = Cluster(plane, "leader", "hub", tmp_path, None), Cluster(plane, "member", "east", tmp_path, None)
    await plane.apply(own_crds("leader"), own_crds("member"))
    await area.install()
    await east.install()
    data = {"ca.crt": plane.admin.ca, "token": plane.admin.token.encode()}
    await east.create("Secret", "leader", data={key: base64.b64encode(each).decode() for key, each in data.items()})

    async def join():
        leaders = [{"clusterID": "hub", "server": plane.admin.server, "secret": "leader"}]
        await east.create("ClusterSet", "fleet", spec={"clusterID": "east", "leaders": leaders, "namespace": area.ns})
        await east.node("a", "10.0.0.1", gateway="true")
        await east.export(east.ns, "ours", "10.2.0.1")
        theirs = {"namespace": east.ns, "name": "web"}
        service = {"kind": "ServiceImport", "serviceImport": {"spec": {"type": "ClusterSetIP", "ports": [HTTP]}}}
        await area.create("ResourceImport", f"{east.ns}-web-service", spec=theirs | service)
        await area.create(
            "ResourceImport", f"{east.ns}-web-endpoints", spec=theirs | {"kind": "Endpoints", "endpoints": SUBSETS}
        )

    async def withdraw():
        await east.delete("ServiceExport", "ours")
        for kind in ("service", "endpoints"):
            await area.delete("ResourceImport", f"{east.ns}-web-{kind}")

    # An announce is a heartbeat. No leader runs to release the exports that the member withdraws.
    skip = ["leftovers", "direct:ResourceExport", "recreate:ResourceExport", "child-deleted:ResourceExport"]
    skip += ["recreate:Service", "recreate:ServiceExport"]  # these wait for that release
    await explore(
        east,
        join,
        withdraw,
        crash=f"create/services/{east.ns}/antrea-mc-web",
        skip=skip,
        ignore=["MemberClusterAnnounce"],
    )
