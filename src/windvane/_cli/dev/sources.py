"""Which files make up an operator, and whether they have changed."""

import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from windvane._base.origin import is_authors

Stamps = dict[Path, tuple[int, int, int] | None]


def loaded(error: BaseException | None = None) -> list[str]:
    """The developer's files that this process has imported, or was importing when `error` was raised."""
    names = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    while error is not None:
        names += [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        names.append(error.filename if isinstance(error, SyntaxError) else None)
        error = error.__cause__
    files = {Path(name).absolute() for name in names if isinstance(name, str) and name.endswith(".py")}
    return sorted(filter(is_authors, map(str, files)))


def stamps(files: Iterable[Path], *, neighbours: bool) -> Stamps:
    """Covers each file's package, for modules that are imported late; with `neighbours`, any file's folder."""
    watched = set(files)
    for folder in {file.parent for file in watched}:
        if neighbours or (folder / "__init__.py").exists():
            watched.update(folder.glob("[!.]*.py"))
    return {file: _stamp(file) for file in watched}


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_ctime_ns, stat.st_size, stat.st_ino


def differences(old: Stamps, new: Stamps, *, since: int) -> list[str]:
    """Names to show. A file that `old` lacks counts if it was written after the time `since`."""
    changed = [file for file in old if old[file] != (new[file] if file in new else _stamp(file))]
    added = [file for file, stamp in new.items() if file not in old and stamp and stamp[0] >= since]
    return sorted(os.path.relpath(file) for file in (*changed, *added))
