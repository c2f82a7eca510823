"""Keeps the cycle collector from the package's imports, to whose time it would add a fifteenth."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
        if not gc.get_freeze_count():  # what the program froze must stay so
            gc.freeze()
            gc.unfreeze()  # all is now in the oldest generation, which is seldom searched
    finally:
        if collecting:
            gc.enable()
