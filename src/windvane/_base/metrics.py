"""Figures that cost next to nothing to keep. They become Prometheus metrics only when somebody scrapes them."""

from bisect import bisect_left

# controller-runtime's buckets for each histogram, from 100 microseconds up, among those that windvane adds.
COARSE = (0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 100, 300, 1000)
_FOR_RUNS = (0.15, 0.2, 0.3, 0.35, 0.4, 0.45, 0.6, 0.7, 0.8, 0.9, 1.25, 1.5, 1.75, 2, 3, 3.5, 4, 4.5, 6, 7, 8, 9)
BOUNDS = tuple(sorted(map(float, (*COARSE, *_FOR_RUNS, 15, 20, 25, 40, 50))))


class Durations:
    """A histogram of seconds. The event loop writes it without a lock; any thread may read it."""

    __slots__ = ("counts", "total")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds

    def copy(self) -> "Durations":
        copied = Durations()
        copied.counts, copied.total = self.counts.copy(), self.total
        return copied
