"""An apply that gives a custom resource an empty object or list, which the API server can lose: see `empties`.

Where that would happen it takes two writes. A patch removes the old entries, and then the apply has none to remove.
If the server refuses that state in between, an apply removes the whole field instead. The end state is rehearsed before
either, so that a refusal leaves the object as it was.
"""

from collections.abc import Awaitable
from typing import Protocol

from windvane._base import nesting, threads
from windvane._base.errors import ApiError
from windvane._client import enforcing
from windvane._model import codec, empties, releasing
from windvane._model.diff import Path
from windvane._model.drafts import Draft, Json

_ATTEMPTS = 5
_REFUSALS = (400, 403, 404, 409, 422)


class Target(Protocol):
    """The object that is written. Each call returns the server's answer."""

    manager: str
    subresource: str | None
    version: str
    """The precondition of each apply, if there is one. A conflict is then the caller's to deal with."""

    def apply(self, document: Json, dry_run: bool) -> Awaitable[bytes]: ...

    def merged(self, document: Json, dry_run: bool) -> Awaitable[bytes]:
        """An apply by a field manager that owns nothing, and so removes nothing."""

    def patch(self, operations: list[Json], dry_run: bool) -> Awaitable[bytes]: ...


async def apply(draft: Draft, target: Target, dry_run: bool) -> bytes:
    for _ in range(_ATTEMPTS):
        try:
            if (answer := await _by_patch(draft, target, dry_run)) is None:
                break
        except ApiError as error:
            if error.code not in _REFUSALS or (error.code == 409 and target.version):
                raise
            if error.code != 409:
                break
        else:
            return answer if dry_run else await _completed(answer, draft, target)
    return await _by_removal(draft, target, dry_run)


async def _by_patch(draft: Draft, target: Target, dry_run: bool) -> bytes | None:
    """Makes the first write, or rehearses the whole. None if `managedFields` do not say what must go."""
    sent, stored = draft.unrehearsed(), await _read(await target.patch([], True))
    if (owners := releasing.owners(stored, target.manager, target.subresource)) is None:
        return None
    if (cleared := releasing.released(sent, stored, owners, everywhere=False)) == stored:
        return await _write(draft, target, dry_run)
    merged = await _read(await enforcing.write(draft, target.merged, True))
    end = await target.patch(empties.replacing(stored, releasing.released(sent, merged, owners, everywhere=True)), True)
    await target.patch([empties.pinning(stored), *empties.replacing(stored, cleared)], dry_run)
    return end if dry_run else b""


async def _by_removal(draft: Draft, target: Target, dry_run: bool) -> bytes:
    first, refused = draft, set[Path]()
    try:
        rehearsal = await _write(draft, target, True)
    except ApiError as error:
        if error.code != 422 or not (refused := empties.refused(draft.document, str(error))):
            raise
        first = empties.without(draft, refused)
        rehearsal = await _write(first, target, True)
    stored = await _read(rehearsal)
    paths = refused | empties.lost(draft.document, stored)
    if paths and stored["metadata"].get("resourceVersion"):  # one that is being created loses nothing
        rehearsal = await target.patch(empties.replacing({}, empties.restored(draft.document, paths, stored)), True)
    if dry_run:
        return rehearsal
    answer = await _write(first, target, False)
    return await _completed(b"" if refused else answer, draft, target)


async def _completed(answer: bytes, draft: Draft, target: Target) -> bytes:
    """`answer` is that to the first write, or empty if that was not the whole apply."""
    if answer and not empties.lost(draft.document, await _read(answer)):
        return answer
    return await _write(draft, target, False)


async def _write(draft: Draft, target: Target, dry_run: bool) -> bytes:
    return await enforcing.write(draft, target.apply, dry_run, merges=True)


async def _read(answer: bytes) -> Json:
    document: Json = await threads.walking(threads.is_large(answer), lambda: nesting.read(codec.loads, answer))
    return document
