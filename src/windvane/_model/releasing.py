"""What an apply removes: the fields that its manager alone owns, by `managedFields`, and no longer gives."""

from typing import Any, NamedTuple

from windvane._model import codec
from windvane._model.drafts import Json
from windvane._model.empties import ENVELOPE, is_hollow
from windvane._model.values import ABSENT


class Owners(NamedTuple):
    """The parts of the `fieldsV1` trees that describe one place."""

    ours: Json
    theirs: list[Json]

    def at(self, member: str) -> "Owners":
        return Owners(self.ours[member], [each[member] for each in self.theirs if member in each])


def owners(stored: Json, manager: str, subresource: str | None) -> Owners | None:
    """None if an entry is of another version, in which the fields may have other names."""
    ours, theirs, applier = {}, [], (manager, "Apply", subresource)
    for entry in stored["metadata"].get("managedFields") or ():
        if entry.get("apiVersion") != stored["apiVersion"]:
            return None
        if (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == applier:
            ours = entry.get("fieldsV1", {})
        else:
            theirs.append(entry.get("fieldsV1", {}))
    return Owners({name: each for name, each in ours.items() if name[2:] not in ENVELOPE}, theirs)


def released(sent: Any, stored: Any, held: Owners, everywhere: bool) -> Any:
    """`stored` less what `sent` lets go of: `everywhere`, or only where `sent` holds nothing but empty values."""
    everywhere = everywhere or is_hollow(sent)

    def rest(member: str, given: Any, value: Any) -> Any:
        if member not in held.ours or (given is ABSENT and not everywhere):
            return value
        below = held.at(member)
        return ABSENT if given is ABSENT and not below.theirs else released(given, value, below, everywhere)

    if isinstance(stored, dict):
        fields = sent if isinstance(sent, dict) else {}
        kept = {name: rest(f"f:{name}", fields.get(name, ABSENT), value) for name, value in stored.items()}
        return {name: value for name, value in kept.items() if value is not ABSENT}
    if not isinstance(stored, list):
        return stored
    members = {each: codec.loads(each[2:].encode()) for each in held.ours if each[:2] in ("k:", "v:")}
    keys = sorted({name for each, said in members.items() if each[0] == "k" for name in said})
    by_identity = {_identity(said, keys): each for each, said in members.items()}
    items = {_identity(each, keys): each for each in (sent if isinstance(sent, list) else ())}
    if any(isinstance(each, dict) and not each.keys() >= set(keys) for each in items.values()):
        return stored  # the server fills that key in, so it is not known which element is meant
    elements = [(_identity(each, keys), each) for each in stored]
    left = [rest(by_identity.get(it, ""), items.get(it, ABSENT), each) for it, each in elements]
    return [each for each in left if each is not ABSENT]


def _identity(item: Any, keys: list[str]) -> bytes:
    return codec.encode([item.get(name) for name in keys] if keys and isinstance(item, dict) else item)
