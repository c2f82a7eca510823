"""The watches that several controllers read, and what is kept of each object."""

import math
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, NamedTuple

import windvane as wv
from windvane.operators.calico import store
from windvane.operators.calico.blocks import Allocation, Block, Network, counts_of, named_in
from windvane.operators.calico.hosts import Hosts
from windvane.operators.calico.pools import Pool, network_of
from windvane.operators.calico.store import Corrupt, Record, Store, Watch
from windvane.operators.calico.values import text


class BlockView(NamedTuple):
    cidr: str
    affinity: str = ""
    sequence: int = 0
    allocations: tuple[Allocation, ...] = ()
    idle: bool = False
    empty: bool = False
    full: bool = True
    first_release: float = math.inf
    marked: bool = False  # its deletion was cut short
    corrupt: bool = False
    problem: str = ""
    # With a problem, these may hold more here than `allocations` shows.
    doubtful_nodes: tuple[str, ...] = ()
    doubtful_handles: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Record) -> "BlockView":
        if record.marked:
            return cls(record.name, marked=True)
        try:
            block = Block(record)
        except Corrupt as error:
            return cls(record.name, corrupt=True)._in_doubt(record, str(error))
        view = cls(
            block.cidr,
            block.affinity,
            block.sequence,
            tuple(each for each in block.allocations if each.handle),
            idle=block.idle,
            empty=block.empty,
            full=not block.free and block.first_release == math.inf,
            first_release=block.first_release,
        )
        if block.damaged:
            return view._in_doubt(record, f"{record} has an address that is neither free nor described by an attribute")
        return view

    def _in_doubt(self, record: Record, problem: str) -> "BlockView":
        nodes, handles = named_in(record)
        return self._replace(problem=problem, doubtful_nodes=nodes, doubtful_handles=handles)

    @property
    def host(self) -> str:
        return self.affinity.removeprefix("host:") if self.affinity.startswith("host:") else ""


class AffinityView(NamedTuple):
    owner: str
    cidr: str
    leaving: bool  # its deletion has begun

    @classmethod
    def of(cls, record: Record) -> "AffinityView":
        owner, _, cidr = record.name.partition("/")
        return cls(owner, cidr, record.marked or text(record.spec, "state") == "pendingDeletion")


class HandleView(NamedTuple):
    name: str
    version: str
    counts: tuple[tuple[str, int], ...]
    marked: bool

    @classmethod
    def of(cls, record: Record) -> "HandleView":
        counts = tuple((sys.intern(cidr), count) for cidr, count in counts_of(record).items())
        return cls(record.name, record.version, counts, record.marked)


class ClusterView(NamedTuple):
    ready: bool
    version: str

    @classmethod
    def of(cls, record: Record) -> "ClusterView":
        return cls(record.spec.get("datastoreReady") is True, text(record.spec, "calicoVersion"))


class Views:
    """Each watch is declared when it is first named, which must be in `setup`."""

    def __init__(self, mgr: wv.Manager, datastore: Store, *, use_pod_cidr: bool) -> None:
        self._mgr, self.store, self._use_pod_cidr = mgr, datastore, use_pod_cidr

    @cached_property
    def blocks(self) -> Watch[BlockView]:
        return self.store.watch(self._mgr, store.BLOCK, BlockView.of)

    @cached_property
    def affinities(self) -> Watch[AffinityView]:
        return self.store.watch(self._mgr, store.AFFINITY, AffinityView.of)

    @cached_property
    def pools(self) -> Watch[Pool]:
        return self.store.watch(self._mgr, store.POOL, Pool.of)

    @cached_property
    def reservations(self) -> Watch[str]:
        """Only to be woken by: some roles may not watch them, so list them before each use."""
        return self.store.watch(self._mgr, store.RESERVATION, lambda record: record.version)

    @cached_property
    def cluster(self) -> Watch[ClusterView]:
        return self.store.watch(self._mgr, store.CLUSTER, ClusterView.of)

    @cached_property
    def hosts(self) -> Hosts:
        return Hosts(self._mgr, self.store, use_pod_cidr=self._use_pod_cidr)

    @cached_property
    def blocks_in(self) -> Callable[[Network], Awaitable[list[BlockView]]]:
        """Finds the blocks that overlap a pool, and is not woken by those far from it."""
        near = self.blocks.index(lambda block: _regions(network_of(block.cidr)))

        async def find(pool: Network) -> list[BlockView]:
            found = [(each, network_of(each.cidr)) for each in await near(_regions(pool)[-1])]
            return [each for each, network in found if network and not each.marked and network.overlaps(pool)]

        return find

    async def unlocked(self, *, live: bool = False) -> bool:
        """`datastoreReady` is the lock that a migration takes."""
        if live:
            return ClusterView.of(await self.store.read(store.CLUSTER, "default")).ready
        cluster = await self.cluster.get("default")
        return cluster is not None and cluster.ready


def synced(*watches: Watch[Any] | wv.Cache[Any]) -> list[wv.Keys[Any]]:
    """Sources of no keys, which hold a controller back until each has had its first list."""
    return [each.keys(lambda _: ()) for each in watches]


def _regions(network: Network | None) -> list[str]:
    """The networks round this one whose length is whole bytes and that no block exceeds, the largest first."""
    if network is None:
        return []
    longest = min(network.prefixlen, network.max_prefixlen - 12)
    return [str(network.supernet(new_prefix=length)) for length in range(0, longest + 1, 8)]
