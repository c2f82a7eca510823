"""A folder of generated files. A first line marks them, so that nobody else's file is overwritten or removed."""

from collections.abc import Mapping
from pathlib import Path

from windvane._base.errors import Error
from windvane._base.files import MissingFile, read_file, replace_file
from windvane._flags.values import quote

_MARK = "# Written by `windvane manifests`, which will overwrite any edit.\n"


def marked(files: Mapping[str, str]) -> dict[str, bytes]:
    return {name: (_MARK + text).encode() for name, text in files.items()}


def stale(folder: Path, files: Mapping[str, str]) -> list[str]:
    """Those that differ, are missing, or are no longer wanted."""
    wanted = marked(files)
    return sorted([*(name for name in wanted if _read(folder / name) != wanted[name]), *_obsolete(folder, files)])


def write(folder: Path, files: Mapping[str, str]) -> None:
    """Raises `Error` before any change if one of the names is taken by a file that was not written here."""
    if taken := [name for name in files if not _ours(folder / name, absent=True)]:
        raise Error(f"{quote(str(folder))} has its own {', '.join(taken)}; nothing was written: choose another folder")
    wanted = marked(files)
    try:
        for name in stale(folder, files):
            if name in wanted:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                replace_file(folder / name, wanted[name], 0o644)
            else:
                (folder / name).unlink()
    except OSError as error:
        raise Error(f"cannot write to {quote(str(folder))}: {error.strerror}") from None


def _obsolete(folder: Path, files: Mapping[str, str]) -> list[str]:
    found = (path for pattern in ("*.yaml", "templates/*.yaml") for path in folder.glob(pattern) if path.is_file())
    names = (path.relative_to(folder).as_posix() for path in found)
    return [name for name in names if name not in files and _ours(folder / name, absent=False)]


def _ours(path: Path, *, absent: bool) -> bool:
    content = _read(path)
    return absent if content is None else content.startswith(_MARK.encode())


def _read(path: Path) -> bytes | None:
    """As it was written, whatever git or an editor on Windows has done to it since."""
    try:
        return read_file(path, "the file").removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    except MissingFile:
        return None
