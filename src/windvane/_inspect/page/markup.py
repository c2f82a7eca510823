"""HTML and SVG that escape by construction: only what `tag` returns is ever taken as markup."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias


class Markup(str):
    __slots__ = ()


Content: TypeAlias = "str | int | Iterable[Content] | None"

_VOID = ("input", "meta")


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """In an attribute's name, `_` stands for `-`, and one at the end is dropped. None is left out everywhere."""
    pairs = ((key.rstrip("_").replace("_", "-"), value) for key, value in attributes.items() if value is not None)
    opening = name + "".join(f' {key}="{escape(_attribute(value))}"' for key, value in pairs)
    return Markup(f"<{opening}>" if name in _VOID else f"<{opening}>{_flat(content)}</{name}>")


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def _flat(content: Content) -> str:
    if content is None or isinstance(content, Markup):
        return content or ""
    return escape(str(content)) if isinstance(content, str | int) else "".join(map(_flat, content))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.{1 if seconds < 0.00995 else 0}f} ms"
    if seconds < 90:
        return f"{seconds:.{1 if seconds < 9.95 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
