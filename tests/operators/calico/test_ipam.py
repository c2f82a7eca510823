"""Releasing addresses and blocks, on a real etcd."""

from ipaddress import ip_address

from tests.operators.calico.support import IPAM, affinity, block, handle
from windvane.operators.calico.ipam import release_addresses, release_affinities

CIDR = "10.0.0.8/29"


def addresses(*texts):
    return {ip_address(each) for each in texts}


async def test_releasing_frees_the_address_renumbers_the_rest_and_counts_down_the_handle(client, store):
    key, value = block(CIDR, "n", {1: ("one\r\neth0", "n"), 2: ("two", "n"), 5: ("three", "n")})
    value["newer"] = {"kept": 1}
    store.put_all(dict([(key, value), handle("one", {CIDR: 1}), handle("two", {CIDR: 1, "fd00::/125": 1})]))
    await release_addresses(client, "n", addresses("10.0.0.10", "10.0.0.9"))
    assert store.dump() == dict([handle("two", {"fd00::/125": 1})]) | {
        key: value
        | {
            "allocations": [None, None, None, None, None, 0, None, None],
            "unallocated": [0, 3, 4, 6, 7, 1, 2],
            "attributes": value["attributes"][2:],
            "sequenceNumber": 2**63 + 2,
            "sequenceNumberForAllocation": {"5": 7},
        }
    }


async def test_addresses_that_are_free_cooling_elsewhere_or_in_no_block_cause_no_write(client, store):
    key, value = block(CIDR, "n", {1: ("theirs", "other"), 2: ("cooling", "n")})
    value["attributes"][1] = {"releasedAt": "2020-01-02T03:04:05Z"}
    revision = store.put_all(dict([(key, value), handle("theirs", {CIDR: 1})]))
    await release_addresses(client, "n", addresses("10.0.0.8", "10.0.0.9", "10.0.0.10", "10.9.9.9", "fd00::1"))
    assert store.revision == revision


async def test_with_a_cooldown_the_address_is_marked_and_not_yet_free(client, store):
    key, value = block(CIDR, "n", {1: ("one", "n")})
    store.put_all(dict([(key, value), handle("one", {CIDR: 1}), (f"{IPAM}/config", {"ipCooldownSeconds": 30})]))
    await release_addresses(client, "n", addresses("10.0.0.9"))
    after = store.get(key)
    assert [list(each) for each in after["attributes"]] == [["releasedAt"]]
    assert (after["allocations"], after["unallocated"]) == (value["allocations"], value["unallocated"])
    assert after["sequenceNumberForAllocation"] == {"1": after["sequenceNumber"]}
    assert store.dump(f"{IPAM}/handle") == {}


async def test_a_block_without_affinity_goes_with_its_last_address(client, store):
    holders = {0: ("windows-reserved-ipam-handle", "gone"), 3: ("one", "n")}
    store.put_all(dict([block("fd00:1::8/125", None, holders), handle("one", {"fd00:1::8/125": 1})]))
    await release_addresses(client, "n", addresses("fd00:1::b"))
    assert store.dump() == {}


async def test_more_handles_than_fit_a_transaction_are_released_in_several(client, store):
    key, value = block("10.0.0.0/24", "n", {each: (f"h{each}", "n") for each in range(150)}, size=256)
    before = store.put_all(dict([(key, value), *(handle(f"h{each}", {"10.0.0.0/24": 1}) for each in range(150))]))
    await release_addresses(client, "n", addresses(*(f"10.0.0.{each}" for each in range(150))))
    assert list(store.dump()) == [key] and not any(store.get(key)["attributes"])
    assert store.revision == before + 3


async def test_an_address_allocated_between_the_read_and_the_write_is_kept(client, store):
    key, value = block(CIDR, "n", {1: ("one", "n")})
    rivals = [block(CIDR, "n", {1: ("one", "n"), 4: ("new", "other")})[1]]
    store.put(key, value)

    async def race(*_, **__):
        if rivals:
            store.put(key, rivals.pop())

    client._fence = race
    await release_addresses(client, "n", addresses("10.0.0.9"))
    assert store.get(key)["allocations"] == [None, None, None, None, 0, None, None, None]


async def test_corrupt_blocks_and_handles_are_left_as_they_are(client, store):
    short = block("10.0.1.0/29", "n", {1: ("one", "n")}, size=2)
    corrupt = dict([short, (block("10.0.2.0/29", "n", {})[0], b"{"), (f"{IPAM}/handle/one", b"{")])
    key, value = block(CIDR, "n", {1: ("one", "n")})
    store.put_all(corrupt | {key: value})
    before = store.revisions()
    await release_addresses(client, "n", addresses("10.0.1.1", "10.0.2.1", "10.0.0.9"))
    assert [each for each, revision in store.revisions().items() if revision != before[each]] == [key]


async def test_giving_up_affinities_deletes_empty_blocks_and_disowns_borrowed_ones(client, store):
    borrowed_key, borrowed = block("10.0.1.0/29", "n", {1: ("one", "other")})
    others = dict(
        [block("10.0.2.0/29", "other", {}), block("10.0.4.0/29", "n2", {}), affinity("n2", "10.0.4.0/29")],
    )
    ours = [affinity("n", cidr) for cidr in ("fd00::/125", "10.0.1.0/29", "10.0.2.0/29", "10.0.3.0/29")]
    store.put_all(others | dict([*ours, block("fd00::/125", "n", {}), (borrowed_key, borrowed)]))
    store.put(f"{IPAM}/host/n", b"")
    await release_affinities(client, "n")
    del borrowed["affinity_claim_time"]
    assert store.dump() == others | {borrowed_key: borrowed | {"affinity": None, "sequenceNumber": 2**63 + 2}}
