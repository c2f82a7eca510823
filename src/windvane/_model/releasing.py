"""What an apply removes: the fields that its manager alone owns, by `managedFields`, and no longer gives."""

from collections.abc import Iterable, Mapping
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
        return Owners(self.ours.get(member, {}), [each[member] for each in self.theirs if member in each])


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
    others = (each for each in _entries(stored) if not _is_ours(each, manager, stand_in, None))
    return [_entry(stored, manager, claimed), *others]


def claiming(stored: Json, manager: str, claimed: Json) -> list[Json]:
    """A JSON patch that does the same to the manager's entry alone, if it has one."""
    for index, entry in enumerate(_entries(stored)):
        if _is_ours(entry, manager, "", None):
            path, wanted = f"/metadata/managedFields/{index}", _entry(stored, manager, claimed)
            return [{"op": "test", "path": path, "value": entry}, {"op": "replace", "path": path, "value": wanted}]
    return []


def released(stored: Any, held: Owners, swept: Mapping[int, object]) -> Any:
    """`stored` less what only `held.ours` owns.

    `swept` has the ids of the values that also lose the entries which nobody owns, and what the apply gives there.
    """
    # An atomic value is owned whole, and its entries are not named.
    sweeps = id(stored) in swept and (not swept[id(stored)] or any(tree.keys() - {"."} for tree in held.theirs))

    def rest(member: str, value: Any) -> Any:
        below = held.at(member)
        if member in held.ours:
            # The server removes a list's element whole, unless another manager owns the element itself.
            kept = any(member[0] == "f" or not each or "." in each for each in below.theirs)
        else:
            kept = bool(below.theirs) or not sweeps
        return ABSENT if not kept else released(value, below, swept) if below.ours or swept else value

    if isinstance(stored, dict):
        return {name: left for name, value in stored.items() if (left := rest(f"f:{name}", value)) is not ABSENT}
    if not isinstance(stored, list):
        return stored
    named = {each for tree in (held.ours, *held.theirs) for each in tree if each[:2] in ("k:", "v:")}
    members = {each: codec.loads(each[2:].encode()) for each in named}
    keys = sorted({name for each, said in members.items() if each[0] == "k" for name in said})
    by_identity = {_identity(said, keys): each for each, said in members.items()}
    return [left for each in stored if (left := rest(by_identity.get(_identity(each, keys), ""), each)) is not ABSENT]


def _entry(stored: Json, manager: str, claimed: Json) -> Json:
    had = {member: below for member, below in claims(stored, manager).items() if member == "f:metadata"}
    entry = {"manager": manager, "operation": "Apply", "apiVersion": stored["apiVersion"], "fieldsType": "FieldsV1"}
    return {**entry, "fieldsV1": _union(claimed, had)}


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
