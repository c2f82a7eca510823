"""What a model remembers of its making: the fields that the caller gave, and the model that it is an edit of.

Its values alone tell neither. `ingress=()` equals a list that nobody mentioned, and an edited list element looks like
any other new one. Equality, hashing and encoding ignore the note, and decoding leaves none.
"""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class Noted:
    # One slot slows decoding less than an instance dictionary or weak references do.
    __slots__ = ("_windvane_note",)


_NO_NOTE = ((), None)
_PLAIN, _LISTS = frozenset((str, int, bool, type(None))), (tuple, list)
_set = Noted.__dict__["_windvane_note"].__set__  # models are frozen, so `setattr` is refused


def note(model: T, names: tuple[str, ...], source: object = None) -> T:
    """Records that the fields `names` were given, and that `model` is an edit of `source`."""
    _set(model, (names, source))
    return model


def given(model: object) -> tuple[str, ...]:
    """The fields that were passed to the constructor, or to `replace` since."""
    return getattr(model, "_windvane_note", _NO_NOTE)[0]


def all_given(value: object) -> list[tuple[str, ...]]:
    """`given` for each model in `value`. With the encoding it tells whether two writes say the same."""
    found, pending = [], [value]
    while pending:
        value = pending.pop()
        if isinstance(value, Noted):
            found.append(names := given(value))
            for name in names:
                if type(inner := getattr(value, name)) not in _PLAIN:
                    pending.append(inner)
        elif isinstance(value, _LISTS):
            pending += value
        elif type(value) is dict or (type(value) not in _PLAIN and isinstance(value, Mapping)):
            pending += value.values()
    return found


def origin(model: object) -> object:
    """The first in a chain of edits, which is `model` itself if it is no edit."""
    source = getattr(model, "_windvane_note", _NO_NOTE)[1]
    return model if source is None else source


def is_built(model: object) -> bool:
    """Whether it, or what it is an edit of, was made by a call of its class and not by decoding."""
    return hasattr(origin(model), "_windvane_note")
