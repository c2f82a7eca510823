"""The scale subresource, which takes and answers a Scale whatever the kind."""

from typing import Any

from windvane._base.errors import Error
from windvane._client.handle import Handle
from windvane._model import codec, diff
from windvane._model.drafts import Json
from windvane._model.meta import Key, Kind, R, Resource
from windvane._model.values import members

SCALE = "scale"


def _steps(kind: Kind) -> list[str]:
    return (kind.scale[0] if kind.scale else ".spec.replicas").split(".")[1:]


def replicas(obj: Resource) -> int:
    """The wanted replicas. They are always sent, since a Scale that lacks them means none, whatever the default."""
    value: Any = obj
    for step in _steps(obj.KIND):
        value = (members(value) or {}).get(step)
    if not isinstance(value, int):
        raise Error(f"the scale of {obj.KIND} {obj.key} needs a number at {'.'.join(_steps(obj.KIND))}")
    return value


def with_replicas(kind: Kind, document: Json, count: int) -> Json:
    change: Any = count
    for step in reversed(_steps(kind)):
        change = {step: change}
    merged: Json = diff.merged(document, change)
    return merged


def scale_of(kind: Kind, document: Json) -> Json:
    """The Scale of a whole object."""
    count: Any = document
    for step in _steps(kind):
        count = count.get(step, 0) if isinstance(count, dict) else 0
    metadata = {name: value for name, value in document["metadata"].items() if name in ("name", "namespace")}
    return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": {"replicas": count}}


async def scaled(handle: Handle[R], key: Key, obj: R, answer: bytes, dry_run: bool) -> R:
    """The object after the write. It is read again where the verbs allow, and otherwise made from `obj`."""
    scale = handle.document(answer, key)
    if handle.allowed("get") or handle.allowed("list"):
        document = await handle.whole(key)
    else:
        document, dry_run = diff.merged(codec.to_json(obj), {"metadata": scale["metadata"]}), True
    if dry_run:
        document = with_replicas(obj.KIND, document, scale.get("spec", {}).get("replicas", 0))
    return handle.decode(codec.encode(document))
