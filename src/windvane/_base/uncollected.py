"""Holding the cycle collector off for a moment."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """What imports make lasts, and searching it for garbage would add a fifteenth to their time."""
    with uncollected():
        yield
        if not gc.get_freeze_count():  # what the program froze must stay so
            gc.freeze()
            gc.unfreeze()  # all is now in the oldest generation, which is seldom searched
