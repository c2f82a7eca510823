"""Schemas as annotations, and classes as source text. What differs between built-in kinds and CRDs is left out."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from windvane._codegen.names import default_wire_name, field_name
from windvane._model.meta import Kind

Schema = Mapping[str, Any]

_WIDTH = 120
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_STRING_FORMATS = {"byte": "bytes", "date-time": "datetime"}
_STANDARD_IMPORTS = (("collections.abc", "Mapping"), ("datetime", "datetime"), ("typing", "Any"))


@dataclass(frozen=True)
class Field:
    wire: str
    annotation: str
    default: str | None = None
    factory: str | None = None


@dataclass(frozen=True)
class Class:
    name: str
    fields: tuple[Field, ...]
    kind: Kind | None = None


def annotation(schema: Schema, named: Callable[[Schema], str | None]) -> str:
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


def _element(schema: object, named: Callable[[Schema], str | None]) -> str:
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


def standard_imports(classes: Iterable[Class]) -> list[str]:
    used = names_used(classes)
    return [f"from {module} import {name}" for module, name in _STANDARD_IMPORTS if name in used]


def names_used(classes: Iterable[Class]) -> set[str]:
    """Every name, dotted or not, in these classes' annotations."""
    separators = str.maketrans("[],|", "    ")
    return {word for each in classes for one in each.fields for word in one.annotation.translate(separators).split()}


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


def _field(name: str, field: Field, prefix: str) -> list[str]:
    head = f"{name}: {field.annotation}"
    renamed = [] if default_wire_name(name) == field.wire else [f"name={_quoted(field.wire)}"]
    if field.factory:
        return _call(f"{head} = {prefix}field", [f"default_factory={field.factory}", *renamed])
    if renamed:
        return _call(f"{head} = {prefix}field", [f"default={field.default}", *renamed] if field.default else renamed)
    return [f"    {head} = {field.default}" if field.default else f"    {head}"]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _call(head: str, arguments: list[str]) -> list[str]:
    joined = ", ".join(arguments)
    if len(line := f"    {head}({joined})") <= _WIDTH:
        return [line]
    if len(line := f"        {joined}") <= _WIDTH:
        return [f"    {head}(", line, "    )"]
    return [f"    {head}(", *(f"        {each}," for each in arguments), "    )"]


def module(docstring: str, imports: Iterable[list[str]], bodies: Iterable[str]) -> str:
    # Annotations stay strings until a model is first decoded, which keeps importing cheap.
    sections = [[f'"""{docstring}"""'], ["from __future__ import annotations"], *imports]
    head = "\n\n".join("\n".join(section) for section in sections if section) + "\n"
    return "\n\n".join([head, *bodies])
