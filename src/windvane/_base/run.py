"""What the running piece of work carries with it, through whatever it calls."""

from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from typing import Any, Protocol

Fence = Callable[[], Awaitable[None]]


class Run(Protocol):
    """One reconcile of one key, as the layers below the controller see it."""

    controller: str
    key: Hashable

    def read(self, readers: Any, question: Hashable) -> None:
        """Subscribes the key to the answer of `question`."""

    def wrote(self, verb: str, resource: str, name: Hashable, marks: tuple[str, ...] = (), body: bytes = b"") -> None:
        """Records a write. A change that bears one of `marks` is its echo."""

    def skipped(self, verb: str, resource: str, name: Hashable) -> None:
        """Records a write that was not sent, because it would have changed nothing."""

    def writes_unconditionally(self) -> None:
        """Called before a write that names no version."""


current_run: ContextVar[Run | None] = ContextVar("windvane.run", default=None)

# Set for work that only a lease holder may do. Each write awaits it just before it leaves.
current_fence: ContextVar[Fence | None] = ContextVar("windvane.fence", default=None)

# Set while a webhook is deciding. The API server is waiting, so its requests do not queue behind the reconcilers'.
admitting: ContextVar[bool] = ContextVar("windvane.admitting", default=False)

# Set in a cache's own tasks. A webhook may be waiting for their lists, so those have slots of their own too.
filling_cache: ContextVar[bool] = ContextVar("windvane.filling_cache", default=False)
