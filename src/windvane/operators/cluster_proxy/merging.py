"""Lays the fields that we set over a stored object, for `Cache.ensure`.

Server-side apply would not do: it costs a write for each object at every start, it cannot drop what upstream's
manager wrote, and upstream's roles do not allow it on every kind.
"""

from typing import Any, TypeVar

import windvane as wv
from windvane.kinds.meta_v1 import OwnerReference

R = TypeVar("R", bound=wv.Resource)

# Fields that are ours whole: nobody else adds to them, and one that we leave out must go.
_WHOLE = frozenset(
    (
        "args",
        "capabilities",
        "data",
        "nodeSelector",
        "rules",
        "selector",
        "strategy",
        "subjects",
        "tolerations",
        "volumes",
    )
)


def overlaid(have: R, want: R) -> R:
    """`have` with what `want` says. The server's defaults and other writers' fields stay."""
    document = _overlay(wv.to_json(have), {**wv.to_json(want), "metadata": {}})
    return wv.replace(wv.from_json(document, type(have)), metadata=merged_metadata(have.metadata, want.metadata))


def _overlay(have: Any, want: Any, name: str = "") -> Any:
    if name in _WHOLE or type(have) is not type(want):
        return want
    if name in ("labels", "annotations"):
        return {**have, **want}
    if isinstance(want, dict):
        kept = {key: value for key, value in have.items() if key not in _WHOLE}
        return kept | {key: _overlay(have.get(key), value, key) for key, value in want.items()}
    if isinstance(want, list) and all(isinstance(each, dict) and "name" in each for each in want):
        named = {each.get("name"): each for each in have}
        return [_overlay(named.get(each["name"]), each) for each in want]
    return want


def merged_metadata(have: wv.Meta, want: wv.Meta) -> wv.Meta:
    owners = have.owner_references
    for owner in want.owner_references:
        owners = _with_owner(owners, owner)
    return wv.replace(
        have,
        labels={**have.labels, **want.labels},
        annotations={**have.annotations, **want.annotations},
        owner_references=owners,
    )


def _with_owner(owners: tuple[OwnerReference, ...], owner: OwnerReference) -> tuple[OwnerReference, ...]:
    """A reference to an earlier namesake is replaced. An object can have only one controller."""
    others = tuple(each for each in owners if (each.kind, each.name) != (owner.kind, owner.name))
    if any(each.controller for each in others):
        owner = wv.replace(owner, controller=None)
    if any(each.uid == owner.uid and (each.controller or not owner.controller) for each in owners):
        return owners
    return (*others, owner)
