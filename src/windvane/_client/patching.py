"""`patch`: writes that describe a change."""

import logging
import re
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial
from typing import Any, Generic

from windvane._base import threads
from windvane._base.errors import ApiError, Conflict, Error, NotFound
from windvane._base.once import LogOnce
from windvane._client import enforcing, scaling
from windvane._client.handle import Handle
from windvane._client.sending import note_unconditional_write, send, skipped
from windvane._model import codec, diff, edits, grafting
from windvane._model.drafts import Draft, Json
from windvane._model.meta import Key, R

MERGE = "application/merge-patch+json"
_JSON_PATCH = "application/json-patch+json"
_STRATEGIC = "application/strategic-merge-patch+json"
_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")
_NO_REASON = re.compile("rejected our request|test failed|does not apply")
_OTHER_UID = "metadata.uid: Invalid value"
# An attempt is lost only to another write that succeeded, so this is how many writers may race for one object.
_ATTEMPTS = 50

_Plan = tuple[Json, Json | None]
"""The object as it is to be stored, and the merge patch that makes it so, if one can."""

_once = LogOnce(logging.getLogger("windvane.client"))


async def patch(
    handle: Handle[R],
    old: R,
    new: R | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    subresource: str | None = None,
    dry_run: bool = False,
    strategic: bool = False,
) -> R:
    edited = type(new) is type(old)
    if strategic or (not edited and isinstance(new, Sequence)):
        handle.need("patch", subresource)  # only the server can work these out, so `update` will not do
    patcher = _Patcher(handle, old, subresource, _STRATEGIC if strategic else MERGE)
    if strategic and not isinstance(new, Mapping):
        raise Error(f"{patcher}: a strategic merge patch is a mapping, not a {type(new).__name__}")
    try:
        if edited:
            make: Any = patcher.scale if subresource == scaling.SCALE else patcher.edit
            answer = await make(new, dry_run)
        elif isinstance(new, list | tuple):
            answer = await patcher.operate(codec.to_json(new), dry_run)
        elif not isinstance(new, Mapping):
            raise Error(f"{patcher}: cannot compare {type(old).__name__} with {type(new).__name__}")
        elif _is_operation(new):  # as a merge patch, the server would drop it without a word
            raise Error(f"{patcher}: a JSON patch is a list of operations, even of one")
        else:
            note_unconditional_write()
            answer = await patcher.merge(codec.to_json(new), dry_run)
    except NotFound:
        if patcher.subresource == "status":
            await patcher.check_status_is_served()
        raise
    except ApiError as error:
        if strategic and error.code == 415:
            raise Error(f"{patcher}: only built-in kinds take a strategic merge patch: use a JSON patch") from None
        raise
    if answer is None:
        skipped(handle, "patch", patcher.key, patcher.subresource)
        return old
    if subresource == scaling.SCALE:
        return await scaling.scaled(handle, patcher.key, old, answer, dry_run)
    return handle.decode(answer)


class _Patcher(Generic[R]):
    """The requests of one call. Each method returns the server's answer, or None if there was nothing to send."""

    def __init__(self, handle: Handle[R], old: R, subresource: str | None, merging: str) -> None:
        self._merging = merging
        self._by_update = not handle.allowed("patch", subresource) and handle.allowed("update", subresource)
        if not self._by_update:
            handle.need("patch", subresource)
        self._handle = handle
        self._old = old
        self._inline_status = subresource == "status" and handle.scope.kind.status_subresource is False
        self.subresource = None if self._inline_status else subresource
        self.key: Key = handle.scope.key(old.key)

    def __str__(self) -> str:
        return f"patch {self._handle.resource} {self.key}"

    async def edit(self, new: R, dry_run: bool) -> bytes | None:
        old, version = self._old, self._old.metadata.resource_version
        stored, large = codec.to_json(old), codec.is_large((old, new))
        try:
            if large:
                draft, plan = await threads.computing(partial(self._draft, stored, new, True))
            else:
                draft, plan = self._draft(stored, new, True)
        except grafting.NeedsStored:
            stored = await self._stored()
            if version not in ("", version := stored["metadata"]["resourceVersion"]):
                raise Conflict(f"{self}: it has changed since it was read", code=409) from None
            large = large or codec.is_large(stored)
            draft, plan = await threads.walking(large, partial(self._draft, stored, new, False))
        if plan[1] == {}:
            return None
        if draft.given:
            answer = await enforcing.write(draft, partial(self._attempt, stored, version, large), dry_run)
        else:
            answer = await self._send_plan(stored, version, plan, dry_run)
        if not dry_run and version and f'"resourceVersion":"{version}"'.encode() in answer:
            self._warn_if_misdirected(diff.merge_patch(stored, plan[0]))
        return answer

    async def _attempt(self, stored: Json, version: str, large: bool, document: Json, dry_run: bool) -> bytes:
        plan = await threads.walking(large, partial(self._plan, stored, document))
        return await self._send_plan(stored, version, plan, dry_run)

    def _send_plan(self, stored: Json, version: str, plan: _Plan, dry_run: bool) -> Awaitable[bytes]:
        edited, change = plan
        if self._by_update:
            return self._send("PUT", edited, dry_run)
        if change is None:
            return self._send("PATCH", _replacing(stored, edited), dry_run, _JSON_PATCH)
        return self._send("PATCH", _at(change, version), dry_run, MERGE) if version else self.merge(change, dry_run)

    def _warn_if_misdirected(self, change: Json) -> None:
        """For a patch that changed nothing. It is no error: a caller may send one edit to both places in turn."""
        if self.subresource is None and "status" in change:
            advice = "a patch does not change the status: use set_status"
        elif self.subresource == "status" and "status" not in change:
            advice = "a patch of the status subresource changes nothing else"
        else:
            return
        _once.log(logging.WARNING, "%s had no effect, as %s", self, advice, topic=(self._handle.resource, advice))

    def _draft(self, stored: Json, new: R, unread: bool) -> tuple[Draft, _Plan]:
        """If `stored` is `unread`, it is what the old model shows. Raises `NeedsStored` where that will not do."""
        try:
            draft = grafting.graft(stored, self._old, new, unread=unread)
        except Error as error:
            raise Error(f"{self}: {error}") from None
        _, change = plan = self._plan(stored, draft.document)
        if unread and (change is None or (change and self._by_update)):
            raise grafting.NeedsStored
        return draft, plan

    def _plan(self, stored: Json, document: Json) -> _Plan:
        edited = self._writable(stored, document)
        return edited, None if self._writes_null(stored, edited) else diff.merge_patch(stored, edited)

    async def scale(self, new: R, dry_run: bool) -> bytes | None:
        count, kind = scaling.replicas(new), self._handle.scope.kind
        before, after = (scaling.with_replicas(kind, codec.to_json(each), count) for each in (self._old, new))
        if codec.convert(before, type(new)) != codec.convert(self._writable(before, after), type(new)):
            raise Error(f"{self}: the scale subresource changes the replicas and nothing else")
        if new == self._old:
            return None
        change, version = {"spec": {"replicas": count}}, self._old.metadata.resource_version
        return await self.merge(_at(change, version) if version else change, dry_run)

    async def merge(self, change: Json, dry_run: bool) -> bytes:
        """Makes a merge patch, at the version that it names or else at any, but never to a later object of the name."""
        if self._inline_status:
            named = {name: value for name, value in (change.get("metadata") or {}).items() if name == "resourceVersion"}
            change = {"metadata": named, **({"status": change["status"]} if "status" in change else {})}
        meta, pinned = self._old.metadata, bool((change.get("metadata") or {}).get("resourceVersion"))
        if not self._by_update and (pinned or not meta.uid):
            return await self._send("PATCH", change, dry_run, self._merging)
        if not self._by_update and (self.subresource is None or (self._handle.native and self.subresource == "status")):
            # The server refuses to change a uid.
            change = {**change, "metadata": {**(change.get("metadata") or {}), "uid": meta.uid}}
            try:
                return await self._send("PATCH", change, dry_run, self._merging)
            except ApiError as error:
                if error.code == 422 and _OTHER_UID in str(error):
                    raise self._replaced() from None
                raise
        # Other subresources may drop the patched metadata unchecked, and only the version tells two objects apart.
        version, attempts = "" if self._by_update else meta.resource_version, 0
        while True:
            stored = {} if version else await self._stored()
            guarded = change if pinned else _at(change, version or stored["metadata"]["resourceVersion"])
            try:
                if not self._by_update:
                    return await self._send("PATCH", guarded, dry_run, self._merging)
                if self.subresource == scaling.SCALE:
                    stored = scaling.scale_of(self._handle.scope.kind, stored)
                return await self._send("PUT", diff.merged(stored, guarded), dry_run)
            except Conflict:
                version, attempts = "", attempts + 1
                if pinned or attempts == _ATTEMPTS:
                    raise

    async def operate(self, operations: list[Any], dry_run: bool) -> bytes | None:
        """Makes a JSON patch at any version, but never to a later object of the name."""
        for number, each in enumerate(operations, 1):
            if not (isinstance(each, dict) and each.get("op") in _OPERATIONS and isinstance(each.get("path"), str)):
                raise Error(f"{self}: operation {number} needs a path, and an op of {', '.join(_OPERATIONS)}")
        if not operations:
            return None
        note_unconditional_write()
        uid = self._old.metadata.uid
        guard = [{"op": "test", "path": "/metadata/uid", "value": uid}] if uid else []
        try:
            return await self._send("PATCH", [*guard, *operations], dry_run, _JSON_PATCH)
        except ApiError as error:
            # An operation that cannot be made is refused with no cause, and not even its number.
            if error.code != 422 or error.causes or not _NO_REASON.search(str(error)):
                raise
            await self._stored()
            problem = f"{self}: a test of the JSON patch failed, or one of its paths does not exist"
            raise ApiError(problem, code=error.code, reason=error.reason) from None

    async def check_status_is_served(self) -> None:
        """The server answers a missing subresource as it does a missing object, which callers take for a deletion."""
        handle = self._handle
        if not handle.native and (await handle.whole(self.key))["metadata"]["uid"] == self._old.metadata.uid:
            raise Error(f"{self}: its CRD has no status subresource, so give its Kind status_subresource=False")

    async def _stored(self) -> Json:
        stored = await self._handle.whole(self.key)
        if self._old.metadata.uid not in ("", stored["metadata"].get("uid")):
            raise self._replaced()
        return stored

    def _replaced(self) -> Conflict:
        return Conflict(f"{self}: it was deleted, and another object has taken its name", code=409)

    def _writable(self, stored: Json, edited: Json) -> Json:
        """`edited`, less any change to what is not this write's to change."""
        if not self._inline_status:
            return edits.with_server_fields(edited, stored)
        rest = {name: value for name, value in stored.items() if name != "status"}
        return {**rest, "status": edited["status"]} if "status" in edited else rest

    def _writes_null(self, stored: Json, edited: Json) -> bool:
        """A merge patch takes a null for "remove", which is the same thing only in Kubernetes' own types."""
        if self._handle.native or b"null" not in codec.encode(edited):
            return False
        return diff.writes_null(stored, {**edited, "metadata": stored["metadata"]})

    def _send(self, method: str, body: object, dry_run: bool, media: str = "application/json") -> Awaitable[bytes]:
        handle, verb = self._handle, "update" if method == "PUT" else "patch"
        path = handle.scope.path(*self.key, self.subresource)
        return send(handle, verb, method, path, codec.encode(body), media, self.subresource, dry_run, None, self.key)


def _is_operation(change: Mapping[str, Any]) -> bool:
    pointer = str(change.get("path")).startswith("/")
    return pointer and change.get("op") in _OPERATIONS and change.keys() <= {"op", "path", "value", "from"}


def _at(change: Json, version: str) -> Json:
    return {**change, "metadata": {**(change.get("metadata") or {}), "resourceVersion": version}}


def _replacing(stored: Json, edited: Json) -> list[Json]:
    """A JSON patch of whole top-level fields. The metadata holds the version that they were read at."""
    metadata = diff.merged(stored["metadata"], diff.merge_patch(stored["metadata"], edited["metadata"]))
    changed = {name: value for name, value in edited.items() if name not in stored or value is not stored[name]}
    changed["metadata"] = metadata
    removals = [{"op": "remove", "path": diff.pointer("", name)} for name in stored if name not in edited]
    return removals + [{"op": "add", "path": diff.pointer("", name), "value": it} for name, it in changed.items()]
