"""What a CRD says about a value beyond its type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, final


# Compared by identity, because `typing` hashes what `Annotated` holds.
@final
@dataclass(frozen=True, kw_only=True, eq=False)
class Schema:
    """Rules for the API server to enforce: `replicas: Annotated[int, Schema(minimum=1)] = 1`.

    For a whole model, assign one to its `SCHEMA`. It shapes the CRD only, so tightening a rule never makes a stored
    object unreadable. A rule that does not suit the type raises `Error` when the CRD is made.
    """

    description: str | None = None
    """In place of the docstring."""
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    """Characters of a string, items of a list or entries of a map."""
    max_length: int | None = None
    pattern: str | None = None
    format: str | None = None
    enum: Sequence[str | int] = ()
    """Allowed values. Unlike with `Literal`, the model still reads others."""
    rules: Mapping[str, str] = field(default_factory=dict)
    """CEL expressions, each with the message for when it is false."""
    required: bool = False
    """The server demands the field although the model has a default for it."""
    default: object = None
    """What the server fills in. The field's own default must be None or the same."""
    keys: Sequence[str] = ()
    """The wire names that tell a list's items apart, so that server-side apply merges it item by item."""
    unique: bool = False
    """A list of scalars is a set."""
    atomic: bool = False
    """Server-side apply replaces the value whole."""
    preserve_unknown: bool = False
    """The server keeps fields that the model does not declare."""
    embedded: bool = False
    """The value is a whole object, whose apiVersion, kind and metadata the server checks."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Any other OpenAPI keywords, copied as they are."""
