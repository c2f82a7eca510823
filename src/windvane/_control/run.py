"""One run of one key, and what a key remembers between runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, final

import msgspec

from windvane._base.errors import Error, Waiting
from windvane._base.run import current_run
from windvane._cache.tracking import Change, Readers
from windvane._control.echoes import Echoes
from windvane._control.pacing import Pace, Sent
from windvane._control.queue import Ticket
from windvane._control.records import Outcome

_WRITES_KEPT = 32


class Read(msgspec.Struct, frozen=True, gc=False):
    """A subscription. Like a `Change`, it is kept out of the cycle collector's passes, and so is a tuple of them."""

    readers: Readers
    question: Hashable


@final
@dataclass(frozen=True, kw_only=True)
class Requeue:
    """Return it from a reconciler to run again in `after` seconds, or sooner if something that it read changes."""

    after: float

    def __post_init__(self) -> None:
        if not isinstance(self.after, int | float) or self.after != self.after:
            raise Error(f"Requeue takes a number of seconds, not {self.after!r}")


class KeyState(msgspec.Struct, eq=False, gc=False):
    """Kept only for a key that has read something, written something or failed. Its engine must forget it to end."""

    key: Hashable
    _wake: Callable[[Any, Change], None]
    reads: tuple[Read, ...] = ()
    _lasting: int = 0  # how many of the reads are those of the last run that ended well
    echoes: Echoes | None = None  # of the last run, if it wrote
    pace: Pace | None = None
    waiting: str = ""  # the reason, if the last run raised `Waiting`
    failures: int = 0
    error_hash: int = 0  # of its words: the error itself holds the run's frames, and so all that it read
    last: "Run | None" = None  # the run that failed

    def wake(self, change: Change) -> None:
        self._wake(self.key, change)

    def wrote(self, change: Change) -> bool:
        return self.echoes is not None and self.echoes.of_this_run(change.mark)

    def subscribe_only(self, wanted: Collection[Read]) -> None:
        self._lasting = len(wanted)
        if (reads := tuple(wanted)) != self.reads:
            for read in self.reads:
                if read not in wanted:
                    read.readers.discard(read.question, self)
            self.reads = reads

    def subscribe_also(self, wanted: Collection[Read]) -> None:
        """After a failure. What earlier failures read is let go, or a key that never succeeds would gather names."""
        lasting = self._lasting
        self.subscribe_only(dict.fromkeys((*self.reads[:lasting], *wanted)))
        self._lasting = lasting


class Run(msgspec.Struct, eq=False):
    """What the layers below report to while a key runs, and afterwards that run's entry in the history."""

    controller: str
    key: Hashable
    ticket: Ticket
    echoes: Echoes
    _state_of: Callable[[Any], KeyState]
    started: float = msgspec.field(default_factory=time.monotonic)
    begun: bool = False  # until then it has read nothing, so it will see whatever changes
    task: asyncio.Task[Any] | None = None  # None once it has ended
    reads: dict[Read, None] = {}
    writes: list[tuple[str, str, Hashable, bool]] = []  # the fields of a `WriteRecord`
    sent: tuple[Sent, ...] = ()  # with their bodies, so they are dropped as it ends
    cancelled: float = 0.0  # when its deadline was last enforced
    overdue: str = ""  # where it was waiting when its deadline passed
    duration: float = 0.0
    outcome: Outcome = "running"
    error: str = ""
    unwatched: bool = False  # the key's namespace left during the run
    fresh: tuple[object, Any] | None = None  # the entry that woke it, and the object that its event was decoded to

    def read(self, readers: Readers, question: Hashable) -> None:
        if self.unwatched and self.task is not None:  # it would take what it no longer sees for deleted
            raise Waiting("NotWatched", "its namespace is no longer watched")
        # A task that the reconciler started inherits the run, and may outlive it.
        if self.task is not None and (read := Read(readers, question)) not in self.reads:
            self.reads[read] = None
            readers.add(question, self._state_of(self.key))

    def wrote(self, verb: str, resource: str, name: Hashable, marks: tuple[str, ...] = (), body: bytes = b"") -> None:
        if self.task is not None:
            self.echoes.wrote(marks)
            if marks and len(self.sent) < _WRITES_KEPT:
                self.sent += (Sent(verb, resource, name, marks, body),)
            if len(self.writes) < _WRITES_KEPT:
                self.writes.append((verb, resource, name, True))

    def skipped(self, verb: str, resource: str, name: Hashable) -> None:
        if self.task is not None and len(self.writes) < _WRITES_KEPT:
            self.writes.append((verb, resource, name, False))

    def writes_unconditionally(self) -> None:
        self.echoes.unconditional = True

    async def before_reading(self, wait: Awaitable[None]) -> None:
        """For a run that has read nothing yet: the changes that come during `wait` call for no further run."""
        self.begun = False
        try:
            await wait
        finally:
            self.begun = True


def this_run() -> Run:
    """The run of the calling code, which an engine must have started."""
    run = current_run.get()
    assert isinstance(run, Run)
    return run
