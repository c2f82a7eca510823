"""Takes back the addresses and blocks that a node no longer uses.

Freeing an address that is in use gives two pods one address, and a leak costs little. So the watches only raise
suspicions, and live reads must confirm each one just before the write.
"""

import logging
from collections.abc import Iterable
from functools import partial
from itertools import groupby

import windvane as wv
from windvane.operators.calico.blocks import Allocation, Block
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.gauges import Gauges
from windvane.operators.calico.hosts import Standing
from windvane.operators.calico.ledger import Ledger
from windvane.operators.calico.patience import BACKOFF, Agenda, Clocks
from windvane.operators.calico.pools import network_of, pool_of
from windvane.operators.calico.selectors import parse_selector
from windvane.operators.calico.store import Corrupt
from windvane.operators.calico.verdicts import Judge
from windvane.operators.calico.views import AffinityView, BlockView, Views, synced

log = logging.getLogger(__name__)

_MACHINE_GRACE = 300  # a virtual machine keeps its address while it is made again


class Collector:
    """What lasts from one run to the next. Its keys are the names of Calico's nodes."""

    def __init__(self, mgr: wv.Manager, views: Views, judge: Judge, config: Configuration, gauges: Gauges) -> None:
        self.views, self.judge, self.config, self.gauges = views, judge, config, gauges
        self.ledger = Ledger(views.store)
        self.unused, self.idle, self.once = Clocks(), Clocks(), wv.LogOnce(log)
        self.blocks_of_node = views.blocks.index(_nodes)
        self.blocks_of_handle = views.blocks.index(lambda block: {each.handle for each in block.allocations})
        self.affinities_of = views.affinities.index(_host)
        keys = views.blocks.keys(_nodes), views.affinities.keys(_host), views.hosts.keys()
        others = synced(views.pools, views.cluster, views.hosts.nodes, judge.pods)
        mgr.controller(*keys, *others, name="ipam", workers=config.options.node_workers, backoff=BACKOFF)(self._check)

    async def _check(self, node: str) -> wv.Requeue | None:
        try:
            grace = (await self.config.get()).grace.total_seconds()
            standing = await self.views.hosts.standing(node)
            self.gauges.set_node(node, exists=standing is None or standing.labels is not None)
            active = await self.views.unlocked()
            blocks = await self.blocks_of_node(node)
        except wv.Error:
            self._forget(node)
            raise
        if not active:
            self.once.log(logging.WARNING, "collecting nothing until ClusterInformation default has datastoreReady")
        if standing is None or not active:
            self._forget(node)
            return None
        return await _Check(self, node, standing, grace).run(blocks)

    def _forget(self, node: str) -> None:
        self.unused.keep(node, ())
        self.idle.keep(node, ())
        self.gauges.set_candidates(node, ())


class _Check:
    """One run for one node."""

    def __init__(self, collector: Collector, node: str, standing: Standing, grace: float) -> None:
        self._all, self._views, self._ledger = collector, collector.views, collector.ledger
        self._node, self._owner, self._standing, self._grace = node, f"host:{node}", standing, grace
        self._agenda = Agenda(collector.once)
        self._recheck = min(grace / 2, BACKOFF[1]) if grace else BACKOFF[1]
        self._released: set[Allocation] = set()
        self._clearing = False

    async def run(self, blocks: list[BlockView]) -> wv.Requeue | None:
        held = [each for block in blocks for each in block.allocations if each.node == self._node and not each.reserved]
        owned = [block for block in blocks if block.host == self._node]
        in_doubt = any(self._node in block.doubtful_nodes for block in blocks)
        await self._release(await self._suspect(held))
        affinities = await self._all.affinities_of(self._node)
        if not self._standing.gone:
            await self._thin_out(owned, affinities)
        elif not in_doubt and all(each.tunnel or each in self._released for each in held):
            self._clearing = True
            await self._release(each for each in held if each.tunnel)
            if self._released.issuperset(held):
                await self._clear({each.cidr for each in owned} | {each.cidr for each in affinities})
        return self._agenda.outcome()

    async def _suspect(self, held: list[Allocation]) -> list[Allocation]:
        """Starts and stops the clocks, and returns what has run out of time."""
        unused = []
        for each in held:
            with self._agenda.step():
                if await self._all.judge.unused(each, self._standing.kubernetes, live=False):
                    unused.append(each)
        self._all.unused.keep(self._node, unused)
        self._all.gauges.set_candidates(self._node, unused)
        waits = {each: self._left(each, self._standing) for each in unused}
        for wait in filter(lambda seconds: seconds > 0, waits.values()):
            self._agenda.again_in(wait)
        return [each for each, wait in waits.items() if wait <= 0]

    def _left(self, allocation: Allocation, standing: Standing) -> float:
        grace = max(self._grace, _MACHINE_GRACE) if allocation.machine and self._grace else self._grace
        return 0 if standing.gone else self._all.unused.left(allocation.node, allocation, grace)

    async def _release(self, suspects: Iterable[Allocation]) -> None:
        for cidr, group in groupby(suspects, lambda each: each.cidr):
            due, leaks = [], set[Allocation]()
            for each in group:
                with self._agenda.step():
                    if family := await self._family(each):
                        due.append(each)
                        leaks.update(family if await self._confirm(each, family) else ())
            with self._agenda.step():
                if leaks and await self._views.unlocked(live=True):
                    released = await self._ledger.release(cidr, partial(_unchanged, leaks))
                    self._released.update(released)
                    self._all.gauges.reclaimed(released)
                    for each in released:
                        log.info("released %s of %s on %s", each.address, _user(each), each.node)
            if not self._released.issuperset(due):
                self._agenda.again_in(self._recheck)

    async def _family(self, suspect: Allocation) -> list[Allocation]:
        """All that the suspect's handle has, if the watches show each to be a leak, and otherwise nothing."""
        blocks = await self._all.blocks_of_handle(suspect.handle)
        family = [each for block in blocks for each in block.allocations if each.handle == suspect.handle]
        for each in family:
            if not await self._is_leak(each, live=False):
                if each.node != self._node:  # its clock is another run's, and would not wake this one
                    self._agenda.again_in(self._recheck)
                return []
        return family

    async def _confirm(self, suspect: Allocation, family: list[Allocation]) -> bool:
        """Whether live reads show that these are leaks, and are all that the handle has."""
        for each in family:
            if not await self._is_leak(each, live=True):
                return False
        for cidr in set(await self._ledger.blocks_of(suspect.handle)) - {suspect.cidr}:
            block = await self._ledger.block(cidr)
            if block and any(each.handle == suspect.handle and each not in family for each in block.allocations):
                return False
        return True

    async def _is_leak(self, allocation: Allocation, live: bool) -> bool:
        standing = await self._views.hosts.standing(allocation.node, live=live) if allocation.node else None
        if standing is None:
            return False
        if allocation.tunnel:
            return standing.gone and self._clearing and allocation.node == self._node
        unused = False
        try:
            unused = await self._all.judge.unused(allocation, standing.kubernetes, live=live)
        finally:
            if not unused:
                self._all.unused.restart(allocation.node, allocation)
        return unused and self._left(allocation, standing) <= 0

    async def _clear(self, cidrs: set[str]) -> None:
        touched, cleared = {each.cidr for each in self._released}, True
        for cidr in sorted(cidrs):
            seen, done = await self._views.blocks.get(cidr), False
            # A block that others have borrowed from is tried again when it changes.
            if seen is None or cidr in touched or seen.empty or not (seen.corrupt or seen.host == self._node):
                with self._agenda.step():
                    standing = await self._views.hosts.standing(self._node, live=True)
                    if standing is not None and standing.gone and await self._views.unlocked(live=True):
                        done = await self._ledger.give_up(self._owner, cidr, lambda block: block.empty, departed=True)
                if done:
                    log.info("gave up the block %s, since the node %s is gone", cidr, self._node)
                else:
                    self._agenda.again_in(self._recheck)
            cleared &= done
        if cleared:
            self._all.gauges.cleared(self._node)

    async def _thin_out(self, owned: list[BlockView], affinities: list[AffinityView]) -> None:
        idle = [] if self._standing.migrating else [each for each in owned if each.idle]
        self._all.idle.keep(self._node, [(each.cidr, each.sequence) for each in idle])
        kept = {each.cidr for each in owned}
        for cidr in kept & {each.cidr for each in self._released}:
            with self._agenda.step():
                if not await self._is_selected(cidr) and await self._give_up(cidr, None, "its pool is for other nodes"):
                    kept.remove(cidr)
        for each in idle:
            if (wait := self._all.idle.left(self._node, (each.cidr, each.sequence), self._grace)) > 0:
                self._agenda.again_in(wait)
            elif each.cidr in kept and len(kept) > 1:
                with self._agenda.step():
                    if await self._has_one_of(kept - {each.cidr}) and await self._give_up(
                        each.cidr, each, "it is idle"
                    ):
                        kept.remove(each.cidr)
                    else:
                        self._agenda.again_in(self._recheck)
        for cidr in {each.cidr for each in affinities if each.leaving}:
            with self._agenda.step():  # only finishes a deletion that was cut short
                await self._ledger.give_up(self._owner, cidr, lambda _: False, departed=False)

    async def _is_selected(self, cidr: str) -> bool:
        network = network_of(cidr)
        pool = pool_of(network, await self._views.pools.list()) if network else None
        if pool is None or self._standing.labels is None:
            return True
        try:
            return parse_selector(pool.node_selector)(self._standing.labels)
        except ValueError as error:
            raise Corrupt(f"IPPool {pool.name}: {error}") from None

    async def _has_one_of(self, cidrs: set[str]) -> bool:
        for cidr in cidrs:
            if (block := await self._ledger.block(cidr)) is not None and block.affinity == self._owner:
                return True
        return False

    async def _give_up(self, cidr: str, since: BlockView | None, why: str) -> bool:
        """Gives the block up if it is empty and, with `since`, if nothing has used it since."""

        def when(block: Block) -> bool:
            return block.empty if since is None else block.idle and block.sequence == since.sequence

        unlocked = await self._views.unlocked(live=True)
        if done := unlocked and await self._ledger.give_up(self._owner, cidr, when, departed=False):
            log.info("gave up the block %s of %s, since %s", cidr, self._node, why)
        return done


def _unchanged(leaks: set[Allocation], block: Block) -> list[Allocation]:
    """The leaks that are still in the block, less those whose handle has been given another address there."""
    allocations = block.allocations
    in_use = {each.handle for each in allocations if each not in leaks}
    return [each for each in allocations if each in leaks and each.handle not in in_use]


def _nodes(block: BlockView) -> set[str]:
    return {block.host, *block.doubtful_nodes, *(each.node for each in block.allocations)} - {""}


def _host(affinity: AffinityView) -> list[str]:
    sort, _, node = affinity.owner.partition(":")
    return [node] if sort == "host" and node else []


def _user(allocation: Allocation) -> str:
    return "the tunnel" if allocation.tunnel else f"{allocation.namespace}/{allocation.machine or allocation.pod}"
