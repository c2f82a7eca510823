"""Mappings such as a template renders: checked, and put in an order in which they can be applied."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from windvane._base.errors import Error
from windvane._model import codec
from windvane._model.document import ENVELOPE, Document
from windvane._model.meta import Meta

NAMESPACE, CRD = ("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")
_SERVER_ONLY = ("managedFields", "selfLink")


class Rendered(NamedTuple):
    api_version: str
    kind: str
    meta: Meta
    body: dict[str, Any]

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind

    @property
    def foundation(self) -> bool:
        """Whether other objects live in it, so that it must come first, and its deletion would take them along."""
        return self.group_kind in (NAMESPACE, CRD)


def read_one(document: object, where: str = "the document") -> Rendered:
    """Raises `Error` with one line, which quotes nothing but the kind and the name."""
    if not isinstance(document, Mapping):
        raise Error(f"{where} is a {type(document).__name__}, not a Kubernetes object")
    api_version, kind, metadata = map(document.get, ENVELOPE)
    name = metadata.get("name") if isinstance(metadata, Mapping) else None
    if known := [each for each in (kind, name) if each and isinstance(each, str)]:
        where += f" ({' '.join(' '.join(known).split())[:200]})"
    for field, value in (("apiVersion", api_version), ("kind", kind), ("metadata.name", name)):
        if not (value and isinstance(value, str)):
            raise Error(f"{where} has no {field}" if value in (None, "") else f"{where}: {field} is not text")
    assert isinstance(metadata, Mapping)
    try:
        meta = codec.from_json({k: v for k, v in metadata.items() if k not in _SERVER_ONLY}, Meta, strict=True)
    except (Error, TypeError) as error:
        problem = str(error).removeprefix("does not fit Meta: ").replace("`$", "`metadata")
        raise Error(f"{where} has bad metadata: {problem}") from None
    try:
        body = codec.from_json({k: v for k, v in document.items() if k not in ENVELOPE}, dict)
    except (Error, TypeError) as error:
        raise Error(f"{where} is not JSON: {error}") from None
    return Rendered(str(api_version), str(kind), meta, body)


def read_all(documents: Iterable[object]) -> list[Rendered]:
    """Empty documents are left out, and a `List` stands for its items."""
    found = [
        read_one(each, f"document {number}")
        for number, document in enumerate(documents, 1)
        for each in flattened(document)
    ]
    seen: dict[object, Rendered] = {}
    for each in found:
        if seen.setdefault((each.group_kind, each.meta.namespace, each.meta.name), each) != each:
            raise Error(f"two documents differ about {each.kind} {each.meta.name}")
    return found


def is_list(document: object) -> bool:
    return isinstance(document, Mapping) and str(document.get("kind")).endswith("List") and "items" in document


def flattened(document: Any) -> Iterator[Any]:
    if is_list(document) and isinstance(document["items"], list | tuple | None):
        for each in document["items"] or ():
            yield from flattened(each)
    elif document is not None and document != {}:
        yield document


def as_mapping(document: Document) -> dict[str, Any]:
    head = {"apiVersion": document.KIND.api_version, "kind": document.KIND.name}
    return head | {"metadata": codec.to_json(document.metadata)} | document.body
