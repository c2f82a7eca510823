"""The `ipam_*` metrics. Controllers note what they see, and a scrape adds it up off the event loop."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import windvane as wv
from windvane.operators.calico.blocks import Allocation
from windvane.operators.calico.pools import Pool, count_inside, network_of, pool_of, reserved_by
from windvane.operators.calico.store import RESERVATION
from windvane.operators.calico.views import BlockView, Views, synced

if TYPE_CHECKING:
    from prometheus_client import Metric

_Pair = tuple[str, str]  # a pool and a node
_NO_POOL, _NO_NODE, _NO_AFFINITY = "no_ippool", "unknown_node", "no_affinity"


class _Usage(NamedTuple):
    host: str
    by_node: Mapping[str, int]


class Gauges:
    """Values are replaced and never changed, and a scrape copies each container in one step, so it needs no lock."""

    def __init__(self, mgr: wv.Manager, views: Views) -> None:
        self._blocks: dict[str, _Usage] = {}
        self._nodes: set[str] = set()
        self._candidates: dict[str, Counter[str]] = {}  # by node, then by block
        self._reclaimed: dict[_Pair, int] = {}
        self._pools: list[Pool] = []
        self._reserved: dict[str, int] = {}

        @mgr.startup
        async def register() -> AsyncIterator[None]:
            mgr.metrics.register(self)
            try:
                yield
            finally:
                mgr.metrics.unregister(self)

        @mgr.controller(wv.Keys.of("pools"), *synced(views.pools, views.reservations), name="ipam-pools", resync=60)
        async def measure(_: str) -> None:
            self._pools = [each for each in await views.pools.list() if not each.deleting]
            names = {_NO_POOL, *(each.name for each in self._pools)}
            self._reclaimed = {pair: count for pair, count in self._reclaimed.items() if pair[0] in names}
            await views.reservations.list()
            reserved = reserved_by(await views.store.list(RESERVATION))
            self._reserved = {each.name: count_inside(each.network, reserved) for each in self._pools if each.network}

    def set_block(self, cidr: str, block: BlockView | None) -> None:
        if block is None or block.marked or block.corrupt:
            self._blocks.pop(cidr, None)
        else:
            self._blocks[cidr] = _Usage(block.host, Counter(each.node for each in block.allocations))

    def set_node(self, node: str, *, exists: bool) -> None:
        (self._nodes.add if exists else self._nodes.discard)(node)

    def set_candidates(self, node: str, allocations: Iterable[Allocation]) -> None:
        if counts := Counter(each.cidr for each in allocations):
            self._candidates[node] = counts
        else:
            self._candidates.pop(node, None)

    def reclaimed(self, allocations: Iterable[Allocation]) -> None:
        for each in allocations:
            pair = self._pool(each.cidr), each.node
            self._reclaimed[pair] = self._reclaimed.get(pair, 0) + 1

    def cleared(self, node: str) -> None:
        for name in (_NO_POOL, *(each.name for each in self._pools)):
            self._reclaimed.pop((name, node), None)

    def collect(self) -> Iterator["Metric"]:
        pools = [(each.name, each.network) for each in self._pools if each.network]
        zeros = {(name, node): 0 for node in self._nodes.copy() for name, _ in pools}
        used, borrowed, candidates, blocks = Counter(zeros), Counter(zeros), Counter(zeros), Counter[_Pair]()
        for cidr, usage in self._blocks.copy().items():
            pool = self._pool(cidr)
            blocks[pool, usage.host or _NO_AFFINITY] += 1
            for node, count in usage.by_node.items():
                used[pool, node or _NO_NODE] += count
                if node not in ("", usage.host):
                    borrowed[pool, node] += count
        for node, counts in self._candidates.copy().items():
            for cidr, count in counts.items():
                candidates[self._pool(cidr), node] += count

        both, reserved = ("ippool", "node"), self._reserved
        yield _metric("ipam_allocations_in_use", "Addresses that are allocated.", both, used)
        yield _metric("ipam_allocations_borrowed", "Addresses in a block that is not their node's.", both, borrowed)
        yield _metric("ipam_allocations_gc_candidates", "Addresses that seem to have leaked.", both, candidates)
        # Untyped, because the library would add _total to a counter's name, and dashboards know this one without.
        reclaimed = self._reclaimed.copy()
        yield _metric("ipam_allocations_gc_reclamations", "Leaked addresses released.", both, reclaimed, "unknown")
        yield _metric("ipam_blocks", "Blocks.", both, blocks)
        sizes = {(name,): network.num_addresses for name, network in pools}
        yield _metric("ipam_ippool_size", "Addresses in the pool.", ["ippool"], sizes)
        covered = {(name,): reserved[name] for name, _ in pools if name in reserved}
        yield _metric("ipam_ippool_reserved", "Addresses in the pool that are reserved.", ["ippool"], covered)
        for name, counts_by_pair in {"allocations": used, "allocations_borrowed": borrowed, "blocks": blocks}.items():
            totals = Counter[tuple[str]]()
            for (_, node), count in counts_by_pair.items():
                if count and node != _NO_NODE:
                    totals[node,] += count
            yield _metric(f"ipam_{name}_per_node", "The total over all pools.", ["node"], totals)

    def _pool(self, cidr: str) -> str:
        pool = (network := network_of(cidr)) and pool_of(network, self._pools)
        return pool.name if pool else _NO_POOL


def _metric(
    name: str,
    about: str,
    labels: Iterable[str],
    rows: "Mapping[tuple[str], int] | Mapping[_Pair, int]",
    sort: str = "gauge",
) -> "Metric":
    from prometheus_client import Metric  # slow to import

    metric = Metric(name, about, sort)
    for values, figure in rows.items():
        metric.add_sample(name, dict(zip(labels, values, strict=True)), figure)
    return metric
