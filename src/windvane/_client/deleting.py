"""`delete`."""

from windvane._base.errors import Conflict, NotFound
from windvane._client.handle import Handle
from windvane._client.sending import send
from windvane._model import codec
from windvane._model.meta import Key, R, Resource


async def delete(
    handle: Handle[R], target: R | Key | str, *, grace: float | None = None, dry_run: bool = False
) -> bool:
    handle.need("delete")
    options: dict[str, object] = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
    uid = target.metadata.uid if isinstance(target, Resource) else ""
    key = handle.scope.key(target.key if isinstance(target, Resource) else target)
    if uid:
        options["preconditions"] = {"uid": uid}
    if grace is not None:
        options["gracePeriodSeconds"] = int(grace)
    if dry_run:
        options["dryRun"] = ["All"]  # with a body, the server does not read the query
    path = handle.scope.path(*key)
    try:
        await send(handle, "delete", "DELETE", path, codec.encode(options), dry_run=dry_run, query={}, key=key)
    except (NotFound, Conflict) as error:
        if isinstance(error, Conflict) and not (uid and "UID in" in str(error)):
            raise
        if uid:
            for observer in handle.observers:
                observer.expect_removal(key, uid)
        return False
    return True
