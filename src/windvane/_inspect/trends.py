"""Each controller's last minutes, for the status page. It is kept only while the debug port is open."""

import threading
import time
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from windvane._control.records import ControllerStatistics
from windvane._inspect.statistics import Inspected

_EVERY = 2.0
_SPAN = 300.0


class _Sample(NamedTuple):
    time: float
    queued: int
    runs: int  # so far, as is `seconds`
    seconds: float


class Trend(NamedTuple):
    """Pairs of an age and a figure, oldest first."""

    queued: list[tuple[float, float]]
    seconds: list[tuple[float, float]]  # the mean of the runs that ended since the sample before, where any did


class Trends:
    """Samples from `start` until `close`, in a thread, so that many controllers cost the event loop no long step."""

    def __init__(self, process: Inspected) -> None:
        self._process = process
        self._samples: dict[str, deque[_Sample]] = {}
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep, name="windvane-trends", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _keep(self) -> None:
        while not self._closed.is_set():
            earlier, samples = self._samples, {}
            for each in self._process.statistics().controllers:
                samples[each.name] = earlier.get(each.name) or deque(maxlen=int(_SPAN / _EVERY))
                samples[each.name].append(_sample(each))
            self._samples = samples
            self._closed.wait(_EVERY)

    def of(self, controller: ControllerStatistics) -> Trend:
        samples = [*self._samples.get(controller.name, ()), now := _sample(controller)]
        busy = ((before, each) for before, each in pairwise(samples) if each.runs > before.runs)
        means = [(now.time - b.time, max(0, b.seconds - a.seconds) / (b.runs - a.runs)) for a, b in busy]
        return Trend([(now.time - each.time, each.queued) for each in samples], means)


def _sample(controller: ControllerStatistics) -> _Sample:
    return _Sample(time.monotonic(), controller.queued, sum(controller.worked.counts), controller.worked.total)
