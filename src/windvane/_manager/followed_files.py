"""A file followed by its content. The kubelet updates a mounted file by swapping a symlink, which events miss."""

import asyncio
from pathlib import Path

from windvane._base.files import MissingFile, read_file
from windvane._cache.table import Table


async def refresh(table: Table[Path, bytes], path: Path) -> None:
    """Raises `Error` for a file that is there and cannot be read; the table then keeps what it has."""
    table.reset(await asyncio.to_thread(_read, path))


def _read(path: Path) -> dict[Path, bytes]:
    try:
        return {path: read_file(path, "the file")}
    except MissingFile:
        return {}
