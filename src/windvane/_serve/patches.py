"""JSON Patch (RFC 6902) from one document to another, touching as little as it can."""

from collections.abc import Iterator, Sequence
from typing import Any

from windvane._model.codec import encode
from windvane._model.diff import pointer, same

# Aligning two lists is quadratic at worst. Past this many pairs, elements are compared by position.
_MAX_PAIRS = 100_000


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[dict[str, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key not in new:
                yield {"op": "remove", "path": pointer(path, key)}
            elif key not in old:
                yield {"op": "add", "path": pointer(path, key), "value": new[key]}
            elif old[key] is not new[key]:
                yield from json_patch(old[key], new[key], pointer(path, key))
    elif isinstance(old, list) and isinstance(new, list):
        # Back to front, so that each index still means what it means in `old`.
        for start, end, new_start, new_end in reversed(_changed_runs(old, new)):
            shared = min(end - start, new_end - new_start)
            for offset in range(shared):
                yield from json_patch(old[start + offset], new[new_start + offset], f"{path}/{start + offset}")
            for index in reversed(range(start + shared, end)):
                yield {"op": "remove", "path": f"{path}/{index}"}
            for offset in range(shared, new_end - new_start):
                yield {"op": "add", "path": f"{path}/{start + offset}", "value": new[new_start + offset]}
    elif not same(old, new):
        yield {"op": "replace", "path": path, "value": new}


def _changed_runs(old: Sequence[Any], new: Sequence[Any]) -> list[tuple[int, int, int, int]]:
    """The slices of `old` that must become slices of `new`, in order."""
    start, end, new_end = 0, len(old), len(new)
    while start < min(end, new_end) and same(old[start], new[start]):
        start += 1
    while start < min(end, new_end) and same(old[end - 1], new[new_end - 1]):
        end, new_end = end - 1, new_end - 1
    if not 1 < (end - start) * (new_end - start) <= _MAX_PAIRS:
        return [(start, end, start, new_end)]
    from difflib import SequenceMatcher

    before, after = list(map(encode, old[start:end])), list(map(encode, new[start:new_end]))
    runs = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [(start + a, start + b, start + c, start + d) for tag, a, b, c, d in runs if tag != "equal"]
