"""A module of models from CustomResourceDefinitions."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from windvane._base.errors import Error, Undecodable
from windvane._codegen import source
from windvane._codegen.names import class_name
from windvane._codegen.source import Class, Field, OpenApi
from windvane._model.codec import convert
from windvane._model.meta import Kind
from windvane.kinds.apiextensions_v1 import CustomResourceDefinition, JSONSchemaProps

_PRESERVE = "x-kubernetes-preserve-unknown-fields"
# Shapes that the runtime has a model for, which brings `set_in` and `matches` with it.
_KNOWN = {
    frozenset({"type", "status", "reason", "message", "observedGeneration", "lastTransitionTime"}): "wv.Condition",
    frozenset({"matchLabels", "matchExpressions"}): "meta_v1.LabelSelector",
}
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f]')  # msgspec refuses these in a wire name


def definitions(documents: Iterable[object]) -> Iterator[Mapping[str, Any]]:
    """The CRDs among these documents and the Lists in them."""
    for document in documents:
        if isinstance(document, Mapping):
            if document.get("kind") == "CustomResourceDefinition":
                yield document
            elif isinstance(document.get("items"), list):
                items = document["items"]
                if document.get("kind") == "CustomResourceDefinitionList":  # the server does not say what each item is
                    head = {"apiVersion": document.get("apiVersion"), "kind": "CustomResourceDefinition"}
                    items = [{**head, **each} for each in items if isinstance(each, Mapping)]
                yield from definitions(items)


def module(crds: Iterable[Mapping[str, Any]]) -> str:
    """Source text with a `Resource` for each served version. Raises `Error` for a CRD that is malformed."""
    versions = {kind: (name, schema) for crd in crds for name, kind, schema in _versions(crd)}
    generator = _Generator()
    # Kinds choose their names first: a nested class must not take the name that a user will look for.
    names = [generator.reserve(name) for name, _ in versions.values()]
    for name, (kind, (_, schema)) in zip(names, versions.items(), strict=True):
        try:
            generator.resource(name, kind, schema)
        except Error as error:
            raise Error(f"CRD {kind}: {error}") from None
    classes = generator.classes
    own = ["import windvane as wv"]
    if "meta_v1.LabelSelector" in source.names_used(classes):
        own.append("from windvane.kinds import meta_v1")
    return source.module(
        "Models written by `windvane models`. Delete the fields that you do not use: a write keeps them all the same.",
        [source.standard_imports(classes), own],
        [source.render(each, prefix="wv.") for each in classes],
    )


def _versions(crd: Mapping[str, Any]) -> Iterator[tuple[str, Kind, OpenApi]]:
    metadata = crd.get("metadata")
    title = f"CRD {metadata.get('name')!r}" if isinstance(metadata, Mapping) else "a CRD"
    if crd.get("apiVersion") != "apiextensions.k8s.io/v1":
        raise Error(f"{title} is not apiextensions.k8s.io/v1; `kubectl get crd -o yaml` prints that version")
    try:
        spec = convert({"spec": crd.get("spec")}, CustomResourceDefinition).spec
    except Undecodable as error:
        raise Error(f"{title} {error}") from None
    served = [(each, index) for index, each in enumerate(spec.versions) if each.served]
    if not (spec.group and spec.names.kind and spec.names.plural and served):
        raise Error(f"{title} needs spec.group, spec.names.kind, spec.names.plural and a served version")
    for version, index in served:
        schema = (crd["spec"]["versions"][index].get("schema") or {}).get("openAPIV3Schema") or {_PRESERVE: True}
        has_status = version.subresources is not None and version.subresources.status is not None
        kind = Kind(
            f"{spec.group}/{version.name}",
            spec.names.kind,
            spec.names.plural,
            namespaced=spec.scope != "Cluster",
            status_subresource=None if has_status == ("status" in (schema.get("properties") or ())) else has_status,
        )
        suffix = "" if version.storage or len(served) == 1 else class_name(version.name)
        yield class_name(kind.name) + suffix, kind, schema


class _Generator:
    def __init__(self) -> None:
        self.classes: list[Class] = []
        self._taken = {"Annotated", "Any", "Mapping"}
        self._alike: dict[tuple[str, tuple[Field, ...]], str] = {}

    def reserve(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            name = f"{wanted}{(count := count + 1)}"
        self._taken.add(name)
        return name

    def resource(self, name: str, kind: Kind, schema: OpenApi) -> None:
        stated = schema.get("properties") or {}
        properties = {wire: value for wire, value in stated.items() if wire not in ("apiVersion", "kind", "metadata")}
        if not properties and schema.get(_PRESERVE):
            properties = {"spec": {}, "status": {}}
        self.classes.append(Class(name, self._fields(name, {**schema, "properties": properties}), kind))

    def _fields(self, parent: str, schema: OpenApi, keys: tuple[str, ...] = ()) -> tuple[Field, ...]:
        required, fields = schema.get("required") or (), []
        for wire, value in (schema.get("properties") or {}).items():
            field = self._field(parent, wire, value or {}, required=wire in required)
            fields.append(source.noted(field, value or {}, is_key=wire in keys))
        return tuple(fields)

    def _field(self, parent: str, wire: str, schema: OpenApi, *, required: bool) -> Field:
        if _UNNAMEABLE.search(wire):
            raise Error(f"a model cannot have a field named {wire!r}")
        type_ = source.annotation(schema, lambda each: self._named(parent, wire, each, field=schema))
        nullable = type_ if type_ == "Any" else f"{type_} | None"
        if required and "default" not in schema:
            # With no default it is always written, and the server refuses an object without it, zero or not.
            return Field(wire, nullable if schema.get("nullable") else type_)
        return Field(wire, nullable, "None")  # a collection too: many kinds tell an empty one from none

    def _named(self, parent: str, wire: str, schema: OpenApi, *, field: OpenApi) -> str | None:
        whole = schema is field
        if not whole:
            convert(schema, JSONSchemaProps)  # `items` and `additionalProperties` are untyped, so not yet checked
        if schema.get("type") != "object" or schema.get("additionalProperties"):
            return None
        properties = schema.get("properties") or {}
        if schema.get(_PRESERVE) and (not properties or schema.get("x-kubernetes-embedded-resource")):
            return None
        if known := _KNOWN.get(frozenset(properties)):
            return known
        wanted = parent + class_name(wire if whole else _singular(wire))
        fields = self._fields(wanted, schema, source.list_keys(field))
        if (wire, fields) not in self._alike:
            self._alike[wire, fields] = self.reserve(wanted)
            self.classes.append(Class(self._alike[wire, fields], fields))
        return self._alike[wire, fields]


def _singular(word: str) -> str:
    for ending, singular in (("ies", "y"), ("sses", "ss"), ("tuses", "tus"), ("ss", "ss"), ("us", "us"), ("s", "")):
        if word.endswith(ending) and word != ending:
            return word.removesuffix(ending) + singular
    return word
