"""Collecting addresses, blocks and handles."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest
import yaml

from tests.operators.calico.stores.world import (
    affinity,
    becomes,
    block,
    custom,
    handle,
    handle_of,
    of_pod,
    of_tunnel,
    pool,
    versions,
    whole,
)
from tests.operators.calico.support import IPAM
from windvane.operators.calico import collector
from windvane.operators.calico.crd_store import CrdStore
from windvane.operators.calico.etcd import Etcd
from windvane.operators.calico.etcd_store import EtcdStore
from windvane.operators.calico.records import Unavailable
from windvane.operators.calico.store import BLOCK

A, B, C = "10.0.0.0/29", "10.0.0.8/29", "10.0.0.16/29"


def lock(ready):
    return custom("ClusterInformation", "default", {"datastoreReady": ready})


def before_the_first_write_of_a_block(monkeypatch, rival):
    rivals = [rival]
    for store in (CrdStore, EtcdStore):

        async def write(self, *edits, original=store.write, **options):
            if rivals and any(each.old.kind is BLOCK for each in edits):
                await rivals.pop()()
            return await original(self, *edits, **options)

        monkeypatch.setattr(store, "write", write)
    return rivals


async def test_the_samples_end_as_their_comments_say_and_a_restart_writes_nothing(world, sources):
    await world.node("node-a", {"zone": "a"}, "192.0.2.10/24")
    await world.pod("web-0", "10.244.0.1", "fd00:10:244::1", node="node-a")
    balancer = handle_of(await world.service("storefront"))
    text = (sources / "calico-kdd/ipam-samples.yaml").read_text().replace("15m0s", "300ms")
    sample = "lb-xyOsJId3K2ydrsnSHwWhlYBnGDkoVGRLDx1Z9k8ic"
    await world.apply(*yaml.safe_load_all(text.replace(sample, balancer).replace(sample.lower(), balancer.lower())))
    web = "k8s-pod-network.4f0c9a71d2e8"
    kept = {"10.244.0.0": "ipip-tunnel-addr-node-a", "10.244.0.1": web, "fd00:10:244::1": web, "198.51.100.2": balancer}

    async def names():
        return [sorted(await world.read(kind)) for kind in ("IPAMBlock", "BlockAffinity", "IPAMHandle", "HostEndpoint")]

    expected = [
        ["10-244-0-0-29", "198-51-100-0-29", "fd00-10-244---125"],
        ["load-balancer-198-51-100-0-29", "node-a-10-244-0-0-29", "node-a-fd00-10-244---125"],
        sorted({each.lower() for each in kept.values()}),
        ["node-a-auto-hep", "node-a-storage-auto-hep"],
    ]
    async with world.run(grace=None) as running:
        await becomes(running, world.holders, kept)
        await becomes(running, names, expected)
        await becomes(running, world.ingress, {"storefront": ["198.51.100.2"]})
        figures = {
            'ipam_allocations_in_use{ippool="pods-v4",node="node-a"}': 2,
            'ipam_allocations_in_use{ippool="services",node="node-a"}': 0,
            'ipam_allocations_in_use{ippool="services",node="unknown_node"}': 1,
            'ipam_allocations_gc_reclamations{ippool="pods-v4",node="node-a"}': 1,
            "ipam_allocations_gc_reclamations": 1,
            "ipam_allocations_gc_candidates": 0,
            'ipam_blocks{ippool="services",node="no_affinity"}': 1,
            'ipam_blocks_per_node{node="node-a"}': 2,
            "ipam_allocations_per_node": 3,
            'ipam_ippool_size{ippool="pods-v6"}': 256,
            'ipam_ippool_reserved{ippool="services"}': 2,
        }

        async def metrics():
            found = running.metrics()
            return {name: found.get(name) for name in figures}

        await becomes(running, metrics, figures)
        await running.settle()
    spec = (await world.specs("IPAMBlock"))["10-244-0-0-29"]
    assert sorted(spec["unallocated"][3:]) == [2, 3, 4] and len(spec["attributes"]) == 2
    assert spec["sequenceNumber"] - 1772438400000000107 in (2, 3) and await world.exact()
    before = await versions(world)
    async with world.run(grace=None) as running:
        await running.settle(advance=600)
        assert running.writes == []
    assert await versions(world) == before


async def test_whatever_may_be_in_use_keeps_its_address(world, caplog):
    await world.node("a")
    await world.pod("starting")
    await world.pod("half", "10.0.0.1")
    await world.pod("multus", "192.0.2.1", **{"k8s.v1.cni.cncf.io/network-status": '[{"ips": ["10.0.0.4"]}]'})
    await world.pod("finished", "10.0.0.5", phase="Succeeded")
    await world.pod("moved", node="elsewhere")
    await world.pod("stranded", "10.0.0.9", node="gone")
    machine, unknown = of_pod("launcher", **{"vmi-name": "vm"}), {"handle_id": "odd", "secondary": {"node": "gone-2"}}
    kept = {0: of_pod("starting"), 1: of_pod("half"), 2: machine, 3: of_tunnel("a"), 4: of_pod("multus")}
    damaged, corrupt = block("10.0.1.0/29", "a", {0: of_pod("beside-damage")}), block("10.0.2.0/29", "a")
    damaged["spec"]["allocations"][1] = 7
    corrupt["spec"]["allocations"].pop()
    await world.apply(
        corrupt,
        *whole(
            block(A, "a", kept | {5: of_pod("finished"), 6: of_pod("moved"), 7: of_pod("deleted")}),
            block("fd00::/125", "a", {0: of_pod("half")}),
            block(B, "gone", {0: of_tunnel("gone"), 1: of_pod("stranded", "gone"), 2: of_pod("left", "gone")}),
            block(C, "gone-2", {0: of_tunnel("gone-2"), 1: unknown, 2: of_pod("vm", "gone-2", **{"vmi-name": "vm"})}),
            damaged,
        ),
    )
    leaks = {"finished", "moved", "deleted", "left", "beside-damage"}
    expected = {address: name for address, name in (await world.holders()).items() if name not in leaks}
    async with world.run("node") as running:
        await becomes(running, world.holders, expected)
        await running.settle()
        assert await world.holders() == expected and await world.exact()
    assert "10.0.2.0/29 is corrupt" in caplog.text and len(await world.read("BlockAffinity")) == 5


async def test_what_a_corrupt_block_may_hold_is_kept_until_it_is_repaired(world, caplog):
    await world.node("a")
    await world.pod("lost", "10.0.0.0")
    await world.pod("stranded", "10.0.1.0", node="gone")
    lost, short = block(A, "a", {0: of_pod("lost")}), block("10.0.1.0/29", "a", {0: of_pod("stranded", "gone")})
    astray, misnamed = block("10.0.2.0/29", "gone-2"), block("10.0.3.0/29", "a", {0: of_pod("misnamed")})
    tunnels = block(B, "gone", {0: of_tunnel("gone")}), block(C, "gone-2", {0: of_tunnel("gone-2")})
    objects = whole(lost, short, astray, misnamed, *tunnels)
    lost["spec"]["allocations"][0] = None
    short["spec"]["allocations"].pop()
    astray["spec"]["allocations"][0] = 7
    misnamed["metadata"]["name"] = "10-0-4-0-29"
    # These two go only after a grace period, as all the rest would have by then.
    await world.apply(*objects, *whole(block("10.0.5.0/29", "a", {0: of_pod("leak")})), handle("stale", {B: 1}))
    held, (counted, _) = await world.holders(), await world.counts()
    del held["10.0.5.0"], counted["leak", "10.0.5.0/29"], counted["stale", B]

    async def left():
        return await world.holders(), (await world.counts())[0], len(await world.read("IPAMBlock"))

    async with world.run("node") as running:
        await becomes(running, left, (held, counted, 6))
        await running.settle()
        assert await left() == (held, counted, 6) and f"{A} has an address that is neither" in caplog.text
        await world.apply(block("10.0.2.0/29", "gone-2"))
        del held["10.0.2.0"], held["10.0.0.16"]
        await becomes(running, world.holders, held)


async def test_what_only_a_live_read_shows_keeps_its_address(world):
    await world.node("a")
    async with world.plane.relay() as relay, world.run("node", via=relay) as running:
        with relay.hold(path="/api/v1/", watch=True):
            await world.node("late")
            await world.pod("unseen", "10.0.0.0")
            await world.apply(*whole(block(A, "a", {0: of_pod("unseen")}), block(B, "late", {0: of_tunnel("late")})))
            for path in ("/pods/unseen", "/nodes/late"):
                await running.until(lambda path=path: sum(each.path.endswith(path) for each in relay.requests) > 2)
        await running.settle()
    assert await world.holders() == {"10.0.0.0": "unseen", "10.0.0.8": "tunnel-late"}


async def test_nothing_is_collected_under_the_lock_or_before_pods_are_listed(world, caplog):
    await world.apply(
        lock(False), *whole(block(A, "gone", {0: of_pod("leak", "gone")}), block(B, "gone-2", {0: of_tunnel("gone-2")}))
    )
    held = await world.holders()
    async with world.run("node") as running:
        await running.settle(advance=600)
    assert caplog.text.count("datastoreReady") == 1
    await world.apply(lock(True))
    async with world.plane.relay() as relay:
        fault = relay.refuse(403, path="/pods")
        async with world.run("node", via=relay, wait=False) as running:
            await running.until(lambda: fault.hits > 1)
            assert await world.holders() == held
            fault.clear()
            await becomes(running, world.holders, {})


async def test_an_ordinal_given_out_again_between_verdict_and_write_is_kept(world, monkeypatch):
    async def reassign():
        again = block(A, "a", {0: of_pod("web"), 1: of_pod("leak")})
        again["spec"]["sequenceNumberForAllocation"]["0"] += 1
        await world.pod("web")
        await world.apply(again)

    rivals = before_the_first_write_of_a_block(monkeypatch, reassign)
    await world.node("a")
    await world.apply(*whole(block(A, "a", {0: of_pod("web"), 1: of_pod("leak")})))
    async with world.run("node") as running:
        await becomes(running, world.holders, {"10.0.0.0": "web"})
        await running.settle()
    assert not rivals and await world.exact()


async def test_a_pod_that_returns_with_another_address_keeps_only_that_and_the_old_one_cools_down(world):
    await world.node("a")
    await world.pod("db-0", "10.0.0.0")
    settings = {"strictAffinity": False, "autoAllocateBlocks": True, "ipCooldownSeconds": 1200}
    await world.apply(custom("IPAMConfig", "default", settings), *whole(block(A, "a", {0: of_pod("db-0")})))
    async with world.run("node", grace="0s") as running:
        await world.delete_pod("db-0")
        await world.pod("db-0", "10.0.0.1")
        await world.allocate(A, of_pod("db-0", handle="second"))
        await running.until(lambda: running.metrics().get("ipam_allocations_gc_candidates") == 1)
        await running.settle(advance=3600)
        assert await world.holders() == {"10.0.0.0": "db-0", "10.0.0.1": "second"}
        await world.apply(
            custom("KubeControllersConfiguration", "default", {"controllers": {"node": {"leakGracePeriod": "200ms"}}})
        )
        await becomes(running, world.holders, {"10.0.0.0": "", "10.0.0.1": "second"})
        cooling = (await world.read("IPAMBlock"))["10-0-0-0-29"]
        (released,) = (each for each in cooling["spec"]["attributes"] if "releasedAt" in each)
        assert (datetime.now(UTC) - datetime.fromisoformat(released["releasedAt"])).total_seconds() < 3600
        released["releasedAt"] = "2020-01-02T03:04:05Z"
        assert await world.swap(cooling)
        await becomes(running, world.holders, {"10.0.0.1": "second"})


async def test_a_node_keeps_one_idle_block_and_loses_one_whose_pool_is_for_others(world):
    await world.node("a")
    await world.node("b")
    await world.node("flannel", {"projectcalico.org/node-network-during-migration": "flannel"})
    await world.apply(
        pool("others", "10.0.2.0/24", 29, nodeSelector="has(gpu)"),
        *whole(*(block(each, "a") for each in (A, B, C)), block("10.0.3.0/29", None)),
        *whole(block("10.0.1.0/29", "flannel"), block("10.0.1.8/29", "flannel")),
        *whole(block("10.0.2.0/29", "b", {0: of_pod("leak", "b")})),
        affinity("gone", "10.0.4.0/29"),
        affinity("a", "10.0.5.0/29", "pendingDeletion"),
        handle("stale", {A: 1, "10.0.6.0/29": 2}),
    )

    async def owners():
        blocks = [each.get("affinity") or "" for each in (await world.specs("IPAMBlock")).values()]
        return sorted(blocks), len(await world.read("BlockAffinity")), len(await world.read("IPAMHandle"))

    expected = ["host:a", "host:flannel", "host:flannel"], 3, 0
    async with world.run("node") as running:
        await becomes(running, owners, expected)
        await running.settle()
    assert await owners() == expected


async def test_a_block_that_is_used_just_before_its_deletion_stays(world, monkeypatch):
    await world.node("a")
    await world.pod("first")
    await world.pod("sudden")
    await world.apply(*whole(block(A, "a", {0: of_pod("first")}), block(B, "a")))
    before_the_first_write_of_a_block(monkeypatch, lambda: world.allocate(B, of_pod("sudden")))
    async with world.run("node") as running:
        await becomes(running, world.holders, {"10.0.0.0": "first", "10.0.0.8": "sudden"})
        await running.settle()
    assert [each["state"] for each in (await world.specs("BlockAffinity")).values()] == ["confirmed"] * 2


@pytest.mark.parametrize("world", ["v1"], indirect=True)
async def test_a_virtual_machine_keeps_its_address_while_it_exists(world, monkeypatch):
    def definition(kind):
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        spec = {"group": "kubevirt.io", "scope": "Namespaced", "names": {"kind": kind, "plural": f"{kind.lower()}s"}}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        return head | {"metadata": {"name": f"{kind.lower()}s.kubevirt.io"}, "spec": spec | {"versions": [version]}}

    def virtual(kind, name, **metadata):
        return {
            "apiVersion": "kubevirt.io/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": "shop", **metadata},
        }

    monkeypatch.setattr(collector, "_MACHINE_GRACE", 0.3)
    kinds = [definition("VirtualMachine"), definition("VirtualMachineInstance")]
    owners = [{"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "name": "orphan", "uid": "1"}]
    await world.plane.apply(kinds, virtual("VirtualMachine", "stopped"), virtual("VirtualMachineInstance", "bare"))
    try:
        await world.plane.apply(virtual("VirtualMachineInstance", "orphan", ownerReferences=owners))
        await world.node("a")
        names = enumerate(("stopped", "bare", "orphan", "deleted"))
        await world.apply(*whole(block(A, "a", {at: of_pod(name, **{"vmi-name": name}) for at, name in names})))
        async with world.run("node") as running:
            await becomes(running, world.holders, {"10.0.0.0": "stopped", "10.0.0.1": "bare"})
    finally:
        for each in kinds:
            path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{each['metadata']['name']}"
            await world.plane.request("DELETE", path)


async def test_an_end_after_each_write_beside_a_second_writer_loses_no_address(world, monkeypatch):
    shared, written, allowed = "10.0.1.0/26", [], 0
    await world.node("a")
    await world.pod("busy")
    service = await world.service("web")
    await world.apply(
        pool("services", "192.0.2.0/28", 29, "LoadBalancer"),
        *whole(block(shared, "a", {0: of_pod("one", "gone")}), block(A, "gone", {0: of_pod("two", "gone")})),
    )

    def is_cut(what):
        written.append(what)
        return len(written) > allowed

    async def commit(self, changes, original=Etcd.commit, **options):
        if changes[0].key.startswith(IPAM) and is_cut(changes[0].key):
            raise Unavailable("killed")
        return await original(self, changes, **options)

    def is_write(request):
        is_ipam = "/ipam" in request.path or "/blockaffinities" in request.path
        return request.method != "GET" and is_ipam and is_cut(request.path)

    theirs = {}

    @asynccontextmanager
    async def second_writer():
        async def allocate():
            for _ in range(2):
                name = f"busy-{len(theirs)}"
                address = await world.allocate(shared, of_pod("busy", handle=name))
                assert theirs.setdefault(address, name) == name

        async with asyncio.TaskGroup() as group:
            group.create_task(allocate())
            yield

    async def is_done():
        ended = "10-0-0-0-29" not in await world.read("IPAMBlock") and len(await world.read("BlockAffinity")) == 2
        return ended and (await world.ingress())["web"] and "one" not in (await world.holders()).values()

    async def has_ended():
        return len(written) > allowed or await is_done()

    monkeypatch.setattr(Etcd, "commit", commit)
    async with world.plane.relay() as relay:
        relay.refuse(403, where=is_write)
        seen = set()
        while not await is_done():
            # Each life makes one write. One that starts as an earlier life did needs two to get any further.
            allowed = 2 if written and written[0] in seen else 1
            seen.update(written[:1])
            written.clear()
            async with world.run(grace="1h", via=relay, wait=False) as running, second_writer():
                await running.until(has_ended)
            counted, held = await world.counts()
            assert counted >= held and theirs.items() <= (await world.holders()).items()
    allowed = 1000
    async with world.run() as running:
        await running.until(world.exact)
    assert len(seen) >= 3 and await world.holders() == theirs | {"192.0.2.0": handle_of(service)}
    assert {each["state"] for each in (await world.specs("BlockAffinity")).values()} == {"confirmed"}
