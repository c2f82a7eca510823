"""`create` and `apply`: writes that describe an object."""

from __future__ import annotations  # or those of the inner functions would be evaluated at each write

import asyncio
from collections.abc import Awaitable
from typing import Any

from windvane._base import threads
from windvane._base.errors import ApiError, Error
from windvane._base.run import current_run
from windvane._client import emptying, enforcing, scaling
from windvane._client.handle import Handle, check_object
from windvane._client.scope import addressable
from windvane._client.sending import may_have_landed, note_unconditional_write, send
from windvane._model import codec, edits, grafting
from windvane._model.drafts import Draft, Json
from windvane._model.meta import Key, R, Resource

# No object has this version, and the server ignores the version of an apply that creates: so that one can only create.
ONLY_CREATE = "1"
_JSON_PATCH = "application/json-patch+json"
_APPLY = "application/apply-patch+yaml"


async def create(handle: Handle[R], obj: R, *, dry_run: bool = False) -> R:
    """`obj` is what `desired` gave."""
    path = handle.scope.path(obj.metadata.namespace)

    def attempt(document: Json, dry_run: bool) -> Awaitable[bytes]:
        return send(handle, "create", "POST", path, codec.encode(document), dry_run=dry_run)

    draft = await _described(obj) if codec.is_large(obj) else grafting.describe(obj)
    try:
        return handle.decode(await enforcing.write(draft, attempt, dry_run))
    except (ApiError, asyncio.CancelledError) as error:
        if not dry_run and may_have_landed(error):
            # A second attempt that trusted the cache would make a second object.
            key = Key(obj.key.namespace, obj.key.name if addressable(obj.key.name) else "")
            for observer in handle.observers:
                observer.expect_change(key, certain=False)
        raise


async def apply(
    handle: Handle[R], obj: R, subresource: str | None, manager: str, dry_run: bool, version: str = ""
) -> R:
    """A `version`, or a uid in `obj`, is sent as a precondition."""
    kind = handle.scope.kind
    if subresource == "status" and kind.status_subresource is False:
        raise Error(f"{kind} has no status subresource: apply the status with the rest, or use set_status")
    target = _Target(handle, obj.key, subresource, manager, version)
    draft = await _described(obj) if codec.is_large(obj) else grafting.describe(obj)
    note_unconditional_write()
    if subresource == scaling.SCALE:
        scale = scaling.scale_of(kind, scaling.with_replicas(kind, draft.document, scaling.replicas(obj)))
        return await scaling.scaled(handle, obj.key, obj, await target.apply(scale, dry_run), dry_run)
    if handle.native or version == ONLY_CREATE:
        return handle.decode(await enforcing.write(draft, target.apply, dry_run, merges=True))
    return handle.decode(await emptying.apply(draft, type(obj), target, dry_run))


class _Target:
    """The requests of one apply. If it has a version to name, each follows on from the last that was stored."""

    def __init__(self, handle: Handle[Any], key: Key, subresource: str | None, manager: str, version: str) -> None:
        self._handle, self._key, self.subresource, self.manager = handle, key, subresource, manager
        self._path, self.version, self._landed = handle.scope.path(*key, subresource), version, b""

    def apply(self, document: Json, dry_run: bool, manager: str = "") -> Awaitable[bytes]:
        if self._landed:
            self.version, self._landed = self._handle.answer(self._landed, Resource).metadata.resource_version, b""
        if self.version:
            document = {**document, "metadata": {**document["metadata"], "resourceVersion": self.version}}
        query = {"fieldManager": manager or self.manager, "force": "true"}
        return self._send(edits.apply_body(document), _APPLY, dry_run, query)

    def patch(self, operations: list[Json], dry_run: bool, manager: str = "") -> Awaitable[bytes]:
        return self._send(codec.encode(operations), _JSON_PATCH, dry_run, {"fieldManager": manager or self.manager})

    async def _send(self, body: bytes, media: str, dry_run: bool, query: dict[str, str]) -> bytes:
        handle, key = self._handle, self._key
        answer = await send(handle, "apply", "PATCH", self._path, body, media, self.subresource, dry_run, query, key)
        if self.version and not dry_run:
            self._landed = answer
        return answer


def desired(handle: Handle[R], obj: R, owner: Resource | None) -> R:
    if not isinstance(obj, Resource) or obj.KIND.name != handle.scope.kind.name:
        raise Error(f"a handle on {handle.scope} cannot write a {type(obj).__name__}")
    if owner is not None and not isinstance(owner, Resource):
        check_object("owner=", owner)
    key = handle.scope.key(obj.key)
    if not key[0] and handle.scope.kind.namespaced:
        raise Error(f"{handle.scope.kind.name} {key.name or obj.metadata.generate_name} needs a namespace")
    return edits.desired(obj, key[0], owner)


def applier(handle: Handle[R]) -> str:
    run = current_run.get()
    return handle.cluster.field_manager if run is None else f"{handle.cluster.field_manager}/{run.controller}"


async def _described(obj: Resource) -> Draft:
    return await threads.computing(lambda: grafting.describe(obj))
