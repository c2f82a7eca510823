"""CustomResourceDefinitions from models."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from windvane._base.errors import Error
from windvane._manifests.schema import PRESERVE, schema_of
from windvane._model.drafts import Json
from windvane._model.meta import Kind, Resource, definer

_STEP = re.compile(r"\.(?P<name>(?:[^.\[\\]|\\.)+)|\[[^\]]*\]")
_COLUMN_TYPES = ("integer", "number", "boolean")


def crd(model: type[Resource], *others: type[Resource], conversion: Mapping[str, Any] | None = None) -> Json:
    """The CRD that serves these versions of one kind. Raises `Error` for what a CRD cannot express.

    `conversion` is the `clientConfig` of the webhook that converts between them.
    """
    models = sorted((model, *others), key=lambda each: each.KIND.version)
    stored = [each for each in models if each.KIND.storage or not others]
    if len(stored) != 1:
        raise Error(f"{model.KIND} has several versions: give exactly one of them Kind(..., storage=True)")
    kind = stored[0].KIND
    versions: dict[str, type[Resource]] = {}
    for each in models:
        if (str(each.KIND), each.KIND.name, each.KIND.namespaced) != (str(kind), kind.name, kind.namespaced):
            raise Error(f"{each.__name__} and {stored[0].__name__} must agree in group, kind, plural and scope")
        if (first := versions.setdefault(each.KIND.version, each)) is not each:
            cure = "give the slim one a Kind without define=True"
            raise Error(f"{first.__name__} and {each.__name__} both define {kind} {each.KIND.version}: {cure}")
    document = _definition(kind, [_version(each, storage=each is stored[0]) for each in versions.values()])
    for wire, option in (("shortNames", "short_names"), ("categories", "categories")):
        if names := [name for each in models for name in _names(each, option)]:
            document["spec"]["names"][wire] = list(dict.fromkeys(names))
    if conversion is not None:
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": dict(conversion)}
        document["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return document


def schemaless_crd(kind: Kind, *others: Kind) -> Json:
    """A stand-in for another project's CRD: it keeps every field, and serves each of these versions unconverted."""
    versions: dict[str, Json] = {}
    for each in (kind, *others):
        version = {"name": each.version, "served": True, "storage": each.version == kind.version}
        version["schema"] = {"openAPIV3Schema": {"type": "object", PRESERVE: True}}
        version |= {} if each.status_subresource is False else {"subresources": {"status": {}}}
        versions[each.version] = version
    return _definition(kind, list(versions.values()))


def defined(models: Iterable[type[Resource]]) -> dict[str, list[type[Resource]]]:
    """The models that define a kind, by the name of its CRD.

    A model that borrows another's `KIND` (`KIND = Widget.KIND`) is a slim view, and defines nothing.
    """
    found: dict[str, list[type[Resource]]] = {}
    for model in models:
        if model.KIND.define and definer(model) not in (versions := found.setdefault(str(model.KIND), [])):
            versions.append(definer(model))
    return dict(sorted(found.items()))


def _definition(kind: Kind, versions: list[Json]) -> Json:
    if "." not in kind.group:
        rule = "the group of a custom kind is a domain, as in example.com/v1"
        raise Error(f"{kind.name}: {rule}, not {kind.api_version}")
    metadata: Json = {"name": str(kind)}
    if f".{kind.group}".endswith((".k8s.io", ".kubernetes.io")):
        # The server takes no CRD in Kubernetes' own groups without this.
        metadata["annotations"] = {"api-approved.kubernetes.io": "unapproved, generated from a model"}
    names = {"kind": kind.name, "listKind": f"{kind.name}List", "plural": kind.plural, "singular": kind.name.lower()}
    scope = "Namespaced" if kind.namespaced else "Cluster"
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata}
    return head | {"spec": {"group": kind.group, "names": names, "scope": scope, "versions": versions}}


def _names(model: type[Resource], option: str) -> Sequence[str]:
    names: Sequence[str] = getattr(model.KIND, option)
    if isinstance(names, str):
        raise Error(f"{model.__name__}: Kind({option}=...) takes a list, not one string")
    return names


def _version(model: type[Resource], *, storage: bool) -> Json:
    kind, schema = model.KIND, schema_of(model)
    version: Json = {"name": kind.version, "served": True, "storage": storage}
    if kind.deprecated:
        version |= {"deprecated": True, "deprecationWarning": kind.deprecated}
    has_status = "status" in schema["properties"] if kind.status_subresource is None else kind.status_subresource
    subresources: Json = {"status": {}} if has_status else {}
    if scale := _names(model, "scale"):
        if len(scale) not in (2, 3):
            raise Error(f"{model.__name__}: Kind(scale=...) takes two paths, or three with the selector's")
        for path in scale:
            _follow(model, schema, path)
        fields = ("specReplicasPath", "statusReplicasPath", "labelSelectorPath")
        subresources["scale"] = dict(zip(fields, scale, strict=False))
    if subresources:
        version["subresources"] = subresources
    if kind.columns:
        # kubectl shows the age by itself only while there are no columns.
        columns = {**kind.columns, "Age": kind.columns.get("Age", ".metadata.creationTimestamp")}
        version["additionalPrinterColumns"] = [
            {"name": name, "type": _column_type(_follow(model, schema, path)), "jsonPath": path}
            for name, path in columns.items()
        ]
    return version | {"schema": {"openAPIV3Schema": schema}}


def _column_type(schema: Json) -> str:
    if schema.get("format") == "date-time":
        return "date"
    return schema["type"] if schema.get("type") in _COLUMN_TYPES else "string"


def _follow(model: type[Resource], schema: Json, path: str) -> Json:
    """The schema at a JSON path. The server would take a mistyped path, and show an empty column for ever."""
    if path.startswith(".metadata."):
        if path.endswith("Timestamp"):
            return {"format": "date-time"}
        return {"type": "integer"} if path == ".metadata.generation" else {}
    position = 0
    while position < len(path) or not position:
        step = _STEP.match(path, position)
        inner = None
        if step and step["name"]:
            inner = schema.get("properties", {}).get(step["name"], schema.get("additionalProperties"))
        elif step:
            inner = schema.get("items", schema.get("additionalProperties"))
        if step and inner is None and schema.get(PRESERVE):
            return {}
        if step is None or inner is None:
            raise Error(f"{model.__name__}: {path!r} is not the path of one of its fields, such as .spec.replicas")
        schema, position = inner, step.end()
    return schema
