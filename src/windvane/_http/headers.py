"""Header lines that hold other people's text."""

import base64
import re

from windvane._base.errors import Error, encodable

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def header(name: str, value: str, what: str) -> bytes:
    """One header line. Raises `Error`, naming `what` and not the value, if the value would not stay on its line."""
    if _CONTROL.search(value) or encodable(value) != value:
        raise Error(f"{what} holds a line break or another control character")
    return f"{name}: {value}\r\n".encode()


def basic(name: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()
