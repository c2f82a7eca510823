"""What the controllers need of Calico's datastore, whether that is etcd or Kubernetes.

A spec has the shape that etcd stores. Names are those of the objects, but a block's is its CIDR, an affinity's is
`host:NODE/CIDR` or `virtual:NODE/CIDR`, a handle's is its ID, and a namespaced object's is `NAMESPACE/NAME`.
"""

import builtins
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol, TypeVar

import windvane as wv
from windvane.operators.calico.values import Json

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

METADATA = "projectcalico.org/metadata"
_ATTEMPTS = 50


class Kind(NamedTuple):
    name: str
    plural: str
    namespaced: bool = False
    ipam: bool = False  # it has no metadata of Calico's, and is marked `deleted` before it goes


BLOCK = Kind("IPAMBlock", "ipamblocks", ipam=True)
AFFINITY = Kind("BlockAffinity", "blockaffinities", ipam=True)
HANDLE = Kind("IPAMHandle", "ipamhandles", ipam=True)
IPAM_CONFIG = Kind("IPAMConfig", "ipamconfigs", ipam=True)
POOL = Kind("IPPool", "ippools")
RESERVATION = Kind("IPReservation", "ipreservations")
HOST_ENDPOINT = Kind("HostEndpoint", "hostendpoints")
CLUSTER = Kind("ClusterInformation", "clusterinformations")
CONFIGURATION = Kind("KubeControllersConfiguration", "kubecontrollersconfigurations")
TIER = Kind("Tier", "tiers")
NODE = Kind("Node", "nodes")  # in etcd only
POLICIES = (
    Kind("NetworkPolicy", "networkpolicies", namespaced=True),
    Kind("StagedNetworkPolicy", "stagednetworkpolicies", namespaced=True),
    Kind("GlobalNetworkPolicy", "globalnetworkpolicies"),
    Kind("StagedGlobalNetworkPolicy", "stagedglobalnetworkpolicies"),
)


class Corrupt(wv.Error):
    """A stored value makes no sense. It is left as it is."""


@dataclass(frozen=True)
class Record:
    """An object as it was read, or its absence."""

    kind: Kind
    name: str
    version: str = ""  # empty if it is absent
    spec: Json = field(default_factory=dict)
    labels: Json = field(default_factory=dict)
    annotations: Json = field(default_factory=dict)
    status: Json = field(default_factory=dict)
    deleting: bool = False  # it lingers for a finalizer
    sound: bool = True  # false if it is not even a JSON object with a spec
    stored: object = None  # the store's own form, with the fields that are not shown here

    def __str__(self) -> str:
        return f"{self.kind.name} {self.name}"

    @property
    def exists(self) -> bool:
        return bool(self.version)

    @property
    def marked(self) -> bool:
        """Whether its deletion has begun. Every reader takes it for absent."""
        return self.kind.ipam and self.spec.get("deleted") is True

    def with_spec(self, spec: Json) -> "Edit":
        return Edit(self, replace(self, spec=spec))

    def deleted(self) -> "Edit":
        return Edit(self, None)


class Edit(NamedTuple):
    """Stores `new`, or deletes for `None`, provided that the object is still as `old` was read."""

    old: Record
    new: Record | None


class Watch(Protocol[T]):
    """One kind in memory. Reads are tracked, wait for the first list, and may lag."""

    async def get(self, name: str) -> T | None: ...

    async def list(self) -> builtins.list[T]: ...

    def keys(self, function: Callable[[T], Iterable[K]]) -> wv.Keys[K]: ...

    def index(self, function: Callable[[T], Iterable[K]]) -> Callable[[K], Awaitable[builtins.list[T]]]: ...


class Store(Protocol):
    """Every call may raise `Error`."""

    @property
    def flavour(self) -> Literal["etcd", "v1", "v3"]: ...

    async def read(self, kind: Kind, name: str) -> Record:
        """Reads live. Of an object that is marked `deleted` it finishes the deletion, and reports the absence."""

    async def list(self, kind: Kind) -> builtins.list[Record]:
        """Reads live."""

    async def write(self, *edits: Edit, leader_only: bool = True) -> int:
        """Makes the edits in order, and returns how many came before a lost race. On etcd that is all or none."""

    def watch(self, mgr: wv.Manager, kind: Kind, summarise: Callable[[Record], T]) -> Watch[T]:
        """Declares a watch that shows each object as the pure function `summarise` does."""


def attempts(subject: object) -> Iterator[None]:
    """For a loop that reads, decides and writes until it wins a race."""
    for _ in range(_ATTEMPTS):
        yield
    raise wv.Error(f"{subject} changed each of the {_ATTEMPTS} times that it was about to be written")
