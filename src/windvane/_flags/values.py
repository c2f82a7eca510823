"""Scalars as a Go program reads them, so that a Deployment's arguments keep their meaning.

Each parser raises `ValueError` with a reason that does not quote the text, which may be secret.
"""

import math
import re
from datetime import timedelta

from windvane._base.errors import Error

_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_FALSE = ("0", "f", "F", "false", "FALSE", "False")
_INT64 = 2**63

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_TERM = re.compile(r"([0-9]*)(?:\.([0-9]*))?([^0-9.]*)")


def parse_bool(text: str) -> bool:
    if text not in _TRUE + _FALSE:
        raise ValueError("expected true or false")
    return text in _TRUE


def parse_int(text: str) -> int:
    """As in Go's flags, a prefix picks the base, and a leading zero means octal."""
    if not re.fullmatch(r"[+-]?[0-9][0-9A-Za-z_]{0,99}", text):
        raise ValueError("expected a whole number")
    try:
        number = int(text, 8 if re.match(r"[+-]?0[0-9_]", text) else 0)
    except ValueError:
        raise ValueError("expected a whole number") from None
    if not -_INT64 <= number < _INT64:
        raise ValueError("does not fit in 64 bits")
    return number


def parse_float(text: str) -> float:
    if not re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
        raise ValueError("expected a number")
    if math.isinf(number := float(text)):
        raise ValueError("is too large")
    return number


class _NoDuration(Error, ValueError):
    pass


def parse_duration(text: str) -> timedelta:
    """A Go duration that is not negative, rounded up to a microsecond, so that `1ns` does not come to mean zero.

    Raises an `Error` that is also a `ValueError`.
    """
    terms = text[1:] if text.startswith(("+", "-")) else text
    if terms == "0":
        return timedelta()
    total = position = 0
    while position == 0 or position < len(terms):
        term = _TERM.match(terms, position)
        assert term  # every part is optional
        whole, fraction, unit = term[1], (term[2] or "")[:30], _NANOSECONDS.get(term[3])
        if unit is None or not (whole or fraction):
            raise _NoDuration("expected a duration such as 30s, 5m or 1h30m (units: ns us ms s m h)")
        # Twenty digits overflow whatever follows them.
        total += int(whole.lstrip("0")[:20] or 0) * unit + int(fraction or 0) * unit // 10 ** len(fraction)
        position = term.end()
    if total and text.startswith("-"):
        raise _NoDuration("must not be negative")
    if total >= _INT64:
        raise _NoDuration("must be under about 292 years")
    return timedelta(microseconds=-(-total // 1000))


def format_duration(duration: timedelta) -> str:
    minutes, micros = divmod(duration // timedelta(microseconds=1), 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    seconds = f"{micros // 10**6}.{micros % 10**6:06}".rstrip("0").rstrip(".")
    terms = ((str(hours), "h"), (str(minutes), "m"), (seconds, "s"))
    return "".join(number + unit for number, unit in terms if number != "0") or "0s"


def redact(text: str) -> str:
    """`text` without the user and password of any URL in it, or of any `user:password@host:port`."""
    text = re.sub(r"(?<=://)[^/\s]*@", "***@", text)
    return re.sub(r"(?<![^,\s])[^,\s/:]*:[^,\s/]*@(?=(?:[\w.-]+|\[[\w:.]+\]):\d+(?![^,\s/]))", "***@", text)


def printable(text: str) -> str:
    """`text` redacted, on one short line."""
    text = redact(text)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:300]) + ("..." if len(text) > 300 else "")


def quote(text: str) -> str:
    return f'"{printable(text)}"'
