"""Reads an options model: for each field, its names, its default, and how text becomes its value."""

import operator
import re
from collections.abc import Callable, Sequence, Sized
from datetime import timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from windvane._base.errors import Error
from windvane._flags.flag import Flag
from windvane._flags.values import parse_bool, parse_duration, parse_float, parse_int, printable, quote
from windvane._model.base import Model

Parser = Callable[[str], object]

_SCALARS: dict[object, tuple[Parser, str]] = {
    str: (str, "TEXT"),
    int: (parse_int, "N"),
    float: (parse_float, "NUMBER"),
    bool: (parse_bool, "BOOL"),
    timedelta: (parse_duration, "DURATION"),
    Path: (Path, "PATH"),
}
_BOUNDS = (
    ("ge", operator.ge, "at least"),
    ("gt", operator.gt, "more than"),
    ("le", operator.le, "at most"),
    ("lt", operator.lt, "less than"),
)


class Option(msgspec.Struct, frozen=True, kw_only=True):
    field: str
    flag: Flag
    names: tuple[str, ...]
    parser: Parser
    metavar: str
    switch: bool  # takes a value only after "="
    repeats: bool  # each use adds to the list
    required: bool
    default: object

    def convert(self, text: str, source: str) -> object:
        try:
            return self.parser(text)
        except (ValueError, Error) as error:
            if self.flag.secret:
                # An author's parser may quote the value in its reason.
                reason = "" if self.flag.parse else f": {error}"
                raise Error(f"invalid value for {source}{reason}") from None
            reason = printable(" ".join(str(error).split()))
            raise Error(f"invalid value {quote(text)} for {source}: {reason}") from None


def dashed(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def options_of(model: type[Model]) -> list[Option]:
    """Raises `Error` for a type that no text can give, and for a name used twice."""
    options = [_option(model, field) for field in msgspec.structs.fields(model)]
    names = [name for option in options for name in option.names]
    for name in names:
        if names.count(name) > 1:
            raise Error(f"{model.__name__} declares the flag {dashed(name)} twice")
    return options


def _option(model: type[Model], field: msgspec.structs.FieldInfo) -> Option:
    kind, notes = _unwrap(field.type)
    flag = next((note for note in notes if isinstance(note, Flag)), Flag())
    try:
        parser, metavar = _parser(field.type, flag.parse)
    except TypeError as error:
        raise Error(f"{model.__name__}.{field.name}: {error}; give its Flag a parse= function") from None
    return Option(
        field=field.name,
        flag=flag,
        names=flag.names if flag.names or flag.env else (field.name.strip("_").replace("_", "-"),),
        parser=parser,
        metavar=flag.metavar or metavar,
        switch=kind is bool or bool(flag.version),
        repeats=get_origin(kind) is tuple,
        required=field.required,
        default=None if field.default is msgspec.NODEFAULT else field.default,
    )


def _unwrap(hint: Any) -> tuple[Any, list[object]]:
    """The type inside any layers of `Annotated` and `| None`, and their annotations."""
    notes: list[object] = []
    while True:
        arguments = [argument for argument in get_args(hint) if argument is not NoneType]
        if get_origin(hint) is Annotated:
            notes += arguments[1:]
        elif get_origin(hint) not in (Union, UnionType) or len(arguments) > 1:
            return hint, notes
        hint = arguments[0]


def _parser(hint: Any, custom: Parser | None = None) -> tuple[Parser, str]:
    kind, notes = _unwrap(hint)
    try:
        implied, metavar = _implied(kind)
    except TypeError:
        if custom is None:
            raise
        implied, metavar = custom, "VALUE"

    def parse(text: str) -> object:
        value = (custom or implied)(text)
        for note in notes:
            if isinstance(note, msgspec.Meta) and value is not None:
                _check(value, note)
        return value

    return parse, metavar


def _implied(kind: Any) -> tuple[Parser, str]:
    arguments = get_args(kind)
    if get_origin(kind) is Literal:
        return _choice(arguments), "|".join(str(choice) for choice in arguments if choice != "")
    if get_origin(kind) is tuple and arguments[1:] == (...,):
        item, metavar = _parser(arguments[0])
        return lambda text: tuple(item(part.strip()) for part in text.split(",") if part.strip()), f"{metavar},..."
    if kind in _SCALARS:
        return _SCALARS[kind]
    raise TypeError(f"a flag cannot be read as {getattr(kind, '__name__', kind)}")


def _choice(choices: Sequence[object]) -> Parser:
    by_text = {str(choice): choice for choice in choices}

    def parse(text: str) -> object:
        if text not in by_text:
            raise ValueError(f"expected one of {', '.join(filter(None, by_text))}")
        return by_text[text]

    return parse


def _check(value: Any, meta: msgspec.Meta) -> None:
    """msgspec has no bounds for a duration; here they are in seconds."""
    number, unit = (value.total_seconds(), "s") if isinstance(value, timedelta) else (value, "")
    for name, holds, words in _BOUNDS:
        if (bound := getattr(meta, name)) is not None and not holds(number, bound):
            raise ValueError(f"must be {words} {bound}{unit}")
    if meta.multiple_of is not None and number % meta.multiple_of:
        raise ValueError(f"must be a multiple of {meta.multiple_of}{unit}")
    if isinstance(value, Sized):
        parts = "characters" if isinstance(value, str) else "entries"
        if meta.min_length is not None and len(value) < meta.min_length:
            raise ValueError(f"has too few {parts} (at least {meta.min_length})")
        if meta.max_length is not None and len(value) > meta.max_length:
            raise ValueError(f"has too many {parts} (at most {meta.max_length})")
    if meta.pattern is not None and not re.search(meta.pattern, str(value)):
        raise ValueError(f"must match {meta.pattern}")
