"""Reports for a person, and as JSON for a program. All that they quote has been through the mask."""

import difflib
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from windvane._local.admin import Json
from windvane._model.diff import dotted
from windvane._rehearsal.masking import Mask
from windvane._rehearsal.objects import Ref, differences
from windvane._rehearsal.preview import Change, Preview

_COLOURS = {"+": 32, "-": 31, "@": 36}
_KEYS_SHOWN = 20
_LIMITS = (
    "A rehearsal cannot know what other controllers, admission webhooks and the garbage collector would do in turn."
)


class Progress:
    """One line on standard error that is rewritten on a terminal. Elsewhere, a new line now and then."""

    def __init__(self) -> None:
        self._stream, self._said = sys.stderr, -float("inf")
        self._terminal = self._stream.isatty()

    def __call__(self, text: str) -> None:
        if self._terminal:
            width = os.get_terminal_size(self._stream.fileno()).columns or 80
            print(f"\r\x1b[K{_inert(text)[: width - 1]}", end="", file=self._stream, flush=True)
        elif time.monotonic() - self._said > 10:
            self._said = time.monotonic()
            print(_inert(text), file=self._stream, flush=True)

    def close(self) -> None:
        if self._terminal:
            self("")


def show(lines: Iterable[str]) -> None:
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in map(_inert, lines):
        code = colour and (1 if line.startswith(("=== ", "FINDING")) else _COLOURS.get(line[:1]))
        print(f"\x1b[{code}m{line}\x1b[0m" if code else line)


def _inert(text: str) -> str:
    """Objects hold users' text, which must not drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def preview_json(preview: Preview, mask: Mask) -> Json:
    return {
        "changes": [_change(each, mask) for each in preview.changes],
        "outside": [{"by": who, "write": mask.text(what)} for who, what in preview.outside],
        "keys": [{"key": each.who, "state": each.state, "reason": mask.text(each.why)} for each in preview.troubles],
        "unseen": [mask.text(each) for each in preview.unseen],
        "limits": [*preview.caveats, _LIMITS],
        "copied": preview.copied,
    }


def _change(change: Change, mask: Mask) -> Json:
    obj = change.after or change.before or {}
    ref = Ref.of(obj)
    before = mask.value(ref.kind, (), change.before)
    after = mask.value(ref.kind, (), change.after, change.before)
    lines = difflib.unified_diff(_yaml(before), _yaml(after), lineterm="")
    going = "deletionTimestamp" in obj["metadata"] and "deletionTimestamp" not in (change.before or obj)["metadata"]
    return {
        "action": "create" if change.before is None else "delete" if change.after is None or going else "change",
        "apiVersion": obj["apiVersion"],
        "kind": ref.kind,
        "namespace": ref.namespace,
        "name": ref.name,
        "cluster": change.cluster,
        "by": change.by,
        "fields": [dotted(path) for path, _, _ in differences(change.before, change.after) if path],
        "diff": list(lines)[2:],
    }


def _yaml(obj: Any) -> list[str]:
    return yaml.dump(obj, Dumper=yaml.CSafeDumper, width=1000, allow_unicode=True).splitlines() if obj else []


def preview_lines(report: Json) -> Iterator[str]:
    for each in report["changes"]:
        ref, where = Ref(each["kind"], each["namespace"], each["name"]), each["cluster"] and f" at {each['cluster']}"
        yield f"=== {each['action']} {ref}{where}, by {', '.join(each['by'][:3])}"
        yield from each["diff"]
        yield ""
    yield from (f"=== outside the cluster, by {each['by']}: {each['write']}" for each in report["outside"])
    yield from (f"{each['state']}: {each['key']}: {each['reason']}" for each in report["keys"][:_KEYS_SHOWN])
    if len(report["keys"]) > _KEYS_SHOWN:
        yield f"and {counted(len(report['keys']) - _KEYS_SHOWN, 'more key')}, which --json lists"
    yield from (f"not seen: {each}" for each in report["unseen"][:_KEYS_SHOWN])
    if len(report["unseen"]) > _KEYS_SHOWN:
        yield f"and {len(report['unseen']) - _KEYS_SHOWN:,} more, which --json lists"
    actions = Counter(each["action"] for each in report["changes"])
    counts = [f"{actions[action]:,} to {action}" for action in ("create", "change", "delete")]
    if report["outside"]:
        counts.append(f"{counted(len(report['outside']), 'write')} outside the cluster, where each run was stopped")
    if report["unseen"] or any(each["state"] == "failing" for each in report["keys"]):
        yield f"Incomplete, as listed above. Of what was seen: {', '.join(counts)}."
    elif actions or report["outside"]:
        yield f"{', '.join(counts)}."
