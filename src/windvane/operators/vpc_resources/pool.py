"""The ledger of one Windows node's addresses: used, cooling or warm. No I/O."""

import logging
import math
from collections.abc import Iterable, Sequence

import windvane as wv
from windvane.operators.vpc_resources import annotations, names
from windvane.operators.vpc_resources.ec2 import Interface
from windvane.operators.vpc_resources.kinds import Pod

log = logging.getLogger("windvane.vpc-resources")

_CONSISTENT_AFTER = 30.0  # for this long, EC2's answers may lag behind its own changes


class Pool:
    def __init__(self, interface: Interface, node_name: str, prefix_length: str, cooldown: float) -> None:
        self.interface_id = interface.id
        self.node_name = node_name
        self.used: dict[str, str] = {}  # address to pod UID
        self.cooling: dict[str, float] = {}  # address to when it was released
        self.waiting: dict[wv.Key, None] = {}  # pods that found nothing warm, oldest first
        self.read_at = 0.0  # when the interface must be read again
        self._primary = interface.address
        self._prefix_length = prefix_length
        self._cooldown = cooldown
        self._shown: dict[str, None] = {}
        self._coming: dict[str, float] = {}  # assigned and not shown yet, and until when we wait for that
        self._going: dict[str, float] = {}  # being unassigned, and until when we disbelieve a read that shows it
        self._once = wv.LogOnce(log)

    def masked(self, address: str) -> str:
        return f"{address}/{self._prefix_length}"

    def show(self, addresses: Sequence[str], now: float) -> None:
        """Takes in a read of the interface."""
        self._going = {each: until for each, until in self._going.items() if until > now}
        self._coming = {each: until for each, until in self._coming.items() if until > now and each not in addresses}
        self._shown = {each: None for each in addresses if each not in self._going}
        ignored_until = [self._going[each] for each in addresses if each in self._going]
        self.read_at = min([now + 0.5 if self._coming else math.inf, *ignored_until])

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

    def warm(self, now: float) -> list[str]:
        self.cooling = {each: since for each, since in self.cooling.items() if since + self._cooldown > now}
        return [each for each in self._shown if each not in self.used and each not in self.cooling]

    def take(self, uid: str, now: float) -> str | None:
        """The pod's address: the one that it was already offered, else a warm one."""
        offered = [address for address, owner in self.used.items() if owner == uid]
        for address in offered or self.warm(now):
            self.used[address] = uid
            return address
        return None

    def shortfall(self, capacity: int, warm_target: int, minimum: int, now: float) -> int:
        """How many addresses to assign; if negative, to unassign."""
        warm = len(self.warm(now))
        wanted = min(capacity, max(len(self._shown) - warm + warm_target, minimum))
        missing = wanted - len(self._shown) - len(self._coming)
        return missing if missing >= 0 else -min(warm, max(0, len(self._shown) - wanted))

    def expect(self, addresses: Iterable[str], now: float) -> None:
        for address in addresses:
            self._going.pop(address, None)
            if address not in self._shown and address != self._primary:
                self._coming[address] = now + _CONSISTENT_AFTER

    def withdraw(self, count: int, now: float) -> list[str]:
        """Takes warm addresses out of reach of pods, whatever a read shows, until `disbelieve` ends that."""
        leaving = self.warm(now)[-count:]
        for address in leaving:
            del self._shown[address]
            self._going[address] = math.inf
        return leaving

    def disbelieve(self, addresses: Iterable[str], now: float, *, gone: bool | None) -> None:
        """After an unassignment. `gone` is None if it may or may not have been carried out."""
        self._going |= dict.fromkeys(addresses, now + {True: _CONSISTENT_AFTER, None: self._cooldown, False: 0}[gone])

    def next_thaw(self) -> float:
        return min(self.cooling.values(), default=math.inf) + self._cooldown
