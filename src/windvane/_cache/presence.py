"""Whether the server has a cache's kind, as far as its watch has shown."""

from windvane._base.run import current_run
from windvane._cache.tracking import Change, Readers


class Presence:
    def __init__(self, source: str) -> None:
        self._served: bool | None = None
        self._readers = Readers(source, lambda _: "to be served")

    def note(self, served: bool | None) -> None:
        """True once a watch opens, False after a 404, and None after any other refusal, which shows neither."""
        before, self._served = self._served, served
        if served != before:
            change = Change(self._readers.source, "the kind itself", bool(before), bool(served), None)
            self._readers.wake(None, change)

    def read(self) -> bool | None:
        """Subscribes the running key. None means to ask the server, as must a caller that nothing would wake."""
        self._readers.track(None)
        return None if current_run.get() is None else self._served
