"""Python names for wire names. Whatever a schema holds, the result is an identifier."""

import keyword
import re
from collections.abc import Container

# What a generated class body refers to, and what a model already has. A field of such a name would hide it.
_TAKEN = frozenset({"bool", "bytes", "datetime", "field", "float", "int", "str", "tuple", "self", "wv", "meta_v1"})
_WORD = re.compile(r"IPv[46]|API(?=V\d)|[A-Z]{2,}s(?![a-z])|[A-Z]+\d*(?![a-z])|[A-Z]?[a-z][a-z\d]*|\d+")


def field_name(wire: str, taken: Container[str] = ()) -> str:
    """`podIPs` as `pod_ips`, and `from` as `from_`."""
    name = "_".join(word.lower() for word in _WORD.findall(wire)) or "unnamed"
    if name[0].isdigit():
        name = f"n{name}"
    while keyword.iskeyword(name) or name in _TAKEN or name in taken:
        name += "_"
    return name


def class_name(wire: str) -> str:
    """`podIPs` as `PodIPs`."""
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", wire))
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"X{name}"


def default_wire_name(name: str) -> str | None:
    """What a model calls this field on the wire unless told otherwise; None where it is better to tell it."""
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest) if all(rest) else None
