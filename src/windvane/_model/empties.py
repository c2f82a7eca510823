"""The empty objects and lists in an apply, which the API server can lose.

It makes a null of one, or drops it, where the same apply removes the last entries that its field manager had there.
A schema refuses the null, and a free-form value keeps it. Once the entries have gone, the empty value is stored.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

from windvane._model import codec
from windvane._model.diff import Path, pointer, same
from windvane._model.drafts import Draft, Json, Places
from windvane._model.values import ABSENT

_INDEX = re.compile(r"\[\d+\]")
_GIVEN_METADATA = ("labels", "annotations", "ownerReferences", "finalizers")
_ENVELOPE = ("apiVersion", "kind", "metadata")
WRONG_TYPE = " in body must be of type "


def value_at(document: Any, path: Path) -> Any:
    return reduce(getitem, path, document)


def at_risk(document: Json) -> list[Path]:
    return [path for path in _empties(document) if path[0] != "metadata"]


def lost(document: Json, answer: Json) -> set[Path]:
    """Where the answer has a null or nothing, and the document an empty value."""
    places = Places(document, answer)
    found = {path: places.at(path) for path in at_risk(document) if path != ("status",)}
    return {path for path, value in found.items() if value is None or value is ABSENT}


def hollow(document: Json, stored: Json) -> set[Path]:
    """The document's empty values that are empty in `stored` too."""
    places = Places(document, stored)
    return {path for path in at_risk(document) if places.at(path) in ({}, [])}


def husks(before: Json, after: Json) -> set[Path]:
    """The objects and lists that have lost their last entries."""
    places = Places(after, before)
    return {path for path in at_risk(after) if places.at(path)}


def matching(value: Any, names: Sequence[str | None], path: Path = ()) -> Iterator[Path]:
    """The places that a path of `hints.prefilled` stands for."""
    if not names:
        yield path
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from matching(item, names, (*path, index))
    elif isinstance(value, dict):
        for name in value if names[0] is None else value.keys() & names[:1]:
            yield from matching(value[name], names[1:], (*path, name))


def disturbed(document: Json, before: Json, after: Json) -> bool:
    """Whether two answers differ in a part of the document that holds nothing but empty values."""
    one, other = Places(document, before), Places(document, after)
    for path in at_risk(document):
        while len(path) > 1 and _is_hollow(value_at(document, path[:-1])):
            path = path[:-1]
        if one.at(path) != other.at(path):
            return True
    return False


def refused(document: Json, refusal: str) -> set[Path]:
    """The empty values whose type the server complains of."""
    words = _INDEX.sub("", refusal)

    def named(path: Path) -> bool:
        return f" {_dotted(path)}{WRONG_TYPE}" in words

    # The status subresource names its fields from the status down.
    return {path for path in _empties(document) if named(path) or (path[0] == "status" and named(path[1:]))}


def without(draft: Draft, paths: set[Path]) -> Draft:
    document = _without(draft.document, (), paths)
    return Draft(document, [each for each in draft.given if _has(document, each.path[:-1])])


def unhusked(document: Json, before: Json, after: Json) -> Json:
    """`after` less the husks that the document does not give."""
    places = Places(after, document)
    rest: Json = _without(after, (), {path for path in husks(before, after) if places.at(path) is ABSENT})
    return rest


def restored(document: Json, paths: set[Path], answer: Json) -> Json:
    """A copy of `answer` with the document's values at these places."""
    copy: Json = codec.loads(codec.encode(answer))
    places = Places(document, copy)
    for path in paths:
        depth = next((n for n in reversed(range(len(path))) if isinstance(places.at(path[:n]), dict | list)), 0)
        if isinstance(holder := places.at(path[:depth]), dict):
            holder[path[depth]] = value_at(document, path[: depth + 1])
    return copy


def replacing(stored: Json, wanted: Json) -> list[Json]:
    """A JSON patch of whole top-level fields, and of the metadata that an apply gives."""
    content = [name for name in {**stored, **wanted} if name not in _ENVELOPE]
    metadata = _replacing(("metadata",), _GIVEN_METADATA, stored["metadata"], wanted["metadata"])
    return [*_replacing((), content, stored, wanted), *metadata]


def pinning(stored: Json) -> Json:
    """The operation that makes a JSON patch conflict with any later version."""
    return _set(("metadata", "resourceVersion"), stored["metadata"]["resourceVersion"])


def guarding(stored: Json, wanted: Json) -> list[Json]:
    """What makes a JSON patch fail once the spec has changed, or the metadata that it replaces."""
    old, new = stored["metadata"], wanted["metadata"]
    if "generation" not in old:
        return [pinning(stored)]
    names = ("uid", "generation", *(name for name in _GIVEN_METADATA if old.get(name) != new.get(name)))
    return [{"op": "test", "path": f"/metadata/{name}", "value": old.get(name)} for name in names]


def managing(entries: list[Json]) -> Json:
    return _set(("metadata", "managedFields"), entries)


def _is_hollow(value: Any) -> bool:
    return all(map(_is_hollow, value.values())) if isinstance(value, dict) else value == []


def _replacing(path: Path, names: Iterable[str], stored: Json, wanted: Json) -> Iterator[Json]:
    for name in names:
        if name in wanted and not (name in stored and same(stored[name], wanted[name])):
            yield _set((*path, name), wanted[name])
        elif name in stored and name not in wanted:
            yield {"op": "remove", "path": reduce(pointer, map(str, (*path, name)), "")}


def _set(path: Path, value: Any) -> Json:
    return {"op": "add", "path": reduce(pointer, map(str, path), ""), "value": value}


def _dotted(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def _empties(value: Any, path: Path = ()) -> Iterator[Path]:
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            if item:
                yield from _empties(item, (*path, step))
            elif isinstance(step, str):
                yield (*path, step)


def _without(value: Any, path: Path, dropped: set[Path]) -> Any:
    """An object that this leaves empty goes too, or it would be the next null."""
    if isinstance(value, list):
        return [_without(item, (*path, index), dropped) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    rest = {name: _without(item, (*path, name), dropped) for name, item in value.items()}
    return {name: item for name, item in rest.items() if (*path, name) not in dropped and (item or not value[name])}


def _has(value: Any, path: Path) -> bool:
    for step in path:
        if isinstance(step, str) and step not in value:
            return False
        value = value[step]
    return True
