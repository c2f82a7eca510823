"""An object of any kind, held whole: its metadata as a model, and all the rest as plain JSON."""

import dataclasses
from typing import Any

from windvane._model.meta import Kind, Resource

ENVELOPE = ("apiVersion", "kind", "metadata")


class Document(Resource):
    """Only a cache stores it in this shape. To and from the server, the fields of `body` stand beside `metadata`."""

    body: dict[str, Any]


def document_model(kind: Kind) -> type[Document]:
    class Whole(Document):
        KIND = dataclasses.replace(kind, define=False)

    Whole.__name__ = kind.name
    return Whole
