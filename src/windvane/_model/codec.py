"""Models to JSON and back."""

from collections.abc import Callable, Mapping
from datetime import UTC
from functools import cache, partial
from typing import Any, TypeVar

import msgspec

from windvane._base.errors import Undecodable
from windvane._model import nesting
from windvane._model.meta import MicroTime, Resource

T = TypeVar("T")


def _encode_other(value: object) -> object:
    if isinstance(value, MicroTime):
        return value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def _decode_other(wanted: type, value: object) -> object:
    if wanted is MicroTime and isinstance(value, str):
        return MicroTime.fromisoformat(value)
    raise TypeError(f"Expected `{wanted.__name__}`, got `{type(value).__name__}`")


encode: Callable[[object], bytes] = msgspec.json.Encoder(enc_hook=_encode_other).encode
loads: Callable[[bytes | msgspec.Raw], Any] = msgspec.json.Decoder().decode


@cache
def _decoder(model: Any) -> Any:
    return msgspec.json.Decoder(model, dec_hook=_decode_other).decode


def strict_decoder(model: type[T]) -> Callable[[bytes | msgspec.Raw], T]:
    """The fast path, for JSON that `encode` wrote. It raises msgspec's own errors."""
    return _decoder(model)  # type: ignore[no-any-return,arg-type]


def decode(data: bytes | msgspec.Raw, model: type[T]) -> T:
    """Reads what a server sent. Raises `Undecodable`, naming the field."""
    try:
        try:
            return _bounded_decoder(model)(data)  # type: ignore[no-any-return,arg-type]
        except (msgspec.ValidationError, RecursionError):
            return nesting.read(partial(_decode_leniently, model), data)
    except RecursionError:
        raise Undecodable(nesting.TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Undecodable(f"does not fit {model.__name__}: {error}") from None


@cache
def _bounded_decoder(model: Any) -> Any:
    decoder = _decoder(model)

    def measured(data: bytes | msgspec.Raw) -> object:
        if nesting.too_deep(encode(value := decoder(data))):
            raise RecursionError
        return value

    return measured if nesting.unbounded(model) else decoder


def _decode_leniently(model: type[T], data: bytes | msgspec.Raw) -> T:
    # Go writes an empty list or map as null, whatever its schema says.
    return _bounded_decoder(model)(encode(_without_nulls(loads(data))))  # type: ignore[no-any-return,arg-type]


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def to_json(value: object) -> Any:
    """A model, or anything holding models, as dicts and lists. A `Resource` gains `apiVersion` and `kind`."""
    document = loads(encode(value))
    if isinstance(value, Resource):
        return {"apiVersion": value.KIND.api_version, "kind": value.KIND.name, **document}
    return document


def from_json(document: object, model: type[T]) -> T:
    """Dicts and lists as a model. Raises `Error`, naming the field that does not fit."""
    return decode(encode(document), model)
