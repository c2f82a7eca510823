"""Live reads."""

from windvane._base.errors import ApiError, NotFound, Undecodable
from windvane._client import watch
from windvane._client.handle import Handle
from windvane._client.scope import Scope, addressable
from windvane._model import selectors
from windvane._model.base import Model
from windvane._model.meta import Key, R

_ATTEMPTS = 5


class _Served(Model):
    name: str = ""


class _Discovery(Model):
    group_version: str
    resources: tuple[_Served, ...] = ()


async def get(handle: Handle[R], key: Key | str) -> R | None:
    handle.need("get")
    key = handle.scope.key(key)
    if not addressable(key.name) or (handle.scope.kind.namespaced and not addressable(key.namespace)):
        return None
    try:
        raw = await handle.cluster.transport.request(
            "GET", handle.scope.path(*key), accept=watch.accept(handle.metadata_only)
        )
    except NotFound:
        return None
    if not (found := handle.decode(raw)).metadata.name:
        raise handle.garbled()
    return found


async def list_all(
    handle: Handle[R],
    *,
    namespace: str | None = None,
    labels: selectors.Labels | None = None,
    fields: selectors.Fields | None = None,
    skip_invalid: bool = False,
) -> list[R]:
    handle.need("list")
    scope = handle.scope.narrowed(namespace, selectors.parse_labels(labels), selectors.parse_fields(fields))
    attempts = 0
    while True:
        try:
            return await _list(handle, scope, skip_invalid)
        except ApiError as error:
            attempts += 1
            if error.code != 410 or attempts == _ATTEMPTS:
                raise


async def _list(handle: Handle[R], scope: Scope, skip_invalid: bool) -> list[R]:
    found = []
    transport = handle.cluster.transport
    async for page in watch.pages(transport, scope, size=handle.page_size, metadata_only=handle.metadata_only):
        for item in page.items or ():
            try:
                found.append(handle.decode(item))
            except (Undecodable, ApiError):  # the second, if even its metadata does not fit
                if not skip_invalid:
                    raise
    return found


async def served(handle: Handle[R]) -> bool:
    try:
        raw = await handle.cluster.transport.request("GET", handle.scope.base)
    except NotFound:
        return False
    return any(each.name == handle.scope.kind.plural for each in handle.answer(raw, _Discovery).resources)
