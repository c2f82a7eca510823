"""What a model's annotations say about the value at each place in a document."""

import collections.abc
import importlib
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from enum import Enum
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec

from windvane._model.meta import Condition, Kind, OwnerReference, Resource, definer
from windvane._model.schema import Schema

LISTS = (tuple, list, collections.abc.Sequence)
SETS = (frozenset, set, collections.abc.Set)
MAPS = (dict, collections.abc.Mapping)


class Hint(NamedTuple):
    """An annotation, taken apart."""

    members: list[Any]
    """The alternatives, None aside."""
    notes: list[object]
    """What `Annotated` adds."""
    nullable: bool

    @property
    def record(self) -> Any:
        """The model among the alternatives, if there is exactly one."""
        found = [each for each in self.members if is_a(get_origin(each) or each, msgspec.Struct)]
        return found[0] if len(found) == 1 else None

    @property
    def schemas(self) -> list[Schema]:
        """The field's own rules and those of its model."""
        return [each for each in (*self.notes, getattr(self.record, "SCHEMA", None)) if isinstance(each, Schema)]

    @property
    def item(self) -> "Hint":
        """An element of this list."""
        for each in self.members:
            origin, arguments = get_origin(each), get_args(each)
            if origin in LISTS + SETS and arguments and (origin is not tuple or arguments[1:] == (...,)):
                return unwrap(arguments[0])
        return ANY

    def under(self, name: str) -> "Hint":
        """The field with this wire name, or any value of this map."""
        if (record := self.record) is not None:
            return field_hints(record).get(name, ANY)
        maps = (get_args(each) for each in self.members if get_origin(each) in MAPS)
        return next((unwrap(arguments[1]) for arguments in maps if arguments), ANY)


ANY = Hint([Any], [], False)


def is_a(hint: object, base: type | tuple[type, ...]) -> bool:
    return isinstance(hint, type) and issubclass(hint, base)


def unwrap(hint: Any) -> Hint:
    if get_origin(hint) is Annotated:
        members, notes, nullable = unwrap(hint.__origin__)
        return Hint(members, [*notes, *hint.__metadata__], nullable)
    if get_origin(hint) in (typing.Union, types.UnionType):
        parts = [unwrap(each) for each in get_args(hint)]
        return Hint(
            [member for part in parts for member in part.members],
            [note for part in parts for note in part.notes],
            any(part.nullable for part in parts),
        )
    if isinstance(hint, typing.NewType):
        return unwrap(hint.__supertype__)
    if type(hint).__name__ == "TypeAliasType":
        return unwrap(hint.__value__)
    if hint in (None, types.NoneType):
        return Hint([], [], True)
    return Hint([hint], [], get_origin(hint) is typing.Literal and None in get_args(hint))


@cache
def fields(record: Any) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(record)  # which evaluates the annotations at each call


@cache
def field_hints(record: Any) -> Mapping[str, Hint]:
    """By wire name."""
    return {each.encode_name: unwrap(each.type) for each in fields(record)}


@cache
def is_rigid(model: Any) -> bool:
    """Whether decoding it runs no code of its own, and only its maps of plain values can be edited in place."""
    seen, pending = set(), [model]
    while pending:
        if id(each := pending.pop()) in seen or _is_plain(each):
            continue
        seen.add(id(each))
        origin, inside = get_origin(each), [member for part in get_args(each) for member in unwrap(part).members]
        if is_a(each, msgspec.Struct) and each.__struct_config__.frozen and not hasattr(each, "__post_init__"):
            pending += [member for hint in field_hints(each).values() for member in hint.members]
        elif origin is tuple:
            pending += inside
        elif not (origin in MAPS and inside and all(map(_is_plain, inside))):
            return False
    return True


def _is_plain(member: Any) -> bool:
    return member is ... or get_origin(member) is typing.Literal or is_a(member, (str, bytes, int, float, date, Enum))


def is_built_in(model: Any) -> bool:
    return bool(model.__module__.startswith("windvane.kinds."))


@cache
def _built_in(kind: Kind) -> type[Resource] | None:
    if "." in kind.group and not kind.group.endswith(".k8s.io"):
        return None
    try:  # by name, so that a program loads only the groups that it uses
        module = importlib.import_module(f"windvane.kinds.{kind.group.partition('.')[0] or 'core'}_{kind.version}")
    except ModuleNotFoundError:
        return None
    model = getattr(module, kind.name, None)
    return model if getattr(model, "KIND", None) == kind else None


def whole(model: Any) -> Any:
    """The fullest model known of the same kind, which can say what a slim one does not."""
    if not (is_a(model, Resource) and hasattr(model, "KIND")):
        return model
    return _built_in(model.KIND) or definer(model)


def list_keys(model: type[Resource], path: Iterable[str]) -> Mapping[str, object]:
    """The fields that tell apart the items of the list at `path`, each with the server's default for it or None.

    `path` holds wire names and map keys, and no list positions. The result is empty for a list that has no keys.
    """
    places = [unwrap(each) for each in (model, whole(model))]
    for name in path:
        places = [_innermost(each).under(name) for each in places]
    keys = next((note.keys for each in places for note in each.schemas if note.keys), ())
    for each in places:
        keys = keys or (["type"] if is_a(each.item.record, Condition) else ())
        keys = keys or (["uid"] if is_a(each.item.record, OwnerReference) else ())
    return {key: _default(places[1].item, key) or _default(places[0].item, key) for key in keys}


@cache
def prefilled(model: Any) -> frozenset[tuple[str | None, ...]]:
    """The maps, sets and keyed lists that have entries by default, as paths of wire names. None is any key of a map."""

    def below(hint: Hint, path: tuple[str | None, ...], above: tuple[Any, ...]) -> Iterator[tuple[str | None, ...]]:
        if (record := (hint := _innermost(hint)).record) is None:
            if (value := hint.under("")) is not ANY and value not in above:
                yield from below(value, (*path, None), (*above, value))
        elif record not in above:
            for each in fields(record):
                inner = field_hints(record)[each.encode_name]
                if _has_default_entries(each, inner):
                    yield (*path, each.encode_name)
                yield from below(inner, (*path, each.encode_name), (*above, record))

    return frozenset(path for each in (model, whole(model)) for path in below(unwrap(each), (), ()))


def _has_default_entries(field: msgspec.structs.FieldInfo, hint: Hint) -> bool:
    merged = any(get_origin(each) in MAPS + SETS for each in hint.members)
    merged = merged or any(note.keys or note.unique for note in hint.schemas)
    return merged and any(each and each is not msgspec.NODEFAULT for each in (field.default, *_defaults(hint)))


def _defaults(hint: Hint) -> list[object]:
    return [note.default for note in hint.schemas]


def _innermost(hint: Hint) -> Hint:
    while (item := hint.item) is not ANY:
        hint = item
    return hint


def _default(item: Hint, key: str) -> object:
    given = _defaults(item.under(key))
    if item.record is not None:
        given += [each.default for each in fields(item.record) if each.encode_name == key]
    return next((each for each in given if each and isinstance(each, str | int)), None)
