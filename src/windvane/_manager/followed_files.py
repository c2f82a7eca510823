"""A file followed by its content. The kubelet updates a mounted file by swapping a symlink, which events miss."""

import asyncio
from pathlib import Path

from windvane._base.errors import Error
from windvane._cache.table import Table

MAX_FILE = 16 * 1024 * 1024


async def refresh(table: Table[Path, bytes], path: Path) -> None:
    """Raises `Error` for a file that is there and cannot be read; the table then keeps what it has."""
    table.reset(await asyncio.to_thread(_read, path))


def _read(path: Path) -> dict[Path, bytes]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_FILE:
        raise Error(f"{path} is larger than {MAX_FILE >> 20} MiB, the most that is followed")
    return {path: content}
