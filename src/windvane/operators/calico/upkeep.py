"""What each block needs whatever its node does: cool-downs, deletions that were cut short, and its handles' counts."""

import logging
import math
import time
from collections import Counter

import windvane as wv
from windvane.operators.calico.configuration import Configuration
from windvane.operators.calico.gauges import Gauges
from windvane.operators.calico.ledger import Ledger
from windvane.operators.calico.patience import BACKOFF, Agenda, Clocks
from windvane.operators.calico.store import HANDLE
from windvane.operators.calico.verdicts import Judge
from windvane.operators.calico.views import BlockView, HandleView, Views, synced

log = logging.getLogger(__name__)


def declare(mgr: wv.Manager, views: Views, judge: Judge, config: Configuration, gauges: Gauges) -> None:
    ledger, clocks, once = Ledger(views.store), Clocks(), wv.LogOnce(log)
    handles = views.store.watch(mgr, HANDLE, HandleView.of)
    handles_in, doubts_about = handles.index(_blocks), views.blocks.index(lambda block: block.doubtful_handles)

    async def tend(block: BlockView, agenda: Agenda) -> None:
        wait = math.inf
        if block.first_release < math.inf:
            wait = block.first_release + (await ledger.config()).cooldown - time.time()
            agenda.again_in(min(wait, BACKOFF[1]) if wait > 0 else BACKOFF[1])  # the configuration is not watched
        if wait <= 0 or block.marked or (block.empty and not block.affinity):
            await ledger.tidy(block.cidr)

    async def audit(cidr: str, block: BlockView | None, agenda: Agenda) -> None:
        held = Counter(each.handle for each in block.allocations) if block else Counter()
        grace, found = (await config.get()).grace.total_seconds(), await handles_in(cidr)
        # The CNI plugin counts an address before it takes it, so a surplus must last before it is believed.
        surplus = [each for each in found if dict(each.counts).get(cidr, 0) > held[each.name] and not each.marked]
        surplus = [] if block and block.problem else [each for each in surplus if not await doubts_about(each.name)]
        clocks.keep(cidr, surplus)
        for each in surplus:
            if (wait := clocks.left(cidr, each, grace)) > 0:
                agenda.again_in(wait)
                continue
            with agenda.step():
                if await ledger.recount(each.name, each.version, cidr):
                    log.info("corrected the count of the handle %s in %s", each.name, cidr)
                else:
                    agenda.again_in(min(grace, BACKOFF[1]))
        for each in found:
            if each.marked:
                with agenda.step():
                    await views.store.read(HANDLE, each.name)

    keys = views.blocks.keys(lambda block: [block.cidr]), handles.keys(_blocks)
    others = synced(views.pools, views.cluster, views.hosts.nodes, judge.pods)

    @mgr.controller(*keys, *others, name="ipam-blocks", workers=config.options.node_workers, backoff=BACKOFF)
    async def upkeep(cidr: str) -> wv.Requeue | None:
        block, agenda = await views.blocks.get(cidr) if cidr else None, Agenda(once)
        gauges.set_block(cidr, block)
        if block and block.problem:
            once.log(logging.WARNING, "%s", block.problem)
        if not await views.unlocked():
            clocks.keep(cidr, ())
            return None
        if block is not None:
            with agenda.step():
                await tend(block, agenda)
        await audit(cidr, block, agenda)
        return agenda.outcome()


def _blocks(handle: HandleView) -> list[str]:
    """A handle that counts nothing is looked at under the empty name, if its deletion has to be finished."""
    return [cidr for cidr, _ in handle.counts] or ([""] if handle.marked else [])
