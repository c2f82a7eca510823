"""Keeps the values of Secrets out of a report, also where an operator has copied one into something else."""

from base64 import b64decode, b64encode
from collections import defaultdict
from contextlib import suppress
from typing import Any

from windvane._flags.values import redact
from windvane._local.admin import Json
from windvane._rehearsal.objects import Path

HIDDEN = "***"
_SHORTEST = 4  # a shorter value is in nearly every text, and is hidden only where it is the whole of one


def is_secret(kind: str, path: Path) -> bool:
    """Annotations count, since kubectl keeps a copy of the whole object in one."""
    return kind == "Secret" and (path[:1] in (("data",), ("stringData",)) or path[:2] == ("metadata", "annotations"))


class Mask:
    """Its cost follows the length of a text, and not the number of Secrets."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)  # by how a value begins

    def learn(self, obj: Any) -> None:
        if not isinstance(obj, dict) or obj.get("kind") != "Secret":
            return
        values = [str(each).encode(errors="replace") for each in _section(obj, "stringData").values()]
        for each in _section(obj, "data").values():
            values.append(str(each).encode(errors="replace"))
            with suppress(ValueError):
                values.append(b64decode(values[-1]))
        for value in values:
            text = value.decode(errors="replace")
            lines = [line.strip() for line in text.splitlines() if len(line.strip()) >= 2 * _SHORTEST]
            for form in filter(None, (text, text.strip(), b64encode(value).decode(), *lines)):
                self._values.add(form)
                if len(form) >= _SHORTEST:
                    self._lengths[form[:_SHORTEST]].add(len(form))

    def text(self, text: str) -> str:
        if text in self._values:
            return HIDDEN
        parts, end = [], 0
        for start in range(len(text)) if self._values else ():
            lengths = self._lengths.get(text[start : start + _SHORTEST], ())
            if length := max((each for each in lengths if text[start : start + each] in self._values), default=0):
                parts += [text[end:start], HIDDEN] if start >= end else []
                end = max(end, start + length)
        return redact("".join(parts) + text[end:])

    def value(self, kind: str, path: Path, value: Any, other: Any = None) -> Any:
        """`value` as it may be printed. Where it differs from `other` only in what is hidden, it says so."""
        if isinstance(value, dict):
            others = other if isinstance(other, dict) else {}
            return {key: self.value(kind, (*path, key), item, others.get(key)) for key, item in value.items()}
        if isinstance(value, list):
            paired = dict(enumerate(other)) if isinstance(other, list) else {}
            return [self.value(kind, (*path, index), item, paired.get(index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        shown = HIDDEN if is_secret(kind, path) else self.text(value)
        alike = isinstance(other, str) and other != value and shown == self.value(kind, path, other)
        return f"{shown} (changed)" if alike else shown


def _section(secret: Json, name: str) -> Json:
    return section if isinstance(section := secret.get(name), dict) else {}
