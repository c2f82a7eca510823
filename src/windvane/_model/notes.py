"""What a model remembers of its making: the fields that the caller gave, and the model that it is an edit of.

Its values alone tell neither. `ingress=()` equals a list that nobody mentioned, and an edited list element looks like
any other new one. Equality, hashing and encoding ignore the note, and decoding leaves none.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class Noted:
    # One slot slows decoding less than an instance dictionary or weak references do.
    __slots__ = ("_windvane_note",)


_NO_NOTE = ((), None)
_PLAIN, _LISTS = frozenset((str, int, bool, type(None))), (tuple, list)
set_note = Noted.__dict__["_windvane_note"].__set__  # models are frozen, so `setattr` is refused


def note(model: T, names: tuple[str, ...], source: object = None) -> T:
    """Records that the fields `names` were given, and that `model` is an edit of `source`."""
    set_note(model, (names, source))
    return model


def given(model: object) -> tuple[str, ...]:
    """The fields that were passed to the constructor, or to `replace` since."""
    return getattr(model, "_windvane_note", _NO_NOTE)[0]


def all_given(obj: object) -> list[tuple[str, ...]]:
    """`given` for each model in an object. With the encoding it tells whether two writes say the same.

    The object's own metadata is passed over, as no default counts as given there.
    """
    found = [names := given(obj)]
    pending = [getattr(obj, name) for name in names if name != "metadata"]
    while pending:
        if isinstance(value := pending.pop(), Noted):
            found.append(names := given(value))
            inside: Collection[object] = [getattr(value, name) for name in names]
        elif type(value) is dict or isinstance(value, Mapping):
            inside = value.values()
        else:
            inside = value if isinstance(value, _LISTS) else ()
        if not _PLAIN.issuperset(map(type, inside)):
            pending += [each for each in inside if type(each) not in _PLAIN]
    return found


def note_edit(edited: T, model: object, names: Iterable[str]) -> T:
    """Records that `edited` is `model` with the fields `names` replaced."""
    earlier, source = getattr(model, "_windvane_note", _NO_NOTE)
    set_note(edited, (tuple({*earlier, *names}), model if source is None else source))
    return edited


def origin(model: object) -> object:
    """The first in a chain of edits, which is `model` itself if it is no edit."""
    source = getattr(model, "_windvane_note", _NO_NOTE)[1]
    return model if source is None else source


def is_built(model: object) -> bool:
    """Whether it, or what it is an edit of, was made by a call of its class and not by decoding."""
    return hasattr(origin(model), "_windvane_note")
