"""`Api.logs`."""

import codecs
import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from windvane._base.errors import Error
from windvane._client.executing import MAX_OUTPUT
from windvane._client.handle import Handle
from windvane._client.transport import Oversize

_LONGEST_LINE = 1 << 20


def query_for(container: str | None, tail: int | None, since: float | datetime | None) -> dict[str, str]:
    query = {"container": container} if container else {}
    if tail is not None:
        if not isinstance(tail, int) or tail < 0:
            raise Error(f"tail is a number of lines, not {tail!r}")
        query["tailLines"] = str(tail)
    if isinstance(since, datetime):
        query["sinceTime"] = since.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    elif since is not None:
        if not (isinstance(since, int | float) and 0 < since < math.inf):
            raise Error(f"since is a datetime or a number of seconds above 0, not {since!r}")
        query["sinceSeconds"] = str(math.ceil(since))
    return query


async def read(handle: Handle[Any], path: str, query: dict[str, str]) -> str:
    try:
        text = await handle.cluster.transport.request("GET", path, query=query, accept="*/*", limit=MAX_OUTPUT)
    except Oversize:
        raise Error(f"{path} is larger than {MAX_OUTPUT >> 20} MiB: give tail= or since=, or follow it") from None
    return text.decode(errors="replace")


async def follow(handle: Handle[Any], path: str, query: dict[str, str]) -> AsyncIterator[str]:
    decoder, begun = codecs.getincrementaldecoder("utf-8")("replace"), ""
    async with handle.cluster.transport.stream(path, query={**query, "follow": "true"}, accept="*/*") as batches:
        async for pieces in batches:
            *lines, begun = (begun + decoder.decode(b"".join(pieces))).split("\n")
            if len(begun) > _LONGEST_LINE:
                lines, begun = [*lines, begun], ""
            for line in lines:
                yield line
    if begun := begun + decoder.decode(b"", final=True):
        yield begun
