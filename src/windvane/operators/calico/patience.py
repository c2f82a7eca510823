"""Grace periods, and the work that a run leaves for the next one."""

import logging
import math
import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

import windvane as wv
from windvane.operators.calico.store import Corrupt

log = logging.getLogger(__name__)

BACKOFF = (0.1, 30.0)
_AFTER_A_FAULT = 5.0


class Clocks:
    """For how long each suspicion has held without a break. They are in memory, so a restart starts them again."""

    def __init__(self) -> None:
        self._since: dict[str, dict[Hashable, float]] = {}

    def keep(self, owner: str, suspects: Iterable[Hashable]) -> None:
        """These are all that `owner` has now."""
        before, now = self._since.pop(owner, {}), time.monotonic()
        if kept := {each: before.get(each, now) for each in suspects}:
            self._since[owner] = kept

    def restart(self, owner: str, suspect: Hashable) -> None:
        if suspect in self._since.get(owner, ()):
            self._since[owner][suspect] = time.monotonic()

    def left(self, owner: str, suspect: Hashable, grace: float) -> float:
        """The seconds until its grace is over. A grace of 0 never is."""
        since = self._since.get(owner, {}).get(suspect)
        return math.inf if since is None or not grace else since + grace - time.monotonic()


class Agenda:
    """One run's timers and faults, so that a step that fails holds up no other."""

    def __init__(self, once: wv.LogOnce) -> None:
        self._once = once
        self._at = math.inf
        self._fault: wv.Error | None = None

    def again_in(self, seconds: float) -> None:
        self._at = min(self._at, time.monotonic() + seconds)

    @contextmanager
    def step(self) -> Iterator[None]:
        try:
            yield
        except (Corrupt, wv.Terminal) as error:
            self._once.log(logging.WARNING, "%s", error)
            self.again_in(BACKOFF[1])
        except wv.Error as error:
            self._fault = self._fault or error

    def outcome(self) -> wv.Requeue | None:
        """Raises the first fault, unless its back-off could outlast a timer."""
        if self._fault is not None:
            if self._at > time.monotonic() + BACKOFF[1]:
                raise self._fault
            self._once.log(logging.WARNING, "%s", self._fault)
            self.again_in(_AFTER_A_FAULT)
        return None if self._at == math.inf else wv.Requeue(after=max(self._at - time.monotonic(), 0.01))
