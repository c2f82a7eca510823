"""Reads from managedFields which apply would leave an object just as it is. No I/O.

An entry lists the fields of its manager's last apply, less those that others have changed since. With the values that
the object now has there, it makes a document. An apply of that very document sets no value, gives up no field and
claims none. Any other document may, and so may one that the entry does not fully account for.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from windvane._base import threads
from windvane._model import codec, edits
from windvane._model.drafts import Draft, Json
from windvane._model.meta import Kind
from windvane._model.values import is_native

_sorted = msgspec.json.Encoder(order="sorted").encode
_OWNERS = ("metadata", "ownerReferences")
_ODD = (LookupError, TypeError, AttributeError, ValueError, RecursionError)

Premise = tuple[tuple[str, ...], type, bool, bool]
"""How an entry takes a map or a list: its path, its type, whether it is empty, and whether it is owned in one piece.

Only the schema can say whether the server would take it so again. One piece may be an atomic value, or an empty one
that something else has filled since. And a CRD's schema may have changed.
"""


class Standing(NamedTuple):
    """An apply that changes nothing, if its premises hold."""

    digest: bytes
    premises: frozenset[Premise]


def digest_of(draft: Draft, manager: str, subresource: str | None) -> bytes | None:
    """None if the draft leaves out a given default, since the entry cannot show what others have put there."""
    if draft.given:
        return None
    document = dict(edits.folded(draft.document))
    version, metadata = document.pop("apiVersion"), document.pop("metadata")
    del document["kind"]
    if rest := {name: value for name, value in metadata.items() if name not in ("name", "namespace")}:
        document["metadata"] = rest
    return _digest(manager, subresource or "", version, document)


def _digest(manager: str, subresource: str, api_version: str, document: Json) -> bytes:
    return blake2b(_sorted((manager, subresource, api_version, document)), digest_size=16).digest()


class Reader:
    """Reads the entries of one operator's field managers. An object that has none costs one search of its bytes."""

    def __init__(self, kind: Kind, operator: str) -> None:
        self._kind, self._operator, self._native = kind, operator, is_native(kind)
        self._mentions = re.compile(b'"manager":"' + re.escape(operator.encode()) + rb'(/[^"]*)?","operation":"Apply"')

    def standing(self, raw: msgspec.Raw) -> tuple[Standing, ...]:
        if not self._mentions.search(raw) or threads.is_large(data := bytes(raw)):
            return ()
        try:
            return tuple(self._entries(codec.loads(data)))
        except _ODD:  # a field that the object lacks, for one
            return ()

    def _entries(self, stored: Json) -> Iterator[Standing]:
        for entry in stored["metadata"]["managedFields"]:
            manager, subresource, version = entry["manager"], entry.get("subresource", ""), entry["apiVersion"]
            ours = entry["operation"] == "Apply" and manager.partition("/")[0] == self._operator
            # The fields are named as in the entry's version of the API. A Scale's are not those that were sent.
            if ours and version == self._kind.api_version and subresource in ("", "status"):
                premises: set[Premise] = set()
                document = self._owned(stored, entry["fieldsV1"], (), premises)
                yield Standing(_digest(manager, subresource, version, document), _shared(frozenset(premises)))

    def _owned(self, value: Any, fields: Json, path: tuple[str, ...], premises: set[Premise]) -> Any:
        """The part of `value` that `fields` names. Raises one of `_ODD` unless it has each of them, and just once."""
        if not isinstance(value, dict | list):
            if fields:
                raise TypeError
            return value
        whole = not fields
        if path != _OWNERS if whole else not self._native and path and path[0] != "metadata":
            premises.add((path, type(value), not value, whole))
        if whole:
            return value
        inner = {name: each for name, each in fields.items() if name != "."}
        if isinstance(value, list):
            return [self._owned(item, each, path, premises) for item, each in _elements(value, inner)]
        names = {name.removeprefix("f:"): each for name, each in inner.items()}
        return {name: self._owned(value[name], each, (*path, name), premises) for name, each in names.items()}


def _elements(items: list[Any], fields: Json) -> list[tuple[Any, Json]]:
    """Those that `fields` names by key (`k:`) or by value (`v:`), in the list's order, which an apply also sets."""
    named = {name: codec.loads(name[2:].encode()) for name in fields}
    first = next(iter(named), "")
    keys = list(named[first]) if first.startswith("k:") else None

    def identity(item: Any) -> object:
        return item if keys is None else tuple(map(item.get, keys))

    wanted = {identity(item): name for name, item in named.items()}
    found = [(item, wanted[each]) for item in items if (each := identity(item)) in wanted]
    if sorted(name for _, name in found) != sorted(fields):
        raise LookupError
    return [(item, fields[name]) for item, name in found]


@lru_cache(maxsize=64)
def _shared(premises: frozenset[Premise]) -> frozenset[Premise]:
    """The objects of a cache have the same few sets between them."""
    return premises
