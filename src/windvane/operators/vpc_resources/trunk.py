"""The ledger of one trunk: which branch has which VLAN id, and for whom. No I/O."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import windvane as wv
from windvane.operators.vpc_resources import annotations, names
from windvane.operators.vpc_resources.annotations import Entry
from windvane.operators.vpc_resources.ec2 import Interface
from windvane.operators.vpc_resources.kinds import Pod

log = logging.getLogger("windvane.vpc-resources")

VLANS = range(1, 121)
_BLOCKED_FOR = 1800.0


@dataclass(eq=False)
class Branch:
    entry: Entry
    """Its `eni_id` is empty until EC2 has answered, and stays so if the answer is lost."""
    state: Literal["making", "used", "cooling", "doomed"]
    owner: str = ""
    """A pod's UID."""
    since: float = 0
    """When it began to cool; once doomed, when to try the deletion next."""
    failures: int = 0
    associated: bool = True
    """Whether it may be. Until we know that it is not, it keeps its VLAN id and its place in the limit."""
    stray: bool = False
    """It had no owner when it was found, which is only the cache's word."""
    listed: bool = True
    """EC2 has shown it to be this trunk's. An annotation alone is no reason to delete an interface."""


class Trunk:
    def __init__(self, interface: Interface, instance_id: str, node_name: str, held: Counter[str]) -> None:
        """`held` counts the interface ids in all ledgers, for the cleaner."""
        self.interface = interface
        self.instance_id = instance_id
        self.node_name = node_name
        self.branches: list[Branch] = []
        self.waiting: dict[wv.Key, None] = {}  # pods that found no room, oldest first
        self.doubts = 0  # signs, since the last listing, that EC2 has branches which the ledger lacks
        self.recheck_at = math.inf  # when a listing is sure to show what the last one may have been too early for
        self.list_after = 0.0
        self.list_failures = 0
        self._blocked: dict[int, float] = {}  # VLAN ids that EC2 says are taken, and until when we believe it
        self._held = held

    def adopt(self, pods: Iterable[Pod]) -> None:
        """Takes the annotations' word for what is in use, whether or not EC2 lists it yet."""
        for pod in pods:
            entries = annotations.entries(pod)
            if entries is None:
                log.warning("pod %s has an unreadable %s annotation; it is left as it is", pod.key, names.POD_ENI)
            for entry in entries or ():
                if entry.vlan_id not in VLANS:
                    log.warning("pod %s has the VLAN id %s, which is out of range", pod.key, entry.vlan_id)
                if entry.eni_id and entry.eni_id not in self._held:
                    self._add(Branch(entry, "used", pod.metadata.uid, listed=False))

    def merge(self, listed: Iterable[Interface], lost: Sequence[Branch], now: float) -> None:
        """Takes in a listing. `lost` are the creations that had gone unanswered before it was asked for."""
        known = {each.entry.eni_id: each for each in self.branches}
        unanswered = {each.entry.vlan_id for each in lost}
        under_way = {each.entry.vlan_id for each in self.branches if not each.entry.eni_id} - unanswered
        for interface in listed:
            vlan = _vlan(interface)
            if interface.id in known:
                known[interface.id].listed = True
            elif vlan not in under_way:
                if vlan not in VLANS:
                    log.warning("the branch %s has no usable VLAN id in its tags", interface.id)
                entry = Entry(eni_id=interface.id, if_address=interface.mac, private_ip=interface.address, vlan_id=vlan)
                never_used = vlan in unanswered and interface.status == "available"
                self._add(Branch(entry, "doomed" if never_used else "cooling", since=now, stray=not never_used))
                self._blocked.pop(vlan, None)
        for branch in lost:
            self.drop(branch)

    def observe(self, pods: Sequence[Pod], now: float) -> None:
        """Starts or calls off cool-downs, given the node's unfinished pods."""
        alive = {pod.metadata.uid for pod in pods}
        holders = {each: pod.metadata.uid for pod in pods for each in annotations.interfaces(pod)}
        for branch in self.branches:
            if branch.state in ("used", "cooling"):
                if owner := branch.owner if branch.owner in alive else holders.get(branch.entry.eni_id):
                    branch.state, branch.owner = "used", owner
                elif branch.state == "used":
                    branch.state, branch.since = "cooling", now
        self._blocked = {vlan: until for vlan, until in self._blocked.items() if until > now}

    def owned_by(self, uid: str) -> list[Branch]:
        return [each for each in self.branches if each.owner == uid and each.state == "used" and not each.stray]

    def has_room(self, count: int, limit: int) -> bool:
        return sum(each.associated for each in self.branches) + count <= limit and len(self._free()) >= count

    def reserve(self, uid: str, count: int) -> list[Branch]:
        """The lowest free VLAN ids: fewer than `count` if they have run out."""
        reserved = [Branch(Entry(eni_id="", vlan_id=vlan), "making", uid) for vlan in self._free()[:count]]
        self.branches += reserved
        return reserved

    def created(self, branch: Branch, entry: Entry) -> None:
        branch.entry = entry
        self._held[entry.eni_id] += 1

    def block(self, vlan: int, now: float) -> None:
        self._blocked[vlan] = now + _BLOCKED_FOR
        self.doubts += 1

    def drop(self, branch: Branch) -> None:
        self.branches.remove(branch)
        if branch.entry.eni_id:
            release(self._held, branch.entry.eni_id)

    def lost(self) -> list[Branch]:
        return [each for each in self.branches if each.state == "doomed" and not each.entry.eni_id]

    def due(self, now: float, cooldown: float) -> list[Branch]:
        return [each for each in self.branches if _deadline(each, cooldown) <= now]

    def next_deadline(self, cooldown: float) -> float:
        deadlines = [_deadline(each, cooldown) for each in self.branches]
        return min([self.next_listing(), *deadlines, *self._blocked.values()])

    def next_listing(self) -> float:
        return max(self.list_after, 0 if self.doubts or self.lost() else self.recheck_at)

    def _free(self) -> list[int]:
        taken = {each.entry.vlan_id for each in self.branches if each.associated}
        return [vlan for vlan in VLANS if vlan not in taken and vlan not in self._blocked]

    def _add(self, branch: Branch) -> None:
        self.branches.append(branch)
        self.created(branch, branch.entry)


def release(held: Counter[str], interface_id: str) -> None:
    held[interface_id] -= 1
    if not held[interface_id]:
        del held[interface_id]


def _deadline(branch: Branch, cooldown: float) -> float:
    if branch.state == "cooling":
        return branch.since + cooldown
    return branch.since if branch.state == "doomed" and branch.entry.eni_id else math.inf


def _vlan(interface: Interface) -> int:
    text = interface.tags.get(names.VLAN_TAG, "")
    return int(text) if text.isascii() and text.isdigit() else 0
