"""Keeps the values of Secrets out of a report, also where an operator has copied one into something else."""

import json
import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from windvane._flags.values import redact
from windvane._local.admin import Json
from windvane._model.diff import Path

HIDDEN = "***"
_SHORTEST = 4  # a shorter value is in nearly every text, and is hidden only where it is the whole of one
_ESCAPED = 4096  # of a longer value, only the lines are looked for in their escaped forms
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}={0,2}")
# In a Secret that holds a whole file or a URL: the value of a setting whose name gives it away, and a URL's password.
_PARTS = re.compile(
    r"""(?:pass|pwd|secret|token|key|auth|credential)[\w.-]{0,40}["']?[ \t]*[:=][ \t]*"""
    r"""(?:"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|([^\s"'{\[][^\s,;&]*))|://[^/\s:@]*:([^/\s]+)@""",
    re.IGNORECASE,
)


def is_secret(kind: str, path: Path) -> bool:
    """Annotations count, since kubectl keeps a copy of the whole object in one."""
    return kind == "Secret" and (path[:1] in (("data",), ("stringData",)) or path[:2] == ("metadata", "annotations"))


class Mask:
    """Its cost follows the length of a text, and not the number of Secrets."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._learnt: set[str] = set()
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
            if (encoded := b64encode(value).decode()) in self._learnt:
                continue
            self._learnt.add(encoded)
            for form in filter(None, (encoded, *_forms(value.decode(errors="replace")))):
                self._values.add(form)
                if len(form) >= _SHORTEST:
                    self._lengths[form[:_SHORTEST]].add(len(form))

    def text(self, text: str) -> str:
        return redact(_BASE64.sub(self._unless_encoded, self._hide(text)))

    def _unless_encoded(self, found: re.Match[str]) -> str:
        """Base64 of a text that holds a value, as a basic `Authorization` header is, looks nothing like the value's."""
        with suppress(ValueError):
            inner = b64decode(f"{found[0]}==", altchars=b"-_").decode()
            if self._hide(inner) != inner:
                return HIDDEN
        return found[0]

    def _hide(self, text: str) -> str:
        if text in self._values:
            return HIDDEN
        parts, end = [], 0
        for start in range(len(text)) if self._values else ():
            lengths = self._lengths.get(text[start : start + _SHORTEST], ())
            if length := max((each for each in lengths if text[start : start + each] in self._values), default=0):
                parts += [text[end:start], HIDDEN] if start >= end else []
                end = max(end, start + length)
        return "".join(parts) + text[end:]

    def value(self, kind: str, path: Path, value: Any, other: Any = None) -> Any:
        """`value` as it may be printed. Where it differs from `other` only in what is hidden, it says so."""
        if isinstance(value, dict):
            others = other if isinstance(other, dict) else {}
            return {key: self.value(kind, (*path, key), item, others.get(key)) for key, item in value.items()}
        if isinstance(value, list):
            paired = dict(enumerate(other)) if isinstance(other, list) else {}
            return [self.value(kind, (*path, index), item, paired.get(index)) for index, item in enumerate(value)]
        if not (isinstance(value, str) or (type(value) is int and self._is_pin(value))):
            return value
        shown = HIDDEN if is_secret(kind, path) else self.text(str(value))
        alike = other is not None and other != value and shown == self.value(kind, path, other)
        return f"{shown} (changed)" if alike else shown

    def _is_pin(self, number: int) -> bool:
        return len(str(number)) >= _SHORTEST and str(number) in self._values


def _forms(text: str) -> Iterator[str]:
    """A value, its lines and the passwords within it: each as it is, and as JSON, Python, YAML and URLs escape it."""
    lines = (line for each in text.splitlines() if len(line := each.strip()) >= 2 * _SHORTEST)
    parts = [part for found in _PARTS.findall(text) if len(part := "".join(found)) > _SHORTEST + 1]
    for part in list(parts):
        parts.append(unquote(part))
        with suppress(ValueError):
            parts.append(json.loads(f'"{part}"').encode(errors="replace").decode())
    for each in {text, text.strip(), *lines, *parts}:
        yield each
        if len(each) <= _ESCAPED and not (each.isascii() and each.isalnum()):
            yield from (json.dumps(each)[1:-1], json.dumps(each, ensure_ascii=False)[1:-1], each.replace("'", "''"))
            yield from (repr(each)[1:-1], repr(each.encode())[2:-1], quote(each), quote(each, ""), quote_plus(each))


def _section(secret: Json, name: str) -> Json:
    return section if isinstance(section := secret.get(name), dict) else {}
