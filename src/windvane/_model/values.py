"""A model's values as the wire names them, and comparisons that ignore how they happen to be encoded."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any

import msgspec

from windvane._model.meta import Kind

ABSENT: Any = msgspec.NODEFAULT
"""No value at all, where None is JSON's null."""
SCALARS = frozenset((str, int, float, bool, type(None)))
LISTS = (tuple, list)

# A custom resource's group must have a dot, and may well end in k8s.io.
_NATIVE_GROUPS = frozenset(
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling"),
        "storage",
    )
)


def is_native(kind: Kind) -> bool:
    """Whether the server holds the kind in Go types, where a null or an empty list is the same as none."""
    return "." not in kind.group or kind.group in _NATIVE_GROUPS


class Field(msgspec.Struct, frozen=True):
    name: str
    wire: str
    default: object
    factory: Callable[[], object] | None
    empty: object  # the factory, if it makes an empty collection


@cache
def fields_of(model: Any) -> tuple[Field, ...]:
    found = []
    for each in msgspec.structs.fields(model):
        made = None if each.default_factory is ABSENT else each.default_factory
        found.append(Field(each.name, each.encode_name, each.default, made, made in (dict, list, set) and made))
    return tuple(found)


def is_record(value: object) -> bool:
    return isinstance(value, msgspec.Struct) and not value.__struct_config__.array_like


def members(value: Any) -> Mapping[Any, Any] | None:
    """What a JSON object is written from, defaults included. None for any other value."""
    if is_record(value):
        return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    return value if isinstance(value, Mapping) else None


def signature(value: Any) -> Hashable:
    """Equal for equal values. Unlike `==` it keeps True apart from 1, and takes a list for a tuple."""
    if isinstance(value, bool):
        return (bool, value)
    if type(value) in SCALARS:
        return value  # type: ignore[no-any-return]
    if isinstance(value, LISTS):
        return (list, *map(signature, value))
    if (inside := members(value)) is not None:
        optional = is_record(value)
        return frozenset((name, signature(item)) for name, item in inside.items() if item is not None or not optional)
    if isinstance(value, set | frozenset):
        return (set, frozenset(map(signature, value)))
    return value if type(value).__hash__ is not None else repr(value)


def alike(one: Any, other: Any) -> bool:
    """Whether their signatures are equal. It stops at the first difference, and skips the parts that they share."""
    if one is other:
        return True
    if isinstance(one, LISTS) and isinstance(other, LISTS):
        return len(one) == len(other) and all(map(alike, one, other))
    if type(one) is type(other) and is_record(one):
        return all(map(alike, msgspec.structs.astuple(one), msgspec.structs.astuple(other)))
    return signature(one) == signature(other)
