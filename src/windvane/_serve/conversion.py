"""From a ConversionReview's bytes to its answer's. No I/O but the handlers' own."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from windvane._base.errors import Denied, Error
from windvane._base.stacks import crash
from windvane._model.base import Model
from windvane._model.codec import encode, from_json, to_json
from windvane._model.meta import Meta
from windvane._plan.webhooks import Conversion, route

log = logging.getLogger("windvane.webhook")

MAX_BODY = 64 * 1024 * 1024  # a whole LIST comes in one request
TIMEOUT = 30  # the API server's own patience, which cannot be configured


class _Request(Model):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: tuple[dict[str, Any], ...] | None = None


class _Envelope(Model):
    api_version: str
    request: _Request


async def answer(conversions: Sequence[Conversion], body: bytes) -> bytes:
    """The ConversionReview that answers `body`. Raises `Denied` (400) only if `body` is not one itself."""
    try:
        envelope = msgspec.json.decode(body, type=_Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Denied(f"the body is not a ConversionReview: {error}", code=400) from None
    request = envelope.request
    response: dict[str, Any]
    try:
        async with asyncio.timeout(TIMEOUT):
            converted = [await _convert(conversions, raw, request.desired) for raw in request.objects or ()]
        response = {"result": {"status": "Success"}, "convertedObjects": converted}
    except Exception as error:
        message = str(error) if isinstance(error, Error) else crash(error)
        log.error("conversion failed: %s", message)
        response = {"result": {"status": "Failure", "message": message}}
    return encode(
        {"apiVersion": envelope.api_version, "kind": "ConversionReview", "response": {"uid": request.uid, **response}}
    )


async def _convert(conversions: Sequence[Conversion], raw: dict[str, Any], desired: str) -> dict[str, Any]:
    await asyncio.sleep(0)  # a handler need not wait, and a long list must not hold the loop
    chain = route(conversions, str(raw.get("kind"))[:100], str(raw.get("apiVersion"))[:300], desired[:300])
    if not chain:
        return raw
    metadata = dict(raw.get("metadata") or {})
    try:
        value = from_json(raw, chain[0].source)
        for step in chain:
            result = await step.handler(value)
            if not isinstance(result, step.target):
                raise Error(f"the conversion returned a {type(result).__name__}, not a {step.target.__name__}")
            value = msgspec.structs.replace(result, metadata=value.metadata) if result.metadata == Meta() else result
    except Error as error:
        raise Error(f"{chain[0].source.KIND.name} {metadata.get('name')}: {error}") from None
    # These two are all of the metadata that the server lets a conversion change.
    for name in ("labels", "annotations"):
        if (entries := getattr(value.metadata, name)) or name in metadata:
            metadata[name] = entries
    return {**_with_defaults(value, to_json(value)), "metadata": metadata}


def _with_defaults(value: Any, document: Any) -> Any:
    """Writes out the defaults that encoding leaves out: the server does not fill them in after a conversion."""
    if isinstance(value, msgspec.Struct):
        for name, wire in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            if wire in document or getattr(value, name):
                item = getattr(value, name)
                document[wire] = _with_defaults(item, document[wire] if wire in document else to_json(item))
    elif isinstance(value, tuple | list):
        return [_with_defaults(*pair) for pair in zip(value, document, strict=True)]
    elif isinstance(value, Mapping):
        return {key: _with_defaults(item, document[key]) for item, key in zip(value.values(), document, strict=True)}
    return document
