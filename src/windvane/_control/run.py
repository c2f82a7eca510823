"""One run of one key, and what a key remembers between runs."""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, final

from windvane._base.errors import Error
from windvane._cache.tracking import Change, Readers
from windvane._control.queue import Ticket

_WRITES_KEPT = 32

Read = tuple[Readers, Hashable]


@final
@dataclass(frozen=True, kw_only=True)
class Requeue:
    """Return it from a reconciler to run again in `after` seconds, or sooner if something that it read changes."""

    after: float

    def __post_init__(self) -> None:
        if not isinstance(self.after, int | float) or self.after != self.after:
            raise Error(f"Requeue takes a number of seconds, not {self.after!r}")


class KeyState:
    """Kept only for a key that has read something, written something or failed."""

    __slots__ = ("_wake", "echoes", "error", "failures", "key", "last", "marks", "reads")

    def __init__(self, key: Hashable, wake: Callable[[Any, Change], None]) -> None:
        self.key = key
        self._wake = wake
        self.reads: tuple[Read, ...] = ()
        self.marks: tuple[str, ...] = ()  # of the last run's writes
        self.echoes = 0  # runs in a row that only its own writes caused
        self.failures = 0
        self.error: Exception | None = None
        self.last: Run | None = None  # the run that failed

    def wake(self, change: Change) -> None:
        self._wake(self.key, change)

    def keep(self, held: "dict[Read, None] | tuple[Read, ...]", wanted: "dict[Read, None] | tuple[()]") -> None:
        """Of the subscriptions `held`, ends all but those `wanted`."""
        for read in held:
            if read not in wanted:
                read[0].discard(read[1], self)
        self.reads = tuple(wanted)


class Run:
    """What the layers below report to while a key runs, and afterwards that run's entry in the history."""

    __slots__ = (
        "_state_of",
        "begun",
        "cancelled",
        "controller",
        "duration",
        "earlier_marks",
        "error",
        "key",
        "marks",
        "outcome",
        "overdue",
        "reads",
        "started",
        "task",
        "ticket",
        "unconditional",
        "woken_by",
        "writes",
    )

    def __init__(
        self,
        controller: str,
        key: Hashable,
        ticket: Ticket,
        earlier_marks: tuple[str, ...],
        state_of: Callable[[Any], KeyState],
    ) -> None:
        self.controller = controller
        self.key = key
        self.ticket = ticket
        self.earlier_marks = earlier_marks
        self._state_of = state_of
        self.started = time.monotonic()
        self.begun = self.unconditional = False
        self.cancelled = 0.0  # when its deadline was last enforced
        self.task: asyncio.Task[Any] | None = None
        self.reads: dict[Read, None] = {}
        self.writes: list[tuple[str, str, bool]] = []  # verb, target, and whether it was sent
        self.marks: list[str] = []
        self.woken_by: set[str] | None = None  # the marks of changes that came during the run
        self.overdue = ""  # where it was waiting when its deadline passed
        self.duration = 0.0
        self.outcome = "running"
        self.error = ""

    def read(self, readers: Readers, question: Hashable) -> None:
        # A task that the reconciler started inherits the run, and may outlive it.
        if self.task is not None and (readers, question) not in self.reads:
            self.reads[readers, question] = None
            readers.add(question, self._state_of(self.key))

    def wrote(self, verb: str, target: str, marks: tuple[str, ...]) -> None:
        if self.task is not None:
            self.marks += filter(None, marks)
            if len(self.writes) < _WRITES_KEPT:
                self.writes.append((verb, target, bool(marks)))

    def is_echo(self) -> bool:
        """Whether only the key's own earlier writes caused this run."""
        causes = self.ticket.causes
        return all(isinstance(cause, Change) and cause.mark in self.earlier_marks for cause in causes)
