"""Random edits, each made twice: to a model as a user would, and to the stored JSON as the rule says."""

from typing import Any

import windvane as wv
from soak.writes.models import Models
from soak.writes.shapes import SCALARS, Shape, Values


class Editor:
    """An edit takes the stored JSON and the value that was read from it, and returns both as they should become."""

    def __init__(self, models: Models, values: Values) -> None:
        self._models, self._values, self._random = models, values, values.random

    def fresh(self, shape: Shape) -> tuple[Any, Any]:
        value = self._values.of(shape, slim=self._models.slim)
        return value, self._models.build(shape, value)

    def equal(self, shape: Shape, old: Any) -> Any:
        """An equal value that is built afresh, and is not given its defaults."""
        if old is None or shape.type not in ("record", "list"):
            return old
        if shape.type == "list":
            return tuple(self.equal(shape.item, each) for each in old)
        values = ((each, getattr(old, each.name)) for each in self._models.shown(shape))
        given = ((each, value) for each, value in values if each.absent != "default" or value != each.default)
        return self._models.of(shape)(**{each.name: self.equal(each, value) for each, value in given})

    def edit(self, shape: Shape, stored: Any, old: Any) -> tuple[Any, Any]:
        if old is None or shape.type not in ("record", "list"):
            return self.fresh(shape)
        if shape.type == "list":
            return self._list(shape, stored or [], old)
        return (self._rebuilt if self._random.random() < 0.2 else self._replaced)(shape, stored or {}, old)

    def _replaced(self, shape: Shape, stored: Any, old: Any) -> tuple[Any, Any]:
        stored = dict(stored)
        changes: dict[str, Any] = {}
        for field in self._models.shown(shape):
            name, chance = field.name, self._random.random()
            if field.absent == "optional" and chance < 0.1:
                stored.pop(name, None)
                changes[name] = None
            elif chance < (0.4 if field.type in SCALARS else 0.8):
                stored[name], changes[name] = self.edit(field, stored.get(name), getattr(old, name))
        return stored, wv.replace(old, **changes)

    def _rebuilt(self, shape: Shape, stored: Any, old: Any) -> tuple[Any, Any]:
        """A record that is built afresh, with the old one's name. What it is not given goes back to its default."""
        stored = dict(stored)
        given: dict[str, Any] = {}
        for field in self._models.shown(shape):
            name = field.name
            if name == "name" or field.type not in SCALARS:
                given[name] = getattr(old, name)
            elif field.absent in ("required", "contrary") or self._random.random() < 0.5:
                stored[name], given[name] = self.fresh(field)
            else:
                stored.pop(name, None)
        return stored, self._models.of(shape)(**given)

    def _list(self, shape: Shape, stored: list[Any], old: tuple[Any, ...]) -> tuple[Any, Any]:
        item, pairs = shape.item, []
        for pair in zip(stored, old, strict=True):
            action = self._random.choice(("keep", "drop", "edit", "edit", "rebuild"))
            if action == "keep":
                pairs.append(pair)
            elif action == "drop" or item.type != "record":
                continue
            elif action == "edit":
                pairs.append(self._replaced(item, *pair))
            elif shape.keyed:
                pairs.append(self._rebuilt(item, *pair))
            else:  # a name is no key here, so this element is new
                value = self.fresh(item)[0] | {"name": pair[0]["name"]}
                pairs.append((value, self._models.build(item, value)))
        pairs += [self.fresh(item) for _ in range(self._random.choice((0, 0, 1, 2)))]
        if self._random.random() < 0.5:
            self._random.shuffle(pairs)
        return [value for value, _ in pairs], tuple(model for _, model in pairs)
