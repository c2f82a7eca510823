"""`delete`."""

import math
from typing import Literal, get_args

from windvane._base.errors import Conflict, Error, NotFound
from windvane._client.handle import Handle
from windvane._client.sending import send
from windvane._model import codec
from windvane._model.meta import Key, R, Resource

Propagation = Literal["Background", "Foreground", "Orphan"]


async def delete(
    handle: Handle[R],
    target: Resource | Key | str,
    if_unchanged: bool,
    propagation: Propagation = "Background",
    grace: float | None = None,
    dry_run: bool = False,
) -> bool:
    handle.need("delete")
    # kubectl spells these in lower case, and the API in capitals.
    if (policy := str(propagation).capitalize()) not in get_args(Propagation):
        raise Error(f'propagation is "Background", "Foreground" or "Orphan", not {propagation!r}')
    options: dict[str, object] = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": policy}
    uid, version = (target.metadata.uid, target.metadata.resource_version) if isinstance(target, Resource) else ("", "")
    if if_unchanged and not (uid and version):
        raise Error("if_unchanged needs an object that was read from the server")
    key = handle.scope.key(target.key if isinstance(target, Resource) else target)
    if uid:
        options["preconditions"] = {"uid": uid, "resourceVersion": version} if if_unchanged else {"uid": uid}
    if grace is not None:
        options["gracePeriodSeconds"] = _whole_seconds(grace)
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


def _whole_seconds(grace: float) -> int:
    """Only 0 itself may become 0, which is no short wait but a forced deletion. The server takes a negative as 1."""
    if not math.isfinite(grace):
        raise Error(f"grace is a number of seconds, not {grace!r}")
    return 1 if grace < 0 else math.ceil(grace)
