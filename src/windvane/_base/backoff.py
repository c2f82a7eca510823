"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float, cap: float) -> float:
    """The seconds to wait after `failures` failures in a row: doubling from `first` up to `cap`.

    Jitter only shortens it, so `cap` is a promise, and clients that failed together do not return together.
    """
    return min(cap, first * 2.0 ** min(failures - 1, 60)) * random.uniform(0.8, 1.0)
