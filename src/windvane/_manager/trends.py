"""Each controller's last minutes, for the status page. It is kept only while the debug port is open."""

import asyncio
import time
from collections import deque
from itertools import pairwise
from typing import Any, NamedTuple

from windvane._control.engine import Engine
from windvane._manager.plan import Root

_EVERY = 2.0
_SPAN = 300.0


class _Sample(NamedTuple):
    time: float
    queued: int
    runs: int  # so far, as is `seconds`
    seconds: float


class Trends:
    """Samples on the running loop, from when it is made until it is closed."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._samples: dict[Engine[Any], deque[_Sample]] = {}
        self._tick()

    def close(self) -> None:
        self._timer.cancel()

    def _engines(self) -> dict[str, Engine[Any]]:
        return {plan.path + engine.name: engine for plan in self._root.plan.walk() for engine, _ in plan.controllers}

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_EVERY, self._tick)
        self._samples = {
            engine: self._samples.get(engine) or deque(maxlen=int(_SPAN / _EVERY))
            for engine in self._engines().values()
        }
        for engine, samples in self._samples.items():
            samples.append(_sample(engine))

    def report(self) -> dict[str, Any]:
        """By controller: `queued` and `seconds` as `(age, figure)` pairs, oldest first, and its `recent` runs.

        `seconds` is the mean of the runs that ended since the sample before, where any did.
        """
        report = {}
        for label, engine in self._engines().items():
            now = _sample(engine)
            samples = [*self._samples.get(engine, ()), now]
            report[label] = {
                "queued": [(now.time - each.time, each.queued) for each in samples],
                "seconds": [
                    (now.time - each.time, (each.seconds - before.seconds) / (each.runs - before.runs))
                    for before, each in pairwise(samples)
                    if each.runs > before.runs
                ],
                "recent": list(engine.statistics().recent),
            }
        return report


def _sample(engine: Engine[Any]) -> _Sample:
    return _Sample(time.monotonic(), len(engine.queue), sum(engine.worked.counts), engine.worked.total)
