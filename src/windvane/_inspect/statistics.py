"""What a process tells of itself. Metrics, probes, `why` and the status page read nothing else."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from msgspec import Struct

from windvane._base.metrics import Durations
from windvane._cache.store import CacheStatistics
from windvane._control.records import ControllerStatistics, KeyRecord
from windvane._lease.elector import ElectorStatistics
from windvane._lease.shards import ShardStatistics

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

Registry = Callable[[], "CollectorRegistry"]
State = Literal["declared", "starting", "running", "stopping"]


class Check(NamedTuple):
    name: str
    reason: Callable[[], str | None]
    live: bool  # it belongs to /healthz, not /readyz


class TaskStatistics(NamedTuple):
    name: str
    failures: int


class MountStatistics(NamedTuple):
    name: str
    remote: bool
    problem: str | None  # why its last start failed


class ManagerStatistics(Struct, frozen=True, kw_only=True):
    """The root, or a mounted child. The name of each part begins with the path of its mount."""

    state: State
    remote: bool  # it addresses another cluster
    caches: tuple[CacheStatistics, ...]
    controllers: tuple[ControllerStatistics, ...]
    waiting: Mapping[str, str]  # for each controller that is not active, why
    tasks: tuple[TaskStatistics, ...]
    dropped_events: tuple[Mapping[str, int], ...]  # for each sender, by cause
    mounts: tuple[MountStatistics, ...]


class ProcessStatistics(Struct, frozen=True, kw_only=True):
    name: str
    managers: tuple[ManagerStatistics, ...]  # the root first
    election: ElectorStatistics | None
    shards: ShardStatistics | None
    loop_stalls: int
    requests: Mapping[tuple[str, str, int], int]  # by host, method and status
    admissions: Mapping[tuple[str, int], int]  # by path and status
    admission_times: Mapping[str, Durations]

    @property
    def caches(self) -> list[CacheStatistics]:
        return [each for manager in self.managers for each in manager.caches]

    @property
    def controllers(self) -> list[ControllerStatistics]:
        return [each for manager in self.managers for each in manager.controllers]

    @property
    def waiting(self) -> dict[str, str]:
        return {name: why for manager in self.managers for name, why in manager.waiting.items()}

    @property
    def tasks(self) -> list[TaskStatistics]:
        return [each for manager in self.managers for each in manager.tasks]


class Inspected(Protocol):
    """A running process. Only `explain` needs the event loop, so the rest answers while that is blocked."""

    def statistics(self) -> ProcessStatistics: ...
    def checks(self) -> list[Check]: ...
    def registry(self) -> "CollectorRegistry": ...
    def find(self, key: str) -> Callable[[], list[tuple[str, KeyRecord]]]: ...
