"""When the cycle collector makes its full passes, which cannot be sliced."""

import gc
import time
from collections.abc import Mapping

from windvane._base.slices import Slice

_QUIET, _LONGEST = 1.0, 60.0
_NEVER = 1 << 30


class Postponement:
    """Puts a full pass off while sliced work is under way, for a minute at most. It is for `gc.callbacks`.

    A relist or a long `list()` brings such passes about, and holds the most objects, none of which is garbage yet.
    """

    def __init__(self) -> None:
        self._since: float | None = None  # when a pass was first put off
        self._usual: int | None = None  # the threshold, while it is raised

    def __call__(self, phase: str, info: Mapping[str, int]) -> None:
        if phase != "stop" or info["generation"] == 0:
            return
        now, (young, middle, old) = time.monotonic(), gc.get_threshold()
        busy = now - Slice.last_pause < _QUIET
        if not busy or info["generation"] == 2:
            self._since = None
        elif self._since is None:
            self._since = now
        if self._since is not None and now - self._since < _LONGEST:
            if self._usual is None:
                self._usual = old
                gc.set_threshold(young, middle, _NEVER)
        elif self._usual is not None:
            gc.set_threshold(young, middle, self._usual)
            self._usual = None
