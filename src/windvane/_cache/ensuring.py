"""`Cache.ensure`: create, or patch what is there."""

from collections.abc import Callable

from windvane._base.errors import Conflict, NotFound
from windvane._client import creating, ownership
from windvane._client.api import Api, handle_of
from windvane._model import codec
from windvane._model.meta import R, Resource


async def ensure(cache: Api[R], wanted: R, merge: Callable[[R, R], R], owner: Resource | None, dry_run: bool) -> R:
    handle = handle_of(cache)
    stored = await cache.get(wanted.key)
    if stored is None:
        try:
            return await cache.create(wanted, owner=owner, dry_run=dry_run)
        except Conflict as taken:
            # It is too new for the cache, or it lacks the labels that the cache selects.
            try:
                stored = handle.decode(codec.encode(await handle.whole(handle.scope.key(wanted.key))))
            except NotFound:
                raise taken from None
    if owner is None:
        return await cache.patch(stored, merge(stored, wanted), dry_run=dry_run)
    creating.desired(handle, wanted, owner)  # refuses an owner that cannot be one
    return await ownership.patch(handle, stored, lambda each: merge(each, wanted), owner, dry_run)
