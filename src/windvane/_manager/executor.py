"""Knows whether leader work is still running in a thread, where cancelling cannot reach it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from windvane._base.run import Fence, current_fence

T = TypeVar("T")


class Threads(ThreadPoolExecutor):
    """The loop's default executor, which `asyncio.to_thread` uses."""

    def __init__(self) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._fenced: dict[Future[Any], Fence] = {}

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if (fence := current_fence.get()) is not None:
            self._fenced[future] = fence
            future.add_done_callback(self._fenced.pop)
        return future

    def busy(self, fence: Fence) -> bool:
        return fence in list(self._fenced.values())


_installed: WeakKeyDictionary[asyncio.AbstractEventLoop, Threads] = WeakKeyDictionary()


def threads() -> Threads:
    loop = asyncio.get_running_loop()
    if loop not in _installed:
        _installed[loop] = Threads()
        loop.set_default_executor(_installed[loop])
    return _installed[loop]
