"""Applies that empty an object or a list of a custom resource, which the API server cannot do in one step."""

from collections.abc import Mapping
from typing import Annotated, Any

import pytest

import windvane as wv
from windvane.kinds.core_v1 import ConfigMap

META = wv.Meta(name="a")


class Port(wv.Model):
    name: str
    options: Mapping[str, str] | None = None


class Tuning(wv.Model):
    size: int | None = None
    labels: Mapping[str, str] | None = None


class Shape(wv.Model):
    tuning: Tuning | None = None
    ports: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"])] = None
    free: Mapping[str, Any] | None = None


class Shaped(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Shaped", "shapeds", define=True)
    spec: Shape | None = None


@pytest.mark.parametrize(
    ("full", "emptied"),
    [
        (Shape(tuning=Tuning(size=1)), Shape()),
        (Shape(tuning=Tuning(size=1)), Shape(tuning=Tuning())),
        (Shape(tuning=Tuning(labels={"a": "1"})), Shape(tuning=Tuning(labels={}))),
        (Shape(ports=(Port(name="a"),)), Shape(ports=())),
        (Shape(ports=(Port(name="a", options={"a": "1"}),)), Shape(ports=(Port(name="a", options={}),))),
        (Shape(free={"a": {"b": 1}, "c": None}), Shape(free={"a": {}, "c": None})),
    ],
)
async def test_an_apply_empties_what_it_had_filled(defined, full, emptied):
    api = await defined(Shaped)
    before = await api.apply(Shaped(metadata=META, spec=full))
    await api.apply(Shaped(metadata=META, spec=emptied), dry_run=True)
    assert await api.get("a") == before
    after = await api.apply(Shaped(metadata=META, spec=emptied))
    assert after.spec == emptied
    assert (await api.apply(Shaped(metadata=META, spec=emptied))).metadata.generation == after.metadata.generation


class Guarded(wv.Model):
    SCHEMA = wv.Schema(rules={"!has(self.note) || self.note != 'refused'": "not that note"})
    note: str | None = None
    ports: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"], min_length=1)] = None
    tuning: Annotated[Tuning | None, wv.Schema(rules={"has(self.size)": "needs a size"})] = None
    nullable: Annotated[Mapping[str, str] | None, wv.Schema(min_length=1, extra={"nullable": True})] = None
    extra: Tuning | None = None
    shapes: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"])] = None


class Firewall(wv.Model):
    SCHEMA = Guarded.SCHEMA
    allow: Annotated[tuple[Port, ...], wv.Schema(keys=["name"])]
    note: str | None = None


class Guard(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Guard", "guards", define=True)
    spec: Guarded


class Wall(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Wall", "walls", define=True)
    spec: Firewall


PORTS = (Port(name="a"),)


@pytest.mark.parametrize(
    ("model", "full", "emptied"),
    [
        (Guard, Guarded(note="old", ports=PORTS), Guarded(note="new", ports=())),
        (Guard, Guarded(ports=PORTS), Guarded(ports=())),
        (Guard, Guarded(note="old", tuning=Tuning(size=1)), Guarded(note="new", tuning=Tuning())),
        (Guard, Guarded(note="old", nullable={"b": "1"}), Guarded(note="new", nullable={})),
        (Wall, Firewall(allow=PORTS), Firewall(allow=(), note="refused")),
    ],
)
async def test_an_emptying_that_is_refused_changes_nothing(defined, model, full, emptied):
    api = await defined(model)
    before = await api.apply(model(metadata=META, spec=full))
    for dry_run in (True, False):
        with pytest.raises(wv.ApiError, match="422"):
            await api.apply(model(metadata=META, spec=emptied), dry_run=dry_run)
        assert await api.get("a") == before


@pytest.mark.parametrize("owned", [False, True])
@pytest.mark.parametrize(
    ("model", "full", "emptied"),
    [
        (Wall, Firewall(allow=PORTS, note="old"), Firewall(allow=())),
        (Wall, Firewall(allow=PORTS, note="old"), Firewall(allow=(), note="new")),
        (Guard, Guarded(shapes=PORTS), Guarded(shapes=())),
        (Guard, Guarded(note="old"), Guarded(extra=Tuning())),
        (Guard, Guarded(note="old", extra=Tuning(size=1)), Guarded(extra=Tuning(labels={}))),
        (Guard, Guarded(note="old"), Guarded()),
    ],
)
async def test_an_apply_empties_what_may_never_be_absent(plane, ns, defined, model, full, emptied, owned):
    api, owner = await defined(model), await plane.api(ConfigMap, ns).create(ConfigMap(metadata=META))
    owner = owner if owned else None
    before = await api.apply(model(metadata=META, spec=full), owner=owner)
    await api.apply(model(metadata=META, spec=emptied), owner=owner, dry_run=True)
    assert await api.get("a") == before
    assert (await api.apply(model(metadata=META, spec=emptied), owner=owner)).spec == emptied
    assert (await api.apply(model(metadata=META, spec=full), owner=owner)).spec == full


async def test_emptying_a_required_list_spares_the_entries_of_others(defined):
    api, theirs = await defined(Wall), (Port(name="theirs"),)
    await api.apply(Wall(metadata=META, spec=Firewall(allow=PORTS)))
    await api.apply(Wall(metadata=META, spec=Firewall(allow=theirs)), field_manager="other")
    assert (await api.apply(Wall(metadata=META, spec=Firewall(allow=())))).spec.allow == theirs


class Settled(wv.Model):
    SCHEMA = wv.Schema(
        rules={
            "has(self.once) == has(oldSelf.once)": "once is neither added nor removed",
            "has(self.mode) == (has(self.ports) && size(self.ports) > 0)": "a mode comes with ports",
        }
    )
    note: str | None = None
    once: Mapping[str, str] | None = None
    defaulted: Annotated[Mapping[str, str] | None, wv.Schema(default={"a": "default"})] = None
    mode: str | None = None
    ports: Annotated[tuple[Port, ...] | None, wv.Schema(keys=["name"])] = None
    walls: Mapping[str, Firewall] | None = None


class Settlement(wv.Resource):
    KIND = wv.Kind("values.example.com/v1", "Settlement", "settlements", define=True)
    spec: Settled | None = None
    status: Settled | None = None


@pytest.mark.parametrize("part", ["spec", "status"])
@pytest.mark.parametrize(
    ("full", "emptied"),
    [
        ({"once": {"a": "1"}}, {"once": {}}),
        ({"defaulted": {"b": "1"}}, {"defaulted": {}}),
        ({"mode": "listed", "ports": PORTS}, {"ports": ()}),
        ({"walls": {"a/b": Firewall(allow=PORTS)}}, {"walls": {"a/b": Firewall(allow=())}}),
    ],
)
async def test_an_apply_empties_whatever_the_rules_say_of_an_absence(defined, part, full, emptied):
    api, subresource = await defined(Settlement), "status" if part == "status" else None
    full, emptied = (Settled(**{"note": "kept", "defaulted": {"c": "1"}, **each}) for each in (full, emptied))
    await api.apply(Settlement(metadata=META))
    await api.apply(Settlement(metadata=META, **{part: full}), subresource=subresource)
    for dry_run in (True, False):
        answer = await api.apply(Settlement(metadata=META, **{part: emptied}), subresource=subresource, dry_run=dry_run)
        assert getattr(answer, part) == emptied
        assert getattr(await api.get("a"), part) == (full if dry_run else emptied)


async def test_an_emptying_spares_an_entry_that_another_manager_also_gives(defined):
    api, shared = await defined(Wall), (Port(name="shared"),)
    await api.apply(Wall(metadata=META, spec=Firewall(allow=PORTS + shared)))
    await api.apply(Wall(metadata=META, spec=Firewall(allow=shared)), field_manager="other")
    for dry_run in (True, False):
        assert (await api.apply(Wall(metadata=META, spec=Firewall(allow=())), dry_run=dry_run)).spec.allow == shared
