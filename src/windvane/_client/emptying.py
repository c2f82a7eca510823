"""An apply of a custom resource. The API server cannot remove the last entries of an object or a list: see `empties`.

Where an apply would, a JSON patch makes the whole change first, so no rule and no watcher sees a state in between. It
is written as a stand-in field manager. A second patch hands the fields to the applier, and the apply then has only the
finalizers left to change. Any later apply that finds the stand-in finishes what a crash cut short.

The same patch removes the entries that nobody owns, a default's or a webhook's, from a value that the apply gives.

A write to a subresource cannot edit `managedFields`. There the patch only removes, and the apply does the rest.
"""

import zlib
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

from windvane._base import nesting, threads
from windvane._base.errors import ApiError, Conflict
from windvane._client import enforcing
from windvane._model import codec, empties, hints, releasing
from windvane._model.diff import Path
from windvane._model.drafts import Draft, Json, Places

# An apply by a field manager that owns nothing removes nothing.
_OWNS_NOTHING = "windvane-rehearsal"
_ATTEMPTS = 5
_REFUSALS = (400, 403, 404, 422)
_STAND_IN = b"windvane-emptying-"


class Target(Protocol):
    """The object that is written. Each call returns the server's answer."""

    manager: str
    subresource: str | None
    version: str
    """The precondition of each apply, if there is one. A conflict is then the caller's to deal with."""

    def apply(self, document: Json, dry_run: bool, manager: str = "") -> Awaitable[bytes]: ...

    def patch(self, operations: list[Json], dry_run: bool, manager: str = "") -> Awaitable[bytes]: ...


class _Change(NamedTuple):
    stored: Json
    reduced: Json
    """`stored` with entries removed, and nothing added."""
    claims: Json
    """The `fieldsV1` tree of what the apply gives."""
    rehearsal: bytes
    """What the server would make of the end state."""


async def apply(draft: Draft, model: type, target: Target, dry_run: bool) -> bytes:
    at_risk = empties.at_risk(draft.unrehearsed())
    swept = [*at_risk, *(path for names in hints.prefilled(model) for path in empties.matching(draft.document, names))]
    # No schema refuses a null in a free-form value, so there it has to be foreseen even for what the apply leaves out.
    doubtful = (swept or nesting.unbounded(model)) and not await _is_harmless(draft, swept, target)
    change = await _planned(draft, swept, target) if doubtful else None
    left = _ATTEMPTS
    while True:
        left -= 1
        try:
            if change is not None:
                if dry_run:
                    return change.rehearsal
                await _patch(change, target)
            answer = await _write(draft, target, dry_run)
            if at_risk and not dry_run and empties.lost(draft.document, await _read(answer)):
                answer = await _write(draft, target, False)
        except ApiError as error:
            overtaken = change is not None and error.code in ((404, 422) if target.version else (404, 409, 422))
            if not left or not (overtaken or _is_null(error)):
                raise
        else:
            if not left or _STAND_IN not in answer or not releasing.is_managed(await _read(answer), _stand_in(target)):
                return answer
        change = await _planned(draft, swept, target)


async def _is_harmless(draft: Draft, swept: list[Path], target: Target) -> bool:
    """Whether the apply alone is known to store what it gives."""
    if (merged := await _merged(draft, target)) is None or (end := _released(draft, merged, target, {})) is None:
        return False
    if empties.disturbed(draft.document, merged, end) or empties.husks(merged, end):
        return False
    bare = _released(draft, merged, target, {}, swept) or end
    if bare == end or not merged["metadata"].get("resourceVersion"):
        return True
    # What nobody owns may be what the server fills in again.
    if (refilled := await _unless_refused(target.patch(empties.replacing(merged, bare), True))) is None:
        return False
    one, other = Places(draft.document, end), Places(draft.document, refilled)
    return all(one.at(path) == other.at(path) for path in swept)


async def _planned(draft: Draft, swept: list[Path], target: Target) -> _Change | None:
    """None if it turns out that the apply alone will do."""
    # Read first, as the patch is guarded by it: the end state must not be the older of the two.
    stored = await _unless_refused(target.patch([], True))
    merged = await _merged(draft, target)
    claims = releasing.claims(merged, _OWNS_NOTHING, target.subresource) if merged else {}
    end = _released(draft, merged, target, claims, swept) if merged else None
    paths = set[Path]()
    if end is None:  # the old entries and the new values do not go together, or their owners are unknown
        end, paths = await _without_empties(draft, target)
        claims = releasing.claims(end, target.manager, target.subresource)
        if stored and (reduced := _released(draft, stored, target, claims, swept)):
            paths |= empties.hollow(draft.document, reduced)
        if not paths:
            return None
        end = empties.restored(draft.document, paths, end)
    if not (version := end["metadata"].get("resourceVersion")):  # one that is being created loses nothing
        return None
    if stored is None:  # admission refuses the object as it stands
        stored, reduced = {"metadata": {"resourceVersion": version}}, end
    else:
        reduced = _released(draft, stored, target, claims, swept) or empties.restored(draft.document, paths, stored)
    try:
        return _Change(stored, reduced, claims, await target.patch(empties.replacing(stored, end), True))
    except ApiError as error:
        # Another manager holds an object that is not valid once our fields have left it. So it goes with them.
        if error.code != 422 or not merged or (rest := empties.unhusked(draft.document, merged, end)) == end:
            raise
    reduced = empties.unhusked(draft.document, stored, reduced)
    return _Change(stored, reduced, claims, await target.patch(empties.replacing(stored, rest), True))


def _released(draft: Draft, stored: Json, target: Target, claims: Json, swept: Iterable[Path] = ()) -> Json | None:
    if (owners := releasing.owners(stored, target.manager, _stand_in(target), target.subresource, claims)) is None:
        return None
    places, given = Places(draft.document, stored), draft.unrehearsed()
    rest = releasing.released(stored, owners, {id(places.at(path)): empties.value_at(given, path) for path in swept})
    # Nobody owns an empty keyed list, so those have gone too.
    gone = empties.lost(draft.document, rest) - empties.lost(draft.document, stored)
    return empties.restored(draft.document, gone, rest)


async def _without_empties(draft: Draft, target: Target) -> tuple[Json, set[Path]]:
    """Rehearses the apply less the empty values that the server refuses. Also gives the places that it lost."""
    refused = set[Path]()
    try:
        end = await _read(await _write(draft, target, True))
    except ApiError as error:
        if error.code != 422 or not (refused := empties.refused(draft.document, str(error))):
            raise
        end = await _read(await _write(empties.without(draft, refused), target, True))
    return end, refused | empties.lost(draft.document, end)


def _merged(draft: Draft, target: Target) -> Awaitable[Json | None]:
    return _unless_refused(enforcing.write(draft, partial(target.apply, manager=_OWNS_NOTHING), True))


async def _unless_refused(rehearsal: Awaitable[bytes]) -> Json | None:
    try:
        return await _read(await rehearsal)
    except ApiError as error:
        if error.code not in _REFUSALS:
            raise
    return None


async def _patch(change: _Change, target: Target) -> None:
    stored, stand_in = change.stored, _stand_in(target)
    if target.subresource:
        removals = empties.replacing(stored, {**change.reduced, "metadata": stored["metadata"]})
        await target.patch([empties.pinning(stored), *removals], False)
        return
    wanted = await _read(change.rehearsal)
    # The finalizers are left to the apply: without its last one the object might go, and the apply make another.
    wanted["metadata"].pop("finalizers", None)
    stored = {**stored, "metadata": {name: each for name, each in stored["metadata"].items() if name != "finalizers"}}
    guard = [empties.pinning(stored)] if target.version else empties.guarding(stored, wanted)
    operations = [
        *guard,
        *releasing.claiming(stored, target.manager, change.claims),
        *empties.replacing(stored, wanted),
    ]
    stored = await _read(await target.patch(operations, False, stand_in))
    entries = releasing.taken_over(stored, target.manager, stand_in, change.claims)
    with suppress(Conflict):  # the apply's answer will show the stand-in
        await target.patch([empties.pinning(stored), empties.managing(entries)], False)


def _stand_in(target: Target) -> str:
    return f"{_STAND_IN.decode()}{zlib.crc32(target.manager.encode()):08x}"  # a manager's name may fill the limit


def _is_null(error: ApiError) -> bool:
    """A field that the apply leaves out becomes a null too, if another manager owns it and none of its entries."""
    return error.code == 422 and empties.WRONG_TYPE in str(error)


def _write(draft: Draft, target: Target, dry_run: bool) -> Awaitable[bytes]:
    return enforcing.write(draft, target.apply, dry_run, merges=True)


async def _read(answer: bytes) -> Json:
    document: Json = await threads.walking(threads.is_large(answer), lambda: nesting.read(codec.loads, answer))
    return document
