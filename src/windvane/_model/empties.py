"""The empty objects and lists in an apply, which the API server can lose.

It makes a null of one, or drops it, where the same apply removes the last entries that its field manager had there.
A schema refuses the null, and a free-form value keeps it. Once the entries have gone, the empty value is stored.
"""

import re
from collections.abc import Iterator
from typing import Any

from windvane._base import nesting
from windvane._model import codec
from windvane._model.drafts import Draft, Given, Json, Path

_INDEX = re.compile(r"\[\d+\]")


def lost(document: Json, answer: bytes) -> bool:
    """Whether the answer has a null or nothing where the document has an empty value."""
    paths = [path for path in _empties(document) if path[0] != "metadata" and path != ("status",)]
    if not paths:
        return False
    # `missed` gives the places at which the answer holds something else than a null.
    places = [Given(path, None, implied=True) for path in paths]
    return len(Draft(document, places).missed(nesting.read(codec.loads, answer))) < len(paths)


def without_refused(draft: Draft, refusal: str) -> Draft | None:
    """The draft less the empty values whose type the server complains of, or None if there are none."""
    words = _INDEX.sub("", refusal)
    refused = {path for path in _empties(draft.document) if f" {_dotted(path)} in body must be of type " in words}
    if not refused:
        return None
    document = _without(draft.document, (), refused)
    return Draft(document, [each for each in draft.given if _has(document, each.path[:-1])])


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
