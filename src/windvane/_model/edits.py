"""The bodies of writes, worked out from models."""

import typing
from functools import cache
from typing import Any

import msgspec

from windvane._base.errors import Error
from windvane._model import codec
from windvane._model.base import replace
from windvane._model.meta import Kind, Meta, R, Resource

_SERVER_OWNED = (
    "resourceVersion",
    "name",
    "namespace",
    "uid",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)


@cache
def _opening(kind: Kind) -> bytes:
    return codec.encode({"apiVersion": kind.api_version, "kind": kind.name})[:-1] + b","


def body(obj: Resource) -> bytes:
    """The whole object, with `apiVersion` and `kind`."""
    return _opening(obj.KIND) + codec.encode(obj)[1:]


def desired(obj: R, namespace: str, owner: Resource | None) -> R:
    """`obj` as it is created or applied: in its namespace, owned, and with nothing that the server assigns."""
    meta = obj.metadata
    owners = meta.owner_references
    if owner is not None:
        if not owner.metadata.uid:
            raise Error(f"the owner {owner.key} has no uid: pass the object as it was read from the cluster")
        if owner.metadata.namespace not in ("", namespace):
            raise Error(
                f"{owner.key} cannot own {obj.KIND.name} {meta.name or meta.generate_name} outside its namespace: "
                "the garbage collector would delete the dependant"
            )
        owners = (*(each for each in owners if each.uid != owner.metadata.uid), owner.as_owner())
    fresh = Meta(
        name=meta.name,
        namespace=namespace,
        generate_name=meta.generate_name,
        labels=meta.labels,
        annotations=meta.annotations,
        owner_references=owners,
        finalizers=meta.finalizers,
    )
    return replace(obj, metadata=fresh)


def views(old: Resource, new: Resource) -> tuple[dict[str, Any], dict[str, Any]]:
    """Both objects as JSON that is fit to be compared, less the top-level fields that `replace` left alone."""
    before, after = codec.loads(codec.encode(old)), codec.loads(codec.encode(new))
    for field, name in zip(old.__struct_fields__, old.__struct_encode_fields__, strict=True):
        if getattr(old, field) is getattr(new, field):
            before.pop(name, None)
            after.pop(name, None)
    if "metadata" not in before:
        return before, after
    for name in _SERVER_OWNED:
        before["metadata"].pop(name, None)
        after["metadata"].pop(name, None)
    for name in ("labels", "annotations"):
        # Remove entries one by one: dropping the map would take with it those that were trimmed from `old`.
        if name in before["metadata"]:
            after["metadata"].setdefault(name, {})
    return before, after


def with_status(obj: R, status: object) -> R:
    model = type(obj)
    allowed = status_types(model)
    if not allowed:
        raise Error(f"{model.__name__} declares no `status` field")
    if not isinstance(status, allowed):
        raise Error(f"the status of {model.__name__} is a {allowed[0].__name__}, not a {type(status).__name__}")
    return replace(obj, status=status)


@cache
def status_types(model: type[Resource]) -> tuple[type, ...]:
    """The classes that the model's `status` may be, None aside."""

    def classes(hint: Any) -> tuple[type, ...]:
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin is typing.Annotated:
            return classes(arguments[0])
        if type(None) in arguments:
            return tuple(found for each in arguments if each is not type(None) for found in classes(each))
        return (object if hint is Any else origin or hint,)

    return next((classes(each.type) for each in msgspec.structs.fields(model) if each.name == "status"), ())
