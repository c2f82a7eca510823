"""Edits of `metadata.finalizers`, which is one list that several programs write."""

from collections.abc import Collection

from windvane._base.errors import Conflict, NotFound
from windvane._client import patching
from windvane._client.handle import Handle
from windvane._model import codec
from windvane._model.meta import R

_ATTEMPTS = 5


async def edit(
    handle: Handle[R], obj: R, *, add: str | None = None, remove: Collection[str] = (), if_unchanged: bool = False
) -> R | None:
    """Adds one entry and removes others, in one write. None if the object has gone, or is going and cannot gain one.

    A merge patch replaces the whole list, so each attempt names the version that the list was read at.
    """
    current, attempts = obj, 0
    while True:
        held = current.metadata.finalizers
        wanted = tuple(each for each in held if each == add or each not in remove)
        if add is not None and add not in wanted:
            if current.deleting:
                return None
            wanted += (add,)
        if wanted == held:
            return current
        try:
            return await patching.patch(handle, current, current.with_meta(finalizers=wanted))
        except NotFound:
            return None
        except Conflict:
            attempts += 1
            if if_unchanged or attempts == _ATTEMPTS:
                raise
        try:
            current = codec.convert(await handle.whole(obj.key), type(obj))
        except NotFound:
            return None
        if current.metadata.uid != obj.metadata.uid or (add is not None and current.deleting):
            return None
