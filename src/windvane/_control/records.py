"""What a controller tells of itself: keys, paths and places, never an object's values."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from windvane._base.metrics import Durations

Outcome = Literal["running", "success", "requeue", "waiting", "error", "conflict", "terminal", "timeout", "stopped"]


class ReadRecord(NamedTuple):
    source: str
    question: str


class WriteRecord(NamedTuple):
    verb: str
    resource: str
    name: str
    sent: bool  # false if it was skipped, because it would have changed nothing


class RunRecord(NamedTuple):
    age: float
    duration: float
    outcome: Outcome
    error: str
    causes: tuple[str, ...]
    reads: tuple[ReadRecord, ...]
    writes: tuple[WriteRecord, ...]


class KeyRecord(NamedTuple):
    key: str
    state: Literal["running", "queued", "slowed", "failing", "waiting", "idle"]
    note: str  # why it is slowed, or the reason that it gave for waiting
    failures: int
    next_run_in: float | None
    waits_for: tuple[ReadRecord, ...]
    runs: tuple[RunRecord, ...]  # newest first


class FailingKey(NamedTuple):
    key: str
    failures: int
    error: str


class ControllerStatistics(Struct, frozen=True, kw_only=True):
    name: str
    active: bool
    unsynced: tuple[str, ...]  # the sources that it waits for
    workers: int
    queued: int
    running: tuple[float, ...]  # the age of each run under way
    busy: bool  # whether keys are running, queued, or on their way to the queue
    adds: int
    outcomes: Mapping[Outcome, int]
    wakes: Mapping[str, int]  # by source
    waited: Durations
    worked: Durations
    failing: tuple[FailingKey, ...]  # the first few
    recent: tuple[str, ...]  # the keys that ran last, newest first

    def count(self, *outcomes: Outcome) -> int:
        return sum(self.outcomes.get(outcome, 0) for outcome in outcomes)

    @property
    def failed(self) -> int:
        return self.count("error", "conflict", "terminal", "timeout")
