"""The author's handle on a controller."""

from typing import Generic, final

from windvane._cache.tracking import K
from windvane._control.engine import Engine


@final
class Controller(Generic[K]):
    """What `Manager.reconciler` and `Manager.controller` turn a function into."""

    def __init__(self, engine: Engine[K]) -> None:
        self._engine = engine

    def enqueue(self, key: K) -> None:
        """Runs the key soon, once the controller has started. Call it on the event loop.

        A key that none of the controller's sources has is retried until it succeeds and is then forgotten,
        with all that it read.
        """
        self._engine.enqueue(key, "enqueued")
