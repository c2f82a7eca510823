"""`Cache.ensure`: create, or patch what is there."""

from collections.abc import Callable

from windvane._base.errors import Conflict, NotFound
from windvane._client.api import Api, handle_of
from windvane._model import codec
from windvane._model.meta import R


async def ensure(cache: Api[R], wanted: R, merge: Callable[[R, R], R], dry_run: bool) -> R:
    stored = await cache.get(wanted.key)
    if stored is None:
        try:
            return await cache.create(wanted, dry_run=dry_run)
        except Conflict as taken:
            # It is too new for the cache, or it lacks the labels that the cache selects.
            handle = handle_of(cache)
            try:
                stored = handle.decode(codec.encode(await handle.whole(handle.scope.key(wanted.key))))
            except NotFound:
                raise taken from None
    return await cache.patch(stored, merge(stored, wanted), dry_run=dry_run)
