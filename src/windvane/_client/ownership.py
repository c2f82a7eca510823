"""Writes that name a controlling owner, and the rules for who may have an object.

An object that another owner controls is never taken. Each apply names the version of the object that it was judged
on, so the rule also holds between parents that race, in one process or in several.
"""

import logging
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from windvane._base.errors import ApiError, Conflict, Error, NotFound, Waiting
from windvane._base.once import LogOnce
from windvane._client import creating, patching, touched, watch
from windvane._client.cluster import Cluster, Stamped
from windvane._client.handle import Handle
from windvane._client.scope import Scope
from windvane._client.sending import send
from windvane._model import codec
from windvane._model.base import replace
from windvane._model.meta import Key, Meta, OwnerReference, R, Resource

log = logging.getLogger("windvane.client")
_once = LogOnce(log)

_ATTEMPTS = 5
_ABSENT = Meta(resource_version=creating.ONLY_CREATE)
# The garbage collector holds an owner with one of these while it deletes, or lets go of, the dependants.
_COLLECTING = frozenset(["foregroundDeletion", "orphan"])


class Claim(Struct, frozen=True):
    """What the caller of `apply` said about ownership."""

    owner: Resource | None
    adopt: bool


class Taken(Conflict):
    """`create` found the name in use by another owner's object. Unlike other conflicts, it does not pass by itself."""


def controller_of(meta: Meta) -> OwnerReference | None:
    for each in meta.owner_references:
        if each.controller:
            return each
    return None


def claim(obj: Resource, owner: Resource | None, adopt: bool) -> Claim:
    if not adopt and controller_of(obj.metadata) is None:
        raise Error("adopt=False needs owner=, by which apply tells its own object from somebody else's")
    return Claim(owner, adopt)


async def create(handle: Handle[R], obj: R, owner: Resource | None, dry_run: bool) -> R:
    handle.need("create")
    obj = creating.desired(handle, obj, owner)
    touched.note(handle, obj)
    if _collecting(owner):
        raise _no_more_children()
    try:
        try:
            made = await creating.create(handle, obj, dry_run=dry_run)
        except ApiError as error:
            made = await creating.create(handle, _unblocked(obj, owner, error), dry_run=dry_run)
    except Conflict as error:
        if error.reason == "AlreadyExists" and (problem := await _why_taken(handle, obj)):
            raise Taken(problem, code=error.code, reason=error.reason) from None
        raise
    touched.note(handle, made)  # with `generate_name`, only the answer has the name
    return made


async def _why_taken(handle: Handle[R], obj: R) -> str | None:
    wanted = controller_of(obj.metadata)
    if wanted is None or not obj.metadata.name or not _readable(handle):
        return None
    try:
        return _held_by_another(handle, obj.key, await _stored(handle, obj.key), wanted)
    except ApiError:
        return None  # the plain conflict is still the truth


async def apply(
    handle: Handle[R],
    obj: R,
    subresource: str | None,
    manager: str,
    dry_run: bool,
    claim: Claim,
    cached: bytes | bool = True,
) -> R:
    """`cached` is a cache's copy of the object, or else whether the object is likely to exist."""
    wanted = controller_of(obj.metadata)
    if wanted is None or subresource is not None:
        return await creating.apply(handle, obj, subresource, manager, dry_run)
    stored = _guess(cached, wanted)
    attempts = 0
    while True:
        attempts += 1
        stored = stored or await _stored(handle, obj.key)
        try:
            return await _apply_over(handle, obj, manager, dry_run, claim, stored, last=attempts == _ATTEMPTS)
        except Conflict:
            if attempts == _ATTEMPTS:
                raise
            stored = None


def _guess(cached: bytes | bool, wanted: OwnerReference) -> Meta | None:
    """What may be assumed with no read. A cache can lag or be trimmed, so it never decides a refusal or an adoption."""
    if isinstance(cached, bool):
        return None if cached else _ABSENT
    meta = codec.decode(cached, Resource).metadata
    holder = controller_of(meta)
    return meta if holder is not None and holder.uid == wanted.uid else None


async def _apply_over(
    handle: Handle[R], obj: R, manager: str, dry_run: bool, claim: Claim, stored: Meta, *, last: bool
) -> R:
    """One attempt. Raises `Conflict` if the object is not as `stored` says."""
    wanted, holder = controller_of(obj.metadata), controller_of(stored)
    assert wanted is not None
    ours = holder is not None and holder.uid == wanted.uid
    adopting = stored is not _ABSENT and not ours
    if adopting:
        await _check_adoption(handle, obj.key, stored, wanted, claim)
    elif not ours and _collecting(claim.owner):
        raise _no_more_children()
    # A child that others write all the time must not starve its own owner.
    version = "" if ours and last else stored.resource_version
    if _collecting(claim.owner):
        obj = obj.with_meta(uid=stored.uid)  # with which an apply cannot create
    try:
        if adopting and holder is not None and dry_run:  # which cannot take two steps, so it tries the second
            tried = await creating.apply(handle, obj.with_meta(owner_references=(holder,)), None, manager, True)
            return tried.with_meta(owner_references=obj.metadata.owner_references)
        if adopting and holder is not None:
            version = await _succeed(handle, obj.key, stored, wanted)
        try:
            result = await creating.apply(handle, obj, None, manager, dry_run, version)
        except ApiError as error:
            result = await creating.apply(handle, _unblocked(obj, claim.owner, error), None, manager, dry_run, version)
    except ApiError as error:
        raise _explained(handle, obj.key, error) from None
    if adopting and not dry_run:
        log.info("%s %s adopted %s %s", wanted.kind, wanted.name, handle.resource, obj.key)
    return result


async def patch(handle: Handle[R], stored: R, merge: Callable[[R], R], owner: Resource, dry_run: bool) -> R:
    """Patches the object to what `merge` makes of it, with `owner` as its controller."""
    wanted = owner.as_owner()

    def ours(obj: R) -> bool:
        return (holder := controller_of(obj.metadata)) is not None and holder.uid == wanted.uid

    if not ours(stored):  # a cache may have trimmed the owners away
        stored = await handle.read(stored.key)
    if ours(stored):
        return await patching.patch(handle, stored, merge(stored), dry_run=dry_run)
    await _check_adoption(handle, stored.key, stored.metadata, wanted, Claim(owner, True))
    new = merge(stored)
    others = (each for each in new.metadata.owner_references if not each.controller and each.uid != wanted.uid)
    new = new.with_meta(owner_references=(*others, wanted))
    try:
        try:
            result = await patching.patch(handle, stored, new, dry_run=dry_run)
        except ApiError as error:
            result = await patching.patch(handle, stored, _unblocked(new, owner, error), dry_run=dry_run)
    except ApiError as error:
        raise _explained(handle, stored.key, error) from None
    if not dry_run:
        log.info("%s %s adopted %s %s", wanted.kind, wanted.name, handle.resource, stored.key)
    return result


def _explained(handle: Handle[Any], key: Key, error: ApiError) -> ApiError:
    if error.code != 403 or "set an ownerRef on a resource" not in str(error):
        return error
    return ApiError(
        f"{handle.resource} {key} exists, and this cluster lets only those who may delete it change its "
        f'owners: to adopt it, add "delete" to the verbs of the handle on {handle.model.__name__}',
        code=error.code,
        reason=error.reason,
    )


async def _check_adoption(handle: Handle[Any], key: Key, stored: Meta, wanted: OwnerReference, claim: Claim) -> None:
    if problem := _held_by_another(handle, key, stored, wanted):
        raise Error(problem)
    if claim.owner is not None and (claim.owner.deleting or await _has_left(handle.cluster, claim.owner)):
        # It may be the very child that `--cascade=orphan` has just spared.
        raise _no_more_children()
    if not claim.adopt and controller_of(stored) is None:
        raise Error(f"{handle.resource} {key} exists already, and {wanted.kind} {wanted.name} may not adopt it")


async def _has_left(cluster: Cluster, owner: Resource) -> bool:
    """Whether the server has deleted an owner, or begun to, since a cache showed it. A cache's role allows a list."""
    if not cluster.observers(owner.KIND):
        return False
    scope = Scope(owner.KIND, owner.key.namespace or None, owner.key.name)
    try:
        pages = [page async for page in watch.pages(cluster.transport, scope, size=1, metadata_only=True)]
    except ApiError as error:
        if error.code in (403, 404):  # that cache is of another namespace or version
            return False
        raise
    found = [codec.decode(raw, Stamped).metadata for page in pages for raw in page.items or ()]
    return not any(each.uid == owner.metadata.uid and not each.deletion_timestamp for each in found)


def _held_by_another(handle: Handle[Any], key: Key, stored: Meta, wanted: OwnerReference) -> str | None:
    holder = controller_of(stored)
    if holder is None or holder.uid == wanted.uid or _identity(holder) == _identity(wanted):
        return None
    return (
        f"{handle.resource} {key} is controlled by {holder.kind} {holder.name}, "
        f"so {wanted.kind} {wanted.name} cannot have it"
    )


def _identity(reference: OwnerReference) -> tuple[str, str, str]:
    """What an owner shares with one that is made again under its name, in any version of its API."""
    return reference.api_version.rpartition("/")[0], reference.kind, reference.name


async def _succeed(handle: Handle[Any], key: Key, stored: Meta, wanted: OwnerReference) -> str:
    """Puts an owner in the place of its earlier namesake, and returns the object's new version.

    An apply would leave a reference that another field manager wrote, and the server refuses two controllers.
    """
    others = [each for each in stored.owner_references if not each.controller and each.uid != wanted.uid]
    owners = [*others, replace(wanted, block_owner_deletion=None)]
    body = codec.encode({"metadata": {"resourceVersion": stored.resource_version, "ownerReferences": owners}})
    try:
        raw = await send(handle, "patch", "PATCH", handle.scope.path(*key), body, patching.MERGE, key=key)
    except NotFound:  # the garbage collector was quicker
        return _ABSENT.resource_version
    return handle.answer(raw, Resource).metadata.resource_version


def _unblocked(obj: R, owner: Resource | None, error: ApiError) -> R:
    """`obj` without `blockOwnerDeletion`, if that is what the server refused. Raises any other `error` again.

    The derived role covers the kinds that controllers take their keys from, but anything can be an owner.
    """
    if owner is None or error.code != 403 or "cannot set blockOwnerDeletion if" not in str(error):
        raise error
    _once.log(
        logging.WARNING,
        "a foreground deletion of a %s will not wait for its children: for that, this cluster wants "
        'mgr.permit("update", group="%s", resources=["%s/finalizers"])',
        owner.KIND.name,
        owner.KIND.group,
        owner.KIND.plural,
    )
    owners = tuple(
        replace(each, block_owner_deletion=None) if each.uid == owner.metadata.uid else each
        for each in obj.metadata.owner_references
    )
    return obj.with_meta(owner_references=owners)


def _collecting(owner: Resource | None) -> bool:
    return owner is not None and owner.deleting and not _COLLECTING.isdisjoint(owner.metadata.finalizers)


def _no_more_children() -> Waiting:
    return Waiting("Deleting", "it is being deleted, so it gains no children")


def _readable(handle: Handle[Any]) -> bool:
    return handle.allowed("get") or handle.allowed("list")


async def _stored(handle: Handle[Any], key: Key) -> Meta:
    """The object's metadata on the server, or `_ABSENT`."""
    try:
        if _readable(handle):
            return codec.convert(await handle.whole(key), Resource).metadata
        # A role that may only apply learns it from a dry run of a patch that changes nothing.
        raw = await send(handle, "patch", "PATCH", handle.scope.path(*key), b"{}", patching.MERGE, dry_run=True)
    except NotFound:
        return _ABSENT
    return handle.answer(raw, Resource).metadata
