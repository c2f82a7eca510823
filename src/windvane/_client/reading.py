"""Live reads."""

from windvane._base.errors import ApiError, NotFound, Undecodable
from windvane._client import watch
from windvane._client.handle import Handle
from windvane._client.scope import Scope, addressable
from windvane._model.meta import Key, R

_ATTEMPTS = 5


async def get(handle: Handle[R], key: Key | str) -> R | None:
    handle.need("get")
    key = handle.scope.key(key)
    if not addressable(key.name) or (handle.scope.kind.namespaced and not addressable(key.namespace)):
        return None
    path = handle.scope.path(*key)
    try:
        raw = await handle.cluster.transport.request("GET", path, accept=watch.accept(handle.metadata_only))
    except NotFound:
        return None
    if not (found := handle.decode(raw)).metadata.name:
        raise handle.garbled()
    return found


async def list_all(handle: Handle[R], scope: Scope, skip_invalid: bool = False) -> list[R]:
    handle.need("list")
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
    async for item in handle.items(scope):
        try:
            found.append(handle.decode(item))
        except (Undecodable, ApiError):  # the second, if even its metadata does not fit
            if not skip_invalid:
                raise
    return found
