"""Starts and cancels the runtime's own asyncio tasks."""

import asyncio
import contextvars
import logging
from collections.abc import Coroutine, Iterable
from typing import Any

from windvane._base.run import Fence, current_fence

log = logging.getLogger("windvane.manager")

_CANCELLED_WITHIN = 2.0


def spawn(coroutine: Coroutine[Any, Any, None], name: str, fence: Fence | None) -> asyncio.Task[None]:
    """A task that inherits nothing from its caller, least of all a reconcile's tracking."""
    context = contextvars.Context()
    context.run(current_fence.set, fence)
    return asyncio.get_running_loop().create_task(coroutine, name=name, context=context)


async def cancel(tasks: Iterable[asyncio.Task[Any]]) -> bool:
    """Returns whether they all ended in good time."""
    waiting = [task for task in tasks if task.cancel()]
    if waiting:
        _, stuck = await asyncio.wait(waiting, timeout=_CANCELLED_WITHIN)
        for task in stuck:
            log.warning("%s goes on although it was cancelled", task.get_name())
        return not stuck
    return True
