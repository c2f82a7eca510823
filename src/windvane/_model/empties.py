"""The empty objects and lists in an apply, which the API server can lose.

It makes a null of one, or drops it, where the same apply removes the last entries that its field manager had there.
A schema refuses the null, and a free-form value keeps it. Once the entries have gone, the empty value is stored.
"""

import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

from windvane._model.diff import Path, pointer
from windvane._model.drafts import Draft, Json, Places
from windvane._model.values import ABSENT

_INDEX = re.compile(r"\[\d+\]")
_GIVEN_METADATA = ("labels", "annotations", "ownerReferences", "finalizers")
ENVELOPE = ("apiVersion", "kind", "metadata")


def at_risk(document: Json) -> list[Path]:
    return [path for path in _empties(document) if path[0] != "metadata"]


def lost(document: Json, answer: Json) -> set[Path]:
    """Where the answer has a null or nothing, and the document an empty value."""
    places = Places(document, answer)
    found = {path: places.at(path) for path in at_risk(document) if path != ("status",)}
    return {path for path, value in found.items() if value is None or value is ABSENT}


def refused(document: Json, refusal: str) -> set[Path]:
    """The empty values whose type the server complains of."""
    words = _INDEX.sub("", refusal)

    def named(path: Path) -> bool:
        return f" {_dotted(path)} in body must be of type " in words

    # The status subresource names its fields from the status down.
    return {path for path in _empties(document) if named(path) or (path[0] == "status" and named(path[1:]))}


def without(draft: Draft, paths: set[Path]) -> Draft:
    document = _without(draft.document, (), paths)
    return Draft(document, [each for each in draft.given if _has(document, each.path[:-1])])


def restored(document: Json, paths: set[Path], answer: Json) -> Json:
    """Gives `answer` the document's values at these places."""
    places = Places(document, answer)
    for path in paths:
        depth = next((n for n in reversed(range(len(path))) if isinstance(places.at(path[:n]), dict | list)), 0)
        if isinstance(holder := places.at(path[:depth]), dict):
            holder[path[depth]] = _value(document, path[: depth + 1])
    return answer


def replacing(stored: Json, wanted: Json) -> list[Json]:
    """A JSON patch of whole top-level fields, and of the metadata that an apply gives."""
    changes = [{"op": "remove", "path": pointer("", name)} for name in stored if name not in wanted]
    changes += [_set((name,), value) for name, value in wanted.items() if name not in ENVELOPE]
    meta = wanted["metadata"]
    return changes + [_set(("metadata", name), meta[name]) for name in _GIVEN_METADATA if name in meta]


def pinning(stored: Json) -> Json:
    """The operation that makes a JSON patch conflict with any later version."""
    return _set(("metadata", "resourceVersion"), stored["metadata"]["resourceVersion"])


def is_hollow(value: Any) -> bool:
    return all(map(is_hollow, value.values())) if isinstance(value, dict) else value == []


def _set(path: Path, value: Any) -> Json:
    return {"op": "add", "path": reduce(pointer, map(str, path), ""), "value": value}


def _value(document: Any, path: Path) -> Any:
    return reduce(getitem, path, document)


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
