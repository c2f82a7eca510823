"""Objects of any kind as plain JSON: their names, their URLs, and the parts of them that are worth comparing."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from windvane._base.names import prefix
from windvane._local.admin import Json
from windvane._model.diff import Path

_BOOKKEEPING = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
_URL = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!status$|finalize$)))?"
    r"(?:/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>.+))?)?)?"
)


class Ref(NamedTuple):
    """An object's name in a report."""

    kind: str
    namespace: str = ""
    name: str = ""
    group: str = ""

    @classmethod
    def of(cls, obj: Json) -> "Ref":
        meta = obj["metadata"]
        return cls(obj["kind"], meta.get("namespace", ""), meta["name"], obj["apiVersion"].rpartition("/")[0])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' if self.namespace else ''}{self.name}".rstrip()


class Target(NamedTuple):
    """What a request's path addresses. Without a `plural`, it is the discovery document of a group's version."""

    api_version: str
    plural: str = ""
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    @classmethod
    def parse(cls, path: str) -> "Target | None":
        if (found := _URL.fullmatch(path.partition("?")[0])) is None:
            return None
        parts = {name: unquote(value or "") for name, value in found.groupdict().items()}
        return cls(f"{parts.pop('group')}/{parts.pop('version')}".lstrip("/"), **parts)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def resource(self) -> str:
        """As a CRD is named: `deployments.apps`, or `pods`."""
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def path(self) -> str:
        parts = ("namespaces" if self.namespace else "", self.namespace, self.plural, self.name, self.subresource)
        return "/".join([prefix(self.api_version), *(quote(part, safe="") for part in parts if part)])


def without_bookkeeping(obj: Json) -> Json:
    """Less the metadata that the server gives anew to every copy of an object."""
    return {**obj, "metadata": {name: value for name, value in obj["metadata"].items() if name not in _BOOKKEEPING}}


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def at(value: Any, path: Path) -> Any:
    """None where there is nothing."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def differences(left: Any, right: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """The smallest parts that differ. None stands for one that is absent."""
    if isinstance(left, dict) and isinstance(right, dict):
        for key in {**left, **right}:
            yield from differences(left.get(key), right.get(key), (*path, key))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from differences(*pair, (*path, index))
    elif left != right:
        yield path, left, right


def is_custom(obj: Json) -> bool:
    group = obj["apiVersion"].rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")
