"""JSON that is nested too deep for Python's stack.

The API server stores 10,000 levels in a custom resource, and decoders and diffs recurse. Nothing here does.
"""

import inspect
import re
import typing
from collections.abc import Callable
from datetime import date
from functools import cache
from itertools import accumulate
from typing import Any, Literal, TypeVar

import msgspec

MAX_DEPTH = 200
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"

T = TypeVar("T")

# Above the limit by more than any envelope adds, so that an object which has been cut is still known to be too deep.
_CUT_AT = MAX_DEPTH + 8
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOKEN = re.compile(_STRING.pattern + rb"|([\[{])|([\]}])", re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_BOUNDED = "windvane.kinds.core_v1"  # a test shows it, so that no start has to walk through all of a Pod
_STEP = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))


def too_deep(data: bytes) -> bool:
    opened = data.count(b"{") + data.count(b"[")
    if opened <= MAX_DEPTH or opened - data.count(b"{}") < MAX_DEPTH:  # managedFields are mostly empty objects
        return False
    brackets = _STRING.sub(b"", data).translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_STEP.__getitem__, brackets)), default=0) > MAX_DEPTH


def read(decode: Callable[[Any], T], data: bytes | msgspec.Raw) -> T:
    """Decodes, if need be without what lies far beyond the limit. Never write such a result back unchecked."""
    try:
        return decode(data)
    except RecursionError:
        return decode(_cut(bytes(data)))


def _cut(data: bytes) -> bytes:
    kept, resume, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token.lastindex == 1:
            depth += 1
            if depth == _CUT_AT:
                kept.append(data[resume : token.end()])
        elif token.lastindex == 2:
            if depth == _CUT_AT:
                resume = token.start()
            depth -= 1
    return b"".join(kept) + (data[resume:] if depth < _CUT_AT else b"")


@cache
def unbounded(model: Any) -> bool:
    """Whether a model may hold any depth. Most cannot, and their objects need no measuring."""
    try:
        return _unbounded(model, {})
    except NameError:
        return True


def _unbounded(hint: Any, structs: dict[type, bool]) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is ... or origin is Literal:
        return False
    if arguments:
        return any(_unbounded(each, structs) for each in (arguments[:1] if origin is typing.Annotated else arguments))
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        if hint not in structs and hint.__module__ != _BOUNDED:
            structs[hint] = True  # what it comes to, if it is met again inside itself
            fields: dict[str, Any] = {}
            for base in reversed(hint.__mro__[: hint.__mro__.index(msgspec.Struct)]):
                fields |= inspect.get_annotations(base, eval_str=True)
            structs[hint] = any(_unbounded(fields[name], structs) for name in hint.__struct_fields__)
        return structs.get(hint, False)
    return not (isinstance(hint, type) and issubclass(hint, str | bytes | int | float | date | None))
