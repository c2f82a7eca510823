"""Answers "is this change my own write?". No I/O and no clock."""

from collections.abc import Iterable, Set

import msgspec

_NONE: Set[str] = frozenset()


class Echoes(msgspec.Struct, eq=False, gc=False):
    """What one run wrote, and what arrived while it ran.

    A write comes back through the watch as a change, its echo, which bears a mark that the write's answer also has:
    the new resourceVersion, or the uid of a removed object. The echo can overtake the answer, so what arrives during
    a run is judged only at its end. It can also come late, so the marks of the run before count too.
    """

    _earlier: Set[str] = _NONE
    own: Set[str] = _NONE  # most runs need no set, so each is made when it is first added to
    _arrived: Set[str] = _NONE
    unconditional: bool = False  # a write named no version, so its echo may carry somebody else's change too

    def next(self) -> "Echoes":
        """For the key's next run."""
        return Echoes(self.own)

    def wrote(self, marks: Iterable[str]) -> None:
        if isinstance(self.own, set):
            self.own.update(filter(None, marks))
        else:
            self.own = set(filter(None, marks))

    def arrived(self, mark: str) -> None:
        """A wake that no write can have caused has the empty mark."""
        if isinstance(self._arrived, set):
            self._arrived.add(mark)
        else:
            self._arrived = {mark}

    def end(self) -> tuple[bool, bool]:
        """Whether anything arrived during the run, and whether any of that was no echo."""
        if not (arrived := self._arrived):
            return False, False
        self._arrived = _NONE
        return True, bool(arrived - self.own - self._earlier)

    def of_this_run(self, mark: str) -> bool:
        return mark in self.own

    def of_the_run_before(self, mark: str) -> bool:
        return mark in self._earlier
