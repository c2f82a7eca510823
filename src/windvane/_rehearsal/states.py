"""States that can be compared between runs, and what two undisturbed runs teach about which values are random."""

import hashlib
import json
import re
import time
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

from windvane._local.admin import Json
from windvane._model.diff import Path
from windvane._rehearsal.objects import Ref, at, leaves, without_bookkeeping
from windvane._rehearsal.stage import Trouble
from windvane._rehearsal.world import Objects, is_workload

OUTSIDE = Ref("the outside system")
TIME = "<time>"

_UID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TIME = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|(?:[A-Z][a-z]{2} \d{4}|[A-Z][a-z]{2} [ \d]\d|\d{4}/\d\d/\d\d) \d\d:\d\d:\d\d"  # HTTP's, ctime's and Go's log's
    r"|\b20\d\d-?[01]\d-?[0-3]\d[-_Tt]?[0-2]\d(?:-?[0-5]\d){2}(?!\d)"  # as in a name
    r"|\b1\d{9}(?:\.\d+|\d{3}|\d{6}|\d{9})?\b"
)
MADE_UP = re.compile(rf"{_UID}|{_TIME}|\b[0-9a-f]{{8}}\b")  # what may be another in each run's name for one object
_LINKED = 200  # random values that are compared with one another


class Difference(NamedTuple):
    ref: Ref
    path: Path = ()
    expected: Any = None  # None: it should be absent
    found: Any = None
    remark: str = ""


@dataclass(frozen=True)
class State:
    """What differs from the world's first moment. None stands for an object that has been removed."""

    objects: dict[Ref, Json | None]
    stored: Objects  # the same objects as the server has them, by the names that they have here
    troubles: dict[str, Trouble]


class Normaliser:
    """Replaces what the server makes up (uids, generated names) and times by words that are the same in every run."""

    def __init__(self, objects: Objects, generated: dict[str, str]) -> None:
        """`generated` has the prefix of each generated name that has been seen, also of objects that have gone."""
        self._words = {name: f"{start}*" for name, start in generated.items()}
        for ref, obj in objects.items():
            uid, stable = obj["metadata"]["uid"], ref._replace(name=self._words.get(ref.name, ref.name))
            self._words[uid] = self._words[uid[:8]] = f"<uid of {stable}>"
        names = "".join(f"|{re.escape(name)}" for name in sorted(generated, key=len, reverse=True))
        self._pattern = re.compile(rf"({_TIME})(?![0-9a-f-]{{4}})|{_UID}|\b[0-9a-f]{{8}}\b{names}")

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda it: _time(it[1]) if it[1] else self._words.get(it[0], it[0]), text)

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return TIME if isinstance(value, int | float) and self.text(str(value)) == TIME else value

    def object(self, obj: Json) -> Json:
        ref, generation = Ref.of(obj), obj["metadata"].get("generation")
        plain = without_bookkeeping(obj)
        if is_workload(ref):  # its status is played, and bears the mark of how many edits it took to get here
            plain.pop("status", None)
        if ref.kind == "Secret" and not ref.group:
            plain["data"] = {key: b64decode(data).decode("latin-1") for key, data in obj.get("data", {}).items()}
        plain = dict(self.value(plain))
        for name in ("finalizers", "ownerReferences"):
            plain["metadata"].get(name, []).sort(key=str)
        if isinstance(status := plain.get("status"), dict):
            conditions = status.get("conditions")
            if isinstance(conditions, list) and all(isinstance(each, dict) and "type" in each for each in conditions):
                status["conditions"] = {str(each["type"]): each for each in conditions}
            else:
                conditions = []
            for holder in (status, *conditions):
                if "observedGeneration" in holder:
                    holder["observedGeneration"] = "current" if holder["observedGeneration"] == generation else "old"
        return plain


def _time(text: str) -> str:
    """A number is a time only if it is about now."""
    if text.startswith("20") and ":" not in text:
        return TIME if abs(int(text[:4]) - time.gmtime().tm_year) <= 1 else text
    return TIME if ":" in text or abs(int(text[:10]) - time.time()) < 400 * 86400 else text


def state_of(
    objects: Objects, base: Objects, generated: dict[str, str], outside: Any, troubles: list[Trouble]
) -> State:
    touched = {ref: obj for ref, obj in objects.items() if obj is not base.get(ref)}
    for ref, obj in touched.items():
        if (start := obj["metadata"].get("generateName")) and ref.name.startswith(start[:58]):
            generated[ref.name] = start
    normaliser = Normaliser(objects, generated)
    namesakes: defaultdict[Ref, list[tuple[Json, Json]]] = defaultdict(list)
    for ref, obj in touched.items():
        plain = normaliser.object(obj)
        if ref not in base or plain != normaliser.object(base[ref]):
            namesakes[Ref.of(plain)].append((plain, obj))
    removed = dict.fromkeys(base.keys() - objects.keys())
    state = State(removed, {}, {normaliser.text(each.who): each for each in troubles})
    for ref, found in namesakes.items():
        found.sort(key=lambda each: json.dumps([each[0]["metadata"], each[0]], sort_keys=True))
        for number, (plain, obj) in enumerate(found, 1):
            named = ref._replace(name=f"{ref.name}#{number}") if number > 1 else ref
            state.objects[named], state.stored[named] = plain, obj
    if outside is not None:
        state.objects[OUTSIDE] = {"state": normaliser.value(json.loads(json.dumps(outside, default=_plain)))}
    return state


def _plain(value: Any) -> Any:
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)


class Noise:
    """The values that undisturbed runs disagree on at one step, and which of them always agree with one another."""

    def __init__(self, states: Sequence[State]) -> None:
        first = states[0].objects
        self.strangers = {ref for each in states for ref in each.objects.keys() ^ first.keys()}
        self._random: defaultdict[Ref, set[Path]] = defaultdict(set)
        self._random_keys: set[tuple[Ref, Path]] = set()
        for other in states[1:]:
            for ref in first.keys() & other.objects.keys():
                self._learn(ref, (), first[ref], other.objects[ref])
        texts = [(ref, path) for ref, paths in self._random.items() for path in sorted(paths, key=str)][:_LINKED]
        self._always = {(ref, path) for ref, path in texts if all(at(each.objects.get(ref), path) for each in states)}
        pairs = permutations(texts, 2) if len(states) > 1 else ()
        self._links = [pair for pair in pairs if all(_derived(each, *pair) for each in states)]

    def is_random(self, ref: Ref, path: Path) -> bool:
        return any(path[:end] in self._random[ref] for end in range(len(path) + 1))

    def differences(self, expected: State, found: State) -> Iterator[Difference]:
        for ref in sorted(expected.objects.keys() | found.objects.keys()):
            left, right = expected.objects.get(ref), found.objects.get(ref)
            if (ref in expected.objects) != (ref in found.objects) and left is right:
                yield Difference(ref, remark="is deleted" if ref in found.objects else "is not deleted")
            else:
                yield from self._compare(ref, (), left, right)
        for source, copy in self._links:
            present = all(at(found.objects.get(ref), path) for ref, path in (source, copy))
            told_once = str(source) < str(copy) or (copy, source) not in self._links
            if present and told_once and not _derived(found, source, copy):
                yield Difference(*copy, remark=f"no longer agrees with {source[0]}")
        failing = {who for who, each in expected.troubles.items() if each.state != "waiting"}
        for who, trouble in found.troubles.items():
            if trouble.state != "waiting" and who not in failing:
                yield Difference(Ref(who), remark=f"keeps failing: {trouble.why}")

    def _learn(self, ref: Ref, path: Path, left: Any, right: Any) -> None:
        if isinstance(left, dict) and isinstance(right, dict):
            renamed = len(left) == len(right) and left.keys() != right.keys()
            if renamed:
                self._random_keys.add((ref, path))
            for key in left.keys() & right.keys() if renamed else left.keys() | right.keys():
                self._learn(ref, (*path, key), left.get(key), right.get(key))
        elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            for index, pair in enumerate(zip(left, right, strict=True)):
                self._learn(ref, (*path, index), *pair)
        elif left != right:
            self._random[ref].add(path)

    def _compare(self, ref: Ref, path: Path, left: Any, right: Any) -> Iterator[Difference]:
        if left == right:
            return
        if path in self._random[ref]:
            if isinstance(left, str) and not right and (ref, path) in self._always:
                yield Difference(ref, path, remark="is missing")
        elif isinstance(left, dict) and isinstance(right, dict):
            renamed = (ref, path) in self._random_keys
            if renamed and len(left) != len(right):
                yield Difference(ref, path, remark=f"has {len(right)} entries, not {len(left)}")
            for key in sorted(left.keys() & right.keys() if renamed else left.keys() | right.keys()):
                yield from self._compare(ref, (*path, key), left.get(key), right.get(key))
        elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
            for index, pair in enumerate(zip(left, right, strict=True)):
                yield from self._compare(ref, (*path, index), *pair)
        else:
            yield Difference(ref, path, left, right)


def _derived(state: State, source: tuple[Ref, Path], copy: tuple[Ref, Path]) -> bool:
    """Whether one random value holds the other, or its digest."""
    value, holder = (at(state.objects.get(ref), path) for ref, path in (source, copy))
    if not (isinstance(value, str) and isinstance(holder, str) and len(value) >= 6):
        return False
    data = value.encode(errors="replace")
    digests = (hashlib.new(name, data, usedforsecurity=False).hexdigest()[:8] for name in ("sha256", "sha1", "md5"))
    with suppress(ValueError):
        holder += b64decode(holder, validate=True).decode("latin-1")
    return value in holder or b64encode(data).decode() in holder or any(each in holder for each in digests)


def has_time(value: Any) -> bool:
    return any(isinstance(leaf, str) and TIME in leaf for _, leaf in leaves(value))
