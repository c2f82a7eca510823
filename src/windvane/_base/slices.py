"""Long work on the event loop, cut into slices so that leases, probes and webhooks get their turn in between."""

import asyncio
import contextvars
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import ClassVar, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
V = TypeVar("V")

SECONDS = 0.005
ITEMS = 500

_turns: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()
_jobs: set[asyncio.Task[None]] = set()


class Slice:
    """What one step of the loop may do: `SECONDS` of work or `ITEMS` items, whichever is used up first."""

    __slots__ = ("_ends", "_left")
    last_pause: ClassVar[float] = -math.inf

    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self._ends, self._left = time.monotonic() + SECONDS, ITEMS

    def spent(self) -> bool:
        """Counts one item as done, and tells whether it is time to yield."""
        self._left -= 1
        return self._left <= 0 or time.monotonic() >= self._ends

    async def pause(self) -> None:
        """Yields to the loop, and begins the next slice. Long works take turns, or 200 would make one long step."""
        async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            await asyncio.sleep(0)
        Slice.last_pause = time.monotonic()
        self._begin()


async def in_slices(items: Iterable[T]) -> AsyncIterator[T]:
    """`items`, yielding to the loop after each slice. Anything may change in between, so pass a copy."""
    current = Slice()
    for item in items:
        yield item
        if current.spent():
            await current.pause()


class Job:
    """Exhausts `steps` for a caller that cannot wait: one slice at once, and any more in a task."""

    def __init__(self, steps: Iterator[object]) -> None:
        self._task: asyncio.Task[None] | None = None
        current = Slice()
        if any(current.spent() for _ in steps):
            self._task = asyncio.create_task(self._finish(steps, current), name="slices", context=contextvars.Context())
            _jobs.add(self._task)
            self._task.add_done_callback(_jobs.discard)

    @staticmethod
    async def _finish(steps: Iterator[object], current: Slice) -> None:
        await current.pause()
        for _ in steps:
            if current.spent():
                await current.pause()

    @property
    def done(self) -> bool:
        return self._task is None or self._task.done()

    async def wait(self) -> None:
        if self._task is not None:
            await asyncio.shield(self._task)


class Backlog(Generic[T, V]):
    """Items that await `handle`. There is one for each key, so it stays bounded however fast it is filled."""

    def __init__(self, handle: Callable[[T, V], None]) -> None:
        self.items: dict[T, V] = {}
        self._handle = handle
        self._job: Job | None = None

    def work(self) -> None:
        if self._job is None or self._job.done:
            self._job = Job(self._steps())

    def _steps(self) -> Iterator[None]:
        while self.items:
            for key in list(self.items):
                yield self._handle(key, self.items.pop(key)) if key in self.items else None
        self.items = {}  # a dict keeps the room that it once needed


def working() -> bool:
    """Whether any `Job` of the running loop has steps left."""
    return any(task.get_loop() is asyncio.get_running_loop() for task in list(_jobs))
