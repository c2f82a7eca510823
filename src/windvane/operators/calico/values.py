"""Calico's keys and JSON values: reading, comparing and composing them. No I/O."""

import base64
import hashlib
import re
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

RESOURCES = "/calico/resources/v3/projectcalico.org"
IPAM = "/calico/ipam/v2"
API_VERSION = "projectcalico.org/v3"

Json = dict[str, Any]

# Decimals, so that a number in somebody else's value is written back with every digit.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def parse(value: bytes | None) -> Json | None:
    """The JSON object in `value`, or `None` if it holds anything else."""
    try:
        document = _decode(value or b"")
    except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError):
        return None
    return document if isinstance(document, dict) else None


def section(document: object, *path: str) -> Json:
    """The object at `path`, or an empty one if anything else is there."""
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def text(document: object, *path: str) -> str:
    """The string at `path`, or `""` if anything else is there."""
    value = section(document, *path[:-1]).get(path[-1])
    return value if isinstance(value, str) else ""


def items(document: object, *path: str) -> list[Any]:
    """The list at `path`, or an empty one if anything else is there."""
    value = section(document, *path[:-1]).get(path[-1])
    return value if isinstance(value, list) else []


def without_empty(value: Any, depth: int = 32) -> Any:
    """`value` less the fields that are null, `{}` or `[]`, all of which Calico reads as absent."""
    # Nothing that we compose is deep, so whatever lies below `depth` differs from it anyway.
    if isinstance(value, dict) and depth:
        fields = ((name, without_empty(item, depth - 1)) for name, item in value.items())
        return {name: item for name, item in fields if item not in (None, {}, [])}
    if isinstance(value, list) and depth:
        return [without_empty(item, depth - 1) for item in value]
    if isinstance(value, Decimal) and abs(value.adjusted()) < 20 and value == int(value):
        return int(value)
    return value if depth else "..."


def fingerprint(**fields: object) -> bytes:
    """Equal for two sets of fields exactly when Calico would read them alike."""
    return hashlib.blake2b(_encode_sorted(without_empty(fields)), digest_size=15).digest()


def digest(name: str) -> str:
    """As Calico shortens a name."""
    return re.sub("[-_=]", "", base64.urlsafe_b64encode(hashlib.sha256(name.encode()).digest()).decode())


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_sound(document: Json, kind: str, name: str, namespace: str = "") -> bool:
    """Whether everything outside `spec` is as Calico's readers need it."""
    metadata = section(document, "metadata")
    return (
        (document.get("kind"), document.get("apiVersion")) == (kind, API_VERSION)
        and (metadata.get("name"), metadata.get("namespace") or "") == (name, namespace)
        and bool(text(metadata, "uid") and _TIME.fullmatch(text(metadata, "creationTimestamp")))
        and all(strings(metadata.get(part)) == (metadata.get(part) or {}) for part in ("labels", "annotations"))
    )


def compose(
    kind: str, name: str, namespace: str, spec: Json, *, old: Json | None = None, extra: Mapping[str, Json] = {}
) -> bytes:
    """A whole value. It keeps what is usable of `old`'s metadata, over the labels and annotations in `extra`."""
    metadata = section(old, "metadata") | {"name": name, "namespace": namespace or None, "resourceVersion": None}
    if not text(metadata, "uid"):
        metadata["uid"] = str(uuid.uuid4())
    if not _TIME.fullmatch(text(metadata, "creationTimestamp")):
        metadata["creationTimestamp"] = now()
    for part in ("labels", "annotations"):
        metadata[part] = extra.get(part, {}) | strings(metadata.get(part)) or None
    metadata = {field: value for field, value in metadata.items() if value is not None}
    return encode((old or {}) | {"kind": kind, "apiVersion": API_VERSION, "metadata": metadata, "spec": spec})


def strings(value: object) -> Json:
    return {name: item for name, item in section(value).items() if isinstance(item, str)}
