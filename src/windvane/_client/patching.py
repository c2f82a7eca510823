"""`patch`: writes that describe a change."""

from collections.abc import Mapping
from typing import Any

from windvane._base.errors import Conflict, Error
from windvane._client.handle import Handle
from windvane._client.sending import note_unconditional_write, send, skipped
from windvane._model import codec, diff, edits
from windvane._model.meta import Key, R

_MERGE = "application/merge-patch+json"
_ATTEMPTS = 5


async def patch(
    handle: Handle[R], old: R, new: R | Mapping[str, Any], *, subresource: str | None = None, dry_run: bool = False
) -> R:
    by_update = not handle.allowed("patch", subresource) and handle.allowed("update", subresource)
    if not by_update:
        handle.need("patch", subresource)
    key, meta = handle.scope.key(old.key), old.metadata
    if isinstance(new, Mapping):
        return await _patch_unconditionally(handle, key, meta.uid, codec.to_json(new), by_update, subresource, dry_run)
    if type(new) is not type(old):
        raise Error(f"patch {handle.resource} {key}: cannot compare {type(old).__name__} with {type(new).__name__}")
    before, after = edits.views(old, new)
    patch = diff.merge_patch(before, after)
    if patch and (by_update or diff.replaces_records(before, patch)):
        whole = await handle.whole(key)
        if meta.resource_version not in ("", whole["metadata"]["resourceVersion"]):
            raise Conflict(f"patch {handle.resource} {key}: it has changed since it was read", code=409)
        edited = diff.graft(whole, before, after)
        patch = diff.merge_patch(whole, edited)
        if patch and by_update:
            return await _put(handle, key, edited, subresource, dry_run)
    if not patch:
        skipped(handle, "patch", key, subresource)
        return old
    if meta.resource_version:
        patch.setdefault("metadata", {})["resourceVersion"] = meta.resource_version
    return await _merge(handle, key, patch, subresource, dry_run)


async def _patch_unconditionally(
    handle: Handle[R],
    key: Key,
    uid: str,
    patch: dict[str, Any],
    by_update: bool,
    subresource: str | None,
    dry_run: bool,
) -> R:
    note_unconditional_write()
    if uid:
        patch["metadata"] = {"uid": uid, **patch.get("metadata", {})}
    if not by_update:
        return await _merge(handle, key, patch, subresource, dry_run)
    attempts = 0
    while True:
        try:
            return await _put(handle, key, diff.merged(await handle.whole(key), patch), subresource, dry_run)
        except Conflict:
            attempts += 1
            if attempts == _ATTEMPTS:
                raise


async def _merge(handle: Handle[R], key: Key, patch: object, subresource: str | None, dry_run: bool) -> R:
    path = handle.scope.path(*key, subresource)
    return handle.decode(await send(handle, "patch", "PATCH", path, codec.encode(patch), _MERGE, subresource, dry_run))


async def _put(handle: Handle[R], key: Key, whole: object, subresource: str | None, dry_run: bool) -> R:
    path, body = handle.scope.path(*key, subresource), codec.encode(whole)
    return handle.decode(await send(handle, "update", "PUT", path, body, subresource=subresource, dry_run=dry_run))
