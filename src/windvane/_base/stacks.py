"""Stacks as text: places in the code, never values."""

import gc
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import FrameType

from windvane._base.errors import Error, describe
from windvane._base.origin import is_authors


def place(frame: FrameType, line: int | None = None) -> str:
    return f"{frame.f_code.co_qualname} ({frame.f_code.co_filename}:{line or frame.f_lineno})"


def brief(frame: FrameType, line: int | None = None) -> str:
    return f"{frame.f_code.co_qualname} ({Path(frame.f_code.co_filename).name}:{line or frame.f_lineno})"


def innermost() -> dict[int, FrameType]:
    """Where each thread is. Some releases of Python 3.11 can deadlock if the collector runs meanwhile."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames()
    finally:
        if collecting:
            gc.enable()


def outward(frame: FrameType | None) -> list[FrameType]:
    """`frame` and its callers, innermost first."""
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def awaited(step: object) -> Iterator[FrameType]:
    """A coroutine's frame and those of all that it awaits, outermost first."""
    for kind, inner in (("cr", "cr_await"), ("ag", "ag_await"), ("gi", "gi_yieldfrom")):
        if (frame := getattr(step, f"{kind}_frame", None)) is not None:
            yield frame
            yield from awaited(getattr(step, inner))


def culprit(frames: Sequence[FrameType]) -> FrameType:
    """Of frames given innermost first, the one that a person would edit: the first in the operator's own code."""
    return next((frame for frame in frames if is_authors(frame.f_code.co_filename)), frames[0])


def trail(places: Iterable[str]) -> str:
    return " < ".join(list(places)[:12])


def crash(error: BaseException) -> str:
    """One line about an exception raised while handling someone's data.

    An arbitrary exception's text often quotes its input, so only `Error`, which promises not to, is quoted. For any
    other it names the place where it was raised, and then the callers that are the operator's own.
    """
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Error):
        return describe(error)
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    if any(is_authors(frame.f_code.co_filename) for frame, _ in frames):
        frames[1:] = [each for each in frames[1:] if is_authors(each[0].f_code.co_filename)]
    return f"{type(error).__name__} at {trail(brief(frame, line) for frame, line in frames)}"
