"""YAML and JSON files, read as Kubernetes' Go programs read them, within limits.

PyYAML only parses here. Its own loaders give other values than Go's (`1e3`, `y`, `12:30`, dates), recurse without
bound, and quote the file, which may hold secrets, in their errors.
"""

import base64
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from windvane._base.errors import Error
from windvane._base.nesting import MAX_DEPTH, TOO_DEEP

MAX_SIZE = 16 << 20
MAX_ALIASED = 100_000  # values that aliases may add

_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,32}|0[oO][0-7]{1,32}|0[bB][01]{1,64}|(0[0-7]{0,32})|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class _Refused(Exception):
    """What is wrong, in words that hold nothing of the file."""


def load_yaml(data: bytes, source: str) -> list[Any]:
    """Every document in `data`, as JSON values; an empty one is None. Raises `Error`, which starts with `source`."""
    return load_up_to(MAX_SIZE, data, source)


def load_up_to(limit: int, data: bytes, source: str) -> list[Any]:
    """`load_yaml`, for input that may rightly be larger than a configuration file."""
    try:
        if len(data) > limit:
            raise _Refused(f"it is larger than the limit of {limit >> 20} MiB")
        # JSON has its own parser because YAML's refuses surrogate pairs and long keys, and folds U+0085 in a string.
        with contextlib.suppress(ValueError, RecursionError):
            return [_copy(json.loads(data, parse_constant=str), 0, _whole_characters)]
        return _documents(data)
    except _Refused as refusal:
        raise Error(f"{source}: {refusal}") from None


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _Refused(f"it {TOO_DEEP}")


def _copy(value: Any, depth: int, each: Callable[[Any], Any]) -> Any:
    """With `each` applied to every value, and the depth checked."""
    if not isinstance(value := each(value), dict | list):
        return value
    _check_depth(depth + 1)
    if isinstance(value, list):
        return [_copy(item, depth + 1, each) for item in value]
    return {_whole_characters(key): _copy(item, depth + 1, each) for key, item in value.items()}


def _whole_characters(value: Any) -> Any:
    return re.sub(r"[\ud800-\udfff]", "\ufffd", value) if isinstance(value, str) and not value.isascii() else value


def _documents(data: bytes) -> list[Any]:
    import yaml

    if not yaml.__with_libyaml__:
        raise _Refused("reading YAML needs a PyYAML with libyaml, as its wheels are")
    events = yaml.parse(data, Loader=yaml.CSafeLoader)  # its messages are fixed texts, which quote nothing
    builder = _Builder(events)
    try:
        return [builder.document() for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        mark: Any = error.problem_mark
        tab = b"".join(data.splitlines()[mark.line : mark.line + 1]).lstrip(b" ").startswith(b"\t")
        problem = "a tab is used to indent" if tab else error.problem
        raise _Refused(f"line {mark.line + 1}, column {mark.column + 1} is not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise _Refused(f"line {line} is not UTF-8 or UTF-16 text: {error.reason}") from None


class _Builder:
    """Makes values of the parser's events."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Any] = {}
        self._aliased = 0

    def document(self) -> Any:
        self._anchors = {}
        return self._value(next(self._events), 0)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event).__name__
        value: Any
        if kind == "AliasEvent":
            if event.anchor not in self._anchors:
                raise _at(event, "has an alias to an anchor that is not complete before it")
            return _copy(self._anchors[event.anchor], depth, self._counted)
        if kind == "ScalarEvent":
            value = _scalar(event)
        elif kind == "SequenceStartEvent":
            _check_depth(depth + 1)
            value = [self._value(item, depth + 1) for item in self._until("SequenceEndEvent")]
        else:
            _check_depth(depth + 1)
            value = self._mapping(depth + 1)
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _until(self, end: str) -> Iterator[Any]:
        while type(event := next(self._events)).__name__ != end:
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        """As in Go, what comes later wins, be it a repeated key or a merge."""
        mapping: dict[str, Any] = {}
        for event in self._until("MappingEndEvent"):
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            if key == "<<" and not getattr(event, "style", None):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _at(event, "merges something that is not a mapping")
                    mapping.update(merged)
            elif key is None or isinstance(key, dict | list):
                raise _at(event, "has a key that is not a string, a number or a boolean")
            else:
                mapping[key if isinstance(key, str) else json.dumps(key)] = value
        return mapping

    def _counted(self, value: Any) -> Any:
        self._aliased += 1 + (len(value) // 64 if isinstance(value, str) else 0)
        if self._aliased > MAX_ALIASED:
            raise _Refused(f"its aliases expand beyond the limit of {MAX_ALIASED:,} values")
        return value


def _at(event: Any, problem: str) -> _Refused:
    return _Refused(f"line {event.start_mark.line + 1} {problem}")


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.tag == _TAG + "binary":
        try:
            return base64.b64decode(text).decode()
        except ValueError:
            raise _at(event, "has a !!binary value that is not base64 of UTF-8 text") from None
    typed = event.tag in (_TAG + "bool", _TAG + "int", _TAG + "float", _TAG + "null")
    if not typed and (event.tag is not None or event.style):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        return int(digits, 8 if match[2] else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number  # as JSON from Go spells it
    return text
