"""From a ConversionReview's bytes to its answer's. No I/O but the handlers' own."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from windvane._base.errors import Error
from windvane._base.stacks import crash
from windvane._model.base import Model, replace
from windvane._model.codec import convert, encode, to_json
from windvane._model.diff import dotted
from windvane._model.drafts import Json
from windvane._model.hints import unwrap
from windvane._model.meta import Meta, Resource
from windvane._plan.webhooks import Conversion, route
from windvane._serve import fragments
from windvane._serve.converted import Converted
from windvane._serve.replies import HttpError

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
    """The ConversionReview that answers `body`. Raises `HttpError` only if `body` is not one itself."""
    try:
        envelope = msgspec.json.decode(body, type=_Envelope)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HttpError(400, f"the body is not a ConversionReview: {error}") from None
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
    response = {"uid": request.uid, **response}
    return encode({"apiVersion": envelope.api_version, "kind": "ConversionReview", "response": response})


async def _convert(conversions: Sequence[Conversion], raw: dict[str, Any], desired: str) -> dict[str, Any]:
    await asyncio.sleep(0)  # a handler need not wait, and a long list must not hold the loop
    chain = route(conversions, str(raw.get("kind"))[:100], str(raw.get("apiVersion"))[:300], desired[:300])
    try:
        for step in chain:
            raw = await _step(step, raw)
    except Error as error:
        raise Error(f"{raw['kind']} {(raw.get('metadata') or {}).get('name')}: {error}") from None
    return raw


async def _step(step: Conversion, raw: Json) -> Json:
    source = unwrap(step.source)
    whole = fragments.filled(raw, source)
    if whole == raw:
        converted, result = await _run(step, raw)
        if converted.lost and (converted.preserves or step.target.KIND.storage):
            raise Error(
                f"the conversion to {step.target.__name__} would lose the fields that preserve_unknown keeps at "
                f"{dotted(('$', *converted.lost[0]))}: pass that model on whole, or keep its path and list keys, "
                "in a field that preserves them too"
            )
        document = converted.document
    else:
        try:
            converted, result = await _run(step, whole)
            other, _ = await _run(step, fragments.filled(raw, source, other_required=True))
        except Exception as error:  # a handler may parse a value, and so refuse any stand-in
            if fragments.needs_no_handler(raw, source, unwrap(step.target)):
                return raw | {"apiVersion": step.target.KIND.api_version}
            raise Error(f"it lacks required fields, and the conversion fails on stand-ins: {crash(error)}") from None
        document = fragments.agreed(converted.document, other.document)
        document = fragments.less_invented(document, raw, whole)
    if (varied := fragments.filled(raw, source, other_defaults=True)) != whole:
        # A default that comes of an absent field stays absent, or server-side apply could never remove that field.
        with suppress(Exception):
            other, _ = await _run(step, varied)
            document = fragments.agreed(document, other.document, spare=to_json(result))
    return document | {"metadata": _metadata(raw, result.metadata)}


async def _run(step: Conversion, raw: Json) -> tuple[Converted, Resource]:
    value = convert(raw, step.source)
    result = await step.handler(value)
    if not isinstance(result, step.target):
        raise Error(f"the conversion returned a {type(result).__name__}, not a {step.target.__name__}")
    if result.metadata == Meta():
        result = replace(result, metadata=value.metadata)
    return Converted(raw, value, result), result


def _metadata(raw: Json, returned: Meta) -> Json:
    metadata = dict(raw.get("metadata") or {})
    # These two are all of the metadata that the server lets a conversion change.
    for name in ("labels", "annotations"):
        if (entries := getattr(returned, name)) or name in metadata:
            metadata[name] = entries
    return metadata
