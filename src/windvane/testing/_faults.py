"""What the relay can do to a request, and which requests it does it to."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, TypedDict, final

from windvane.testing._wire import Request


class Selection(TypedDict, total=False):
    """The keywords that choose the requests for a fault of a `Relay`. Without any, it affects them all."""

    method: str | None
    """Only requests with this HTTP method. Default: `None`."""
    path: str | None
    """Only those whose path contains this. Default: `None`."""
    watch: bool | None
    """Only watches, or only other requests. Default: `None`."""
    where: Callable[[Request], object] | None
    """Only those for which this function is true. Default: `None`."""
    times: int | None
    """At most this many requests. Default: `None`."""


@dataclass(frozen=True)
class Delay:
    seconds: float


@dataclass(frozen=True)
class Hold:
    response: bool


@dataclass(frozen=True)
class Cut:
    after: int
    clean: bool


@dataclass(frozen=True)
class Refuse:
    status: int
    answer: bytes


@dataclass(frozen=True)
class Expire:
    event: bool
    relisted: set[tuple[str | None, ...]] = field(default_factory=set)


class DropResponse:
    pass


class Partition:
    pass


Effect = Delay | Hold | Cut | Refuse | Expire | DropResponse | Partition


@final
class Fault:
    """A fault that a `Relay` injects until it is cleared or used up. As a context manager, it clears itself."""

    hits: int
    """How many requests it has struck."""

    def __init__(self, effect: Effect, selection: Selection, clear: Callable[["Fault"], None]) -> None:
        if unknown := selection.keys() - Selection.__optional_keys__:
            raise TypeError(f"requests are selected by method, path, watch, where and times, not {min(unknown)!r}")
        self.hits = 0
        self._effect, self._selection, self._clear = effect, selection, clear
        self._cleared = asyncio.Event()

    def clear(self) -> None:
        """Ends the fault, and lets go whatever it holds or delays."""
        self._clear(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def _selects(self, request: Request) -> bool:
        select = self._selection
        times, where = select.get("times"), select.get("where")
        return (
            (times is None or self.hits < times)
            and (select.get("method") or request.method).upper() == request.method
            and (select.get("path") or "") in request.path
            and select.get("watch") in (None, request.watch)
            and (where is None or bool(where(request)))
        )

    def _strikes(self, request: Request) -> bool:
        """Whether this request suffers the fault, which counts as a hit."""
        if isinstance(self._effect, Expire):
            query = request.query
            view = request.path, query.get("labelSelector"), query.get("fieldSelector")
            if not request.watch and not query.get("continue"):
                if request.method == "GET" and self._selection.get("times") is None:
                    self._effect.relisted.add(view)
                return False
            if view in self._effect.relisted:
                return False
        if struck := self._selects(request):
            self.hits += 1
        return struck
