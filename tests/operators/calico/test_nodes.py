"""Node labels, and what is removed with a node."""

import asyncio
import json

import pytest

from tests.operators.calico.support import (
    CONFIGURATION,
    IPAM,
    R,
    affinity,
    block,
    calico_node,
    core,
    endpoint,
    handle,
    resource,
    swept,
    unique,
)
from windvane import NotFound, testing
from windvane.operators.calico import mirror, removal
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.records import Unavailable

RECORD = "projectcalico.org/kube-labels"


@pytest.fixture
async def node(plane):
    name = unique("node")
    await plane.apply(core("Node", name, labels={"zone": "a", "empty": ""}))
    yield name
    try:
        await plane.request("DELETE", f"/api/v1/nodes/{name}")
    except NotFound:
        return


def belongings(name, kubernetes_name, third=1):
    """All that a node can have in etcd."""
    v4, v6 = f"10.0.{third}.0/29", f"fd00:{third}::/125"
    spec = {
        "bgp": {"ipv4IPIPTunnelAddr": f"10.0.{third}.0"},
        "ipv4VXLANTunnelAddr": f"10.0.{third}.1",
        "ipv6VXLANTunnelAddr": f"fd00:{third}::",
        "wireguard": {"interfaceIPv4Address": f"10.0.{third}.2", "interfaceIPv6Address": f"fd00:{third}::1"},
    }
    return dict(
        [
            calico_node(name, kubernetes_name, spec),
            endpoint("a", "web", name, ipNetworks=[f"10.0.{third}.3/32", f"fd00:{third}::2/128", "nonsense"]),
            endpoint("b", "vm", name, orchestrator="openstack", ipNetworks=[f"10.0.{third}.4/32"]),
            block(v4, name, dict.fromkeys(range(5), (name, name))),
            block(v6, name, dict.fromkeys(range(3), (name, name))),
            handle(name, {v4: 5, v6: 3}),
            affinity(name, v4),
            affinity(name, v6),
            (f"{IPAM}/host/{name}", {}),
            (f"{R}/bgppeers/peer{third}", resource("BGPPeer", f"peer{third}", {"node": name})),
            (f"{R}/hostendpoints/eth{third}", resource("HostEndpoint", f"eth{third}", {"node": name})),
            (f"{R}/felixconfigurations/node.{name}", resource("FelixConfiguration", f"node.{name}", {})),
            (f"{R}/bgpconfigurations/node.{name}", resource("BGPConfiguration", f"node.{name}", {})),
        ]
    )


def contents(store):
    ours = ("Tier", "ClusterInformation", "KubeControllersConfiguration")
    return {key: value for key, value in store.dump().items() if value.get("kind") not in ours}


async def test_labels_are_copied_recorded_and_withdrawn(plane, calico, store, node):
    key, value = calico_node("other-name", node, {"big": 2**63 + 1}, labels={"zone": "old", "rack": "7"})

    async def copied(labels):
        await testing.until(lambda: store.get(key)["metadata"]["labels"] == labels | {"rack": "7"})
        assert json.loads(store.get(key)["metadata"]["annotations"][RECORD]) == labels
        assert store.spec(key) == value["spec"]

    async with calico("node") as running:
        await swept(running)
        assert store.revisions(f"{R}/nodes/") == {}
        store.put(key, value)
        await copied({"zone": "a", "empty": ""})
        await plane.request("PATCH", f"/api/v1/nodes/{node}", {"metadata": {"labels": {"zone": None, "new": "x"}}})
        await copied({"empty": "", "new": "x"})


@pytest.mark.parametrize(
    ("sync", "metadata"),
    [
        ("false", {}),
        ("true", {"labels": {"zone": "a", "empty": ""}, "annotations": {RECORD: '{ "zone": "a", "empty": "" }'}}),
    ],
)
async def test_a_node_is_not_written_when_syncing_is_off_or_done(calico, store, node, sync, metadata):
    key, value = calico_node(node, node, **metadata)
    revision = store.put_all(dict([(key, value), calico_node("gone", "gone")]))
    async with calico("node", SYNC_NODE_LABELS=sync) as running:
        await store.lacks(f"{R}/nodes/gone")
        await running.settle()
    assert store.revisions(key) == {key: revision}


async def test_a_deleted_node_takes_all_that_is_its_own_and_nothing_else(plane, calico, store, node):
    first = [{"orchestrator": "k8s", "nodeName": ""}, {"orchestrator": "k8s", "nodeName": node}]
    stays = belongings("n-2", "", 3) | {
        f"{R}/nodes/bare": resource("Node", "bare", {"orchRefs": [{"orchestrator": "vm", "nodeName": node}]}),
        f"{R}/nodes/first": resource("Node", "first", {"orchRefs": first}),
        f"{R}/bgppeers/global": resource("BGPPeer", "global", {}),
        f"{R}/felixconfigurations/default": resource("FelixConfiguration", "default", {}),
    }
    store.put_all(stays | belongings("n", node, 1))
    async with calico("node", SYNC_NODE_LABELS="0") as running:
        await swept(running)
        store.put_all(belongings("twin", node, 2))
        store.put(*endpoint("a", "reused", "n", ipNetworks=["10.0.3.3/32"]))
        await plane.request("DELETE", f"/api/v1/nodes/{node}")
        await store.lacks(f"{R}/nodes/n")
        await store.lacks(f"{R}/nodes/twin")
    assert contents(store) == stays


async def test_removal_leaves_what_upstream_leaves(upstream, plane, calico, store):
    recorded = json.loads((upstream / "calico/etcd-values.json").read_text())
    await plane.apply(core("Node", "node-a", labels={"zone": "a"}))
    revision = store.put_all(recorded["values"])
    async with calico("node") as running:
        await swept(running)
        assert {key for key, at in store.revisions().items() if at > revision} <= {CONFIGURATION}
        await plane.request("DELETE", "/api/v1/nodes/node-a")
        await store.lacks(f"{R}/nodes/node-a")
    expected = recorded["values"] | recorded["changedByDeletingNodeA"]
    store.delete(CONFIGURATION)
    assert store.dump() == {key: value for key, value in expected.items() if value is not None}


async def test_a_removal_cut_short_before_any_of_its_writes_is_finished(calico, store, monkeypatch):
    commit, calls = removal.Remover.remove, []

    async def remove(self, *arguments):
        allowed = iter([True])

        async def fence(*_, **__):
            if not next(allowed, False):
                raise Unavailable("cut short")

        calls.append(contents(store))
        monkeypatch.setattr(self._etcd, "_fence", fence)
        return await commit(self, *arguments)

    monkeypatch.setattr(removal.Remover, "remove", remove)
    monkeypatch.setattr("windvane.operators.calico.nodes.RETRY", (0.001, 0.01))
    store.put_all(belongings("n", "deleted-while-we-were-down"))
    async with calico("node", HEALTH_ENABLED="false"):
        await store.lacks(f"{R}/nodes/n")
    assert contents(store) == {} and len(calls) == 8


async def test_a_node_stays_until_the_api_server_itself_answers_404(plane, calico, store, node):
    late = unique("late")
    async with plane.relay() as relay, calico("node", via=relay, SYNC_NODE_LABELS="f") as running:
        await swept(running)
        with relay.hold(path="/nodes", watch=True):
            await plane.apply(core("Node", late))
            store.put_all(belongings("n", late))
            await testing.until(lambda: any(each.path.endswith(late) and each.status == 200 for each in relay.requests))
        await running.settle()
        with relay.refuse(403, path=f"/nodes/{late}") as fault:
            await plane.request("DELETE", f"/api/v1/nodes/{late}")
            await testing.until(lambda: fault.hits >= 2)
            assert contents(store) == belongings("n", late)
        await store.lacks(f"{R}/nodes/n")


async def test_a_node_that_returns_while_its_removal_waits_for_etcd_is_kept(plane, calico, store, monkeypatch):
    catch_up, waiting, returned = mirror.Mirror.catch_up, asyncio.Event(), asyncio.Event()

    async def slowly(self):
        waiting.set()
        await returned.wait()
        await catch_up(self)

    monkeypatch.setattr(mirror.Mirror, "catch_up", slowly)
    name = unique("returns")
    store.put_all(belongings("n", name))
    async with calico("node", SYNC_NODE_LABELS="f") as running:
        await running.until(waiting.is_set)
        await plane.apply(core("Node", name))
        returned.set()
        await running.settle()
    await plane.request("DELETE", f"/api/v1/nodes/{name}")
    assert contents(store) == belongings("n", name)


async def test_removing_nodes_reads_each_large_prefix_only_once(calico, store, monkeypatch):
    scan, scanned = Etcd.scan, []
    monkeypatch.setattr(Etcd, "scan", lambda self, prefix: scanned.append(prefix) or scan(self, prefix))
    monkeypatch.setattr(mirror, "_PROGRESS_WAIT", 120)
    for each in range(1, 11):
        store.put_all(belongings(f"n{each}", f"gone{each}", each))
    async with calico("node,workloadendpoint", NODE_WORKERS="3"):
        await testing.until(lambda: not contents(store))
    assert {each for each in scanned if scanned.count(each) > 1} <= {f"{R}/ipreservations/"}


async def test_a_node_is_removed_through_an_etcd_that_reports_no_progress(calico, store, monkeypatch):
    watch = Etcd.watch
    monkeypatch.setattr(Etcd, "watch", lambda self, prefix, after, _: watch(self, prefix, after, asyncio.Event()))
    monkeypatch.setattr(mirror, "_PROGRESS_WAIT", 0)
    store.put_all(belongings("n", "gone"))
    async with calico("node"):
        await testing.until(lambda: not contents(store))


async def test_an_endpoint_whose_event_was_overtaken_by_a_progress_report_goes_too(calico, store, monkeypatch):
    async def only_progress(self, prefix, after, nudge):
        store.put(*endpoint("a", "late", "n"))
        while await nudge.wait():
            nudge.clear()
            yield store.revision, ()

    watch = Etcd.watch
    monkeypatch.setattr(
        Etcd, "watch", lambda self, at, *rest: (only_progress if "workload" in at else watch)(self, at, *rest)
    )
    store.put_all(belongings("n", "gone"))
    async with calico("node"):
        await store.lacks(f"{R}/nodes/n")
    assert contents(store) == {}
