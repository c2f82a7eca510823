"""Which stored element each element of an edited list continues, and so whose hidden fields it keeps.

Hidden fields are those that the server holds and the model does not show. Given to the wrong element they would route
a host to another's backend, so nothing here guesses. Elements are matched through hash tables, in linear time.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from windvane._model import codec, notes
from windvane._model.diff import same
from windvane._model.meta import Resource
from windvane._model.values import LISTS, is_record, members, signature

Keys = Mapping[str, object]
"""A list's keys, each with the server's default for it or None. Empty for a list that has none."""


class Unplaceable(Exception):
    """Its text completes a sentence that begins with the list's name, and holds no value."""


_CURE = "edit the old element with wv.replace(element, ...)"


def hides(raw: Any, shown: Any) -> bool:
    """Whether the stored JSON holds anything that the value read from it does not show."""
    if isinstance(raw, list):
        return not isinstance(shown, LISTS) or len(raw) != len(shown) or any(map(hides, raw, shown))
    if not isinstance(raw, dict):
        return False
    inside = members(shown) or {}
    implied = ("apiVersion", "kind") if isinstance(shown, Resource) else ()
    return any(hides(item, inside[name]) if name in inside else name not in implied for name, item in raw.items())


def locate(old: Sequence[Any], raw: Sequence[Any]) -> Sequence[int]:
    """The place in `raw` of each element of `old`. It is the same place, unless a cache's `trim` sorted or filtered."""
    if len(old) == len(raw) and all(map(_may_show, old, raw)):
        return range(len(raw))
    tables: dict[tuple[str, ...], dict[Hashable, dict[int, Any]]] = {}
    places: dict[int, int] = {}
    taken: set[int] = set()
    for index, item in enumerate(old):
        texts = {name: each for name, each in (members(item) or {}).items() if each and type(each) in (str, int)}
        names = tuple(texts)
        if names not in tables:
            tables[names] = defaultdict(dict)
            for place, stored in enumerate(raw):
                values = tuple(map(stored.get, names)) if isinstance(stored, dict) else None
                tables[names][signature(values)][place] = stored
        alike = tables[names][signature(tuple(texts.values()))]
        found = [place for place, stored in alike.items() if place not in taken and _may_show(item, stored)]
        if found and all(same(raw[found[0]], raw[place]) for place in found[1:]):
            places[index] = found[0]
            taken.add(found[0])
    if len(places) == len(old):
        return list(places.values())
    if len(old) == len(raw) and all(index == place for index, place in places.items()):
        return range(len(raw))  # values were rewritten as they were read, and nothing moved
    raise Unplaceable("was trimmed so that its elements cannot be found in the stored list: patch from a live read")


def _may_show(shown: Any, raw: Any) -> bool:
    """False if a text or a number that both have differs. An empty one may have been trimmed."""
    if isinstance(raw, dict):
        return all(_may_show(item, raw[name]) for name, item in (members(shown) or {}).items() if name in raw)
    if isinstance(raw, list):
        return not isinstance(shown, LISTS) or len(raw) != len(shown) or all(map(_may_show, shown, raw))
    return not shown or type(shown) is not type(raw) or bool(shown == raw)


class Placer:
    """Places the elements that are no edit of an element in hand: by an equal value, and then by the list's keys."""

    def __init__(self, free: Mapping[int, tuple[Any, Any]], loose: Mapping[int, Any]) -> None:
        """`free` has the stored JSON and the value of each old element that nothing continues yet, by its index."""
        self._free = dict(free)
        self._loose = dict(loose)
        self._placed: dict[int, int] = {}

    def place(self, keys: Callable[[], Keys | None]) -> Mapping[int, int]:
        """The old index for each new one that is not a new element. `keys` gives None if nothing says what they are."""
        self._by_value(notes.origin)  # an edit of the same element from another read
        self._by_value(lambda item: item)
        if not (self._loose and self._free):
            return self._placed
        if known := keys():  # even if no field is hidden: a time may have more digits than the model shows
            self._by_keys(known)
        elif known is None and self._hiding(self._free):
            raise Unplaceable(
                f"has elements with fields that the model lacks, and its keys are not known: {_CURE}, "
                "or declare Schema(keys=...)"
            )
        return self._placed

    def _by_value(self, source: Callable[[Any], object]) -> None:
        if not (self._free and self._loose):
            return
        olds: dict[Hashable, list[int]] = defaultdict(list)
        for place, (_, item) in self._free.items():
            olds[signature(item)].append(place)
        news: dict[Hashable, dict[int, list[int]]] = defaultdict(dict)
        for index, item in self._loose.items():
            news[signature(first := source(item))].setdefault(id(first), []).append(index)
        for value, groups in news.items():
            places = olds.get(value, [])
            stored = [self._free[place][0] for place in places]
            if len(groups) < len(places) and self._hiding(places) and not all(same(stored[0], it) for it in stored):
                raise Unplaceable(f"has elements that differ only in fields that the model lacks: {_CURE}")
            for indexes, place in zip(groups.values(), places, strict=False):
                self._pair(indexes, place)

    def _by_keys(self, keys: Keys) -> None:
        # A slim model may show only some of the keys. The others are hidden fields like any other.
        news: dict[tuple[str, ...], dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, item in self._loose.items():
            inside = members(item) or {}
            key = {
                name: default if inside.get(name) in (None, "") and default is not None else inside.get(name)
                for name, default in keys.items()
                if name in inside or not is_record(item)
            }
            key = {name: value for name, value in key.items() if value is not None}
            news[tuple(key)][signature(codec.to_json(list(key.values())))].append(index)
        for names in sorted(news, key=len, reverse=True):
            olds: dict[Hashable, list[int]] = defaultdict(list)
            for place, (stored, _) in self._free.items():
                if isinstance(stored, dict):
                    olds[signature([stored.get(name, keys[name]) for name in names])].append(place)
            for value, indexes in news[names].items():
                places = olds.get(value, [])
                if names and len(indexes) == len(places) == 1:
                    self._pair(indexes, places[0])
                elif self._hiding(places):
                    raise Unplaceable(
                        f"is keyed by {', '.join(keys)}, and what the model shows of that fits several elements or "
                        f"names none: {_CURE}, or declare the keys in the model"
                    )

    def _hiding(self, places: Iterable[int]) -> bool:
        return any(hides(*self._free[place]) for place in places)

    def _pair(self, indexes: Iterable[int], place: int) -> None:
        del self._free[place]
        for index in indexes:
            del self._loose[index]
            self._placed[index] = place


def managed_keys(document: Mapping[str, Any], path: Iterable[str]) -> Keys | None:
    """The keys of the list at `path`, as the object's managedFields name its elements. None if they do not tell."""
    entries = (document.get("metadata") or {}).get("managedFields") or ()
    nodes = [entry.get("fieldsV1") or {} for entry in entries]
    for name in path:
        holders = (*nodes, *(item for node in nodes for key, item in node.items() if key.startswith("k:")))
        nodes = [holder[f"f:{name}"] for holder in holders if f"f:{name}" in holder]
        if nodes and not any(nodes):
            return {}  # owned as one value, so atomic
    elements = (key[2:].encode() for node in nodes for key in node if key.startswith("k:"))
    return dict.fromkeys(name for element in elements for name in codec.loads(element)) or ({} if nodes else None)
