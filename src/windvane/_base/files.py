"""Small files, read within a limit and replaced in one step."""

import contextlib
import os
from pathlib import Path

from windvane._base.errors import Error

MAX_FILE = 16 << 20


class MissingFile(Error):
    """There is no such file."""


def read_file(path: Path, what: str) -> bytes:
    """Raises `Error`, naming `what` and the path, if the file cannot be read or is too large."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe or a device, so the read is bounded too
            data = file.read(MAX_FILE + 1) if size <= MAX_FILE else b""
    except OSError as error:
        kind = MissingFile if isinstance(error, FileNotFoundError | NotADirectoryError) else Error
        raise kind(f"cannot read {what} {path}: {error.strerror}") from None
    except ValueError:
        raise Error(f"cannot read {what} {str(path)!r}: that is not a file name") from None
    if max(size, len(data)) > MAX_FILE:
        raise Error(f"{what} {path} is larger than the limit of {MAX_FILE >> 20} MiB")
    return data


def read_text(path: Path, what: str) -> str:
    """The text of a UTF-8 file, less the white space around it. Raises `Error`, quoting nothing of the file."""
    try:
        return read_file(path, what).decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise Error(f"{what} {path} is not UTF-8 text") from None


def replace_file(path: Path, data: bytes, mode: int) -> None:
    """A reader, or a crash, meets the old file or the new one. The owner stays if it can. Raises `OSError`."""
    import tempfile

    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as new:
            new.write(data)
            new.flush()
            with contextlib.suppress(OSError):
                old = path.stat()
                os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
