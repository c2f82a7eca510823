"""The base class of every typed object."""

from collections.abc import Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self, TypeVar, dataclass_transform

import msgspec
from msgspec import field

from windvane._model.notes import Noted, given, note, note_edit, origin, set_note

__all__ = ["Model", "field", "replace"]

_SECRET_NAMES = ("password", "string_data", "token")


class _ModelMeta(msgspec.StructMeta):
    def __new__(mcls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        options.setdefault("kw_only", True)  # the one msgspec option that subclasses do not inherit
        options.pop("gc", None)  # msgspec refuses `gc=False` beside the slot that holds the note
        return super().__new__(mcls, name, bases, namespace, **options)

    if not TYPE_CHECKING:  # a checker must go on taking the constructor's signature from the fields

        def __call__(cls, /, *values, **named):
            if values:  # of a model that is not keyword-only
                return note(_construct(cls, *values, **named), (*cls.__struct_fields__[: len(values)], *named))
            set_note(model := _construct(cls, **named), (tuple(named), None))
            return model


_construct: Any = msgspec.StructMeta.__call__


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Model(msgspec.Struct, Noted, metaclass=_ModelMeta, frozen=True, rename="camel", omit_defaults=True):
    """A frozen, keyword-only record whose fields are camelCase on the wire.

    Declare only the fields you use: the rest are neither stored nor lost on a write. A value that you give is written
    even if it is empty or the default, and `None` as a default means "no opinion". Name an acronym's field yourself:
    `pod_ip: str = field(default="", name="podIP")`. Annotate collections as `tuple` and `Mapping`.
    """

    def __repr__(self) -> str:
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        shown = (
            f"{name}={'<redacted>' if name.endswith(_SECRET_NAMES) or _holds_bytes(value) else repr(value)}"
            for name, value in values
            if value not in (None, "", (), {})
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    # A copy is written as its original would be.

    def __copy__(self) -> Self:
        return replace(self)

    def __replace__(self, /, **changes: object) -> Self:
        return replace(self, **changes)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copied = _restore(type(self), deepcopy(msgspec.structs.asdict(self), memo), ())
        return note(copied, given(self), origin(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), msgspec.structs.asdict(self), given(self))


def _holds_bytes(value: object) -> bool:
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple | list):
        return any(map(_holds_bytes, value))
    return isinstance(value, bytes | bytearray)


M = TypeVar("M", bound=Model)


def _restore(model: type[M], values: Mapping[str, object], names: tuple[str, ...]) -> M:
    return note(model(**values), names)


def replace(model: M, /, **changes: object) -> M:
    """A copy of `model` with these fields changed. Raises `TypeError` for a name that is not one of its fields.

    The copy of a list's element is an edit of it: when it is written, it keeps the fields that the model lacks.
    """
    edited = msgspec.structs.replace(model, **changes)
    return note_edit(edited, model, changes) if isinstance(edited, Noted) else edited
