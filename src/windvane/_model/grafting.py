"""The change from one model to another, made to the stored JSON, of which a model may show only a part.

One walk serves every write: a whole object is the change from nothing. It compares values and never their encodings,
because msgspec leaves a default out by identity, so equal models can encode differently.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import compress, repeat
from operator import is_not
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import astuple

from windvane._base.errors import Error
from windvane._model import codec, hints, notes, placing, rendered
from windvane._model.diff import Path, same
from windvane._model.document import Document
from windvane._model.drafts import Draft, Given, Json
from windvane._model.meta import Meta, Resource
from windvane._model.values import (
    ABSENT,
    LISTS,
    SCALARS,
    Field,
    alike,
    fields_of,
    is_native,
    is_record,
    members,
    signature,
)

_NOTHING = repeat(ABSENT)  # the old values of a record that is new
_TEXT = frozenset([str])
_INT64 = 2**63


class NeedsStored(Exception):
    """The change may touch what the model does not show, so it cannot be worked out without the stored object."""


def describe(obj: Resource) -> Draft:
    """The whole object, with `apiVersion` and `kind`."""
    if isinstance(obj, Document):
        return Draft(rendered.as_mapping(obj), ())
    return _Graft({"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name}, ABSENT, type(obj)).to(obj)


def graft(raw: Json, old: Resource, new: Resource, *, unread: bool = False) -> Draft:
    """`raw`, which `old` was read from, with the change made. Raises `Error` for an element that cannot be placed.

    With `unread`, `old`'s own JSON stands in for the stored object. Raises `NeedsStored` where that will not do.
    """
    return _Graft(raw, old, type(old), unread).to(new)


class Snapshot:
    """An object just read, as it was handed to code that may also edit it in place, since `frozen` is shallow."""

    def __init__(self, obj: Resource) -> None:
        self._handed, self._encoded = obj, codec.encode(obj)
        self._rigid = hints.is_rigid(type(obj))
        self._copy = None if self._rigid else self._copied()  # afterwards, nothing would tell which element was where

    def graft(self, raw: Json, new: Resource) -> Draft:
        untouched = self._rigid and codec.encode(self._handed) == self._encoded
        old, twins = (self._handed, {}) if untouched else self._copy or self._copied()
        return _Graft(raw, old, type(old), False, self._rigid, twins).to(new)

    def _copied(self) -> tuple[Resource, Mapping[int, tuple[Any, Any]]]:
        old = codec.decode(self._encoded, type(self._handed))
        # Each entry holds the element that it is keyed by, so that no other value can take its id.
        return old, {id(handed): (handed, kept) for handed, kept in _twins(self._handed, old)}


def _twins(handed: Any, kept: Any) -> Iterator[tuple[Any, Any]]:
    listed = isinstance(handed, LISTS)
    if isinstance(handed, Struct):
        handed, kept = astuple(handed), astuple(kept)
    elif isinstance(handed, dict):
        handed, kept = handed.values(), kept.values()
    elif not listed:
        return
    for one, other in zip(handed, kept, strict=False):
        if type(one) not in SCALARS and one != () and type(one) is type(other):
            if listed:
                yield one, other
            yield from _twins(one, other)


class _Graft(Struct, dict=True):
    """Each step takes the stored JSON, the old value and the new one, and returns the JSON to store.

    The first two may be ABSENT. A step that changes nothing returns the stored JSON itself, which is never modified.
    """

    _raw: Json
    _old: Any
    _model: type[Resource]
    _unread: bool = False
    _as_read: bool = False  # no code has had a hand in `old`, so its elements are the stored ones, in order
    _twins: Mapping[int, tuple[Any, Any]] = {}
    _given: list[Given] = []
    _keys: dict[tuple[str, ...], placing.Keys | None] = {}

    def to(self, new: Resource) -> Draft:
        if self._old is ABSENT:
            return Draft(self._fields(self._raw, _NOTHING, new, ()), self._given)
        return Draft(self._object(self._raw, self._old, new, ()), self._given)

    def _value(self, raw: Any, old: Any, new: Any, path: Path) -> Any:
        if old is new:
            return raw
        if raw is ABSENT and (old is ABSENT or old is None):  # as most of an object that is described is
            # No default counts as given in the metadata, so it needs no walk. But a NaN would be written as null.
            if type(new) is Meta and path == ("metadata",) and b"null" not in (encoded := codec.encode(new)):
                return codec.loads(encoded)
            if type(new) is dict and _TEXT.issuperset(map(type, (*new, *new.values()))):
                return dict(new)
            if is_record(new):
                return self._fields({}, _NOTHING, new, path)
        if type(new) in SCALARS:
            return raw if old is not ABSENT and same(old, new) else _storable(new, path)
        if old is not ABSENT and old == new and codec.encode(old) == codec.encode(new):
            return raw
        if isinstance(new, LISTS):
            return self._list(raw, old, new, path)
        if is_record(new) or (isinstance(new, Mapping) and all(type(key) is str for key in new)):
            return self._object(raw, old, new, path)
        if old is not ABSENT and alike(old, new):
            return raw
        # A time, bytes, a dataclass and the like: from here on, JSON stands for the value.
        return self._value(raw, old if old is ABSENT else _json(old), _json(new), path)

    def _object(self, raw: Any, old: Any, new: Any, path: Path) -> Any:
        if (record := is_record(new)) and type(old) is type(new) and isinstance(raw, dict):  # the usual edit
            result = self._fields(dict(raw), astuple(old), new, path)
            return raw if same(result, raw) else result
        before = None if old is ABSENT else members(old)
        if before is not None and not is_record(old) and not all(type(key) is str for key in before):
            before = _json(old)
        # What the old model showed where nothing was stored is its default, which the edit starts from.
        start = raw if isinstance(raw, dict) else {} if before is None else _json(old)
        result = dict(start)
        if before:
            for name in before.keys() - (new.__struct_encode_fields__ if record else new):
                result.pop(name, None)
        if record:
            olds = [*map(before.get, new.__struct_encode_fields__, _NOTHING)] if before else _NOTHING
            self._fields(result, olds, new, path)
        else:
            for name, item in new.items():
                if before is None and type(item) is str:
                    result[name] = item
                    continue
                was = ABSENT if before is None else before.get(name, ABSENT)
                if (item := self._value(result.get(name, ABSENT), was, item, (*path, name))) is not ABSENT:
                    result[name] = item
        return raw if before is not None and same(result, start) else result

    def _fields(self, result: Json, before: Iterable[Any], new: Any, path: Path) -> Json:
        """Edits `result` and returns it. `before` has the old value of each of the fields of `new`."""
        given, values = notes.given(new), astuple(new)
        fields, unsaid, omits, tag = _layout(new.__class__, given)
        result |= tag
        if path and isinstance(new, Resource) and self._is_embedded(new, path):
            result.update(apiVersion=new.KIND.api_version, kind=new.KIND.name)
        # Most fields are unchanged or at their defaults: pass them with no step in Python.
        said = map(is_not, values, unsaid if before is _NOTHING else before)
        for field, was, value in compress(zip(fields, before, values), said):  # noqa: B905 (a keyword is slow)
            kind = type(value)
            if was is ABSENT and value is not field.default and (kind is str or (kind is int and abs(value) < _INT64)):
                result[field.wire] = value
                continue
            # msgspec's own test for leaving a field out, which goes by identity.
            omitted = (value is field.default or (kind is field.empty and not value)) and omits
            if omitted or value is UNSET:
                if was is not ABSENT or field.name in given:
                    self._default(result, was, new, field, (*path, field.wire))
                continue
            if self._unread and field.factory and was == (made := field.factory()) and _json(made) and was != value:
                raise NeedsStored  # the old value may be the model's own, with none of it stored
            if (item := self._value(result.get(field.wire, ABSENT), was, value, (*path, field.wire))) is not ABSENT:
                result[field.wire] = item
        return result

    def _default(self, result: Json, was: Any, new: Any, field: Field, path: Path) -> None:
        """Writes a field that is at its default, which is done by leaving it out."""
        value = getattr(new, field.name)
        if was is not ABSENT:
            if alike(was, value):
                return
            nested = is_record(value) and is_record(was)
            if nested and self._unread:
                raise NeedsStored
            # Entry by entry, so that those which `trim` dropped stay. Go reads an empty map as it does an absent one.
            if nested or (isinstance(value, Mapping) and (isinstance(new, Meta) or self._built_in)):
                rest = self._value(result.get(field.wire, ABSENT), was, value, path)
                if rest is not ABSENT and (rest or self._unread):
                    result[field.wire] = rest
                    return
            result.pop(field.wire, None)
        if value in (None, UNSET) or is_record(value) or field.name not in notes.given(new):
            return
        if path[0] != "metadata":  # its maps and lists are merged entry by entry, so an empty one enforces nothing
            document = _json(value)
            implied = self._defined or hints.is_built_in(type(new)) or (self._built_in and document in ([], {}))
            self._given.append(Given(path, document, implied))

    def _list(self, raw: Any, old: Any, new: Sequence[Any], path: Path) -> Any:
        if self._old is ABSENT:
            return [self._value(ABSENT, ABSENT, item, (*path, index)) for index, item in enumerate(new)]
        if not isinstance(old, LISTS):
            old = ()
        elif alike(old, new):
            return raw
        if not new or all(members(item) is None and not isinstance(item, LISTS) for item in old):
            result = [self._element(self._moved(item), item, (*path, index)) for index, item in enumerate(new)]
            if old and new and isinstance(raw, list) and len(raw) > len(old):
                seen = set(map(signature, (*_json(old), *result)))
                result += [item for item in raw if signature(item) not in seen]
            return result
        if self._unread:
            raise NeedsStored
        if not isinstance(raw, list):
            raw = _json(old)
        try:
            places = range(len(raw)) if self._as_read and len(old) == len(raw) else placing.locate(old, raw)
            sources = self._sources([(raw[place], item) for place, item in zip(places, old, strict=True)], new, path)
        except placing.Unplaceable as error:
            raise Error(f"the list {'.'.join(map(str, path))} {error}") from None
        result = [self._element(sources.get(index), item, (*path, index)) for index, item in enumerate(new)]
        shown = set(places)  # the others were trimmed from the view, and stay
        return result + [item for place, item in enumerate(raw) if place not in shown]

    def _element(self, source: tuple[Any, Any] | None, new: Any, path: Path) -> Any:
        raw, old = source or (ABSENT, ABSENT)
        return self._value(raw, old, new, path)

    def _sources(self, old: Sequence[tuple[Any, Any]], new: Sequence[Any], path: Path) -> dict[int, tuple[Any, Any]]:
        """For each new element that continues an old one, that one's stored JSON and value."""
        here = {id(item): place for place, (_, item) in enumerate(old)}
        free, loose, sources = dict(enumerate(old)), {}, {}
        for index, item in enumerate(new):
            if (place := here.get(id(item), here.get(self._origin(item)))) is not None:
                sources[index] = old[place]
                free.pop(place, None)
            elif (moved := self._moved(item)) is not None:
                sources[index] = moved
            else:
                loose[index] = item
        placed = placing.Placer(free, loose).place(lambda: self._list_keys(path)) if free and loose else {}
        return sources | {index: old[place] for index, place in placed.items()}

    def _origin(self, item: Any) -> int:
        first = notes.origin(item)
        return id(self._twins[id(first)][1] if id(first) in self._twins else first)

    def _moved(self, item: Any) -> tuple[Any, Any] | None:
        """The source of an element that was taken from any list of the old object."""
        if self._old is ABSENT or not is_record(item) or (self._as_read and notes.is_built(item)):
            return None
        source = self._elements.get(self._origin(item))
        if source is not None and self._unread:
            raise NeedsStored
        return source

    @cached_property
    def _elements(self) -> dict[int, tuple[Any, Any]]:
        found: dict[int, tuple[Any, Any]] = {}
        pending = [(self._raw, self._old)]
        while pending:
            raw, old = pending.pop()
            if isinstance(raw, dict):
                pending += [(raw[name], item) for name, item in (members(old) or {}).items() if name in raw]
            elif isinstance(raw, list) and isinstance(old, LISTS) and any(type(it) not in SCALARS for it in old):
                with suppress(placing.Unplaceable):
                    pairs = [(raw[place], item) for place, item in zip(placing.locate(old, raw), old, strict=True)]
                    found.update((id(pair[1]), pair) for pair in pairs)
                    pending += pairs
        return found

    def _list_keys(self, path: Path) -> placing.Keys | None:
        names = tuple(step for step in path if isinstance(step, str))
        if names not in self._keys:
            keys = hints.list_keys(self._model, names) or placing.managed_keys(self._raw, names)
            self._keys[names] = {} if keys is None and (self._built_in or self._model.KIND.define) else keys
        return self._keys[names]

    def _is_embedded(self, value: Resource, path: Path) -> bool:
        """Whether the object must say what it is. A plain field of its type need not: the schema says so."""
        if not hasattr(value, "KIND") or "kind" in value.__struct_encode_fields__:
            return False
        places = [hints.unwrap(each) for each in (self._model, hints.whole(self._model))]
        for step in path:
            places = [each.item if isinstance(step, int) else each.under(step) for each in places]
        return places[0].record is None or any(note.embedded for each in places for note in each.schemas)

    @cached_property
    def _built_in(self) -> bool:
        return is_native(self._model.KIND)

    @cached_property
    def _defined(self) -> bool:
        """Whether the CRD is made from this model, and so has the same defaults."""
        return self._model.KIND.define and hints.whole(self._model) is self._model


@lru_cache(maxsize=1024)
def _layout(model: Any, given: tuple[str, ...]) -> tuple[tuple[Field, ...], tuple[object, ...], bool, Json]:
    """The fields, the value of each at which there is nothing to write, whether defaults are left out, and the tag."""
    fields, config = fields_of(model), model.__struct_config__
    unsaid = tuple(each.default if config.omit_defaults and each.name not in given else ABSENT for each in fields)
    return fields, unsaid, config.omit_defaults, {} if config.tag_field is None else {config.tag_field: config.tag}


def _storable(value: object, path: Path) -> object:
    """JSON would carry a NaN or an infinity as null, and the server would round an integer of over 64 bits."""
    if (type(value) is float and not math.isfinite(value)) or (type(value) is int and not -_INT64 <= value < _INT64):
        raise Error(f"{'.'.join(map(str, path))} cannot be stored: a number must be finite, and an integer fit 64 bits")
    return value


def _json(value: object) -> Any:
    return codec.loads(codec.encode(value))
