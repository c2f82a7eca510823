"""Points at the operator's own code when an exception reaches the command line, and leaves out windvane's."""

import os
import sysconfig
import traceback
from pathlib import Path

_WINDVANE = f"{Path(__file__).parents[1]}{os.sep}"


def _is_authors(file: str) -> bool:
    standard = file.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in file
    return not (standard or file.startswith(("<", _WINDVANE)))


def line_at_fault(error: BaseException) -> str:
    """` (FILE:LINE)` of the author's call that windvane refused, or nothing if there was no such call."""
    frames = traceback.extract_tb(error.__traceback__)
    calls = [frame for frame in frames if _is_authors(frame.filename)]
    if not calls or not frames[-1].filename.startswith(_WINDVANE):
        return ""
    return f" ({Path(calls[-1].filename).name}:{calls[-1].lineno})"


def print_traceback(error: BaseException) -> None:
    """From the author's first line on. With no such line the fault is windvane's, and all of it is printed."""
    if isinstance(error, ImportError) and error.__cause__ is not None and line_at_fault(error.__cause__):
        error = error.__cause__
    start = error.__traceback__
    while start is not None and not _is_authors(start.tb_frame.f_code.co_filename):
        start = start.tb_next
    if start is None and not isinstance(error, SyntaxError):
        start = error.__traceback__
    traceback.print_exception(type(error), error, start)
