"""What the server should hold, worked out on plain JSON."""

import json
from collections.abc import Iterator
from typing import Any

from soak.writes.shapes import ZEROS, Shape


def meaning(shape: Shape, value: Any, *, slim: bool, any_order: bool = False) -> Any:
    """`value` with what its absent fields stand for. A hidden field that is absent must stay absent."""
    if value is None:
        return None
    if shape.type == "list":
        items = [meaning(shape.item, each, slim=slim, any_order=any_order) for each in value]
        return sorted(items, key=lambda each: each["name"]) if shape.keyed and any_order else items
    if shape.type != "record":
        return value
    result = dict(value)
    for field in shape.fields:
        if field.default is not None:
            result.setdefault(field.name, field.default)
        elif field.absent == "zero" and (field.type == "record" or not (slim and field.hidden)):
            result.setdefault(field.name, ZEROS[field.type])
        if field.name in result:
            result[field.name] = meaning(field, result[field.name], slim=slim, any_order=any_order)
    return result


def applied(shape: Shape, stored: Any, given: Any) -> Any:
    """`stored` after a forced apply of `given`, by a manager that gives nothing up."""
    if stored is None or given is None:
        return given
    if shape.type == "record":
        fields = (each for each in shape.fields if each.name in given)
        return stored | {each.name: applied(each, stored.get(each.name), given[each.name]) for each in fields}
    if shape.type == "map":
        return stored | given
    if shape.keyed:
        old = {each["name"]: each for each in stored}
        return [*(old | {each["name"]: applied(shape.item, old.get(each["name"]), each) for each in given}).values()]
    return given


def differences(wanted: Any, found: Any, path: str = "") -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(found, dict) and wanted.keys() == found.keys():
        for key in wanted:
            yield from differences(wanted[key], found[key], f"{path}.{key[:20]}")
    elif isinstance(wanted, list) and isinstance(found, list) and len(wanted) == len(found):
        for index, pair in enumerate(zip(wanted, found, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(wanted, dict) and isinstance(found, dict):
        yield f"{path} lacks {[*wanted.keys() - found.keys()]!a:.80} and gained {[*found.keys() - wanted.keys()]!a:.80}"
    elif json.dumps(wanted) != json.dumps(found):
        yield f"{path} should be {json.dumps(wanted):.200} and is {json.dumps(found):.200}"
