"""Where time and memory go, as text. Nothing runs until a page is asked for, and no page shows a value."""

import asyncio
import contextlib
import gc
import sys
import threading
import time
import tracemalloc
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from windvane._base import stacks
from windvane._serve.replies import HttpError

_INTERVAL = 0.01
_measuring = threading.Lock()


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    if not _measuring.acquire(blocking=False):
        raise HttpError(409, "another profile is being taken")
    try:
        yield
    finally:
        _measuring.release()


def _threads() -> Iterator[tuple[str, list[Any]]]:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    for ident, frame in stacks.innermost().items():
        if ident != threading.get_ident():
            yield names.get(ident, "thread"), stacks.outward(frame)[::-1]


def folded_stacks(seconds: float) -> str:
    """Wall-clock samples, a line for each stack: `thread;outer;inner COUNT`, as flame graph tools read."""
    counts: Counter[str] = Counter()
    with _alone():
        end = time.monotonic() + seconds
        while True:
            counts.update(";".join([name, *map(stacks.brief, frames)]) for name, frames in _threads())
            if time.monotonic() >= end:
                break
            time.sleep(_INTERVAL)
    return "".join(f"{stack} {count}\n" for stack, count in counts.most_common())


def task_dump(loop: asyncio.AbstractEventLoop) -> str:
    """Each thread's stack, and the chain of awaits of each task."""
    blocks = [(f"thread {name}", list(map(stacks.place, frames))) for name, frames in _threads()]
    tasks = ((task.get_name(), stacks.awaited(task.get_coro())) for task in asyncio.all_tasks(loop))
    blocks += sorted((f"task {name}", list(map(stacks.place, frames))) for name, frames in tasks)
    return "\n".join(title + "\n" + "".join(f"    {each}\n" for each in places) for title, places in blocks)


def memory(seconds: float) -> str:
    """The process's size and its commonest objects; after tracing for `seconds`, the lines that allocated most."""
    lines: list[str] = []
    with _alone():
        with contextlib.suppress(OSError):
            status = Path("/proc/self/status").read_text(errors="replace").splitlines()
            lines += [" ".join(line.split()) for line in status if line.startswith(("VmRSS", "VmHWM"))]
        lines += [f"allocated blocks: {sys.getallocatedblocks()}", "", "objects that the collector tracks:"]
        kinds = Counter(map(type, gc.get_objects()))
        lines += [f"{count:>10} {kind.__module__}.{kind.__qualname__}" for kind, count in kinds.most_common(25)]
        if seconds or tracemalloc.is_tracing():
            lines += ["", "bytes allocated while tracing and still held:"]
            lines += [f"{each.size:>10} {each.traceback}" for each in _trace(seconds).statistics("lineno")[:25]]
    return "\n".join(lines) + "\n"


def _trace(seconds: float) -> tracemalloc.Snapshot:
    ours = not tracemalloc.is_tracing()  # else PYTHONTRACEMALLOC started it, and it stays on
    if ours:
        tracemalloc.start()
    try:
        time.sleep(seconds)
        return tracemalloc.take_snapshot()
    finally:
        if ours:
            tracemalloc.stop()
