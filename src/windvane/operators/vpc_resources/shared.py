"""The caches, tables and clients that the controllers share."""

import functools
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypedDict

import windvane as wv
from windvane.operators.vpc_resources import annotations, names
from windvane.operators.vpc_resources.ec2 import Ec2, Subnet
from windvane.operators.vpc_resources.health import Health
from windvane.operators.vpc_resources.inventory import Inventory
from windvane.operators.vpc_resources.kinds import CNINode, Node, Pod, slim_node, slim_pod
from windvane.operators.vpc_resources.metrics import Metrics
from windvane.operators.vpc_resources.options import Options
from windvane.operators.vpc_resources.policies import Policies
from windvane.operators.vpc_resources.pool import PER_PREFIX, Pool
from windvane.operators.vpc_resources.settings import Current
from windvane.operators.vpc_resources.trunk import Trunk


class _Pace(TypedDict):
    backoff: tuple[float, float]
    resync: float


PACE: _Pace = {"backoff": (0.5, 60), "resync": 1800}


def retry_delay(failures: int) -> float:
    return wv.backoff(failures, *PACE["backoff"])


def wake_at(deadline: float) -> wv.Requeue | None:
    return None if deadline == math.inf else wv.Requeue(after=max(0, deadline - time.monotonic()))


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What a node that is managed and ready has for new pods."""

    resource: str
    capacity: int
    subnet: Subnet
    groups: tuple[str, ...] = ()
    tracking: Mapping[str, int] = field(default_factory=dict)
    prefixes: bool = False

    @property
    def slots(self) -> int:
        """How many addresses or prefixes a Windows node's interface can hold."""
        return self.capacity // PER_PREFIX if self.prefixes else self.capacity


class Shared:
    def __init__(self, mgr: wv.Manager, options: Options, metrics: Metrics, ec2: Ec2, health: Health) -> None:
        self.options, self.metrics, self.ec2, self.health = options, metrics, ec2, health
        self.inventory = Inventory(ec2)
        self.events = mgr.events(component=names.CONTROLLER)
        self.settings = Current(mgr, options, metrics)
        self.policies = Policies(mgr)

        self.pods = mgr.cache(Pod, "get", "patch", trim=slim_pod, page_size=options.page_limit)
        self.nodes = mgr.cache(Node, "status", trim=slim_node)
        self.cni_nodes = mgr.cache(CNINode, "create", "patch", optional="unserved")
        self.tenants = self.pods.index(_tenancy, skip_invalid=True)
        self.holders = self.pods.index(annotations.interfaces, skip_invalid=True)
        self.on_instance = self.nodes.index(instance_ids, skip_invalid=True)

        # By instance id, since a node's name can pass to another instance. A ledger is changed in place, so its
        # readers hear only that it came or went; whoever changes one enqueues the keys that must know.
        self.offers: wv.Table[str, Offer] = mgr.table("offers", initial={})
        self.trunks: wv.Table[str, Trunk] = mgr.table("trunks", initial={})
        self.pools: wv.Table[str, Pool] = mgr.table("pools", initial={})
        self.held: Counter[str] = Counter()

    @functools.cached_property
    def caught_up_at(self) -> float:
        """When EC2 is sure to show all that an earlier leader did. Only the leader's work may ask."""
        return time.monotonic() + self.options.ec2_lag_seconds

    async def in_use(self, interface_id: str) -> bool:
        return bool(await self.holders.get(interface_id)) or interface_id in self.held

    async def pods_on(self, instance_id: str) -> list[Pod]:
        """The unfinished pods that want or hold something. An instance without a node has none."""
        nodes = await self.on_instance.get(instance_id)
        return [pod for node in nodes for pod in await self.tenants.get(node.key.name)]

    async def offer_for(self, pod: Pod, resource: str) -> tuple[str, Offer] | None:
        node = await self.nodes.get(pod.spec.node_name)
        offer = await self.offers.get(node.instance_id) if node else None
        return (node.instance_id, offer) if node and offer and offer.resource == resource else None

    async def annotate(self, pod: Pod, key: str, value: str) -> None:
        """The patch carries the pod's UID, so a namesake refuses it."""
        with self.metrics.annotate.count(key):
            await self.pods.patch(pod, {"metadata": {"annotations": {key: value}}})


def instance_ids(node: Node) -> list[str]:
    return [node.instance_id] if node.instance_id else []


def _tenancy(pod: Pod) -> list[str]:
    # Trimming has left only our own requests and annotations.
    involved = pod.spec.containers or pod.metadata.annotations
    return [pod.spec.node_name] if involved and pod.spec.node_name and not pod.finished else []
