"""JSON that people write into annotations and variables."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec

import windvane as wv

T = TypeVar("T")


def decode(text: str, shape: type[T], where: str, expected: str) -> T | None:
    """None for `null`. Raises `Terminal`, which names `where` and does not quote the text."""
    try:
        return None if text.strip() == "null" else msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise wv.Terminal(f"{where} must be {expected}: {error}") from None


def strings(text: str, where: str) -> Mapping[str, str] | None:
    return decode(text, dict[str, str], where, "a JSON object of strings")
