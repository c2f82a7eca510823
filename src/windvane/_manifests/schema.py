"""A model as a structural OpenAPI schema: no references, no unions, and a type on every node."""

import enum
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import msgspec

from windvane._base.errors import Error
from windvane._manifests import docstrings
from windvane._model.codec import to_json
from windvane._model.diff import same
from windvane._model.drafts import Json
from windvane._model.hints import LISTS, MAPS, SETS, is_a, is_built_in, unwrap
from windvane._model.meta import Condition, MicroTime, Resource
from windvane._model.quantity import QUANTITY
from windvane._model.schema import Schema

PRESERVE = "x-kubernetes-preserve-unknown-fields"
_LIST_TYPE = "x-kubernetes-list-type"
_LIST_KEYS = "x-kubernetes-list-map-keys"
_SCALARS: dict[object, Json] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int64"},
    float: {"type": "number"},
    bytes: {"type": "string", "format": "byte"},
    datetime: {"type": "string", "format": "date-time"},
    MicroTime: {"type": "string", "format": "date-time"},
    date: {"type": "string", "format": "date"},
    UUID: {"type": "string", "format": "uuid"},
    Any: {PRESERVE: True},
    object: {PRESERVE: True},
}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
_ZEROS: tuple[object, ...] = (None, "", 0, [], {})


def schema_of(model: type[Resource]) -> Json:
    """Raises `Error`, naming the field, for whatever a CRD cannot express."""
    schema = _schema(model, model.__name__, ())
    schema["properties"]["metadata"] = {"type": "object"}  # the server owns it, and refuses to be told more
    return schema


def _schema(hint: Any, path: str, within: tuple[Any, ...]) -> Json:
    members, notes, _ = unwrap(hint)
    if len(members) == 1 and QUANTITY not in notes:
        schema = _single(members[0], path, within)
    elif set(members) == {int, str} or QUANTITY in notes:
        schema = {"anyOf": [{"type": "integer"}, {"type": "string"}], "x-kubernetes-int-or-string": True}
    elif set(members) == {int, float}:
        schema = {"type": "number"}
    elif members and all(get_origin(each) is Literal for each in members):
        schema = _enum([value for each in members for value in get_args(each)], path)
    else:
        raise Error(f"{path}: the only unions a CRD can express are `X | None` and `int | str`; use optional fields")
    if within and is_built_in(within[-1]):
        return schema  # Kubernetes lets a built-in list repeat a key, and a CRD that named the keys would not
    for note in notes:
        if isinstance(note, Schema):
            _constrain(schema, note, path)
        elif isinstance(note, msgspec.Meta):
            _constrain(schema, _from_msgspec(note), path)
    if _LIST_KEYS in schema:
        _demand_keys(schema, path)
    return schema


def _single(hint: Any, path: str, within: tuple[Any, ...]) -> Json:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in _SCALARS:
        return dict(_SCALARS[origin])
    if origin is Literal:
        return _enum(arguments, path)
    if is_a(origin, enum.Enum):
        return _enum([each.value for each in origin], path)
    if is_a(origin, msgspec.Struct):
        return _record(hint, path, within)
    if origin in MAPS:
        key, value = arguments or (str, Any)
        if _schema(key, path, within).get("type") != "string":
            raise Error(f"{path}: the keys of a map must be strings")
        values = _element(value, f"{path}[*]", within)
        return {"type": "object", **(values if values == {PRESERVE: True} else {"additionalProperties": values})}
    if origin in LISTS + SETS and (origin is not tuple or arguments[1:] == (...,) or not arguments):
        item = arguments[0] if arguments else Any
        schema: Json = {"type": "array", "items": _element(item, f"{path}[*]", within)}
        if origin in SETS:
            schema[_LIST_TYPE] = "set"
        elif is_a(item, Condition):
            schema |= {_LIST_TYPE: "map", _LIST_KEYS: ["type"]}
        return schema
    name = hint.__name__ if isinstance(hint, type) else hint
    raise Error(f"{path}: a CRD cannot express {name}; use a scalar, a Model, `tuple[X, ...]` or `Mapping[str, X]`")


def _element(hint: Any, path: str, within: tuple[Any, ...]) -> Json:
    schema = _schema(hint, path, within)
    if unwrap(hint).nullable:
        _allow_null(schema)
    return schema


def _allow_null(schema: Json) -> None:
    schema["nullable"] = True
    if "enum" in schema:
        # The server finds no null among the choices, even if one is listed. It does not try `allOf` on a null.
        schema["allOf"] = [*schema.get("allOf", ()), {"enum": schema.pop("enum")}]


def _enum(values: Sequence[Any], path: str) -> Json:
    values = [each.value if isinstance(each, enum.Enum) else each for each in values if each is not None]
    kinds = {type(each) for each in values}
    if kinds not in ({str}, {int}):
        raise Error(f"{path}: the choices must be all strings or all integers")
    return {**_SCALARS[kinds.pop()], "enum": values}


def _record(hint: Any, path: str, within: tuple[Any, ...]) -> Json:
    model = get_origin(hint) or hint
    if hint in within:
        raise Error(f"{path}: a CRD cannot be recursive, and {model.__name__} holds itself; use `Any` here")
    try:
        fields = msgspec.structs.fields(hint)
    except NameError as error:
        raise Error(f"{path}: cannot resolve the annotations of {model.__name__}: {error}") from None
    texts = docstrings.of_fields(model)
    properties: Json = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}} if is_a(model, Resource) else {}
    required = []
    for field in fields:
        where = f"{path}.{field.encode_name}"
        _, annotations, nullable = unwrap(field.type)
        notes = [each for each in annotations if isinstance(each, Schema)]
        value = properties[field.encode_name] = _schema(field.type, where, (*within, hint))
        if field.name in texts and not any(note.description for note in notes):
            value["description"] = texts[field.name]
        if field.required or any(note.required for note in notes):
            required.append(field.encode_name)
        if nullable and field.default is not None:
            _allow_null(value)  # None is written out; pruned, it would read back as something else
        _default(value, field, where)
    if is_a(model, Condition):
        properties["status"].setdefault("enum", ["True", "False", "Unknown"])
    schema: Json = {"description": text} if (text := docstrings.of_class(model)) else {}
    schema |= {"type": "object", "properties": properties, **({"required": required} if required else {})}
    if isinstance(note := getattr(model, "SCHEMA", None), Schema):
        _constrain(schema, note, path)
    return schema


def _default(schema: Json, field: msgspec.structs.FieldInfo, path: str) -> None:
    """A field at its default is left out of a write, so the server has to fill in that same value."""
    if is_a(field.default_factory, msgspec.Struct) or field.default_factory in (dict, list, set):
        own = to_json(field.default_factory())
    elif field.default is msgspec.NODEFAULT or field.default is msgspec.UNSET:
        return
    else:
        own = to_json(field.default)
    if "default" in schema:
        if own is not None and not same(own, schema["default"]):
            raise Error(f"{path}: Schema(default=...) differs from the field's default; make that None or the same")
    # Absent already means zero to every client. An empty object counts only if it brings defaults of its own.
    elif own not in _ZEROS or (own == {} and any("default" in each for each in schema.get("properties", {}).values())):
        schema["default"] = own


def _from_msgspec(meta: msgspec.Meta) -> Schema:
    extra = {
        "exclusiveMinimum": meta.gt is not None or None,
        "exclusiveMaximum": meta.lt is not None or None,
        "multipleOf": meta.multiple_of,
    }
    return Schema(
        description=meta.description,
        minimum=meta.ge if meta.gt is None else meta.gt,
        maximum=meta.le if meta.lt is None else meta.lt,
        min_length=meta.min_length,
        max_length=meta.max_length,
        pattern=meta.pattern,
        extra={key: value for key, value in extra.items() if value is not None} | (meta.extra_json_schema or {}),
    )


def _constrain(schema: Json, note: Schema, path: str) -> None:
    def suits(option: str, *allowed: str) -> bool:
        value = getattr(note, option)
        if value is None or value is False or value in ((), []):
            return False
        if type_ not in allowed:
            raise Error(f"{path}: Schema({option}=...) does not apply to a value of type {type_}")
        return True

    type_ = schema.get("type", "int-or-string" if "anyOf" in schema else "any")
    if note.description:
        schema["description"] = note.description
    for option in ("minimum", "maximum"):
        if suits(option, "integer", "number", "int-or-string"):
            schema[option] = getattr(note, option)
    for option in ("min_length", "max_length"):
        if suits(option, *_LENGTHS, "int-or-string"):
            schema[option[:3] + _LENGTHS.get(type_, "Length")] = getattr(note, option)
    if suits("pattern", "string", "int-or-string"):
        schema["pattern"] = note.pattern
    if suits("format", "string", "integer", "number"):
        schema["format"] = note.format
    if suits("enum", "string", "integer", "int-or-string"):
        schema["enum"] = _texts(note.enum, path, "enum")
    if suits("keys", "array"):
        schema |= {_LIST_TYPE: "map", _LIST_KEYS: _texts(note.keys, path, "keys")}
    if suits("unique", "array"):
        schema[_LIST_TYPE] = "set"
    if suits("atomic", "array", "object"):
        schema.pop(_LIST_KEYS, None)
        schema[_LIST_TYPE if type_ == "array" else "x-kubernetes-map-type"] = "atomic"
    if suits("preserve_unknown", "object", "any"):
        schema[PRESERVE] = True
    if suits("embedded", "object", "any"):
        schema |= {"type": "object", "x-kubernetes-embedded-resource": True}
        if "metadata" in schema.get("properties", {}):
            schema["properties"]["metadata"] = {"type": "object"}
    if note.default is not None:
        schema["default"] = to_json(note.default)
    for rule, message in note.rules.items():
        schema.setdefault("x-kubernetes-validations", []).append({"rule": rule, "message": message})
    schema |= to_json(note.extra)


def _texts(values: Sequence[object], path: str, option: str) -> list[object]:
    if isinstance(values, str):
        raise Error(f"{path}: Schema({option}=...) takes a list, not one string")
    return list(values)


def _demand_keys(schema: Json, path: str) -> None:
    """The server accepts a list key only if every item has it: it must be required, or have a default."""
    items = schema["items"]
    for key in schema[_LIST_KEYS]:
        if key not in items.get("properties", {}):
            raise Error(f"{path}: the list key {key!r} is not the wire name of a field of its items")
        if "default" not in items["properties"][key] and key not in items.get("required", ()):
            items.setdefault("required", []).append(key)
