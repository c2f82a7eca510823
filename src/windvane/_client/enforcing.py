"""Sends a write so that the values which the caller gave are stored, even those that equal a field's default.

Such a value is left out unless the server shows that it is needed. Always sending it would change objects that are
already right, and with them the generation of every workload at an upgrade.
"""

from collections.abc import Awaitable, Callable, Sequence

from windvane._base import nesting, threads
from windvane._base.errors import ApiError
from windvane._model import codec
from windvane._model.drafts import Draft, Given, Json

Send = Callable[[Json, bool], Awaitable[bytes]]
"""Writes a document, as a dry run or not, and returns the answer."""


def write(draft: Draft, send: Send, dry_run: bool, *, merges: bool = False) -> Awaitable[bytes]:
    """`merges` says that the write leaves alone what it does not mention, so another manager's value may remain."""
    return _enforce(draft, send, dry_run, merges) if draft.given else send(draft.document, dry_run)


async def _enforce(draft: Draft, send: Send, dry_run: bool, merges: bool) -> bytes:
    # Where the server may have a default of its own, a dry run finds out, so that the wrong value is never stored.
    rehearsed = dry_run or not all(each.implied for each in draft.given)
    try:
        answer = await send(draft.document, rehearsed)
    except ApiError as error:
        if not _is_invalid(error):
            raise
        try:
            return await _spelling_out(draft, draft.given, send, dry_run)  # the schema may require one of them
        except ApiError as again:
            raise (error if _is_invalid(again) else again) from None
    if rehearsed:
        if missed := await _missed(draft, answer):
            return await _spelling_out(draft, missed, send, dry_run)
        return answer if dry_run else await send(draft.document, False)
    if merges and (missed := await _missed(draft, answer)):
        # An empty map or keyed list removes nobody's entries, and the server fills some lists in again. Claiming such
        # a field, only to let go of it at the next apply, would give the object new versions for ever.
        rehearsal = await _spelling_out(draft, missed, send, True)
        if len(await _missed(draft, rehearsal)) < len(missed):
            return await _spelling_out(draft, missed, send, False)
    return answer


async def _spelling_out(draft: Draft, given: Sequence[Given], send: Send, dry_run: bool) -> bytes:
    try:
        return await send(draft.spelling_out(given), dry_run)
    except ApiError as error:
        # Where an enum or a pattern refuses the empty string, it can only have meant "unset".
        texts = [each for each in given if each.value != ""]
        if not _is_invalid(error) or len(texts) == len(given):
            raise
    return await send(draft.spelling_out(texts), dry_run)


async def _missed(draft: Draft, answer: bytes) -> list[Given]:
    return await threads.walking(threads.is_large(answer), lambda: draft.missed(nesting.read(codec.loads, answer)))


def _is_invalid(error: ApiError) -> bool:
    # An apply whose list element lacks a key is answered with a 500.
    return error.code == 422 or (error.code == 500 and "key field" in str(error))
