"""The namespaces that `--watch-namespaces` or `--watch-namespace-selector` leave to an operator."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from windvane._base.errors import Error

_DELETED_KEPT = 10_000


class Watched:
    """A fixed list, or the namespaces that match a selector now. Listeners hear of each change as it is made."""

    def __init__(self, flag: str, fixed: Iterable[str] | None = None) -> None:
        self.flag = flag
        self.fixed = None if fixed is None else tuple(sorted(set(fixed)))
        self.names = set(self.fixed or ())
        self.known = asyncio.Event()
        """Set once `names` is complete."""
        self.ask: Callable[[], Awaitable[Iterable[str]]] | None = None
        """Asks the server, for a live list that comes before that."""
        self.on_refusal: Callable[[str], None] = lambda namespace: None
        self.listeners: list[Callable[[str], None]] = []
        self.deleted: dict[str, None] = {}
        """The latest of those that left because they were deleted. What was in them is really gone."""
        if fixed is not None:
            self.known.set()

    def check(self, namespace: str) -> None:
        """Raises `Error` for a namespace that we cannot see into, where nothing may read as absent."""
        if namespace not in self.names and namespace not in self.deleted and self.known.is_set():
            self.on_refusal(namespace)
            raise Error(f"namespace {namespace!r} is outside {self.flag}")

    async def current(self) -> list[str]:
        return sorted(self.names if self.known.is_set() or self.ask is None else await self.ask())

    def add(self, namespace: str) -> None:
        self.deleted.pop(namespace, None)
        self.names.add(namespace)
        self._announce(namespace)

    def remove(self, namespace: str, *, deleted: bool) -> None:
        self.names.discard(namespace)
        if deleted:
            self.deleted[namespace] = None
            if len(self.deleted) > _DELETED_KEPT:
                del self.deleted[next(iter(self.deleted))]
        self._announce(namespace)

    def _announce(self, namespace: str) -> None:
        for listener in self.listeners:
            listener(namespace)
