"""Converting part of an object.

To learn what an applier has given up, server-side apply takes its fields out of the object, required ones too, and has
the rest converted. A handler needs a whole model. So it is given stand-ins for what is absent, then other stand-ins,
and whatever differs between its answers came from them and is left out.
"""

import enum
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

import msgspec

from windvane._model.codec import to_json
from windvane._model.diff import same
from windvane._model.hints import ANY, LISTS, MAPS, SETS, Hint, field_hints, fields, is_a

_STAND_INS: dict[type, tuple[Any, Any]] = {
    bool: (False, True),
    str: ("1", "22"),
    bytes: ("MQ==", "MjI="),
    datetime: ("2001-01-01T01:01:01Z", "2002-02-02T02:02:02Z"),
    date: ("2001-01-01", "2002-02-02"),
    UUID: ("1" * 32, "2" * 32),
}


def filled(document: Any, hint: Hint, *, other_required: bool = False, other_defaults: bool = False) -> Any:
    """`document` with a stand-in for each required field that it lacks.

    `other_required` picks different stand-ins. `other_defaults` also gives each absent field that the server would
    have filled in a value other than its default.
    """

    def fill(value: Any, hint: Hint) -> Any:
        if isinstance(value, list):
            return [fill(item, hint.item) for item in value]
        if not isinstance(value, dict) or hint is ANY:
            return value
        result = {key: fill(item, hint.under(key)) for key, item in value.items()}
        for field in fields(hint.record) if hint.record else ():
            wire, inner = field.encode_name, hint.under(field.encode_name)
            # The server leaves a null where it has taken out all that a map or a list held.
            if wire in value and (value[wire] is not None or inner.nullable or inner.members == [Any]):
                continue
            if field.required:
                result[wire] = fill(_stand_ins(inner)[other_required], inner)
            elif other_defaults and inner.record and not inner.nullable:
                if inside := fill({}, inner):
                    result[wire] = inside
            elif other_defaults and field.default not in (msgspec.NODEFAULT, msgspec.UNSET) and field.default:
                first, second = _stand_ins(inner)
                result[wire] = fill(second if same(first, to_json(field.default)) else first, inner)
        return result

    return fill(document, hint)


def _stand_ins(hint: Hint) -> tuple[Any, Any]:
    """Two values of a type, as JSON, which differ if they can."""
    member = hint.members[0] if hint.members else None
    origin = get_origin(member) or member
    choices = next((note.enum for note in hint.schemas if note.enum), ())
    if origin is Literal or is_a(origin, enum.Enum):
        choices = to_json([each for each in get_args(member) or origin or () if each is not None])
    if choices:
        return choices[0], choices[-1]
    if hint.record:
        return {}, {}
    if origin in LISTS + SETS:
        return [], [_stand_ins(hint.item)[0]]
    if origin in MAPS:
        return {}, {"1": _stand_ins(hint.under(""))[0]}
    if origin in (int, float):
        bounds = [note for note in hint.notes if isinstance(note, msgspec.Meta)]
        low = max([1, *(each.ge or (each.gt or 0) + 1 for each in bounds)])
        high = min([low + 999_999_999, *(each.le or each.lt - 1 for each in bounds if each.le or each.lt)])  # type: ignore[operator]
        return min(low, high), high
    return next((pair for type_, pair in _STAND_INS.items() if is_a(origin, type_)), _STAND_INS[str])


def agreed(document: Any, other: Any, spare: Any = None) -> Any:
    """`document` less the fields in which `other` differs from it, unless `spare` has them too."""
    if isinstance(document, list):
        spares = spare if isinstance(spare, list) else [None] * len(document)
        return [agreed(*each) for each in zip(document, other, spares, strict=True)]
    if not isinstance(document, dict):
        return document
    result, spare = {}, spare or {}
    for key, item in document.items():
        if _alike(item, other.get(key)):
            if (inner := agreed(item, other.get(key), spare.get(key))) or not item or key in spare:
                result[key] = inner
        elif key in spare:
            result[key] = item
    return result


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    return (isinstance(one, dict) and isinstance(other, dict)) or same(one, other)


def less_invented(document: Any, raw: Any, whole: Any) -> Any:
    """`document` less the fields that `whole` has at the same place and `raw` has not."""
    if not all(isinstance(each, dict) for each in (document, raw, whole)):
        return document
    kept = (key for key in document if key in raw or key not in whole)
    return {key: less_invented(document[key], raw.get(key), whole.get(key)) for key in kept}


def needs_no_handler(document: Mapping[str, Any], source: Hint, target: Hint) -> bool:
    """Whether both versions have each field of `document`, with the same name and type."""
    for key, value in document.items():
        old, new = field_hints(source.record).get(key), field_hints(target.record).get(key)
        if old is None or (new is not None and old.members == new.members):
            continue
        if new is None or not (old.record and new.record and needs_no_handler(value or {}, old, new)):
            return False
    return True
