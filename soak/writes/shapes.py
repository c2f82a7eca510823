"""Random schemas, and random JSON that fits them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from random import Random
from typing import Any

SCALARS = ("text", "number", "flag", "choice", "time", "free", "embedded")
CHOICES = ("low", "middle", "high")
ZEROS: dict[str, Any] = {"text": "", "number": 0, "flag": False, "list": [], "map": {}, "record": {}}

_DEFAULTS: dict[str, Any] = {"text": "not yet known", "number": 8080, "flag": True, "choice": "middle"}
_LETTERS = "ab \n\t\0\"'\\/~:#?é中\x7f\x85\x92\xa0\u2028\u2029\ufeff\uffff\U0001f600"
_FAR_TIMES = ("9999-12-31T23:59:59.999999999Z", "0000-01-01T00:00:00Z", "2024-05-06T07:08:09.123456789+02:00")


@dataclass(frozen=True)
class Shape:
    """A value, and how it stands in the record that holds it.

    `absent` says what becomes of it when it is left out: it is `required`, it is `optional` and reads as None, it reads
    as its `zero`, or the server fills in a `default`. A `nullable` one has a default too, and may also be null. A
    `contrary` one has a default that the slim model does not know, and takes for zero.
    """

    type: str
    name: str = ""
    absent: str = "required"
    hidden: bool = False
    """The slim model lacks it."""
    fields: tuple["Shape", ...] = ()
    open: bool = False
    """The record keeps fields that no model has."""
    items: tuple["Shape", ...] = ()
    """The one shape of a list's or a map's values."""
    keyed: bool = False

    @property
    def item(self) -> "Shape":
        return self.items[0]

    @property
    def default(self) -> Any:
        return _DEFAULTS[self.type] if self.absent in ("default", "nullable", "contrary") else None


def body(random: Random) -> Shape:
    """A spec. Beside its random fields it has those that chance would bring together too seldom."""
    inner = Shape("list", "inner", items=(_element(random, 0),), keyed=True)
    return _record(
        random,
        2,
        Shape("number", "replicas", "zero"),
        Shape("flag", "enabled", "contrary"),
        Shape("text", "phase", "default"),
        Shape("list", "ports", items=(_element(random, 0),), keyed=True),
        Shape("list", "rules", items=(_element(random, 0, inner),)),
    )


def _element(random: Random, depth: int, *more: Shape) -> Shape:
    note = Shape("text", "note", "optional", hidden=True)
    return _record(random, depth, Shape("text", "name"), Shape("number", "serial"), note, *more)


def _record(random: Random, depth: int, *first: Shape) -> Shape:
    fields = (_field(random, f"f{number}", depth) for number in range(random.randint(1 + depth, 3 + depth)))
    return Shape("record", fields=(*first, *fields), open=random.random() < 0.2)


def _field(random: Random, name: str, depth: int) -> Shape:
    type_ = random.choice((*SCALARS, "number", "flag", "map", *("list", "list", "list", "record") * min(depth, 2)))
    shape = Shape(type_)
    if type_ == "record":
        shape = _record(random, depth - 1)
    elif type_ == "map":
        shape = Shape(type_, items=(Shape("text"),))
    elif type_ == "list" and random.random() < 0.25:
        inner = Shape("list", items=(Shape("number"),))
        shape = Shape(type_, items=(random.choice((Shape("text"), inner)),))
    elif type_ == "list":
        shape = Shape(type_, items=(_element(random, depth - 1),), keyed=random.random() < 0.5)
    ways = ["optional"] if type_ == "free" else ["required", "optional"]
    if type_ in ZEROS and all(each.absent not in ("required", "contrary") for each in shape.fields):
        ways += ["zero", "zero"]
    if type_ in _DEFAULTS:
        ways += ["default", "nullable"]
    if type_ in ("number", "flag"):
        ways += ["contrary"]
    absent = random.choice(ways)
    return replace(shape, name=name, absent=absent, hidden=absent != "required" and random.random() < 0.3)


class Values:
    def __init__(self, random: Random) -> None:
        self.random = random
        self._serials: Iterator[int] = count(1)

    def text(self) -> str:
        return "".join(self.random.choices(_LETTERS, k=self.random.randint(0, 4)))

    def unique(self, shape: Shape) -> Any:
        """A name or a serial number that no element has had."""
        serial = next(self._serials)
        return serial if shape.type == "number" else f"{self.text()}-{serial}"

    def of(self, shape: Shape, *, slim: bool | None = None) -> Any:
        """JSON that a slim or a full model can say. With None, anything that the server accepts."""
        random = self.random
        if shape.name in ("name", "serial"):
            return self.unique(shape)
        if shape.name == "replicas":
            return random.randint(0, 3)
        if shape.absent == "nullable" and random.random() < 0.4:
            return None
        if shape.type == "record":
            fields = (each for each in shape.fields if not (slim and each.hidden))
            given = (each for each in fields if each.absent == "required" or random.random() < 0.7)
            extra = {"extra": self.unique(Shape("text"))} if shape.open and slim is None else {}
            return {each.name: self.of(each, slim=slim) for each in given} | extra
        if shape.type == "list":
            return [self.of(shape.item, slim=slim) for _ in range(random.choice((0, 1, 2, 3)))]
        if shape.type == "map":
            keys = random.sample(("a", "b/~", self.text() + ".", "k" * 1100), random.randint(0, 2))
            return {key: self.text() for key in keys}
        if shape.type == "time" and slim is None:
            return random.choice(_FAR_TIMES)
        return self._scalar(shape.type)

    def _scalar(self, type_: str) -> Any:
        choice = self.random.choice
        if type_ == "free":
            return {
                "a": choice((None, 1, True, self.text(), [None, {"b": None}])),
                "c": {"d": choice((None, 0, False))},
            }
        if type_ == "embedded":
            return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "in"}, "data": {"k": self.text()}}
        options: dict[str, tuple[Any, ...]] = {
            "text": ("", _DEFAULTS["text"], self.text(), self.text()),
            "number": (0, 0, 1, _DEFAULTS["number"], 2**53 + 1),
            "flag": (False, True),
            "choice": CHOICES,
            "time": ("2001-02-03T04:05:06Z", "2030-01-01T00:00:00Z"),
        }
        return choice(options[type_])
