"""What an apply removes: the fields that its manager alone owns, by `managedFields`, and no longer gives."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from windvane._model import codec
from windvane._model.drafts import Json
from windvane._model.values import ABSENT


class Owners(NamedTuple):
    """The parts of the `fieldsV1` trees that describe one place."""

    ours: Json
    theirs: list[Json]

    def at(self, member: str) -> "Owners":
        return Owners(self.ours[member], [each[member] for each in self.theirs if member in each])


def owners(stored: Json, manager: str, stand_in: str, subresource: str | None, kept: Json) -> Owners | None:
    """None if an entry is of another version, in which the fields have other names. `kept` counts as another's."""
    ours, theirs = list[Json](), [kept, {"f:metadata": {}}]
    for entry in _entries(stored):
        fields = entry.get("fieldsV1", {})
        if entry.get("apiVersion") != stored["apiVersion"] and not _describes(fields, stored):
            return None
        (ours if _is_ours(entry, manager, stand_in, subresource) else theirs).append(fields)
    return Owners(reduce(_union, ours, {}), theirs)


def claims(stored: Json, manager: str, subresource: str | None = None) -> Json:
    """The `fieldsV1` tree of this manager's apply."""
    return next((each["fieldsV1"] for each in _entries(stored) if _is_ours(each, manager, "", subresource)), {})


def is_managed(stored: Json, manager: str) -> bool:
    return any(each.get("manager") == manager for each in _entries(stored))


def taken_over(stored: Json, manager: str, stand_in: str, claimed: Json) -> list[Json]:
    """The `managedFields` without `stand_in`, and with `manager` owning `claimed` beside the metadata that it had."""
    fields = {**claimed, "f:metadata": claims(stored, manager).get("f:metadata")}
    entry = {"manager": manager, "operation": "Apply", "apiVersion": stored["apiVersion"], "fieldsType": "FieldsV1"}
    entry["fieldsV1"] = {member: below for member, below in fields.items() if below is not None}
    return [entry, *(each for each in _entries(stored) if not _is_ours(each, manager, stand_in, None))]


def released(stored: Any, held: Owners) -> Any:
    """`stored` less what only `held.ours` owns."""

    def rest(member: str, value: Any) -> Any:
        if member not in held.ours:
            return value
        below = held.at(member)
        # The server removes a list's element whole, unless another manager owns the element itself.
        kept = below.theirs if member[0] == "f" else [each for each in below.theirs if not each or "." in each]
        return released(value, below) if kept else ABSENT

    if isinstance(stored, dict):
        return {name: left for name, value in stored.items() if (left := rest(f"f:{name}", value)) is not ABSENT}
    if not isinstance(stored, list):
        return stored
    members = {each: codec.loads(each[2:].encode()) for each in held.ours if each[:2] in ("k:", "v:")}
    keys = sorted({name for each, said in members.items() if each[0] == "k" for name in said})
    by_identity = {_identity(said, keys): each for each, said in members.items()}
    return [left for each in stored if (left := rest(by_identity.get(_identity(each, keys), ""), each)) is not ABSENT]


def _entries(stored: Json) -> Iterable[Json]:
    return stored["metadata"].get("managedFields") or ()


def _is_ours(entry: Json, manager: str, stand_in: str, subresource: str | None) -> bool:
    writer = entry.get("manager"), entry.get("operation")
    return entry.get("subresource") == subresource and writer in ((manager, "Apply"), (stand_in, "Update"))


def _describes(fields: Json, value: Any) -> bool:
    """Whether `value` has each field that a `fieldsV1` tree names. A list's elements are taken together."""
    if isinstance(value, list):
        return all(not below or any(_describes(below, each) for each in value) for below in fields.values())
    named = {member[2:]: below for member, below in fields.items() if member != "."}
    return all(isinstance(value, dict) and name in value and _describes(named[name], value[name]) for name in named)


def _union(one: Json, other: Json) -> Json:
    return {**one, **other, **{member: _union(one[member], other[member]) for member in one.keys() & other.keys()}}


def _identity(item: Any, keys: list[str]) -> bytes:
    return codec.encode([item.get(name) for name in keys] if keys and isinstance(item, dict) else item)
