"""Reading the small files that configure a connection."""

from pathlib import Path

from windvane._base.errors import Error

MAX_FILE = 16 << 20


def read_file(path: Path, what: str) -> bytes:
    """Raises `Error`, naming `what` and the path, if the file cannot be read or is too large."""
    try:
        with path.open("rb") as file:
            data = b""
            while len(data) <= MAX_FILE and (more := file.read(max(len(data), 1 << 16))):
                data += more
    except OSError as error:
        raise Error(f"cannot read {what} {path}: {error.strerror}") from None
    except ValueError:
        raise Error(f"cannot read {what} {str(path)!r}: that is not a file name") from None
    if len(data) > MAX_FILE:
        raise Error(f"{what} {path} is larger than the limit of {MAX_FILE >> 20} MiB")
    return data


def read_token(path: Path) -> str:
    """The token in a file, less the white space around it."""
    token = read_file(path, "the token file").decode("utf-8-sig", errors="replace").strip()
    if not token:
        raise Error(f"the token file {path} is empty")
    return token
