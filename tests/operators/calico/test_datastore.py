"""Initialisation, compaction and paging, on a real etcd."""

import re

import grpc
import pytest
from aetcd import rpc

from tests.operators.calico.support import R, resource
from windvane import testing
from windvane.operators.calico.compaction import Compactor
from windvane.operators.calico.datastore import Datastore
from windvane.operators.calico.etcd_store import EtcdStore
from windvane.operators.calico.records import Forbidden

INFORMATION, TIER = f"{R}/clusterinformations/default", f"{R}/tiers/default"


async def test_an_empty_datastore_is_initialised_once(client, store):
    await Datastore(EtcdStore(client)).initialise()
    information, tier = store.get(INFORMATION), store.get(TIER)
    assert re.fullmatch("[0-9a-f]{32}", information["spec"].pop("clusterGUID"))
    assert information["spec"] == {"clusterType": "k8s", "datastoreReady": True}
    assert (tier["kind"], tier["spec"]) == ("Tier", {"order": 1000000, "defaultAction": "Deny"})
    assert sorted(tier["metadata"]) == sorted(information["metadata"]) == ["creationTimestamp", "name", "uid"]
    revision = store.revision
    await Datastore(EtcdStore(client)).initialise()
    assert store.revision == revision and len(store.dump()) == 2


@pytest.mark.parametrize(
    ("found", "completed"),
    [
        ({"clusterType": "bgp", "datastoreReady": False}, {"clusterType": "bgp,k8s"}),
        ({"clusterType": "k8s,bgp", "calicoVersion": "v3", "big": 2**64 + 1}, {"datastoreReady": True}),
        ({"clusterType": "k8sx", "datastoreReady": None}, {"clusterType": "k8sx,k8s", "datastoreReady": True}),
    ],
)
async def test_existing_values_are_only_completed(client, store, found, completed):
    found = found | {"clusterGUID": "ours"}
    tier = resource("Tier", "default", {"order": 5})
    store.put_all({INFORMATION: resource("ClusterInformation", "default", found, newer=1), TIER: tier})
    await Datastore(EtcdStore(client)).initialise()
    assert store.dump() == {
        INFORMATION: resource("ClusterInformation", "default", found | completed, newer=1),
        TIER: tier,
    }


async def test_corrupt_cluster_information_is_reported_and_left(client, store, caplog):
    store.put(INFORMATION, b"")
    await Datastore(EtcdStore(client)).initialise()
    assert store.raw(INFORMATION) == b"" and "ClusterInformation default" in caplog.text


def is_compacted(store, revision):
    try:
        store.range("/", revision=revision)
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.OUT_OF_RANGE
        return True
    return False


async def test_compaction_keeps_one_round_of_history(client, store):
    compactor, old = Compactor(client), store.put("/a", 1)
    await compactor.round()
    first = store.revision
    assert store.raw("compact_rev_key") == b"0" and not is_compacted(store, old)
    store.put("/a", 2)
    await compactor.round()
    assert store.raw("compact_rev_key") == str(first).encode()
    assert is_compacted(store, old) and not is_compacted(store, first)


async def test_a_compactor_that_loses_a_round_does_not_compact(client, store):
    ours, theirs, old = Compactor(client), Compactor(client), store.put("/a", 1)
    await theirs.round()
    revision = store.revision
    await ours.round()
    assert store.revision == revision and not is_compacted(store, old)
    await ours.round()
    assert store.raw("compact_rev_key") == str(revision).encode() and is_compacted(store, old)
    await theirs.round()
    assert store.revision == revision + 1


async def test_compaction_starts_over_when_its_key_is_deleted(client, store):
    compactor = Compactor(client)
    await compactor.round()
    store.delete("compact_rev_key")
    await compactor.round()
    assert store.raw("compact_rev_key") is None
    await compactor.round()
    assert store.range("compact_rev_key").kvs[0].version == 1


async def test_history_that_is_already_compacted_is_no_fault(client, store, caplog):
    compactor = Compactor(client)
    await compactor.round()
    store.kv.Compact(rpc.CompactionRequest(revision=store.put("/a", 1)))
    await compactor.round()
    assert store.range("compact_rev_key").kvs[0].version == 2 and not caplog.records


async def test_a_user_that_may_not_compact_leaves_the_key_to_others_until_it_may(client, store, caplog, monkeypatch):
    async def denied(revision):
        raise Forbidden("etcdserver: permission denied")

    compactor, old = Compactor(client), store.put("/a", 1)
    with monkeypatch.context() as patch:
        patch.setattr(client, "compact", denied)
        for _ in range(5):
            await compactor.round()
    assert store.range("compact_rev_key").kvs[0].version == 2 and caplog.text.count("root role") == 4
    for _ in range(2):
        await compactor.round()
    assert is_compacted(store, old) and store.range("compact_rev_key").kvs[0].version == 3


async def test_compaction_goes_on_after_an_outage(client, store, caplog):
    compactor = Compactor(client)
    await store.etcd.stop()
    try:
        await compactor.round()
    finally:
        await store.etcd.start()
    assert "not compacting" in caplog.text

    async def compacts():
        await compactor.round()
        return store.raw("compact_rev_key") not in (None, b"0")

    await testing.until(compacts)


async def test_a_scan_reads_megabytes_in_pages_at_one_revision(client, store):
    keys = [f"/p/{each:04}" for each in range(1200)]
    revision = store.put_all(dict.fromkeys(keys, b"x" * 9000) | {"/p0": b""})
    seen = []
    async for at, page in client.scan("/p/"):
        assert at == revision and len(page) < len(keys)
        seen += [entry.key for entry in page]
        store.delete(keys[-1])
    assert seen == keys
