"""The ledger of one Windows node's addresses: used, cooling or warm. No I/O.

The interface has a number of slots. Each holds a *block*: one address, or a /28 prefix of sixteen. New pods are served
from one kind of block, and those of the other kind are given back as their pods go.
"""

import logging
import math
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network

import windvane as wv
from windvane.operators.vpc_resources import annotations, names
from windvane.operators.vpc_resources.ec2 import Interface
from windvane.operators.vpc_resources.kinds import Pod
from windvane.operators.vpc_resources.settings import Settings

log = logging.getLogger("windvane.vpc-resources")

PER_PREFIX = 16


def is_prefix(block: str) -> bool:
    return "/" in block


def _addresses(block: str) -> list[str]:
    return [str(each) for each in IPv4Network(block)] if is_prefix(block) else [block]


class Pool:
    def __init__(self, interface: Interface, node_name: str, prefix_length: str, cooldown: float, lag: float) -> None:
        """`lag` is for how long EC2's reads may be behind its own changes."""
        self.interface_id = interface.id
        self.node_name = node_name
        self.used: dict[str, str] = {}  # address to pod UID
        self.cooling: dict[str, float] = {}  # address to when it was released
        self.waiting: dict[wv.Key, None] = {}  # pods that found nothing warm, oldest first
        self.leaving: list[str] = []  # blocks whose unassignment has had no clear answer yet
        self.read_at = 0.0  # when the interface must be read again
        self.grow_at = 0.0  # until when nothing is assigned
        self.no_prefix_until = 0.0  # the subnet had no free /28
        self._primary = interface.address
        self._prefix_length = prefix_length
        self._cooldown = cooldown
        self._lag = lag
        self._shown: dict[str, list[str]] = {}  # each block's addresses
        self._prefixes: dict[str, str] = {}  # by address
        self._coming: dict[str, float] = {}  # assigned and not shown yet, and since when
        self._gone: dict[str, float] = {}  # unassigned, and until when we disbelieve a read that shows it
        self._unsure_until = 0.0  # a change whose outcome we never heard may yet show
        self._once = wv.LogOnce(log)

    def masked(self, address: str) -> str:
        return f"{address}/{32 if address in self._prefixes else self._prefix_length}"

    def prefix_of(self, address: str) -> str | None:
        return self._prefixes.get(address)

    def show(self, blocks: Sequence[str], now: float) -> None:
        """Takes in a read of the interface that began at `now`."""
        self._gone = {each: until for each, until in self._gone.items() if until > now}
        self._coming = {each: at for each, at in self._coming.items() if at + self._lag > now and each not in blocks}
        self._shown = {each: _addresses(each) for each in blocks if each not in self._gone and each not in self.leaving}
        self._prefixes = {each: block for each, block in self._prefixes.items() if self._busy(each)}
        self._prefixes |= {each: block for block, held in self._shown.items() if is_prefix(block) for each in held}
        polls = [now + min(max(now - at, 0.1), 5) for at in self._coming.values()]
        disbelieved = [self._gone[each] for each in blocks if each in self._gone]
        self.read_at = min([self._unsure_until if self._unsure_until > now else math.inf, *polls, *disbelieved])

    def doubt(self, until: float) -> None:
        """Has the interface read once more, when EC2 is sure to have caught up."""
        self._unsure_until = max(self._unsure_until, until)

    def observe(self, pods: Sequence[Pod], now: float) -> None:
        """Starts or calls off cool-downs, given the node's unfinished pods."""
        alive = {pod.metadata.uid for pod in pods}
        used = {address: uid for address, uid in self.used.items() if uid in alive}
        for pod in pods:
            if address := annotations.address(pod):
                used[address] = pod.metadata.uid  # even if it was offered to another, whose patch then failed
            elif names.PRIVATE_IP in pod.metadata.annotations:
                message = "pod %s has an unreadable %s annotation; it is left as it is"
                self._once.log(logging.WARNING, message, pod.key, names.PRIVATE_IP, topic=pod.metadata.uid)
        cooling = self.cooling | dict.fromkeys(self.used, now)
        self.used, self.cooling = used, {each: since for each, since in cooling.items() if each not in used}

    def warm(self, now: float, *, prefixes: bool) -> dict[str, list[str]]:
        """The warm addresses in each block of one kind, for the blocks that have any."""
        self.cooling = {each: since for each, since in self.cooling.items() if since + self._cooldown > now}
        blocks = ((block, held) for block, held in self._shown.items() if is_prefix(block) == prefixes)
        return {block: free for block, held in blocks if (free := [each for each in held if not self._busy(each)])}

    def take(self, uid: str, now: float, *, prefixes: bool) -> str | None:
        """The pod's address: the one that it was already offered, else one of the block with the fewest warm."""
        offered = [address for address, owner in self.used.items() if owner == uid]
        for address in offered or min(self.warm(now, prefixes=prefixes).values(), key=len, default=[]):
            self.used[address] = uid
            return address
        return None

    def surplus(self, slots: int, settings: Settings, now: float, *, prefixes: bool) -> list[str]:
        """Blocks of one kind to unassign."""
        if draining := self._idle(now, not prefixes):
            return draining
        extra = sum(is_prefix(each) == prefixes for each in self._shown) - self._wanted(slots, settings, now, prefixes)
        return self._idle(now, prefixes)[-extra:] if extra > 0 else []

    def shortfall(self, slots: int, settings: Settings, now: float, *, prefixes: bool) -> int:
        """How many blocks to assign."""
        blocks = [*self._shown, *self._coming]
        missing = self._wanted(slots, settings, now, prefixes) - sum(is_prefix(each) == prefixes for each in blocks)
        return max(0, min(missing, slots - len(blocks)))

    def expect(self, blocks: Iterable[str], now: float) -> None:
        for block in blocks:
            self._gone.pop(block, None)
            if block not in self._shown and block != self._primary:
                self._coming[block] = now

    def withdraw(self, blocks: list[str]) -> None:
        """Takes warm blocks out of reach of pods, whatever a read shows, until `settle` ends that."""
        self.leaving = blocks
        for block in blocks:
            del self._shown[block]

    def settle(self, now: float, *, gone: bool) -> None:
        """After an unassignment that may have been carried out, or that surely was not."""
        self._gone |= dict.fromkeys(self.leaving if gone else (), now + self._lag)
        self.leaving = []

    def next_thaw(self) -> float:
        return min(self.cooling.values(), default=math.inf) + self._cooldown

    def _busy(self, address: str) -> bool:
        return address in self.used or address in self.cooling

    def _idle(self, now: float, prefixes: bool) -> list[str]:
        return [block for block, free in self.warm(now, prefixes=prefixes).items() if free == self._shown[block]]

    def _wanted(self, slots: int, settings: Settings, now: float, prefixes: bool) -> int:
        busy = sum(is_prefix(each) == prefixes for each in self._shown) - len(self._idle(now, prefixes))
        if not prefixes:
            return min(slots, max(busy + settings.warm_target, settings.minimum_target))
        targets = settings.prefix_targets
        if targets.prefixes:
            return min(slots, busy + targets.prefixes)
        used = sum(each in self._prefixes for each in self.used)
        return min(slots, math.ceil(max(used + targets.warm, targets.minimum) / PER_PREFIX))
