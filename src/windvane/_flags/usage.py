"""The text of an operator's `--help`."""

import textwrap
from collections.abc import Sequence
from datetime import timedelta

from windvane._flags.option import Option, dashed
from windvane._flags.values import format_duration

_COLUMN = 32
_WIDTH = 110


def usage(program: str, own: Sequence[Option], common: Sequence[Option], *, verbosity: bool) -> str:
    lines = [f"Usage: {program} [flags]"]
    for title, options in (
        ("Flags", [option for option in own if option.names]),
        ("Environment", [option for option in own if not option.names]),
        ("Flags of every operator", [option for option in common if option.names]),
    ):
        if options:
            lines += ["", f"{title}:", *(line for option in options for line in _entry(option))]
    lines += ["", "A duration is written like 30s, 5m or 1h30m. Turn a switch off with =false. Empty means unset."]
    ending = "; -v 4 and above logs at debug." if verbosity else "."
    return "\n".join([*lines, f"The flags of klog, glog and zap are accepted{ending}"])


def _entry(option: Option) -> list[str]:
    flag = option.flag
    variables = " or ".join(flag.env)
    if option.names:
        head = ", ".join(map(dashed, option.names)) + ("" if option.switch else f" {option.metavar}")
    else:
        head = f"{variables}={option.metavar}"
    notes = []
    if option.required:
        notes.append("required")
    elif not flag.secret and option.default is not False and (default := _text(option.default)):
        notes.append(f"default {default}")
    if option.names and variables:
        notes.append(f"env {variables}")
    words = flag.help or ("print the version and exit" if flag.version else "")
    if notes:
        words += f" ({'; '.join(notes)})"
    wrapped = textwrap.wrap(words.strip(), _WIDTH - _COLUMN, break_on_hyphens=False, break_long_words=False)
    body = [" " * _COLUMN + line for line in wrapped]
    head = f"  {head}"
    if body and len(head) + 2 <= _COLUMN:
        return [head + body[0][len(head) :], *body[1:]]
    return [head, *body]


def _text(value: object) -> str:
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
