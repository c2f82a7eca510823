"""Sends one write, and tells the caches and the running reconcile of it."""

import re
from collections.abc import Mapping
from typing import Any

from windvane._base.errors import ApiError, GatewayRefusal, Unreachable
from windvane._base.run import current_fence, current_run
from windvane._client.cluster import Write
from windvane._client.handle import Answer, Handle
from windvane._client.status import Status
from windvane._model import codec
from windvane._model.base import Model
from windvane._model.meta import Key, R, as_key

# Admission comes before storage. Only the words tell its 500 from etcd's, and missing them costs one more request.
_BY_ADMISSION = re.compile(r'failed calling webhook "|admission webhook "[^"]*" denied the request')


async def send(
    handle: Handle[R],
    verb: str,
    method: str,
    path: str,
    body: bytes,
    content_type: str = "application/json",
    subresource: str | None = None,
    dry_run: bool = False,
    query: Mapping[str, str] | None = None,
    key: Key | None = None,
) -> bytes:
    if query is None:
        query = {"fieldManager": handle.field_manager}
    if dry_run:
        query = {**query, "dryRun": "All"}
    try:
        raw = await handle.cluster.transport.request(
            method, path, query=query, body=body, content_type=content_type, fence=current_fence.get()
        )
        answer = handle.answer(raw, Answer)
    except BaseException as error:
        if key is not None and not dry_run and may_have_landed(error):
            for memory in handle.cluster.memories(handle.scope.kind):
                memory.forget(key)
        raise
    if dry_run:
        return raw
    meta, removed = answer.metadata, None
    key = key or as_key((meta.namespace, meta.name))
    if verb == "delete" and answer.kind == "Status":
        removed = (details.uid or "") if (details := handle.answer(raw, Status).details) else ""
    elif (verb == "delete" or meta.deletion_timestamp) and not (meta.finalizers or meta.deletion_grace_period_seconds):
        removed = meta.uid  # if the write removed the object, the response bears a version that no event will
    for observer in handle.observers:
        if removed is not None:
            observer.expect_removal(key, removed)
        elif meta.resource_version:
            observer.expect_version(key, meta, answer.kind == handle.scope.kind.name)
    resource = handle.resource if subresource is None else f"{handle.resource}/{subresource}"
    if (run := current_run.get()) is not None:
        run.wrote(verb, resource, key, (meta.resource_version, removed or ""), body)
    for listener in handle.cluster.write_listeners:
        listener(Write(verb, resource, key))
    return raw


def may_have_landed(error: BaseException) -> bool:
    if isinstance(error, Unreachable):
        return error.sent
    if isinstance(error, GatewayRefusal):
        return False
    return not isinstance(error, ApiError) or not (0 < error.code < 500 or _BY_ADMISSION.search(str(error)))


def skipped(handle: Handle[R], verb: str, key: Key, subresource: str | None) -> None:
    if (run := current_run.get()) is not None:
        run.skipped(verb, f"{handle.resource}/{subresource}" if subresource else handle.resource, key)


async def post(handle: Handle[R], key: Key | str, subresource: str, body: Model | Mapping[str, Any]) -> dict[str, Any]:
    handle.need("create", subresource)
    path = handle.scope.path(*handle.scope.key(key), subresource)
    raw = await handle.cluster.transport.request(
        "POST", path, body=codec.encode(codec.to_json(body)), fence=current_fence.get()
    )
    handle.answer(raw, Answer)
    if subresource in ("eviction", "binding"):  # they change the object, and the answer does not say how
        for observer in handle.observers:
            observer.expect_change(handle.scope.key(key))
    return handle.document(raw, key)


def note_unconditional_write() -> None:
    if (run := current_run.get()) is not None:
        run.writes_unconditionally()
