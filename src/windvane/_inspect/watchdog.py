"""Notices from a thread that the event loop is held, says by what, and fails liveness if it stays held."""

import asyncio
import contextlib
import contextvars
import faulthandler
import gc
import inspect
import logging
import threading
import time
from collections.abc import Sequence
from types import FrameType

from windvane._base import stacks
from windvane._base.run import current_run
from windvane._base.timeouts import Timeouts

log = logging.getLogger("windvane.watchdog")


class Watchdog:
    """Looks at the loop every half `timeouts.blocked`, and asks for a sign of life. Call `start` on the loop.

    Waking the loop costs several times what a look does, so one that is seen to rest is seldom asked.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, timeouts: Timeouts) -> None:
        self.stalls = 0
        self._loop = loop
        self._timeouts = timeouts
        self._loop_thread = 0
        self._thread: threading.Thread | None = None
        self._runner: FrameType | None = None  # the Python code nearest to the loop's callbacks
        self._stopping = False
        self._pause = threading.Lock()  # held until the stop: waiting for an Event costs half as much again
        self._pause.acquire()
        self._answered = threading.Event()
        self._stall: tuple[float, str] | None = None  # since when, and by what

    def start(self, *, dump_stacks: bool = False) -> None:
        """`dump_stacks` takes faulthandler's one timer, so it is for a process that has the interpreter to itself."""
        self._loop_thread = threading.get_ident()
        self._thread = threading.Thread(target=self._watch, args=(dump_stacks,), name="windvane-watchdog", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        self._pause.release()
        self._answered.set()
        if self._thread is not None:
            self._thread.join()

    def problem(self) -> str | None:
        """Why the process is not live, or None. Safe on any thread."""
        if (stall := self._stall) is None or self._answered.is_set():
            return None
        held = time.monotonic() - stall[0]
        return f"the event loop has been blocked for {held:.0f}s {stall[1]}" if held >= self._timeouts.stuck else None

    def _watch(self, dump_stacks: bool) -> None:
        # C code that keeps the GIL starves this thread too. faulthandler's timer needs no GIL, and fires
        # unless this thread keeps putting it off.
        patience, put_off = max(self._timeouts.stuck / 3, 20), -float("inf")
        asked: float | None = None
        try:
            while not self._stopping:
                now = time.monotonic()
                if dump_stacks and now - put_off > patience / 4:
                    put_off = now
                    with contextlib.suppress(OSError, RuntimeError, ValueError):  # no standard error
                        faulthandler.dump_traceback_later(patience + 2 * self._timeouts.blocked, file=2)
                if asked is None:
                    asked = now
                    self._answered.clear()
                    try:
                        self._loop.call_soon_threadsafe(self._answer)
                    except RuntimeError:  # the loop was closed
                        return
                if self._stopping:  # stop() may have answered just before the clearing above
                    return
                if self._answered.wait(self._timeouts.blocked):
                    if self._stall is not None:
                        log.info("the event loop runs again after %.1fs", time.monotonic() - asked)
                    asked = self._stall = None
                    self._wait_for_work(patience / 2)
                elif self._stall is None:
                    self._report(asked)
        finally:
            if dump_stacks:
                faulthandler.cancel_dump_traceback_later()

    def _answer(self) -> None:
        here = inspect.currentframe()
        self._runner = here.f_back if here else None
        self._answered.set()

    def _wait_for_work(self, longest: float) -> None:
        """It ends after `longest` even so, since uvloop seems to rest while it is in a callback that is all C."""
        end = time.monotonic() + longest
        while not self._pause.acquire(timeout=self._timeouts.blocked / 2) and time.monotonic() < end:
            if not self._rests(stacks.innermost().get(self._loop_thread)):
                return

    def _rests(self, frame: FrameType | None) -> bool:
        return frame is self._runner or _selects(frame)

    def _report(self, since: float) -> None:
        frames = stacks.outward(stacks.innermost().get(self._loop_thread))
        if not frames or not self._loop.is_running() or _selects(frames[0]):
            return  # nothing holds the loop: the whole process was paused, or starved of CPU
        if _own_import(frames) and time.monotonic() - since < self._timeouts.stuck / 2:
            return  # it happens once, and the operator's author could do nothing about it
        task = asyncio.current_task(self._loop)
        # What lies outside the task's outermost coroutine is the loop's own machinery.
        inside = [index for index, frame in enumerate(frames) if frame.f_code.co_flags & inspect.CO_COROUTINE]
        frames = frames[: inside[-1] + 1] if inside else frames
        cause = f"at {stacks.place(stacks.culprit(frames))}{_work(task)}"
        self._stall = since, cause
        self.stalls += 1
        log.warning(
            "the event loop has been blocked for %.1fs %s; move blocking calls to asyncio.to_thread. Stack: %s",
            time.monotonic() - since,
            cause,
            stacks.trail(map(stacks.brief, frames)),
        )


def _selects(frame: FrameType | None) -> bool:
    """Whether asyncio's own loop waits for events. `subprocess.run` waits in the same function."""
    if frame is None or frame.f_globals.get("__name__") != "selectors" or frame.f_back is None:
        return False
    return frame.f_back.f_globals.get("__name__") == "asyncio.base_events"


def _own_import(frames: Sequence[FrameType]) -> bool:
    """Whether windvane is loading a module that it put off until it was needed."""
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    loading = [index for index, name in enumerate(modules[:-1]) if name.startswith(("importlib", "_frozen_importlib"))]
    return bool(loading) and modules[loading[-1] + 1].startswith("windvane.")


def _work(task: "asyncio.Task[object] | None") -> str:
    if task is None:
        return ""
    # Task.get_context() came with Python 3.12; before it, only the collector can see a task's context.
    held = [task.get_context()] if hasattr(task, "get_context") else gc.get_referents(task)
    run = next((each.get(current_run) for each in held if isinstance(each, contextvars.Context)), None)
    return f" in task {task.get_name()}" if run is None else f" while {run.controller} reconciles {run.key}"
