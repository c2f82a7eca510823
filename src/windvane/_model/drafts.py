"""The JSON that a write is to store, and the given values that it leaves out because they are defaults."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from windvane._model import codec
from windvane._model.diff import Path, same
from windvane._model.values import ABSENT

Json = dict[str, Any]


class Given(NamedTuple):
    path: Path
    value: Any
    implied: bool
    """Whether the server is known to take the field's absence for this very value."""


class Draft(Struct, frozen=True):
    """Leaving a default out is usually right, and spelling it out can roll a workload. So it is kept to one side."""

    document: Json
    given: Sequence[Given]

    def spelling_out(self, given: Iterable[Given]) -> Json:
        document: Json = codec.loads(codec.encode(self.document))
        for each in given:
            holder: Any = document
            for step in each.path[:-1]:
                holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
            holder.setdefault(each.path[-1], each.value)
        return document

    def unrehearsed(self) -> Json:
        """For a write that cannot ask the server first. An empty string is left out, as an enum would refuse it."""
        doubtful = [each for each in self.given if not each.implied and each.value != ""]
        return self.spelling_out(doubtful) if doubtful else self.document

    def missed(self, answer: Json) -> list[Given]:
        """The given values that the server's answer contradicts."""
        places = Places(self.document, answer)
        return [each for each in self.given if _contradicts(places.at(each.path), each.value)]


class Places:
    """Finds in the server's answer what stands for a place in the document that was sent."""

    def __init__(self, document: Json, answer: Json) -> None:
        self._document, self._answer = document, answer
        self._tables: dict[tuple[Path, tuple[str, ...]], dict[bytes, Any]] = {}

    def at(self, path: Path) -> Any:
        """The value there, or `ABSENT`."""
        sent: Any = self._document
        stored: Any = self._answer
        for depth, step in enumerate(path):
            if isinstance(step, str):
                stored = stored.get(step, ABSENT) if isinstance(stored, dict) else ABSENT
                sent = sent.get(step, {})
                continue
            if not isinstance(stored, list):
                return ABSENT
            # An apply merges a keyed list with other managers' elements, so ours is found by what it says.
            names = _scalar_names(item := sent[step])
            if (table := self._tables.get((path[:depth], names))) is None:
                table = self._tables[path[:depth], names] = {_said(it, names): it for it in stored}
            in_place = stored[step] if step < len(stored) else ABSENT
            if _said(in_place, names) != _said(item, names):
                in_place = table.get(_said(item, names), in_place if len(stored) == len(sent) else ABSENT)
            sent, stored = item, in_place
        return stored


def _contradicts(stored: Any, given: Any) -> bool:
    return not (stored is ABSENT or same(stored, given) or (stored is None and not given))


def _scalar_names(item: Any) -> tuple[str, ...]:
    return tuple(name for name, each in item.items() if isinstance(each, str | int)) if isinstance(item, dict) else ()


def _said(item: Any, names: tuple[str, ...]) -> bytes:
    return codec.encode([item.get(name) for name in names]) if isinstance(item, dict) else b""
