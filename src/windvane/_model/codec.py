"""Models to JSON and back."""

from collections.abc import Callable, Mapping
from datetime import UTC
from functools import cache, partial
from typing import Any, TypeVar

import msgspec

from windvane._base import nesting, threads
from windvane._base.errors import Error, Undecodable
from windvane._model import fitting
from windvane._model.diff import dotted
from windvane._model.document import ENVELOPE, Document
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


def is_plain(model: type) -> bool:
    """Whether `strict_decoder` gives just what `decode` would, whenever it does not raise."""
    return _bounded_decoder(model) is _decoder(model)


@cache
def _bounded_decoder(model: Any) -> Any:
    if isinstance(model, type) and issubclass(model, Document):
        return partial(_decode_document, model)
    decoder = _decoder(model)

    def measured(data: bytes | msgspec.Raw) -> object:
        if nesting.too_deep(encode(value := decoder(data))):
            raise RecursionError
        return value

    return measured if nesting.unbounded(model) else decoder


def _decode_document(model: type[Document], data: bytes | msgspec.Raw) -> Document:
    if nesting.too_deep(bytes(data)):
        raise Undecodable(nesting.TOO_DEEP)
    body = {name: value for name, value in _decoder(dict[str, Any])(data).items() if name not in ENVELOPE}
    return model(metadata=decode(data, Resource).metadata, body=body)


def _decode_leniently(model: type[T], data: bytes | msgspec.Raw) -> T:
    return _bounded_decoder(model)(encode(fitting.mended(loads(data), model)))  # type: ignore[no-any-return,arg-type]


def to_json(value: object) -> Any:
    """A model, or anything holding models, as dicts and lists. A `Resource` gains `apiVersion` and `kind`."""
    document = loads(encode(value))
    if isinstance(value, Resource):
        return {"apiVersion": value.KIND.api_version, "kind": value.KIND.name, **document}
    return document


def is_large(value: object) -> bool:
    """Whether a walk through it in Python would be a long step of the event loop."""
    try:
        return threads.is_large(encode(value))
    except Exception:  # whoever walks it will say what is wrong
        return False


def convert(document: object, model: type[T]) -> T:
    """`decode`, for what a server sent and has been parsed since."""
    return decode(encode(document), model)


def from_json(document: object, model: type[T], *, strict: bool = False) -> T:
    """Dicts and lists as a model. Raises `Error`, naming the field that does not fit.

    With `strict` it also refuses a field that the model lacks, and another `apiVersion` or `kind` than the model's.
    What the document holds counts as given, so an empty list in it is enforced by a write.
    """
    try:
        data = encode(document)
        value = decode(data, model)
        document = nesting.read(loads, data)
    except RecursionError:
        raise Error(nesting.TOO_DEEP) from None
    except Undecodable as error:
        raise Error(str(error)) from None  # the document may be a passing answer of anybody's, so this is not terminal
    for path, record, part in fitting.records(value, document):
        if strict and (problem := fitting.surplus(record, part)):
            raise Error(f"does not fit {model.__name__}: {problem} - at `{dotted(('$', *path))}`")
        fitting.note_given(record, part)
    return value
