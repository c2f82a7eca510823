"""`create` and `apply`: writes that describe an object."""

import asyncio
import re

from windvane._base import threads
from windvane._base.errors import ApiError, Error, GatewayRefusal, Unreachable
from windvane._base.run import current_run
from windvane._client import enforcing, scaling
from windvane._client.handle import Handle, check_object
from windvane._client.scope import addressable
from windvane._client.sending import note_unconditional_write, send
from windvane._model import codec, edits, grafting
from windvane._model.drafts import Draft, Json
from windvane._model.meta import Key, R, Resource
from windvane._model.values import is_native

_APPLY = "application/apply-patch+yaml"
# Admission comes before storage. Only the words tell its 500 from etcd's, and missing them costs one more request.
_BY_ADMISSION = re.compile(r'failed calling webhook "|admission webhook "[^"]*" denied the request')


async def create(handle: Handle[R], obj: R, *, dry_run: bool = False) -> R:
    """`obj` is what `desired` gave."""
    path = handle.scope.path(obj.metadata.namespace)

    async def attempt(document: Json, dry_run: bool) -> bytes:
        return await send(handle, "create", "POST", path, codec.encode(document), dry_run=dry_run)

    draft = await _described(obj)
    try:
        return handle.decode(await enforcing.write(draft, attempt, dry_run))
    except (ApiError, asyncio.CancelledError) as error:
        if not dry_run and _may_have_landed(error):
            # A second attempt that trusted the cache would make a second object.
            key = Key(obj.key.namespace, obj.key.name if addressable(obj.key.name) else "")
            for observer in handle.observers:
                observer.expect_change(key, certain=False)
        raise


async def apply(handle: Handle[R], obj: R, subresource: str | None, manager: str, dry_run: bool) -> R:
    """A version or a uid in `obj` is sent, and is a precondition."""
    kind, version = handle.scope.kind, obj.metadata.resource_version
    if subresource == "status" and kind.status_subresource is False:
        raise Error(f"{kind} has no status subresource: apply the status with the rest, or use set_status")
    path = handle.scope.path(*obj.key, subresource)
    query = {"fieldManager": manager, "force": "true"}

    async def attempt(document: Json, dry_run: bool) -> bytes:
        nonlocal version
        if version:
            document = {**document, "metadata": {**document["metadata"], "resourceVersion": version}}
        body = edits.apply_body(document)
        answer = await send(handle, "apply", "PATCH", path, body, _APPLY, subresource, dry_run, query)
        if version and not dry_run:  # a further attempt follows on from this one
            version = handle.answer(answer, Resource).metadata.resource_version
        return answer

    draft = await _described(obj)
    note_unconditional_write()
    if subresource == scaling.SCALE:
        scale = scaling.scale_of(kind, scaling.with_replicas(kind, draft.document, scaling.replicas(obj)))
        return await scaling.scaled(handle, obj.key, obj, await attempt(scale, dry_run), dry_run)
    write = enforcing.write if is_native(kind) else enforcing.write_emptying
    return handle.decode(await write(draft, attempt, dry_run, merges=True))


def desired(handle: Handle[R], obj: R, owner: Resource | None) -> R:
    if not isinstance(obj, Resource) or obj.KIND.name != handle.scope.kind.name:
        raise Error(f"a handle on {handle.scope} cannot write a {type(obj).__name__}")
    if owner is not None:
        check_object("owner=", owner)
    key = handle.scope.key(obj.key)
    if handle.scope.kind.namespaced and not key.namespace:
        raise Error(f"{handle.scope.kind.name} {key.name or obj.metadata.generate_name} needs a namespace")
    return edits.desired(obj, key.namespace, owner)


def applier(handle: Handle[R]) -> str:
    run = current_run.get()
    return handle.cluster.field_manager if run is None else f"{handle.cluster.field_manager}/{run.controller}"


async def _described(obj: Resource) -> Draft:
    return await threads.computing(lambda: grafting.describe(obj)) if codec.is_large(obj) else grafting.describe(obj)


def _may_have_landed(error: ApiError | asyncio.CancelledError) -> bool:
    if isinstance(error, Unreachable):
        return error.sent
    if isinstance(error, GatewayRefusal):
        return False
    return not isinstance(error, ApiError) or not (0 < error.code < 500 or _BY_ADMISSION.search(str(error)))
