"""The base class of every typed object."""

from collections.abc import Mapping
from typing import Any, TypeVar, dataclass_transform

import msgspec
from msgspec import field

__all__ = ["Model", "field", "replace"]

_SECRET_NAMES = ("password", "string_data", "token")


class _ModelMeta(msgspec.StructMeta):
    def __new__(mcls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        options.setdefault("kw_only", True)  # the one msgspec option that subclasses do not inherit
        return super().__new__(mcls, name, bases, namespace, **options)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Model(msgspec.Struct, metaclass=_ModelMeta, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A frozen, keyword-only record whose fields are camelCase on the wire.

    Declare only the fields you use: the rest are neither stored nor lost on a write. A field at its default is left
    out when writing, so give an optional scalar the default `None`. Name a field with an acronym yourself:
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


def _holds_bytes(value: object) -> bool:
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple | list):
        return any(map(_holds_bytes, value))
    return isinstance(value, bytes | bytearray)


M = TypeVar("M", bound=Model)


def replace(model: M, /, **changes: object) -> M:
    """A copy of `model` with these fields changed. Raises `TypeError` for a name that is not one of its fields."""
    return msgspec.structs.replace(model, **changes)
