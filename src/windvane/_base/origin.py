"""Whose code a file holds. Logging, error messages, the watchdog and `windvane dev` all go by this one rule."""

import os
from pathlib import Path

_WINDVANE = f"{Path(__file__).parents[1]}{os.sep}"
_PYTHON = f"{Path(os.__file__).parent}{os.sep}"
_claimed: set[str] = set()


def claim(path: Path) -> None:
    """Marks a package's folder, or a single module, as the operator's own code even where pip installed it."""
    _claimed.add(f"{path}{os.sep}" if path.is_dir() else str(path))


def is_windvanes(file: str) -> bool:
    return file.startswith(_WINDVANE)


def is_authors(file: str) -> bool:
    """Whether it is an operator's, bundled ones included, and not the runtime's, Python's or another library's."""
    if is_windvanes(file):
        return file.startswith(f"{_WINDVANE}operators{os.sep}")
    library = "site-packages" in file or "dist-packages" in file or file.startswith(("<", _PYTHON))
    return not library or file.startswith(tuple(_claimed))
