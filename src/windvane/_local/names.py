"""Checks that the server knows each field of a model. A misspelt one would silently read as its default."""

from collections.abc import Iterator

from msgspec import inspect

from windvane._base.errors import Error
from windvane._base.names import prefix
from windvane._local.admin import Json, RawClient
from windvane._model.meta import Kind, Resource

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Schemas:
    """What one API server says that its kinds hold."""

    def __init__(self, admin: RawClient) -> None:
        self._admin = admin
        self._built_in: dict[str, Json] = {}

    async def check(self, model: type[Resource]) -> None:
        """Raises `Error` for a wrong plural or scope, and for fields that the server's schema does not have."""
        if _is_ours(model):
            return
        kind = model.KIND
        if served := await self._admin.resource(kind.api_version, kind.name):
            if served["name"] != kind.plural:
                raise Error(f"{model.__name__}.KIND has the plural {kind.plural!r}: the server's is {served['name']!r}")
            if served["namespaced"] != kind.namespaced:
                raise Error(f"{model.__name__}.KIND has the wrong scope: give it namespaced={served['namespaced']}")
        schema, named = await self._schema(kind)
        if problems := list(_unknown(inspect.type_info(model), schema, named, "", frozenset())):
            raise Error(f"{model.__name__} does not fit {model.KIND}: {'; '.join(problems)}")

    async def _schema(self, kind: Kind) -> tuple[Json, Json]:
        # A CRD is read itself, because its OpenAPI document is published some time after it is served.
        if "." in kind.group and (crd := await self._admin.find(f"{CRDS}/{kind}")):
            versions = {each["name"]: each for each in crd["spec"]["versions"]}
            schema = versions.get(kind.version, {}).get("schema", {}).get("openAPIV3Schema", {})
            if "properties" in schema:
                schema["properties"] = {"apiVersion": {}, "kind": {}, **schema["properties"], "metadata": {}}
            return schema, {}
        if kind.api_version not in self._built_in:
            document = await self._admin.find(f"/openapi/v3{prefix(kind.api_version)}") or {}
            self._built_in[kind.api_version] = document.get("components", {}).get("schemas", {})
        named = self._built_in[kind.api_version]
        wanted = {"group": kind.group, "version": kind.version, "kind": kind.name}
        return next((s for s in named.values() if wanted in s.get("x-kubernetes-group-version-kind", ())), {}), named


def _is_ours(model: type) -> bool:
    """The generated kinds and the runtime's own are rightly newer than an old server, or wider than a CRD."""
    return model.__module__.startswith(("windvane.kinds.", "windvane._"))


def _unknown(held: inspect.Type, schema: Json, named: Json, path: str, parents: frozenset[type]) -> Iterator[str]:
    while reference := schema.get("$ref") or schema.get("allOf", [{}])[0].get("$ref"):
        schema = named[reference.rpartition("/")[2]]
    if isinstance(held, inspect.Metadata):
        yield from _unknown(held.type, schema, named, path, parents)
    elif isinstance(held, inspect.UnionType):
        for each in held.types:
            yield from _unknown(each, schema, named, path, parents)
    elif isinstance(held, inspect.CollectionType):
        yield from _unknown(held.item_type, schema.get("items", {}), named, f"{path}[]", parents)
    elif isinstance(held, inspect.DictType) and isinstance(values := schema.get("additionalProperties"), dict):
        yield from _unknown(held.value_type, values, named, f"{path}.*", parents)
    elif isinstance(held, inspect.StructType) and not _is_ours(held.cls) and held.cls not in parents:
        known: Json = schema.get("properties", {})
        closed = bool(known) and not schema.get("x-kubernetes-preserve-unknown-fields")
        for field in held.fields:
            name = field.encode_name
            where = f"{path}.{name}".lstrip(".")
            if name in known:
                yield from _unknown(field.type, known[name], named, where, parents | {held.cls})
            elif right := next((each for each in known if each.lower() == name.lower()), None):
                yield f'it has no {where}, so give {held.cls.__name__}.{field.name} field(name="{right}")'
            elif closed:
                yield f"it has no {where} ({held.cls.__name__}.{field.name})"
