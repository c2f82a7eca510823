"""Rewrites src/windvane/kinds from the OpenAPI of a control plane that it starts. Only names and types are taken."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from windvane._codegen import source
from windvane._codegen.source import Class, Field, OpenApi
from windvane._model.meta import Kind
from windvane.testing import Plane

FOLDER = Path(__file__).resolve().parents[1] / "src" / "windvane" / "kinds"

_PACKAGE = (
    '"""The stable built-in kinds of Kubernetes, a module for each group and version. Generated: do not edit."""\n'
)
_META = "io.k8s.apimachinery.pkg.apis.meta.v1."
# Written by hand in the model layer, and offered again by meta_v1.
_SHARED = {
    "windvane._model.meta": ("Condition", "Meta", "MicroTime", "OwnerReference"),
    "windvane._model.selectors": ("LabelSelector", "LabelSelectorRequirement"),
}
_ALIASES = {
    **{_META + name: name for names in _SHARED.values() for name in names},
    _META + "ObjectMeta": "Meta",
    _META + "Time": "datetime",
    "io.k8s.apimachinery.pkg.api.resource.Quantity": "Quantity",
    "io.k8s.apimachinery.pkg.util.intstr.IntOrString": "int | str",
}
_ZEROS = {"str": '""', "Quantity": '""', "int": "0", "bool": "False"}
_STABLE = re.compile(r"api/v\d+|apis/(?:apps|autoscaling|batch|policy|[a-z.]+\.k8s\.io)/v\d+")
_COLLECTION = re.compile(r"/(?:api|apis/[^/]+)/v\d+/(?P<namespaced>namespaces/\{namespace\}/)?(?P<plural>[a-z]+)")


async def read_openapi(get: Callable[[str], Awaitable[Any]]) -> list[Any]:
    """The document of each stable built-in group-version. `get` fetches the JSON at a path of the server."""

    async def document(path: str) -> Any:
        answer = await get(path)
        return json.loads(answer) if isinstance(answer, str) else answer  # some of these are served as plain text

    paths = (await document("/openapi/v3"))["paths"]
    return [await document(f"/openapi/v3/{path}") for path in sorted(paths) if _STABLE.fullmatch(path)]


def modules(documents: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """The text of each file of the package, by its name."""
    schemas: dict[str, OpenApi] = {}
    kinds: dict[tuple[str, str], Kind] = {}
    for document in documents:
        schemas.update(document["components"]["schemas"])
        kinds.update(_kinds(document["paths"]))
    generator = _Generator(schemas, kinds)
    for name, schema in sorted(schemas.items()):
        served = schema.get("x-kubernetes-group-version-kind")
        if name.startswith(_META) or (served and not name.endswith("List")):
            generator.define(name)
    files = {f"{name}.py": _module(name, classes) for name, classes in sorted(generator.classes.items())}
    return {"__init__.py": _PACKAGE, **files}


def _kinds(paths: Mapping[str, Any]) -> dict[tuple[str, str], Kind]:
    found: dict[tuple[str, str], Kind] = {}
    # A namespaced kind also has a path across namespaces, which sorts first here and is then replaced.
    for path, item in sorted(paths.items(), key=lambda pair: "{namespace}" in pair[0]):
        match = _COLLECTION.fullmatch(path)
        served = (item.get("get") or item.get("post") or {}).get("x-kubernetes-group-version-kind")
        if match and served:
            key = _identity(served)
            found[key] = Kind(*key, match["plural"], namespaced=bool(match["namespaced"]))
    return found


def _identity(served: Mapping[str, str]) -> tuple[str, str]:
    return f"{served['group']}/{served['version']}".lstrip("/"), served["kind"]


def _place(name: str) -> tuple[str, str]:
    *_, group, version, class_name = name.split(".")
    return f"{group}_{version}", class_name


def _reference(schema: OpenApi) -> str:
    reference: str = schema.get("allOf", [schema])[0].get("$ref", "")
    return reference.rpartition("/")[2]


class _Generator:
    def __init__(self, schemas: Mapping[str, OpenApi], kinds: Mapping[tuple[str, str], Kind]) -> None:
        self._schemas = schemas
        self._kinds = kinds
        self._seen: set[str] = set()
        lists = (each for schema in schemas.values() for each in schema.get("properties", {}).values())
        self._keys = {(_reference(each["items"]), key) for each in lists for key in source.list_keys(each)}
        # Each class comes after those that it holds, since a default may call one.
        self.classes: dict[str, list[Class]] = {}

    def define(self, name: str) -> None:
        schema = self._schemas[name]
        if name in self._seen or name in _ALIASES or "properties" not in schema:
            return
        self._seen.add(name)
        module, class_name = _place(name)
        served = schema.get("x-kubernetes-group-version-kind")
        kind = self._kinds.get(_identity(served[0])) if served else None
        fields = tuple(
            source.noted(
                self._field(module, wire, value, required=wire in schema.get("required", ())),
                value,
                is_key=(name, wire) in self._keys,
            )
            for wire, value in schema["properties"].items()
            if not (kind and wire in ("apiVersion", "kind", "metadata"))
        )
        self.classes.setdefault(module, []).append(Class(class_name, fields, kind))

    def _field(self, module: str, wire: str, schema: OpenApi, *, required: bool) -> Field:
        type_ = source.annotation(schema, lambda each: self._named(module, each))
        # The schema states a zero default exactly where the server reads an absent field as that zero.
        if required and schema.get("default") in ("", 0, {}):
            if type_ in _ZEROS:
                return Field(wire, type_, _ZEROS[type_])
            if "properties" in self._schemas.get(_reference(schema), ()) and type_ != "Condition":
                return Field(wire, type_, factory=type_)
        return source.optional(wire, type_)

    def _named(self, module: str, schema: OpenApi) -> str | None:
        name = _reference(schema)
        if not name or name in _ALIASES:
            return _ALIASES.get(name)
        if "properties" not in self._schemas[name]:
            return "Any"
        self.define(name)
        home, class_name = _place(name)
        return class_name if home == module else f"{home}.{class_name}"


def _module(name: str, classes: list[Class]) -> str:
    bodies = [source.render(each) for each in classes]
    used = source.names_used(classes) | {"Resource" if each.kind else "Model" for each in classes}
    used |= {"Kind"} if "Resource" in used else set()
    used |= {"field"} if any(" = field(" in body for body in bodies) else set()
    offered = {
        "windvane._model.base": ("Model", "field"),
        "windvane._model.meta": sorted(("Kind", "Resource", *_SHARED["windvane._model.meta"])),
        "windvane._model.quantity": ("Quantity",),
        "windvane._model.schema": ("Schema",),
        "windvane._model.selectors": _SHARED["windvane._model.selectors"],
        "windvane.kinds": sorted({word.partition(".")[0] for word in used if word[0].islower() and "." in word}),
    }
    own: list[str] = []
    for home, names in offered.items():
        if name == "meta_v1" and home in _SHARED:
            own += [f"from {home} import {each} as {each}" for each in _SHARED[home]]
        elif wanted := [each for each in names if each in used or home == "windvane.kinds"]:
            own.append(f"from {home} import {', '.join(wanted)}")
    title = next((each.kind.api_version for each in classes if each.kind), "meta.k8s.io/v1")
    return source.module(
        f"The types of {title}. Generated: do not edit.", [source.standard_imports(classes), own], bodies
    )


async def main() -> None:
    async with Plane() as plane:
        files = modules(await read_openapi(partial(plane.request, "GET")))
    for stale in FOLDER.glob("*.py"):
        if stale.name not in files:
            stale.unlink()
    for name, text in files.items():
        (FOLDER / name).write_text(text)
    print(f"wrote {len(files)} files to {FOLDER}")


if __name__ == "__main__":
    asyncio.run(main())
