"""What a conversion's handler returned, as JSON that has lost nothing of the object that it was given."""

from collections.abc import Mapping
from typing import Any

import msgspec

from windvane._model.codec import encode, loads, to_json
from windvane._model.diff import Path, same
from windvane._model.drafts import Json
from windvane._model.fitting import parts, records, unknown_fields
from windvane._model.hints import Hint, field_hints, list_keys, unwrap
from windvane._model.meta import Resource


class Converted:
    """`result` as a `document`, with the fields of `raw` that its model, `source`, does not show."""

    def __init__(self, raw: Json, source: Resource, result: Resource) -> None:
        found = list(records(source, raw))
        self._raw = {path: document for path, _, document in found}
        self._places = {id(record): path for path, record, _ in found}
        self._unknown = {path: names for path, *pair in found if (names := unknown_fields(*pair))}
        self._records = {path: record for path, record, _ in found}
        # Python holds neither nanoseconds nor the year 0, so a time that is passed on keeps its own spelling.
        self._times = {id(time): text for _, time, text in parts(source, raw) if isinstance(text, str)}
        self._models = (type(source), type(result))
        self._placed: set[Path] = set()
        self.preserves = False
        """Whether the result has any place for unknown fields."""
        self.document: Json = self._written(result, loads(encode(result)), unwrap(type(result)), ())
        self.lost = [path for path in self._unknown if path not in self._placed]
        """Where `raw` has unknown fields that `document` lacks."""

    def _written(self, value: Any, document: Any, hint: Hint, path: Path | None) -> Any:
        """`path` is the place in the source that `value` continues, unless `value` itself came from another."""
        if isinstance(value, msgspec.Struct):
            return self._record(value, document, hint, self._places.get(id(value), path))
        if isinstance(value, tuple | list):
            items = zip(value, document, self._continued(document, path), strict=True)
            return [self._written(item, each, hint.item, at) for item, each, at in items]
        if isinstance(value, Mapping):
            entries = zip(value.values(), document, strict=True)
            return {key: self._written(it, document[key], hint.under(key), _inside(path, key)) for it, key in entries}
        return self._times.get(id(value), document)

    def _record(self, record: Any, document: Json, hint: Hint, path: Path | None) -> Json:
        raw = {} if path is None else self._raw.get(path, {})
        hints = field_hints(record.__class__)
        for name, wire in zip(record.__struct_fields__, record.__struct_encode_fields__, strict=True):
            item = getattr(record, name)
            if wire not in document:
                if item is None or item is msgspec.UNSET:
                    continue
                # Encoding leaves defaults out, and the server does not fill them in after a conversion.
                stated = any(note.required or note.default is not None for note in hints[wire].schemas)
                written = loads(encode(item))
                if not (item or stated or (wire in raw and same(raw[wire], written))):
                    continue
                document[wire] = written
            document[wire] = self._written(item, document[wire], hints[wire], _inside(path, wire))
        notes = [*hint.schemas, *unwrap(type(record)).schemas]
        if isinstance(record, Resource) and ("kind" in raw or any(note.embedded for note in notes)):
            kind = getattr(record, "KIND", None)
            identity = {name: raw[name] for name in ("apiVersion", "kind") if name in raw}
            document = ({"apiVersion": kind.api_version, "kind": kind.name} if kind else identity) | document
        preserves = any(it.preserve_unknown or it.extra.get("x-kubernetes-preserve-unknown-fields") for it in notes)
        self.preserves |= preserves
        if path in self._unknown:
            if preserves or all(name in hints for name in self._unknown[path]):
                self._placed.add(path)
            document = {name: raw[name] for name in self._unknown[path]} | document
        return document

    def _continued(self, items: list[Any], path: Path | None) -> list[Path | None]:
        """The old item that each new one continues: the one with its list key, or else the one that it equals."""
        if path is None or not self._unknown:
            return [None] * len(items)
        names = [step for step in path if isinstance(step, str)]
        keys = list_keys(self._models[1], names) or list_keys(self._models[0], names)

        def identity(item: Any) -> bytes:
            keyed = keys and isinstance(item, dict)
            return msgspec.json.encode([item.get(*key) for key in keys.items()] if keyed else item, order="sorted")

        old: dict[bytes, list[Path]] = {}
        index = 0
        while (at := (*path, index)) in self._records:
            old.setdefault(identity(to_json(self._records[at])), []).append(at)
            index += 1
        waiting = {key: iter(places) for key, places in old.items()}
        return [next(waiting.get(identity(item), iter(())), None) for item in items]


def _inside(path: Path | None, name: str) -> Path | None:
    return None if path is None else (*path, name)
