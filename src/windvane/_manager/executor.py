"""Knows whether leader work is still running in a thread, where cancelling cannot reach it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from windvane._base.run import Fence, current_fence

T = TypeVar("T")

_fenced: dict[Future[Any], Fence] = {}


class Executor(ThreadPoolExecutor):
    """Whoever owns the event loop makes this its default executor, which `asyncio.to_thread` uses."""

    def __init__(self) -> None:
        super().__init__(thread_name_prefix="asyncio")

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if (fence := current_fence.get()) is not None:
            _fenced[future] = fence
            future.add_done_callback(_fenced.pop)
        return future


def busy(fence: Fence) -> bool:
    """Whether work under this fence is still in a thread of an `Executor`. Other threads cannot be seen."""
    return fence in list(_fenced.values())
