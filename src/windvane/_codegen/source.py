"""Schemas as annotations, and classes as source text. What differs between built-in kinds and CRDs is left out."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from windvane._codegen.names import default_wire_name, field_name
from windvane._model.meta import Kind

OpenApi = Mapping[str, Any]

_WIDTH = 120
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_STRING_FORMATS = {"byte": "bytes", "date-time": "datetime"}
_STANDARD_IMPORTS = {"collections.abc": ["Mapping"], "datetime": ["datetime"], "typing": ["Annotated", "Any"]}


@dataclass(frozen=True)
class Field:
    wire: str
    annotation: str
    default: str | None = None
    factory: str | None = None
    keys: tuple[str, ...] = ()
    """The list keys, if the field is a list."""
    filled_in: str | int | None = None
    """The server's default, if the field is a list key."""


@dataclass(frozen=True)
class Class:
    name: str
    fields: tuple[Field, ...]
    kind: Kind | None = None


def annotation(schema: OpenApi, named: Callable[[OpenApi], str | None]) -> str:
    """The type of a value. `named` is asked first at each level, and gives the class for a schema that has one."""
    if name := named(schema):
        return name
    if schema.get("x-kubernetes-int-or-string") or schema.get("format") == "int-or-string":
        return "int | str"
    type_ = schema.get("type", "")
    if type_ == "array":
        return f"tuple[{_element(schema.get('items'), named)}, ...]"
    if type_ == "object":
        return f"Mapping[str, {_element(schema.get('additionalProperties'), named)}]"
    if type_ == "string":
        return _STRING_FORMATS.get(schema.get("format", ""), "str")
    return _SCALARS.get(type_, "Any")


def _element(schema: object, named: Callable[[OpenApi], str | None]) -> str:
    if not isinstance(schema, Mapping):
        return "Any"
    found = annotation(schema, named)
    return f"{found} | None" if schema.get("nullable") and found != "Any" else found


def optional(wire: str, type_: str) -> Field:
    """A field that may be absent: a collection is then empty, and anything else None."""
    if type_.startswith("tuple["):
        return Field(wire, type_, "()")
    if type_.startswith("Mapping["):
        return Field(wire, type_, "{}")
    return Field(wire, type_ if type_ == "Any" else f"{type_} | None", "None")


def noted(field: Field, schema: OpenApi, *, is_key: bool) -> Field:
    """`field` with what a write must know to tell the items of a list apart."""
    default = schema.get("default") if is_key else None
    return replace(field, keys=list_keys(schema), filled_in=default if type(default) in (str, int) else None)


def list_keys(schema: OpenApi) -> tuple[str, ...]:
    if schema.get("type") != "array":
        return ()
    merge_key = schema.get("x-kubernetes-patch-merge-key")
    return tuple(schema.get("x-kubernetes-list-map-keys") or ([merge_key] if merge_key else ()))


def standard_imports(classes: Iterable[Class]) -> list[str]:
    used = names_used(classes)
    found = {module: [name for name in names if name in used] for module, names in _STANDARD_IMPORTS.items()}
    return [f"from {module} import {', '.join(names)}" for module, names in found.items() if names]


def names_used(classes: Iterable[Class]) -> set[str]:
    """Every name, dotted or not, in these classes' annotations."""
    separators = str.maketrans("[],|", "    ")
    fields = [one for each in classes for one in each.fields]
    names = {word for each in fields for word in each.annotation.translate(separators).split()}
    return names | ({"Annotated", "Schema"} if any(map(_note, fields)) else set())


def render(class_: Class, *, prefix: str = "") -> str:
    """A class statement, laid out as ruff would. `prefix` goes before windvane's own names."""
    lines = [f"class {class_.name}({prefix}{'Resource' if class_.kind else 'Model'}):"]
    taken: set[str] = set()
    if kind := class_.kind:
        arguments = [_quoted(text) for text in (kind.api_version, kind.name, kind.plural)]
        arguments += [] if kind.namespaced else ["namespaced=False"]
        arguments += [] if kind.status_subresource is None else [f"status_subresource={kind.status_subresource}"]
        lines += _call(f"KIND = {prefix}Kind", arguments)
        taken = {"key", "as_owner", "metadata"}
    for each in class_.fields:
        name = field_name(each.wire, taken)
        taken.add(name)
        lines += _field(name, each, prefix)
    return "\n".join(lines if len(lines) > 1 else [*lines, "    pass"]) + "\n"


def _note(field: Field) -> str:
    if field.keys:
        return f"Schema(keys=[{', '.join(map(_quoted, field.keys))}])"
    return f"Schema(default={json.dumps(field.filled_in, ensure_ascii=False)})" if field.filled_in else ""


def _field(name: str, field: Field, prefix: str) -> list[str]:
    renamed = [] if default_wire_name(name) == field.wire else [f"name={_quoted(field.wire)}"]
    given = (
        [f"default_factory={field.factory}"] if field.factory else [f"default={field.default}"] * bool(field.default)
    )
    value = f" = {prefix}field(" if field.factory or renamed else f" = {field.default}" if field.default else ""
    opening, head = [], f"{name}: {field.annotation}"
    if note := _note(field):
        parts = [field.annotation, prefix + note]
        head = f"{name}: Annotated[{', '.join(parts)}]"
        if len(f"    {head}{value}") > _WIDTH:
            opening, head = [f"    {name}: Annotated[", *_indented(parts)], "]"
    if field.factory or renamed:
        return opening + _call(f"{head} = {prefix}field", [*given, *renamed])
    return [*opening, f"    {head}{value}"]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _call(head: str, arguments: list[str]) -> list[str]:
    if len(line := f"    {head}({', '.join(arguments)})") <= _WIDTH:
        return [line]
    return [f"    {head}(", *_indented(arguments), "    )"]


def _indented(parts: list[str]) -> list[str]:
    line = f"        {', '.join(parts)}"
    return [line] if len(line) <= _WIDTH else [f"        {each}," for each in parts]


def module(docstring: str, imports: Iterable[list[str]], bodies: Iterable[str]) -> str:
    # Annotations stay strings until a model is first decoded, which keeps importing cheap.
    sections = [[f'"""{docstring}"""'], ["from __future__ import annotations"], *imports]
    head = "\n\n".join("\n".join(section) for section in sections if section) + "\n"
    return "\n\n".join([head, *bodies])
