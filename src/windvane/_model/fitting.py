"""Where a document and a model disagree: what the API server accepts and msgspec does not, and what a model lacks."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, get_args, get_origin
from uuid import UUID

import msgspec

from windvane._base.text import one_line
from windvane._model import notes
from windvane._model.diff import Path
from windvane._model.hints import ANY, MAPS, Hint, is_a, unwrap, whole
from windvane._model.meta import Meta, Resource
from windvane._model.quantity import QUANTITY

# What the server takes for a date-time: any character before the fraction, any offset, and anything after a second T.
_TIME = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)t(\d\d):(\d\d):(\d\d)(?:.(\d+))??(?:z|([+-])(\d\d):(\d\d))(?:t.*)?",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)


def mended(document: Any, model: Any) -> Any:
    """`document` with each value spelt as `model` can read it. What is plainly wrong is left for the decoder."""
    return _mended(document, unwrap(model), unwrap(whole(model)))


def _mended(value: Any, hint: Hint, full: Hint) -> Any:
    if hint.members in ([Any], [object]):
        return value
    if isinstance(value, dict):
        # Go writes an empty list or map as null, whatever its schema says.
        untyped = any((get_origin(each) or each) in MAPS and not get_args(each) for each in hint.members)
        inner = ((key, item, hint.under(key)) for key, item in value.items())
        return {
            key: _mended(item, each, full.under(key))
            for key, item, each in inner
            if item is not None or untyped or each.nullable or (each is not ANY and each.members in ([Any], [object]))
        }
    if isinstance(value, list):
        return [_mended(item, hint.item, full.item) for item in value]
    if type(value) in (int, float):
        if (QUANTITY in hint.notes or QUANTITY in full.notes) and type(value) not in hint.members:
            return str(value) if str in hint.members else value
        return int(value) if int in hint.members and float not in hint.members and value == int(value) else value
    if isinstance(value, str) and len(hint.members) == 1:
        if is_a(hint.members[0], datetime):
            return _time(value)
        if hint.members == [date] and value.startswith("0000-"):
            return date.min.isoformat()
        if hint.members == [UUID]:
            return value.replace("-", "")
    return value


def _time(text: str) -> str:
    """The nearest time that Python can hold."""
    if not (found := _TIME.fullmatch(text)):
        return text
    year, month, day, hour, minute, second = map(int, found.groups()[:6])
    fraction, sign, hours, minutes = found.groups("0")[6:]
    offset = timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if sign == "-" else 1)
    if year == 0:
        return datetime.min.replace(tzinfo=UTC).isoformat()
    try:
        time = datetime(year, month, day, hour, minute, second, int(fraction[:6].ljust(6, "0")), UTC) - offset
    except OverflowError:
        time = (datetime.min if year == 1 else datetime.max).replace(tzinfo=UTC)
    except ValueError:
        return text
    return time.isoformat()


def parts(value: Any, document: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Each model and each time in `value`, with the part of `document` that it was read from."""
    if isinstance(value, datetime) and isinstance(document, str):
        yield path, value, document
    elif isinstance(value, msgspec.Struct) and isinstance(document, dict):
        yield path, value, document
        for name, wire in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            if wire in document:
                yield from parts(getattr(value, name), document[wire], (*path, wire))
    elif isinstance(value, tuple | list) and isinstance(document, list):
        for index, pair in enumerate(zip(value, document, strict=False)):
            yield from parts(*pair, (*path, index))
    elif isinstance(value, Mapping) and isinstance(document, dict):
        for key, item in value.items():
            yield from parts(item, document.get(str(key)), (*path, str(key)))


def records(value: Any, document: Any) -> Iterator[tuple[Path, Any, dict[str, Any]]]:
    return (part for part in parts(value, document) if not isinstance(part[1], datetime))


def unknown_fields(record: Any, document: Mapping[str, Any]) -> list[str]:
    """The fields of `document` that the model lacks, less those that every object has and no model holds."""
    implied = ("apiVersion", "kind") if isinstance(record, Resource) else (record.__struct_config__.tag_field,)
    if isinstance(record, Meta):
        implied = ("managedFields", "selfLink")
    return [name for name in document if name not in record.__struct_encode_fields__ and name not in implied]


def surplus(record: Any, document: Mapping[str, Any]) -> str | None:
    """What `document` says that `record`, which was read from it, does not."""
    if isinstance(record, Resource) and (kind := getattr(record, "KIND", None)):
        for name, wanted in (("kind", kind.name), ("apiVersion", kind.api_version)):
            if document.get(name, wanted) != wanted:
                return f"the {name} is `{one_line(str(document[name]), 100)}`, not `{wanted}`"
    return next((f"unknown field `{one_line(name, 100)}`" for name in unknown_fields(record, document)), None)


def note_given(record: Any, document: Mapping[str, Any]) -> None:
    """Counts as given the fields that `record` was read from."""
    if isinstance(record, notes.Noted):
        fields: Any = record
        pairs = zip(fields.__struct_fields__, fields.__struct_encode_fields__, strict=True)
        notes.note(record, tuple(name for name, wire in pairs if document.get(wire) is not None))
