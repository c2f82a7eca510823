"""Tells a key whose writes only ever call for more writes, and says how long to hold it back. No I/O."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from windvane._base.backoff import backoff
from windvane._cache.tracking import Change
from windvane._control.echoes import Echoes
from windvane._control.queue import Cause
from windvane._model import codec

log = logging.getLogger("windvane.controller")

_FREE_ROUNDS = 10
_FIRST, _LONGEST = 0.25, 10.0
_FIGHT_OVER_AFTER = 3 * _LONGEST  # the other writer may be held back too


class Sent(Struct, frozen=True):
    verb: str
    resource: str
    key: Hashable
    marks: tuple[str, ...]
    body: bytes


class Pace:
    """A key's streak of futile runs. Only the wakes that would continue it are held back."""

    __slots__ = ("_contested", "_echoes", "_last", "_rounds", "_until", "complaint")

    def __init__(self, contested: tuple[str, Hashable] | None) -> None:
        self._contested = contested  # the source and key of what another writer keeps changing; None for a self-waker
        self.complaint = ""
        self._rounds = 0
        self._last = self._until = 0.0
        self._echoes = Echoes()  # of the last run, for the echo that comes a whole run late

    def delay(self, causes: Sequence[Cause], now: float) -> float:
        """How much longer a run with these causes must wait."""
        futile = (
            isinstance(each, Change) and ((each.source, each.key) == self._contested or self._wrote(each))
            for each in causes
        )
        return self._until - now if all(futile) else 0

    def _wrote(self, change: Change) -> bool:
        return self._echoes.of_this_run(change.mark) or self._echoes.of_the_run_before(change.mark)

    def _count(self, echoes: Echoes, now: float, complaint: str) -> "Pace":
        self._rounds, self._echoes, self._last, self.complaint = self._rounds + 1, echoes, now, complaint
        if self._rounds >= _FREE_ROUNDS:
            self._until = now + backoff(self._rounds - _FREE_ROUNDS + 1, _FIRST, _LONGEST)
        if self._rounds == _FREE_ROUNDS:
            log.warning("%s It is slowed, to one run in %g s if this goes on", complaint, _LONGEST)
        return self


def after_run(
    pace: Pace | None, causes: Sequence[Cause], echoes: Echoes, sent: Sequence[Sent], now: float
) -> Pace | None:
    """The key's streak once a run has ended well, if it has one."""
    fight = pace if pace is not None and pace._contested and now - pace._last < _FIGHT_OVER_AFTER else None
    if not sent:
        return fight

    def own(change: Change) -> bool:
        return echoes.of_the_run_before(change.mark) or (pace is not None and pace._wrote(change))

    foreign = [each for each in causes if not (isinstance(each, Change) and own(each))]
    for change in foreign:
        if isinstance(change, Change) and (complaint := _undone(change, sent)):
            fight = fight or Pace((change.source, change.key))
            fight._contested = (change.source, change.key)
            return fight._count(echoes, now, complaint)
    if foreign or fight:
        return fight
    written = ", ".join(dict.fromkeys(f"{each.resource} {each.key}" for each in sent))
    complaint = f"keeps waking itself by writing {written}: is there a time or a counter in it?"
    return (pace if pace is not None and not pace._contested else Pace(None))._count(echoes, now, complaint)


def _undone(change: Change, sent: Iterable[Sent]) -> str | None:
    """Says what was contested, if the run wrote the very thing that somebody else had just changed."""
    for write in sent:
        # The answer to a write that changed nothing bears the version that was there.
        if write.key != change.key or not change.existed or write.verb == "delete" or change.mark in write.marks:
            continue
        if write.resource.partition("/")[0] != change.source.partition(" ")[0]:
            continue
        if not change.exists and write.verb != "patch":
            return f"keeps making {write.resource} {write.key} again: who else deletes it?"
        document = codec.loads(write.body)
        if paths := [path for path in change.paths() if path != "metadata.generation" and _sets(document, path)]:
            lost = f"{', '.join(paths)} of {write.resource} {write.key}"
            return f"keeps losing {lost} to another writer: who else is in its managedFields?"
    return None


def _sets(document: Any, path: str) -> bool:
    """Whether the body has the dotted path. A key, such as a label's, may itself have dots."""
    return isinstance(document, dict) and any(
        path == name or (path.startswith(f"{name}.") and _sets(value, path[len(name) + 1 :]))
        for name, value in document.items()
    )
