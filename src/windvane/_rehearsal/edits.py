"""Changes to make to an object: a user's next edits, from its schema, and a stranger's meddling."""

import re
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from windvane._local.admin import Json
from windvane._model.diff import Path, dotted

# A list's element is known by these, so to change one is to add an element and not to edit it.
_LIST_KEYS = {"name", "key", "type", "ip", "topologyKey"}
_LIST_KEYS |= {"port", "containerPort", "protocol", "mountPath", "devicePath"}  # of a container's ports and volumes


class Edit(NamedTuple):
    path: Path
    value: Any  # None removes it

    def __str__(self) -> str:
        return f"{'removing' if self.value is None else 'changing'} {dotted(self.path)}"

    def as_patch(self) -> Json:
        pointer = "".join(f"/{str(key).replace('~', '~0').replace('/', '~1')}" for key in self.path)
        if self.value is None:
            return {"op": "remove", "path": pointer}
        return {"op": "replace" if isinstance(self.path[-1], int) else "add", "path": pointer, "value": self.value}


def other_than(value: Any, schema: Mapping[str, Any] = {}) -> Any:
    """A near neighbour, which is likely to be valid wherever `value` is. None if there is none."""
    if "enum" in schema:
        return next((each for each in schema["enum"] if each != value), None)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value - 1 if value >= schema.get("maximum", float("inf")) else value + 1
    if not isinstance(value, str):
        return None
    if found := re.search(r"\d{1,9}(?=\D*$)", value):
        return f"{value[: found.start()]}{int(found[0]) + 1}{value[found.end() :]}"
    return f"{value}x"


def meddling(kind: str, path: Path, value: Any) -> Edit | None:
    if len(path) > 1 and isinstance(path[-2], int) and path[-1] in _LIST_KEYS:
        return None
    if (kind, path[0]) in (("Secret", "data"), ("ConfigMap", "binaryData")):
        return Edit(path, b64encode(b64decode(value) + b"x").decode())
    return None if (other := other_than(value)) is None else Edit(path, other)


def next_edits(obj: Json, schema: Json, names: Collection[str]) -> list[Edit]:
    """Those that switch something off come last, or they would hide the rest. `names` are of other objects."""
    section = "spec" if "spec" in obj else "data" if obj["kind"] == "ConfigMap" else None
    if section is None or section not in obj:
        return []
    found = _edits(obj[section], schema.get("properties", {}).get(section, {}), (section,), names)
    return sorted(found, key=lambda each: (each.value is None, each.value is False))


def _edits(value: Any, schema: Json, path: Path, names: Collection[str]) -> Iterator[Edit]:
    if isinstance(value, dict):
        known, entries = schema.get("properties", {}), schema.get("additionalProperties")
        for key, item in value.items():
            inner = known.get(key) or (entries if isinstance(entries, dict) else {})
            yield from _edits(item, inner, (*path, key), names)
        for key, field in known.items():
            # An absent text is left absent: it may well have to name something.
            first = {"boolean": True, "integer": field.get("minimum", 1)}.get(field.get("type"))
            if key not in value and (first := next(iter(field.get("enum", ())), first)) is not None:
                yield Edit((*path, key), first)
        if value and not known and (entries or path == ("data",)):
            yield Edit((*path, list(value)[-1]), None)
    elif isinstance(value, list) and value:
        yield from _edits(value[0], schema.get("items", {}), (*path, 0), names)
        if len(value) > schema.get("minItems", 0):
            yield Edit((*path, len(value) - 1), None)
    elif not (isinstance(value, str) and value in names) and (other := other_than(value, schema)) is not None:
        yield Edit(path, other)
