"""A shape as a user would declare it: as models, or as another project's CRD."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

import windvane as wv
from soak.writes.shapes import CHOICES, Shape
from windvane.kinds.core_v1 import ConfigMap

_TYPES: dict[str, Any] = {
    "text": str,
    "number": int,
    "flag": bool,
    "choice": Literal["low", "middle", "high"],
    "time": datetime,
    "free": Mapping[str, Any],
    "embedded": Annotated[ConfigMap, wv.Schema(embedded=True)],
    "map": Mapping[str, str],
}
_ZEROS: dict[str, Any] = {"text": "", "number": 0, "flag": False, "list": (), "map": {}}
_KEEP = {"x-kubernetes-preserve-unknown-fields": True}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "text": {"type": "string"},
    "number": {"type": "integer"},
    "flag": {"type": "boolean"},
    "choice": {"type": "string", "allOf": [{"enum": CHOICES}]},
    "time": {"type": "string", "format": "date-time"},
    "free": {"type": "object", **_KEEP},
    "embedded": {"type": "object", "x-kubernetes-embedded-resource": True, **_KEEP},
    "map": {"type": "object", "additionalProperties": {"type": "string"}},
}


class Models:
    """The classes for one shape. Slim ones declare list keys only where managedFields cannot show them."""

    def __init__(self, shape: Shape, *, slim: bool) -> None:
        self.slim = slim
        self._shape = shape
        self._classes: dict[int, Any] = {}
        self._annotation(shape, atomic=False)

    def resource(self, kind: wv.Kind) -> Any:
        body = self.of(self._shape)
        namespace = {"__annotations__": {"spec": body, "status": body | None}, "KIND": kind, "status": None}
        return _define(kind.name, wv.Resource, namespace)

    def of(self, shape: Shape) -> Any:
        return self._classes[id(shape)]

    def shown(self, shape: Shape) -> list[Shape]:
        return [each for each in shape.fields if not (self.slim and each.hidden)]

    def build(self, shape: Shape, value: Any) -> Any:
        """The value of a model that is given just what this JSON holds."""
        if value is None:
            return None
        if shape.type == "record":
            given = (each for each in shape.fields if each.name in value)
            return self.of(shape)(**{each.name: self.build(each, value[each.name]) for each in given})
        if shape.type == "list":
            return tuple(self.build(shape.item, each) for each in value)
        if shape.type == "embedded":
            return ConfigMap(metadata=wv.Meta(name=value["metadata"]["name"]), data=value["data"])
        return datetime.fromisoformat(value) if shape.type == "time" else value

    def _annotation(self, shape: Shape, *, atomic: bool) -> Any:
        if shape.type == "list":
            listed = tuple.__class_getitem__((self._annotation(shape.item, atomic=atomic or not shape.keyed), ...))
            return Annotated[listed, wv.Schema(keys=["name"])] if shape.keyed and (atomic or not self.slim) else listed
        if shape.type != "record":
            return _TYPES[shape.type]
        annotations: dict[str, Any] = {}
        namespace: dict[str, Any] = {"__annotations__": annotations}
        if shape.open:
            namespace["SCHEMA"] = wv.Schema(preserve_unknown=True)
        for field in self.shown(shape):
            hint = self._annotation(field, atomic=atomic)
            annotations[field.name] = hint | None if field.absent in ("optional", "nullable") else hint
            if field.absent == "zero" or (field.absent == "contrary" and self.slim):
                namespace[field.name] = hint() if field.type == "record" else _ZEROS[field.type]
            elif field.absent != "required":
                namespace[field.name] = field.default
        self._classes[id(shape)] = _define(f"Record{len(self._classes)}", wv.Model, namespace)
        return self.of(shape)


def _define(name: str, base: Any, namespace: dict[str, Any]) -> Any:
    return type(base)(name, (base,), {"__module__": __name__, **namespace})


def crd(kind: wv.Kind, shape: Shape) -> dict[str, Any]:
    subresources: dict[str, Any] = {"scale": {"specReplicasPath": kind.scale[0], "statusReplicasPath": kind.scale[1]}}
    if kind.status_subresource:
        subresources["status"] = {}
    schema = {"type": "object", "properties": {"spec": _schema(shape), "status": _schema(shape)}}
    version = {"name": kind.version, "served": True, "storage": True, "subresources": subresources}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(kind)},
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def _schema(shape: Shape) -> dict[str, Any]:
    schema: dict[str, Any]
    if shape.type == "record":
        required = [each.name for each in shape.fields if each.absent == "required"]
        properties = {each.name: _schema(each) for each in shape.fields}
        schema = {"type": "object", "properties": properties, "required": required, **(_KEEP if shape.open else {})}
    elif shape.type == "list":
        keys = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]} if shape.keyed else {}
        schema = {"type": "array", "items": _schema(shape.item), **keys}
    else:
        schema = dict(_SCHEMAS[shape.type])
    if shape.default is not None:
        schema |= {"default": shape.default, "nullable": shape.absent == "nullable"}
    return schema
