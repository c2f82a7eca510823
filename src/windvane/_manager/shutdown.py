"""The request that a process stop, which any of its parts can make."""

import asyncio

from windvane._base.errors import Error


class Shutdown:
    """The first reason and the first failure stand. Call it on the event loop."""

    def __init__(self) -> None:
        self.begun = asyncio.Event()
        self.skip_grace = asyncio.Event()  # running work is cancelled at once
        self.reason = ""
        self.failure: Error | None = None

    def stop(self, reason: str) -> None:
        if not self.begun.is_set():
            self.reason = reason
            self.begun.set()

    def fail(self, error: Error) -> None:
        """Stops, after which `Process.run` raises `error`."""
        self.failure = self.failure or error
        self.stop(str(error))
