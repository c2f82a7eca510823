"""Points at the operator's own code when an exception reaches the command line, and leaves out windvane's."""

import traceback
from pathlib import Path

from windvane._base.origin import is_authors, is_windvanes


def line_at_fault(error: BaseException) -> str:
    """` (FILE:LINE)` of the author's call that windvane refused, or nothing if there was no such call."""
    frames = traceback.extract_tb(error.__traceback__)
    calls = [frame for frame in frames if is_authors(frame.filename) and not is_windvanes(frame.filename)]
    if not calls or not is_windvanes(frames[-1].filename):
        return ""
    return f" ({Path(calls[-1].filename).name}:{calls[-1].lineno})"


def print_traceback(error: BaseException) -> None:
    """From the author's first line on. With no such line the fault is windvane's, and all of it is printed."""
    if isinstance(error, ImportError) and error.__cause__ is not None and line_at_fault(error.__cause__):
        error = error.__cause__
    start = error.__traceback__
    while start is not None and not is_authors(start.tb_frame.f_code.co_filename):
        start = start.tb_next
    if start is None and not isinstance(error, SyntaxError):
        start = error.__traceback__
    traceback.print_exception(type(error), error, start)
